//! Nodes and profiles as operators see them.

use std::collections::HashMap;

use rackboot_contract::api::{NextBoot, NodeView, ProfileView, TimelineEntry};
use rackboot_contract::intent::{Intent, LiveProfile};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::Revision;
use rackboot_contract::selector::natural_order;

use crate::artifacts::{Artifacts, Fault};
use crate::{Backend, Snapshot};

/// Larger files are left to the check that runs in the background, so that no answer waits long.
const VERIFY_AT_ONCE: u64 = 128 << 20;

/// Works out what nodes boot next, and whether they can.
pub struct Viewer<'a, B> {
    backend: &'a B,
    snapshot: &'a Snapshot,
    /// By profile name.
    file_faults: HashMap<&'a str, String>,
}

/// The first of a revision's files that cannot be served.
fn file_fault(revision: &Revision, artifacts: &Artifacts) -> Option<String> {
    revision.profile.boot_files().find_map(|(role, file)| {
        let opened = if file.size <= VERIFY_AT_ONCE {
            artifacts.verify(file.sha256)
        } else {
            artifacts.read(file.sha256)
        };
        let fault =
            opened.map_or_else(Some, |opened| (opened.size != file.size).then_some(Fault::Damaged))?;
        Some(format!("the {role} of profile {} {fault}; give {} again", revision.profile.name, file.source))
    })
}

impl<'a, B: Backend> Viewer<'a, B> {
    pub fn new(backend: &'a B, snapshot: &'a Snapshot) -> Self {
        let fault_of =
            |live: &'a LiveProfile| Some((live.name(), file_fault(&live.revision, backend.artifacts())?));
        Self {
            backend,
            snapshot,
            file_faults: snapshot.intent.live_profiles().iter().filter_map(fault_of).collect(),
        }
    }

    pub fn next_boot(&self, node: NodeRef<'_>) -> NextBoot {
        let resolution = self.snapshot.intent.resolve(node);
        let cmdline =
            resolution.profile().and_then(|live| live.cmdlines(node, &self.snapshot.addressing).next());
        let file_fault = || self.file_faults.get(resolution.profile()?.name()).cloned();
        let (cmdline, cmdline_fault) =
            cmdline.transpose().map_or_else(|fault| (None, Some(fault)), |line| (line, None));
        NextBoot {
            profile: resolution.target().map(|(name, _)| name.clone()),
            revision: resolution.target().map(|(_, revision)| revision),
            reason: resolution.to_string(),
            cmdline,
            obstacle: resolution
                .profile()
                .and_then(|_| self.backend.network_obstacle(node).or_else(file_fault).or(cmdline_fault)),
        }
    }

    pub fn node(&self, node: NodeRef<'_>, last_event: Option<TimelineEntry>) -> NodeView {
        let unpacked = node.to_node();
        let first = unpacked.interfaces.first();
        NodeView {
            id: node.id(),
            mac: first.and_then(|interface| interface.mac),
            ip: first.and_then(|interface| interface.ip),
            next_boot: self.next_boot(node),
            last_event,
            node: unpacked,
        }
    }
}

pub(crate) fn sorted_by_name<'a>(nodes: impl Iterator<Item = NodeRef<'a>>) -> Vec<NodeRef<'a>> {
    let mut nodes: Vec<NodeRef<'a>> = nodes.collect();
    nodes.sort_by(|a, b| natural_order(a.name(), b.name()));
    nodes
}

pub(crate) fn profiles(intent: &Intent) -> Vec<ProfileView> {
    let mut users: HashMap<&str, usize> = HashMap::new();
    for live in intent.inventory.nodes().filter_map(|node| intent.resolve(node).profile()) {
        *users.entry(live.name()).or_default() += 1;
    }
    let views = intent.profiles.iter().filter_map(|(name, history)| {
        Some(ProfileView {
            name: name.clone(),
            revision: history.live()?.number,
            nodes: users.get(&**name).copied().unwrap_or(0),
            revisions: history.revisions.iter().rev().cloned().collect(),
        })
    });
    views.collect()
}
