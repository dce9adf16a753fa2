//! SMD's components and interfaces as nodes and devices. What is dirty is left out one record at a time.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use hashbrown::{HashMap, HashSet};
use rackboot_contract::addressing::{Addressing, Misplaced};
use rackboot_contract::inventory::Inventory as Served;
use rackboot_contract::model::{Bmc, Interface, Mac, Node};
use rackboot_contract::sync::{Kind, SetAside};
use rackboot_netboot::config::OpenchamiConfig;

use super::lists::{Component, Group, Lists, Port, number_in};
use crate::xname::{Xname, interface_name};

/// One component in the scope.
pub(super) struct Entry<'a> {
    pub xname: &'a Xname,
    pub component: &'a Component,
    pub groups: &'a [String],
    pub node: Node,
    /// Why it cannot be used.
    pub fault: Option<String>,
}

/// An interface whose MAC can be read, with those of its addresses that can: one in a served subnet first.
struct Nic<'a> {
    mac: Mac,
    addresses: Vec<(IpAddr, Option<&'a str>)>,
}

pub(super) struct Inventory<'a> {
    config: &'a OpenchamiConfig,
    addressing: &'a Addressing,
    /// Those in the scope, and all BMCs.
    components: BTreeMap<Xname, &'a Component>,
    in_scope: HashSet<Xname>,
    nics: HashMap<Xname, Vec<Nic<'a>>>,
    /// The first thing that was wrong with a component's interfaces.
    faults: HashMap<Xname, String>,
    groups: HashMap<Xname, Vec<String>>,
    partitions: HashMap<Xname, Vec<String>>,
    dirt: Vec<SetAside>,
}

pub(super) fn dirt(name: String, reason: String) -> SetAside {
    SetAside {
        kind: Kind::Record,
        name: format!("{name:.80}"),
        reason: format!("{reason:.300}"),
        has_earlier: false,
    }
}

fn memberships(groups: &[Group]) -> HashMap<Xname, Vec<String>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for group in groups {
        for member in group.members.ids.iter().filter_map(|id| Xname::parse(id)) {
            all.entry(member).or_default().push(format!("{}{}", group.label, group.name));
        }
    }
    all
}

impl<'a> Inventory<'a> {
    /// Fails if the scope does not exist, which is not the same as being empty.
    pub fn new(
        lists: &'a Lists,
        config: &'a OpenchamiConfig,
        addressing: &'a Addressing,
    ) -> Result<Self, String> {
        let (groups, partitions) = (memberships(&lists.groups), memberships(&lists.partitions));
        let scopes = [
            ("group", &config.group, &lists.groups, &groups),
            ("partition", &config.partition, &lists.partitions, &partitions),
        ];
        let scope = scopes.into_iter().find_map(|(kind, name, list, members)| {
            Some((kind, name.as_ref()?.to_lowercase(), list, members))
        });
        if let Some((kind, name, ..)) = scope
            .as_ref()
            .filter(|(_, name, list, _)| list.iter().all(|one| one.label != *name && one.name != *name))
        {
            return Err(format!("SMD has no {kind} {name}"));
        }
        let prefix = config
            .xname_prefix
            .as_deref()
            .map(|prefix| Xname::parse(prefix).ok_or("xname_prefix is no xname"))
            .transpose()?;
        let is_in_scope = |xname: &&Xname| {
            prefix.as_ref().is_none_or(|prefix| xname.is_within(prefix))
                && scope.as_ref().is_none_or(|(_, name, _, members)| {
                    members.get(*xname).is_some_and(|own| own.contains(name))
                })
        };
        let components: BTreeMap<_, _> =
            lists.components.iter().filter_map(|one| Some((Xname::parse(&one.id)?, one))).collect();
        let in_scope = components.keys().filter(is_in_scope).cloned().collect();
        let nameless = lists.components.iter().filter(|one| Xname::parse(&one.id).is_none());
        let dirt =
            nameless.map(|one| dirt(format!("component {}", one.id), "that is no xname".into())).collect();
        let mut inventory = Self {
            config,
            addressing,
            components,
            in_scope,
            nics: HashMap::new(),
            faults: HashMap::new(),
            groups,
            partitions,
            dirt,
        };
        let bmcs: HashSet<Xname> =
            inventory.in_scope.iter().filter(|xname| xname.is_node()).map(Xname::bmc).collect();
        lists.interfaces.iter().for_each(|port| inventory.add(port, &bmcs));
        for nics in inventory.nics.values_mut() {
            nics.sort_by_key(|nic| {
                (nic.addresses.first().map_or(3, |(ip, _)| rank(*ip, addressing)), nic.mac)
            });
        }
        Ok(inventory)
    }

    fn add(&mut self, port: &'a Port, bmcs: &HashSet<Xname>) {
        let name = format!("interface {}", port.mac);
        let parsed = port
            .addresses
            .iter()
            .filter_map(|one| Some((one.ip.trim().parse().ok()?, one.network.as_deref())));
        let mut addresses: Vec<(IpAddr, _)> = parsed.collect();
        addresses.sort_by_key(|(ip, _)| rank(*ip, self.addressing));
        let Some(owner) = Xname::parse(&port.component).filter(|owner| self.components.contains_key(owner))
        else {
            // Under a narrower scope, only one with an address of ours is likely to be ours.
            if self.in_scope.len() == self.components.len()
                || addresses.iter().any(|(ip, _)| rank(*ip, self.addressing) == 0)
            {
                self.dirt
                    .push(dirt(name, format!("it is an orphan: SMD has no component {:?}", port.component)));
            }
            return;
        };
        if !self.in_scope.contains(&owner) && !bmcs.contains(&owner) {
            return;
        }
        let unreadable = port
            .addresses
            .iter()
            .filter(|one| !one.ip.is_empty() && one.ip.trim().parse::<IpAddr>().is_err());
        let mac = port.mac.parse::<Mac>();
        let causes = unreadable
            .map(|one| format!("{:?} is not an IP address", one.ip))
            .chain(mac.as_ref().err().map(ToString::to_string));
        for cause in causes {
            self.faults.entry(owner.clone()).or_insert_with(|| cause.clone());
            self.dirt.push(dirt(format!("{name} of {}", &*owner), cause));
        }
        self.nics.entry(owner).or_default().extend(mac.ok().map(|mac| Nic { mac, addresses }));
    }

    fn nics_of(&self, xname: &Xname) -> &[Nic<'a>] {
        self.nics.get(xname).map_or(&[], Vec::as_slice)
    }

    /// Who is served each address that SMD still lists for it.
    fn incumbents(&self, served: &Served) -> HashMap<IpAddr, &Xname> {
        let listed = self.nics.iter().flat_map(|(xname, nics)| nics.iter().map(move |nic| (xname, nic)));
        let addresses =
            listed.flat_map(|(xname, nic)| nic.addresses.iter().map(move |(ip, _)| (*ip, xname, nic.mac)));
        let kept = addresses.filter(|(address, xname, mac)| {
            served.by_ip(*address).is_some_and(|port| {
                port.mac().map_or(port.node().label("xname") == Some(xname), |own| own == *mac)
            })
        });
        kept.map(|(address, xname, _)| (address, xname)).collect()
    }

    /// In order of xname, and then what was left out.
    pub fn entries(&self, served: &Served) -> (Vec<Entry<'_>>, Vec<SetAside>) {
        let scoped = || self.components.iter().filter(|(xname, _)| self.in_scope.contains(*xname));
        // A node's first address is left to the merge, which knows who had it before. Any other gives way here.
        let firsts = scoped()
            .filter(|(xname, _)| xname.is_node())
            .filter_map(|(xname, _)| Some((self.nics_of(xname).first()?.addresses.first()?.0, xname)));
        let incumbents = self.incumbents(served);
        let firsts = firsts.filter(|(address, xname)| incumbents.get(address).is_none_or(|own| own == xname));
        let holders = firsts.collect();
        let mut claims = Claims { holders, incumbents, addressing: self.addressing, dirt: self.dirt.clone() };
        let listed: HashSet<IpAddr> =
            self.nics.values().flatten().flat_map(|nic| &nic.addresses).map(|(ip, _)| *ip).collect();
        let (mut entries, mut attached) = (Vec::new(), HashSet::new());
        let (nodes, others): (Vec<_>, Vec<_>) = scoped().partition(|(xname, _)| xname.is_node());
        for (xname, component) in nodes {
            if self.nics_of(xname).is_empty() && component.state == "Empty" {
                continue;
            }
            let mut entry = self.entry(xname, component);
            entry.node.interfaces = claims.interfaces(xname, self.nics_of(xname));
            if let Some((bmc, _)) =
                self.components.get_key_value(&xname.bmc()).filter(|(bmc, _)| attached.insert(*bmc))
            {
                entry.node.bmc =
                    claims.bmc(bmc, self.nics_of(bmc)).map(|found| Bmc { name: Some(bmc.name()), ..found });
            }
            if entry.node.interfaces.iter().all(|interface| interface.ip.is_none()) {
                let lack = entry.node.interfaces.is_empty().then(|| "SMD has no interface for it".to_owned());
                entry.fault = self.faults.get(xname).cloned().or(lack);
            }
            // A slip in a record must not cost the node an address, unless SMD has given that to another.
            let before =
                served.by_name(xname.as_bytes()).into_iter().flat_map(|port| port.node().boot_ports());
            if before.filter_map(|port| port.ip()).any(|ip| !listed.contains(&IpAddr::V4(ip))) {
                let has_none = entry.node.interfaces.iter().all(|interface| interface.ip.is_none());
                let lack = has_none.then(|| "SMD has no address for it".to_owned());
                entry.fault = entry.fault.or(self.faults.get(xname).cloned()).or(lack);
            }
            entries.push(entry);
        }
        for (xname, component) in others.into_iter().filter(|(xname, _)| !attached.contains(xname)) {
            if let Some(bmc) = claims.bmc(xname, self.nics_of(xname)) {
                let mut entry = self.entry(xname, component);
                entry.node.bmc = Some(bmc);
                entries.push(entry);
            }
        }
        (entries, claims.dirt)
    }

    fn entry<'s>(&'s self, xname: &'s Xname, component: &'s Component) -> Entry<'s> {
        let nid = number_in(&component.nid).filter(|_| xname.is_node());
        let name = self
            .config
            .name_pattern
            .name(xname, nid)
            .filter(|_| xname.is_node())
            .unwrap_or_else(|| xname.name());
        let groups = self.groups.get(xname).map_or(&[][..], Vec::as_slice);
        let more = [
            ("nid", nid.map(|nid| nid.to_string())),
            ("role", component.role.clone()),
            ("subrole", component.subrole.clone()),
            ("arch", component.arch.clone()),
            ("class", component.class.clone()),
            ("partition", self.partitions.get(xname).and_then(|own| own.iter().min().cloned())),
        ];
        let aliases = Vec::from_iter(Some(xname.name()).filter(|alias| *alias != name));
        Entry {
            xname,
            component,
            groups,
            node: Node { aliases, labels: xname.labels(more, groups), ..Node::named(name) },
            fault: None,
        }
    }
}

/// An address that a node can boot with comes first, then any other of IPv4.
fn rank(address: IpAddr, addressing: &Addressing) -> u8 {
    match address {
        IpAddr::V4(address) => u8::from(addressing.subnet_of(address).is_none()),
        IpAddr::V6(address) => 2 + u8::from(addressing.subnet_of(address).is_none()),
    }
}

/// Who has each address so far.
struct Claims<'a> {
    holders: HashMap<IpAddr, &'a Xname>,
    incumbents: HashMap<IpAddr, &'a Xname>,
    addressing: &'a Addressing,
    dirt: Vec<SetAside>,
}

impl<'a> Claims<'a> {
    fn take(&mut self, owner: &'a Xname, address: IpAddr) -> bool {
        let misplaced = self.addressing.place(address).err();
        let incumbent = self.incumbents.get(&address).filter(|&&incumbent| incumbent != owner);
        let cause = match (incumbent.or(self.holders.get(&address)), misplaced) {
            (Some(holder), _) => format!("it is also used by {}", &***holder),
            (_, Some(cause)) if cause != Misplaced::NoSubnet => format!("it {cause}"),
            _ => return self.holders.insert(address, owner).is_none(),
        };
        self.dirt.push(dirt(format!("address {address} of {}", &**owner), cause));
        false
    }

    fn interfaces(&mut self, owner: &'a Xname, nics: &[Nic<'_>]) -> Vec<Interface> {
        let mut all = Vec::new();
        for Nic { mac, addresses } in nics {
            let (first, network) = (all.len(), addresses.first().and_then(|(_, network)| *network));
            all.push(Interface {
                name: interface_name(network, &all),
                mac: Some(*mac),
                ..Interface::default()
            });
            for (position, &(address, network)) in addresses.iter().enumerate() {
                if (first, position) == (0, 0) || self.take(owner, address) {
                    crate::xname::add_address(&mut all, first, address, network);
                }
            }
        }
        all
    }

    fn bmc(&mut self, owner: &'a Xname, nics: &[Nic<'_>]) -> Option<Bmc> {
        let nic = nics.first()?;
        let ip: Option<Ipv4Addr> = nic
            .addresses
            .iter()
            .find_map(|(address, _)| if let IpAddr::V4(ip) = address { Some(*ip) } else { None });
        Some(Bmc { mac: Some(nic.mac), ip: ip.filter(|&ip| self.take(owner, ip.into())), ..Bmc::default() })
    }
}
