//! All definitions together, and the rules among them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::definition::label_key;
use super::{
    Definition, DeviceProfile, FeatureRule, Group, HostScripts, SuppliedFeatures, is_built_in_label,
};
use crate::api::System;
use crate::model::Name;
use crate::selector::Selector;
use crate::sync::Kind;

/// None removes one.
pub type DefinitionChanges = BTreeMap<(Kind, Name), Option<Definition>>;

/// How many groups the test of one may visit. A group that names itself is past it too.
const MAX_VISITS: usize = 64;

#[derive(Default)]
pub struct Definitions {
    /// Each with the length of its JSON, and a hash of that.
    all: BTreeMap<(Kind, Name), (Arc<Definition>, usize, u64)>,
    /// Those that can be tested within bounds.
    groups: HashMap<Name, Arc<Definition>>,
    supplied: HashMap<Name, Vec<Arc<Definition>>>,
    label_keys: HashSet<String>,
    basis: u64,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Definitions {
    pub const MAX_LEN: usize = 16 << 20;

    pub fn with(&self, changes: &DefinitionChanges) -> Self {
        let mut next = Self { all: self.all.clone(), ..Self::default() };
        for (key, definition) in changes {
            let json = serde_json::to_vec(definition).expect("our types have only text keys");
            match definition {
                Some(one) => next.all.insert(key.clone(), (Arc::new(one.clone()), json.len(), hash(&json))),
                None => next.all.remove(key),
            };
        }
        for (definition, _, sum) in next.all.values() {
            match &**definition {
                Definition::Group(group) => {
                    if next.is_within_bounds(group, &mut 0) {
                        next.groups.insert(group.name.clone(), definition.clone());
                    }
                }
                Definition::FeatureRule(one) => {
                    let keys = one.rules.iter().flat_map(|rule| rule.labels.keys());
                    next.label_keys.extend(keys.map(|key| label_key(key).to_owned()));
                }
                Definition::NodeFeature(one) => {
                    next.label_keys.extend(one.labels.keys().map(|key| label_key(key).to_owned()));
                    next.supplied.entry(one.node.clone()).or_default().push(definition.clone());
                }
                Definition::DeviceProfile(_) | Definition::HostScripts(_) => {}
            }
            if definition.needs_facts() {
                next.basis = hash((next.basis, sum));
            }
        }
        next
    }

    fn is_within_bounds(&self, group: &Group, visits: &mut usize) -> bool {
        *visits += 1;
        let mut named = group.select.iter().flat_map(Selector::groups);
        *visits <= MAX_VISITS
            && named.all(|name| match self.get(Kind::Group, name) {
                Some(Definition::Group(inner)) => self.is_within_bounds(inner, visits),
                _ => true,
            })
    }

    /// It changes whenever something does on which traits depend. It is zero if there is no such thing.
    pub fn basis(&self) -> u64 {
        self.basis
    }

    pub fn json_len(&self) -> usize {
        self.all.values().map(|(_, len, _)| len).sum()
    }

    /// By kind and name.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        self.all.values().map(|(definition, ..)| &**definition)
    }

    pub fn get(&self, kind: Kind, name: &Name) -> Option<&Definition> {
        self.all.get(&(kind, name.clone())).map(|(definition, ..)| &**definition)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        if let Definition::Group(group) = &**self.groups.get(name)? { Some(group) } else { None }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.iter().filter_map(|one| if let Definition::Group(group) = one { Some(group) } else { None })
    }

    pub fn feature_rules(&self) -> impl Iterator<Item = &FeatureRule> {
        self.iter()
            .filter_map(|one| if let Definition::FeatureRule(rules) = one { Some(rules) } else { None })
    }

    pub fn device_profiles(&self) -> impl Iterator<Item = &DeviceProfile> {
        self.iter()
            .filter_map(|one| if let Definition::DeviceProfile(profile) = one { Some(profile) } else { None })
    }

    pub fn host_scripts(&self, system: System) -> Option<&HostScripts> {
        let found = self.get(Kind::HostScripts, &system.to_string().parse().ok()?)?;
        if let Definition::HostScripts(scripts) = found { Some(scripts) } else { None }
    }

    /// In the order of their names.
    pub fn supplied_for(&self, node: &str) -> impl Iterator<Item = &SuppliedFeatures> + Clone {
        let all = self.supplied.get(node).into_iter().flatten();
        all.filter_map(
            |one| if let Definition::NodeFeature(supplied) = &**one { Some(supplied) } else { None },
        )
    }

    /// Whether a node can get this label from its facts.
    pub fn can_derive(&self, key: &str) -> bool {
        is_built_in_label(key) || self.label_keys.contains(key)
    }

    /// The first group that `selector` names and that does not exist.
    pub fn unknown_group<'a>(&self, selector: &'a Selector) -> Option<&'a Name> {
        selector.groups().find(|name| self.get(Kind::Group, name).is_none())
    }
}
