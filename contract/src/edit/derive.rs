//! The traits that nodes have after an edit.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Changes, Context};
use crate::features::Evaluator;
use crate::intent::Intent;
use crate::inventory::{Inventory, NodeRef};

/// Whether a node that is written has facts supplied under its old name, or its new.
fn moves_supplied_facts(before: &Inventory, changes: &Changes) -> bool {
    let is_supplied = |name: &str| before.definitions.supplied_for(name).next().is_some();
    let renamed: HashSet<_> = changes
        .nodes
        .iter()
        .filter(|(id, node)| before.node(&node.name).map(NodeRef::id) != Some(*id))
        .map(|(id, _)| id)
        .collect();
    changes.nodes.iter().any(|(id, node)| renamed.contains(id) && is_supplied(&node.name))
        || (!renamed.is_empty()
            && before.nodes().any(|node| renamed.contains(&node.id()) && is_supplied(node.name())))
}

pub(super) fn traits(
    current: &Intent,
    next: &mut Intent,
    changes: &Changes,
    context: Context<'_>,
) -> Result<(), String> {
    let Some(store) = context.sheets else { return Ok(()) };
    let (before, after) = (&*current.inventory, &*next.inventory);
    let is_moved = moves_supplied_facts(before, changes);
    if is_moved || after.definitions.basis() != before.definitions.basis() {
        let is_current = before.traits.basis == before.definitions.basis() && !is_moved;
        let traits = Evaluator::run(after, is_current.then_some(&changes.definitions), store)?;
        *next = next.with_inventory(after.with_traits(Arc::new(traits)), current);
    } else if !changes.definitions.is_empty() {
        *next = next.with_inventory(after.clone(), current);
    }
    Ok(())
}
