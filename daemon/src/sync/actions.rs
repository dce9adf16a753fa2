//! Dropping overrides, and running what the plane asks for at most once.

use hashbrown::HashMap;
use rackboot_admin::{Actor, Error, edit};
use rackboot_contract::api::OverrideChoice;
use rackboot_contract::edit::{Edit, Report};
use rackboot_contract::intent::Intent;
use rackboot_contract::layers;
use rackboot_contract::sync::{Action, Dropped, Nonce, Outcome, OutcomeState};

use super::Follower;
use crate::store::Part;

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

    fn record(&mut self, id: Nonce, state: OutcomeState, message: String) -> Result<(), Error> {
        let mut following = self.following()?;
        following.actions.retain(|(other, _)| *other != id);
        following.actions.push((id, Outcome { state, message: format!("{message:.1000}") }));
        following.actions.drain(..following.actions.len().saturating_sub(ACTIONS_KEPT));
        self.write(&[Part::Following.set(&following)])
    }

    /// Runs an action that was just claimed. None is one of a kind that we do not know.
    pub(super) fn act(&mut self, id: Nonce, action: Option<Action>) -> Result<(), Error> {
        self.record(id, OutcomeState::Unknown, "the controller stopped in the middle of it".into())?;
        let view = self.shared.sync.view();
        let local_ids: HashMap<_, _> = view
            .iter()
            .flat_map(|view| &view.other_ids)
            .filter_map(|(local, id)| Some(((*id)?, *local)))
            .collect();
        let local_id = |id| local_ids.get(&id).copied().unwrap_or(id);
        let outcome = match action {
            Some(Action::DropOverrides { overrides }) => {
                self.undo(&overrides, &Actor("the plane".into()), false)
            }
            Some(Action::Install { mut armings }) => {
                armings.iter_mut().for_each(|arming| arming.id = local_id(arming.id));
                self.shared.editing().arm(&armings).map(|installs| Report { installs, ..Report::default() })
            }
            Some(Action::CancelInstalls { nodes }) => {
                let nodes: Vec<_> = nodes.into_iter().map(local_id).collect();
                self.shared
                    .editing()
                    .cancel_installs(&nodes, false)
                    .map(|installs| Report { installs, ..Report::default() })
            }
            None => Err(Error::BadRequest("this kind of action needs a newer rackboot".into())),
        };
        match outcome {
            Ok(report) => self.record(id, OutcomeState::Done, report.lines().join("; ")),
            Err(Error::Refused(problems)) => {
                let causes: Vec<String> = problems.iter().map(ToString::to_string).collect();
                self.record(id, OutcomeState::Failed, causes.join("; "))
            }
            Err(error) => self.record(id, OutcomeState::Failed, error.to_string()),
        }
    }
}
