//! The server's side of the probe: who boots it, what it reports, and when it reboots.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::hardware::{Identity, NodeFeature, Origin, Sighting, Survey, feature};
use rackboot_contract::model::Mac;
use rackboot_netboot::boot::{Errand, REBOOT_ORDER, WAIT_ORDER};
use rackboot_netboot::event::{Event, Refusal};

use super::{approving, sightings};
use crate::serve::Shared;
use crate::store::hardware::{HardwareFile, SIGHTINGS, SURVEYS, unpack};

/// A machine in which the probe cannot run must reach its own disk too.
const MAX_ATTEMPTS: u8 = 2;
const MAX_BOOT_INTERFACES: usize = 16;
/// From the offer to the report, on a slow machine.
const BOOT_TIME: Duration = Duration::from_secs(300);
/// A probe that waits asks for orders every two seconds.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Booting,
    Waiting,
}

/// The probes that are under way, each with the time when it is taken to have ended.
#[derive(Default)]
pub(super) struct Probes(HashMap<Mac, (Stage, Instant)>);

impl Probes {
    pub fn expect(&mut self, mac: Mac) {
        self.0.entry(mac).or_insert((Stage::Booting, Instant::now() + BOOT_TIME));
    }

    fn hear(&mut self, mac: Mac) {
        self.0.insert(mac, (Stage::Waiting, Instant::now() + SILENCE));
    }

    pub fn stage(&self, mac: Mac) -> Option<Stage> {
        self.0.get(&mac).filter(|(_, end)| Instant::now() < *end).map(|(stage, _)| *stage)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says whether any has ended.
    pub fn sweep(&mut self) -> bool {
        let (before, now) = (self.0.len(), Instant::now());
        self.0.retain(|_, (_, end)| now < *end);
        self.0.shrink_to_fit();
        self.0.len() < before
    }
}

/// A machine that has reported once is not held up again.
pub(super) fn is_due(file: &mut HardwareFile, mac: Mac, attempts: u8) -> anyhow::Result<bool> {
    Ok(attempts < MAX_ATTEMPTS && file.get(SURVEYS, Origin::Probe(mac))?.is_none())
}

/// After a start, expects the machines that may have been on their way to the probe. A wrong date only shortens a wait.
pub(super) fn resume(shared: &Shared) -> Result<(), Error> {
    let site = shared.tables.load().site.clone();
    if !site.networks.iter().any(|network| network.probes) {
        return Ok(());
    }
    shared.with_hardware(|file, _| {
        for sighting in file.observed()?.sightings {
            let is_recent =
                unix_ms().abs_diff(sighting.unix_ms) < sightings::REFRESH_MS + BOOT_TIME.as_millis() as u64;
            let may_probe = sighting
                .subnet
                .and_then(|subnet| site.network_of(subnet))
                .is_some_and(|network| network.probes);
            if let Some(mac) = sighting.mac.filter(|_| sighting.boots && is_recent && may_probe)
                && is_due(file, mac, sighting.probe_attempts.saturating_sub(1))?
            {
                shared.hardware.probes.lock().expect(mac);
            }
        }
        Ok(())
    })
}

/// The interface that has this address, and whether it is a node's.
fn sender(shared: &Shared, client: IpAddr) -> Option<(Mac, bool)> {
    let (tables, now) = (shared.tables.load(), shared.clock.now());
    let inventory = &tables.intent.inventory;
    let mac = match shared.asker(&tables, client).port {
        Some(port) => port.mac().or(port.node().host_port()?.mac())?,
        None => shared.dhcp.lock().leases().get(client).filter(|lease| lease.is_bound(now))?.mac,
    };
    Some((mac, inventory.by_mac(mac).is_some_and(|port| port.addresses().next().is_some())))
}

/// Unless it `is_for_real`, it does not count as an attempt. A store that fails sends the machine to its disk.
pub fn errand(shared: &Shared, client: IpAddr, is_for_real: bool) -> Errand {
    let mac = match sender(shared, client) {
        Some((_, true)) => return Errand::AskAgain,
        Some((mac, false)) => mac,
        None => return Errand::OwnDisk,
    };
    let probes = shared.with_hardware(|file, writes| {
        let probes = file
            .get(SIGHTINGS, mac)
            .and_then(|seen| is_due(file, mac, seen.map_or(0, |seen| seen.probe_attempts)))?;
        if probes && is_for_real {
            sightings::merge(
                file,
                writes,
                Sighting { mac: Some(mac), probe_attempts: 1, ..Sighting::default() },
            )?;
        }
        Ok(probes)
    });
    if probes.unwrap_or(false) { Errand::Probe(mac) } else { Errand::OwnDisk }
}

pub fn order(shared: &Shared, client: IpAddr) -> &'static str {
    match sender(shared, client) {
        Some((_, true)) => return REBOOT_ORDER,
        Some((mac, false)) => shared.hardware.probes.lock().hear(mac),
        None => {}
    }
    WAIT_ORDER
}

/// Returns the order that follows from them.
pub fn take_facts(shared: &Shared, client: IpAddr, body: &[u8]) -> Result<&'static str, Refusal> {
    let (mac, _) = sender(shared, client).ok_or(Refusal::NotANode)?;
    let mut features = unpack::<NodeFeature>(body).map_err(|_| Refusal::BadFacts)?.into_features();
    let mut survey =
        Survey { origin: Origin::Probe(mac), unix_ms: unix_ms(), identity: Identity::of(&features) };
    let intent = shared.tables.load().intent.clone();
    let node_of =
        |mac: &Mac| intent.inventory.by_mac(*mac).filter(|port| !port.is_bmc()).map(|port| port.node().id());
    let stored = shared.with_hardware(|file, writes| {
        let before = file.get(SURVEYS, &survey.origin)?;
        if let Some(before) = before.as_ref().filter(|_| survey.identity.switch_ports.is_empty()) {
            // A report that did not listen for LLDP says nothing about cables.
            survey.identity.switch_ports.clone_from(&before.identity.switch_ports);
        }
        if before.as_ref().is_some_and(|before| !before.identity.contradicts(&survey.identity)) {
            // A list that it could not read this time deletes nothing.
            let mut kept = file.facts(&survey.origin)?.instances;
            kept.append(&mut features.instances);
            features.instances = kept;
        }
        if let Some((node, before)) =
            node_of(&mac).zip(before.filter(|before| before.identity.contradicts(&survey.identity)))
        {
            // The card with this address has moved to a new board.
            let [old, new] = [&before, &survey].map(|one| (one.identity.serials.first().cloned(), Some(mac)));
            approving::note_replacement(shared, (file, writes), node, old, new)?;
        }
        // The machine may have reported through another interface before. A stranger displaces no node's word.
        for other in survey.identity.macs.iter().filter(|&&other| other != mac) {
            let is_allowed = node_of(other).is_none() || node_of(other) == node_of(&mac);
            let earlier = file.get(SURVEYS, Origin::Probe(*other))?;
            if let Some(earlier) =
                earlier.filter(|earlier| is_allowed && earlier.identity.macs.contains(&mac))
            {
                writes.remove_survey(&earlier.origin);
            }
        }
        writes.put_survey(&survey, &features);
        // Its firmware goes on to each other interface that has a link, and must not be held up there too.
        let linked = features.list(feature::NICS).into_iter().flatten();
        let linked = linked.filter(|nic| nic.get("operstate").is_some_and(|state| state == "up"));
        for other in linked.filter_map(|nic| nic.get("mac")?.parse::<Mac>().ok()).take(MAX_BOOT_INTERFACES) {
            if other != mac && node_of(&mac).is_none() && intent.inventory.by_mac(other).is_none() {
                let spent =
                    Sighting { mac: Some(other), probe_attempts: MAX_ATTEMPTS, ..Sighting::default() };
                sightings::merge(file, writes, spent)?;
            }
        }
        // The sighting is what bounds the number of strangers' surveys.
        if node_of(&mac).is_none() {
            sightings::merge(file, writes, Sighting { mac: Some(mac), ..Sighting::default() })?;
        }
        Ok(())
    });
    stored.map_err(|_| Refusal::FactsNotStored)?;
    shared.record_from(client, Event::FactsReceived);
    let order = order(shared, client);
    shared.hardware.notice_change();
    // A node that came in through another interface goes on to try its own.
    Ok(if survey.identity.macs.iter().any(|mac| node_of(mac).is_some()) { REBOOT_ORDER } else { order })
}
