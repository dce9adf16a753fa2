//! Commands that take a while: how far each has come, and its results. One goes on whether or not anyone watches.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use rackboot_contract::api::{ActionState, ActionView};
use rackboot_contract::selector::fold;
use rackboot_contract::sync::{NodeResult, Nonce, Outcome, OutcomeState, Tally};

use crate::serve::Shared;

const ENDED_JOBS_KEPT: usize = 32;
/// More kinds of failure than this are folded into one, which bounds what is stored and reported.
const MAX_RESULTS: usize = 64;

/// Called with the final outcome, on a thread that may block.
pub type OnEnd = fn(&Shared, Nonce, Outcome);

/// Oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<ActionView>>);

/// One of this controller's own.
pub fn job(id: Nonce, what: String, outcome: Outcome) -> ActionView {
    ActionView { id, controller: String::new(), what, state: ActionState::Claimed, outcome: Some(outcome) }
}

/// It may block.
pub fn end(shared: &Shared, id: Nonce, outcome: Outcome, on_end: Option<OnEnd>) {
    shared.jobs.set(id, outcome.clone());
    on_end.into_iter().for_each(|on_end| on_end(shared, id, outcome.clone()));
}

impl Jobs {
    pub fn add(&self, job: ActionView) {
        self.0.lock().push_back(job);
    }

    pub fn get(&self, id: Nonce) -> Option<ActionView> {
        self.0.lock().iter().find(|job| job.id == id).cloned()
    }

    pub fn set(&self, id: Nonce, outcome: Outcome) {
        let mut jobs = self.0.lock();
        jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.outcome = Some(outcome.clone()));
        let has_ended = |job: &ActionView| {
            job.outcome.as_ref().is_some_and(|outcome| outcome.state != OutcomeState::Running)
        };
        let mut surplus = jobs.iter().filter(|job| has_ended(job)).count().saturating_sub(ENDED_JOBS_KEPT);
        jobs.retain(|job| {
            let goes = surplus > 0 && has_ended(job) && job.id != id;
            surplus -= usize::from(goes);
            !goes
        });
    }
}

/// What came of a command for each of its nodes.
pub struct Results {
    /// By whether it failed, and the message.
    nodes: BTreeMap<(bool, String), Vec<String>>,
    tally: Tally,
}

impl Results {
    pub fn of(total: usize) -> Self {
        Self { nodes: BTreeMap::new(), tally: Tally { done: 0, total } }
    }

    pub fn add(&mut self, node: &str, result: Result<String, String>) {
        let key = result.map_or_else(|message| (true, message), |word| (false, word));
        let has_room = !key.0 || self.nodes.len() < MAX_RESULTS || self.nodes.contains_key(&key);
        let key = if has_room { key } else { (true, "it failed in another way; try it by itself".into()) };
        self.nodes.entry(key).or_default().push(node.into());
        self.tally.done += 1;
    }

    pub fn so_far(&self) -> Outcome {
        Outcome { progress: Some(self.tally), ..Outcome::new(OutcomeState::Running, "") }
    }

    pub fn finish(self) -> Outcome {
        let failed: usize =
            self.nodes.iter().filter(|((is_failure, _), _)| *is_failure).map(|(_, nodes)| nodes.len()).sum();
        let results = self.nodes.into_iter().map(|((is_failure, message), nodes)| NodeResult {
            count: nodes.len(),
            nodes: fold(nodes.iter().map(String::as_str)),
            is_failure,
            message,
        });
        let ending = match (failed, self.tally.total) {
            (_, 0) => Outcome::new(OutcomeState::Done, "nothing to do"),
            (0, _) => Outcome::new(OutcomeState::Done, ""),
            (_, total) => Outcome::new(OutcomeState::Failed, &format!("it failed on {failed} of {total}")),
        };
        Outcome { results: results.collect(), progress: Some(self.tally), ..ending }
    }
}
