//! What an edit did, or would do.

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::Changes;
use crate::intent::Intent;
use crate::model::{Name, NodeId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub added_nodes: Vec<Name>,
    pub changed_nodes: Vec<Name>,
    pub removed_nodes: Vec<Name>,
    pub profiles: Vec<ProfileChange>,
    /// Objects that were named and are already as asked.
    pub unchanged: usize,
    /// The nodes that will boot something else than before.
    pub next_boots: Vec<NextBoots>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileChange {
    pub name: Name,
    /// None if the profile was removed.
    pub revision: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextBoots {
    /// None for the nodes' own disks.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
    pub nodes: Vec<Name>,
}

impl Report {
    pub(super) fn of(changes: &Changes, unchanged: usize, current: &Intent) -> Self {
        let mut report = Self { unchanged, ..Self::default() };
        let removed: HashSet<NodeId> = changes.removed_nodes.iter().copied().collect();
        let mut added: HashSet<NodeId> = changes.nodes.iter().map(|(id, _)| *id).collect();
        for node in current.inventory.nodes() {
            if !added.remove(&node.id()) && removed.contains(&node.id()) {
                report.removed_nodes.push(node.to_name());
            }
        }
        for (id, node) in &changes.nodes {
            let list = if added.contains(id) { &mut report.added_nodes } else { &mut report.changed_nodes };
            list.push(node.name.clone());
        }
        for (name, history) in &changes.profiles {
            report
                .profiles
                .push(ProfileChange { name: name.clone(), revision: history.live().map(|live| live.number) });
        }
        report
    }
}
