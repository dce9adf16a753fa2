//! Which BMCs may be given a password, and where each one is.

use std::net::Ipv4Addr;

use hashbrown::HashMap;
use rackboot_admin::Error;
use rackboot_contract::addressing::ipv4;
use rackboot_contract::api::{BmcLogin, BmcState, BmcView};
use rackboot_contract::inventory::{NodeRef, PortRef};
use rackboot_contract::model::{Mac, Name, NodeId};

use super::Failure;
use super::logins::Logins;
use crate::serve::Shared;
use crate::store::hardware::{BMCS, BmcRecord, HardwareFile, SIGHTINGS};

#[derive(Clone)]
pub(super) struct Target {
    pub node: NodeId,
    pub mac: Option<Mac>,
    pub address: Ipv4Addr,
    pub login: BmcLogin,
}

/// What finding targets needs, gathered once for many nodes.
pub(super) struct Finder<'a> {
    shared: &'a Shared,
    pub logins: Logins,
    leases: HashMap<Mac, Ipv4Addr>,
}

/// Another MAC address is another BMC, of which nothing is known yet.
pub(super) fn record_of(
    file: &mut HardwareFile,
    node: NodeId,
    mac: Option<Mac>,
) -> anyhow::Result<BmcRecord> {
    let stored =
        file.get(BMCS, node)?.filter(|record| record.mac.zip(mac).is_none_or(|(old, new)| old == new));
    Ok(stored.map_or(BmcRecord { mac, ..BmcRecord::default() }, |record| BmcRecord {
        mac: mac.or(record.mac),
        ..record
    }))
}

impl<'a> Finder<'a> {
    pub fn new(shared: &'a Shared) -> Result<Self, Error> {
        let (logins, tables, now) = (Logins::of(shared)?, shared.tables.load(), shared.clock.now());
        let dhcp = shared.dhcp.lock();
        let is_of_bmc = |mac| tables.intent.inventory.by_mac(mac).is_some_and(PortRef::is_bmc);
        let leases =
            dhcp.leases().records().iter().filter(|lease| lease.is_bound(now) && is_of_bmc(lease.mac));
        Ok(Self {
            shared,
            logins,
            leases: leases.filter_map(|lease| Some((lease.mac, ipv4(lease.address)?))).collect(),
        })
    }

    /// A BMC keeps its pool address until it next renews, whatever has been reserved for it since.
    fn address_of(&self, bmc: PortRef<'_>) -> Option<Ipv4Addr> {
        let Some((mac, &leased)) = bmc.mac().and_then(|mac| Some((mac, self.leases.get(&mac)?))) else {
            return bmc.ip();
        };
        let last = self
            .shared
            .with_hardware(|file, _| file.get(SIGHTINGS, mac))
            .ok()
            .flatten()
            .and_then(|seen| seen.address);
        bmc.ip().filter(|_| last != Some(leased)).or(Some(leased))
    }

    pub fn target(&self, node: NodeRef<'_>) -> Result<Target, Failure> {
        let bmc = node.bmc().filter(|_| !node.is_device());
        let bmc = bmc.ok_or_else(|| {
            Failure::of(BmcState::NoAddress, "it has no BMC; use `rackboot node set --bmc-ip`")
        })?;
        if bmc.is_unapproved() {
            return Err(Failure::of(
                BmcState::Unapproved,
                "its BMC was enrolled by itself; use `rackboot bmc approve`",
            ));
        }
        let address =
            self.address_of(bmc).ok_or_else(|| Failure::of(BmcState::NoAddress, "its BMC has no address"))?;
        let login = self.logins.for_node(node).cloned();
        let login = login.ok_or_else(|| {
            Failure::of(BmcState::NoLogin, "its BMC has no login; use `rackboot bmc login`")
        })?;
        Ok(Target { node: node.id(), mac: bmc.mac(), address, login })
    }

    pub fn view(&self, node: NodeRef<'_>, bmc: PortRef<'_>) -> Result<BmcView, Error> {
        let record = self.shared.with_hardware(|file, _| record_of(file, node.id(), bmc.mac()))?;
        let (state, message) =
            self.target(node).err().map_or((record.state, record.message), |lack| (lack.state, lack.message));
        Ok(BmcView {
            node: node.to_name(),
            mac: bmc.mac(),
            ip: self.address_of(bmc),
            user: self.logins.for_node(node).map(|login| login.user.clone()),
            state,
            message,
            key: record.key,
            new_key: record.new_key,
            read_unix_ms: record.read_unix_ms,
        })
    }
}

impl Target {
    /// As the node is now, which may be long after its work was queued.
    pub fn current(shared: &Shared, name: &Name) -> Result<Self, Failure> {
        let intent = shared.tables.load().intent.clone();
        let node =
            intent.inventory.node(name).ok_or_else(|| Failure::new("it was renamed or removed meanwhile"))?;
        Finder::new(shared)?.target(node)
    }

    pub fn record(&self, shared: &Shared) -> Result<BmcRecord, Error> {
        shared.with_hardware(|file, _| record_of(file, self.node, self.mac))
    }

    /// Returns the record as it is then. Nothing is written unless it changes.
    pub fn update(&self, shared: &Shared, change: &dyn Fn(&mut BmcRecord)) -> Result<BmcRecord, Error> {
        shared.with_hardware(|file, writes| {
            let before = record_of(file, self.node, self.mac)?;
            let mut record = before.clone();
            change(&mut record);
            if record != before {
                writes.put(BMCS, self.node, &record);
            }
            Ok(record)
        })
    }

    /// Returns the state that holds then: a refusal or a changed key outlasts any lesser failure.
    /// A failure to store it shows in the store's own condition.
    pub fn note_failure(&self, shared: &Shared, failure: &Failure) -> BmcState {
        let noted = self.update(shared, &|record| {
            if failure.new_key.is_some() || record.new_key.is_none() && record.state != BmcState::Refused {
                (record.state, record.message, record.new_key) =
                    (failure.state, failure.message.clone(), failure.new_key);
            }
        });
        noted.map_or(failure.state, |record| record.state)
    }

    /// For what an operator asks. Asking again with a refused password could lock the account.
    pub fn unless_refused(self, shared: &Shared) -> Result<Self, Failure> {
        if self.record(shared)?.state == BmcState::Refused { Err(Failure::refused()) } else { Ok(self) }
    }
}
