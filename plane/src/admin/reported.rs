//! What a controller last said of each of its nodes.

use rackboot_contract::api::{Boots, Readiness};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::selector::Selector;

pub(super) struct Reported {
    boots: Vec<(Selector, Boots)>,
    obstacles: Vec<(Selector, String)>,
}

fn find<'a, T>(lists: &'a [(Selector, T)], node: NodeRef<'_>) -> Option<&'a T> {
    lists.iter().find(|(nodes, _)| nodes.matches_bare_name(node.name())).map(|(_, value)| value)
}

impl Reported {
    pub fn new(Readiness { boots, obstacles, .. }: &Readiness) -> Self {
        Self {
            boots: boots.iter().filter_map(|one| Some((one.nodes.parse().ok()?, one.clone()))).collect(),
            obstacles: obstacles
                .iter()
                .filter_map(|one| Some((one.nodes.parse().ok()?, one.reason.clone())))
                .collect(),
        }
    }

    /// None if it does not serve the node.
    pub fn boots(&self, node: NodeRef<'_>) -> Option<&Boots> {
        find(&self.boots, node)
    }

    pub fn obstacle(&self, node: NodeRef<'_>) -> Option<&String> {
        find(&self.obstacles, node)
    }
}
