//! A command for the BMCs of many nodes, from its start to its results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use hashbrown::HashMap;

use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_contract::api::{ActionView, BmcState, Power, PowerCommand};
use rackboot_contract::hardware::{Machine, Origin};
use rackboot_contract::inventory::{Inventory, NodeRef, PortRef};
use rackboot_contract::model::{Firmware, Mac, Name, NodeId};
use rackboot_contract::selector::{abridged, fold};
use rackboot_contract::sync::{Nonce, Outcome};
use rackboot_netboot::event::{Event, Subject};

use super::power::{Stagger, Switching};
use super::target::Target;
use super::{Failure, reading, schedule};
use crate::jobs::{self, OnEnd, Results};
use crate::serve::Shared;

const NODES_AT_ONCE: usize = 256;
/// By then a machine has been through its self-test, and its BMC knows its cards.
const BOOT_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Work {
    Read,
    Power(Power),
    /// For the nodes that the allocation with this id still has when their turn comes.
    Launch(Power, Nonce),
}

/// One node's part.
pub(super) struct Step {
    id: NodeId,
    name: Name,
    /// The node that has its BMC. Of several machines under one BMC, only one can.
    pub manager: Result<(NodeId, Name), Failure>,
    macs: Vec<Mac>,
    boots_by_bios: bool,
}

pub(super) fn steps(
    shared: &Shared,
    inventory: &Inventory,
    nodes: &[NodeRef<'_>],
) -> Result<Vec<Step>, Error> {
    let observed = shared.observed()?;
    let machines = observed.machines(inventory);
    let of_node: HashMap<NodeId, &Machine<'_>> =
        machines.iter().filter_map(|one| Some((one.node?.id(), one))).collect();
    let mismanaged: HashMap<NodeId, String> = machines
        .iter()
        .filter_map(|one| {
            Some((
                one.wrongly_managed_as()?.id(),
                one.node.map_or_else(|| one.key(), |node| node.name().into()),
            ))
        })
        .collect();
    let managers: HashMap<NodeId, NodeRef<'_>> =
        inventory.nodes().filter(|node| node.bmc().is_some()).map(|node| (node.id(), node)).collect();
    let step = |&node: &NodeRef<'_>| {
        let machine = of_node.get(&node.id());
        let listed_by = machine.into_iter().flat_map(|machine| &machine.surveys).find_map(|survey| {
            match &survey.origin {
                Origin::Redfish { node, .. } => managers.get(node).copied(),
                Origin::Probe(_) => None,
            }
        });
        let manager = listed_by.filter(|_| node.bmc().is_none()).unwrap_or(node);

        let seen_firmware = || machine?.sightings.first()?.firmware;
        let own_macs = node.ports().filter(|port| !port.is_bmc()).filter_map(PortRef::mac);
        Step {
            id: node.id(),
            name: node.to_name(),
            manager: mismanaged.get(&node.id()).map_or(Ok((manager.id(), manager.to_name())), |other| {
                Err(Failure::new(format!("its BMC manages {other}; see `rackboot discover check`")))
            }),
            macs: own_macs.chain(machine.into_iter().flat_map(|machine| machine.macs())).collect(),
            boots_by_bios: node.firmware().or_else(seen_firmware) == Some(Firmware::Bios),
        }
    };
    Ok(nodes.iter().map(step).collect())
}

async fn switch(
    shared: &Arc<Shared>,
    step: &Step,
    power: Power,
    stagger: &Stagger,
) -> Result<String, Failure> {
    let (own, (manager, name)) = (shared.clone(), step.manager.clone()?);
    let target = blocking(move || Target::current(&own, &name)?.unless_refused(&own)).await?;
    let outcome = Switching { power, macs: &step.macs, boots_by_bios: step.boots_by_bios, stagger }
        .run(shared, &target)
        .await;
    match outcome.clone() {
        Err(failure) if matches!(failure.state, BmcState::Refused | BmcState::KeyChanged) => {
            schedule::note_outcome(shared, manager, Err(failure.state));
            let shared = shared.clone();
            blocking(move || target.note_failure(&shared, &failure)).await;
        }
        Ok(result) if power.command != PowerCommand::Status && ["on", "cycled"].contains(&&*result) => {
            schedule::read_after(shared, manager, BOOT_TIME)
        }
        _ => {}
    }
    outcome
}

async fn take_step(
    shared: &Arc<Shared>,
    step: &Step,
    work: Work,
    [beginning, stagger]: &[Stagger; 2],
) -> Result<String, Failure> {
    let power = match work {
        Work::Power(power) if power.command == PowerCommand::Status => {
            return Box::pin(switch(shared, step, power, stagger)).await;
        }
        Work::Power(power) => power,
        // They go off in turn too, so that a release spares the rest, and a crash leaves few off.
        Work::Launch(power, allocation) => {
            beginning.await_turn(power.stagger_ms).await;
            if shared
                .tables
                .load()
                .intent
                .inventory
                .bindings
                .get(step.id)
                .is_none_or(|one| one.id != allocation)
            {
                return Ok("released, so left alone".into());
            }
            power
        }
        Work::Read => {
            let (id, name) = step.manager.clone().unwrap_or((step.id, step.name.clone()));
            return reading::read(shared, id, name, true).await.map(|()| "read".into());
        }
    };
    if !shared.bmcs.switching.lock().insert(step.id) {
        return Err(Failure::new("another command is switching it"));
    }
    let outcome = Box::pin(switch(shared, step, power, stagger)).await;
    shared.bmcs.switching.lock().remove(&step.id);
    let result =
        outcome.as_ref().map_or_else(|failure| format!("failed: {}", failure.message), String::clone);
    let event = Event::Power(format!("power {}: {result}", power.command).into());
    shared.history.recorder().record(Subject::Node(step.id.0), event);
    outcome
}

async fn run(shared: &Arc<Shared>, id: Nonce, steps: &[Step], work: Work, is_reported: bool) -> Outcome {
    let (staggers, mut results, mut told) =
        (&[Stagger::new(), Stagger::new()], Results::of(steps.len()), Instant::now());
    let take = move |at: usize| async move { (at, take_step(shared, &steps[at], work, staggers).await) };
    let mut ended = futures_util::stream::iter(0..steps.len()).map(take).buffer_unordered(NODES_AT_ONCE);
    while let Some((at, outcome)) = ended.next().await {
        results.add(&steps[at].name, outcome.map_err(|failure| failure.message));
        shared.jobs.set(id, results.so_far());
        if is_reported && told.elapsed() > Duration::from_secs(1) {
            told = Instant::now();
            shared.sync.notice_change();
        }
    }
    results.finish()
}

/// With `dry_run`, it only says what it would do.
pub fn start_job(
    shared: &Arc<Shared>,
    (id, work): (Nonce, Work),
    (inventory, nodes): (&Inventory, &[NodeRef<'_>]),
    on_end: Option<OnEnd>,
    dry_run: bool,
) -> Result<ActionView, Error> {
    let names = abridged(fold(nodes.iter().map(|node| node.name())));
    let what = match work {
        Work::Read => format!("read the BMC of {names}"),
        Work::Power(power) | Work::Launch(power, _) => {
            shared.check_is_primary("controls power").map(|()| power.describe(&names))?
        }
    };
    let job = jobs::job(id, what, Results::of(nodes.len()).so_far());
    if !dry_run {
        let (shared, steps) = (shared.clone(), steps(shared, inventory, nodes)?);
        shared.jobs.add(job.clone());
        shared.bmcs.lane().clone().spawn(async move {
            let outcome = run(&shared, id, &steps, work, on_end.is_some()).await;
            blocking(move || jobs::end(&shared, id, outcome, on_end)).await;
        });
    }
    Ok(job)
}
