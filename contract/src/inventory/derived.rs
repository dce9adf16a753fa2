//! What a node has beyond its own record: from its facts, its groups and its allocation.

use super::NodeRef;
use crate::features::{Binding, Definitions, TraitSet};
use crate::model::Name;

impl<'a> NodeRef<'a> {
    pub fn definitions(self) -> &'a Definitions {
        &self.inventory.definitions
    }

    pub fn traits(self) -> &'a TraitSet {
        self.inventory.traits.of(self.id())
    }

    pub fn binding(self) -> Option<&'a Binding> {
        self.inventory.bindings.get(self.id())
    }

    fn allocation_labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.binding()
            .into_iter()
            .flat_map(|one| [("allocation", &*one.allocation), ("allocation.part", &*one.part)])
    }

    pub fn derived_labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.traits().labels.iter().map(|(key, value)| (&**key, &**value)).chain(self.allocation_labels())
    }

    pub fn derived_label(self, key: &str) -> Option<&'a str> {
        let of_allocation = self.allocation_labels().find_map(|(own, value)| (own == key).then_some(value));
        of_allocation.or_else(|| self.traits().labels.get(key).map(String::as_str))
    }

    /// Its own wins.
    pub fn any_label(self, key: &str) -> Option<&'a str> {
        self.label(key).or_else(|| self.derived_label(key))
    }

    pub fn is_in(self, group: &str) -> bool {
        self.definitions().group(group).is_some_and(|group| {
            (group.rules.is_empty() || self.traits().groups.contains(&group.name))
                && group.select.as_ref().is_none_or(|select| select.matches(self))
        })
    }

    /// By name.
    pub fn groups(self) -> impl Iterator<Item = &'a Name> {
        self.definitions().groups().map(|group| &group.name).filter(move |name| self.is_in(name))
    }
}
