//! Taking nodes for a purpose, and giving them back.
//!
//! Only a primary controller binds nodes, in its one [`Book`], so none is bound twice. A plane keeps each allocation as
//! a [`Placed`], and sends each domain its [`Share`] in the intent. Both ends choose with [`placement`].

mod book;
mod placed;
mod placement;

pub use book::{Book, Launch};
use hashbrown::HashSet;
pub use placed::{Grant, LaunchState, Placed, Sites};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::edit::{Changes, Problem};
use crate::intent::{InstallState, Intent};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Key, Name, OWN_DISK};
use crate::selector::Selector;
use crate::sync::{Kind, Nonce};

/// The label by which an operator lets a node be taken.
pub const ALLOCATABLE: &str = "allocatable";
/// As a key to pack or spread by, the failure domain.
const DOMAIN: &str = "domain";
const MAX_PARTS: usize = 16;
const MAX_REPLICAS: u16 = 1000;
/// On one controller, and on a plane.
pub const MAX_ALLOCATIONS: usize = 1000;

fn one() -> u16 {
    1
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Allocation {
    pub name: Name,
    pub parts: Vec<Part>,
    /// Copies of all the parts together.
    #[serde(default = "one")]
    pub replicas: u16,
    /// Keep each replica to few values of this label, or of `domain`, which is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<Key>,
    /// Rather wait than let a replica have two values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// Take nodes in turn from each value of this label, or of `domain`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Key>,
    /// It is released so long after it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifetime_seconds: Option<u32>,
    /// How long its nodes have to call home before it counts as failed. The default is 1,800.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_seconds: Option<u32>,
    /// How long a controller has to answer before the plane places its share elsewhere. The default is 30.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patience_seconds: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AllocationPart)]
pub struct Part {
    pub name: Name,
    pub count: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<Selector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_profile: Option<Name>,
    pub launch: PartLaunch,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PartLaunch {
    pub profile: Name,
    #[serde(default)]
    pub start: Start,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// A power cycle, with the next boot from the network.
    #[default]
    Netboot,
    /// A power cycle alone.
    Cycle,
    /// Someone else reboots them.
    Manual,
}

crate::text_as_in_serde!(Start);

/// One domain's part of a plane's allocation. Its primary binds all of it, or none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub id: Nonce,
    pub allocation: Allocation,
    pub needs: Vec<Need>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Need {
    /// From 1.
    pub replica: u16,
    pub part: Name,
    pub count: u32,
    /// The value that each node must have for the label by which the allocation is packed or spread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    /// The nodes that the plane had in mind, as host ranges. Others that fit will do.
    #[serde(default)]
    pub suggested: String,
}

impl Part {
    fn fits(&self, node: NodeRef<'_>) -> bool {
        self.select.as_ref().is_none_or(|select| select.matches(node))
            && self.device_profile.as_ref().is_none_or(|name| node.traits().device_profiles.contains(name))
    }

    fn check(&self, intent: &Intent) -> Result<(), String> {
        let (definitions, profile) = (&intent.inventory.definitions, &self.launch.profile);
        if let Some(group) = self.select.as_ref().and_then(|select| definitions.unknown_group(select)) {
            return Err(format!("there is no group {group}"));
        }
        if let Some(name) =
            self.device_profile.as_ref().filter(|name| definitions.get(Kind::DeviceProfile, name).is_none())
        {
            return Err(format!("there is no device profile {name}"));
        }
        match intent.live_profile(profile) {
            _ if self.count == 0 => Err("its count must be above zero".into()),
            Some(live) if live.revision.profile.install => {
                Err(format!("{profile} is an installer, which only `node install` boots"))
            }
            None if **profile == *OWN_DISK => Err("it needs a profile that boots from the network".into()),
            None => Err(format!("there is no profile {profile}")),
            Some(_) => Ok(()),
        }
    }
}

impl Allocation {
    /// Whether it is still to be made, beside `count` others. `namesake` says of one with its name whether that is
    /// the very same.
    pub fn is_new(namesake: Option<bool>, count: usize) -> Result<bool, String> {
        match namesake {
            Some(true) => Ok(false),
            Some(false) => Err("another has that name; remove it first".into()),
            None if count >= MAX_ALLOCATIONS => Err(format!("there can be at most {MAX_ALLOCATIONS}")),
            None => Ok(true),
        }
    }

    pub fn size(&self) -> usize {
        self.parts.iter().map(|part| part.count as usize).sum::<usize>() * usize::from(self.replicas)
    }

    /// The label by which it is packed or spread, unless that is the domain.
    fn label(&self) -> Option<&str> {
        self.pack.as_deref().or(self.spread.as_deref()).filter(|&key| key != DOMAIN)
    }

    /// The first thing that is wrong with it.
    pub fn check(&self, intent: &Intent) -> Result<(), String> {
        let mut names = HashSet::new();
        if !(1..=MAX_PARTS).contains(&self.parts.len())
            || !self.parts.iter().all(|part| names.insert(&part.name))
        {
            return Err(format!("it needs 1 to {MAX_PARTS} parts, each with a name of its own"));
        }
        if !(1..=MAX_REPLICAS).contains(&self.replicas) || self.size() > Inventory::MAX_NODES {
            return Err(format!(
                "it can have 1 to {MAX_REPLICAS} replicas, and {} nodes",
                Inventory::MAX_NODES
            ));
        }
        if self.spread.is_some() && (self.pack.is_some() || self.strict) {
            return Err("it is either packed, perhaps strictly, or spread".into());
        }
        if [self.lifetime_seconds, self.boot_seconds, self.patience_seconds.map(Into::into)]
            .contains(&Some(0))
        {
            return Err("its times must be above zero".into());
        }
        self.parts
            .iter()
            .try_for_each(|part| part.check(intent).map_err(|cause| format!("part {}: {cause}", part.name)))
    }

    /// For one that an operator has just written. A label that no node has is then a slip.
    pub fn check_new(&self, intent: &Intent) -> Result<(), String> {
        match self.label().filter(|key| intent.inventory.nodes().all(|node| node.any_label(key).is_none())) {
            Some(key) => Err(format!("no node has the label {key}, to pack or spread by")),
            None => self.check(intent),
        }
    }

    /// Why waiting alone will not end a shortfall.
    fn hint(&self, intent: &Intent) -> Option<String> {
        self.parts.iter().find_map(|part| {
            let mut fitting = intent.inventory.nodes().filter(|&node| part.fits(node)).peekable();
            match fitting.peek() {
                None => Some(format!("no node matches part {}", part.name)),
                Some(_) => (!fitting.any(is_marked))
                    .then(|| format!("no node that matches part {} has {ALLOCATABLE}=true", part.name)),
            }
        })
    }

    /// Whether it needs this object.
    fn names(&self, kind: Kind, name: &Name) -> bool {
        self.parts.iter().any(|part| match kind {
            Kind::Profile => part.launch.profile == *name,
            Kind::DeviceProfile => part.device_profile.as_ref() == Some(name),
            Kind::Group => part.select.iter().flat_map(Selector::groups).any(|group| group == name),
            _ => false,
        })
    }
}

/// Refuses to remove what one of the `allocations` needs, or to make an installer of it.
pub fn needs_of<'a>(allocations: impl Iterator<Item = &'a Allocation>, changes: &Changes) -> Vec<Problem> {
    let profiles = changes
        .profiles
        .iter()
        .filter(|(_, history)| history.live().is_none_or(|live| live.profile.install))
        .map(|(name, _)| (Kind::Profile, name));
    let definitions =
        changes.definitions.iter().filter(|(_, one)| one.is_none()).map(|((kind, name), _)| (*kind, name));
    let removed: Vec<_> = profiles.chain(definitions).collect();
    let problems = allocations.flat_map(|allocation| {
        let needed = removed.iter().filter(|(kind, name)| allocation.names(*kind, name));
        needed.map(|(kind, name)| {
            Problem::general(format!(
                "allocation {} needs {kind} {name}{}",
                allocation.name,
                if *kind == Kind::Profile { ", and not as an installer" } else { "" }
            ))
        })
    });
    problems.collect()
}

fn is_marked(node: NodeRef<'_>) -> bool {
    node.label(ALLOCATABLE)
        .is_some_and(|value| ["true", "yes", "1"].iter().any(|word| value.eq_ignore_ascii_case(word)))
}

/// Whether an allocation may take `node`. A pin that was set on the controller would win over the allocation.
pub fn is_free(node: NodeRef<'_>, intent: &Intent, has_local_pin: bool) -> bool {
    let is_installing = || {
        intent
            .installs
            .get(&node.id())
            .is_some_and(|one| matches!(one.state, InstallState::Armed | InstallState::Started))
    };
    is_marked(node)
        && !has_local_pin
        && !node.is_adopted()
        && node.binding().is_none()
        && node.boot_ports().next().is_some()
        && !is_installing()
}
