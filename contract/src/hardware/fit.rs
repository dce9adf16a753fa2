//! Which node an unknown machine is meant to be, and the enrolments that follow with no operator.

use hashbrown::HashMap;

use super::machines::Sole;
use super::{Machine, MachineKind};
use crate::inventory::{Inventory, NodeRef, PortRef};
use crate::model::{Mac, Node, NodeId};

/// How many boards someone may try in one port.
const MAX_SPARES: usize = 3;

#[derive(Clone)]
pub enum Fit<'a> {
    /// It is a node already, or nothing points to one.
    None,
    /// A node, or its BMC, waits for it.
    Declared(NodeRef<'a>),
    /// It stands where a node, or its BMC, stood.
    Replaces(NodeRef<'a>),
    /// With the reason.
    Doubtful(NodeRef<'a>, String),
}

impl<'a> Fit<'a> {
    pub fn node(&self) -> Option<NodeRef<'a>> {
        match self {
            Self::Declared(node) | Self::Replaces(node) => Some(*node),
            Self::None | Self::Doubtful(..) => None,
        }
    }

    fn of(port: PortRef<'a>) -> Self {
        if port.mac().is_none() { Self::Declared(port.node()) } else { Self::Replaces(port.node()) }
    }
}

/// Values are positions in the inventory.
struct Places<'a> {
    inventory: &'a Inventory,
    serials: Sole<String, usize>,
    /// By whether it is a BMC's. A port that waits for its machine comes before one that has had it.
    awaited: Sole<(bool, &'a str), usize>,
    taken: Sole<(bool, &'a str), usize>,
    /// The only machine with each serial number, by its position.
    serial_owners: Sole<String, usize>,
}

impl<'a> Places<'a> {
    fn new(machines: &[Machine<'a>], inventory: &'a Inventory) -> Self {
        let declared = |has_mac: bool| {
            let ports = inventory
                .nodes()
                .flat_map(NodeRef::ports)
                .filter(move |port| port.mac().is_some() == has_mac);
            ports.filter_map(|port| Some(((port.is_bmc(), port.switch_port()?), port.node().position())))
        };
        let seen =
            machines.iter().filter_map(|machine| Some((machine.node?.position(), machine.switch_ports())));
        let seen =
            seen.flat_map(|(node, ports)| ports.into_iter().map(move |port| ((false, port.as_str()), node)));
        let serials = machines.iter().enumerate().flat_map(|(position, machine)| {
            machine.serials().into_iter().map(move |serial| (serial.to_lowercase(), position))
        });
        Self {
            inventory,
            serials: inventory
                .nodes()
                .filter_map(|node| Some((node.serial()?.to_lowercase(), node.position())))
                .collect(),
            awaited: declared(false).collect(),
            taken: declared(true).chain(seen).collect(),
            serial_owners: serials.collect(),
        }
    }

    fn at_ports(&self, machine: &Machine<'a>, is_bmc: bool) -> Vec<NodeRef<'a>> {
        let find = |places: &Sole<(bool, &'a str), usize>| {
            let ports = machine.switch_ports().into_iter();
            let mut nodes: Vec<usize> =
                ports.filter_map(|port| places.get(&(is_bmc, port.as_str()))).collect();
            nodes.dedup();
            nodes
        };
        let nodes =
            Some(find(&self.awaited)).filter(|nodes| !nodes.is_empty()).unwrap_or_else(|| find(&self.taken));
        nodes.into_iter().map(|position| self.inventory.at(position)).collect()
    }

    /// A serial number decides before a BMC does, and that before a switch port.
    fn of_server(&self, machine: &Machine<'a>) -> Fit<'a> {
        let serials: Vec<String> = machine.serials().into_iter().map(str::to_lowercase).collect();
        let by_serial =
            serials.iter().find_map(|serial| Some((serial, self.inventory.at(self.serials.get(serial)?))));
        let own = |node: NodeRef<'a>| node.host_port().map_or(Fit::None, Fit::of);
        let at_ports = self.at_ports(machine, false);
        match (by_serial, machine.managed_as.or(at_ports.first().copied())) {
            (Some((serial, node)), _) if self.serial_owners.get(serial).is_some() => own(node),
            // Twins in one chassis share a serial number, and their ports tell them apart.
            (Some((_, node)), None) => {
                Fit::Doubtful(node, "another machine has the same serial number".into())
            }
            (_, None) => Fit::None,
            (_, Some(node)) if machine.managed_as.is_none() && at_ports.len() > 1 => {
                Fit::Doubtful(node, format!("it is also plugged into the port of {}", at_ports[1].name()))
            }
            (_, Some(node)) => match (own(node), node.serial()) {
                (Fit::Declared(_), Some(wanted))
                    if !serials.is_empty() && !serials.contains(&wanted.to_lowercase()) =>
                {
                    Fit::Doubtful(node, format!("its serial number is not {wanted}"))
                }
                (fit, _) => fit,
            },
        }
    }

    /// A BMC may share its host's cable. There it must show itself to be one.
    fn of_bmc(&self, machine: &Machine<'a>) -> Fit<'a> {
        let beside_host = || {
            let node = self.at_ports(machine, false).pop().filter(|_| machine.kind() == MachineKind::Bmc)?;
            node.bmc()
                .map_or(Some(Fit::Declared(node)), |bmc| bmc.switch_port().is_none().then(|| Fit::of(bmc)))
        };
        self.at_ports(machine, true)
            .pop()
            .and_then(NodeRef::bmc)
            .map(Fit::of)
            .or_else(beside_host)
            .unwrap_or(Fit::None)
    }
}

/// One for each machine. Where several would fit one place, none does, so the order of their arrival decides nothing.
pub fn fits<'a>(machines: &[Machine<'a>], inventory: &'a Inventory) -> Vec<Fit<'a>> {
    let places = Places::new(machines, inventory);
    let is_server = |machine: &Machine<'_>| machine.kind() == MachineKind::Server;
    let fit_of = |machine: &Machine<'a>| match machine.node {
        Some(_) => Fit::None,
        None if is_server(machine) => places.of_server(machine),
        None => places.of_bmc(machine),
    };
    let mut fits: Vec<Fit<'a>> = machines.iter().map(fit_of).collect();
    let mut rivals = HashMap::<(NodeId, bool), usize>::new();
    for (machine, node) in
        machines.iter().zip(&fits).filter_map(|(machine, fit)| Some((machine, fit.node()?)))
    {
        *rivals.entry((node.id(), is_server(machine))).or_default() += 1;
    }
    for (machine, fit) in machines.iter().zip(&mut fits) {
        match (&*fit, fit.node().map(|node| rivals[&(node.id(), is_server(machine))])) {
            (Fit::Declared(node), Some(count @ 2..)) => {
                *fit = Fit::Doubtful(*node, format!("{count} machines fit its place"));
            }
            (Fit::Replaces(node), Some(count @ 2..=MAX_SPARES)) => {
                *fit = Fit::Doubtful(*node, format!("{count} machines were seen in its place"));
            }
            // Such a port is a relay's whole network.
            (_, Some(2..)) => *fit = Fit::None,
            _ => {}
        }
    }
    fits
}

/// The declared nodes that can be given a MAC address now. One that `is_probing` is left to finish that.
pub fn enrolments(
    machines: &[Machine<'_>],
    inventory: &Inventory,
    is_probing: impl Fn(Mac) -> bool,
) -> Vec<(NodeId, Node)> {
    let mut enrolled = HashMap::<NodeId, Node>::new();
    let is_free = |mac: &Mac| inventory.by_mac(*mac).is_none();
    for (machine, fit) in machines.iter().zip(fits(machines, inventory)) {
        let (node, host, bmc) = match (fit, machine.node) {
            (Fit::Declared(node), _) if machine.kind() == MachineKind::Server => {
                let Some(mac) = machine.booting_mac().filter(|&mac| !is_probing(mac)) else { continue };
                (node, Some(mac), machine.bmc)
            }
            (Fit::Declared(node), _) => (node, None, machine.sightings.first().copied()),
            (_, Some(node)) => (node, None, machine.bmc),
            _ => continue,
        };
        // One on a fixed address needs no reservation, and stays the BMC that the operator declared.
        let bmc = bmc.filter(|bmc| bmc.uses_dhcp && node.bmc().is_some_and(|own| own.mac().is_none()));
        let (host, bmc) = (host.filter(is_free), bmc.and_then(|bmc| bmc.mac).filter(is_free));
        if host.is_some() || bmc.is_some() {
            let record = enrolled.entry(node.id()).or_insert_with(|| node.to_node());
            if host.is_some() {
                record.interfaces[0].mac = host;
            }
            if let Some(own) = record.bmc.as_mut().filter(|_| bmc.is_some()) {
                (own.mac, own.unapproved) = (bmc, true);
            }
        }
    }
    let mut enrolled = Vec::from_iter(enrolled);
    enrolled.sort_by_key(|(id, _)| *id);
    enrolled
}
