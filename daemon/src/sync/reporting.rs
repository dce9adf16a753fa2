//! Gathering the observations that go to the plane.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use rackboot_admin::secret::new_nonce;
use rackboot_admin::unix_ms;
use rackboot_contract::api::TimelineEntry;
use rackboot_contract::features::TraitReport;
use rackboot_contract::model::NodeId;
use rackboot_contract::sync::{Batch, Ledger, Observation, ObservationKey, Report};
use rackboot_netboot::event::{Event, Subject};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Follower, Sync, View, status};
use crate::allocations;
use crate::hardware::views::{Outline, outlines};
use crate::history::{self, Entry};
use crate::serve::Shared;

/// How soon the plane hears of a change that nothing announces, such as a condition.
const LOOK_INTERVAL: Duration = Duration::from_secs(10);
/// Reading timelines takes a pass over the whole log, so many share it.
const CHANGES_AT_ONCE: usize = 1024;
const EVENTS_PER_NODE: usize = 64;

pub(super) fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our types have only text keys")
}

/// Also works while the plane is away: a local edit may settle a record that was set aside.
pub(super) async fn keep_current(shared: Arc<Shared>) {
    loop {
        let _ = tokio::time::timeout(LOOK_INTERVAL, shared.sync.review_due.notified()).await;
        publish(&shared);
    }
}

pub(super) fn publish(shared: &Shared) {
    let mut follower = Follower::of(shared);
    follower.review();
    let Some(view) = shared.sync.view().filter(|view| view.following.link().is_some()) else { return };
    let standing = (ObservationKey::Status, raw(&status::standing(shared, &view)));
    let outcomes = view.following.actions.iter().map(|(id, stored)| {
        let current = shared.jobs.get(*id).and_then(|job| job.outcome);
        (ObservationKey::Action(*id), raw(current.as_ref().unwrap_or(stored)))
    });
    let intent = shared.tables.load().intent.clone();
    let traits = TraitReport::of(&intent.inventory, allocations::free_nodes(shared, &intent).into_iter());
    let traits = (traits != TraitReport::default() && !shared.sync.is_secondary())
        .then(|| (ObservationKey::Traits, raw(&traits)));
    let outcomes: Vec<_> = outcomes.collect();
    let mut ledger = shared.sync.ledger.lock();
    let Some(current) = ledger.as_mut() else { return };
    current.publish(view.overrides.iter().cloned().chain(traits).chain([standing]).chain(outcomes));
    if current.has_too_many_tombstones() {
        drop((ledger, follower));
        start_over(shared);
    } else if current.unreported() > 0 {
        shared.sync.report_due.notify_one();
    }
}

/// Begins a new incarnation, whose reports add up to a snapshot.
pub(super) fn start_over(shared: &Shared) {
    {
        let _follower = Follower::of(shared);
        *shared.sync.ledger.lock() = None;
        follow_view(shared, None);
    }
    publish(shared);
}

/// Marks the timelines that the plane cannot have: all at first, and then those of nodes that it has come to know.
pub(super) fn follow_view(shared: &Shared, before: Option<&View>) {
    let sync = &shared.sync;
    shared.hardware.notice_change();
    let Some(view) = sync.view().filter(|view| view.following.link().is_some()) else {
        return *sync.ledger.lock() = None;
    };
    let is_first = sync.ledger.lock().is_none();
    if is_first {
        *sync.ledger.lock() = Some(Ledger::new(new_nonce()));
        *sync.hardware.lock() = HardwareNews::default();
        shared.hardware.notice_change();
    }
    let intent = shared.tables.load().intent.clone();
    let is_news = |id: &NodeId| {
        is_first || before.is_none_or(|before| before.other_ids.get(id) != view.other_ids.get(id))
    };
    let nodes = intent.inventory.nodes().map(|node| node.id()).filter(is_news);
    let seen = shared.history.latest(nodes.flat_map(|id| [Subject::Node(id.0), Subject::Bmc(id.0)]));
    touch(sync, seen.into_keys());
}

/// A renewal is left for the next event to carry, or no controller with running nodes would ever be idle.
pub(super) fn note_events(sync: &Sync, events: &[(Subject, Entry)]) {
    let news = events.iter().filter(|(_, entry)| !matches!(entry.event, Event::Renewed(_)));
    touch(sync, news.map(|(subject, _)| *subject));
}

fn touch(sync: &Sync, subjects: impl Iterator<Item = Subject>) {
    let mut ledger = sync.ledger.lock();
    let Some(ledger) = ledger.as_mut() else { return };
    for subject in subjects {
        if let Subject::Node(id) | Subject::Bmc(id) = subject {
            ledger.touch(ObservationKey::Timeline(NodeId(id)));
            sync.report_due.notify_one();
        }
    }
}

#[derive(Default)]
pub(super) struct HardwareNews {
    /// Of what upstream has been, or is about to be, told.
    marks: HashMap<NodeId, u64>,
    /// With OpenCHAMI, the nodes that SMD has yet to hear of.
    pub unwritten: HashSet<NodeId>,
}

impl HardwareNews {
    pub fn forget(&mut self, nodes: impl Iterator<Item = NodeId>) {
        nodes.for_each(|node| _ = self.marks.remove(&node));
    }
}

/// Only a primary reports hardware, since only it reads BMCs and enrols.
pub(super) fn note_hardware(sync: &Sync, marks: Vec<(NodeId, u64)>) {
    let view = sync.view().filter(|_| !sync.is_secondary());
    let known =
        marks.into_iter().filter_map(|(id, mark)| Some((id, mark ^ view.as_ref()?.upstream_id(id)?.0)));
    let (marks, mut ledger, mut news): (HashMap<_, _>, _, _) =
        (known.collect(), sync.ledger.lock(), sync.hardware.lock());
    let before = std::mem::replace(&mut news.marks, marks);
    let HardwareNews { marks, unwritten } = &mut *news;
    unwritten.retain(|id| marks.contains_key(id));
    for &id in marks.keys().chain(before.keys()).filter(|id| marks.get(*id) != before.get(*id)) {
        match ledger.as_mut() {
            Some(ledger) => {
                ledger.touch(ObservationKey::Hardware(id));
                sync.report_due.notify_one();
            }
            None => drop(unwritten.insert(id)),
        }
    }
}

/// The oldest changes, with what they need.
pub(super) struct Gathered<'a> {
    shared: &'a Shared,
    batch: Batch,
    /// By local id, as are the other two.
    upstream_ids: HashMap<NodeId, NodeId>,
    timelines: HashMap<NodeId, Vec<(Subject, Entry)>>,
    /// None if they cannot be read.
    outlines: Option<HashMap<NodeId, Outline>>,
}

pub(super) fn gather(shared: &Shared, even_if_empty: bool) -> Option<Gathered<'_>> {
    let view = shared.sync.view()?;
    let batch = {
        let ledger = shared.sync.ledger.lock();
        ledger
            .as_ref()
            .filter(|ledger| even_if_empty || ledger.unreported() > 0)?
            .oldest(CHANGES_AT_ONCE, unix_ms())
    };
    let (intent, mut with_events, mut with_hardware) =
        (shared.tables.load().intent.clone(), HashSet::new(), HashSet::new());
    for key in batch.touched() {
        match key {
            ObservationKey::Timeline(id) => with_events.insert(*id),
            ObservationKey::Hardware(id) => with_hardware.insert(*id),
            _ => false,
        };
    }
    let nodes = intent
        .inventory
        .nodes()
        .filter(|node| with_events.contains(&node.id()) || with_hardware.contains(&node.id()));
    let nodes: Vec<_> = nodes.filter_map(|node| Some((node, view.upstream_id(node.id())?))).collect();
    let active = nodes.iter().filter(|(node, _)| with_events.contains(&node.id()));
    let (ids, machines): (Vec<_>, Vec<_>) =
        active.map(|(node, _)| (node.id(), history::subjects_of(*node))).unzip();
    let outlines = (!with_hardware.is_empty())
        .then(|| outlines(shared, &intent.inventory, &|id| with_hardware.contains(&id)));
    Some(Gathered {
        shared,
        batch,
        upstream_ids: nodes.iter().map(|(node, upstream_id)| (node.id(), *upstream_id)).collect(),
        timelines: ids.into_iter().zip(shared.history.timelines(&machines)).collect(),
        outlines: outlines.and_then(Result::ok),
    })
}

impl Gathered<'_> {
    pub fn is_sent(&self) -> bool {
        self.batch.is_sent()
    }

    pub fn next_report(&mut self) -> Report {
        self.batch.next_report(|key| {
            let (key, value) = match key {
                ObservationKey::Timeline(id) => {
                    let timeline = self.timelines.remove(id)?;
                    let newest = &timeline[timeline.len().saturating_sub(EVENTS_PER_NODE)..];
                    let entries: Vec<TimelineEntry> =
                        newest.iter().map(|(subject, entry)| entry.view(*subject)).collect();
                    (ObservationKey::Timeline(*self.upstream_ids.get(id)?), Some(raw(&entries)))
                }
                ObservationKey::Hardware(id) => {
                    let hardware = self.outlines.as_ref()?.get(id).map(|outline| outline.whole(self.shared));
                    (
                        ObservationKey::Hardware(*self.upstream_ids.get(id)?),
                        hardware.transpose().ok()?.as_ref().map(raw),
                    )
                }
                _ => return None,
            };
            Some(Observation { key: key.to_string(), value })
        })
    }
}
