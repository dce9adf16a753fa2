//! Discovery: storing what machines show and report, making nodes of them, and deriving their traits.
//! No boot of a node waits on it.

mod approving;
mod deriving;
pub mod devices;
mod enrolling;
pub mod probing;
pub mod routes;
mod sightings;
pub mod views;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rackboot_admin::http::blocking;
use rackboot_admin::{Error, process};
use rackboot_contract::hardware::Observed;
use rackboot_contract::inventory::Inventory;
use tokio::sync::Notify;

pub use self::sightings::store as store_sightings;
use crate::pace::Pace;
use crate::serve::{Check, Lanes, Shared};
use crate::store::hardware::{HardwareFile, Writes};
use crate::sync::Follower;

/// While machines are on their way to the probe, or an enrolment has failed.
const LOOK_INTERVAL: Duration = Duration::from_secs(30);

pub struct Hardware {
    /// Held while devices and sheets are worked out. Take it before the intent's file.
    deriving: Mutex<()>,
    /// No packet loop takes it. Take it after the intent's file.
    pub file: Mutex<HardwareFile>,
    probes: Mutex<probing::Probes>,
    /// Whether anything has changed that enrolment or upstream may care about.
    is_changed: AtomicBool,
    wake: Notify,
}

impl Hardware {
    pub fn new(file: HardwareFile) -> Self {
        Self {
            deriving: Mutex::default(),
            file: Mutex::new(file),
            probes: Mutex::default(),
            is_changed: AtomicBool::new(true),
            wake: Notify::new(),
        }
    }

    pub fn notice_sightings(&self) {
        self.wake.notify_one();
    }

    pub fn notice_change(&self) {
        self.is_changed.store(true, Ordering::Release);
        self.wake.notify_one();
    }
}

impl Shared {
    /// Lets `work` read the hardware's file and say what to write, with no other writer in between.
    pub fn with_hardware<T>(
        &self,
        work: impl FnOnce(&mut HardwareFile, &mut Writes) -> anyhow::Result<T>,
    ) -> Result<T, Error> {
        let (mut file, mut writes) = (self.hardware.file.lock(), Writes::default());
        let outcome = work(&mut file, &mut writes);
        self.finish_hardware(&mut file, writes, outcome.as_ref().err())?;
        outcome.map_err(|error| Error::Storage(format!("{error:#}")))
    }

    /// Apart from its caller, so that its code exists once.
    fn finish_hardware(
        &self,
        file: &mut HardwareFile,
        writes: Writes,
        failure: Option<&anyhow::Error>,
    ) -> Result<(), Error> {
        match failure {
            Some(error) => self.conditions.report(Check::HardwareStored, &Err::<(), _>(error)),
            None if writes.is_empty() => {}
            None => {
                let is_news = writes.concern_machines();
                let written = file.commit(writes);
                self.conditions.report(Check::HardwareStored, &written);
                written.map_err(|error| Error::Storage(format!("{error:#}")))?;
                if is_news { self.hardware.notice_change() } else { self.bmcs.notice_change() }
            }
        }
        Ok(())
    }

    /// Call it once nodes have been removed. A failure shows in the store's own condition.
    pub fn forget_removed_nodes(&self, inventory: &Inventory) {
        let _ = self.with_hardware(|file, writes| sightings::drop_removed(file, writes, inventory));
    }

    /// With the sightings of the last moment.
    pub fn observed(&self) -> Result<Observed, Error> {
        // On a full disk, what is stored can still be read. The failure shows in the store's own condition.
        let _ = sightings::take_in(self);
        self.with_hardware(|file, _| file.observed())
    }
}

fn review(shared: &Shared) -> Result<(), Error> {
    sightings::take_in(shared)?;
    let has_probe_ended = shared.hardware.probes.lock().sweep();
    let is_changed = shared.hardware.is_changed.swap(false, Ordering::AcqRel) || has_probe_ended;
    let tables = shared.tables.load_full();
    if !is_changed || tables.intent_lost {
        return Ok(());
    }
    shared.bmcs.notice_change();
    // Whether it is a secondary is not known before.
    Follower::of(shared).review();
    let (inventory, is_primary) = (&tables.intent.inventory, !shared.sync.is_secondary());
    let (may_enrol, may_derive) = (
        is_primary && enrolling::is_awaited(inventory),
        is_primary && deriving::is_needed(shared, inventory)?,
    );
    let observed = if may_enrol || may_derive || shared.sync.is_following() {
        shared.observed()?
    } else {
        Observed::default()
    };
    let enrolled = if may_enrol { enrolling::enrol(shared, &observed) } else { Ok(()) };
    shared.conditions.report(Check::NodesEnrolled, &enrolled);
    if may_derive || (is_primary && inventory.traits.basis != 0) {
        deriving::refresh(shared, &observed, &shared.tables.load_full().intent.inventory)?;
    }
    deriving::report_conditions(shared);
    shared.sync.note_hardware(views::marks(&observed, inventory));
    Ok(())
}

async fn run(shared: Arc<Shared>) {
    let (hardware, own) = (&shared.hardware, shared.clone());
    // A failure shows in the store's own condition.
    let _ = blocking(move || probing::resume(&own)).await;
    let mut pace = Pace::new();
    loop {
        let (own, began) = (shared.clone(), Instant::now());
        let has_failed = blocking(move || review(&own)).await.is_err()
            || shared.conditions.failure(Check::NodesEnrolled).is_some();
        process::return_free_memory();
        // While machines boot, what they show can wait, and then shares one commit.
        pace.rest_after(began).await;
        if shared.dhcp.lock().has_sightings() {
            Pace::gather().await;
        }
        if !has_failed && hardware.probes.lock().is_empty() {
            hardware.wake.notified().await;
        } else if tokio::time::timeout(LOOK_INTERVAL, hardware.wake.notified()).await.is_err() {
            hardware.notice_change();
        }
    }
}

pub fn start(shared: &Arc<Shared>, lanes: &Lanes) {
    lanes.hardware.spawn(run(shared.clone()));
    crate::bmc::start(shared, lanes);
}
