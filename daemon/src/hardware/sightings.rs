//! Storing sightings, within bounds.

use hashbrown::HashSet;
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::hardware::{Machine, Origin, Sighting};
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::NodeId;

use super::probing;
use crate::serve::Shared;
use crate::store::hardware::{BMCS, BOARDS, DEVICES, HardwareFile, SIGHTINGS, Writes};

/// Anyone on the link can invent a machine. Past this, those go first that were seen longest ago and never reported.
const MAX_UNKNOWN: usize = 4096;
/// A machine that shows nothing new is written again only this often, to spare the flash.
pub(super) const REFRESH_MS: u64 = 10 * 60 * 1000;

/// Lays a sighting over what is stored of that interface, and returns the result.
pub(super) fn merge(
    file: &mut HardwareFile,
    writes: &mut Writes,
    later: Sighting,
) -> anyhow::Result<Sighting> {
    let (stored, now) = (file.get(SIGHTINGS, later.key())?, unix_ms());
    let mut merged =
        stored.clone().unwrap_or(Sighting { mac: later.mac, first_unix_ms: now, ..Sighting::default() });
    merged.absorb(later);
    if stored.as_ref() != Some(&merged) || now.abs_diff(merged.unix_ms) > REFRESH_MS {
        merged.unix_ms = now;
        writes.put(SIGHTINGS, merged.key(), &merged);
    }
    Ok(merged)
}

pub fn store(shared: &Shared, sightings: Vec<Sighting>) -> Result<(), Error> {
    shared.with_hardware(|file, writes| {
        sightings.into_iter().try_for_each(|one| merge(file, writes, one).map(drop))
    })?;
    keep_within_bounds(shared)
}

/// Stores what the packet loops have gathered.
pub(super) fn take_in(shared: &Shared) -> Result<(), Error> {
    if !shared.dhcp.lock().has_sightings() {
        return Ok(());
    }
    shared.with_hardware(|file, writes| {
        let all = shared.dhcp.lock().take_sightings();
        for heard in all {
            let sighting = merge(file, writes, heard.sighting)?;
            if let Some(mac) = sighting.mac.filter(|_| heard.is_offered_probe)
                && probing::is_due(file, mac, sighting.probe_attempts)?
            {
                shared.hardware.probes.lock().expect(mac);
            }
        }
        Ok(())
    })?;
    keep_within_bounds(shared)
}

pub(super) fn forget(machine: &Machine<'_>, writes: &mut Writes) {
    machine
        .sightings
        .iter()
        .chain(&machine.bmc)
        .for_each(|sighting| writes.remove(SIGHTINGS, sighting.key()));
    machine.surveys.iter().for_each(|survey| writes.remove_survey(&survey.origin));
}

fn keep_within_bounds(shared: &Shared) -> Result<(), Error> {
    let tables = shared.tables.load_full();
    let inventory = &tables.intent.inventory;
    shared.with_hardware(|file, writes| {
        // Counting strangers takes a whole pass, so it waits until there must be too many, and then frees a quarter.
        let count = file.sighting_count()?;
        if tables.intent_lost
            || count <= MAX_UNKNOWN
            || count <= MAX_UNKNOWN + inventory.nodes().map(|node| node.ports().count()).sum::<usize>()
        {
            return Ok(());
        }
        let observed = file.observed()?;
        let mut unknown = observed.machines(inventory);
        unknown.retain(|machine| machine.node.is_none());
        unknown.sort_by_key(|one| {
            (!one.surveys.is_empty(), one.sightings.iter().map(|sighting| sighting.unix_ms).max())
        });
        unknown[..unknown.len().saturating_sub(MAX_UNKNOWN * 3 / 4)]
            .iter()
            .for_each(|machine| forget(machine, writes));
        Ok(())
    })
}

/// Drops what was kept under the ids of nodes that are gone.
pub(super) fn drop_removed(
    file: &mut HardwareFile,
    writes: &mut Writes,
    inventory: &Inventory,
) -> anyhow::Result<()> {
    let stored = file.nodes()?;
    let ids: HashSet<NodeId> =
        inventory.nodes().take_while(|_| !stored.is_empty()).map(|node| node.id()).collect();
    for id in stored.into_iter().filter(|id| !ids.contains(id)) {
        writes.remove(BMCS, id);
        writes.remove(BOARDS, id);
        writes.remove(DEVICES, id);
        let origins: Vec<Origin> = file.surveys_by(id)?.into_iter().map(|survey| survey.origin).collect();
        origins.iter().for_each(|origin| writes.remove_survey(origin));
    }
    Ok(())
}
