//! Every change to the intent, as data, and the one path that checks it.

mod changes;
mod derive;
mod draft;
mod patch;
mod report;
mod validate;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

pub use changes::Changes;
pub use patch::{NodePatch, ProfilePatch};
pub use report::{DefinitionChange, DomainChange, InstallChange, NextBoots, ProfileChange, Report};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use validate::readdressing;

use crate::addressing::Addressing;
use crate::features::{
    Definition, DefinitionChanges, DeviceProfile, FeatureRule, Group, HostScripts, SheetStore,
    SuppliedFeatures,
};
use crate::intent::{Domain, Intent};
use crate::model::{BootFile, Mac, Name, Node, NodeId, Profile};
use crate::selector::Selector;
use crate::sync::Kind;

/// What `rackboot apply` reads and `rackboot export` writes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "F: Deserialize<'de>, T: Deserialize<'de>"))]
#[schema(bound = "")]
pub struct Objects<F = BootFile, T = String> {
    /// Only a plane has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<Domain>,
    #[serde(default)]
    #[schema(value_type = Vec<Profile>)]
    pub profiles: Vec<Profile<F, T>>,
    #[serde(default)]
    pub nodes: Vec<Node>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feature_rules: Vec<FeatureRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_features: Vec<SuppliedFeatures>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub device_profiles: Vec<DeviceProfile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_scripts: Vec<HostScripts>,
}

impl Objects {
    pub fn defining(definitions: impl IntoIterator<Item = Definition>) -> Self {
        let (domains, profiles, nodes, groups, feature_rules, node_features, device_profiles, host_scripts) =
            Default::default();
        let mut objects = Self {
            domains,
            profiles,
            nodes,
            groups,
            feature_rules,
            node_features,
            device_profiles,
            host_scripts,
        };
        for definition in definitions {
            match definition {
                Definition::Group(one) => objects.groups.push(one),
                Definition::FeatureRule(one) => objects.feature_rules.push(one),
                Definition::NodeFeature(one) => objects.node_features.push(one),
                Definition::DeviceProfile(one) => objects.device_profiles.push(one),
                Definition::HostScripts(one) => objects.host_scripts.push(one),
            }
        }
        objects
    }
}

impl<F, T> Objects<F, T> {
    pub fn take_definitions(&mut self) -> Vec<Definition> {
        let groups = self.groups.drain(..).map(Definition::Group);
        groups
            .chain(self.feature_rules.drain(..).map(Definition::FeatureRule))
            .chain(self.node_features.drain(..).map(Definition::NodeFeature))
            .chain(self.device_profiles.drain(..).map(Definition::DeviceProfile))
            .chain(self.host_scripts.drain(..).map(Definition::HostScripts))
            .collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    /// Adds or wholly replaces each object, and leaves all others alone.
    Apply(Objects),
    /// Adds each node or patches the one of that name.
    ImportNodes(Vec<(Name, NodePatch)>),
    AddNode {
        name: Name,
        patch: NodePatch,
    },
    SetNodes {
        nodes: Selector,
        patch: NodePatch,
    },
    RemoveNodes {
        nodes: Selector,
    },
    AddProfile {
        name: Name,
        patch: ProfilePatch,
    },
    /// Adds the profile if it is new.
    SetProfile {
        name: Name,
        patch: ProfilePatch,
    },
    RemoveProfile {
        name: Name,
    },
    AddDomain(Domain),
    /// Adds the domain if it is new.
    SetDomain(Domain),
    RemoveDomain {
        name: Name,
    },
    RemoveDefinition {
        kind: Kind,
        name: Name,
    },
    #[serde(skip)]
    Rewrite(Rewrite),
}

/// Whole objects by identity, as a server writes them when an override ends. None removes one.
#[derive(Debug, Clone, Default)]
pub struct Rewrite {
    pub nodes: Vec<(NodeId, Option<Node>)>,
    pub profiles: Vec<(Name, Option<Profile>)>,
    pub definitions: DefinitionChanges,
}

/// One reason to refuse an edit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    pub message: String,
    /// The node with which it clashes. The message ends with this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_node: Option<Name>,
    /// The profiles that have a part in it.
    #[serde(skip)]
    pub profiles: Vec<Name>,
    /// Likewise.
    #[serde(skip)]
    pub definitions: Vec<(Kind, Name)>,
}

impl Problem {
    pub fn general(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn of_node(node: Name, message: impl Into<String>) -> Self {
        Self { node: Some(node), ..Self::general(message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Some(node) => write!(f, "{node}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// What an edit needs from the world outside.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub addressing: &'a Addressing,
    /// Who holds each address that is leased and in no pool.
    pub leases: &'a BTreeMap<IpAddr, Mac>,
    pub now_unix_ms: u64,
    /// A random id. New nodes count up from it, which keeps one import together on disk.
    pub first_new_id: NodeId,
    /// None where traits come from elsewhere, as on a plane or a secondary.
    pub sheets: Option<&'a dyn SheetStore>,
}

/// An edit that has passed every check and is not yet stored.
pub struct Plan {
    pub next: Intent,
    pub changes: Changes,
    pub report: Report,
    /// Whether it is an [`Edit::Rewrite`].
    pub ends_overrides: bool,
}

/// Works out what `edit` does to `current`, or everything that is wrong with it.
pub fn plan(current: &Intent, edit: Edit, context: Context<'_>) -> Result<Plan, Vec<Problem>> {
    let mut draft = draft::Draft::new(current, context);
    let ends_overrides = matches!(edit, Edit::Rewrite(_));
    draft.make(edit);
    let (changes, unchanged, mut problems) = draft.finish();
    let (mut plan, more) = assess(current, changes, unchanged, context);
    problems.extend(more);
    for definition in plan.changes.definitions.values().flatten().filter(|_| !ends_overrides) {
        match plan.next.inventory.definitions.slips(definition) {
            Ok(remarks) => plan.report.notes.extend(remarks),
            Err(cause) => problems.push(Problem::general(cause)),
        }
    }
    if problems.is_empty() { Ok(Plan { ends_overrides, ..plan }) } else { Err(problems) }
}

/// The plan is good only if there are no problems.
pub(crate) fn assess(
    current: &Intent,
    changes: Changes,
    unchanged: usize,
    context: Context<'_>,
) -> (Plan, Vec<Problem>) {
    let (mut next, mut problems) = changes.applied_to(current);
    problems.extend(derive::traits(current, &mut next, &changes, context).err().map(Problem::general));
    let mut report = Report::of(&changes, unchanged, current, &next);
    validate::outcome(current, &next, &changes, context, &mut problems, &mut report);
    (Plan { next, changes, report, ends_overrides: false }, problems)
}
