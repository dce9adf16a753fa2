//! Nodes and profiles together, and which profile each node boots.

mod domains;
mod install;
mod interim;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use domains::{Domain, Domains};
pub use install::{Arming, Install, InstallState, Installs};
pub use interim::{Cause, Interim};

use self::interim::Interims;
use crate::addressing::Addressing;
use crate::edit::Problem;
use crate::features::TraitSet;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{BootFile, Name, OWN_DISK, ProfileHistory, Revision};
use crate::template::{Boot, Cmdline};

#[derive(Clone, Default)]
pub struct Intent {
    pub inventory: Arc<Inventory>,
    pub profiles: BTreeMap<Name, ProfileHistory>,
    /// Highest priority first.
    live: Arc<[LiveProfile]>,
    /// Only a controller has any.
    interims: Arc<Interims>,
    /// Only a controller has any.
    pub installs: Arc<Installs>,
    /// Only a plane has any.
    pub domains: Arc<Domains>,
    /// For each node, the position of its domain.
    places: Vec<Option<u16>>,
}

/// A profile's newest revision, ready to serve.
pub struct LiveProfile {
    pub revision: Revision,
    cmdline: Result<Cmdline, String>,
}

/// What a node boots next, and why.
#[derive(Clone, Copy)]
pub enum Resolution<'a> {
    Pinned(&'a LiveProfile),
    Allocated(&'a LiveProfile),
    Selected(&'a LiveProfile),
    PinnedToDisk,
    Unselected,
    Adopted,
    /// Its facts have made two profiles tie for it, so it boots what it did before.
    Kept(Option<&'a LiveProfile>),
    /// Its profile is an installer, so it boots its own disk.
    Unarmed(&'a LiveProfile),
    Armed(&'a LiveProfile),
    /// What it booted before, while the files of what it should boot are on the way.
    Interim(Option<&'a LiveProfile>),
}

impl Intent {
    pub fn new(inventory: Arc<Inventory>, profiles: BTreeMap<Name, ProfileHistory>) -> Self {
        let mut live: Vec<LiveProfile> =
            profiles.values().filter_map(ProfileHistory::live).cloned().map(LiveProfile::compile).collect();
        live.sort_by_key(|profile| std::cmp::Reverse(profile.revision.profile.priority));
        Self { inventory, profiles, live: live.into(), ..Self::default() }
    }

    pub fn live_profiles(&self) -> &[LiveProfile] {
        &self.live
    }

    pub fn live_profile(&self, name: &str) -> Option<&LiveProfile> {
        self.live.iter().find(|profile| profile.name() == name)
    }

    /// Every revision that is kept.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.profiles.values().flat_map(|history| &history.revisions).chain(self.interim_revisions())
    }

    /// Those that a node can be sent to now.
    pub fn served_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.live.iter().map(|live| &live.revision).chain(self.interim_revisions())
    }

    pub fn boot_files(&self) -> impl Iterator<Item = &BootFile> {
        self.revisions().flat_map(|revision| revision.profile.boot_files()).map(|(_, file)| file)
    }

    pub(crate) fn place_of(&self, node: NodeRef<'_>) -> Option<u16> {
        self.places.get(node.position()).copied().flatten()
    }

    pub fn domain_of(&self, node: NodeRef<'_>) -> Option<&Domain> {
        Some(&self.domains.all()[usize::from(self.place_of(node)?)])
    }

    pub fn nodes_in(&self, domain: &str) -> impl Iterator<Item = NodeRef<'_>> {
        let wanted = self.domains.position(domain).map(|position| position as u16);
        let members =
            self.places.iter().enumerate().filter(move |(_, place)| wanted.is_some() && **place == wanted);
        members.map(|(position, _)| self.inventory.at(position))
    }

    /// Each domain, with how many nodes it selects.
    pub fn domain_sizes(&self) -> impl Iterator<Item = (&Name, usize)> {
        let mut sizes = vec![0; self.domains.all().len()];
        self.places.iter().flatten().for_each(|&place| sizes[usize::from(place)] += 1);
        self.domains.all().iter().map(|domain| &domain.name).zip(sizes)
    }

    /// Finds the domain of each node after those that are `placed`, and the nodes that have two.
    pub(crate) fn place(&mut self, domains: Arc<Domains>, mut placed: Vec<Option<u16>>) -> Vec<Problem> {
        let mut overlaps = Vec::new();
        for node in self.inventory.nodes().skip(placed.len()).filter(|_| !domains.all().is_empty()) {
            let found = domains.selecting(node);
            if let [first, second, ..] = found[..] {
                let [first, second] =
                    [first, second].map(|position| &domains.all()[usize::from(position)].name);
                overlaps.push(Problem::of_node(
                    node.to_name(),
                    format!("it would be in two domains, {first} and {second}"),
                ));
            }
            placed.push(found.first().copied());
        }
        (self.domains, self.places) = (domains, placed);
        overlaps
    }

    /// What `node` is served now.
    pub fn resolve(&self, node: NodeRef<'_>) -> Resolution<'_> {
        self.armed_installer(node)
            .filter(|_| !node.is_adopted())
            .map_or_else(|| self.standing(node), Resolution::Armed)
    }

    /// What it is served when no install is armed.
    pub(crate) fn standing(&self, node: NodeRef<'_>) -> Resolution<'_> {
        match self.interims.of_node.get(&node.id()) {
            Some(&position) => Resolution::Interim(self.interims.profiles[position as usize].as_ref()),
            None => self.wanted(node),
        }
    }

    /// A local pin, else an allocation, else upstream's pin, else the selector of highest priority, else the node's own disk.
    pub fn wanted(&self, node: NodeRef<'_>) -> Resolution<'_> {
        let pin = node.pinned_profile();
        let binding = node.binding().filter(|binding| pin.is_none() || pin == binding.over_pin.as_deref());
        let resolution = match pin {
            _ if node.is_device() => Resolution::Unselected,
            _ if node.is_adopted() => Resolution::Adopted,
            _ if let Some(live) = binding.and_then(|binding| self.live_profile(&binding.profile)) => {
                Resolution::Allocated(live)
            }
            Some(name) => self.live_profile(name).map_or(Resolution::PinnedToDisk, Resolution::Pinned),
            None if let Some(name) = &node.traits().tie_keeps
                && self.tie(node).is_some() =>
            {
                Resolution::Kept(self.live_profile(name))
            }
            None => self.selecting(node).next().map_or(Resolution::Unselected, Resolution::Selected),
        };
        resolution
            .profile()
            .filter(|live| live.revision.profile.install)
            .map_or(resolution, Resolution::Unarmed)
    }

    /// Two profiles that select an unpinned node with the same, highest priority.
    pub fn tie(&self, node: NodeRef<'_>) -> Option<[&LiveProfile; 2]> {
        let mut selecting = self.selecting(node);
        let pair = [
            selecting.next().filter(|_| node.pinned_profile().is_none() && !node.is_adopted())?,
            selecting.next()?,
        ];
        (pair[0].revision.profile.priority == pair[1].revision.profile.priority).then_some(pair)
    }

    /// The same under other definitions, traits or bindings. Where those make a tie, the node keeps what `before` gave it.
    pub fn with_inventory(&self, inventory: Inventory, before: &Self) -> Self {
        let mut next = Self { inventory: Arc::new(inventory), ..self.clone() };
        let changed = next.inventory.nodes().filter_map(|node| {
            let last = || {
                let profile = before.inventory.node(node.name()).and_then(|old| before.wanted(old).profile());
                profile.map_or(OWN_DISK, LiveProfile::name).parse().ok()
            };
            let tie_keeps = next.tie(node).and_then(|_| node.traits().tie_keeps.clone().or_else(last));
            (tie_keeps != node.traits().tie_keeps)
                .then(|| (node.id(), TraitSet { tie_keeps, ..node.traits().clone() }))
        });
        let changed: Vec<_> = changed.collect();
        if !changed.is_empty() {
            Arc::make_mut(&mut Arc::make_mut(&mut next.inventory).traits).table.extend(changed);
        }
        next
    }

    /// Highest priority first.
    pub fn selecting(&self, node: NodeRef<'_>) -> impl Iterator<Item = &LiveProfile> {
        self.live.iter().filter(move |live| {
            live.revision.profile.select.as_ref().is_some_and(|select| select.matches(node))
        })
    }
}

impl LiveProfile {
    fn compile(revision: Revision) -> Self {
        Self { cmdline: Cmdline::compile(&revision.profile.cmdline), revision }
    }

    pub fn name(&self) -> &str {
        &self.revision.profile.name
    }

    pub fn template_error(&self) -> Option<&str> {
        self.cmdline.as_ref().err().map(String::as_str)
    }

    pub fn cmdline(&self, boot: &Boot<'_>) -> Result<String, String> {
        let template = self.cmdline.as_ref().map_err(|cause| format!("profile {}: {cause}", self.name()))?;
        template.render(boot).map_err(|cause| format!("the command line of profile {} {cause}", self.name()))
    }

    /// The command line for each interface that `node` can boot through.
    pub fn cmdlines<'a>(
        &'a self,
        node: NodeRef<'a>,
        addressing: &'a Addressing,
    ) -> impl Iterator<Item = Result<String, String>> + 'a {
        Boot::all_of(node, addressing, &self.revision).map(|boot| self.cmdline(&boot))
    }
}

impl<'a> Resolution<'a> {
    pub fn profile(self) -> Option<&'a LiveProfile> {
        match self {
            Self::Pinned(profile)
            | Self::Allocated(profile)
            | Self::Selected(profile)
            | Self::Armed(profile) => Some(profile),
            Self::PinnedToDisk | Self::Unselected | Self::Adopted | Self::Unarmed(_) => None,
            Self::Interim(profile) | Self::Kept(profile) => profile,
        }
    }

    /// Also an installer that is not armed.
    pub fn assigned(self) -> Option<&'a LiveProfile> {
        if let Self::Unarmed(installer) = self { Some(installer) } else { self.profile() }
    }

    /// Whether someone has chosen the node's own disk, as for an installed node.
    pub fn means_own_disk(self) -> bool {
        matches!(self, Self::PinnedToDisk | Self::Adopted | Self::Unarmed(_))
    }

    pub fn armed(self) -> Option<&'a LiveProfile> {
        if let Self::Armed(installer) = self { Some(installer) } else { None }
    }

    /// The profile's name and revision.
    pub fn target(self) -> Option<(&'a Name, u32)> {
        self.profile().map(|live| live.revision.target())
    }
}

/// Displays the reason.
impl fmt::Display for Resolution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pinned(_) => f.write_str("pinned"),
            Self::Allocated(_) => f.write_str("allocated"),
            Self::Adopted => f.write_str("it is adopted, and so is never netbooted"),
            Self::Kept(_) => f.write_str("as before, since two profiles tie for it"),
            Self::Selected(live) => {
                let select = live.revision.profile.select.as_ref();
                write!(f, "selected by {}", select.map(ToString::to_string).unwrap_or_default())
            }
            Self::PinnedToDisk => write!(f, "pinned to {OWN_DISK}"),
            Self::Unselected => f.write_str("no profile selects it"),
            Self::Unarmed(live) => write!(f, "its installer, {}, is not armed", live.name()),
            Self::Armed(_) => f.write_str("armed for one boot"),
            Self::Interim(_) => f.write_str("until the files of its new revision are here"),
        }
    }
}
