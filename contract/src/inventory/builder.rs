//! Packing nodes and indexing them.

use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};

use super::view::FIRST_ALIAS;
use super::{Indexes, Inventory, NameEntry, NodeRef, NodeRow, Packed, PortRef, PortRow};
use crate::model::{Name, Node, NodeId};

#[derive(Default)]
pub struct Builder(Packed);

/// A name or address that two ports claim. The index holds the earlier.
pub struct Collision {
    /// Such as `MAC address 52:54:00:12:34:56`.
    pub what: String,
    pub earlier: Name,
    pub later: Name,
}

impl Builder {
    /// Makes room for about as many nodes as `inventory` has.
    pub fn sized_like(inventory: &Inventory) -> Self {
        const SLACK: usize = 1024;
        Self(Packed {
            text: String::with_capacity(inventory.packed.text.len() + SLACK),
            ends: Vec::with_capacity(inventory.packed.ends.len() + SLACK),
            nodes: Vec::with_capacity(inventory.packed.nodes.len() + SLACK),
            ports: Vec::with_capacity(inventory.packed.ports.len() + SLACK),
            ..Packed::default()
        })
    }

    /// Adds a node that has passed [`Node::check`], which keeps its counts within a byte.
    pub fn push(&mut self, id: NodeId, node: &Node) {
        let position = self.0.nodes.len() as u32;
        let first_string = self.0.ends.len() as u32;
        self.0.nodes.push(NodeRow {
            id,
            first_string,
            first_port: self.0.ports.len() as u32,
            aliases: node.aliases.len() as u8,
            labels: node.labels.len() as u8,
            vars: node.vars.len() as u8,
            ports: node.interfaces.len() as u8 + u8::from(node.bmc.is_some()),
            serial: 0,
            loader: 0,
            firmware: node.firmware,
            local_boot: node.local_boot,
            is_adopted: node.adopted,
        });
        let Packed { text, ends, nodes, ports, .. } = &mut self.0;
        let mut add = |parts: &[&str]| {
            text.extend(parts.iter().copied());
            ends.push(text.len() as u32);
            (ends.len() as u32 - 1 - first_string) as u16
        };
        add(&[&node.name]);
        add(&[node.profile.as_deref().unwrap_or_default()]);
        for alias in &node.aliases {
            add(&[alias]);
        }
        for (key, value) in node.labels.iter().chain(&node.vars) {
            add(&[key]);
            add(&[value]);
        }
        nodes[position as usize].serial = node.serial.as_deref().map_or(0, |serial| add(&[serial]));
        nodes[position as usize].loader = node.loader.as_ref().map_or(0, |loader| add(&[loader.as_str()]));
        for (place, interface) in node.interfaces.iter().enumerate() {
            let name = interface.name.as_deref();
            ports.push(PortRow {
                node: position,
                hostname: name.filter(|_| place > 0).map_or(0, |name| add(&[&node.name, "-", name])),
                name: name.map_or(0, |name| add(&[name])),
                mac: interface.mac,
                ip: interface.ip,
                ipv6: interface.ipv6,
                is_bmc: false,
                switch_port: node
                    .switch_port
                    .as_ref()
                    .filter(|_| place == 0)
                    .map_or(0, |port| add(&[port.as_str()])),
                is_unapproved: false,
            });
        }
        if let Some(bmc) = &node.bmc {
            let name = bmc.name.as_deref().map_or(0, |name| add(&[name]));
            let hostname =
                if name > 0 || node.interfaces.is_empty() { name } else { add(&[&node.name, "-bmc"]) };
            ports.push(PortRow {
                node: position,
                hostname,
                name,
                mac: bmc.mac,
                ip: bmc.ip,
                ipv6: None,
                is_bmc: true,
                switch_port: bmc.switch_port.as_ref().map_or(0, |port| add(&[port.as_str()])),
                is_unapproved: bmc.unapproved,
            });
        }
    }

    /// Copies a node from another inventory without unpacking it.
    pub fn copy(&mut self, node: NodeRef<'_>) {
        let (source, row) = (node.inventory, node.row);
        let next_string = source
            .packed
            .nodes
            .get(node.position() + 1)
            .map_or(source.packed.ends.len() as u32, |next| next.first_string);
        let start = source.start(row.first_string);
        let Packed { text, ends, nodes, ports, .. } = &mut self.0;
        let position = nodes.len() as u32;
        nodes.push(NodeRow { first_string: ends.len() as u32, first_port: ports.len() as u32, ..*row });
        let source_ends = &source.packed.ends[row.first_string as usize..next_string as usize];
        ends.extend(source_ends.iter().map(|end| end - start as u32 + text.len() as u32));
        text.push_str(&source.packed.text[start..source.start(next_string)]);
        ports.extend(node.ports().map(|port| PortRow { node: position, ..*port.row }));
    }

    pub fn finish(self) -> (Inventory, Vec<Collision>) {
        let mut packed = self.0;
        packed.text.shrink_to_fit();
        packed.ends.shrink_to_fit();
        packed.nodes.shrink_to_fit();
        packed.ports.shrink_to_fit();
        let inventory = Inventory { packed: Arc::new(packed), ..Inventory::default() };
        let mut indexer = Indexer { inventory: &inventory, collisions: Vec::new() };
        let by_name = indexer.names();
        let by_mac = indexer.ports("MAC address", |port| port.mac);
        let by_ip = indexer.ports("address", |port| port.ip);
        let by_ipv6 = indexer.ports("address", |port| port.ipv6);
        indexer.declarations();
        let collisions = indexer.collisions;
        (
            Inventory { indexes: Arc::new(Indexes { by_name, by_mac, by_ip, by_ipv6 }), ..inventory },
            collisions,
        )
    }
}

struct Indexer<'a> {
    inventory: &'a Inventory,
    collisions: Vec<Collision>,
}

impl Indexer<'_> {
    fn collide(&mut self, what: String, ports: [u32; 2]) {
        let [earlier, later] = ports.map(|port| PortRef::new(self.inventory, port).node().to_name());
        self.collisions.push(Collision { what, earlier, later });
    }

    /// Of two nodes that wait for the same machine, neither would get it.
    fn declarations(&mut self) {
        let (inventory, mut seen) = (self.inventory, HashMap::new());
        for position in (0..)
            .zip(&inventory.packed.ports)
            .filter(|(_, row)| row.mac.is_none())
            .map(|(position, _)| position)
        {
            let port = PortRef::new(inventory, position);
            let (kind, is_first) = (
                if port.is_bmc() { "BMC switch port" } else { "switch port" },
                port.node().row.first_port == position,
            );
            let serial = port.node().serial().filter(|_| is_first && port.switch_port().is_none());
            for what in [
                port.switch_port().map(|place| format!("{kind} {place}")),
                serial.map(|serial| format!("serial number {}", serial.to_uppercase())),
            ]
            .into_iter()
            .flatten()
            {
                if let Some(earlier) = seen.insert(what.clone(), position) {
                    self.collide(what, [earlier, position]);
                }
            }
        }
    }

    fn names(&mut self) -> HashTable<NameEntry> {
        let inventory = self.inventory;
        let aliases: usize = inventory.packed.nodes.iter().map(|node| usize::from(node.aliases)).sum();
        let mut index = HashTable::with_capacity(inventory.packed.ports.len() + aliases);
        let hash = |entry: &NameEntry| inventory.packed.hasher.hash_one(inventory.bytes(entry.string));
        for (port, row) in (0..).zip(&inventory.packed.ports) {
            let node = &inventory.packed.nodes[row.node as usize];
            let aliases = if port == node.first_port { node.aliases.into() } else { 0 };
            for offset in [row.hostname.into()].into_iter().chain(FIRST_ALIAS..FIRST_ALIAS + aliases) {
                let entry = NameEntry { string: node.first_string + offset, port };
                let name = inventory.string(entry.string);
                match index.entry(hash(&entry), |other| inventory.string(other.string) == name, hash) {
                    Entry::Vacant(slot) => drop(slot.insert(entry)),
                    Entry::Occupied(other) => self.collide(format!("name {name}"), [other.get().port, port]),
                }
            }
        }
        index
    }

    fn ports<K: Hash + PartialEq + Display>(
        &mut self,
        kind: &str,
        key_of: impl Fn(&PortRow) -> Option<K>,
    ) -> HashTable<u32> {
        let Packed { ports, hasher, .. } = &*self.inventory.packed;
        let key_at = |port: &u32| key_of(&ports[*port as usize]);
        let rehash = |port: &u32| key_at(port).map_or(0, |key| hasher.hash_one(key));
        let mut index = HashTable::with_capacity(ports.iter().filter_map(&key_of).count());
        for (port, key) in (0..).zip(ports).filter_map(|(port, row)| Some((port, key_of(row)?))) {
            match index.entry(hasher.hash_one(&key), |other| key_at(other).as_ref() == Some(&key), rehash) {
                Entry::Vacant(slot) => drop(slot.insert(port)),
                Entry::Occupied(other) => self.collide(format!("{kind} {key}"), [*other.get(), port]),
            }
        }
        index
    }
}
