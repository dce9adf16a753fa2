//! All nodes, packed into a few arrays and indexed by name, MAC and address.
//!
//! The packet loops read this form directly. It costs about 200 bytes a node, and building its indexes is also
//! the check for duplicates.

mod builder;
mod view;

use std::hash::BuildHasher;
use std::net::{Ipv4Addr, Ipv6Addr};

use hashbrown::{DefaultHashBuilder, HashTable};

pub use builder::{Builder, Collision};
pub use view::{NodeRef, PortRef};

use crate::model::{Firmware, LocalBoot, Mac, NodeId};

#[derive(Default)]
pub struct Inventory {
    /// Every string, back to back. String `i` ends at `ends[i]`.
    text: String,
    ends: Vec<u32>,
    nodes: Vec<NodeRow>,
    ports: Vec<PortRow>,
    by_name: HashTable<NameEntry>,
    by_mac: HashTable<u32>,
    by_ip: HashTable<u32>,
    by_ipv6: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

/// A node's strings are its name, its pin (or nothing), its aliases, the keys and values of its labels and
/// then of its variables, and last its serial number and those of its ports.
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
    firmware: Option<Firmware>,
    local_boot: Option<LocalBoot>,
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

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeRef<'_>> {
        (0..self.nodes.len()).map(|position| NodeRef::new(self, position))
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
        let entry =
            self.by_name.find(self.hasher.hash_one(name), |entry| self.bytes(entry.string) == name)?;
        Some(PortRef::new(self, entry.port))
    }

    pub fn by_mac(&self, mac: Mac) -> Option<PortRef<'_>> {
        self.find_port(&self.by_mac, mac, |port| port.mac)
    }

    pub fn by_ip(&self, ip: Ipv4Addr) -> Option<PortRef<'_>> {
        self.find_port(&self.by_ip, ip, |port| port.ip)
    }

    pub fn by_ipv6(&self, ip: Ipv6Addr) -> Option<PortRef<'_>> {
        self.find_port(&self.by_ipv6, ip, |port| port.ipv6)
    }

    fn find_port<K: std::hash::Hash + PartialEq + Copy>(
        &self,
        index: &HashTable<u32>,
        key: K,
        key_of: impl Fn(&PortRow) -> Option<K>,
    ) -> Option<PortRef<'_>> {
        let port =
            index.find(self.hasher.hash_one(key), |&port| key_of(&self.ports[port as usize]) == Some(key))?;
        Some(PortRef::new(self, *port))
    }

    /// Where string `index` starts in the text, or where the text ends if there is no such string.
    fn start(&self, index: u32) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous as usize] as usize)
    }

    fn string(&self, index: u32) -> &str {
        &self.text[self.start(index)..self.ends[index as usize] as usize]
    }

    fn bytes(&self, index: u32) -> &[u8] {
        self.string(index).as_bytes()
    }
}
