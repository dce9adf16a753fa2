//! Sightings, facts, devices and what is known of BMCs, in a file of their own. Most values are JSON.

use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use hashbrown::HashMap;
use rackboot_contract::api::{BmcState, Board};
use rackboot_contract::hardware::devices::Device;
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
/// The rest are by node id. A mark changes whenever what a sheet was made of does.
pub const MARKS: Table<u64> = Table("marks", PhantomData);
const SHEETS: &str = "sheets";
/// Compressed.
pub const DEVICES: Table<Vec<Device>> = Table("devices", PhantomData);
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

    pub fn put_packed<T: Serialize>(&mut self, table: Table<T>, key: impl ToString, value: &T) {
        self.0.push((table.0, key.to_string(), Some(pack(value))));
    }

    pub fn put_sheet(&mut self, node: NodeId, sheet: Vec<u8>) {
        self.0.push((SHEETS, node.to_string(), Some(sheet)));
    }

    pub fn remove_sheet(&mut self, node: NodeId) {
        self.0.extend([SHEETS, MARKS.0].map(|table| (table, node.to_string(), None)));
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

    /// How contact with a BMC went says nothing about any machine.
    pub fn concern_machines(&self) -> bool {
        self.0.iter().any(|(table, ..)| *table != BMCS.0)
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

    pub fn get_packed<T: DeserializeOwned>(
        &mut self,
        table: Table<T>,
        key: impl ToString,
    ) -> Result<Option<T>> {
        let (key, mut found) = (key.to_string(), None);
        self.scan(table.0, [&key, &key], &mut |_, bytes| unpack(bytes).map(|value| found = Some(value)))?;
        Ok(found)
    }

    pub fn facts(&mut self, origin: &Origin) -> Result<Features> {
        Ok(self.get_packed(Table(FACTS, PhantomData), origin)?.unwrap_or_default())
    }

    fn each_node(&mut self, table: &str, visit: &mut dyn FnMut(NodeId, &[u8]) -> Result<()>) -> Result<()> {
        self.scan(table, ["", "g"], &mut |key, bytes| visit(key.parse()?, bytes))
    }

    pub fn each_sheet(&mut self, visit: &mut dyn FnMut(NodeId, &[u8])) -> Result<()> {
        self.each_node(SHEETS, &mut |node, sheet| {
            visit(node, sheet);
            Ok(())
        })
    }

    pub fn marks(&mut self) -> Result<HashMap<NodeId, u64>> {
        let mut marks = HashMap::new();
        self.each_node(MARKS.0, &mut |node, json| Ok(_ = marks.insert(node, serde_json::from_slice(json)?)))?;
        Ok(marks)
    }

    /// The nodes that have a BMC's record, earlier boards or devices.
    pub fn nodes(&mut self) -> Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        for table in [BMCS.0, BOARDS.0, DEVICES.0] {
            self.each_node(table, &mut |node, _| {
                ids.push(node);
                Ok(())
            })?;
        }
        Ok(ids)
    }

    fn count(&mut self, table: &str) -> Result<usize> {
        self.0.read(|transaction| {
            Ok(transaction.open_table(definition(table)).map_or(Ok(0), |table| table.len())? as usize)
        })
    }

    pub fn sighting_count(&mut self) -> Result<usize> {
        self.count(SIGHTINGS.0)
    }

    /// Or sheets that were made of some.
    pub fn has_facts(&mut self) -> Result<bool> {
        Ok(self.count(SURVEYS.0)? + self.count(MARKS.0)? > 0)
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

    pub fn close_for_now(&mut self) {
        self.0.close_for_now();
    }

    pub fn close(&mut self) {
        self.0.close();
    }
}
