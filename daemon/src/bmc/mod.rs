//! Talking to BMCs: finding them, reading their machines' facts, switching power, and the serial console.
//!
//! A password leaves only for a [`target::Target`], which only a declared or approved BMC can be.

mod console;
mod contact;
mod ipmi;
mod jobs;
mod logins;
mod power;
mod reading;
mod redfish;
pub mod routes;
mod schedule;
mod search;
mod target;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hashbrown::HashSet;
use parking_lot::Mutex;
use rackboot_contract::api::BmcState;
use rackboot_contract::model::{Digest, NodeId};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, watch};

pub use self::jobs::{Work, start_job};
use crate::serve::{Lanes, Shared};

/// How many BMCs are read at once. Each gets a few connections.
const MAX_READINGS: usize = 128;
/// How many copies of ipmitool run at once, consoles apart.
const MAX_IPMI_CALLS: usize = 32;
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub struct Bmcs {
    /// None until they are first needed.
    logins: Mutex<Option<logins::Logins>>,
    schedule: Mutex<schedule::Schedule>,
    /// The nodes whose power is being switched.
    switching: Mutex<HashSet<NodeId>>,
    readings: Semaphore,
    ipmi_calls: Semaphore,
    wake: Notify,
    /// Each open client has a receiver.
    is_stopping: watch::Sender<bool>,
    lane: OnceLock<Handle>,
}

impl Default for Bmcs {
    fn default() -> Self {
        Self {
            logins: Mutex::default(),
            schedule: Mutex::default(),
            switching: Mutex::default(),
            readings: Semaphore::new(MAX_READINGS),
            ipmi_calls: Semaphore::new(MAX_IPMI_CALLS),
            wake: Notify::new(),
            is_stopping: watch::Sender::new(false),
            lane: OnceLock::new(),
        }
    }
}

impl Bmcs {
    /// Call it when nodes, logins or addresses may have changed.
    pub fn notice_change(&self) {
        self.wake.notify_one();
    }

    /// Waits a moment for the open sessions to be deleted.
    pub async fn stop(&self) {
        self.is_stopping.send_replace(true);
        let _ = tokio::time::timeout(STOP_PATIENCE, self.is_stopping.closed()).await;
    }

    /// If the daemon stops meanwhile, it closes the client and never returns.
    async fn closing_after<T>(&self, client: &redfish::Client, work: impl Future<Output = T>) -> T {
        let mut is_stopping = self.is_stopping.subscribe();
        let outcome = tokio::select! {
            biased;
            _ = is_stopping.wait_for(|&is_so| is_so) => None,
            outcome = work => Some(outcome),
        };
        client.close().await;
        drop(is_stopping);
        let Some(outcome) = outcome else { return std::future::pending().await };
        outcome
    }

    pub fn is_switching(&self, node: NodeId) -> bool {
        self.switching.lock().contains(&node)
    }

    pub fn lane(&self) -> &Handle {
        self.lane.wait()
    }
}

/// Why a BMC cannot be used. The message names no address, so that equal ones fold into host ranges.
#[derive(Debug, Clone)]
struct Failure {
    state: BmcState,
    message: String,
    new_key: Option<Digest>,
}

impl Failure {
    fn of(state: BmcState, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), new_key: None }
    }

    fn new(message: impl Into<String>) -> Self {
        Self::of(BmcState::Failing, message)
    }

    fn refused() -> Self {
        Self::of(
            BmcState::Refused,
            "its BMC refused the login; use `rackboot bmc login`, or `bmc refresh` to try it again",
        )
    }
}

impl From<rackboot_admin::Error> for Failure {
    fn from(error: rackboot_admin::Error) -> Self {
        Self::new(error.to_string())
    }
}

pub fn start(shared: &Arc<Shared>, lanes: &Lanes) {
    shared.bmcs.lane.get_or_init(|| lanes.hardware.clone()).spawn(schedule::run(shared.clone()));
}
