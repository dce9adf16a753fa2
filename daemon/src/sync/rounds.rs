//! The one task that talks to upstream, whichever that is, and starts again after any failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::openchami::Poller;
use super::web::{Reason, Trouble};
use super::{Follower, exchange};
use crate::serve::Shared;

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Those who asked for a contact before this round began.
pub(super) type Waiters = Vec<oneshot::Sender<Result<(), Trouble>>>;

/// Doubles the last pause. The jitter keeps a fleet from returning all at once.
pub(super) fn pause_after(failures: u32) -> Duration {
    LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(failures.min(8))).mul_f32(0.5 + fastrand::f32() / 2.0)
}

pub(super) async fn run(shared: Arc<Shared>) {
    let (sync, mut poller, mut failures) = (&shared.sync, Poller::default(), 0);
    loop {
        Follower::of(&shared).review();
        let (began, mut waiters) = (Instant::now(), std::mem::take(&mut *sync.waiters.lock()));
        if !waiters.is_empty() {
            shared.flush_history(false);
        }
        let link = sync.view().and_then(|view| view.following.link().cloned());
        let openchami = shared.tables.load().site.config.openchami.clone();
        let outcome = match (link, openchami) {
            (Some(link), _) => Box::pin(exchange::round(&shared, &link, &mut waiters)).await,
            (None, Some(config)) => Box::pin(poller.round(&shared, &config, &mut waiters)).await,
            (None, None) => {
                waiters.clear();
                sync.contact_wanted.notified().await;
                Ok(())
            }
        };
        let Err(trouble) = outcome else {
            sync.waiters.lock().extend(waiters);
            continue;
        };
        let before = {
            let mut contact = sync.contact.lock();
            failures = if contact.last.is_some_and(|last| last > began) { 0 } else { failures + 1 };
            contact.passed_over.clear();
            contact.trouble.replace(trouble.clone())
        };
        if before.is_none_or(|before| before.reason != trouble.reason) {
            tracing::warn!("{}; nodes go on booting", trouble.message.escape_debug());
            if trouble.reason == Reason::Revoked {
                // A failure shows in the store's own condition.
                let _ = shared.editing().disarm_all();
            }
        }
        waiters.into_iter().for_each(|waiter| drop(waiter.send(Err(trouble.clone()))));
        tokio::select! {
            () = sleep(pause_after(failures)) => {}
            () = sync.contact_wanted.notified() => {}
        }
    }
}
