//! The thread that stores pool leases. Their ACKs travel with them, and only this thread can send those.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rackboot_netboot::dhcp::Lease;
use rackboot_netboot::event::{Event, Ignored, Protocol, Subject};

use super::dhcp::{Replies, Sockets};
use crate::serve::{Check, Shared};
use crate::store::LeaseFile;

/// Batches that may wait on a slow disk. Clients past this ask again.
const MAX_WAITING: usize = 2048;
/// A commit waits this long for more leases to share its flush.
const LINGER: Duration = Duration::from_millis(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// While leases are running out the clock is stored this often, and a crash lengthens them by no more.
const CLOCK_INTERVAL: Duration = Duration::from_secs(300);

/// The leases from one batch of packets, and the replies that promise them.
pub struct Grants {
    pub(super) leases: Vec<(Lease, Subject, Event)>,
    pub(super) replies: Replies,
    sockets: Weak<Sockets>,
}

pub enum Job {
    Store(Grants),
    /// Says when the file is still, and writes nothing until the other channel is closed.
    Pause(Sender<()>, Receiver<()>),
    CloseForNow,
    Stop,
}

pub fn channel() -> (SyncSender<Job>, Receiver<Job>) {
    mpsc::sync_channel(MAX_WAITING)
}

impl Grants {
    pub(super) fn new(sockets: &Arc<Sockets>) -> Self {
        Self { leases: Vec::new(), replies: Replies::default(), sockets: Arc::downgrade(sockets) }
    }

    pub(super) fn submit(self, shared: &Shared) {
        if self.leases.is_empty() {
            return;
        }
        match shared.lease_writer.try_send(Job::Store(self)) {
            Err(TrySendError::Full(Job::Store(grants))) => grants.abandon(shared, Ignored::Busy),
            Err(TrySendError::Disconnected(Job::Store(grants))) => {
                grants.abandon(shared, Ignored::LeaseStoreFailing)
            }
            _ => {}
        }
    }

    fn announce(mut self, shared: &Shared) {
        let mut recorder = shared.history.recorder();
        self.leases.into_iter().for_each(|(_, subject, event)| recorder.record(subject, event));
        drop(recorder);
        if let Some(sockets) = self.sockets.upgrade() {
            self.replies.send(&sockets, shared);
        }
    }

    fn abandon(self, shared: &Shared, reason: Ignored) {
        let mut recorder = shared.history.recorder();
        for (_, subject, _) in self.leases {
            recorder.record(subject, Event::Ignored { protocol: Protocol::Dhcp, reason });
        }
    }
}

pub fn run(shared: &Shared, mut file: LeaseFile, jobs: &Receiver<Job>) {
    let (mut is_failing, mut is_stopping, mut clock_stored) = (false, false, shared.clock.now());
    let has_live_leases_at =
        |time| shared.dhcp.lock().leases().records().iter().any(|lease| lease.is_live(time));
    while !is_stopping {
        let first = match jobs.recv_timeout(if is_failing { RETRY_INTERVAL } else { CLOCK_INTERVAL }) {
            Ok(job) => Some(job),
            Err(RecvTimeoutError::Disconnected) => Some(Job::Stop),
            Err(RecvTimeoutError::Timeout) if is_failing || has_live_leases_at(clock_stored) => None,
            Err(RecvTimeoutError::Timeout) => continue,
        };
        std::thread::sleep(LINGER);
        let (mut batches, is_timed) = (Vec::new(), first.is_none());
        for job in first.into_iter().chain(jobs.try_iter().take(MAX_WAITING)) {
            match job {
                Job::Store(grants) => batches.push(grants),
                Job::Pause(arrival, release) => _ = arrival.send(()).map(|()| release.recv()),
                Job::CloseForNow => file.close_for_now(),
                Job::Stop => is_stopping = true,
            }
        }
        if batches.is_empty() && !is_timed && !is_stopping {
            continue;
        }
        clock_stored = shared.clock.now();
        let stored = file
            .commit(batches.iter().flat_map(|grants| &grants.leases).map(|(lease, ..)| lease), clock_stored);
        if stored.is_err() != is_failing {
            is_failing = stored.is_err();
            shared.dhcp.lock().can_store = !is_failing;
            shared.conditions.report(Check::LeasesStored, &stored);
        }
        for grants in batches {
            if is_failing {
                grants.abandon(shared, Ignored::LeaseStoreFailing)
            } else {
                grants.announce(shared)
            }
        }
    }
    file.close();
}
