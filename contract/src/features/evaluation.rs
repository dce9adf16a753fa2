//! From sheets and definitions to traits.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::definition::label_key;
use super::rule::Facts;
use super::{DefinitionChanges, Definitions, Group, Rule, Sheet, TraitSet, Traits};
use crate::hardware::Attributes;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Name, Node, NodeId};
use crate::sync::Kind;

pub trait SheetStore {
    fn each_sheet(&self, visit: &mut dyn FnMut(NodeId, &[u8])) -> Result<(), String>;
}

pub struct Evaluator<'a> {
    definitions: &'a Definitions,
    groups: Vec<&'a Group>,
    device_profiles: Vec<(&'a Name, Vec<Rule>)>,
    /// If there are any, only these groups and device profiles are evaluated, and the other traits are kept.
    only: Option<&'a DefinitionChanges>,
}

/// Calls `work` with the facts that were found and those that were supplied.
pub(super) fn with_facts<T>(
    definitions: &Definitions,
    node: &str,
    sheet: &[u8],
    work: impl FnOnce(&Sheet<'_>) -> T,
) -> T {
    let (sheet, supplied) = (Sheet::read(sheet), definitions.supplied_for(node));
    match supplied.clone().next() {
        None => work(&sheet),
        Some(_) => work(&Sheet::read(&sheet.extended(supplied.map(|one| &one.features)))),
    }
}

/// A value such as `@kernel.version.major` stands for that attribute.
fn resolved(value: &str, facts: &Facts<'_>) -> Option<String> {
    let Some(path) = value.strip_prefix('@') else { return Some(value.into()) };
    let (end, _) = path.match_indices('.').nth(1)?;
    let found = facts.feature(&path[..end])?.attribute(&path[end + 1..])?;
    (found.len() <= Node::MAX_LABEL_LEN).then(|| found.into())
}

impl<'a> Evaluator<'a> {
    pub fn new(definitions: &'a Definitions) -> Self {
        Self::within(definitions, None)
    }

    fn within(definitions: &'a Definitions, only: Option<&'a DefinitionChanges>) -> Self {
        let is_due =
            |kind, name: &Name| only.is_none_or(|changes| changes.contains_key(&(kind, name.clone())));
        let profiles = definitions.device_profiles().filter(|one| is_due(Kind::DeviceProfile, &one.name));
        Self {
            definitions,
            groups: definitions
                .groups()
                .filter(|one| !one.rules.is_empty() && is_due(Kind::Group, &one.name))
                .collect(),
            device_profiles: profiles
                .map(|one| (&one.name, one.devices.iter().map(|one| one.to_rule()).collect()))
                .collect(),
            only,
        }
    }

    fn labels(&self, node: &str, sheet: &Sheet<'_>) -> Attributes {
        let (mut facts, mut labels) = (Facts { sheet, matched: None }, Attributes::new());
        let mut add = |written: &Attributes| {
            // A key with NFD's prefix wins over the same without.
            let mut pairs: Vec<_> = written.iter().collect();
            pairs.sort_by_key(|(key, _)| key.contains('/'));
            labels.extend(pairs.into_iter().map(|(key, value)| (label_key(key).to_owned(), value.clone())));
        };
        self.definitions.supplied_for(node).for_each(|one| add(&one.labels));
        for rule in self.definitions.feature_rules().flat_map(|one| &one.rules) {
            if rule.run(&mut facts) {
                add(&rule.labels);
            }
        }
        labels.into_iter().filter_map(|(key, value)| Some((key, resolved(&value, &facts)?))).collect()
    }

    fn traits(&self, node: &str, sheet: &[u8], before: &TraitSet) -> TraitSet {
        with_facts(self.definitions, node, sheet, |sheet| {
            let mut traits = match self.only {
                Some(changes) => {
                    let kept = |kind, names: &BTreeSet<Name>| {
                        names
                            .iter()
                            .filter(|&name| !changes.contains_key(&(kind, name.clone())))
                            .cloned()
                            .collect()
                    };
                    let (groups, device_profiles) = (
                        kept(Kind::Group, &before.groups),
                        kept(Kind::DeviceProfile, &before.device_profiles),
                    );
                    TraitSet { groups, device_profiles, ..before.clone() }
                }
                None => {
                    let base: TraitSet = serde_json::from_str(sheet.base).unwrap_or_default();
                    let labels = self.labels(node, sheet).into_iter().chain(base.labels).collect();
                    TraitSet { labels, tie_keeps: before.tie_keeps.clone(), ..base }
                }
            };
            let fresh = || Facts { sheet, matched: None };
            // No later rule can undo a match, so the first one settles it.
            let is_in = |group: &&&Group| {
                let mut facts = fresh();
                group.rules.iter().any(|rule| rule.run(&mut facts))
            };
            traits.groups.extend(self.groups.iter().filter(is_in).map(|group| group.name.clone()));
            let fitting = self
                .device_profiles
                .iter()
                .filter(|(_, rules)| rules.iter().all(|rule| rule.run(&mut fresh())));
            traits.device_profiles.extend(fitting.map(|(name, _)| (*name).clone()));
            traits
        })
    }

    /// `sheet` is empty for a node of which nothing was found.
    pub fn of(&self, node: NodeRef<'_>, sheet: &[u8]) -> TraitSet {
        self.traits(node.name(), sheet, node.traits())
    }

    /// For all nodes. With `changes`, the inventory's traits must be current but for those.
    pub fn run(
        inventory: &'a Inventory,
        changes: Option<&'a DefinitionChanges>,
        store: &dyn SheetStore,
    ) -> Result<Traits, String> {
        let is_separate = |(kind, _): &(Kind, Name)| !matches!(kind, Kind::FeatureRule | Kind::NodeFeature);
        let own =
            Self::within(&inventory.definitions, changes.filter(|changes| changes.keys().all(is_separate)));
        let unknown = own.traits("", &[], &inventory.traits.unknown);
        let mut traits = Traits { basis: inventory.definitions.basis(), unknown, ..Traits::default() };
        let mut waiting: HashMap<NodeId, NodeRef<'_>> =
            inventory.nodes().map(|node| (node.id(), node)).collect();
        // Sets are shared as they come, so that the many nodes of one model never hold one each.
        let (mut distinct, mut found) = (HashSet::<Arc<TraitSet>>::new(), Vec::new());
        let mut visit = |node: NodeRef<'_>, sheet: &[u8]| {
            let set = own.of(node, sheet);
            found.extend(
                (set != traits.unknown).then(|| (node.id(), distinct.get_or_insert(set.into()).clone())),
            );
        };
        if own.only.is_none() || !own.groups.is_empty() || !own.device_profiles.is_empty() {
            store.each_sheet(&mut |id, sheet| {
                waiting.remove(&id).into_iter().for_each(|node| visit(node, sheet))
            })?;
        }
        let is_known = |node: &NodeRef<'_>| {
            inventory.traits.table.get(node.id()).is_some()
                || own.definitions.supplied_for(node.name()).next().is_some()
        };
        waiting.into_values().filter(is_known).for_each(|node| visit(node, &[]));
        traits.table = found.into_iter().collect();
        Ok(traits)
    }
}
