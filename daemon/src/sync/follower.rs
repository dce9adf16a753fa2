//! Taking upstream's intent into the store. Everything here blocks, and none of it needs the network.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use parking_lot::MutexGuard;
use rackboot_admin::{Error, IntentStore, unix_ms};
use rackboot_contract::allocation::Share;
use rackboot_contract::api::HeldChange;
use rackboot_contract::edit::Context;
use rackboot_contract::features::{Bindings, TraitReport};
use rackboot_contract::intent::{Cause, Intent};
use rackboot_contract::layers::{self, Baseline, Losses, Merged};
use rackboot_contract::model::NodeId;
use rackboot_contract::sync::{Generation, Hold, HoldReason, Kind, Offer, Override, Role};
use rackboot_netboot::tables::Tables;
use serde::de::DeserializeOwned;

use super::openchami::images;
use super::{View, reporting};
use crate::serve::{Check, Editing, Shared};
use crate::store::{Following, Image, Part, PartChange};

#[derive(Default)]
pub(super) struct Reviewed {
    /// Those that the view describes.
    tables: Weak<Tables>,
    /// What to add to the uptime to carry on the stored clock of losses.
    clock_at_start: Option<u64>,
}

/// The sole right to change what is stored about upstream. The store is the truth, and is read anew each time.
pub struct Follower<'a> {
    pub(super) shared: &'a Shared,
    reviewed: MutexGuard<'a, Reviewed>,
}

pub(super) fn not_joined() -> Error {
    Error::Conflict("this controller follows neither a plane nor OpenCHAMI; see `rackboot join`".into())
}

impl<'a> Follower<'a> {
    pub fn of(shared: &'a Shared) -> Self {
        Self { shared, reviewed: shared.sync.follower.lock() }
    }

    pub(super) fn read<T: DeserializeOwned>(&self, part: Part) -> Result<Option<T>, Error> {
        self.shared.editing().read_part(part)
    }

    pub(super) fn following(&self) -> Result<Following, Error> {
        self.read(Part::Following)?.ok_or_else(not_joined)
    }

    pub(super) fn baseline(&self) -> Result<Baseline, Error> {
        Ok(self.read(Part::Baseline)?.unwrap_or_default())
    }

    pub(super) fn write(&mut self, parts: &[PartChange]) -> Result<(), Error> {
        self.reviewed.tables = Weak::new();
        self.shared.editing().store_parts(parts)
    }

    fn clock_seconds(&mut self, following: &Following) -> u64 {
        *self.reviewed.clock_at_start.get_or_insert(following.clock_seconds)
            + self.shared.clock.uptime().as_secs()
    }

    fn merge(
        &self,
        editing: &mut Editing<'_>,
        following: &Following,
        offer: &Offer,
    ) -> Result<Merged, Error> {
        let (served, baseline) =
            (editing.current(false)?, editing.read_part(Part::Baseline)?.unwrap_or_default());
        let is_secondary = following.joined().is_some_and(|joined| joined.role == Role::Secondary);
        let context = Context {
            addressing: &served.addressing,
            leases: &editing.leases_outside_pools(),
            now_unix_ms: unix_ms(),
            first_new_id: NodeId(fastrand::u64(..)),
            sheets: (!is_secondary).then_some(self.shared),
        };
        let mut offer = Cow::Borrowed(offer);
        if let Some(memory) = following.memory() {
            images::fill_in_sums(offer.to_mut(), memory);
        }
        if offer.traits.is_some() != is_secondary {
            offer.to_mut().traits = is_secondary.then(TraitReport::default);
        }
        // What a share that is given back has booted is no loss, and may go with it.
        let (mut before, mut bindings) =
            (Intent::clone(&served.intent), Bindings::clone(&served.intent.inventory.bindings));
        let is_among = |shares: &[Share], id| shares.iter().any(|share| share.id == id);
        bindings.retain(|_, binding| {
            !is_secondary && (is_among(&offer.shares, binding.id) || !is_among(&following.shares, binding.id))
        });
        before.inventory = Arc::new(before.inventory.with_bindings(Arc::new(bindings)));
        layers::merge(&before, &baseline, &offer, context, &|revision| {
            self.shared.artifacts.has_all_of(revision)
        })
        .map_err(Error::BadRequest)
    }

    fn accept(
        &mut self,
        mut editing: Editing<'_>,
        mut following: Following,
        offer: &Offer,
        merged: Merged,
    ) -> Result<(), Error> {
        let Merged { plan, baseline, set_aside, .. } = merged;
        for record in set_aside.iter().filter(|record| !following.set_aside.contains(record)).take(20) {
            tracing::warn!("set aside the {} {}: {:?}", record.kind, record.name, record.reason);
        }
        (following.accepted, following.set_aside, following.shares) =
            (Some(offer.generation), set_aside, offer.shares.clone());
        editing.disarm_for(&plan.next, &baseline.orphans())?;
        let mut parts = vec![Part::Following.set(&following), Part::Baseline.set(&baseline)];
        // If the write fails, the next review sets this right.
        *self.shared.sync.files.lock() = baseline.files().collect();
        let is_unsummed =
            |image: &Image| image.sha256.is_none() && baseline.files().any(|file| file == image.key);
        let lacks_sums = following.memory().is_some_and(|memory| memory.images.iter().any(is_unsummed));
        drop(baseline);
        parts.push(if following.set_aside.is_empty() && !lacks_sums {
            Part::Unsettled.clear()
        } else {
            Part::Unsettled.set(offer)
        });
        parts.extend(following.held.is_none().then(|| Part::Held.clear()));
        self.reviewed.tables = Weak::new();
        editing.store(&plan.changes, plan.next, Cause::Upstream, &parts)?;
        let changes = plan.report.lines().join("; ");
        tracing::info!(
            "serving generation {} of {}. {changes}",
            offer.generation.number,
            following.upstream()
        );
        Ok(())
    }

    /// Serves `offer`, or holds it, as it does on any `doubt`. [`Error::BadRequest`] means that it is malformed.
    pub(super) fn receive(&mut self, offer: &Offer, doubt: Option<String>) -> Result<(), Error> {
        let mut following = self.following()?;
        if following.accepted != offer.held || following.domain() != offer.domain {
            return Err(Error::BadRequest("it answers another request".into()));
        }
        if following.accepted == Some(offer.generation) {
            // The plane has come back to what we serve.
            let was_held = following.held.take().is_some();
            return if was_held {
                self.write(&[Part::Following.set(&following), Part::Held.clear()])
            } else {
                Ok(())
            };
        }
        if offer.descends && offer.held.is_some_and(|held| held.number >= offer.generation.number) {
            return Err(Error::BadRequest("it claims to descend from a later generation".into()));
        }
        let (now, mut editing) = (self.clock_seconds(&following), self.shared.editing());
        let merged = self.merge(&mut editing, &following, offer)?;
        let on_doubt =
            doubt.map(|message| Hold { generation: offer.generation, reason: HoldReason::Empty, message });
        following.held = on_doubt.or_else(|| following.losses.reason_to_hold(offer, &merged.loss, now));
        if following.held.is_some() {
            return self.hold(editing, following, offer);
        }
        following.losses.add(&merged.loss, now);
        self.accept(editing, Following { clock_seconds: now, ..following }, offer, merged)
    }

    /// What is held, and its effect. To `approve` it, name it, so that no later one is approved unseen.
    pub(super) fn held(&mut self, approve: Option<Generation>) -> Result<HeldChange, Error> {
        let mut following = self.following()?;
        let held = following.held.take().zip(self.read::<Offer>(Part::Held)?);
        let (hold, offer) = held.ok_or_else(|| Error::NotFound("no change is held".into()))?;
        if approve.is_some_and(|generation| generation != hold.generation) {
            return Err(Error::Conflict("another change is held by now; see `rackboot sync held`".into()));
        }
        let mut editing = self.shared.editing();
        let merged = self.merge(&mut editing, &following, &offer)?;
        let effect = merged.plan.report.clone();
        if approve.is_some() {
            self.accept(editing, Following { losses: Losses::default(), ..following }, &offer, merged)?;
        }
        Ok(HeldChange { hold, effect })
    }

    /// A local edit, a new network or a file may have made room for what was set aside. That too can be held.
    fn retry_set_aside(&mut self) -> Result<(), Error> {
        let Some(offer) = self.read::<Offer>(Part::Unsettled)? else { return Ok(()) };
        let (offer, mut following) = (Offer { held: None, ..offer }, self.following()?);
        let (now, mut editing) = (self.clock_seconds(&following), self.shared.editing());
        let merged = self.merge(&mut editing, &following, &offer)?;
        let own_hold = following.held.take_if(|hold| hold.generation == offer.generation);
        match following.losses.reason_to_hold(&offer, &merged.loss, now) {
            Some(hold) if following.held.is_some() || own_hold.as_ref() == Some(&hold) => Ok(()),
            Some(hold) => self.hold(editing, Following { held: Some(hold), ..following }, &offer),
            None if merged.plan.changes.is_empty()
                && merged.set_aside == following.set_aside
                && own_hold.is_none() =>
            {
                Ok(())
            }
            None => {
                following.losses.add(&merged.loss, now);
                self.accept(editing, Following { clock_seconds: now, ..following }, &offer, merged)
            }
        }
    }

    fn hold(&mut self, editing: Editing<'_>, following: Following, offer: &Offer) -> Result<(), Error> {
        following.held.iter().for_each(|hold| tracing::warn!("a change is held: {}", hold.message));
        drop(editing);
        self.write(&[Part::Following.set(&following), Part::Held.set(offer)])
    }

    /// Has the next review look again, although the tables are the same.
    pub(super) fn forget_review(&mut self) {
        self.reviewed.tables = Weak::new();
    }

    pub(super) fn overrides(&self) -> Result<Vec<Override>, Error> {
        self.following()?;
        Ok(self.baseline()?.overrides(&self.shared.tables.load().intent))
    }

    /// Brings the view up to date, if anything has changed since the last time.
    pub fn review(&mut self) {
        let sync = &self.shared.sync;
        if self.reviewed.tables.upgrade().is_some_and(|seen| Arc::ptr_eq(&seen, &self.shared.tables.load())) {
            return;
        }
        // A failure of the store shows in its own condition.
        let _ = sync.view().is_some().then(|| self.retry_set_aside());
        let tables = self.shared.tables.load_full();
        let view = self.view_of(&tables);
        self.shared.conditions.report(Check::UpstreamRead, &view);
        let Ok(view) = view else { return };
        let is_new = view.is_some() && sync.view().is_none();
        let before = std::mem::replace(&mut *sync.view.lock(), view.map(Arc::new));
        reporting::follow_view(self.shared, before.as_deref());
        sync.fetch_due.notify_one();
        if is_new {
            // The records were set aside under another configuration, perhaps.
            sync.review_due.notify_one();
        } else {
            self.reviewed.tables = Arc::downgrade(&tables);
        }
    }

    fn view_of(&self, tables: &Tables) -> Result<Option<View>, Error> {
        if tables.intent_lost {
            return Ok(None);
        }
        let baseline = self.baseline()?;
        *self.shared.sync.files.lock() = baseline.files().collect();
        let Some(following) = self.read(Part::Following)? else { return Ok(None) };
        let overrides = baseline.overrides(&tables.intent);
        let may_pin = |one: &&Override| {
            one.kind == Kind::Node
                && (one.object.is_some() || one.fields.iter().any(|one| one.field == "profile"))
        };
        let local_pins = overrides.iter().filter(may_pin).map(|one| one.name.clone()).collect();
        let overrides = overrides.into_iter().map(|one| (one.key(), reporting::raw(&one)));
        Ok(Some(View {
            local_pins,
            following,
            overrides: overrides.collect(),
            other_ids: baseline.other_ids(&tables.intent.inventory).collect(),
        }))
    }
}
