//! Nodes and profiles on disk.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use rackboot_contract::edit::Changes;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::Builder;
use rackboot_contract::model::{
    Bmc, BootFile, Digest, Firmware, Interface, Key, LocalBoot, Mac, Name, Node, NodeId, Profile,
    ProfileHistory, Revision,
};
use rackboot_contract::selector::Selector;
use redb::TableDefinition;
use serde::{Deserialize, Serialize};

use super::{Database, decode, encode};

const NODES: TableDefinition<u64, &[u8]> = TableDefinition::new("nodes");
const PROFILES: TableDefinition<&str, &[u8]> = TableDefinition::new("profiles");

pub struct IntentFile {
    database: Database,
    /// Where the file must be. A simulated disk has no path.
    expected_at: Option<PathBuf>,
}

impl IntentFile {
    pub(super) fn new(database: Database, expected_at: Option<PathBuf>) -> Self {
        Self { database, expected_at }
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
            Ok(Intent::new(Arc::new(nodes.finish().0), profiles))
        })
    }

    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.database.write(|transaction| {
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
            Ok(())
        })
    }

    pub fn close(&mut self) {
        self.database.close();
    }
}

#[derive(Serialize, Deserialize)]
enum NodeRecord {
    V1 {
        name: Name,
        aliases: Vec<Name>,
        interfaces: Vec<InterfaceV1>,
        bmc: Option<(Option<[u8; 6]>, Option<Ipv4Addr>)>,
        profile: Option<Name>,
        firmware: Option<Firmware>,
        local_boot: Option<LocalBoot>,
        labels: BTreeMap<Key, String>,
        vars: BTreeMap<Key, String>,
    },
}

#[derive(Serialize, Deserialize)]
struct InterfaceV1(Option<Name>, Option<[u8; 6]>, Option<Ipv4Addr>, Option<Ipv6Addr>);

impl From<Node> for NodeRecord {
    fn from(
        Node { name, aliases, interfaces, bmc, profile, firmware, local_boot, labels, vars }: Node,
    ) -> Self {
        let interface = |Interface { name, mac, ip, ipv6 }| InterfaceV1(name, mac.map(|mac| mac.0), ip, ipv6);
        let (interfaces, bmc) = (
            interfaces.into_iter().map(interface).collect(),
            bmc.map(|Bmc { mac, ip }| (mac.map(|mac| mac.0), ip)),
        );
        Self::V1 { name, aliases, interfaces, bmc, profile, firmware, local_boot, labels, vars }
    }
}

impl From<NodeRecord> for Node {
    fn from(record: NodeRecord) -> Self {
        let NodeRecord::V1 { name, aliases, interfaces, bmc, profile, firmware, local_boot, labels, vars } =
            record;
        let interface = |InterfaceV1(name, mac, ip, ipv6)| Interface { name, mac: mac.map(Mac), ip, ipv6 };
        let (interfaces, bmc) = (
            interfaces.into_iter().map(interface).collect(),
            bmc.map(|(mac, ip)| Bmc { mac: mac.map(Mac), ip }),
        );
        Self { name, aliases, interfaces, bmc, profile, firmware, local_boot, labels, vars }
    }
}

#[derive(Serialize, Deserialize)]
enum ProfileRecord {
    V1 { last_number: u32, revisions: Vec<RevisionV1> },
}

#[derive(Serialize, Deserialize)]
struct RevisionV1 {
    number: u32,
    created_unix_ms: u64,
    kernel: FileV1,
    initrds: Vec<FileV1>,
    files: BTreeMap<Key, FileV1>,
    cmdline: String,
    select: Option<Selector>,
    priority: i32,
}

#[derive(Serialize, Deserialize)]
struct FileV1(String, [u8; 32], u64);

impl From<ProfileHistory> for ProfileRecord {
    fn from(ProfileHistory { last_number, revisions }: ProfileHistory) -> Self {
        let revision = |Revision { number, created_unix_ms, profile }| {
            let Profile { name: _, kernel, initrds, files, cmdline, select, priority } =
                profile.map_files(|BootFile { source, sha256, size }| FileV1(source, sha256.0, size));
            RevisionV1 { number, created_unix_ms, kernel, initrds, files, cmdline, select, priority }
        };
        Self::V1 { last_number, revisions: revisions.into_iter().map(revision).collect() }
    }
}

impl ProfileRecord {
    fn named(self, name: &Name) -> ProfileHistory {
        let Self::V1 { last_number, revisions } = self;
        let revision =
            |RevisionV1 { number, created_unix_ms, kernel, initrds, files, cmdline, select, priority }| {
                let profile =
                    Profile { name: name.clone(), kernel, initrds, files, cmdline, select, priority };
                let profile = profile.map_files(|FileV1(source, sha256, size)| BootFile {
                    source,
                    sha256: Digest(sha256),
                    size,
                });
                Revision { number, created_unix_ms, profile }
            };
        ProfileHistory { last_number, revisions: revisions.into_iter().map(revision).collect() }
    }
}
