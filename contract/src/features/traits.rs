//! What is derived for each node, and kept in memory: from its facts, and from the allocation that has it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::Gres;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Name, NodeId};
use crate::selector::{expand, fold};
use crate::sync::Nonce;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TraitSet {
    /// The built-in ones, such as `gpu.count`, and those that rules give.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The groups of which it satisfies a rule. Their selectors may still leave it out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<Name>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub device_profiles: BTreeSet<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gres: Vec<Gres>,
    /// Such as `7 of 8 GPUs`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    /// What it booted when its facts made two profiles tie for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tie_keeps: Option<Name>,
}

impl TraitSet {
    /// Whether a source has reported hardware. A rule can give labels without.
    pub fn has_facts(&self) -> bool {
        self.labels.keys().any(|key| super::is_built_in_label(key))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    pub id: Nonce,
    pub allocation: Name,
    pub part: Name,
    pub profile: Name,
    /// The node's pin, if that is upstream's. Any other wins over the allocation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_pin: Option<Name>,
}

/// A value for each of many nodes, most of which have the same one. It is stored as a list of nodes for each value.
#[derive(Debug, Clone, PartialEq)]
pub struct Table<T>(HashMap<NodeId, Arc<T>>);

pub type Bindings = Table<Binding>;

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Hash + Eq> Table<T> {
    pub fn get(&self, node: NodeId) -> Option<&T> {
        self.0.get(&node).map(|value| &**value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &T)> {
        self.0.iter().map(|(node, value)| (*node, &**value))
    }

    pub fn retain(&mut self, keeps: impl Fn(NodeId, &T) -> bool) {
        self.0.retain(|node, value| keeps(*node, value));
    }

    /// An equal table that shares no memory with this one.
    pub fn copied(&self) -> Self
    where
        T: Clone,
    {
        let mut copies = HashMap::new();
        let mut copy_of = |value: &Arc<T>| {
            copies.entry(Arc::as_ptr(value)).or_insert_with(|| Arc::new(T::clone(value))).clone()
        };
        Self(self.0.iter().map(|(node, value)| (*node, copy_of(value))).collect())
    }

    /// For the nodes in a list of host ranges that `is_meant` passes.
    pub fn add_classes(
        &mut self,
        classes: Vec<Class<T>>,
        inventory: &Inventory,
        is_meant: &dyn Fn(NodeRef<'_>) -> bool,
    ) {
        for Class { nodes, value } in classes {
            let (names, value) = (expand(&nodes).unwrap_or_default(), Arc::new(value));
            let nodes = names.iter().filter_map(|name| inventory.node(name)).filter(|&node| is_meant(node));
            self.0.extend(nodes.map(|node| (node.id(), value.clone())));
        }
    }
}

impl<T> FromIterator<(NodeId, Arc<T>)> for Table<T> {
    fn from_iter<I: IntoIterator<Item = (NodeId, Arc<T>)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T: Hash + Eq> Extend<(NodeId, T)> for Table<T> {
    fn extend<I: IntoIterator<Item = (NodeId, T)>>(&mut self, values: I) {
        let mut distinct: HashSet<Arc<T>> = HashSet::new();
        let mut seen = HashSet::new();
        distinct.extend(self.0.values().filter(|value| seen.insert(Arc::as_ptr(value))).cloned());
        for (node, value) in values {
            let shared = distinct
                .get(&value)
                .cloned()
                .unwrap_or_else(|| distinct.get_or_insert(Arc::new(value)).clone());
            self.0.insert(node, shared);
        }
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut classes = HashMap::<*const T, (&T, Vec<u64>)>::new();
        for (node, value) in &self.0 {
            classes.entry(Arc::as_ptr(value)).or_insert((value, Vec::new())).1.push(node.0);
        }
        serializer.collect_seq(classes.values())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let classes = Vec::<(T, Vec<u64>)>::deserialize(deserializer)?.into_iter();
        let entries = classes
            .flat_map(|(value, nodes)| nodes.into_iter().map(NodeId).zip(std::iter::repeat(Arc::new(value))));
        Ok(Self(entries.collect()))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    /// That of the definitions for which they were worked out.
    pub basis: u64,
    /// Of a node that is not in the table, because nothing is known of it.
    pub unknown: TraitSet,
    pub table: Table<TraitSet>,
}

impl Traits {
    pub fn of(&self, node: NodeId) -> &TraitSet {
        self.table.get(node).unwrap_or(&self.unknown)
    }
}

/// Nodes that have one value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Class<T> {
    /// As host ranges.
    pub nodes: String,
    pub value: T,
}

/// What a primary has derived for its nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TraitReport {
    pub traits: Vec<Class<TraitSet>>,
    pub bindings: Vec<Class<Binding>>,
    /// Those that an allocation could take now, as host ranges.
    pub free: String,
}

fn classes<'a, T: Hash + Eq + Clone + 'a>(
    nodes: impl Iterator<Item = (NodeRef<'a>, &'a T)>,
) -> Vec<Class<T>> {
    // By address first, since hashing a whole set for each node would be most of the work.
    let mut by_address = HashMap::<*const T, (&T, Vec<&str>)>::new();
    nodes
        .for_each(|(node, value)| by_address.entry(value).or_insert((value, Vec::new())).1.push(node.name()));
    let mut by_value = HashMap::<&T, Vec<&str>>::new();
    by_address.into_values().for_each(|(value, names)| by_value.entry(value).or_default().extend(names));
    let mut classes: Vec<_> = by_value
        .into_iter()
        .map(|(value, names)| Class { nodes: fold(names), value: value.clone() })
        .collect();
    classes.sort_by(|a, b| a.nodes.cmp(&b.nodes));
    classes
}

impl TraitReport {
    pub fn of<'a>(inventory: &'a Inventory, free: impl Iterator<Item = NodeRef<'a>>) -> Self {
        let traits = inventory.nodes().map(|node| (node, node.traits()));
        Self {
            traits: classes(traits.filter(|(_, traits)| **traits != TraitSet::default())),
            bindings: classes(inventory.nodes().filter_map(|node| Some((node, node.binding()?)))),
            free: fold(free.map(NodeRef::name)),
        }
    }

    /// `inventory` with these in place of what it has derived.
    pub fn laid_over(self, inventory: &Inventory) -> Inventory {
        // They were worked out elsewhere, so a controller that becomes the primary begins anew.
        let (mut traits, mut bindings) =
            (Traits { basis: u64::MAX, ..Traits::default() }, Bindings::default());
        traits.table.add_classes(self.traits, inventory, &|_| true);
        bindings.add_classes(self.bindings, inventory, &|_| true);
        inventory.with_traits(Arc::new(traits)).with_bindings(Arc::new(bindings))
    }
}
