//! Nodes and profiles together, and which profile each node boots.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::addressing::Addressing;
use crate::cmdline::{Boot, Cmdline};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{BootFile, Name, OWN_DISK, ProfileHistory, Revision};

#[derive(Default)]
pub struct Intent {
    pub inventory: Arc<Inventory>,
    pub profiles: BTreeMap<Name, ProfileHistory>,
    /// Highest priority first.
    live: Vec<LiveProfile>,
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
    Selected(&'a LiveProfile),
    PinnedToDisk,
    Unselected,
}

impl Intent {
    pub fn new(inventory: Arc<Inventory>, profiles: BTreeMap<Name, ProfileHistory>) -> Self {
        let compile = |revision: &Revision| LiveProfile {
            cmdline: Cmdline::compile(&revision.profile.cmdline),
            revision: revision.clone(),
        };
        let mut live: Vec<LiveProfile> =
            profiles.values().filter_map(ProfileHistory::live).map(compile).collect();
        live.sort_by_key(|profile| std::cmp::Reverse(profile.revision.profile.priority));
        Self { inventory, profiles, live }
    }

    pub fn live_profiles(&self) -> &[LiveProfile] {
        &self.live
    }

    pub fn live_profile(&self, name: &str) -> Option<&LiveProfile> {
        self.live.iter().find(|profile| profile.name() == name)
    }

    /// The files of every revision that is kept.
    pub fn boot_files(&self) -> impl Iterator<Item = &BootFile> {
        let revisions = self.profiles.values().flat_map(|history| &history.revisions);
        revisions.flat_map(|revision| revision.profile.boot_files()).map(|(_, file)| file)
    }

    /// A pin, else the selector of highest priority, else the node's own disk.
    pub fn resolve(&self, node: NodeRef<'_>) -> Resolution<'_> {
        match node.pinned_profile() {
            Some(name) => self.live_profile(name).map_or(Resolution::PinnedToDisk, Resolution::Pinned),
            None => self.selecting(node).next().map_or(Resolution::Unselected, Resolution::Selected),
        }
    }

    /// Two profiles that select an unpinned node with the same, highest priority.
    pub fn tie(&self, node: NodeRef<'_>) -> Option<[&LiveProfile; 2]> {
        let mut selecting = self.selecting(node);
        let pair = [selecting.next().filter(|_| node.pinned_profile().is_none())?, selecting.next()?];
        (pair[0].revision.profile.priority == pair[1].revision.profile.priority).then_some(pair)
    }

    fn selecting(&self, node: NodeRef<'_>) -> impl Iterator<Item = &LiveProfile> {
        self.live.iter().filter(move |live| {
            live.revision.profile.select.as_ref().is_some_and(|select| select.matches(node))
        })
    }
}

impl LiveProfile {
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
        node.boot_ports().filter_map(move |port| {
            let subnet = addressing.subnet_of(port.ip()?)?;
            Some(self.cmdline(&Boot { port, subnet, addressing, revision: &self.revision }))
        })
    }
}

impl<'a> Resolution<'a> {
    pub fn profile(self) -> Option<&'a LiveProfile> {
        match self {
            Self::Pinned(profile) | Self::Selected(profile) => Some(profile),
            Self::PinnedToDisk | Self::Unselected => None,
        }
    }

    /// The profile's name and revision.
    pub fn target(self) -> Option<(&'a Name, u32)> {
        self.profile().map(|live| (&live.revision.profile.name, live.revision.number))
    }
}

/// Displays the reason.
impl fmt::Display for Resolution<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pinned(_) => f.write_str("pinned"),
            Self::Selected(live) => {
                let select = live.revision.profile.select.as_ref();
                write!(f, "selected by {}", select.map(ToString::to_string).unwrap_or_default())
            }
            Self::PinnedToDisk => write!(f, "pinned to {OWN_DISK}"),
            Self::Unselected => f.write_str("no profile selects it"),
        }
    }
}
