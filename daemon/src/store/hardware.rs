//! Sightings, facts and what is known of BMCs, in a file of their own. Values are JSON, and facts are compressed.

use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use rackboot_contract::api::{BmcState, Board};
use rackboot_contract::hardware::{Features, Observed, Origin, Sighting, Summary, Survey};
use rackboot_contract::model::{Digest, Mac, NodeId};
use redb::{ReadableTableMetadata, TableDefinition};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Database;

/// Of one machine's facts, unpacked.
const MAX_FACTS_LEN: usize = 2 << 20;

pub struct Table<T>(&'static str, PhantomData<T>);

/// By [`Sighting::key`].
pub const SIGHTINGS: Table<Sighting> = Table("sightings", PhantomData);
/// These three are by origin.
pub const SURVEYS: Table<Survey> = Table("surveys", PhantomData);
pub const SUMMARIES: Table<Summary> = Table("summaries", PhantomData);
const FACTS: &str = "facts";
/// These two are by node id.
pub const BMCS: Table<BmcRecord> = Table("bmcs", PhantomData);
pub const BOARDS: Table<Vec<Board>> = Table("boards", PhantomData);

/// How the last contact with a node's BMC went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BmcRecord {
    /// The BMC's, as the node had it then.
    pub mac: Option<Mac>,
    pub key: Option<Digest>,
    pub new_key: Option<Digest>,
    pub state: BmcState,
    pub message: String,
    pub read_unix_ms: Option<u64>,
}

impl BmcRecord {
    pub fn forget_refusal(&mut self) {
        if self.state == BmcState::Refused {
            (self.state, self.message) = Default::default();
        }
    }
}

/// Facts repeat themselves so much that this takes nine tenths off.
pub fn pack(value: &impl Serialize) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec_zlib(
        &serde_json::to_vec(value).expect("our types have only text keys"),
        6,
    )
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, MAX_FACTS_LEN);
    Ok(serde_json::from_slice(&json.map_err(|error| anyhow!("{error}"))?)?)
}

/// Changes to be made together. None removes a record.
#[derive(Default)]
pub struct Writes(Vec<(&'static str, String, Option<Vec<u8>>)>);

impl Writes {
    pub fn put<T: Serialize>(&mut self, table: Table<T>, key: impl ToString, value: &T) {
        self.0.push((
            table.0,
            key.to_string(),
            Some(serde_json::to_vec(value).expect("our types have only text keys")),
        ));
    }

    pub fn remove<T>(&mut self, table: Table<T>, key: impl ToString) {
        self.0.push((table.0, key.to_string(), None));
    }

    pub fn put_survey(&mut self, survey: &Survey, features: &Features) {
        self.put(SURVEYS, &survey.origin, survey);
        self.put(SUMMARIES, &survey.origin, &Summary::of(features, survey.origin.is_bmc()));
        self.0.push((FACTS, survey.origin.to_string(), Some(pack(features))));
    }

    pub fn remove_survey(&mut self, origin: &Origin) {
        self.0.extend([SURVEYS.0, SUMMARIES.0, FACTS].map(|table| (table, origin.to_string(), None)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct HardwareFile(Database);

fn definition(table: &str) -> TableDefinition<'_, &'static str, &'static [u8]> {
    TableDefinition::new(table)
}

impl HardwareFile {
    pub(super) fn new(database: Database) -> Self {
        Self(database.keeping_readers())
    }

    fn scan(
        &mut self,
        table: &str,
        [first, last]: [&str; 2],
        visit: &mut dyn FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.0.read(|transaction| {
            Database::scan(transaction, definition(table), first..=last, |key, bytes| visit(key, bytes))
        })
    }

    pub fn get<T: DeserializeOwned>(&mut self, table: Table<T>, key: impl ToString) -> Result<Option<T>> {
        let (key, mut found) = (key.to_string(), None);
        self.scan(table.0, [&key, &key], &mut |_, json| {
            serde_json::from_slice(json).map(|value| found = Some(value)).map_err(Into::into)
        })?;
        Ok(found)
    }

    /// The records whose keys start so.
    fn all<T: DeserializeOwned>(&mut self, table: Table<T>, start: &str) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.scan(table.0, [start, &format!("{start}{}", char::MAX)], &mut |_, json| {
            all.push(serde_json::from_slice(json)?);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn observed(&mut self) -> Result<Observed> {
        Ok(Observed { sightings: self.all(SIGHTINGS, "")?, surveys: self.all(SURVEYS, "")? })
    }

    /// Those that a node's BMC gave.
    pub fn surveys_by(&mut self, node: NodeId) -> Result<Vec<Survey>> {
        self.all(SURVEYS, &Origin::Redfish { node, system: String::new() }.to_string())
    }

    pub fn facts(&mut self, origin: &Origin) -> Result<Features> {
        let (key, mut found) = (origin.to_string(), Features::default());
        self.scan(FACTS, [&key, &key], &mut |_, bytes| unpack(bytes).map(|features| found = features))?;
        Ok(found)
    }

    /// The nodes that have a BMC's record or earlier boards.
    pub fn nodes(&mut self) -> Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        for table in [BMCS.0, BOARDS.0] {
            self.scan(table, ["", "g"], &mut |key, _| {
                key.parse().map(|id| ids.push(id)).map_err(Into::into)
            })?;
        }
        Ok(ids)
    }

    pub fn sighting_count(&mut self) -> Result<usize> {
        self.0.read(|transaction| {
            Ok(transaction.open_table(definition(SIGHTINGS.0)).map_or(Ok(0), |table| table.len())? as usize)
        })
    }

    pub fn commit(&mut self, Writes(mut writes): Writes) -> Result<()> {
        writes.sort_by_key(|(table, ..)| *table);
        self.0.write(|transaction| {
            for run in writes.chunk_by(|a, b| a.0 == b.0) {
                let mut table = transaction.open_table(definition(run[0].0))?;
                for (_, key, value) in run {
                    match value {
                        Some(value) => table.insert(&**key, &**value)?,
                        None => table.remove(&**key)?,
                    };
                }
            }
            Ok(())
        })
    }

    pub fn close(&mut self) {
        self.0.close();
    }
}
