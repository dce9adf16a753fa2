//! Dropping overrides, and running what the plane asks for at most once.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use rackboot_admin::{Actor, Error, edit};
use rackboot_contract::api::{ActionView, OverrideChoice};
use rackboot_contract::edit::{Edit, InstallChange, Problem, Report};
use rackboot_contract::intent::{Arming, Intent};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::layers;
use rackboot_contract::model::{Name, NodeId};
use rackboot_contract::sync::{Action, Dropped, Kind, Nonce, Outcome, OutcomeState, Override};

use super::Follower;
use crate::bmc::{self, Work};
use crate::hardware::devices;
use crate::serve::Shared;
use crate::store::Part;
use crate::{allocations, hosts};

/// The plane hands out an action only once. These guard against a replay, and carry outcomes through an outage.
const ACTIONS_KEPT: usize = 256;

impl Follower<'_> {
    fn undo(&self, dropped: &[Dropped], who: &Actor, dry_run: bool) -> Result<Report, Error> {
        let baseline = self.baseline()?;
        let make_edit =
            |served: &Intent| baseline.undo(served, dropped).map(Edit::Rewrite).map_err(Error::Refused);
        edit::perform_with(self.shared, make_edit, false, who, dry_run)
    }

    pub(super) fn drop_overrides(&self, choice: &OverrideChoice, who: &Actor) -> Result<Report, Error> {
        if choice.controller.is_some() {
            return Err(Error::BadRequest("--controller is for a plane".into()));
        }
        let (mut chosen, served) = (self.overrides()?, self.shared.tables.load().intent.clone());
        chosen.retain(|one| layers::choose(choice, one, &served));
        if chosen.is_empty() {
            return Err(Error::NotFound(layers::NONE_CHOSEN.into()));
        }
        let dropped =
            layers::droppable(chosen.iter(), choice).map_err(|cause| Error::Conflict(cause.into()))?;
        self.undo(&dropped, who, choice.dry_run)
    }

    /// A pin that was made here is not replaced by the one that an install brings.
    fn arm(&self, armings: &[Arming]) -> Result<Vec<InstallChange>, Error> {
        let pinned = self.shared.tables.load().intent.pins_for(armings).nodes;
        let pinned: HashSet<&Name> =
            pinned.iter().filter_map(|(_, node)| Some(&node.as_ref()?.name)).collect();
        let mut overrides = self.overrides()?;
        overrides.retain(|one| {
            one.kind == Kind::Node
                && pinned.contains(&one.name)
                && one.fields.iter().any(|one| one.field == "profile")
        });
        let problem = |one: Override| {
            Problem::of_node(one.name, "its profile is overridden on the controller; drop that first")
        };
        match overrides.is_empty() {
            true => self.shared.arm(armings, &Actor("the plane".into())),
            false => Err(Error::Refused(overrides.into_iter().map(problem).collect())),
        }
    }

    fn launch(&mut self, shared: &Arc<Shared>, share: Nonce) -> Result<Outcome, Error> {
        allocations::settle(self, shared, &mut |_, _| Ok(()), Some(share))?;
        match shared.editing().book()?.0.book.is_launched(share) {
            true => Ok(Outcome::new(OutcomeState::Done, "launched")),
            false => Err(Error::Conflict(
                "the share is not bound, or its nodes would not boot its profiles".into(),
            )),
        }
    }

    fn record(&mut self, id: Nonce, outcome: Outcome) -> Result<(), Error> {
        let mut following = self.following()?;
        following.actions.retain(|(other, _)| *other != id);
        following.actions.push((id, outcome));
        following.actions.drain(..following.actions.len().saturating_sub(ACTIONS_KEPT));
        self.write(&[Part::Following.set(&following)])
    }

    /// Runs an action that was just claimed. None is one of a kind that we do not know.
    pub(super) fn act(
        &mut self,
        shared: &Arc<Shared>,
        id: Nonce,
        action: Option<Action>,
    ) -> Result<(), Error> {
        self.record(id, Outcome::new(OutcomeState::Unknown, "the controller stopped in the middle of it"))?;
        let view = self.shared.sync.view();
        let local_ids: HashMap<_, _> = view
            .iter()
            .flat_map(|view| &view.other_ids)
            .filter_map(|(local, id)| Some(((*id)?, *local)))
            .collect();
        let local_id = |id| local_ids.get(&id).copied().unwrap_or(id);
        let done = |report: Report| match report.lines().join("; ") {
            lines if lines.is_empty() => Some(Outcome::new(OutcomeState::Done, "nothing to change")),
            lines => Some(Outcome::new(OutcomeState::Done, &lines)),
        };
        let of_installs = |installs| done(Report { installs, ..Report::default() });
        let intent = shared.tables.load().intent.clone();
        // None while it goes on. Until it ends, what is stored says that it was interrupted.
        let outcome = match action {
            Some(Action::DropOverrides { overrides }) => {
                self.undo(&overrides, &Actor("the plane".into()), false).map(done)
            }
            Some(Action::Install { mut armings }) => {
                armings.iter_mut().for_each(|arming| arming.id = local_id(arming.id));
                self.arm(&armings).map(of_installs)
            }
            Some(Action::CancelInstalls { nodes }) => {
                let nodes: Vec<_> = nodes.into_iter().map(local_id).collect();
                self.shared.editing().cancel_installs(&nodes, false).map(of_installs)
            }
            Some(Action::Power { nodes, power }) => served(&intent, nodes.into_iter().map(local_id))
                .and_then(|nodes| {
                    bmc::start_job(
                        shared,
                        (id, Work::Power(power)),
                        (&intent.inventory, &nodes),
                        Some(record_end),
                        false,
                    )
                })
                .map(log_start),
            Some(Action::Hosts { command }) => {
                hosts::start_job(shared, id, command, Some(record_end)).map(log_start)
            }
            Some(Action::Device { nodes, device, command }) => {
                served(&intent, nodes.into_iter().map(local_id))
                    .and_then(|nodes| devices::command(shared, &nodes, command, &device))
                    .map(Some)
            }
            Some(Action::Launch { share }) => self.launch(shared, share).map(Some),
            None => Err(Error::BadRequest("this kind of action needs a newer rackboot".into())),
        };
        let outcome = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(outcome)) => outcome,
            Err(Error::Refused(problems)) => {
                let causes: Vec<String> = problems.iter().map(ToString::to_string).collect();
                Outcome::new(OutcomeState::Failed, &causes.join("; "))
            }
            Err(error) => Outcome::new(OutcomeState::Failed, &error.to_string()),
        };
        self.record(id, outcome)
    }
}

fn served(intent: &Intent, ids: impl Iterator<Item = NodeId>) -> Result<Vec<NodeRef<'_>>, Error> {
    let by_id: HashMap<NodeId, _> = intent.inventory.nodes().map(|node| (node.id(), node)).collect();
    let found: Vec<_> = ids.map(|id| by_id.get(&id).copied()).collect();
    match found.iter().filter(|node| node.is_none()).count() {
        0 => Ok(found.into_iter().flatten().collect()),
        missing => Err(Error::Conflict(format!(
            "nothing was done, since this controller does not serve {missing} of these nodes"
        ))),
    }
}

fn log_start(job: ActionView) -> Option<Outcome> {
    tracing::info!("the plane: {}", job.what.escape_debug());
    None
}

fn record_end(shared: &Shared, id: Nonce, outcome: Outcome) {
    if let Err(error) = Follower::of(shared).record(id, outcome) {
        tracing::warn!("cannot record the plane's action {id}: {error}");
    }
    shared.sync.notice_change();
}
