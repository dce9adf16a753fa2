//! Ending moves, so that nodes reach their new domains.

use std::collections::{BTreeSet, HashMap, HashSet};

use rackboot_admin::Error;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{abridged, fold};

use crate::fleet::{Fleet, Move};
use crate::plane::{Change, State, unavailable};
use crate::sql::{Access, Transaction};
use crate::store::{commits, reports};

/// Returns the names of the moving nodes that were chosen, as host ranges.
pub fn end(change: &mut Change<'_>, is_chosen: impl Fn(NodeRef<'_>) -> bool) -> String {
    let (fleet, mut names) = (&change.fleet, Vec::new());
    for node in fleet.intent.inventory.nodes().filter(|&node| is_chosen(node)) {
        if change.draft.remove::<Move>(&node.id().to_string()).is_some() {
            fleet.intent.domain_of(node).into_iter().for_each(|domain| change.draft.touch(&domain.name));
            names.push(node.name());
        }
    }
    abridged(fold(names))
}

fn let_go(fleet: &Fleet, transaction: &mut Transaction<'_>) -> anyhow::Result<HashSet<NodeId>> {
    let primary_of = |moving: &Move| fleet.registry.primary_of(&moving.from).cloned();
    let primaries: BTreeSet<String> = fleet.registry.moves.values().filter_map(primary_of).collect();
    let mut accepted = HashMap::new();
    let names: Vec<&str> = primaries.iter().map(String::as_str).collect();
    for (name, contact) in reports::contacts(transaction, Some(&names))? {
        if let Some(generation) = contact.standing.and_then(|standing| standing.accepted)
            && contact.cursor.is_complete()
            && commits::is_in_history(transaction, generation)?
        {
            accepted.insert(name, generation.number);
        }
    }
    let overrides = reports::overrides(transaction)?.into_iter();
    let kept: HashSet<(String, NodeId)> = overrides.filter_map(|(name, one)| Some((name, one.id?))).collect();
    let free = fleet.registry.moves.iter().filter_map(|(id, moving)| {
        let id = id.parse().ok()?;
        let has_let_go = |name: String| {
            accepted.get(&name).is_some_and(|&number| number >= moving.since) && !kept.contains(&(name, id))
        };
        primary_of(moving).is_none_or(has_let_go).then_some(id)
    });
    Ok(free.collect())
}

/// Ends each move whose old domain has let go, or has no primary any more.
pub fn end_those_let_go(state: &State) -> Result<(), Error> {
    let fleet = state.recent();
    if fleet.registry.moves.is_empty()
        || state.query(Access::Read, |reading| let_go(&fleet, reading))?.is_empty()
    {
        return Ok(());
    }
    let mut change = state.change()?;
    let free = let_go(&change.fleet, &mut change.transaction).map_err(unavailable)?;
    match end(&mut change, |node| free.contains(&node.id())) {
        names if names.is_empty() => Ok(()),
        names => change.commit("the plane", &format!("the old domain has let go of {names}")),
    }
}
