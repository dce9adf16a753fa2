//! What an edit did, or would do.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Changes;
use crate::intent::Intent;
use crate::inventory::NodeRef;
use crate::model::{Name, NodeId};
use crate::selector::{abridged, fold};
use crate::sync::Kind;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = EditReport)]
pub struct Report {
    pub added_nodes: Vec<Name>,
    pub changed_nodes: Vec<Name>,
    pub removed_nodes: Vec<Name>,
    pub profiles: Vec<ProfileChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<DomainChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<DefinitionChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub installs: Vec<InstallChange>,
    /// Objects that were named and are already as asked.
    pub unchanged: usize,
    /// The nodes that will boot something else than before.
    pub next_boots: Vec<NextBoots>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ProfileChange {
    pub name: Name,
    /// None if the profile was removed.
    pub revision: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DomainChange {
    pub name: Name,
    /// How many it selects. None if the domain was removed.
    pub nodes: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DefinitionChange {
    pub kind: Kind,
    pub name: Name,
    pub is_removed: bool,
    /// How many are in the group, where that is known yet.
    pub nodes: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NextBoots {
    /// None for the nodes' own disks.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
    pub nodes: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstallChange {
    /// The installer that is armed. None if the install is cancelled.
    pub profile: Option<Name>,
    pub nodes: Vec<Name>,
}

impl InstallChange {
    pub fn of<'a>(intent: &Intent, changes: impl Iterator<Item = (NodeId, Option<&'a Name>)>) -> Vec<Self> {
        let (changes, mut groups): (HashMap<_, _>, BTreeMap<_, Vec<Name>>) =
            (changes.collect(), BTreeMap::new());
        for (node, profile) in
            intent.inventory.nodes().filter_map(|node| Some((node, *changes.get(&node.id())?)))
        {
            groups.entry(profile).or_default().push(node.to_name());
        }
        groups.into_iter().map(|(profile, nodes)| Self { profile: profile.cloned(), nodes }).collect()
    }
}

impl Report {
    pub(super) fn of(changes: &Changes, unchanged: usize, current: &Intent, next: &Intent) -> Self {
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
        let is_derived = next.inventory.traits.basis == next.inventory.definitions.basis();
        for ((kind, name), definition) in &changes.definitions {
            let has = |node: &NodeRef<'_>| match kind {
                Kind::Group => node.is_in(name),
                _ => node.traits().device_profiles.contains(name),
            };
            let nodes = (matches!(kind, Kind::Group | Kind::DeviceProfile) && is_derived)
                .then(|| next.inventory.nodes().filter(has).count());
            report.definitions.push(DefinitionChange {
                kind: *kind,
                name: name.clone(),
                is_removed: definition.is_none(),
                nodes,
            });
        }
        if !changes.domains.is_empty() {
            let sizes: HashMap<&Name, usize> = next.domain_sizes().collect();
            let change = |name: &Name| DomainChange { name: name.clone(), nodes: sizes.get(name).copied() };
            report.domains = changes.domains.keys().map(change).collect();
        }
        report
    }

    /// A line for each kind of object that changed.
    pub fn lines(&self) -> Vec<String> {
        let nodes = |count: usize| format!("{count} node{}", if count == 1 { "" } else { "s" });
        let domains = self.domains.iter().map(|DomainChange { name, nodes: count }| {
            format!("domain {name}: {}", count.map_or("removed".into(), nodes))
        });
        let profiles = self.profiles.iter().map(|ProfileChange { name, revision }| {
            format!(
                "profile {name}: {}",
                revision.map_or("removed".into(), |number| format!("revision {number}"))
            )
        });
        let lists = [
            ("added", &self.added_nodes),
            ("changed", &self.changed_nodes),
            ("removed", &self.removed_nodes),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty()).map(|(verb, names)| {
            format!("{} {verb}: {}", nodes(names.len()), abridged(fold(names.iter().map(|name| &**name))))
        });
        let installs = self.installs.iter().map(|InstallChange { profile, nodes }| {
            let nodes = abridged(fold(nodes.iter().map(|name| &**name)));
            profile.as_ref().map_or_else(
                || format!("install cancelled: {nodes}"),
                |name| format!("armed for one boot of {name}: {nodes}"),
            )
        });
        let definitions =
            self.definitions.iter().map(|DefinitionChange { kind, name, is_removed, nodes: count }| {
                format!(
                    "{kind} {name}: {}",
                    if *is_removed { "removed".into() } else { count.map_or("stored".into(), nodes) }
                )
            });
        domains.chain(definitions).chain(profiles).chain(lists).chain(installs).collect()
    }
}
