//! Nodes and profiles as operators see them.

use std::collections::HashMap;

use rackboot_contract::api::{NextBoot, NodeView, ProfileView};
use rackboot_contract::intent::{Intent, Resolution};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::selector::natural_order;

/// As far as the intent says.
pub fn next_boot(resolution: Resolution<'_>) -> NextBoot {
    NextBoot {
        profile: resolution.target().map(|(name, _)| name.clone()),
        revision: resolution.target().map(|(_, revision)| revision),
        reason: resolution.to_string(),
        cmdline: None,
        obstacle: None,
    }
}

pub fn node(node: NodeRef<'_>, next_boot: NextBoot) -> NodeView {
    let unpacked = node.to_node();
    let first = unpacked.interfaces.first();
    NodeView {
        id: node.id(),
        mac: first.and_then(|interface| interface.mac),
        ip: first.and_then(|interface| interface.ip),
        next_boot,
        last_event: None,
        placement: None,
        node: unpacked,
    }
}

/// Several timelines as one, oldest first. A clock that stepped back reorders none of them in itself.
pub fn interleave<T>(timelines: impl Iterator<Item = Vec<T>>, time_of: impl Fn(&T) -> u64) -> Vec<T> {
    let with_rising_times = |entries: Vec<T>| {
        entries.into_iter().scan(0, |latest, entry| {
            *latest = time_of(&entry).max(*latest);
            Some((*latest, entry))
        })
    };
    let mut merged: Vec<_> = timelines.flat_map(with_rising_times).collect();
    merged.sort_by_key(|(time, _)| *time);
    merged.into_iter().map(|(_, entry)| entry).collect()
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
