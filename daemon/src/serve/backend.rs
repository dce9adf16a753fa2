//! The daemon as the admin routes see it.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::MutexGuard;
use rackboot_admin::artifacts::Artifacts;
use rackboot_admin::{Backend, Error, IntentStore, Machine, Snapshot};
use rackboot_contract::api::TimelineEntry;
use rackboot_contract::edit::Changes;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::{NodeRef, PortRef};
use rackboot_contract::model::{Mac, NodeId};
use rackboot_netboot::event::Subject;
use rackboot_netboot::tables::Tables;

use super::{Check, Shared};
use crate::store::IntentFile;

pub(super) struct GuardedIntent {
    pub file: IntentFile,
    /// Whether the tables hold what the file does. A write that failed may have landed all the same.
    is_served: bool,
}

impl GuardedIntent {
    pub fn new(file: IntentFile) -> Self {
        Self { file, is_served: false }
    }

    /// Serves what the file holds, unless that is so already.
    pub fn refresh(&mut self, shared: &Shared) -> Result<(), Error> {
        if !self.is_served {
            let loaded = self.file.load();
            let check =
                if shared.tables.load().intent_lost { Check::IntentRead } else { Check::IntentStored };
            shared.conditions.report(check, &loaded);
            shared.serve_intent(Arc::new(loaded.map_err(|_| shared.failure_of(check))?));
            self.is_served = true;
        }
        Ok(())
    }
}

struct Editing<'a>(&'a Shared, MutexGuard<'a, GuardedIntent>);

impl IntentStore for Editing<'_> {
    fn current(&mut self, may_rebuild: bool) -> Result<Snapshot, Error> {
        let Self(shared, intent) = self;
        let is_rebuilding = may_rebuild && shared.tables.load().intent_lost && intent.file.is_missing();
        if !is_rebuilding {
            intent.refresh(shared)?;
        }
        Ok(snapshot_of(&shared.tables.load()))
    }

    fn commit(&mut self, changes: &Changes, next: Arc<Intent>) -> Result<(), Error> {
        let Self(shared, intent) = self;
        let stored = intent.file.commit(changes);
        shared.conditions.report(Check::IntentStored, &stored);
        intent.is_served = stored.is_ok();
        stored.map(|()| shared.serve_intent(next)).map_err(|_| shared.failure_of(Check::IntentStored))
    }
}

fn snapshot_of(tables: &Tables) -> Snapshot {
    Snapshot { intent: tables.intent.clone(), addressing: tables.site.addressing.clone() }
}

impl Shared {
    fn serve_intent(&self, intent: Arc<Intent>) {
        self.conditions.report(Check::IntentRead, &anyhow::Ok(()));
        self.tables.rcu(|tables| Tables {
            site: tables.site.clone(),
            intent: intent.clone(),
            intent_lost: false,
        });
    }

    fn failure_of(&self, check: Check) -> Error {
        Error::Storage(self.conditions.failure(check).unwrap_or_default())
    }
}

impl Backend for Shared {
    fn snapshot(&self) -> Result<Snapshot, Error> {
        let tables = self.tables.load();
        if tables.intent_lost {
            return Err(self.failure_of(Check::IntentRead));
        }
        Ok(snapshot_of(&tables))
    }

    fn lock_store(&self) -> impl IntentStore + '_ {
        Editing(self, self.intent_file.lock())
    }

    fn leases_outside_pools(&self) -> BTreeMap<Ipv4Addr, Mac> {
        let (tables, dhcp, now) = (self.tables.load(), self.dhcp.lock(), self.clock.now());
        let in_pool = |address| {
            tables
                .site
                .addressing
                .subnets
                .iter()
                .any(|subnet| subnet.pool.is_some_and(|pool| pool.contains(address)))
        };
        let strays =
            dhcp.leases().records().iter().filter(|lease| lease.is_bound(now) && !in_pool(lease.address));
        strays.map(|lease| (lease.address, lease.mac)).collect()
    }

    fn artifacts(&self) -> &Artifacts {
        &self.artifacts
    }

    fn network_obstacle(&self, node: NodeRef<'_>) -> Option<String> {
        let site = &self.tables.load().site;
        let obstacle_of = |port: PortRef<'_>| {
            let address = port.ip()?;
            if let Some(cause) = site.addressing.unservable(address) {
                return Some(format!("the address {cause}"));
            }
            site.views
                .iter()
                .find(|view| view.subnet.is_some_and(|subnet| subnet.contains(&address)))?
                .waiting
                .clone()
        };
        let loaders = &site.host.loaders;
        // One interface that works is enough.
        match node.boot_ports().map(obstacle_of).min() {
            None => Some("no interface has both a MAC and an address".into()),
            Some(None)
                if node.firmware().map_or(loaders.iter().next().is_none(), |firmware| {
                    loaders.name_for(firmware).is_none()
                }) =>
            {
                Some(format!("there is no iPXE loader in {}", site.config.loader_dir.display()))
            }
            Some(obstacle) => obstacle,
        }
    }

    fn timeline(&self, machine: Machine<'_>) -> Vec<TimelineEntry> {
        let subjects: Vec<Subject> = match machine {
            // What its MAC addresses did before they were known belongs to the story.
            Machine::Node(node) => {
                let as_strangers = node.ports().filter_map(PortRef::mac).map(|mac| Subject::Mac(mac.0));
                as_strangers.chain([Subject::Node(node.id().0), Subject::Bmc(node.id().0)]).collect()
            }
            Machine::Mac(mac) => vec![Subject::Mac(mac.0)],
            Machine::Address(address) => vec![
                Subject::Address(address),
                self.tables.load().subject_at(address, self.dhcp.lock().leases()),
            ],
        };
        self.history.timeline(&subjects).iter().map(|(subject, entry)| entry.view(*subject)).collect()
    }

    fn last_events(&self, nodes: &[NodeId]) -> HashMap<NodeId, TimelineEntry> {
        let latest = self.history.latest(nodes.iter().map(|id| Subject::Node(id.0)));
        nodes
            .iter()
            .filter_map(|&id| Some((id, latest.get(&Subject::Node(id.0))?.view(Subject::Node(id.0)))))
            .collect()
    }
}
