//! Nodes and profiles as operators see them.

use std::collections::HashMap;

use rackboot_contract::addressing::Addressing;
use rackboot_contract::api::{NextBoot, NodeView, ProfileView, Rendering};
use rackboot_contract::intent::{Intent, Resolution};
use rackboot_contract::inventory::{NodeRef, PortRef};
use rackboot_contract::model::{Architecture, Name};
use rackboot_contract::selector::natural_order;
use rackboot_contract::template::{Boot, Document};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Error;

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
    let first = node.ports().next();
    NodeView {
        id: node.id(),
        mac: first.and_then(PortRef::mac),
        ip: first.and_then(PortRef::ip),
        groups: node.groups().cloned().collect(),
        derived_labels: node.derived_labels().map(|(key, value)| (key.into(), value.into())).collect(),
        next_boot,
        last_event: None,
        install: None,
        placement: None,
        node: unpacked,
    }
}

/// What to render.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// A node's name, or one of its addresses.
    pub of: String,
    /// The document whose content to show.
    pub document: Option<String>,
    /// A profile to preview, in place of the node's own.
    pub profile: Option<Name>,
    /// Whose files and values to use, in a profile for two architectures.
    pub arch: Option<Architecture>,
}

impl Wanted {
    /// `documents` are the names that there are.
    pub fn missing(&self, documents: &[String]) -> Error {
        let others = if documents.is_empty() { "none".into() } else { documents.join(", ") };
        Error::NotFound(format!(
            "there is no document {:?}; it has {others}",
            self.document.as_deref().unwrap_or_default()
        ))
    }
}

/// All but the script. `content` stays empty if the profile has no such document.
pub fn rendering(
    intent: &Intent,
    addressing: &Addressing,
    node: NodeRef<'_>,
    wanted: &Wanted,
) -> Result<Rendering, Error> {
    let named = wanted.profile.as_ref().map(|name| {
        intent.live_profile(name).ok_or_else(|| Error::NotFound(format!("there is no profile {name}")))
    });
    // An installer's documents are worth a look before it is armed.
    let own = || {
        Some(intent.resolve(node))
            .and_then(|own| if wanted.document.is_some() { own.assigned() } else { own.profile() })
    };
    let Some(live) = named.transpose()?.or_else(own) else { return Ok(Rendering::default()) };
    let boot = Boot::all_of(node, addressing, &live.revision)
        .min_by_key(|boot| wanted.arch.is_some_and(|named| live.revision.profile.set_for(named) != boot.set));
    let boot = boot.ok_or_else(|| {
        Error::Conflict(format!("{} has no interface through which it can boot", node.name()))
    })?;
    let profile = &live.revision.profile;
    let template = profile.documents().find(|(name, _)| Some(*name) == wanted.document.as_deref());
    let content = template.map(|(name, source)| Document::compile(name, source)?.render(&boot));
    Ok(Rendering {
        profile: Some(profile.name.clone()),
        revision: Some(live.revision.number),
        cmdline: Some(live.cmdline(&boot).map_err(Error::Conflict)?),
        script: None,
        documents: profile.documents().map(|(name, _)| name.into()).collect(),
        content: content.transpose().map_err(Error::Conflict)?,
    })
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

pub fn sorted_by_name<'a>(nodes: impl Iterator<Item = NodeRef<'a>>) -> Vec<NodeRef<'a>> {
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
