//! The checks that need the whole result of an edit.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Changes, Context, NextBoots, Problem, Report};
use crate::addressing::{Addressing, Misplaced};
use crate::features::{Definitions, Group};
use crate::intent::{Intent, LiveProfile};
use crate::inventory::{Collision, NodeRef, PortRef};
use crate::model::{Name, OWN_DISK};
use crate::selector::fold;
use crate::sync::Kind;
use crate::template::Checker;

impl From<Collision> for Problem {
    fn from(Collision { what, earlier, later }: Collision) -> Self {
        if earlier == later && what != format!("name {later}") {
            return Self::of_node(later, format!("{what} is given twice"));
        }
        Self {
            other_node: Some(earlier.clone()),
            ..Self::of_node(later, format!("{what} is also used by {earlier}"))
        }
    }
}

impl Problem {
    fn involving<const N: usize>(self, profiles: [&LiveProfile; N]) -> Self {
        Self { profiles: profiles.map(|live| live.revision.profile.name.clone()).into(), ..self }
    }
}

/// Checks only what the edit touches, so that a fault elsewhere never blocks an urgent change.
pub(super) fn outcome(
    current: &Intent,
    next: &Intent,
    changes: &Changes,
    context: Context<'_>,
    problems: &mut Vec<Problem>,
    report: &mut Report,
) {
    let (mut checker, mut broken) = (Checker::default(), Vec::new());
    for live in next.live_profiles().iter().filter(|live| changes.profiles.contains_key(live.name())) {
        // Without the mark, its selector would wipe disks.
        let is_unmarked = !live.revision.profile.install
            && current.live_profile(live.name()).is_some_and(|old| old.revision.profile.install);
        let unmarking = || {
            format!("profile {}: an installer stays one; keep `install`, or use another name", live.name())
        };
        if let Some(message) = is_unmarked.then(unmarking).or_else(|| checker.own_fault(live)) {
            problems.push(Problem::general(message).involving([live]));
            broken.push(live.name());
        }
    }

    check_references(next, changes, problems);
    let first_written = next.inventory.len() - changes.nodes.len();
    let first_affected =
        if changes.profiles.is_empty() && changes.definitions.is_empty() { first_written } else { 0 };
    let (mut unserved, mut still_armed) = (Vec::new(), Vec::new());
    let mut next_boots: BTreeMap<Option<(&Name, u32)>, Vec<Name>> = BTreeMap::new();
    for node in next.inventory.nodes().skip(first_affected) {
        let mut refuse = |message: String| problems.push(Problem::of_node(node.to_name(), message));
        let is_written = node.position() >= first_written;
        let before = current.inventory.node(node.name());
        if is_written {
            check_addresses(node, before, context, &mut refuse, &mut unserved);
        }
        let resolution = next.wanted(node);
        let boot_changes = resolution.target() != before.and_then(|before| current.wanted(before).target());
        let armed = before
            .and_then(|before| current.resolve(before).armed())
            .and_then(|live| next.live_profile(live.name()));
        if boot_changes && armed.is_some() {
            still_armed.push(node.name());
        } else if boot_changes {
            next_boots.entry(resolution.target()).or_default().push(node.to_name());
        }
        let assigned_before =
            || before.and_then(|before| current.wanted(before).assigned()).map(|live| live.revision.target());
        let assigned = resolution
            .assigned()
            .filter(|live| is_written || Some(live.revision.target()) != assigned_before());
        if let Err(problem) = check_profile(node, before, current, next) {
            problems.push(problem);
        } else if let Some((live, message)) = assigned
            .into_iter()
            .chain(armed)
            .filter(|live| !broken.contains(&live.name()))
            .find_map(|live| Some((live, checker.fault(live, node, context.addressing)?)))
        {
            problems.push(Problem::of_node(node.to_name(), message).involving([live]));
        }
    }

    let next_boots = next_boots.into_iter().map(|(target, nodes)| NextBoots {
        profile: target.map(|(name, _)| name.clone()),
        revision: target.map(|(_, revision)| revision),
        nodes,
    });
    report.next_boots = next_boots.collect();
    if !still_armed.is_empty() {
        report.notes.push(format!(
            "{} is still armed, and boots its installer first; see `rackboot node install --cancel`",
            fold(still_armed)
        ));
    }
    for (is_bmc, address) in [(true, "the BMC address"), (false, "a further address")] {
        let nodes =
            fold(unserved.iter().filter(|port| port.is_bmc() == is_bmc).map(|port| port.node().name()));
        if !nodes.is_empty() {
            report.notes.push(format!(
                "{address} of {nodes} is in no served subnet: it gets a DNS name, but no DHCP"
            ));
        }
    }
}

/// Each group that a selector names must exist.
fn check_references(next: &Intent, changes: &Changes, problems: &mut Vec<Problem>) {
    let definitions = &next.inventory.definitions;
    let is_written = |name: &Name| changes.definitions.contains_key(&(Kind::Group, name.clone()));
    let of_groups = |message: String, names: &[&Name]| Problem {
        definitions: names.iter().map(|&name| (Kind::Group, name.clone())).collect(),
        ..Problem::general(message)
    };
    for live in next.live_profiles() {
        match live.revision.profile.select.as_ref().and_then(|select| definitions.unknown_group(select)) {
            Some(group) if is_written(group) => {
                problems.push(of_groups(format!("profile {} selects group {group}", live.name()), &[group]))
            }
            Some(group) if changes.profiles.contains_key(live.name()) => problems.push(
                Problem::general(format!("profile {}: there is no group {group}", live.name()))
                    .involving([live]),
            ),
            _ => {}
        }
    }
    for Group { name, select, .. } in definitions.groups().filter(|_| !changes.definitions.is_empty()) {
        match select.as_ref().and_then(|select| definitions.unknown_group(select)) {
            Some(group) if is_written(group) => {
                problems.push(of_groups(format!("group {name} selects group {group}"), &[group]))
            }
            Some(group) if is_written(name) => {
                problems.push(of_groups(format!("group {name}: there is no group {group}"), &[name]))
            }
            _ if definitions.group(name).is_none() => {
                let written = || {
                    definitions
                        .groups()
                        .filter(|one| one.select.is_some())
                        .map(|one| &one.name)
                        .filter(|name| is_written(name))
                };
                // Unless one that is written is itself past the bound, any of them may have grown.
                let beyond: Vec<&Name> = written().filter(|name| definitions.group(name).is_none()).collect();
                let written = if beyond.is_empty() { written().collect() } else { beyond };
                problems.push(of_groups(
                    format!("group {name} would contain itself, or too many other groups"),
                    &written,
                ));
            }
            _ => {}
        }
    }
    if !changes.definitions.is_empty() && definitions.json_len() > Definitions::MAX_LEN {
        let message =
            format!("groups, rules and supplied facts can take at most {} MiB", Definitions::MAX_LEN >> 20);
        let written = changes.definitions.iter().filter(|(_, one)| one.is_some()).map(|(key, _)| key.clone());
        problems.push(Problem { definitions: written.collect(), ..Problem::general(message) });
    }
}

fn check_addresses<'a>(
    node: NodeRef<'a>,
    before: Option<NodeRef<'_>>,
    context: Context<'_>,
    refuse: &mut impl FnMut(String),
    unserved: &mut Vec<PortRef<'a>>,
) {
    for (port, address) in addresses_of(node) {
        // The networks may have changed since; that is for `status` to say, not for an edit of another field.
        let is_old = |(old, had): (PortRef<'_>, IpAddr)| (had, old.mac()) == (address, port.mac());
        if before.is_some_and(|before| addresses_of(before).any(is_old)) {
            continue;
        }
        if let Some(fault) = address_fault(port, address, context.addressing) {
            refuse(fault);
        } else if let Some(holder) =
            context.leases.get(&address).filter(|&&holder| Some(holder) != port.mac())
        {
            refuse(format!("address {address} is still leased to {holder}; see `rackboot lease list`"));
        } else if (port.is_bmc() || port.mac().is_some())
            && port.addresses().all(|own| context.addressing.subnet_of(own).is_none())
        {
            unserved.push(port);
        }
    }
}

fn addresses_of(node: NodeRef<'_>) -> impl Iterator<Item = (PortRef<'_>, IpAddr)> {
    node.ports().flat_map(|port| port.addresses().map(move |address| (port, address)))
}

fn address_fault(port: PortRef<'_>, address: IpAddr, addressing: &Addressing) -> Option<String> {
    let can_boot = || addressing.ways_to_boot(port.node()).next().is_some();
    let is_only_a_name =
        port.mac().is_none() && !(port.node().is_declared() && port.hostname() == port.node().name());
    match addressing.place(address).err()? {
        // BMCs and fabrics often have networks of their own, and an address without a MAC is only a DNS name.
        Misplaced::NoSubnet if port.is_bmc() || port.node().is_adopted() || is_only_a_name || can_boot() => {
            None
        }
        // So is one of IPv6 where none is served.
        Misplaced::NoSubnet
            if address.is_ipv6() && addressing.subnets.iter().all(|one| one.net.addr().is_ipv4()) =>
        {
            None
        }
        cause => Some(format!("{}address {address} {cause}", if port.is_bmc() { "BMC " } else { "" })),
    }
}

/// What new networks would break that works with the old. An edit with the same effect would be refused.
pub fn readdressing(intent: &Intent, old: &Addressing, new: &Addressing) -> Vec<Problem> {
    let mut checker = Checker::default();
    let mut fault_of = |node: NodeRef<'_>, addressing| {
        let template_fault = || checker.fault(intent.resolve(node).assigned()?, node, addressing);
        addresses_of(node)
            .find_map(|(port, address)| address_fault(port, address, addressing))
            .or_else(template_fault)
    };
    let problem = |node: NodeRef<'_>| {
        let fault = fault_of(node, new).filter(|_| fault_of(node, old).is_none())?;
        Some(Problem::of_node(node.to_name(), fault))
    };
    intent.inventory.nodes().take_while(|_| old != new).filter_map(problem).collect()
}

fn check_profile(
    node: NodeRef<'_>,
    before: Option<NodeRef<'_>>,
    current: &Intent,
    next: &Intent,
) -> Result<(), Problem> {
    let problem = |message: String| Problem::of_node(node.to_name(), message);
    if let Some(pin) =
        node.pinned_profile().filter(|&pin| pin != OWN_DISK && next.live_profile(pin).is_none())
    {
        return Err(match current.live_profile(pin) {
            Some(live) => problem(format!(
                "it is pinned to profile {pin}; pin another, or use `rackboot node set --unset profile`"
            ))
            .involving([live]),
            None => problem(format!(
                "there is no profile {pin}; make it first with `rackboot profile set {pin} --kernel ...`"
            )),
        });
    }
    if let Some(binding) = node.binding().filter(|binding| next.live_profile(&binding.profile).is_none())
        && let Some(live) = current.live_profile(&binding.profile)
    {
        return Err(problem(format!(
            "allocation {} boots it with profile {}",
            binding.allocation, binding.profile
        ))
        .involving([live]));
    }
    // One that its facts have made is no fault of this edit.
    let is_old = |_: &_| {
        before.is_some_and(|before| current.tie(before).is_some() && before.traits().tie_keeps.is_some())
    };
    next.tie(node).filter(|pair| !is_old(pair)).map_or(Ok(()), |pair @ [first, second]| {
        let (priority, first, second) = (first.revision.profile.priority, first.name(), second.name());
        Err(problem(format!(
            "profiles {first} and {second} both select it with priority {priority}; raise one with --priority"
        ))
        .involving(pair))
    })
}
