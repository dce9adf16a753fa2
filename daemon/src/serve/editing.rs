//! Changing the intent: for an operator, for the plane, or because files have arrived.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rackboot_admin::{Actor, Error, IntentStore, Snapshot, edit, unix_ms};
use rackboot_contract::allocation;
use rackboot_contract::edit::{Changes, Plan, Problem};
use rackboot_contract::features::{Definition, Traits};
use rackboot_contract::intent::{Cause, Installs, Intent};
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::{Digest, Mac, NodeId, Revision};
use rackboot_contract::selector::{abridged, fold};
use rackboot_netboot::tables::Tables;
use serde::de::DeserializeOwned;

use super::backend::snapshot_of;
use super::{Check, Shared};
use crate::hosts::Host;
use crate::store::{IntentFile, Part, PartChange, StoredBook};

/// How long the files of a profile that upstream removed stay, for boots that are under way.
const LINGER: Duration = Duration::from_secs(3600);

pub(super) struct GuardedIntent {
    pub file: IntentFile,
    /// Whether the tables hold what the file does. A write that failed may have landed all the same.
    is_served: bool,
    /// When a revision last left the served ones.
    last_retirement: Instant,
    /// What to add to the uptime to carry on the book's stored clock.
    book_clock_at_start: Option<u64>,
}

impl GuardedIntent {
    pub fn new(file: IntentFile) -> Self {
        Self { file, is_served: false, last_retirement: Instant::now(), book_clock_at_start: None }
    }
}

/// The sole right to change the intent's file.
pub struct Editing<'a> {
    pub(super) shared: &'a Shared,
    intent: MutexGuard<'a, GuardedIntent>,
}

impl Shared {
    pub fn editing(&self) -> Editing<'_> {
        Editing { shared: self, intent: self.intent_file.lock() }
    }

    fn serve_intent(&self, intent: Arc<Intent>) {
        self.conditions.report(Check::IntentRead, &anyhow::Ok(()));
        self.tables.rcu(|tables| Tables {
            site: tables.site.clone(),
            intent: intent.clone(),
            intent_lost: false,
        });
        self.sync.notice_change();
        self.hardware.notice_change();
        self.allocations.notice_change();
    }

    /// `deed` is what a secondary never does, such as `installs`.
    pub fn check_is_primary(&self, deed: &str) -> Result<(), Error> {
        match self.sync.is_secondary() {
            true => Err(Error::Conflict(format!(
                "a secondary controller never {deed}; use the primary, or the plane"
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn failure_of(&self, check: Check) -> Error {
        Error::Storage(self.conditions.failure(check).unwrap_or_default())
    }
}

fn unreadable(error: anyhow::Error) -> Error {
    Error::Storage(format!("{error:#}"))
}

fn derives_alike(a: &Inventory, b: &Inventory) -> bool {
    (Arc::ptr_eq(&a.traits, &b.traits) || a.traits == b.traits) && a.bindings == b.bindings
}

impl Editing<'_> {
    /// Serves what the file holds, unless that is so already.
    pub(super) fn refresh(&mut self) -> Result<(), Error> {
        if !self.intent.is_served {
            let (shared, loaded) = (self.shared, self.intent.file.load());
            let was_lost = shared.tables.load().intent_lost;
            // Reading says nothing about whether the disk can be written again.
            let check = if was_lost { Check::IntentRead } else { Check::IntentStored };
            if was_lost || loaded.is_err() {
                shared.conditions.report(check, &loaded);
            }
            shared.serve_intent(Arc::new(loaded.map_err(|_| shared.failure_of(check))?));
            self.intent.is_served = true;
        }
        Ok(())
    }

    fn is_gone(&self) -> bool {
        self.shared.tables.load().intent_lost && self.intent.file.is_missing()
    }

    /// Begins an empty intent in place of a file that is gone.
    pub fn rebuild_if_missing(&mut self) -> Result<(), Error> {
        if self.is_gone() {
            self.store(&Changes::default(), Intent::default(), Cause::LocalEdit, &[])
        } else {
            self.refresh()
        }
    }

    pub fn read_part<T: DeserializeOwned>(&mut self, part: Part) -> Result<Option<T>, Error> {
        self.refresh()?;
        self.intent.file.read_part(part).map_err(unreadable)
    }

    /// With the time on its clock.
    pub fn book(&mut self) -> Result<(Arc<StoredBook>, u64), Error> {
        self.refresh()?;
        let stored = self.intent.file.book().map_err(unreadable)?;
        let at_start = *self.intent.book_clock_at_start.get_or_insert(stored.clock_seconds);
        Ok((stored, at_start + self.shared.clock.uptime().as_secs()))
    }

    pub fn hosts(&mut self) -> Result<Vec<Host>, Error> {
        self.refresh()?;
        self.intent.file.hosts().map_err(unreadable)
    }

    fn note_write(&mut self, written: anyhow::Result<()>) -> Result<(), Error> {
        self.shared.conditions.report(Check::IntentStored, &written);
        self.intent.is_served = written.is_ok();
        written.map_err(|_| self.shared.failure_of(Check::IntentStored))
    }

    pub fn store_parts(&mut self, parts: &[PartChange]) -> Result<(), Error> {
        self.refresh()?;
        let written = self.intent.file.commit_parts(parts);
        self.note_write(written)
    }

    pub(super) fn store_installs(&mut self, installs: Installs) -> Result<(), Error> {
        let mut next = Intent::clone(&self.shared.tables.load().intent);
        if *next.installs != installs {
            next.installs = Arc::new(installs);
            let written = self.intent.file.commit_installs(&next.installs);
            self.note_write(written)?;
            self.shared.serve_intent(Arc::new(next));
        }
        Ok(())
    }

    /// Disarms what would not fit `next`. It comes before `next` is stored, so that no crash leaves it undone.
    pub fn disarm_for(&mut self, next: &Intent, departed: &[NodeId]) -> Result<(), Error> {
        let installs = self.shared.tables.load().intent.installs.clone();
        self.store_installs(next.surviving(&installs, departed, unix_ms()))
    }

    /// Makes `changes` durable, serves `next` as far as its files are here, and removes the files that it retires.
    pub fn store(
        &mut self,
        changes: &Changes,
        mut next: Intent,
        cause: Cause,
        parts: &[PartChange],
    ) -> Result<(), Error> {
        self.disarm_for(&next, &[])?;
        let (shared, previous) = (self.shared, self.shared.tables.load().intent.clone());
        next.installs = previous.installs.clone();
        let interims =
            next.interims_after(&previous, cause, |revision| shared.artifacts.has_all_of(revision));
        let Inventory { traits, bindings, .. } = &*next.inventory;
        let derived = (!derives_alike(&next.inventory, &previous.inventory))
            .then(|| Part::Derived.set(&(&**traits, &**bindings)));
        let parts = derived.map_or(Cow::Borrowed(parts), |derived| [parts, &[derived]].concat().into());
        let written = self.intent.file.commit(changes, &interims, &parts);
        self.note_write(written)?;
        let next = Arc::new(next.with_interims(interims));
        shared.serve_intent(next.clone());
        if !changes.removed_nodes.is_empty() {
            shared.forget_removed_nodes(&next.inventory);
        }
        if !changes.profiles.is_empty() || previous.interim_count() != next.interim_count() {
            self.intent.last_retirement = Instant::now();
        }
        self.remove_unnamed(&next, &previous.boot_files().map(|file| file.sha256).collect::<Vec<_>>());
        Ok(())
    }

    /// Serves `inventory`, which differs from the served one in its traits or bindings at most.
    pub fn store_derived(&mut self, inventory: Inventory, parts: &[PartChange]) -> Result<(), Error> {
        let current = self.current(false)?.intent;
        match derives_alike(&inventory, &current.inventory) {
            true if parts.is_empty() => Ok(()),
            true => self.store_parts(parts),
            false => self.store(
                &Changes::default(),
                current.with_inventory(inventory, &current),
                Cause::Upstream,
                parts,
            ),
        }
    }

    /// Nothing changes but where the traits lie.
    pub(super) fn gather_memory(&mut self) {
        self.intent.file.close_for_now();
        let mut intent = Intent::clone(&self.shared.tables.load().intent);
        let traits = &intent.inventory.traits;
        if !traits.table.is_empty() {
            let traits =
                Traits { basis: traits.basis, unknown: traits.unknown.clone(), table: traits.table.copied() };
            intent.inventory = Arc::new(intent.inventory.with_traits(Arc::new(traits)));
            let intent = Arc::new(intent);
            self.shared.tables.rcu(|tables| Tables { intent: intent.clone(), ..Tables::clone(tables) });
        }
    }

    /// Upstream's files stay even if a local edit has no use for them, so that it can be undone offline.
    fn remove_unnamed(&self, intent: &Intent, retired: &[Digest]) {
        let mut named = self.shared.sync.upstream_files();
        named.extend(intent.boot_files().map(|file| file.sha256));
        self.shared.artifacts.clean_up(&named, retired, Instant::now());
    }

    fn store_again(&mut self, current: &Intent, cause: Cause) -> Result<(), Error> {
        self.store(
            &Changes::default(),
            Intent::new(current.inventory.clone(), current.profiles.clone()),
            cause,
            &[],
        )
    }

    /// Lets nodes go on to the revisions whose files have arrived.
    pub fn end_interims(&mut self) -> Result<(), Error> {
        let current = self.current(false)?.intent;
        let still = current
            .interims_after(&current, Cause::Upstream, |revision| self.shared.artifacts.has_all_of(revision));
        if still.iter().map(|interim| interim.nodes.len()).sum::<usize>() == current.interim_count() {
            return Ok(());
        }
        self.store_again(&current, Cause::Upstream)
    }

    /// Removes the files whose time has come without an edit.
    pub(super) fn clean_up(&mut self) -> Result<(), Error> {
        let intent = self.current(false)?.intent;
        if intent.has_lingering() && self.intent.last_retirement.elapsed() > LINGER {
            return self.store_again(&intent, Cause::Expiry);
        }
        self.remove_unnamed(&intent, &[]);
        Ok(())
    }

    /// Says which of the nodes that an edit sends to another revision cannot go there yet.
    fn note_waiting(&self, plan: &mut Plan) {
        let (artifacts, previous) = (&self.shared.artifacts, self.shared.tables.load().intent.clone());
        let is_here = |revision: &Revision| {
            revision
                .profile
                .boot_files()
                .all(|(_, file)| !self.shared.sync.can_fetch(file) || artifacts.has(file))
        };
        for interim in plan.next.interims_after(&previous, Cause::LocalEdit, is_here) {
            let waiting: HashSet<_> = interim.nodes.into_iter().collect();
            let moved = plan.report.next_boots.iter().flat_map(|boots| &boots.nodes);
            let moved = moved.filter(|name| {
                plan.next.inventory.node(name).is_some_and(|node| waiting.contains(&node.id()))
            });
            let nodes = abridged(fold(moved.map(|name| &**name)));
            let meanwhile = interim.revision.map_or("from disk".into(), |one| {
                format!("profile {}, revision {}", one.profile.name, one.number)
            });
            if !nodes.is_empty() {
                plan.report
                    .notes
                    .push(format!("until the files for that are here, {nodes} will boot {meanwhile}"));
            }
        }
    }
}

impl IntentStore for Editing<'_> {
    fn current(&mut self, may_rebuild: bool) -> Result<Snapshot, Error> {
        if !(may_rebuild && self.is_gone()) {
            self.refresh()?;
        }
        Ok(snapshot_of(&self.shared.tables.load()))
    }

    fn leases_outside_pools(&self) -> BTreeMap<IpAddr, Mac> {
        let (tables, now) = (self.shared.tables.load(), self.shared.clock.now());
        let pools = || tables.site.addressing.subnets.iter().filter_map(|subnet| subnet.pool);
        let dhcp = self.shared.dhcp.lock();
        let bound = dhcp.leases().records().iter().filter(|lease| lease.is_bound(now));
        let strays = bound.filter(|lease| !pools().any(|pool| pool.contains(lease.address)));
        strays.map(|lease| (lease.address, lease.mac)).collect()
    }

    fn review(&mut self, plan: &mut Plan) -> Result<(), Error> {
        if !plan.changes.domains.is_empty() {
            return Err(Error::Refused(vec![Problem::general(
                "only a plane has domains, and this is a controller",
            )]));
        }
        if !plan.ends_overrides && plan.changes.definitions.values().flatten().any(Definition::needs_facts) {
            self.shared.check_is_primary("evaluates rules")?;
        }
        if !self.shared.tables.load().intent_lost {
            let mut needs = allocation::needs_of(self.book()?.0.book.allocations(), &plan.changes);
            if !plan.ends_overrides && !plan.changes.removed_nodes.is_empty() {
                let is_removed =
                    |host: &Host| host.node.is_some_and(|id| plan.changes.removed_nodes.contains(&id));
                let refusal = |host: Host| {
                    Problem::general(format!(
                        "{} is an adopted host; use `rackboot host release`",
                        host.title()
                    ))
                };
                needs.extend(self.hosts()?.into_iter().filter(is_removed).map(refusal));
            }
            if !needs.is_empty() {
                return Err(Error::Refused(needs));
            }
        }
        self.note_waiting(plan);
        if self.shared.sync.is_following() && !plan.changes.is_empty() && !plan.ends_overrides {
            plan.report
                .notes
                .push("`rackboot override list` shows where this controller differs from upstream".into());
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>, plan: Plan, who: &Actor, what: String) -> Result<(), Error> {
        edit::check_files(self.shared, &plan.changes, |file| self.shared.sync.can_fetch(file))?;
        self.store(&plan.changes, plan.next, Cause::LocalEdit, &[])?;
        tracing::info!("stored an edit by {}: {}", who.0, what.replace(char::is_control, " "));
        Ok(())
    }
}
