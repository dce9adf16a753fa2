//! Merging sightings and surveys into machines.
//!
//! A mark joins two records only if no other survey of the same source has it. A serial number never joins any:
//! machines do share them, and until the second one is seen that cannot be known.

use hashbrown::HashMap;

use super::survey::comparable_uuid;
use super::{MachineKind, Origin, Sighting, Survey};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Mac, NodeId, SwitchPort};

/// All that is stored, but for the facts themselves.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub sightings: Vec<Sighting>,
    pub surveys: Vec<Survey>,
}

#[derive(Default)]
pub struct Machine<'a> {
    pub sightings: Vec<&'a Sighting>,
    /// Oldest first.
    pub surveys: Vec<&'a Survey>,
    /// Its BMC on the network, while that is no node's.
    pub bmc: Option<&'a Sighting>,
    pub node: Option<NodeRef<'a>>,
    /// The node whose BMC lists this machine and no other.
    pub managed_as: Option<NodeRef<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mark {
    Mac(Mac),
    Bmc(Mac),
    Uuid([u8; 16]),
}

fn marks_of(Survey { identity, .. }: &Survey) -> impl Iterator<Item = Mark> {
    let macs =
        identity.macs.iter().copied().map(Mark::Mac).chain(identity.bmc_macs.iter().copied().map(Mark::Bmc));
    macs.chain(identity.uuid.as_deref().and_then(comparable_uuid).map(Mark::Uuid))
}

/// Who has each key, if only one does.
pub(super) struct Sole<K, V>(HashMap<K, Option<V>>);

impl<K: std::hash::Hash + Eq, V: PartialEq + Copy> FromIterator<(K, V)> for Sole<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut owners = HashMap::new();
        for (key, value) in pairs {
            let owner = owners.entry(key).or_insert(Some(value));
            *owner = owner.filter(|owner| *owner == value);
        }
        Self(owners)
    }
}

impl<K: std::hash::Hash + Eq, V: Copy> Sole<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        *self.0.get(key)?
    }
}

struct Merger<'a> {
    inventory: &'a Inventory,
    surveys: Vec<&'a Survey>,
    /// By whether the source is a BMC. The values are positions among the surveys.
    owners: Sole<(bool, Mark), usize>,
}

impl<'a> Merger<'a> {
    /// The probe of the machine that a BMC's survey describes.
    fn probe_of(&self, position: usize) -> Option<usize> {
        let own = &self.surveys[position].identity;
        marks_of(self.surveys[position]).find_map(|mark| {
            let found = self.owners.get(&(true, mark)).and(self.owners.get(&(false, mark)))?;
            let other = &self.surveys[found].identity;
            let fits = match mark {
                Mark::Mac(_) => true,
                Mark::Bmc(_) => !own.contradicts(other),
                // Had the two lists an address in common, that would have joined them.
                Mark::Uuid(_) => {
                    !own.contradicts(other)
                        && (own.macs.is_empty() || other.macs.is_empty())
                        && (own.bmc_macs.is_empty() || other.bmc_macs.is_empty())
                }
            };
            fits.then_some(found)
        })
    }

    fn owner_of(&self, mark: Mark) -> Option<usize> {
        self.owners.get(&(false, mark)).or_else(|| self.owners.get(&(true, mark)))
    }

    fn host_at(&self, mac: Mac) -> Option<NodeRef<'a>> {
        self.inventory.by_mac(mac).filter(|port| !port.is_bmc()).map(|port| port.node())
    }

    fn node_of(&self, machine: &Machine<'a>) -> Option<NodeRef<'a>> {
        let listed = machine.surveys.iter().flat_map(|survey| &survey.identity.macs).copied();
        let own = listed.filter(|&mac| self.owner_of(Mark::Mac(mac)).is_some());
        let by_mac = machine.asking_macs().chain(own).find_map(|mac| self.host_at(mac));
        // A machine that asks to boot under another MAC has to be enrolled or approved first.
        by_mac.or(machine
            .managed_as
            .filter(|&node| machine.booting_mac().is_none() && !self.refutes(node, machine)))
    }

    /// Whether the node's probe shows it to be another machine than one that has none of its MAC addresses.
    fn refutes(&self, node: NodeRef<'a>, machine: &Machine<'a>) -> bool {
        let mut probes = node.ports().filter_map(|port| self.owners.get(&(false, Mark::Mac(port.mac()?))));
        probes.any(|probe| {
            let mut listed = machine.surveys.iter().map(|survey| &survey.identity);
            listed.any(|one| !one.macs.is_empty() && one.contradicts(&self.surveys[probe].identity))
        })
    }

    /// A node's BMC, a device, or something on a fixed address that a node has without a MAC.
    fn is_accounted_for(&self, sighting: &Sighting) -> bool {
        let by_address = || self.inventory.by_ip(sighting.address?).filter(|_| !sighting.uses_dhcp);
        match sighting.mac.and_then(|mac| self.inventory.by_mac(mac)) {
            Some(port) => port.is_bmc(),
            None => by_address().is_some_and(|port| port.mac().is_none() || sighting.mac.is_none()),
        }
    }
}

impl Observed {
    /// At most one machine is each node's.
    pub fn machines<'a>(&'a self, inventory: &'a Inventory) -> Vec<Machine<'a>> {
        let managers: HashMap<NodeId, NodeRef<'a>> =
            inventory.nodes().filter(|node| node.bmc().is_some()).map(|node| (node.id(), node)).collect();
        let manager_of = |survey: &Survey| match survey.origin {
            Origin::Redfish { node, .. } => Some(node),
            Origin::Probe(_) => None,
        };
        let mut surveys: Vec<&Survey> = self
            .surveys
            .iter()
            .filter(|one| manager_of(one).is_none_or(|id| managers.contains_key(&id)))
            .collect();
        surveys.sort_by_key(|survey| survey.origin.is_bmc());
        let numbered = || surveys.iter().copied().enumerate();
        let owners =
            numbered().flat_map(|(at, one)| marks_of(one).map(move |mark| ((one.origin.is_bmc(), mark), at)));
        let only_system: Sole<NodeId, usize> =
            numbered().filter_map(|(at, one)| Some((manager_of(one)?, at))).collect();
        let reporters: HashMap<Mac, usize> =
            numbered().filter_map(|(at, one)| Some((reporter_of(one)?, at))).collect();
        let merger = Merger { inventory, owners: owners.collect(), surveys: surveys.clone() };

        // For each survey, the position of its machine.
        let (mut machines, mut places) = (Vec::<Machine<'a>>::new(), Vec::<usize>::new());
        for (position, survey) in numbered() {
            let probed = survey
                .origin
                .is_bmc()
                .then(|| merger.probe_of(position))
                .flatten()
                .map(|probe| places[probe]);
            let place = probed.filter(|&place| machines[place].surveys.len() == 1).unwrap_or(machines.len());
            machines.resize_with(machines.len().max(place + 1), Machine::default);
            machines[place].surveys.push(survey);
            machines[place].managed_as =
                manager_of(survey).filter(|id| only_system.get(id).is_some()).map(|id| managers[&id]);
            places.push(place);
        }

        let uuid_of = |sighting: &Sighting| sighting.uuid.as_deref().and_then(comparable_uuid);
        let uuids: Sole<_, _> =
            self.sightings.iter().filter_map(|one| Some((uuid_of(one)?, one.mac))).collect();
        for sighting in self.sightings.iter().filter(|sighting| !merger.is_accounted_for(sighting)) {
            let by_mac = |mac| reporters.get(&mac).copied().or_else(|| merger.owner_of(Mark::Mac(mac)));
            let by_uuid = || {
                let uuid = uuid_of(sighting).filter(|uuid| uuids.get(uuid).is_some())?;
                merger.owner_of(Mark::Uuid(uuid)).filter(|&survey| surveys[survey].identity.macs.is_empty())
            };
            let as_bmc =
                sighting.mac.filter(|_| !sighting.boots).and_then(|mac| merger.owner_of(Mark::Bmc(mac)));
            match (sighting.mac.and_then(by_mac).or_else(by_uuid), as_bmc) {
                (Some(survey), _) => machines[places[survey]].sightings.push(sighting),
                (None, Some(survey)) => machines[places[survey]].bmc = Some(sighting),
                (None, None) => machines.push(Machine { sightings: vec![sighting], ..Machine::default() }),
            }
        }
        machines.iter_mut().for_each(|machine| machine.node = merger.node_of(machine));
        one_for_each_node(machines)
    }
}

fn reporter_of(survey: &Survey) -> Option<Mac> {
    if let Origin::Probe(mac) = survey.origin { Some(mac) } else { None }
}

fn one_for_each_node(mut machines: Vec<Machine<'_>>) -> Vec<Machine<'_>> {
    machines.sort_by_key(|machine| machine.node.map(NodeRef::position));
    machines.dedup_by(|later, first| {
        let is_same = first.node.zip(later.node).is_some_and(|(a, b)| a.id() == b.id());
        if is_same {
            first.sightings.append(&mut later.sightings);
            first.surveys.append(&mut later.surveys);
            (first.bmc, first.managed_as) = (first.bmc.or(later.bmc), first.managed_as.or(later.managed_as));
        }
        is_same
    });
    for machine in &mut machines {
        machine.surveys.sort_by_key(|survey| survey.unix_ms);
        machine.sightings.sort_by_key(|sighting| (!sighting.boots, sighting.mac));
    }
    machines
}

impl<'a> Machine<'a> {
    /// Those that were heard from, the ones that boot first.
    fn asking_macs(&self) -> impl Iterator<Item = Mac> {
        let reporters = self.surveys.iter().rev().filter_map(|survey| reporter_of(survey));
        reporters.chain(self.sightings.iter().filter_map(|sighting| sighting.mac))
    }

    /// The interface that ran the probe, or else one that asked to boot.
    pub fn booting_mac(&self) -> Option<Mac> {
        self.asking_macs().next().filter(|_| self.is_probed() || self.sightings[0].boots)
    }

    /// Each once, and the one to boot from first.
    pub fn macs(&self) -> Vec<Mac> {
        let listed = self.surveys.iter().rev().flat_map(|survey| &survey.identity.macs).copied();
        distinct(self.asking_macs().chain(listed))
    }

    pub fn is_probed(&self) -> bool {
        self.surveys.iter().any(|survey| !survey.origin.is_bmc())
    }

    /// As operators name it.
    pub fn key(&self) -> String {
        let other = || {
            self.sightings
                .first()
                .map(|one| one.key())
                .or_else(|| Some(self.surveys.first()?.origin.to_string()))
        };
        self.macs().first().map(ToString::to_string).or_else(other).unwrap_or_default()
    }

    pub fn kind(&self) -> MachineKind {
        match self.sightings.first() {
            Some(sighting) if self.surveys.is_empty() => sighting.kind(),
            _ => MachineKind::Server,
        }
    }

    /// The newest first.
    pub fn serials(&self) -> Vec<&'a str> {
        distinct(self.surveys.iter().rev().flat_map(|survey| &survey.identity.serials).map(String::as_str))
    }

    /// The one that it boots through first, and LLDP's name for that before a relay's.
    pub fn switch_ports(&self) -> Vec<&'a SwitchPort> {
        let by_lldp = self
            .surveys
            .iter()
            .flat_map(|survey| &survey.identity.switch_ports)
            .map(|(port, mac)| (port, *mac));
        let by_relay = self.sightings.iter().filter_map(|one| Some((one.switch_port.as_ref()?, one.mac)));
        let (mut ports, own) = (by_lldp.chain(by_relay).collect::<Vec<_>>(), self.asking_macs().next());
        ports.sort_by_key(|(_, mac)| *mac != own);
        distinct(ports.into_iter().map(|(port, _)| port))
    }

    /// As its probe read it from the BMC.
    pub fn bmc_mac(&self) -> Option<Mac> {
        let mut probes = self.surveys.iter().rev().filter(|survey| !survey.origin.is_bmc());
        self.bmc
            .and_then(|bmc| bmc.mac)
            .or_else(|| probes.find_map(|survey| survey.identity.bmc_macs.first().copied()))
    }

    /// Likewise.
    pub fn bmc_ip(&self) -> Option<std::net::Ipv4Addr> {
        self.surveys
            .iter()
            .rev()
            .filter(|survey| !survey.origin.is_bmc())
            .find_map(|survey| survey.identity.bmc_ip)
    }

    /// The node whose BMC manages this machine, if that node is known to be another.
    pub fn wrongly_managed_as(&self) -> Option<NodeRef<'a>> {
        self.managed_as.filter(|manager| match self.node {
            Some(own) => own.id() != manager.id(),
            // With only a request to boot, it may be the node through another of its cards.
            None => {
                manager.boot_ports().next().is_some() && (self.is_probed() || self.booting_mac().is_none())
            }
        })
    }

    /// Whether `text` is one of its MAC addresses, its address, its serial number or its switch port.
    pub fn is_called(&self, text: &str) -> bool {
        let mut addresses = self.sightings.iter().filter_map(|sighting| sighting.address);
        text.parse().is_ok_and(|mac| self.macs().contains(&mac))
            || text.parse().is_ok_and(|address: std::net::Ipv4Addr| addresses.any(|own| own == address))
            || text.parse().is_ok_and(|port: SwitchPort| self.switch_ports().contains(&&port))
            || self.surveys.iter().any(|survey| survey.identity.has_serial(text))
            || self.key() == text
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut all, item| {
        if !all.contains(&item) {
            all.push(item);
        }
        all
    })
}
