//! When each BMC is read next. Nothing is kept for one that has no login.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_contract::api::BmcState;
use rackboot_contract::model::{Name, NodeId};
use rackboot_contract::selector::{abridged, fold};

use super::reading;
use super::target::{Finder, Target};
use crate::pace::Pace;
use crate::serve::{Check, Shared};

/// In seconds, as all times here.
const DAY: u32 = 86_400;
const HOUR: u32 = 3600;
const FIRST_RETRY: u32 = 30;
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    /// Of the address and the login. Another one is worth a try at once.
    mark: u32,
    /// On the daemon's uptime. It is never while it is being read, or is stuck.
    due: u32,
    failures: u8,
    /// It is not tried again until an operator acts.
    is_stuck: bool,
}

#[derive(Default)]
pub(super) struct Schedule(HashMap<NodeId, Entry>);

fn now(shared: &Shared) -> u32 {
    shared.clock.uptime().as_secs() as u32
}

fn is_stuck(state: BmcState) -> bool {
    matches!(state, BmcState::Refused | BmcState::KeyChanged)
}

fn mark_of(Target { mac, address, login, .. }: &Target) -> u32 {
    let content = (mac, address, &login.user, &login.password, login.port, login.session, login.ipmi);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(content) as u32
}

impl Entry {
    /// One that is being read is left alone, since a second reading would try a wrong password twice.
    fn move_to(&mut self, due: u32) {
        if self.due != NEVER || self.is_stuck {
            (self.due, self.is_stuck) = (due, false);
        }
    }
}

pub(super) fn read_after(shared: &Shared, node: NodeId, delay: Duration) {
    if let Some(entry) = shared.bmcs.schedule.lock().0.get_mut(&node) {
        entry.move_to(now(shared) + delay.as_secs() as u32);
    }
    shared.bmcs.notice_change();
}

/// A success says whether the machines were on.
pub(super) fn note_outcome(shared: &Shared, node: NodeId, outcome: Result<bool, BmcState>) {
    if let Some(entry) = shared.bmcs.schedule.lock().0.get_mut(&node) {
        let wait = outcome
            .map_or(HOUR.min(FIRST_RETRY << entry.failures.min(8)), |are_on| if are_on { DAY } else { HOUR });
        entry.is_stuck = outcome.is_err_and(is_stuck);
        entry.failures = if outcome.is_ok() { 0 } else { entry.failures.saturating_add(1) };
        entry.due = if entry.is_stuck { NEVER } else { now(shared) + wait + fastrand::u32(..=wait / 8) };
    }
    shared.bmcs.notice_change();
}

/// After a start, those that were read before are spread over a day.
fn first_entry(shared: &Shared, target: &Target) -> Result<Entry, Error> {
    let state = target.record(shared)?.state;
    let due = match state {
        BmcState::Ok => now(shared) + fastrand::u32(HOUR..DAY),
        _ if is_stuck(state) => NEVER,
        _ => 0,
    };
    Ok(Entry { mark: mark_of(target), due, failures: 0, is_stuck: is_stuck(state) })
}

/// Those that are due now, and when the next one is.
fn take_due(shared: &Shared) -> Result<(Vec<(NodeId, Name)>, u32), Error> {
    let tables = shared.tables.load_full();
    let mut nodes = tables.intent.inventory.nodes().filter(|node| node.bmc().is_some()).peekable();
    let finder =
        nodes.peek().map(|_| Finder::new(shared)).transpose()?.filter(|finder| !finder.logins.is_empty());
    let (mut schedule, mut due, mut stuck, now) =
        (shared.bmcs.schedule.lock(), Vec::new(), Vec::new(), now(shared));
    let mut next = HashMap::with_capacity(if finder.is_some() { schedule.0.len() } else { 0 });
    for (node, target) in nodes.filter_map(|node| Some((node, finder.as_ref()?.target(node).ok()?))) {
        let mut entry = match schedule.0.get(&node.id()) {
            Some(entry) if entry.mark == mark_of(&target) => *entry,
            Some(_) => Entry { mark: mark_of(&target), due: 0, failures: 0, is_stuck: false },
            None => first_entry(shared, &target)?,
        };
        if entry.due <= now {
            due.push((node.id(), node.to_name()));
            entry.due = NEVER;
        }
        stuck.extend(entry.is_stuck.then(|| node.name()));
        next.insert(node.id(), entry);
    }
    schedule.0 = next;
    let trouble = format!(
        "the BMC of {} refused its login, or shows another key",
        abridged(fold(stuck.iter().copied()))
    );
    shared.conditions.report(Check::BmcsTrusted, &if stuck.is_empty() { Ok(()) } else { Err(trouble) });
    Ok((due, schedule.0.values().map(|entry| entry.due).min().unwrap_or(NEVER)))
}

pub(super) async fn run(shared: Arc<Shared>) {
    let mut pace = Pace::new();
    loop {
        let (own, began) = (shared.clone(), Instant::now());
        // A failure shows in the store's own condition.
        let (due, next) =
            blocking(move || take_due(&own)).await.unwrap_or((Vec::new(), now(&shared) + FIRST_RETRY));
        for (id, name) in due {
            let shared = shared.clone();
            tokio::spawn(async move { drop(reading::read(&shared, id, name, false).await) });
        }
        pace.rest_after(began).await;
        let wait = Duration::from_secs(next.saturating_sub(now(&shared)).min(DAY).into());
        let _ = tokio::time::timeout(wait, shared.bmcs.wake.notified()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_that_is_under_way_is_not_begun_again() {
        let moved = |due, is_stuck| {
            let mut entry = Entry { mark: 0, due, failures: 0, is_stuck };
            entry.move_to(5);
            (entry.due, entry.is_stuck)
        };
        assert_eq!(
            [moved(DAY, false), moved(NEVER, true), moved(NEVER, false)],
            [(5, false), (5, false), (NEVER, false)]
        );
    }
}
