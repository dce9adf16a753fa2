//! What the daemon's threads have in common.
//!
//! Locks are taken in the order of the fields. Only the locks of files are ever held across I/O, and no packet loop
//! takes those. The hardware's file comes before `dhcp`.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use hashbrown::HashMap;
use parking_lot::Mutex;
use rackboot_admin::artifacts::Artifacts;
use rackboot_admin::process;
use rackboot_contract::model::{Architecture, Digest, NodeId};
use rackboot_netboot::boot::Chainloads;
use rackboot_netboot::dhcp::{self, Leases};
use rackboot_netboot::event::{Event, Ignored, Lookup, Protocol, Subject};
use rackboot_netboot::site::Site;
use rackboot_netboot::tables::{Asker, Tables};

use super::conditions::{Check, Conditions};
use super::editing::GuardedIntent;
use crate::allocations::Allocations;
use crate::bmc::Bmcs;
use crate::hardware::Hardware;
use crate::history::History;
use crate::hosts::Hosts;
use crate::jobs::Jobs;
use crate::net::lease_writer::Job;
use crate::net::{DnsState, Slot, Slots};
use crate::store::{CopyFile, StateDir};
use crate::sync::Sync;

pub struct Shared {
    pub tables: ArcSwap<Tables>,
    pub(super) intent_file: Mutex<GuardedIntent>,
    pub dhcp: Mutex<dhcp::Server>,
    pub chainloads: Mutex<Chainloads>,
    /// The nodes whose loaders have found no kernel, each with its architecture.
    pub without_kernel: Mutex<HashMap<NodeId, Architecture>>,
    pub dns: DnsState,
    pub history: History,
    pub sync: Sync,
    pub artifacts: Artifacts,
    pub copies: CopyFile,
    pub hardware: Hardware,
    pub bmcs: Bmcs,
    pub jobs: Jobs,
    pub allocations: Allocations,
    pub hosts: Hosts,
    /// The artifacts on whose check downloads are waiting.
    pub verifying: Mutex<HashMap<Digest, Arc<tokio::sync::Mutex<()>>>>,
    pub lease_writer: SyncSender<Job>,
    pub clock: Clock,
    pub conditions: Conditions,
    pub counters: Counters,
    pub tftp_transfers: Arc<Slots>,
    pub http_connections: Arc<Slots>,
    pub dns_connections: Arc<Slots>,
}

/// The service clock: how long this server has run, over all its starts. The date has no say in it.
pub struct Clock {
    started: Instant,
    at_start: Duration,
}

impl Clock {
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn now(&self) -> Duration {
        self.at_start + self.uptime()
    }

    pub fn instant_at(&self, time: Duration) -> tokio::time::Instant {
        (self.started + time.saturating_sub(self.at_start)).into()
    }
}

#[derive(Default)]
pub struct Counters {
    pub lookups: [AtomicU64; Lookup::ALL.len()],
    pub upstream_failures: AtomicU64,
    pub tftp_bytes: AtomicU64,
    pub http_bytes: AtomicU64,
    /// Replies that the kernel would not take.
    pub unsent: AtomicU64,
    /// How often a node's facts were run through the rules.
    pub evaluations: AtomicU64,
}

impl Shared {
    /// Call it on the control lane.
    pub(super) fn new(
        state: &StateDir,
        site: Site,
        (leases, at_start): (Leases, Duration),
        lease_writer: SyncSender<Job>,
        started: Instant,
    ) -> Result<Self> {
        let artifacts = Artifacts::open(state.artifacts())
            .with_context(|| format!("cannot open {}", state.artifacts().display()))?;
        // A download needs two descriptors, and the store and the listeners must always have theirs.
        let downloads = process::open_file_limit() / 4;
        let shared = Self {
            tables: ArcSwap::from_pointee(Tables {
                site: Arc::new(site),
                intent: Arc::default(),
                intent_lost: true,
            }),
            intent_file: Mutex::new(GuardedIntent::new(state.intent())),
            dhcp: Mutex::new(dhcp::Server::new(leases)),
            chainloads: Mutex::default(),
            without_kernel: Mutex::default(),
            dns: DnsState::new(tokio::runtime::Handle::current()),
            history: History::new(state.history()),
            sync: Sync::default(),
            artifacts,
            copies: state.copies(),
            hardware: Hardware::new(state.hardware()),
            bmcs: Bmcs::default(),
            jobs: Jobs::default(),
            allocations: Allocations::default(),
            hosts: Hosts::new(state.ssh()),
            verifying: Mutex::default(),
            lease_writer,
            clock: Clock { started, at_start },
            conditions: Conditions::default(),
            counters: Counters::default(),
            tftp_transfers: Slots::new((downloads / 2).min(8192), 1024),
            http_connections: Slots::new(downloads.min(16_384), 2048),
            dns_connections: Slots::new((downloads / 4).min(1024), 64),
        };
        // A failure is kept as a condition, and the daemon goes on with what needs no intent.
        let _ = shared.editing().refresh();
        Ok(shared)
    }

    pub fn asker<'a>(&self, tables: &'a Tables, client: IpAddr) -> Asker<'a> {
        tables.asker(client, || {
            self.dhcp
                .lock()
                .leases()
                .get(client)
                .filter(|lease| lease.is_live(self.clock.now()))
                .map(|lease| lease.mac)
        })
    }

    /// Records an event on the timeline of whoever has `client`.
    pub fn record_from(&self, client: IpAddr, event: Event) {
        let tables = self.tables.load();
        let known = self.asker(&tables, client).port.map(Subject::from);
        let subject = known.unwrap_or_else(|| tables.subject_at(client, self.dhcp.lock().leases()));
        self.history.recorder().record(subject, event);
    }

    /// Takes one of `slots` for `client`, or records why it gets no answer.
    pub fn admit(&self, slots: &Arc<Slots>, client: IpAddr, protocol: Protocol) -> Option<Slot> {
        let slot = slots.take(client, &self.tables.load().site);
        if slot.is_none() {
            self.record_from(client, Event::Ignored { protocol, reason: Ignored::Busy });
        }
        slot
    }

    pub fn flush_history(&self, durable: bool) {
        let tables = self.tables.load_full();
        let inventory = (!tables.intent_lost).then_some(&*tables.intent.inventory);
        let flushed = self.history.flush(durable, inventory, |events| self.sync.note_events(events));
        self.conditions.report(Check::HistoryStored, &flushed);
    }
}
