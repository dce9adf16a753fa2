//! What nodes go on booting while the files of their new revision are on the way.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::{Intent, LiveProfile};
use crate::inventory::NodeRef;
use crate::model::{NodeId, Revision};

#[derive(Debug, Clone, PartialEq)]
pub struct Interim {
    /// None for the nodes' own disks. It is a copy, since its profile may be gone.
    pub revision: Option<Revision>,
    pub nodes: Vec<NodeId>,
}

#[derive(Default)]
pub(super) struct Interims {
    pub profiles: Vec<Option<LiveProfile>>,
    pub of_node: HashMap<NodeId, u32>,
}

impl Intent {
    pub fn with_interims(mut self, interims: Vec<Interim>) -> Self {
        self.interims = Interims::default();
        for (position, Interim { revision, nodes }) in (0..).zip(interims) {
            self.interims.profiles.push(revision.map(LiveProfile::compile));
            self.interims.of_node.extend(nodes.into_iter().map(|node| (node, position)));
        }
        self
    }

    /// For each node whose wanted revision is not local, what `previous` served it, if that still works. A new node
    /// gets none: its boot script retries until the files are there.
    pub fn interims_after(&self, previous: &Self, is_local: impl Fn(&Revision) -> bool) -> Vec<Interim> {
        let awaited: Vec<&str> =
            self.live.iter().filter(|live| !is_local(&live.revision)).map(LiveProfile::name).collect();
        if awaited.is_empty() {
            return Vec::new();
        }
        let before: HashMap<NodeId, NodeRef<'_>> =
            previous.inventory.nodes().map(|node| (node.id(), node)).collect();
        let waits = |node: &NodeRef<'_>| {
            self.wanted(*node).profile().is_some_and(|live| awaited.contains(&live.name()))
        };
        let mut interims = BTreeMap::new();
        for node in self.inventory.nodes().filter(waits) {
            let Some(last) = before.get(&node.id()).map(|&node| previous.resolve(node)) else { continue };
            let interim =
                || Interim { revision: last.profile().map(|live| live.revision.clone()), nodes: Vec::new() };
            interims.entry(last.target()).or_insert_with(interim).nodes.push(node.id());
        }
        interims.into_values().filter(|interim| interim.revision.as_ref().is_none_or(&is_local)).collect()
    }

    pub fn interim_count(&self) -> usize {
        self.interims.of_node.len()
    }
}
