//! The records that differ after an edit, and the intent that they lead to.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;

use super::Problem;
use crate::features::DefinitionChanges;
use crate::intent::{Domains, Intent};
use crate::inventory::{Builder, Inventory};
use crate::model::{Name, Node, NodeId, ProfileHistory};
use crate::selector::Selector;

/// A store writes them in one transaction.
#[derive(Default)]
pub struct Changes {
    /// New and changed nodes, in the order that they were given.
    pub nodes: Vec<(NodeId, Node)>,
    pub removed_nodes: Vec<NodeId>,
    pub profiles: BTreeMap<Name, ProfileHistory>,
    /// None for one that is removed.
    pub domains: BTreeMap<Name, Option<Selector>>,
    pub definitions: DefinitionChanges,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.removed_nodes.is_empty()
            && self.profiles.is_empty()
            && self.domains.is_empty()
            && self.definitions.is_empty()
    }

    /// Written nodes come last in the new inventory, so a collision blames them and not the node that was there.
    pub fn applied_to(&self, current: &Intent) -> (Intent, Vec<Problem>) {
        let mut profiles = current.profiles.clone();
        profiles.extend(self.profiles.clone());
        let replaced: HashSet<NodeId> =
            self.nodes.iter().map(|(id, _)| id).chain(&self.removed_nodes).copied().collect();
        let untouched = || current.inventory.nodes().filter(|node| !replaced.contains(&node.id()));
        let (mut inventory, collisions) = if replaced.is_empty() {
            (Inventory::clone(&current.inventory), Vec::new())
        } else {
            let mut builder = Builder::sized_like(&current.inventory);
            untouched().for_each(|node| builder.copy(node));
            self.nodes.iter().for_each(|(id, node)| builder.push(*id, node));
            builder.finish()
        };
        let Inventory { definitions, traits, bindings, .. } = &*current.inventory;
        (inventory.traits, inventory.bindings) = (traits.clone(), bindings.clone());
        inventory.definitions = if self.definitions.is_empty() {
            definitions.clone()
        } else {
            Arc::new(definitions.with(&self.definitions))
        };
        let mut next = Intent::new(Arc::new(inventory), profiles);
        let (domains, placed): (Arc<Domains>, _) = match self.domains.is_empty() {
            true if current.domains.all().is_empty() => (Arc::default(), Vec::new()),
            true => (current.domains.clone(), untouched().map(|node| current.place_of(node)).collect()),
            false => (Arc::new(current.domains.with(&self.domains)), Vec::new()),
        };
        let overlaps = next.place(domains, placed);
        (next, collisions.into_iter().map(Problem::from).chain(overlaps).collect())
    }
}
