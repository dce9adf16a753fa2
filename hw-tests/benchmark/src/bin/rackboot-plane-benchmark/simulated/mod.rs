//! Simulated controllers. They share one thread, but each has its own connections and credential.
//!
//! Each checks every answer, and panics on one that is wrong or missing.

mod client;
mod controller;
mod observations;
mod pin;

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use rackboot_benchmark::waiting;
use rackboot_lab::Host;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::inventory::Rack;

pub use observations::timeline_of;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How far one controller has come.
#[derive(Default)]
struct Progress {
    /// The profile's command line, in the last intent that it has wholly reported on.
    reported_cmdline: String,
    /// While this is set, a request may fail. The first receipt on a new connection clears it.
    is_in_outage: bool,
}

#[derive(Clone, Default)]
struct SharedProgress(Arc<Mutex<Progress>>);

impl SharedProgress {
    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().expect("no simulated controller has failed")
    }
}

pub struct Fleet {
    progress: Vec<SharedProgress>,
    /// It ends with the first controller that fails.
    thread: JoinHandle<()>,
    _stop_when_dropped: oneshot::Sender<()>,
}

impl Fleet {
    /// Has a controller join for each rack, with its token.
    pub fn start(host: &Host, racks: Vec<(Rack, String)>) -> Self {
        let progress: Vec<SharedProgress> = racks.iter().map(|_| SharedProgress::default()).collect();
        let (stop, stopped) = oneshot::channel();
        let controllers = racks.into_iter().zip(progress.clone());
        let run_all = async move {
            let mut tasks: JoinSet<()> =
                controllers.map(|((rack, token), progress)| controller::run(rack, token, progress)).collect();
            tokio::select! {
                biased;
                _ = stopped => {}
                _ = tasks.join_next() => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        // A thread stays in the namespace in which it was started.
        let thread = host.enter(|| std::thread::spawn(move || runtime.block_on(run_all)));
        Self { progress, thread, _stop_when_dropped: stop }
    }

    pub fn check(&self) {
        assert!(!self.thread.is_finished(), "a simulated controller has failed");
    }

    fn await_all(&self, what: &str, holds: impl Fn(&Progress) -> bool) {
        waiting::until(what, POLL_INTERVAL, || {
            self.check();
            self.progress.iter().all(|progress| holds(&progress.lock()))
        });
    }

    /// Waits until each has an intent with this command line and its files, and the plane has stored that.
    pub fn await_reports_of(&self, cmdline: &str) {
        self.await_all("all have reported", |progress| progress.reported_cmdline == cmdline);
    }

    pub fn begin_outage(&self) {
        self.progress.iter().for_each(|progress| progress.lock().is_in_outage = true);
    }

    pub fn await_return(&self) {
        self.await_all("all are back", |progress| !progress.is_in_outage);
    }
}
