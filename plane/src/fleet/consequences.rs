//! What an edit of the intent means for the fleet: nodes that start to move, and domains with a new generation.

use std::collections::{HashMap, HashSet};

use rackboot_contract::allocation;
use rackboot_contract::edit::{Plan, Problem};
use rackboot_contract::inventory::{NodeRef, PortRef};
use rackboot_contract::model::{Name, NodeId};
use rackboot_contract::selector::{abridged, fold};
use rackboot_contract::sync::Generation;

use super::offer::{concerns, goes_everywhere};
use super::{Draft, Fleet, Invitation, Move};

/// Writes them into `draft`, and adds notes to the plan's report.
pub fn follow_edit(fleet: &Fleet, plan: &mut Plan, draft: &mut Draft) -> Result<(), Vec<Problem>> {
    let mut problems = follow_domains(plan, draft);
    problems.extend(allocation::needs_of(
        draft.allocations.values().filter(|one| !one.is_releasing).map(|one| &one.allocation),
        &plan.changes,
    ));
    problems.extend(bound_movers(fleet, plan));
    let notes = follow_nodes(fleet, plan, draft);
    follow_profiles(fleet, plan, draft);
    problems.extend(taken_addresses(fleet, plan, draft));
    plan.report.notes.extend(notes);
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn bound_movers(fleet: &Fleet, Plan { next, .. }: &Plan) -> Vec<Problem> {
    let bindings = &next.inventory.bindings;
    let is_bound = |node: &NodeRef<'_>| bindings.get(node.id()).is_some();
    let before = fleet.intent.inventory.nodes().take_while(|_| !bindings.is_empty()).filter(is_bound);
    let homes: HashMap<NodeId, _> =
        before.map(|node| (node.id(), fleet.intent.domain_of(node).map(|domain| &domain.name))).collect();
    let moved = next.inventory.nodes().take_while(|_| !homes.is_empty()).filter_map(|node| {
        let binding = node
            .binding()
            .filter(|_| homes.get(&node.id()) != Some(&next.domain_of(node).map(|domain| &domain.name)))?;
        Some(Problem::of_node(
            node.to_name(),
            format!("it cannot change its domain while allocation {} has it", binding.allocation),
        ))
    });
    moved.collect()
}

fn follow_domains(plan: &Plan, draft: &mut Draft) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, select) in &plan.changes.domains {
        if select.is_none() {
            problems.extend(draft.active_of(name).map(|(controller, _)| {
                Problem::general(format!(
                    "domain {name} still has a controller; use `rackboot controller revoke {controller}` first"
                ))
            }));
            draft.remove::<Generation>(name);
            draft.remove_where(|invitation: &Invitation| invitation.domain == *name);
        } else if !draft.generations.contains_key(&**name) {
            draft.touch(name);
        }
    }
    problems
}

fn follow_nodes(fleet: &Fleet, Plan { next, changes, .. }: &Plan, draft: &mut Draft) -> Vec<String> {
    let written: HashSet<NodeId> =
        changes.nodes.iter().map(|(id, _)| id).chain(&changes.removed_nodes).copied().collect();
    if written.is_empty() && changes.domains.is_empty() {
        return Vec::new();
    }
    let may_differ = |node: &NodeRef<'_>| !changes.domains.is_empty() || written.contains(&node.id());
    let mut before: HashMap<NodeId, NodeRef<'_>> =
        fleet.intent.inventory.nodes().filter(may_differ).map(|node| (node.id(), node)).collect();
    let (mut touched, mut moving, mut homeless) = (HashSet::new(), Vec::new(), Vec::new());
    for node in next.inventory.nodes().filter(may_differ) {
        let old = before.remove(&node.id());
        let from = old.and_then(|old| fleet.registry.home_of(old, &fleet.intent));
        let to = next.domain_of(node).map(|domain| &domain.name);
        let leaves = from.filter(|&from| Some(from) != to && draft.primary_of(from).is_some());
        if let Some((from, old)) = leaves.zip(old) {
            let addresses = old.ports().filter_map(PortRef::ip).collect();
            draft.put(
                &node.id().to_string(),
                Move { from: from.clone(), since: draft.commit.number, addresses },
            );
            moving.extend(to.map(|_| node.name()));
        } else if draft.move_of(node).is_some_and(|moving| Some(&moving.from) == to) {
            draft.remove::<Move>(&node.id().to_string());
        }
        let home = draft.home_of(node, next);
        if written.contains(&node.id()) || home != from {
            touched.extend(from.into_iter().chain(home));
            homeless.extend(to.is_none().then(|| node.name()));
        }
    }
    for (id, removed) in before {
        touched.extend(fleet.registry.home_of(removed, &fleet.intent));
        draft.remove::<Move>(&id.to_string());
    }
    touched.into_iter().filter(|name| next.domains.get(name).is_some()).for_each(|name| draft.touch(name));
    if fleet.intent.domains.all().is_empty() && next.domains.all().is_empty() {
        return Vec::new();
    }
    let notes = [
        ("moving, until the old controller lets go", moving),
        ("in no domain, so on no controller", homeless),
    ];
    let notes = notes.into_iter().filter(|(_, nodes)| !nodes.is_empty());
    notes.map(|(note, nodes)| format!("{note}: {}", abridged(fold(nodes)))).collect()
}

fn follow_profiles(fleet: &Fleet, Plan { next, changes, .. }: &Plan, draft: &mut Draft) {
    let versions = changes
        .profiles
        .keys()
        .flat_map(|name| [&*fleet.intent, next].map(|intent| intent.live_profile(name)));
    let mut touched: HashSet<&Name> = HashSet::new();
    if !changes.definitions.is_empty() {
        touched.extend(next.domains.all().iter().map(|domain| &domain.name));
    }
    for placed in fleet.registry.allocations.values() {
        if placed.allocation.parts.iter().any(|part| changes.profiles.contains_key(&part.launch.profile)) {
            touched.extend(
                placed
                    .grants()
                    .map(|grant| &grant.domain)
                    .filter(|domain| next.domains.get(domain).is_some()),
            );
        }
    }
    for profile in versions.flatten().map(|live| &live.revision.profile) {
        if goes_everywhere(profile) {
            touched.extend(next.domains.all().iter().map(|domain| &domain.name));
        } else {
            let concerned = next.inventory.nodes().filter(|&node| concerns(profile, node));
            touched.extend(concerned.filter_map(|node| draft.home_of(node, next)));
        }
    }
    touched.into_iter().for_each(|name| draft.touch(name));
}

/// An address that a moving node had may go to another only in the same step and domain.
fn taken_addresses(fleet: &Fleet, Plan { next, .. }: &Plan, draft: &Draft) -> Vec<Problem> {
    let reserved =
        draft.moves.iter().flat_map(|(id, moving)| moving.addresses.iter().map(move |&ip| (id, moving, ip)));
    let taken = reserved.filter_map(|(id, moving, address)| {
        let taker = next.inventory.by_ip(address)?.node();
        let is_in_place = next.domain_of(taker).is_some_and(|domain| domain.name == moving.from);
        let had_it = fleet.intent.inventory.by_ip(address).is_some_and(|port| port.node().id() == taker.id());
        let is_allowed = had_it || taker.id().to_string() == *id || (is_in_place && moving.since == draft.commit.number);
        (!is_allowed).then(|| {
            let mover = next.inventory.nodes().find(|node| node.id().to_string() == *id).map_or("a node", NodeRef::name);
            let message = format!(
                "address {address} is reserved for {mover}, which is moving out of {}; wait, or use `rackboot domain force-move`",
                moving.from
            );
            Problem::of_node(taker.to_name(), message)
        })
    });
    taken.collect()
}
