//! All nodes, packed into a few arrays and indexed by name, MAC and address.
//!
//! The packet loops read this form directly. It costs about 200 bytes a node, and building its indexes is also
//! the check for duplicates.

mod builder;
mod derived;
mod view;

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

pub use builder::{Builder, Collision};
use hashbrown::{DefaultHashBuilder, HashTable};
pub use view::{NodeRef, PortRef};

use crate::features::{Bindings, Definitions, Traits};
use crate::model::{Firmware, LocalBoot, Mac, NodeId};

/// A copy shares all its parts.
#[derive(Clone, Default)]
pub struct Inventory {
    packed: Arc<Packed>,
    indexes: Arc<Indexes>,
    /// These three are what a selector reads beyond a node's own record.
    pub definitions: Arc<Definitions>,
    pub traits: Arc<Traits>,
    pub bindings: Arc<Bindings>,
}

#[derive(Default)]
struct Packed {
    /// Every string, back to back. String `i` ends at `ends[i]`.
    text: String,
    ends: Vec<u32>,
    nodes: Vec<NodeRow>,
    ports: Vec<PortRow>,
    hasher: DefaultHashBuilder,
}

#[derive(Default)]
struct Indexes {
    by_name: HashTable<NameEntry>,
    by_mac: HashTable<u32>,
    by_ip: HashTable<u32>,
    by_ipv6: HashTable<u32>,
}

/// A node's strings are its name, its pin (or nothing), its aliases, the keys and values of its labels and
/// then of its variables, and last its serial number, its loader and those of its ports.
#[derive(Clone, Copy)]
struct NodeRow {
    id: NodeId,
    first_string: u32,
    first_port: u32,
    aliases: u8,
    labels: u8,
    vars: u8,
    ports: u8,
    /// Counted from its first string; zero if it has none.
    serial: u16,
    /// Likewise.
    loader: u16,
    firmware: Option<Firmware>,
    local_boot: Option<LocalBoot>,
    is_adopted: bool,
}

/// An interface or a BMC.
#[derive(Clone, Copy)]
struct PortRow {
    node: u32,
    /// The port's DNS name, counted from the node's first string.
    hostname: u16,
    /// The interface's own name, counted likewise; zero if it has none.
    name: u16,
    /// Likewise.
    switch_port: u16,
    mac: Option<Mac>,
    ip: Option<Ipv4Addr>,
    ipv6: Option<Ipv6Addr>,
    is_bmc: bool,
    is_unapproved: bool,
}

#[derive(Clone, Copy)]
struct NameEntry {
    string: u32,
    port: u32,
}

impl Inventory {
    pub const MAX_NODES: usize = 250_000;

    pub fn with_traits(&self, traits: Arc<Traits>) -> Self {
        Self { traits, ..self.clone() }
    }

    pub fn with_bindings(&self, bindings: Arc<Bindings>) -> Self {
        Self { bindings, ..self.clone() }
    }

    pub fn len(&self) -> usize {
        self.packed.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.packed.nodes.is_empty()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeRef<'_>> {
        (0..self.packed.nodes.len()).map(|position| NodeRef::new(self, position))
    }

    /// `position` is a node's own, in this inventory.
    pub fn at(&self, position: usize) -> NodeRef<'_> {
        NodeRef::new(self, position)
    }

    /// The node that has exactly this as its own name.
    pub fn node(&self, name: &str) -> Option<NodeRef<'_>> {
        self.by_name(name.as_bytes()).map(PortRef::node).filter(|node| node.name() == name)
    }

    /// The port that a lower-case DNS label names: a node, an alias, `NODE-INTERFACE` or `NODE-bmc`.
    pub fn by_name(&self, name: &[u8]) -> Option<PortRef<'_>> {
        let entry = self
            .indexes
            .by_name
            .find(self.packed.hasher.hash_one(name), |entry| self.bytes(entry.string) == name)?;
        Some(PortRef::new(self, entry.port))
    }

    pub fn by_mac(&self, mac: Mac) -> Option<PortRef<'_>> {
        self.find_port(&self.indexes.by_mac, mac, |port| port.mac)
    }

    pub fn by_ip(&self, ip: impl Into<IpAddr>) -> Option<PortRef<'_>> {
        match ip.into() {
            IpAddr::V4(ip) => self.find_port(&self.indexes.by_ip, ip, |port| port.ip),
            IpAddr::V6(ip) => self.find_port(&self.indexes.by_ipv6, ip, |port| port.ipv6),
        }
    }

    fn find_port<K: std::hash::Hash + PartialEq + Copy>(
        &self,
        index: &HashTable<u32>,
        key: K,
        key_of: impl Fn(&PortRow) -> Option<K>,
    ) -> Option<PortRef<'_>> {
        let port = index.find(self.packed.hasher.hash_one(key), |&port| {
            key_of(&self.packed.ports[port as usize]) == Some(key)
        })?;
        Some(PortRef::new(self, *port))
    }

    /// Where string `index` starts in the text, or where the text ends if there is no such string.
    fn start(&self, index: u32) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.packed.ends[previous as usize] as usize)
    }

    fn string(&self, index: u32) -> &str {
        &self.packed.text[self.start(index)..self.packed.ends[index as usize] as usize]
    }

    fn bytes(&self, index: u32) -> &[u8] {
        self.string(index).as_bytes()
    }
}
