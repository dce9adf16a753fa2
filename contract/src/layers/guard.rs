//! Which changes wait for a person.

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::model::{Name, NodeId};
use crate::selector::{abridged, fold};
use crate::sync::{Hold, HoldReason, Offer};

const WINDOW_SECONDS: u64 = 86_400;
const ALWAYS_ALLOWED: usize = 5;
const ALLOWED_PERCENT: usize = 10;

/// The nodes from which one change takes the last address or the profile.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loss {
    pub nodes: Vec<(NodeId, Name)>,
    /// How many nodes were served before.
    pub of: usize,
    /// Whether it spares none of upstream's nodes.
    pub is_total: bool,
}

/// The losses of the last day that no one approved.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses(Vec<PastLoss>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct PastLoss {
    /// On a clock that runs only while the daemon does, so that no date can end the window early.
    at_seconds: u64,
    nodes: Vec<NodeId>,
    of: usize,
}

impl Losses {
    fn recent(&self, now_seconds: u64) -> impl Iterator<Item = &PastLoss> {
        self.0.iter().filter(move |loss| now_seconds < loss.at_seconds + WINDOW_SECONDS)
    }

    pub fn add(&mut self, loss: &Loss, now_seconds: u64) {
        let new = PastLoss {
            at_seconds: now_seconds,
            nodes: loss.nodes.iter().map(|(id, _)| *id).collect(),
            of: loss.of,
        };
        self.0 =
            self.recent(now_seconds).cloned().chain([new]).filter(|loss| !loss.nodes.is_empty()).collect();
    }

    pub fn reason_to_hold(&self, offer: &Offer, loss: &Loss, now_seconds: u64) -> Option<Hold> {
        let mut others: HashSet<&NodeId> = self.recent(now_seconds).flat_map(|loss| &loss.nodes).collect();
        loss.nodes.iter().for_each(|(id, _)| _ = others.remove(id));
        let of = self.recent(now_seconds).map(|loss| loss.of).fold(loss.of, usize::max);
        let (count, earlier, number) = (loss.nodes.len(), others.len(), offer.generation.number);
        let is_too_many = loss.is_total
            || (count + earlier > ALWAYS_ALLOWED && (count + earlier) * 100 > of * ALLOWED_PERCENT);
        let names = abridged(fold(loss.nodes.iter().map(|(_, name)| &**name)));
        let (reason, message) = match offer.held {
            Some(held) if !offer.descends => (
                HoldReason::NotDescended,
                format!("does not descend from generation {}, as after a restore of the plane", held.number),
            ),
            _ if count == 0 || !is_too_many => return None,
            _ if offer.nodes.is_empty() => (HoldReason::Empty, format!("is empty, and would remove {names}")),
            _ => {
                let earlier =
                    if earlier > 0 { format!(", after {earlier} more within a day") } else { String::new() };
                let share = format!("{count} of {} nodes ({names}){earlier}", loss.of);
                (HoldReason::MassRemoval, format!("would take the address or the profile from {share}"))
            }
        };
        Some(Hold { generation: offer.generation, reason, message: format!("generation {number} {message}") })
    }
}
