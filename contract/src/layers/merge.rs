//! Laying local intent over a new upstream one, and setting aside the records that do not fit.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::baseline::{BaseNode, BaseProfile, Baseline};
use super::guard::Loss;
use super::{nodes, profiles};
use crate::edit::{self, Changes, Context, Plan, Problem};
use crate::intent::{Intent, Resolution};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Name, NodeId, Revision};
use crate::sync::{Kind, Offer, SetAside};

/// Setting one record aside can spoil another that was to take its address. A longer chain stops all changes.
const MAX_ROUNDS: usize = 32;

pub struct Merged {
    pub plan: Plan,
    pub baseline: Baseline,
    pub set_aside: Vec<SetAside>,
    pub loss: Loss,
}

/// The position within one record means nothing to a reader.
pub(super) fn unreadable(error: serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let hint = if cause.starts_with("unknown ") { "; it may need a newer rackboot" } else { "" };
    format!("{:.200}{hint}", cause.split(", expected one of").next().unwrap_or(cause))
}

struct Merger<'a> {
    served: &'a Intent,
    nodes: nodes::Proposals<'a>,
    profiles: Vec<profiles::Proposal<'a>>,
    /// Served profiles that the offer lacks, each with whether local intent keeps it as an orphan.
    dropped_profiles: BTreeMap<&'a Name, (&'a BaseProfile, bool)>,
}

/// Fails only if the offer is unusable as a whole. `is_local` says whether a revision's files are all here.
pub fn merge(
    served: &Intent,
    baseline: &Baseline,
    offer: &Offer,
    context: Context<'_>,
    is_local: &dyn Fn(&Revision) -> bool,
) -> Result<Merged, String> {
    let offered_profiles: HashSet<&Name> = offer.profiles.iter().map(|record| &record.name).collect();
    let offered_ids: HashSet<NodeId> = offer.nodes.iter().map(|record| record.id).collect();
    if offered_profiles.len() < offer.profiles.len() || offered_ids.len() < offer.nodes.len() {
        return Err("it has two records with one id or name".into());
    }
    if offer.nodes.len() > Inventory::MAX_NODES {
        return Err(format!("it has more than {} nodes", Inventory::MAX_NODES));
    }
    let dropped_profiles = baseline.profiles.iter().filter_map(|(name, base)| {
        let live = served.live_profile(name).filter(|_| !offered_profiles.contains(name))?;
        Some((name, (base, !profiles::profile_differences(&base.profile, &live.revision.profile).is_empty())))
    });
    let mut merger = Merger {
        served,
        nodes: nodes::propose(&served.inventory, baseline, &offer.nodes, context.first_new_id),
        profiles: offer
            .profiles
            .iter()
            .map(|record| profiles::propose(served, baseline, record, is_local))
            .collect(),
        dropped_profiles: dropped_profiles.collect(),
    };
    // Where two changed nodes collide, the later is blamed.
    merger.nodes.offered.sort_by_key(|node| (!node.is_overridden, node.served.is_none()));
    let mut round = 0;
    loop {
        let (plan, mut problems) = edit::assess(served, merger.changes(), 0, context);
        problems.extend(merger.doubts(&plan.next));
        if !merger.set_aside(&problems) {
            return Ok(merger.finish(plan));
        }
        round += 1;
        if round == MAX_ROUNDS {
            for node in merger.nodes.offered.iter_mut().filter(|node| matches!(node.outcome, Ok(Some(_)))) {
                node.outcome = Err("it may depend on other records that are set aside".into());
            }
        }
    }
}

impl Merger<'_> {
    /// A profile that is set aside may be meant to replace one that is dropped.
    fn is_in_doubt(&self) -> bool {
        self.profiles.iter().any(|profile| profile.outcome.is_err())
    }

    fn changes(&self) -> Changes {
        let written =
            self.nodes.offered.iter().filter_map(|node| Some((node.local_id, node.outcome.clone().ok()??)));
        let removed = self.nodes.dropped.iter().filter(|(.., is_orphan)| !is_orphan);
        let profiles =
            self.profiles.iter().filter_map(|one| Some((one.name.clone(), one.outcome.clone().ok()?.1?)));
        let retired =
            self.dropped_profiles.iter().filter(|(_, (_, is_orphan))| !is_orphan && !self.is_in_doubt());
        let retired = retired.map(|(&name, _)| (name.clone(), self.served.profiles[name].retired()));
        Changes {
            nodes: written.collect(),
            removed_nodes: removed.map(|(_, node, _)| node.id()).collect(),
            profiles: profiles.chain(retired).collect(),
            ..Changes::default()
        }
    }

    /// The changed nodes that are left without a profile, perhaps only because theirs is set aside.
    fn doubts(&self, next: &Intent) -> Vec<Problem> {
        let doubt = |proposal: &nodes::Proposal<'_>| {
            let name = &proposal.outcome.as_ref().ok()?.as_ref()?.name;
            self.served.wanted(proposal.served?).profile()?;
            matches!(next.wanted(next.inventory.node(name)?), Resolution::Unselected)
                .then(|| Problem::of_node(name.clone(), "no profile selects it, and one is set aside"))
        };
        if self.is_in_doubt() { self.nodes.offered.iter().filter_map(doubt).collect() } else { Vec::new() }
    }

    /// Says whether it found a change to blame. Profiles come first, since one of them can fail many nodes.
    fn set_aside(&mut self, problems: &[Problem]) -> bool {
        let mut written: HashMap<Name, Vec<usize>> = HashMap::new();
        for (position, node) in self.nodes.offered.iter().enumerate().filter(|_| !problems.is_empty()) {
            if let Ok(Some(node)) = &node.outcome {
                written.entry(node.name.clone()).or_default().push(position);
            }
        }
        let positions_of = |problem: &Problem| problem.node.as_ref().and_then(|name| written.get(name));
        let mut has_blamed = false;
        for problem in problems {
            for name in &problem.profiles {
                if let Some((_, is_orphan @ false)) = self.dropped_profiles.get_mut(name) {
                    (*is_orphan, has_blamed) = (true, true);
                }
            }
            // A new profile is kept, and the changed node that does not fit it is not.
            let is_at_fault = |profile: &&mut profiles::Proposal<'_>| {
                profile.is_written()
                    && problem.profiles.contains(profile.name)
                    && (profile.is_served || positions_of(problem).is_none())
            };
            if let Some(profile) = self.profiles.iter_mut().find(is_at_fault) {
                (profile.outcome, has_blamed) = (Err(problem.to_string()), true);
            }
        }
        if has_blamed {
            return true;
        }
        for problem in problems {
            // Of two with one name, the first stays.
            let Some(&position) = positions_of(problem).and_then(|positions| positions.last()) else {
                continue;
            };
            let node = &mut self.nodes.offered[position];
            if node.outcome.is_ok() {
                (node.outcome, has_blamed) = (Err(problem.message.clone()), true);
            }
        }
        has_blamed
    }

    fn loss(&self, next: &Intent) -> Loss {
        let after: HashMap<NodeId, NodeRef<'_>> =
            next.inventory.nodes().map(|node| (node.id(), node)).collect();
        let has_address = |node: NodeRef<'_>| node.ports().any(|port| !port.is_bmc() && port.ip().is_some());
        let assets = |intent: &Intent, node: NodeRef<'_>| {
            [has_address(node), node.boot_ports().next().is_some(), intent.wanted(node).profile().is_some()]
        };
        let loses = |before: &NodeRef<'_>| {
            let now = after.get(&before.id()).map_or([false; 3], |&node| assets(next, node));
            assets(self.served, *before).into_iter().zip(now).any(|(had, has)| had && !has)
        };
        let kept = || self.nodes.offered.iter().filter_map(|node| node.served);
        let dropped =
            self.nodes.dropped.iter().filter(|(base, ..)| !base.is_orphan).map(|(_, node, _)| *node);
        Loss {
            of: kept().count() + dropped.clone().count(),
            nodes: kept().filter(loses).chain(dropped).map(NodeRef::to_name).collect(),
        }
    }

    fn finish(self, plan: Plan) -> Merged {
        let orphans = self.nodes.dropped.iter().filter(|(.., is_orphan)| *is_orphan);
        let orphans = orphans.map(|(base, node, _)| BaseNode {
            is_orphan: true,
            local_id: node.id(),
            ..(*base).clone()
        });
        let staying = self.dropped_profiles.iter().filter(|(name, _)| plan.next.live_profile(name).is_some());
        let staying = staying
            .map(|(&name, &(base, is_orphan))| (name.clone(), BaseProfile { is_orphan, ..base.clone() }));
        let baseline = Baseline {
            nodes: self.nodes.offered.iter().filter_map(nodes::Proposal::next_base).chain(orphans).collect(),
            profiles: self.profiles.iter().filter_map(profiles::Proposal::next_base).chain(staying).collect(),
        };
        let profiles = self.profiles.iter().filter_map(|profile| {
            let reason = profile.outcome.as_ref().err()?.clone();
            let reason =
                reason.strip_prefix(&format!("profile {}: ", profile.name)).unwrap_or(&reason).into();
            Some(SetAside {
                kind: Kind::Profile,
                name: profile.name.to_string(),
                reason,
                has_earlier: profile.is_served,
            })
        });
        let nodes = self.nodes.offered.iter().filter_map(|node| {
            let reason = node.outcome.as_ref().err()?.clone();
            Some(SetAside { kind: Kind::Node, name: node.name(), reason, has_earlier: node.served.is_some() })
        });
        Merged { set_aside: profiles.chain(nodes).collect(), loss: self.loss(&plan.next), baseline, plan }
    }
}
