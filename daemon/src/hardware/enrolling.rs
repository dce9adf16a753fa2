//! Giving declared nodes the MAC addresses of the machines that stand in their places.

use rackboot_admin::{Actor, Error, edit};
use rackboot_contract::edit::{Edit, Problem, Rewrite};
use rackboot_contract::hardware::{Observed, enrolments};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::{Inventory, NodeRef};
use rackboot_contract::model::{Mac, Node, NodeId};
use rackboot_netboot::event::{Event, Subject};

use super::probing::Stage;
use crate::serve::Shared;

pub(super) fn is_awaited(inventory: &Inventory) -> bool {
    let can_be_found = |node: NodeRef<'_>| {
        node.serial().is_some() || node.ports().any(|port| port.is_bmc() || port.switch_port().is_some())
    };
    inventory.nodes().any(|node| {
        node.host_port().into_iter().chain(node.bmc()).any(|port| port.mac().is_none()) && can_be_found(node)
    })
}

/// Puts on the timelines which of these nodes' addresses are new since `before`.
pub(super) fn record(shared: &Shared, before: &Inventory, nodes: &[(NodeId, Node)]) {
    let mut recorder = shared.history.recorder();
    for (id, node) in nodes {
        let own = (Subject::Node(id.0), node.interfaces.first().and_then(|first| first.mac));
        for (subject, mac) in [own, (Subject::Bmc(id.0), node.bmc.as_ref().and_then(|bmc| bmc.mac))] {
            if let Some(mac) = mac.filter(|&mac| before.by_mac(mac).is_none()) {
                recorder.record(subject, Event::Enrolled(mac.0));
            }
        }
    }
}

pub(super) fn rewrite(nodes: &[(NodeId, Node)]) -> Edit {
    Edit::Rewrite(Rewrite {
        nodes: nodes.iter().map(|(id, node)| (*id, Some(node.clone()))).collect(),
        ..Rewrite::default()
    })
}

/// A node whose enrolment is refused holds up no other.
pub(super) fn enrol(shared: &Shared, observed: &Observed) -> Result<(), String> {
    // Firmware gives up if the address that it was just offered is then refused.
    let is_probing = |mac: Mac| shared.hardware.probes.lock().stage(mac) == Some(Stage::Booting);
    let mut refused = Vec::<Problem>::new();
    loop {
        let due = |intent: &Intent| {
            let mut nodes = enrolments(&observed.machines(&intent.inventory), &intent.inventory, is_probing);
            nodes.retain(|(_, node)| refused.iter().all(|problem| problem.node.as_ref() != Some(&node.name)));
            nodes
        };
        let before = shared.tables.load().intent.clone();
        let mut nodes = due(&before);
        if nodes.is_empty() {
            break;
        }
        let make_edit = |intent: &Intent| {
            if !std::ptr::eq(intent, &*before) {
                nodes = due(intent);
            }
            Ok(rewrite(&nodes))
        };
        let is_named = |nodes: &[(NodeId, Node)], one: &Problem| {
            nodes.iter().any(|(_, node)| one.node.as_ref() == Some(&node.name))
        };
        match edit::perform_with(shared, make_edit, false, &Actor("enrolment".into()), false) {
            Ok(_) => break record(shared, &before.inventory, &nodes),
            Err(Error::Refused(problems)) if problems.iter().any(|one| is_named(&nodes, one)) => {
                refused.extend(problems)
            }
            Err(error) => return Err(format!("cannot enrol machines: {error}")),
        }
    }
    refused.first().map_or(Ok(()), |first| Err(format!("cannot enrol {first}")))
}
