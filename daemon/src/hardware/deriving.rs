//! Keeping each node's devices, sheet and traits in step with its facts.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hashbrown::HashMap;
use rackboot_admin::{Error, IntentStore};
use rackboot_contract::features::{Evaluator, Sheet, SheetStore, Traits};
use rackboot_contract::hardware::Observed;
use rackboot_contract::inventory::{Inventory, NodeRef};
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{abridged, fold};

use super::views::{self, Outline};
use crate::serve::{Check, Shared};
use crate::store::hardware::{DEVICES, MARKS, Writes};

/// So many share a commit, and are in memory together.
const NODES_AT_ONCE: usize = 128;

impl SheetStore for Shared {
    fn each_sheet(&self, visit: &mut dyn FnMut(NodeId, &[u8])) -> Result<(), String> {
        let counted = &mut |node, sheet: &[u8]| {
            self.counters.evaluations.fetch_add(1, Ordering::Relaxed);
            visit(node, sheet);
        };
        self.with_hardware(|file, _| file.each_sheet(counted))
            .map_err(|error| format!("cannot read the nodes' facts: {error}"))
    }
}

/// Whether [`refresh`] could find anything to do. Most sites have no facts, and should not pay for them.
pub(super) fn is_needed(shared: &Shared, inventory: &Inventory) -> Result<bool, Error> {
    Ok(inventory.definitions.basis() != 0 || shared.with_hardware(|file, _| file.has_facts())?)
}

/// The traits go to disk first, so after a crash the marks show the work as still to do.
fn store(shared: &Shared, sheets: &HashMap<NodeId, Vec<u8>>, writes: Writes) -> Result<(), Error> {
    let mut editing = shared.editing();
    let current = editing.current(false)?.intent;
    let (inventory, mut traits) = (&current.inventory, Traits::clone(&current.inventory.traits));
    let evaluator = Evaluator::new(&inventory.definitions);
    traits.table.retain(|id, _| !sheets.contains_key(&id));
    let derived =
        inventory.nodes().filter_map(|node| Some((node.id(), evaluator.of(node, sheets.get(&node.id())?))));
    traits.table.extend(derived.filter(|(_, set)| *set != inventory.traits.unknown));
    shared.counters.evaluations.fetch_add(sheets.len() as u64, Ordering::Relaxed);
    editing.store_derived(inventory.with_traits(Arc::new(traits)), &[])?;
    shared.with_hardware(|_, all| {
        *all = writes;
        Ok(())
    })
}

fn catch_up_with_definitions(shared: &Shared) -> Result<(), Error> {
    let is_behind = |inventory: &Inventory| inventory.traits.basis != inventory.definitions.basis();
    if is_behind(&shared.tables.load().intent.inventory) {
        let mut editing = shared.editing();
        let inventory = editing.current(false)?.intent.inventory.clone();
        let traits = Evaluator::run(&inventory, None, shared).map_err(Error::Storage)?;
        editing.store_derived(inventory.with_traits(Arc::new(traits)), &[])?;
    }
    Ok(())
}

/// Evaluates the nodes whose facts have changed, and no other.
pub(super) fn refresh(shared: &Shared, observed: &Observed, inventory: &Inventory) -> Result<(), Error> {
    let _turn = shared.hardware.deriving.lock();
    catch_up_with_definitions(shared)?;
    let mut stored = shared.with_hardware(|file, _| file.marks())?;
    let (mut machines, mut due) = (observed.machines(inventory), Vec::new());
    // Facts with no mark were lost with their file. What was derived from them holds until a source reports again.
    let has_lost_facts = |node: NodeRef<'_>| node.traits().has_facts() && !stored.contains_key(&node.id());
    machines.retain(|machine| {
        !machine.surveys.is_empty()
            || (inventory.definitions.basis() != 0 && !machine.node.is_some_and(has_lost_facts))
    });
    for (node, machine) in machines.iter().filter_map(|machine| Some((machine.node?.id(), machine))) {
        let mark = views::mark_of(machine).wrapping_add(Sheet::VERSION.into());
        due.extend((stored.remove(&node) != Some(mark)).then_some((node, Some((mark, machine)))));
    }
    due.extend(stored.into_keys().map(|node| (node, None)));
    for batch in due.chunks(NODES_AT_ONCE) {
        let (mut sheets, mut writes) = (HashMap::new(), Writes::default());
        for &(node, found) in batch {
            let Some((mark, machine)) = found else {
                writes.remove_sheet(node);
                sheets.insert(node, Vec::new());
                continue;
            };
            let hardware = Outline::of(machine).tracked(shared)?;
            let sheet = Sheet::pack(&hardware);
            writes.put(MARKS, node, &mark);
            writes.put_sheet(node, sheet.clone());
            if !hardware.devices.is_empty() {
                writes.put_packed(DEVICES, node, &hardware.devices);
            }
            sheets.insert(node, sheet);
        }
        store(shared, &sheets, writes)?;
    }
    Ok(())
}

pub(super) fn report_conditions(shared: &Shared) {
    let intent = shared.tables.load().intent.clone();
    let nodes = || intent.inventory.nodes().take_while(|_| !intent.inventory.traits.table.is_empty());
    let mut faults = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    nodes().for_each(|node| {
        node.traits().faults.iter().for_each(|fault| faults.entry(fault).or_default().push(node.name()))
    });
    let faults: Vec<_> = faults
        .into_iter()
        .take(10)
        .map(|(fault, names)| format!("{}: {fault}", abridged(fold(names))))
        .collect();
    shared
        .conditions
        .report(Check::DevicesHealthy, &if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) });

    let tied: Vec<NodeRef<'_>> =
        nodes().filter(|&node| node.traits().tie_keeps.is_some() && intent.tie(node).is_some()).collect();
    let tie = tied.first().and_then(|&node| intent.tie(node)).map(|[first, second]| {
        let names = abridged(fold(tied.iter().map(|node| node.name())));
        format!("profiles tie for {names}, such as {} and {}", first.name(), second.name())
    });
    shared.conditions.report(Check::ProfilesDistinct, &tie.map_or(Ok(()), Err));
}
