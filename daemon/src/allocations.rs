//! Keeping the book of allocations: binding, launching, hearing from nodes, and giving them back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use rackboot_admin::http::blocking;
use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Error, IntentStore, unix_ms};
use rackboot_contract::allocation::{Allocation, Book, Launch, Start, is_free};
use rackboot_contract::api::{AllocationView, BootSource, Power, PowerCommand};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Name, NodeId};
use rackboot_contract::sync::{Nonce, Outcome, OutcomeState};
use rackboot_netboot::event::{Event, Subject};
use tokio::sync::Notify;

use crate::bmc::{Work, start_job};
use crate::pace::Pace;
use crate::serve::{Lanes, Shared};
use crate::store::{Part, StoredBook};
use crate::sync::Follower;

/// While time matters, the book's clock is stored this often. A crash loses at most that.
const CLOCK_INTERVAL: u64 = 300;
const RETRY_INTERVAL: u64 = 5;
const STAGGER_MS: u16 = 100;

#[derive(Default)]
pub struct Allocations {
    /// The power commands that have ended, each with its failure, until the book has them.
    ended: Mutex<Vec<(Nonce, Option<String>)>>,
    has_resumed: AtomicBool,
    has_read_timelines: AtomicBool,
    wake: Notify,
}

impl Allocations {
    pub fn notice_change(&self) {
        self.wake.notify_one();
    }

    /// Call it when a node that is bound has called home.
    pub fn notice_call(&self) {
        self.has_read_timelines.store(false, Ordering::Release);
        self.notice_change();
    }
}

/// Those that were sent their profile since they were bound, and have called home since that.
fn called_home(shared: &Shared, book: &Book) -> HashSet<NodeId> {
    let awaited: Vec<_> = book.awaited().collect();
    let subjects: Vec<_> = awaited.iter().map(|(node, ..)| vec![Subject::Node(node.0)]).collect();
    let up = awaited.into_iter().zip(shared.history.timelines(&subjects)).filter(|((_, wanted, bound), timeline)| {
        let last = |is_meant: &dyn Fn(&Event) -> bool| {
            timeline.iter().filter(|(_, entry)| is_meant(&entry.event)).map(|(_, entry)| entry.unix_ms).max()
        };
        let sent = last(&|event| matches!(event, Event::Script { profile: Some((name, _)), .. } if **name == ***wanted));
        sent >= Some(*bound) && last(&|event| matches!(event, Event::Up)) >= sent
    });
    up.map(|((node, ..), _)| node).collect()
}

pub fn free_nodes<'a>(shared: &Shared, intent: &'a Intent) -> Vec<NodeRef<'a>> {
    let has_local_pin = shared.sync.local_pins();
    let nodes = intent.inventory.nodes().take_while(|_| !shared.sync.is_secondary());
    nodes.filter(|&node| is_free(node, intent, has_local_pin(node))).collect()
}

fn note_end(shared: &Shared, job: Nonce, outcome: Outcome) {
    for result in &outcome.results {
        tracing::info!("an allocation's launch of {}: {:?}", result.nodes, result.message);
    }
    let failure = (outcome.state != OutcomeState::Done).then(|| {
        let failures = outcome
            .results
            .iter()
            .filter(|one| one.is_failure)
            .map(|one| format!("{}: {}", one.nodes, one.message));
        Some(failures.collect::<Vec<_>>().join("; "))
            .filter(|message| !message.is_empty())
            .unwrap_or(outcome.message)
    });
    shared.allocations.ended.lock().push((job, failure));
    shared.allocations.notice_change();
}

fn start(
    shared: &Arc<Shared>,
    intent: &Intent,
    Launch { job, allocation, is_resumed, start, nodes }: Launch,
) {
    let by_id: HashMap<NodeId, _> = intent.inventory.nodes().map(|node| (node.id(), node)).collect();
    let nodes: Vec<_> = nodes.iter().filter_map(|id| by_id.get(id).copied()).collect();
    let boot = (start == Start::Netboot).then_some(BootSource::Network);
    let command = if is_resumed { PowerCommand::On } else { PowerCommand::Cycle };
    let work = Work::Launch(Power { command, boot, stagger_ms: STAGGER_MS }, allocation);
    match start_job(shared, (job, work), (&intent.inventory, &nodes), Some(note_end), false) {
        Ok(job) => tracing::info!("an allocation: {}", job.what),
        Err(error) => note_end(shared, job, Outcome::new(OutcomeState::Failed, &error.to_string())),
    }
}

/// Makes `change` in the book, brings it up to date, and launches what is due, which includes the plane's `share`.
/// Returns the seconds after which it needs another look, if nothing happens before.
pub fn settle(
    follower: &mut Follower<'_>,
    shared: &Arc<Shared>,
    change: &mut dyn FnMut(&mut Book, u64) -> Result<(), Error>,
    share: Option<Nonce>,
) -> Result<Option<u64>, Error> {
    follower.review();
    let (shares, mut editing) = (shared.sync.shares(shared)?, shared.editing());
    let (current, (stored, now)) = (editing.current(false)?, editing.book()?);
    let mut book = if shared.sync.is_secondary() { Book::default() } else { stored.book.clone() };
    change(&mut book, now)?;
    book.follow(shares.as_deref(), now);
    if book.is_empty()
        && stored.book.is_empty()
        && (current.intent.inventory.bindings.is_empty() || shared.sync.is_secondary())
    {
        return Ok(None);
    }
    book.expire(&current.intent, now)
        .iter()
        .for_each(|name| tracing::info!("allocation {name} has reached its end"));
    if !shared.allocations.has_read_timelines.swap(true, Ordering::AcqRel) {
        book.note_up(&called_home(shared, &book));
    }
    std::mem::take(&mut *shared.allocations.ended.lock())
        .iter()
        .for_each(|(job, failure)| book.note_end(*job, failure.as_deref()));

    let has_local_pin = shared.sync.local_pins();
    let upstream_pin =
        |node: NodeRef<'_>| node.pinned_profile().filter(|_| !has_local_pin(node))?.parse().ok();
    let bound_by =
        |book: &Book| current.intent.inventory.with_bindings(book.bindings(&current.intent, &upstream_pin));
    let mut released = Intent::clone(&current.intent);
    released.inventory = Arc::new(bound_by(&book));
    let mut free = free_nodes(shared, &released);
    free.retain(|node| !shared.bmcs.is_switching(node.id()));
    book.bind(&released, &current.addressing, free, unix_ms());
    let is_due = book != stored.book || (book.is_timed() && now >= stored.clock_seconds + CLOCK_INTERVAL);
    let part = |book: &Book| Part::Book.set(&StoredBook { book: book.clone(), clock_seconds: now });
    editing.store_derived(bound_by(&book), is_due.then(|| part(&book)).as_slice())?;

    // Stored before it is done, so that no crash lets a node be rebooted twice.
    let (served, before) = (editing.current(false)?.intent, book.clone());
    let has_resumed = &shared.allocations.has_resumed;
    let mut launches =
        if has_resumed.load(Ordering::Acquire) { Vec::new() } else { book.resume(&mut new_nonce) };
    launches.extend(book.launch(&served, share, now, &mut new_nonce));
    if book != before {
        editing.store_parts(&[part(&book)])?;
    }
    has_resumed.store(true, Ordering::Release);
    drop(editing);
    launches.into_iter().for_each(|launch| start(shared, &served, launch));
    if book != stored.book {
        shared.sync.notice_change();
    }
    Ok(book.is_timed().then(|| book.seconds_to_next_end(now).unwrap_or(u64::MAX).min(CLOCK_INTERVAL)))
}

pub fn add(shared: &Arc<Shared>, allocation: Allocation, who: &Actor) -> Result<(), Error> {
    shared.check_is_primary("binds nodes")?;
    let refusal = |cause| Error::Conflict(format!("allocation {}: {cause}", allocation.name));
    settle(
        &mut Follower::of(shared),
        shared,
        &mut |book, now| book.add(new_nonce(), allocation.clone(), now).map_err(refusal),
        None,
    )?;
    tracing::info!("{} made allocation {}, of {} nodes", who.0, allocation.name, allocation.size());
    shared.allocations.notice_change();
    Ok(())
}

pub fn remove(shared: &Arc<Shared>, name: &Name, who: &Actor) -> Result<(), Error> {
    settle(
        &mut Follower::of(shared),
        shared,
        &mut |book, _| book.remove(name).map_err(Error::NotFound),
        None,
    )?;
    tracing::info!("{} released allocation {name}", who.0);
    Ok(())
}

/// The controller's own first.
pub fn views(shared: &Shared) -> Result<Vec<AllocationView>, Error> {
    let mut editing = shared.editing();
    let (intent, (stored, now)) = (editing.current(false)?.intent, editing.book()?);
    drop(editing);
    let mut views = stored.book.views(&intent, now);
    views.sort_by_key(|view| view.is_from_plane);
    Ok(views)
}

async fn run(shared: Arc<Shared>) {
    let mut pace = Pace::new();
    loop {
        let (own, began) = (shared.clone(), Instant::now());
        // A failure shows in the store's own condition.
        let next = blocking(move || settle(&mut Follower::of(&own), &own, &mut |_, _| Ok(()), None)).await;
        pace.rest_after(began).await;
        let wait = Duration::from_secs(next.unwrap_or(Some(RETRY_INTERVAL)).unwrap_or(u32::MAX.into()));
        let _ = tokio::time::timeout(wait, shared.allocations.wake.notified()).await;
    }
}

pub fn start_keeping(shared: &Arc<Shared>, lanes: &Lanes) {
    lanes.hardware.spawn(run(shared.clone()));
}
