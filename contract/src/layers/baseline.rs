//! The last good version of each upstream record, and which served object it belongs to.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::features::Definition;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Digest, Name, Node, NodeId, Profile};

/// Stored as JSON. Nodes stay text until they are needed, since unpacked they take five times the memory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub(super) nodes: Vec<BaseNode>,
    pub(super) profiles: BTreeMap<Name, BaseProfile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) definitions: Vec<BaseDefinition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct BaseDefinition {
    pub is_orphan: bool,
    pub definition: Definition,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct BaseNode {
    pub id: NodeId,
    /// A node that the controller had first keeps its id there, and so its timeline.
    pub local_id: NodeId,
    /// Upstream has removed it.
    pub is_orphan: bool,
    pub node: Box<RawValue>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct BaseProfile {
    pub is_orphan: bool,
    pub profile: Profile,
}

impl BaseNode {
    /// None only if a newer release stored it.
    pub fn unpack(&self) -> Option<Node> {
        serde_json::from_str(self.node.get()).ok()
    }
}

/// Reads the name even of a record that is otherwise unusable.
pub(super) fn name_in(record: &RawValue) -> Option<Name> {
    #[derive(Deserialize)]
    struct Named {
        name: Name,
    }
    serde_json::from_str(record.get()).ok().map(|Named { name }| name)
}

/// The served nodes that no upstream record has claimed yet.
pub(super) struct Unclaimed<'a> {
    inventory: &'a Inventory,
    pub by_id: HashMap<NodeId, NodeRef<'a>>,
}

impl<'a> Unclaimed<'a> {
    /// The one that has a MAC address of `node` and stands in its place, as when the two ends name an xname differently.
    pub fn claim_machine(&mut self, node: &Node) -> Option<NodeRef<'a>> {
        let mut by_mac =
            node.interfaces.iter().filter_map(|one| Some(self.inventory.by_mac(one.mac?)?.node()));
        let is_in_place = |own: &NodeRef<'_>| {
            let mut names = own.aliases().chain([own.name()]).chain(own.label("xname"));
            names.any(|name| node.aliases.iter().any(|alias| **alias == *name))
                || own.label("xname").is_some_and(|xname| *node.name == *xname)
        };
        self.by_id.remove(&by_mac.find(is_in_place)?.id())
    }

    pub fn claim_name(&mut self, name: &str) -> Option<NodeRef<'a>> {
        self.by_id.remove(&self.inventory.node(name)?.id())
    }
}

impl Baseline {
    /// The served node of each record, in order. One that was removed and added again locally is found by its name.
    pub(super) fn pair<'a>(&self, inventory: &'a Inventory) -> (Vec<Option<NodeRef<'a>>>, Unclaimed<'a>) {
        let mut unclaimed =
            Unclaimed { inventory, by_id: inventory.nodes().map(|node| (node.id(), node)).collect() };
        let mut served: Vec<_> =
            self.nodes.iter().map(|base| unclaimed.by_id.remove(&base.local_id)).collect();
        for (base, served) in self.nodes.iter().zip(&mut served) {
            if served.is_none() && !base.is_orphan {
                *served = name_in(&base.node).and_then(|name| unclaimed.claim_name(&name));
            }
        }
        (served, unclaimed)
    }

    pub fn has_nodes(&self) -> bool {
        self.nodes.iter().any(|base| !base.is_orphan)
    }

    pub fn has_label_starting(&self, start: &str) -> bool {
        let mut nodes = self
            .nodes
            .iter()
            .filter(|base| !base.is_orphan && base.node.get().contains(start))
            .filter_map(BaseNode::unpack);
        nodes.any(|node| node.labels.keys().any(|key| key.starts_with(start)))
    }

    /// The local ids of the nodes that upstream has removed.
    pub fn orphans(&self) -> Vec<NodeId> {
        self.nodes.iter().filter(|base| base.is_orphan).map(|base| base.local_id).collect()
    }

    /// The files that upstream can supply.
    pub fn files(&self) -> impl Iterator<Item = Digest> {
        self.profiles.values().flat_map(|base| base.profile.boot_files()).map(|(_, file)| file.sha256)
    }

    /// Each served node that upstream knows by another id, or not at all.
    pub fn other_ids(&self, inventory: &Inventory) -> impl Iterator<Item = (NodeId, Option<NodeId>)> {
        let (served, unclaimed) = self.pair(inventory);
        let known =
            served.into_iter().zip(&self.nodes).filter_map(|(served, base)| Some((served?.id(), base.id)));
        let renumbered = known
            .filter(|(local, upstream)| local != upstream)
            .map(|(local, upstream)| (local, Some(upstream)));
        renumbered.chain(unclaimed.by_id.into_keys().map(|id| (id, None)))
    }
}
