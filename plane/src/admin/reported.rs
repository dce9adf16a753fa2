//! What a controller last said of each of its nodes.

use rackboot_contract::api::{Boots, InstallView, Readiness};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::selector::Selector;

pub(super) struct Reported {
    boots: Vec<(Selector, Boots)>,
    obstacles: Vec<(Selector, String)>,
    installs: Vec<(Selector, InstallView)>,
}

fn find<'a, T>(lists: &'a [(Selector, T)], node: NodeRef<'_>) -> Option<&'a T> {
    lists.iter().find(|(nodes, _)| nodes.matches_bare_name(node.name())).map(|(_, value)| value)
}

impl Reported {
    pub fn new(Readiness { boots, obstacles, installs, .. }: &Readiness) -> Self {
        Self {
            installs: installs
                .iter()
                .filter_map(|one| Some((one.nodes.parse().ok()?, one.install.clone())))
                .collect(),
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

    pub fn install(&self, node: NodeRef<'_>) -> Option<&InstallView> {
        find(&self.installs, node)
    }

    pub fn obstacle(&self, node: NodeRef<'_>) -> Option<&String> {
        find(&self.obstacles, node)
    }
}
