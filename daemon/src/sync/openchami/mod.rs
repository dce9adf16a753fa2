//! OpenCHAMI as upstream. Each poll reads whole lists, and turns them into the intent that a plane would send.
//!
//! [`nodes`], [`boot`], [`params`] and [`draft`] do the turning, and no I/O.

mod additions;
mod api;
mod auth;
mod boot;
mod documents;
mod draft;
mod hardware;
pub(super) mod images;
mod lists;
mod nodes;
mod params;
pub(super) mod write_back;

use std::time::{Duration, Instant};

use rackboot_admin::Error;
use rackboot_contract::layers::Baseline;
use rackboot_netboot::config::OpenchamiConfig;
use tokio::time::sleep_until;

use self::api::Api;
use self::draft::Draft;
use self::lists::Lists;
use super::rounds::Waiters;
use super::web::{Reason, Trouble};
use super::{Follower, fetch};
use crate::serve::Shared;
use crate::store::{Following, Memory, Part, Source, short_hash};
use crate::xname::GROUP_LABEL;

/// What lasts from one poll to the next, and need not outlast the daemon.
#[derive(Default)]
pub(super) struct Poller {
    session: auth::Session,
    documents: documents::Rota,
    images: images::Prober,
    additions: additions::Additions,
}

fn not_stored(error: Error) -> Trouble {
    Trouble { reason: Reason::Failing, message: format!("what OpenCHAMI says cannot be stored: {error}") }
}

impl Follower<'_> {
    /// Begins to follow OpenCHAMI, if that is new. What was found out under other addresses is forgotten.
    fn memory(&mut self, config: &OpenchamiConfig, may_rebuild: bool) -> Result<Memory, Error> {
        if may_rebuild {
            self.shared.editing().rebuild_if_missing()?;
        }
        let settings = short_hash(format!(
            "{:?}",
            (&config.url, &config.boot_url, &config.cloud_init_url, config.boot_service)
        ));
        let fresh = Memory { url: config.url.clone(), settings, ..Memory::default() };
        match self.read(Part::Following)? {
            Some(Following { source: Source::Openchami(memory), .. }) if memory.settings == settings => {
                Ok(memory)
            }
            Some(Following { source: Source::Openchami(memory), .. }) => {
                Ok(Memory { images: memory.images, ..fresh })
            }
            Some(_) => Err(Error::Conflict("a plane is followed".into())),
            None => {
                self.write(&[Part::Following.set(&Following::new(Source::Openchami(fresh.clone())))])?;
                self.review();
                Ok(fresh)
            }
        }
    }

    /// Writes only what has changed.
    fn take_draft(&mut self, draft: &Draft, lists: &Lists, mut memory: Memory) -> Result<(), Error> {
        let mut following = self.following()?;
        let Source::Openchami(stored) = &following.source else { return Ok(()) };
        images::carry_over(self.shared, stored, &mut memory);
        let offer = draft.offer(&memory, &following);
        memory.dirt.clone_from(&draft.dirt);
        if memory != *stored {
            following.source = Source::Openchami(memory);
            self.write(&[Part::Following.set(&following)])?;
        }
        if following.latest() == Some(offer.generation) {
            return Ok(());
        }
        let doubt = doubt(lists, &self.baseline()?);
        self.receive(&offer, doubt)
    }
}

/// These services answer with nothing when their database fails, so that is not taken at its word.
fn doubt(lists: &Lists, baseline: &Baseline) -> Option<String> {
    let emptied = [
        ("components", lists.components.is_empty() && baseline.has_nodes()),
        ("interfaces", lists.interfaces.is_empty() && baseline.has_nodes()),
        ("boot parameters", lists.boot.records.is_empty() && baseline.files().next().is_some()),
        ("groups", lists.groups.is_empty() && baseline.has_label_starting(GROUP_LABEL)),
        ("partitions", lists.partitions.is_empty() && baseline.has_label_starting("partition")),
    ];
    let (list, _) = emptied.into_iter().find(|(_, is_emptied)| *is_emptied)?;
    Some(format!("OpenCHAMI's list of {list} has come back empty"))
}

impl Poller {
    /// One poll, and the wait for the next.
    pub async fn round(
        &mut self,
        shared: &Shared,
        config: &OpenchamiConfig,
        waiters: &mut Waiters,
    ) -> Result<(), Trouble> {
        let sync = &shared.sync;
        write_back::set_enabled(sync, config.write_back);
        let had_token = self.session.has_token();
        let mut polled = self.poll(shared, config, !waiters.is_empty()).await;
        if polled.as_ref().is_err_and(|trouble| trouble.reason == Reason::Unauthorized) {
            self.session.forget_token();
            if had_token {
                polled = self.poll(shared, config, !waiters.is_empty()).await;
            }
        }
        polled?;
        let is_back = {
            let mut contact = sync.contact.lock();
            contact.last = Some(Instant::now());
            contact.trouble.take().is_some()
        };
        if is_back {
            tracing::info!("in contact with OpenCHAMI at {}", config.url);
        }
        if is_back || !waiters.is_empty() {
            fetch::retry_now(sync);
        }
        waiters.drain(..).for_each(|waiter| drop(waiter.send(Ok(()))));
        let next_poll = Instant::now() + Duration::from_secs(config.poll_seconds.into());
        loop {
            tokio::select! {
                () = sleep_until(next_poll.into()) => return Ok(()),
                () = sync.contact_wanted.notified() => return Ok(()),
                () = sync.report_due.notified() => {
                    write_back::states(shared, &Api::connect(shared, config, &mut self.session).await?).await?
                }
            }
        }
    }

    /// An operator who asks `by_hand` wants all looked at.
    async fn poll(
        &mut self,
        shared: &Shared,
        config: &OpenchamiConfig,
        by_hand: bool,
    ) -> Result<(), Trouble> {
        let mut memory = Follower::of(shared).memory(config, by_hand).map_err(not_stored)?;
        let api = Api::connect(shared, config, &mut self.session).await?;
        let lists = Lists::read(&api, &mut memory).await?;
        let draft = Draft::of(&lists, config, &shared.tables.load_full())
            .map_err(|message| Trouble { reason: Reason::Failing, message })?;
        let unchecked = self.images.probe(config, &draft.urls(), &mut memory, by_hand).await;
        shared.sync.contact.lock().images_failure = unchecked;
        let route = documents::find_route(&api, &draft.readers, &lists, &mut memory).await;
        {
            let mut follower = Follower::of(shared);
            let taken = follower.take_draft(&draft, &lists, memory);
            follower.review();
            taken.map_err(not_stored)?;
        }
        let readers = draft.into_readers();
        let failure = match route {
            Ok(Some(route)) => self.documents.refresh(shared, &api, &route, &readers, by_hand).await.err(),
            other => other.err(),
        };
        shared.sync.contact.lock().documents_failure =
            failure.as_ref().map(|trouble| trouble.message.clone());
        if config.write_back {
            self.additions.write(shared, &api, &lists).await?;
            hardware::write_changed(shared, &api).await?;
            write_back::states(shared, &api).await?;
        }
        Ok(())
    }
}
