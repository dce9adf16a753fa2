//! Making nodes of the machines that an operator approves.

use std::cmp::Ordering;
use std::net::Ipv4Addr;

use hashbrown::{HashMap, HashSet};
use ipnet::IpNet;

use super::machines::Sole;
use super::{Fit, Machine, MachineKind, Sighting, fits};
use crate::addressing::{Addressing, Misplaced};
use crate::api::{Admission, AdmittedMachine};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Bmc, Interface, Name, Node, NodeId, SwitchPort};
use crate::selector::{expand, natural_order};

#[derive(Default)]
pub struct Admissions {
    pub nodes: Vec<(NodeId, Node)>,
    pub machines: Vec<AdmittedMachine>,
    /// The nodes that get another board.
    pub replaced: Vec<NodeId>,
    pub notes: Vec<String>,
}

/// The positions of the machines that the request means.
fn chosen(
    request: &Admission,
    machines: &[Machine<'_>],
    fits: &[Fit<'_>],
    notes: &mut Vec<String>,
) -> Result<Vec<usize>, String> {
    let unknown = || (0..machines.len()).filter(|&at| machines[at].node.is_none());
    if !request.machines.is_empty() {
        let mut chosen = Vec::new();
        for text in &request.machines {
            let called = || unknown().filter(|&at| machines[at].is_called(text));
            let of_kind: Vec<usize> =
                called().filter(|&at| Some(machines[at].kind()) == request.kind).collect();
            match if of_kind.is_empty() { called().collect() } else { of_kind }[..] {
                [only] if chosen.contains(&only) => return Err(format!("{text} is named twice")),
                [only] => chosen.push(only),
                [_, _, ..] => {
                    return Err(format!("{text} fits several machines; name one by its MAC address"));
                }
                [] => {
                    let node = machines.iter().filter(|one| one.is_called(text)).find_map(|one| one.node);
                    return Err(node.map_or_else(
                        || format!("no unknown machine is {text:?}; see `rackboot discover list`"),
                        |node| format!("{text} is the node {} already", node.name()),
                    ));
                }
            }
        }
        return Ok(chosen);
    }
    let kind = request.kind.unwrap_or(MachineKind::Server);
    let (mut chosen, left): (Vec<usize>, Vec<usize>) = unknown()
        .filter(|&at| machines[at].kind() == kind)
        .partition(|&at| matches!(fits[at], Fit::None | Fit::Declared(_)));
    notes.extend(
        left.iter().map(|&at| format!("{} may replace a node, so approve it by itself", machines[at].key())),
    );
    // By where they sit, so that the order in which they came on decides nothing.
    chosen.sort_by_cached_key(|&at| Position::of(&machines[at]));
    if chosen.is_empty() {
        return Err(notes
            .pop()
            .unwrap_or(format!("there is no unknown {kind}; see `rackboot discover list`")));
    }
    Ok(chosen)
}

/// The switch port, the serial number and the MAC address. Those that lack one come last.
#[derive(PartialEq, Eq)]
pub struct Position([Option<String>; 2], String);

impl Position {
    pub fn of(machine: &Machine<'_>) -> Self {
        let port = machine.switch_ports().first().map(ToString::to_string);
        Self([port, machine.serials().first().map(ToString::to_string)], machine.key())
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        let compare = |(own, other): (&Option<String>, &Option<String>)| match (own, other) {
            (Some(own), Some(other)) => natural_order(own, other),
            _ => own.is_none().cmp(&other.is_none()),
        };
        self.0.iter().zip(&other.0).map(compare).find(|order| order.is_ne()).unwrap_or(self.1.cmp(&other.1))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Admitter<'a> {
    request: &'a Admission,
    inventory: &'a Inventory,
    addressing: &'a Addressing,
    /// Seen in use by a machine that has not asked for them, or given out here.
    used: HashSet<Ipv4Addr>,
    names: Option<std::vec::IntoIter<Name>>,
    ips: Counter<'a>,
    bmc_ips: Counter<'a>,
    /// The only machine that has reported each address for its BMC. A factory's default is many machines'.
    reported_bmc_ips: Sole<Ipv4Addr, usize>,
    /// How many machines of each kind were seen on each port.
    crowds: HashMap<(bool, &'a SwitchPort), usize>,
}

/// The addresses that a request counts up.
struct Counter<'a> {
    next: Option<Ipv4Addr>,
    /// With `--all`, whose addresses are passed over, so that the same command serves for latecomers.
    others: Option<&'a Inventory>,
}

impl Counter<'_> {
    /// Among many, a node that has an address keeps it, and takes none of these.
    fn take(&mut self, own: Option<Ipv4Addr>) -> Option<Ipv4Addr> {
        if own.is_some() && self.others.is_some() {
            return None;
        }
        let is_free = |&address: &Ipv4Addr| self.others.is_none_or(|nodes| nodes.by_ip(address).is_none());
        let address = (self.next?..=Ipv4Addr::BROADCAST).find(is_free)?;
        self.next = Some(Ipv4Addr::from_bits(address.to_bits().saturating_add(1)));
        Some(address)
    }
}

impl<'a> Admitter<'a> {
    fn name_for(&mut self, machine: &Machine<'_>, kind: MachineKind) -> Result<Name, String> {
        let Some(names) = &mut self.names else {
            let stem = if matches!(kind, MachineKind::Server | MachineKind::Bmc) { "node" } else { "device" };
            let own = format!("{stem}-{}", machine.key().replace(':', "").replace('.', "-"));
            return own.parse().map_err(|_| format!("give {} a name with --name", machine.key()));
        };
        names.next().ok_or("there are more machines than --name has unused names".into())
    }

    /// The first that is free after the highest reserved one in the machine's subnet, or else before it.
    fn free_address(&mut self, machine: &Machine<'_>) -> Result<Ipv4Addr, String> {
        let asked_in = machine.sightings.iter().find_map(|one| self.addressing.subnet_of(one.subnet?));
        let mut of_ipv4 = self.addressing.subnets.iter().filter(|subnet| subnet.net.addr().is_ipv4());
        let subnet = asked_in.or(of_ipv4.next().filter(|_| of_ipv4.next().is_none()));
        let Some(IpNet::V4(net)) = subnet.map(|subnet| subnet.net) else {
            return Err(format!("it is not known in which subnet {} is; give --ip", machine.key()));
        };
        let reserved = self.inventory.nodes().flat_map(NodeRef::ports).filter_map(|port| port.ip());
        let highest = reserved.filter(|address| net.contains(address)).max();
        let later = net.hosts().filter(|&address| Some(address) > highest);
        let is_free = |address: &Ipv4Addr| {
            !self.used.contains(address)
                && self.inventory.by_ip(*address).is_none()
                && self.addressing.place((*address).into()).is_ok()
        };
        let address = later
            .chain(net.hosts())
            .find(is_free)
            .ok_or(format!("{net} has no free address outside its pool"))?;
        self.used.insert(address);
        Ok(address)
    }

    /// One that several machines are on is a relay's whole network, and says nothing of where one sits.
    fn own_port(&self, machine: &Machine<'a>) -> Option<SwitchPort> {
        let is_server = machine.kind() == MachineKind::Server;
        machine.switch_ports().into_iter().find(|&port| self.crowds[&(is_server, port)] == 1).cloned()
    }

    fn fixed_address(&self, sighting: Option<&Sighting>) -> Option<Ipv4Addr> {
        sighting.filter(|one| !one.uses_dhcp)?.address
    }

    /// For a BMC on a network where nothing can be seen of it.
    fn reported_bmc_ip(&self, machine: &Machine<'_>) -> Option<Ipv4Addr> {
        machine.bmc_ip().filter(|&address| {
            matches!(self.addressing.place(address.into()), Err(Misplaced::NoSubnet))
                && self.reported_bmc_ips.get(&address).is_some()
                && self.inventory.by_ip(address).is_none()
        })
    }

    fn put_server(&mut self, machine: &Machine<'a>, node: &mut Node) -> Result<(), String> {
        let mac =
            *machine.macs().first().ok_or(format!("no MAC address of {} is known yet", machine.key()))?;
        if node.interfaces.is_empty() {
            node.interfaces.push(Interface::default());
        }
        let given = self.ips.take(node.interfaces[0].ip).or(node.interfaces[0].ip);
        let ip = given.or(self.fixed_address(machine.sightings.first().copied()));
        node.interfaces[0] = Interface {
            mac: Some(mac),
            ip: Some(ip.map_or_else(|| self.free_address(machine), Ok)?),
            ..node.interfaces[0].clone()
        };
        node.switch_port = node.switch_port.take().or(self.own_port(machine));
        if node
            .serial
            .as_ref()
            .is_some_and(|own| !machine.surveys.iter().any(|one| one.identity.has_serial(own)))
        {
            node.serial = machine.serials().first().map(ToString::to_string);
        }
        let bmc_mac = machine.bmc_mac().filter(|&mac| self.inventory.by_mac(mac).is_none());
        let bmc_ip = self.bmc_ips.take(node.bmc.as_ref().and_then(|own| own.ip));
        if bmc_mac.is_some() || bmc_ip.is_some() {
            let bmc = node.bmc.get_or_insert_default();
            bmc.ip = bmc_ip.or(bmc.ip).or(self.fixed_address(machine.bmc)).or(self.reported_bmc_ip(machine));
            (bmc.mac, bmc.unapproved) = (bmc_mac.or(bmc.mac), bmc.unapproved && bmc_mac.is_none());
        }
        Ok(())
    }

    fn put_bmc(&self, machine: &Machine<'a>, ip: Option<Ipv4Addr>, node: &mut Node) {
        let (sighting, bmc) = (machine.sightings.first().copied(), node.bmc.take().unwrap_or_default());
        node.bmc = Some(Bmc {
            mac: sighting.and_then(|one| one.mac),
            ip: ip.or(self.fixed_address(sighting)).or(bmc.ip),
            switch_port: bmc.switch_port.or(self.own_port(machine)),
            unapproved: false,
            name: bmc.name,
        });
    }

    fn put(&mut self, machine: &Machine<'a>, kind: MachineKind, node: &mut Node) -> Result<(), String> {
        match kind {
            MachineKind::Server => self.put_server(machine, node)?,
            MachineKind::Bmc => {
                let (is_new, own) = (node.interfaces.is_empty(), node.bmc.as_ref().and_then(|own| own.ip));
                if is_new {
                    let lack =
                        "a BMC becomes a node's: give that node's address with --ip, or name it with --as";
                    let ip = Some(self.ips.take(None).ok_or(lack)?);
                    node.interfaces.push(Interface { ip, ..Interface::default() });
                } else if self.request.ip.is_some() && !self.request.all {
                    return Err(format!(
                        "--ip is a new node's; give the BMC of {} its address with --bmc-ip",
                        node.name
                    ));
                }
                let ip = self.bmc_ips.take(own);
                self.put_bmc(machine, ip, node);
            }
            MachineKind::Switch | MachineKind::Other if node.interfaces.is_empty() => {
                let ip = self.ips.take(node.bmc.as_ref().and_then(|own| own.ip));
                self.put_bmc(machine, ip, node);
                if let Some(own) = node.bmc.as_mut().filter(|own| own.ip.is_none()) {
                    own.ip = Some(self.free_address(machine)?);
                }
            }
            _ => {
                return Err(format!(
                    "say with --kind whether {} is the server or the bmc of {}",
                    machine.key(),
                    node.name
                ));
            }
        }
        node.profile = self.request.profile.clone().or(node.profile.take());
        node.labels.extend(self.request.labels.clone());
        Ok(())
    }
}

fn unused_names(pattern: &str, inventory: &Inventory) -> Result<Vec<Name>, String> {
    let names =
        expand(pattern)?.into_iter().map(|name| name.parse::<Name>().map_err(|error| error.to_string()));
    let mut names = names.collect::<Result<Vec<Name>, String>>()?;
    names.retain(|name| inventory.by_name(name.as_bytes()).is_none());
    match names.is_empty() {
        true => Err(format!("{pattern} is taken; to make a machine that node, use --as")),
        false => Ok(names),
    }
}

/// New nodes count their ids up from `first_new_id`.
pub fn admit<'a>(
    request: &'a Admission,
    machines: &[Machine<'a>],
    inventory: &'a Inventory,
    addressing: &'a Addressing,
    first_new_id: NodeId,
) -> Result<Admissions, String> {
    if request.all != request.machines.is_empty() {
        return Err("name some machines, or give --all".into());
    }
    let (fits, mut done) = (fits(machines, inventory), Admissions::default());
    let chosen = chosen(request, machines, &fits, &mut done.notes)?;
    let named = request
        .node
        .as_ref()
        .map(|name| inventory.node(name).ok_or(format!("no node is named {name}")))
        .transpose()?;
    if named.is_some() && (chosen.len() > 1 || request.name.is_some()) {
        return Err("--as takes one machine, and no --name".into());
    }
    let sightings = machines.iter().flat_map(|machine| machine.sightings.iter().chain(&machine.bmc));
    let mut admitter = Admitter {
        request,
        inventory,
        addressing,
        used: sightings.filter_map(|sighting| sighting.address).collect(),
        names: request
            .name
            .as_deref()
            .map(|names| unused_names(names, inventory))
            .transpose()?
            .map(Vec::into_iter),
        ips: Counter { next: request.ip, others: request.all.then_some(inventory) },
        bmc_ips: Counter { next: request.bmc_ip, others: request.all.then_some(inventory) },
        reported_bmc_ips: machines
            .iter()
            .enumerate()
            .filter_map(|(at, one)| Some((one.bmc_ip()?, at)))
            .collect(),
        crowds: HashMap::new(),
    };
    for machine in machines {
        for port in machine.switch_ports() {
            *admitter.crowds.entry((machine.kind() == MachineKind::Server, port)).or_default() += 1;
        }
    }
    for (step, at) in (0..).zip(chosen) {
        let (machine, fit) = (&machines[at], &fits[at]);
        let is_renamed = request.name.is_some() && !request.all;
        if let (Fit::Doubtful(node, cause), None, false) = (fit, named, is_renamed) {
            let (key, name) = (machine.key(), node.name());
            return Err(format!(
                "{key} may be {name}, but {cause}; give --as {name}, or --name for a new node"
            ));
        }
        let before = named.or(fit.node().filter(|_| !is_renamed));
        let is_its_bmc = machine.kind() != MachineKind::Server
            && named.is_none()
            && before.is_some_and(|node| !node.is_device());
        let kind = request.kind.unwrap_or(if is_its_bmc { MachineKind::Bmc } else { machine.kind() });
        let id = before.map_or(NodeId(first_new_id.0.wrapping_add(step)), NodeRef::id);
        let earlier = done.nodes.iter().position(|(other, _)| before.is_some() && *other == id);
        let mut node = match (earlier, before) {
            (Some(earlier), _) => done.nodes.remove(earlier).1,
            (None, Some(before)) => before.to_node(),
            (None, None) => Node::named(admitter.name_for(machine, kind)?),
        };
        admitter.put(machine, kind, &mut node)?;
        let port =
            before.and_then(|node| if kind == MachineKind::Server { node.host_port() } else { node.bmc() });
        let replaces = port.and_then(|port| port.mac());
        if kind == MachineKind::Server && replaces.is_some() {
            done.replaced.push(id);
            // A board brings its own BMC. Unless its probe named that, only the port speaks for it.
            let is_its = |(other, fit): &(&Machine<'_>, &Fit<'_>)| {
                other.kind() == MachineKind::Bmc && fit.node().is_some_and(|node| node.id() == id)
            };
            if let Some((bmc, _)) =
                machines.iter().zip(&fits).find(is_its).filter(|_| machine.bmc_mac().is_none())
            {
                admitter.put_bmc(bmc, None, &mut node);
                node.bmc.iter_mut().for_each(|own| own.unapproved = true);
                let (key, name) = (bmc.key(), &node.name);
                done.notes.push(format!(
                    "{key} is taken for its new BMC; if so, use `rackboot bmc approve {name}`"
                ));
            }
        }
        done.machines.push(AdmittedMachine {
            machine: machine.key(),
            node: node.name.clone(),
            ip: node.interfaces.first().map_or(node.bmc.as_ref().and_then(|own| own.ip), |first| first.ip),
            bmc: node.bmc.clone().filter(|_| !node.interfaces.is_empty()),
            switch_port: machine.switch_ports().first().copied().cloned(),
            replaces,
        });
        done.nodes.push((id, node));
    }
    Ok(done)
}
