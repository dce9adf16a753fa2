//! Machines as operators and upstream see them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashbrown::HashMap;
use rackboot_admin::{Backend, Error, unix_ms};
use rackboot_contract::api::{FactSource, Finding, Hardware, MachineState, UnknownMachine};
use rackboot_contract::hardware::devices::{self, DeviceSource};
use rackboot_contract::hardware::{self, Fit, Machine, Observed, Origin, Position, Summary, fits};
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::NodeId;
use rackboot_netboot::event::Subject;

use super::probing::Stage;
use crate::serve::Shared;
use crate::store::hardware::{BOARDS, DEVICES, SUMMARIES};

/// A machine's record without what is large, which is read only when it is needed.
pub struct Outline {
    node: Option<NodeId>,
    hardware: Hardware,
    origins: Vec<Origin>,
}

impl Outline {
    pub(super) fn of(machine: &Machine<'_>) -> Self {
        let heard = machine
            .sightings
            .iter()
            .map(|sighting| sighting.unix_ms)
            .max()
            .map(|unix_ms| ("network", unix_ms));
        let surveys = machine
            .surveys
            .iter()
            .map(|one| (if one.origin.is_bmc() { "redfish" } else { "probe" }, one.unix_ms));
        let mut sources: Vec<_> =
            surveys.chain(heard).map(|(name, unix_ms)| FactSource { name: name.into(), unix_ms }).collect();
        sources.sort_by_key(|source| source.unix_ms);
        let hardware = Hardware {
            serial: machine.serials().first().map(ToString::to_string),
            macs: machine.macs(),
            switch_ports: machine.switch_ports().into_iter().cloned().collect(),
            sources,
            features: machine.sightings.first().map(|sighting| sighting.features()).unwrap_or_default(),
            ..Hardware::default()
        };
        let origins = machine.surveys.iter().map(|survey| survey.origin.clone()).collect();
        Self { node: machine.node.map(|node| node.id()), hardware, origins }
    }

    /// Without the features.
    pub fn brief(&self, shared: &Shared) -> Result<Hardware, Error> {
        shared.with_hardware(|file, _| {
            let mut summary = Summary::default();
            for origin in &self.origins {
                summary = summary.overlaid(file.get(SUMMARIES, origin)?.unwrap_or_default());
            }
            Ok(Hardware { summary, features: Default::default(), ..self.hardware.clone() })
        })
    }

    /// With `tracks`, the devices are as they will be once the sources' last facts are taken in.
    fn read(&self, shared: &Shared, tracks: bool) -> Result<Hardware, Error> {
        let mut hardware = Hardware { features: self.hardware.features.clone(), ..self.brief(shared)? };
        shared.with_hardware(|file, _| {
            if let Some(node) = self.node {
                hardware.earlier_boards = file.get(BOARDS, node)?.unwrap_or_default();
                hardware.devices = file.get_packed(DEVICES, node)?.unwrap_or_default();
            }
            for (position, origin) in self.origins.iter().enumerate() {
                let facts = file.facts(origin)?;
                if tracks
                    && self.origins[position + 1..].iter().all(|later| later.is_bmc() != origin.is_bmc())
                {
                    let source = if origin.is_bmc() { DeviceSource::Redfish } else { DeviceSource::Probe };
                    devices::track(&mut hardware.devices, source, &facts, unix_ms());
                }
                hardware.features.overlay(facts, origin.is_bmc());
            }
            Ok(hardware)
        })
    }

    pub fn whole(&self, shared: &Shared) -> Result<Hardware, Error> {
        self.read(shared, false)
    }

    pub(super) fn tracked(&self, shared: &Shared) -> Result<Hardware, Error> {
        self.read(shared, true)
    }
}

/// Of those wanted nodes of which anything is known.
pub fn outlines(
    shared: &Shared,
    inventory: &Inventory,
    is_wanted: &dyn Fn(NodeId) -> bool,
) -> Result<HashMap<NodeId, Outline>, Error> {
    let observed = shared.observed()?;
    let of_node = |machine: &Machine<'_>| {
        Some((Some(machine.node?.id()).filter(|&id| is_wanted(id))?, Outline::of(machine)))
    };
    Ok(observed.machines(inventory).iter().filter_map(of_node).collect())
}

/// For each node of which anything is known, a number that changes when that does.
pub(super) fn marks(observed: &Observed, inventory: &Inventory) -> Vec<(NodeId, u64)> {
    if observed.sightings.is_empty() && observed.surveys.is_empty() {
        return Vec::new();
    }
    observed
        .machines(inventory)
        .iter()
        .filter_map(|machine| Some((machine.node?.id(), mark_of(machine))))
        .collect()
}

pub(super) fn mark_of(machine: &Machine<'_>) -> u64 {
    let times: Vec<u64> = machine.surveys.iter().map(|survey| survey.unix_ms).collect();
    let asked =
        machine.sightings.first().map(|one| (one.firmware.map(|firmware| firmware as u8), &one.vendor_class));
    BuildHasherDefault::<DefaultHasher>::default().hash_one((
        times,
        asked,
        machine.macs(),
        machine.switch_ports(),
    ))
}

/// All of them in brief, or in whole the one that is `called` so.
pub(super) fn unknown(shared: &Shared, called: Option<&str>) -> Result<Vec<UnknownMachine>, Error> {
    let (observed, intent) = (shared.observed()?, shared.snapshot()?.intent);
    let machines = observed.machines(&intent.inventory);
    let mut unknown: Vec<_> = machines.iter().zip(fits(&machines, &intent.inventory)).collect();
    unknown
        .retain(|(machine, _)| machine.node.is_none() && called.is_none_or(|text| machine.is_called(text)));
    unknown.sort_by_cached_key(|(machine, _)| (machine.kind(), Position::of(machine)));
    let view = |(machine, fit): (&Machine<'_>, Fit<'_>)| {
        let (outline, first) = (Outline::of(machine), machine.sightings.first());
        let hardware = if called.is_some() { outline.whole(shared) } else { outline.brief(shared) }?;
        let (state, node) =
            match (fit, machine.booting_mac().and_then(|mac| shared.hardware.probes.lock().stage(mac))) {
                (Fit::Replaces(node), _) => (MachineState::Replacement, Some(node)),
                (Fit::Doubtful(node, _), _) => (MachineState::Doubtful, Some(node)),
                (fit, Some(Stage::Booting)) => (MachineState::Probing, fit.node()),
                (Fit::Declared(node), _) => (MachineState::Declared, Some(node)),
                (_, Some(Stage::Waiting)) => (MachineState::Waiting, None),
                _ if machine.is_probed() => (MachineState::Probed, None),
                _ => (MachineState::Seen, None),
            };
        Ok(UnknownMachine {
            id: machine.key(),
            kind: machine.kind(),
            firmware: first.and_then(|one| one.firmware),
            ip: first.and_then(|one| one.address),
            vendor_class: first.and_then(|one| one.vendor_class.clone()),
            hostname: first.and_then(|one| one.hostname.clone()),
            bmc_mac: machine.bmc_mac(),
            state,
            node: node.map(|node| node.to_name()),
            last_seen_unix_ms: hardware.sources.last().map_or(0, |source| source.unix_ms),
            hardware,
        })
    };
    unknown.into_iter().map(view).collect()
}

pub(super) fn findings(shared: &Shared) -> Result<Vec<Finding>, Error> {
    let (observed, intent) = (shared.observed()?, shared.snapshot()?.intent);
    let mut latest = shared.history.latest(intent.inventory.nodes().map(|node| Subject::Node(node.id().0)));
    latest.retain(|_, entry| !matches!(entry.event, rackboot_netboot::event::Event::Enrolled(_)));
    Ok(hardware::check(&observed, &intent.inventory, |id| latest.contains_key(&Subject::Node(id.0))))
}
