//! The conversation with the plane: wait for a notice, deal with it, and report.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use parking_lot::Mutex;
use rackboot_admin::Error;
use rackboot_contract::sync::{Approval, Generation, Notice, Progress, Report};
use tokio::time::{sleep, sleep_until};

use super::plane::Plane;
use super::rounds::{FIRST_PAUSE, Waiters};
use super::web::{Reason, Trouble};
use super::{Follower, View, reporting};
use crate::serve::Shared;
use crate::store::Link;

/// Below the minute after which many proxies drop a silent connection.
const WAIT: Duration = Duration::from_secs(50);
/// While an intent cannot be stored.
const RETRY_WAIT: Duration = Duration::from_secs(5);
/// A later URL is used for this long before the earlier ones are tried again.
const FAILOVER_LIFE: Duration = Duration::from_secs(300);
/// So many answers in a row may bring nothing before the plane is taken to be confused.
const MAX_IDLE_ANSWERS: u32 = 4;

/// After reporting it rests for this many times the processor time that took, so a boot storm keeps the processor.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Tries each of the plane's URLs in turn. It ends well when someone wants a new start.
pub(super) async fn round(shared: &Arc<Shared>, link: &Link, waiters: &mut Waiters) -> Result<(), Trouble> {
    let mut troubles = Vec::<Trouble>::new();
    for position in 0..link.urls.len() {
        let passed_over = troubles.iter().map(|trouble| trouble.message.clone()).collect();
        let mut session = Session {
            shared,
            link,
            plane: Plane::at(link, position),
            position,
            passed_over,
            rested_at: Mutex::new(Instant::now()),
        };
        match session.converse(waiters).await {
            Err(trouble) if session.view().is_some() => troubles.push(trouble),
            _ => return Ok(()),
        }
        if !troubles[position].is_of_one_replica() {
            break;
        }
    }
    Err(Trouble::of_all(troubles))
}

struct Session<'a> {
    shared: &'a Arc<Shared>,
    link: &'a Link,
    plane: Plane,
    position: usize,
    passed_over: Vec<String>,
    rested_at: Mutex<Instant>,
}

impl Session<'_> {
    /// None once the controller has left, or joined anew.
    fn view(&self) -> Option<Arc<View>> {
        self.shared.sync.view().filter(|view| view.following.link() == Some(self.link))
    }

    /// Ends well when someone wants a new start.
    async fn converse(&mut self, waiters: &mut Waiters) -> Result<(), Trouble> {
        let (sync, began) = (&self.shared.sync, Instant::now());
        let Some(mut notice) = self.plane.watch(None, WAIT).await? else { return Ok(()) };
        // The first report is sent even if it is empty: its receipt shows whether the plane has lost any.
        let (mut is_first, mut is_due, mut idle_answers) = (true, true, 0);
        while self.view().is_some() && (self.position == 0 || began.elapsed() < FAILOVER_LIFE) {
            if is_due {
                is_due = !self.follow(&notice).await?;
                reporting::publish(self.shared);
                while self.report(std::mem::take(&mut is_first)).await? && !waiters.is_empty() {}
            }
            self.note_success(waiters);

            let (asked, news) = (Instant::now(), {
                let mut watch =
                    pin!(self.plane.watch(Some(&notice.tag), if is_due { RETRY_WAIT } else { WAIT }));
                loop {
                    tokio::select! {
                        biased;
                        () = sync.contact_wanted.notified() => {
                            if self.view().is_none() || !sync.waiters.lock().is_empty() {
                                return Ok(());
                            }
                        }
                        news = &mut watch => break news?,
                        () = self.report_is_due() => drop(self.report(false).await?),
                    }
                }
            });
            let is_idle = news.as_ref().is_none_or(|news| news.generation == notice.generation);
            idle_answers = if is_idle && asked.elapsed() < FIRST_PAUSE { idle_answers + 1 } else { 0 };
            if idle_answers > MAX_IDLE_ANSWERS {
                sleep(FIRST_PAUSE).await;
            }
            if let Some(news) = news {
                (notice, is_due) = (news, true);
            }
        }
        Ok(())
    }

    fn note_success(&self, waiters: &mut Waiters) {
        let sync = &self.shared.sync;
        let mut contact = sync.contact.lock();
        let outcome = contact.trouble.clone().filter(|_| contact.is_superseded).map_or(Ok(()), Err);
        let is_back =
            outcome.is_ok() && (contact.trouble.take().is_some() || contact.position != self.position);
        (contact.last, contact.position) = (Some(Instant::now()), self.position);
        contact.passed_over.clone_from(&self.passed_over);
        drop(contact);
        if is_back {
            tracing::info!("in contact with {}", self.plane.peer.0);
        }
        if is_back || !waiters.is_empty() {
            super::fetch::retry_now(sync);
        }
        waiters.drain(..).for_each(|waiter| drop(waiter.send(outcome.clone())));
    }

    /// Says whether the notice is dealt with.
    async fn follow(&self, notice: &Notice) -> Result<bool, Trouble> {
        let sync = &self.shared.sync;
        let stored =
            self.take_generation(notice.generation).await?.and_then(|()| self.take_approval(notice.approval));
        if let Err(error) = &stored {
            let message = format!("generation {} cannot be stored: {error}", notice.generation.number);
            sync.contact.lock().refusal = Some((notice.generation, "NotStored", message));
            return Ok(false);
        }
        for &id in &notice.actions {
            let is_new =
                self.view().is_some_and(|view| view.following.actions.iter().all(|(known, _)| *known != id));
            if is_new
                && !sync.contact.lock().is_superseded
                && let Some(action) = self.plane.claim(id).await?
            {
                let mut follower = Follower::of(self.shared);
                if let Err(error) = follower.act(self.shared, id, action) {
                    tracing::warn!("cannot record the plane's action {id}: {error}");
                }
                follower.review();
            }
        }
        Ok(true)
    }

    async fn take_generation(&self, generation: Generation) -> Result<Result<(), Error>, Trouble> {
        let contact = &self.shared.sync.contact;
        // An approval on the spot may have changed what is accepted.
        Follower::of(self.shared).review();
        let Some(view) = self.view() else { return Ok(Ok(())) };
        if view.following.latest() == Some(generation) {
            contact.lock().refusal = None;
            return Ok(Ok(()));
        }
        let offer = self.plane.intent(view.following.accepted).await?;
        if let Some(extension) = offer.requires.first() {
            let number = offer.generation.number;
            let message =
                format!("generation {number} needs a newer rackboot, one that knows {extension:.60}");
            contact.lock().refusal = Some((offer.generation, "Unsupported", message));
            return Ok(Ok(()));
        }
        let mut follower = Follower::of(self.shared);
        if self.view().is_none() {
            return Ok(Ok(()));
        }
        let received = follower.receive(&offer, None);
        drop(offer);
        follower.review();
        match received {
            Err(Error::BadRequest(cause)) => Err(self.plane.peer.garbled(cause)),
            received => Ok(received.map(|()| contact.lock().refusal = None)),
        }
    }

    fn take_approval(&self, approval: Option<Approval>) -> Result<(), Error> {
        let mut follower = Follower::of(self.shared);
        follower.review();
        let held_step = self.view().and_then(|view| {
            Some(Approval { from: view.following.accepted, to: view.following.held.as_ref()?.generation })
        });
        match approval.filter(|&approval| Some(approval) == held_step) {
            Some(approval) => follower.held(Some(approval.to)).map(drop),
            None => Ok(()),
        }
    }

    /// Reports the oldest changes, if there are any. Says whether more are waiting.
    async fn report(&self, even_if_empty: bool) -> Result<bool, Trouble> {
        let (sync, began) = (&self.shared.sync, thread_time());
        for attempt in 0..MAX_IDLE_ANSWERS {
            let is_allowed = self.view().is_some() && !sync.contact.lock().is_superseded;
            let gathered = is_allowed.then(|| reporting::gather(self.shared, even_if_empty || attempt > 0));
            let Some(mut gathered) = gathered.flatten() else { return Ok(false) };
            loop {
                let report = gathered.next_report();
                match self.send(&report).await? {
                    None => return Ok(false),
                    Some(Progress::Stored) if gathered.is_sent() => {
                        *self.rested_at.lock() =
                            Instant::now() + LONGEST_REST.min((thread_time() - began) * REST_FACTOR);
                        report.more.then(|| sync.report_due.notify_one());
                        return Ok(report.more);
                    }
                    Some(Progress::Stored) => {}
                    Some(Progress::Again) => break,
                    Some(Progress::StartOver) => break reporting::start_over(self.shared),
                }
            }
        }
        Err(self.plane.peer.garbled("its receipts do not fit the reports"))
    }

    /// None if reporting has ended.
    async fn send(&self, report: &Report) -> Result<Option<Progress>, Trouble> {
        let sync = &self.shared.sync;
        match self.plane.report(report).await {
            Ok(receipt) => Ok(sync.ledger.lock().as_mut().map(|ledger| ledger.acknowledge(report, receipt))),
            Err(trouble) if trouble.reason == Reason::Superseded => {
                tracing::warn!("{}", trouble.message.escape_debug());
                let mut contact = sync.contact.lock();
                (contact.is_superseded, contact.trouble) = (true, Some(trouble));
                Ok(None)
            }
            Err(trouble) => Err(trouble),
        }
    }

    async fn report_is_due(&self) {
        let rested_at = *self.rested_at.lock();
        sleep_until(rested_at.into()).await;
        self.shared.sync.report_due.notified().await;
    }
}

fn thread_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
