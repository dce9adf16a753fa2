//! What is expected, against what was found.

use hashbrown::{HashMap, HashSet};

use super::approval::Position;
use super::{Fit, Machine, MachineKind, Observed, fits};
use crate::api::{Finding, FindingKind};
use crate::inventory::{Inventory, NodeRef, PortRef};
use crate::model::{NodeId, SwitchPort};
use crate::selector::natural_order;

fn miscabling(port: PortRef<'_>, found: &[&SwitchPort]) -> Option<String> {
    let expected =
        port.switch_port().filter(|expected| found.iter().all(|port| port.as_str() != *expected))?;
    Some(format!(
        "{} is in {}, not in {expected}",
        if port.is_bmc() { "its BMC" } else { "it" },
        found.first()?
    ))
}

fn absence(port: PortRef<'_>) -> Option<String> {
    let (whose, serial) = if port.is_bmc() { ("its BMC", None) } else { ("it", port.node().serial()) };
    match (port.switch_port(), serial) {
        (Some(place), _) => Some(format!("{whose} has not been seen in {place}")),
        (None, Some(serial)) => Some(format!("no machine has reported the serial number {serial}")),
        (None, None) if port.is_bmc() => None,
        (None, None) => {
            (port.mac().is_some() || port.node().bmc().is_some()).then(|| "it has not been seen".into())
        }
    }
}

fn of_stranger(machine: &Machine<'_>, fit: &Fit<'_>) -> Finding {
    let place = machine.switch_ports().first().map(|port| format!(" in {port}")).unwrap_or_default();
    let (key, kind) = (machine.key(), machine.kind());
    let (kind, subject, message) = match fit {
        Fit::None => (FindingKind::Extra, key, format!("an unknown {kind}{place}")),
        Fit::Declared(node) => {
            (FindingKind::Missing, node.name().into(), format!("{key} fits it, and is not enrolled yet"))
        }
        Fit::Replaces(node) if machine.managed_as.is_some_and(|manager| manager.id() == node.id()) => (
            FindingKind::Replaced,
            node.name().into(),
            format!(
                "its BMC manages another server{place}; correct the BMC's address, or see `rackboot discover approve {key}`"
            ),
        ),
        Fit::Replaces(node) => (
            FindingKind::Replaced,
            node.name().into(),
            format!("another {kind} has taken its place{place}; see `rackboot discover approve {key}`"),
        ),
        Fit::Doubtful(node, cause) => {
            (FindingKind::Doubtful, node.name().into(), format!("{key}{place} is not enrolled: {cause}"))
        }
    };
    Finding { kind, subject, message }
}

/// `has_asked` says whether a node has anything on its timeline.
pub fn check(observed: &Observed, inventory: &Inventory, has_asked: impl Fn(NodeId) -> bool) -> Vec<Finding> {
    let machines = observed.machines(inventory);
    let fits = fits(&machines, inventory);
    let of_node: HashMap<NodeId, &Machine<'_>> =
        machines.iter().filter_map(|one| Some((one.node?.id(), one))).collect();
    let sighted: HashMap<_, _> = observed.sightings.iter().filter_map(|one| Some((one.mac?, one))).collect();
    let mut strangers: Vec<_> =
        machines.iter().zip(&fits).filter(|(machine, _)| machine.node.is_none()).collect();
    strangers.retain(|(machine, fit)| machine.kind() != MachineKind::Other || !matches!(fit, Fit::None));
    strangers.sort_by_cached_key(|(machine, _)| Position::of(machine));
    let mut findings: Vec<Finding> =
        strangers.iter().map(|(machine, fit)| of_stranger(machine, fit)).collect();
    let explained: HashSet<String> = findings.iter().map(|finding| finding.subject.clone()).collect();
    let mut add = |kind, node: NodeRef<'_>, message: Option<String>| {
        findings.extend(message.map(|message| Finding { kind, subject: node.name().into(), message }));
    };
    for node in inventory.nodes() {
        let (machine, is_explained) = (of_node.get(&node.id()), explained.contains(node.name()));
        if let Some(port) = node.host_port() {
            let is_seen = port.mac().is_some() && (machine.is_some() || has_asked(node.id()));
            add(FindingKind::Missing, node, absence(port).filter(|_| !is_seen && !is_explained));
            add(
                FindingKind::Miscabled,
                node,
                machine.and_then(|machine| miscabling(port, &machine.switch_ports())),
            );
        }
        if let Some(bmc) = node.bmc() {
            let found = bmc.mac().and_then(|mac| sighted.get(&mac)?.switch_port.as_ref());
            add(FindingKind::Missing, node, absence(bmc).filter(|_| bmc.mac().is_none() && !is_explained));
            add(FindingKind::Miscabled, node, miscabling(bmc, found.as_slice()));
        }
        let Some(machine) = machine else { continue };
        if let Some(other) = machine.wrongly_managed_as() {
            add(FindingKind::Miscabled, other, Some(format!("its BMC manages {}", node.name())));
        }
        if let Some((wanted, found)) = node.serial().zip(machine.serials().first()) {
            let is_other = !machine.surveys.iter().any(|survey| survey.identity.has_serial(wanted));
            add(
                FindingKind::Replaced,
                node,
                is_other.then(|| format!("its serial number is {found}, not {wanted}")),
            );
        }
    }
    findings.sort_by(|a, b| match a.kind.cmp(&b.kind) {
        order if order.is_ne() || a.kind == FindingKind::Extra => order,
        _ => natural_order(&a.subject, &b.subject),
    });
    findings
}
