//! What nodes go on booting while the files of their new revision are on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::{Intent, LiveProfile};
use crate::inventory::NodeRef;
use crate::model::{NodeId, Revision};

#[derive(Debug, Clone, PartialEq)]
pub struct Interim {
    /// None for the nodes' own disks. It is a copy, since its profile may be gone.
    pub revision: Option<Revision>,
    pub nodes: Vec<NodeId>,
}

/// Why the intent changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    LocalEdit,
    /// New intent, or files that have arrived.
    Upstream,
    /// Any boot that was under way has ended by now.
    Expiry,
}

#[derive(Default)]
pub(super) struct Interims {
    has_lingering: bool,
    pub profiles: Vec<Option<LiveProfile>>,
    pub of_node: HashMap<NodeId, u32>,
}

impl Intent {
    pub fn with_interims(mut self, interims: Vec<Interim>) -> Self {
        let has_lingering = interims.iter().any(|interim| interim.nodes.is_empty());
        let mut compiled = Interims { has_lingering, ..Interims::default() };
        for (position, Interim { revision, nodes }) in (0..).zip(interims) {
            compiled.profiles.push(revision.map(LiveProfile::compile));
            compiled.of_node.extend(nodes.into_iter().map(|node| (node, position)));
        }
        self.interims = Arc::new(compiled);
        self
    }

    /// For each node whose wanted revision is not local, what `previous` served it, if that still works. A new node
    /// gets none: its boot script retries until the files are there.
    pub fn interims_after(
        &self,
        previous: &Self,
        cause: Cause,
        is_local: impl Fn(&Revision) -> bool,
    ) -> Vec<Interim> {
        let awaited: Vec<&str> =
            self.live.iter().filter(|live| !is_local(&live.revision)).map(LiveProfile::name).collect();
        let before: HashMap<NodeId, NodeRef<'_>> = previous
            .inventory
            .nodes()
            .take_while(|_| !awaited.is_empty())
            .map(|node| (node.id(), node))
            .collect();
        let earlier: HashMap<&str, &Revision> = awaited
            .iter()
            .filter_map(|&name| {
                Some((
                    name,
                    self.profiles
                        .get(name)?
                        .revisions
                        .iter()
                        .rfind(|one| is_local(one) && !one.profile.install)?,
                ))
            })
            .collect();
        let mut interims = BTreeMap::new();
        for node in self.inventory.nodes().take_while(|_| !awaited.is_empty()) {
            let Some(wanted) = self.wanted(node).profile().filter(|live| awaited.contains(&live.name()))
            else {
                continue;
            };
            let before = before.get(&node.id()).copied();
            let is_turned = before
                .and_then(|node| previous.wanted(node).profile())
                .is_none_or(|was| was.name() != wanted.name());
            let revision = match (earlier.get(wanted.name()), before) {
                // Whoever pins a rescue profile in an outage wants it now, in whatever revision there is.
                (Some(&earlier), _) if cause == Cause::LocalEdit && is_turned => Some(earlier),
                (_, Some(before)) => previous.standing(before).profile().map(|live| &live.revision),
                (_, None) => continue,
            };
            let interim = || Interim { revision: revision.cloned(), nodes: Vec::new() };
            interims.entry(revision.map(Revision::target)).or_insert_with(interim).nodes.push(node.id());
        }
        let mut interims: Vec<Interim> = interims.into_values().collect();
        interims.extend(self.lingering_after(previous, cause, &interims));
        interims.retain(|interim| interim.revision.as_ref().is_none_or(&is_local));
        interims
    }

    /// Revisions of profiles that upstream removed. They stay without nodes, so that boots under way can end.
    fn lingering_after(&self, previous: &Self, cause: Cause, in_use: &[Interim]) -> Vec<Interim> {
        let stays = |revision: &&Revision| {
            let in_use = in_use.iter().filter_map(|interim| interim.revision.as_ref());
            self.profiles
                .values()
                .flat_map(|history| &history.revisions)
                .chain(in_use)
                .all(|other| other.target() != revision.target())
        };
        let mut lingering: Vec<&Revision> = match cause {
            Cause::Upstream => previous.served_revisions().filter(stays).collect(),
            Cause::LocalEdit => previous.interim_revisions().filter(stays).collect(),
            Cause::Expiry => Vec::new(),
        };
        lingering.sort_by_key(|revision| revision.target());
        lingering.dedup_by_key(|revision| revision.target());
        lingering
            .into_iter()
            .map(|revision| Interim { revision: Some(revision.clone()), nodes: Vec::new() })
            .collect()
    }

    pub(super) fn interim_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.interims.profiles.iter().flatten().map(|live| &live.revision)
    }

    /// Whether any revision is kept only for boots that may be under way.
    pub fn has_lingering(&self) -> bool {
        self.interims.has_lingering
    }

    pub fn interim_count(&self) -> usize {
        self.interims.of_node.len()
    }
}
