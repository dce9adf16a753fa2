//! The running plane: its fleet, and the one way to change it. Methods that touch the database block.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::edit::Changes;
use rackboot_contract::intent::Intent;
use rackboot_contract::model::Digest;
use tokio::sync::watch;

use crate::derived;
use crate::files::Files;
use crate::fleet::{self, Draft, Fleet};
use crate::sql::{Access, Pool, Transaction};
use crate::store::{commits, reports};

/// The fleet and the database that it follows.
pub struct State {
    pool: Pool,
    /// Watches wait on it.
    pub fleet: watch::Sender<Arc<Fleet>>,
    /// Held while the fleet is replaced, and taken before a transaction.
    changing: Mutex<()>,
    /// When each controller was heard from, until that is stored.
    contacts: Mutex<BTreeMap<String, u64>>,
    pub derived: derived::Cache,
}

pub struct Plane {
    pub state: State,
    pub files: Files,
    /// What join tokens carry.
    pub urls: Vec<String>,
    pub pin: Digest,
    /// Why the database cannot be used at present.
    pub trouble: Mutex<Option<String>>,
}

/// The sole right, among all replicas, to make the next commit.
pub struct Change<'a> {
    state: &'a State,
    pub transaction: Transaction<'a>,
    pub fleet: Arc<Fleet>,
    pub draft: Draft,
    _turn: MutexGuard<'a, ()>,
}

pub fn unavailable(error: anyhow::Error) -> Error {
    Error::Unavailable(format!("the plane's database fails: {error:#}"))
}

impl State {
    /// Its fleet is empty until it is first asked for a fresh one.
    pub fn new(pool: Pool) -> Self {
        let fleet = watch::Sender::new(Arc::default());
        Self {
            pool,
            fleet,
            changing: Mutex::default(),
            contacts: Mutex::default(),
            derived: derived::Cache::default(),
        }
    }

    pub fn has_replicas(&self) -> bool {
        self.pool.is_shared()
    }

    /// It may lack another replica's last commits.
    pub fn recent(&self) -> Arc<Fleet> {
        self.fleet.borrow().clone()
    }

    /// With every commit so far.
    pub fn fresh(&self) -> Result<Arc<Fleet>, Error> {
        if self.query(Access::Glance, commits::head)? != self.recent().head {
            let _turn = self.changing.lock();
            self.query(Access::Read, |transaction| self.catch_up(transaction))?;
        }
        Ok(self.recent())
    }

    /// With the traits and bindings that primaries have reported.
    pub fn informed(&self, fleet: &Fleet) -> Result<Arc<Intent>, Error> {
        Ok(self.query(Access::Read, |reading| self.derived.current(fleet, reading))?.laid_over(&fleet.intent))
    }

    fn catch_up(&self, transaction: &mut Transaction<'_>) -> anyhow::Result<()> {
        if let Some(fleet) = self.recent().caught_up(transaction)? {
            self.fleet.send_replace(Arc::new(fleet));
        }
        Ok(())
    }

    pub fn query<T>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Transaction<'_>) -> anyhow::Result<T>,
    ) -> Result<T, Error> {
        let transact = || {
            let mut transaction = self.pool.begin(access)?;
            let value = work(&mut transaction)?;
            if access != Access::Glance {
                transaction.commit()?;
            }
            Ok(value)
        };
        transact().map_err(unavailable)
    }

    pub fn change(&self) -> Result<Change<'_>, Error> {
        self.change_after(|_| Ok(()))
    }

    /// `prepare` may put other commits in the database, as a restore does.
    pub fn change_after(
        &self,
        prepare: impl FnOnce(&mut Transaction<'_>) -> anyhow::Result<()>,
    ) -> Result<Change<'_>, Error> {
        let turn = self.changing.lock();
        let mut transaction = self.pool.begin(Access::Exclusive).map_err(unavailable)?;
        prepare(&mut transaction).and_then(|()| self.catch_up(&mut transaction)).map_err(unavailable)?;
        let fleet = self.recent();
        let draft = Draft::new(fleet.registry.clone(), commits::next_after(fleet.head));
        Ok(Change { state: self, transaction, fleet, draft, _turn: turn })
    }

    pub fn note_contact(&self, controller: &str) {
        self.contacts.lock().insert(controller.into(), unix_ms());
    }

    /// One write for many contacts, so that idle controllers cost the database next to nothing.
    pub fn store_contacts(&self) -> Result<(), Error> {
        if self.contacts.lock().is_empty() {
            return Ok(());
        }
        self.query(Access::Write, |transaction| {
            let seen = std::mem::take(&mut *self.contacts.lock());
            reports::note_contacts(transaction, seen)
        })
    }
}

impl Plane {
    pub fn check_ready(&self) -> Result<(), Error> {
        self.trouble.lock().clone().map_or(Ok(()), |trouble| Err(Error::Unavailable(trouble)))
    }
}

impl Change<'_> {
    pub fn commit(self, who: &str, what: &str) -> Result<(), Error> {
        let intent = self.fleet.intent.clone();
        self.commit_with(&Changes::default(), intent, who, what)
    }

    pub fn commit_with(
        self,
        changes: &Changes,
        intent: Arc<Intent>,
        who: &str,
        what: &str,
    ) -> Result<(), Error> {
        let Self { state, mut transaction, draft, _turn, .. } = self;
        let (commit, (registry, rows)) = (draft.commit, draft.into_parts());
        let store = || {
            commits::append(&mut transaction, commit, who, what)?;
            commits::write(&mut transaction, commit, rows.chain(fleet::intent_rows(changes)))?;
            reports::drop_nodes(&mut transaction, &changes.removed_nodes)?;
            transaction.commit()
        };
        store().map_err(unavailable)?;
        state.fleet.send_replace(Arc::new(Fleet { head: Some(commit), intent, registry }));
        tracing::info!("{who}: {}", what.replace(char::is_control, " "));
        Ok(())
    }
}
