//! Nodes and profiles on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use rackboot_contract::edit::Changes;
use rackboot_contract::features::{Definition, DefinitionChanges, Definitions};
use rackboot_contract::intent::{InstallState, Installs, Intent, Interim};
use rackboot_contract::inventory::Builder;
use rackboot_contract::model::{Name, Node, NodeId};
use redb::{ReadTransaction, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;

use super::installs::{self, Seal};
use super::records::{InterimRecord, NodeRecord, ProfileRecord};
use super::{Database, Part, PartChange, StoredBook, decode, encode};
use crate::hosts::Host;

const NODES: TableDefinition<u64, &[u8]> = TableDefinition::new("nodes");
const PROFILES: TableDefinition<&str, &[u8]> = TableDefinition::new("profiles");
/// By `KIND/NAME`, as JSON.
const DEFINITIONS: TableDefinition<&str, &[u8]> = TableDefinition::new("definitions");
const INTERIMS: TableDefinition<u32, &[u8]> = TableDefinition::new("interims");
const PARTS: TableDefinition<&str, &[u8]> = TableDefinition::new("following");

pub struct IntentFile {
    database: Database,
    /// Where the file must be. A simulated disk has no path.
    expected_at: Option<PathBuf>,
    /// As they are on disk, where a restored folder may still have armings that do not count.
    installs: Arc<Installs>,
    /// Copies, since these two are read often, and opening the file checks all of it.
    book: Option<Arc<StoredBook>>,
    hosts: Option<Vec<Host>>,
}

impl IntentFile {
    pub(super) fn new(database: Database, expected_at: Option<PathBuf>) -> Self {
        Self { database, expected_at, installs: Arc::default(), book: None, hosts: None }
    }

    fn missing(&self) -> Option<&Path> {
        self.expected_at.as_deref().filter(|path| !path.exists())
    }

    /// A file that is gone is not an empty one. Only a commit makes it anew.
    pub fn is_missing(&self) -> bool {
        self.missing().is_some()
    }

    pub fn load(&mut self) -> Result<Intent> {
        if let Some(path) = self.missing() {
            bail!("{} is missing", path.display());
        }
        self.database.read(|transaction| {
            let (mut nodes, mut profiles) = (Builder::default(), BTreeMap::new());
            Database::scan(transaction, NODES, .., |id, bytes| {
                let node = Node::from(decode::<NodeRecord>(bytes)?);
                node.check().map_err(|cause| anyhow!("node {}: {cause}", node.name))?;
                nodes.push(NodeId(id), &node);
                Ok(())
            })?;
            Database::scan(transaction, PROFILES, .., |name, bytes| {
                let name: Name = name.parse()?;
                let history =
                    decode::<ProfileRecord>(bytes).with_context(|| format!("profile {name}"))?.named(&name);
                profiles.insert(name, history);
                Ok(())
            })?;
            let mut interims = Vec::new();
            Database::scan(transaction, INTERIMS, .., |_, bytes| {
                let InterimRecord::V1 { revision, nodes } = decode(bytes)?;
                let revision = revision.map(|(name, revision)| revision.named(&name));
                interims.push(Interim { revision, nodes: nodes.into_iter().map(NodeId).collect() });
                Ok(())
            })?;
            let (stored, counting) =
                installs::read(transaction, self.expected_at.as_deref().and_then(Path::parent))?;
            let (mut inventory, mut definitions) = (nodes.finish().0, DefinitionChanges::new());
            Database::scan(transaction, DEFINITIONS, .., |key, json| {
                let definition: Definition = serde_json::from_slice(json).with_context(|| key.to_owned())?;
                definitions.insert(definition.key(), Some(definition));
                Ok(())
            })?;
            inventory.definitions = Arc::new(Definitions::default().with(&definitions));
            let (traits, bindings) = read_part(transaction, Part::Derived)?.unwrap_or_default();
            (inventory.traits, inventory.bindings) = (Arc::new(traits), Arc::new(bindings));
            (self.book, self.hosts) = (
                Some(Arc::new(read_part(transaction, Part::Book)?.unwrap_or_default())),
                Some(read_part(transaction, Part::Hosts)?.unwrap_or_default()),
            );
            let mut intent = Intent::new(Arc::new(inventory), profiles).with_interims(interims);
            let is_same = stored == counting;
            intent.installs = Arc::new(counting);
            self.installs = if is_same { intent.installs.clone() } else { Arc::new(stored) };
            Ok(intent)
        })
    }

    pub fn read_part<T: DeserializeOwned>(&mut self, part: Part) -> Result<Option<T>> {
        self.database.read(|transaction| read_part(transaction, part))
    }

    pub fn book(&mut self) -> Result<Arc<StoredBook>> {
        let book = self
            .book
            .take()
            .map_or_else(|| self.read_part(Part::Book).map(|book| Arc::new(book.unwrap_or_default())), Ok)?;
        Ok(self.book.insert(book).clone())
    }

    pub fn hosts(&mut self) -> Result<Vec<Host>> {
        let hosts = self
            .hosts
            .take()
            .map_or_else(|| self.read_part(Part::Hosts).map(Option::unwrap_or_default), Ok)?;
        Ok(self.hosts.insert(hosts).clone())
    }

    fn forget_copies_of(&mut self, parts: &[PartChange]) {
        let is_written = |part| parts.iter().any(|change| change.0 == part);
        self.book.take_if(|_| is_written(Part::Book));
        self.hosts.take_if(|_| is_written(Part::Hosts));
    }

    pub fn commit_installs(&mut self, after: &Arc<Installs>) -> Result<()> {
        let folder = self.expected_at.as_deref().and_then(Path::parent).context("installs need a folder")?;
        let is_armed = after.values().any(|install| install.state == InstallState::Armed);
        let seal = if is_armed {
            Seal::make(folder).with_context(|| format!("cannot write in {}", folder.display()))?
        } else {
            None
        };
        self.database
            .write(|transaction| installs::write(transaction, &self.installs, after, seal.as_ref()))?;
        self.installs = after.clone();
        Seal::remove_others(seal.as_ref(), folder)
    }

    pub fn commit_parts(&mut self, parts: &[PartChange]) -> Result<()> {
        self.forget_copies_of(parts);
        self.database.write(|transaction| write_parts(transaction, parts))
    }

    /// `interims` replace all that are stored.
    pub fn commit(&mut self, changes: &Changes, interims: &[Interim], parts: &[PartChange]) -> Result<()> {
        self.forget_copies_of(parts);
        self.database.write(|transaction| {
            write_parts(transaction, parts)?;
            for ((kind, name), definition) in &changes.definitions {
                let (mut table, key) = (transaction.open_table(DEFINITIONS)?, format!("{kind}/{name}"));
                match definition {
                    Some(definition) => table.insert(&*key, &*serde_json::to_vec(definition)?)?,
                    None => table.remove(&*key)?,
                };
            }
            let (mut nodes, mut profiles) =
                (transaction.open_table(NODES)?, transaction.open_table(PROFILES)?);
            let mut bytes = Vec::new();
            for id in &changes.removed_nodes {
                nodes.remove(id.0)?;
            }
            for (id, node) in &changes.nodes {
                bytes.clear();
                encode(&NodeRecord::from(node.clone()), &mut bytes);
                nodes.insert(id.0, &*bytes)?;
            }
            for (name, history) in &changes.profiles {
                bytes.clear();
                encode(&ProfileRecord::from(history.clone()), &mut bytes);
                profiles.insert(&**name, &*bytes)?;
            }
            let mut stored_interims = transaction.open_table(INTERIMS)?;
            stored_interims.retain(|_, _| false)?;
            for (position, Interim { revision, nodes }) in (0..).zip(interims) {
                let revision =
                    revision.clone().map(|revision| (revision.profile.name.clone(), revision.into()));
                bytes.clear();
                encode(
                    &InterimRecord::V1 { revision, nodes: nodes.iter().map(|id| id.0).collect() },
                    &mut bytes,
                );
                stored_interims.insert(position, &*bytes)?;
            }
            Ok(())
        })
    }

    pub fn close_for_now(&mut self) {
        self.database.close_for_now();
    }

    pub fn close(&mut self) {
        self.database.close();
    }
}

fn read_part<T: DeserializeOwned>(transaction: &ReadTransaction, part: Part) -> Result<Option<T>> {
    let mut found = None;
    Database::scan(transaction, PARTS, part.key()..=part.key(), |_, bytes| {
        found = Some(serde_json::from_slice(bytes).with_context(|| format!("the record {}", part.key()))?);
        Ok(())
    })?;
    Ok(found)
}

fn write_parts(transaction: &WriteTransaction, parts: &[PartChange]) -> Result<()> {
    let mut table = transaction.open_table(PARTS)?;
    for PartChange(part, content) in parts {
        match content {
            Some(content) => table.insert(part.key(), &**content)?,
            None => table.remove(part.key())?,
        };
    }
    Ok(())
}
