//! Laying local intent over a new upstream one, and setting aside the records that do not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::baseline::{BaseNode, BaseProfile, Baseline};
use super::guard::Loss;
use super::{definitions, nodes, profiles};
use crate::edit::{self, Changes, Context, Plan, Problem};
use crate::intent::{Intent, LiveProfile, Resolution};
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Name, NodeId, Profile, Revision};
use crate::selector::fold;
use crate::sync::{Kind, Offer, SetAside};
use crate::template::Checker;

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
    definitions: definitions::Proposals<'a>,
    /// Served profiles that the offer lacks.
    dropped_profiles: BTreeMap<&'a Name, DroppedProfile<'a>>,
}

struct DroppedProfile<'a> {
    base: &'a BaseProfile,
    is_overridden: bool,
    /// Whether a node that upstream does not speak for would be left without it.
    is_needed: bool,
    /// Those of them that are not pinned to it.
    selected: BTreeSet<&'a str>,
}

impl DroppedProfile<'_> {
    /// What stays of it as an orphan. It selects only those that need it, so that it competes for no other.
    fn narrowed(&self) -> Profile {
        Profile { select: fold(self.selected.iter().copied()).parse().ok(), ..self.base.profile.clone() }
    }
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
        let is_overridden = !profiles::profile_differences(&base.profile, &live.revision.profile).is_empty();
        Some((name, DroppedProfile { base, is_overridden, is_needed: false, selected: BTreeSet::new() }))
    });
    let mut merger = Merger {
        served,
        nodes: nodes::propose(&served.inventory, baseline, &offer.nodes, context.first_new_id),
        profiles: offer
            .profiles
            .iter()
            .map(|record| profiles::propose(served, baseline, record, is_local))
            .collect(),
        definitions: definitions::Proposals::new(&served.inventory.definitions, baseline, &offer.definitions),
        dropped_profiles: dropped_profiles.collect(),
    };
    // Where two changed nodes collide, the later is blamed.
    merger.nodes.offered.sort_by_key(|node| (!node.is_overridden, node.served.is_none()));
    let mut round = 0;
    loop {
        let (mut plan, mut problems) = edit::assess(served, merger.changes(context), 0, context);
        if let Some(report) = offer.traits.clone() {
            plan.next.inventory = Arc::new(report.laid_over(&plan.next.inventory));
        }
        problems.extend(merger.doubts(&plan.next, context, is_local));
        if !merger.keep_needed_profiles(&plan.next) && !merger.set_aside(&problems) {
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

    fn changes(&self, context: Context<'_>) -> Changes {
        let written =
            self.nodes.offered.iter().filter_map(|node| Some((node.local_id, node.outcome.clone().ok()??)));
        let removed = self.nodes.dropped.iter().filter(|(.., is_orphan)| !is_orphan);
        let profiles =
            self.profiles.iter().filter_map(|one| Some((one.name.clone(), one.outcome.clone().ok()?.1?)));
        let retired =
            self.dropped_profiles.iter().filter(|(_, one)| !one.is_overridden && !self.is_in_doubt());
        let retired = retired.filter_map(|(&name, one)| {
            let mut history = self.served.profiles[name].clone();
            match one.narrowed() {
                _ if !one.is_needed => history = history.retired(),
                narrowed if narrowed == one.base.profile => return None,
                narrowed => history.push(narrowed, context.now_unix_ms),
            }
            Some((name.clone(), history))
        });
        Changes {
            nodes: written.collect(),
            removed_nodes: removed.map(|(_, node, _)| node.id()).collect(),
            profiles: profiles.chain(retired).collect(),
            definitions: self.definitions.changes(),
            ..Changes::default()
        }
    }

    /// The changed nodes that would be worse off for now: without a profile while one is set aside, or unable to boot
    /// their last revision while the files of the next are on the way.
    fn doubts(
        &self,
        next: &Intent,
        context: Context<'_>,
        is_local: &dyn Fn(&Revision) -> bool,
    ) -> Vec<Problem> {
        let awaited: Vec<&str> = next
            .live_profiles()
            .iter()
            .filter(|live| !is_local(&live.revision))
            .map(LiveProfile::name)
            .collect();
        let mut checker = Checker::default();
        let doubt = |proposal: &nodes::Proposal<'_>| {
            let node = next.inventory.node(&proposal.outcome.as_ref().ok()?.as_ref()?.name)?;
            let last = self.served.standing(proposal.served?).profile()?;
            let message = match next.wanted(node) {
                Resolution::Unselected if self.is_in_doubt() => {
                    "no profile selects it, and one is set aside".into()
                }
                wanted => {
                    let new = wanted
                        .profile()
                        .filter(|new| awaited.contains(&new.name()) && is_local(&last.revision))?;
                    checker.fault(last, node, context.addressing)?;
                    format!("its change waits for the files of profile {}", new.name())
                }
            };
            Some(Problem::of_node(node.to_name(), message))
        };
        self.nodes.offered.iter().filter_map(doubt).collect()
    }

    /// Local nodes, orphans and nodes that are set aside keep a profile that upstream no longer sends, unless another
    /// selects them. Says whether it found one more.
    fn keep_needed_profiles(&mut self, next: &Intent) -> bool {
        let set_aside =
            self.nodes.offered.iter().filter(|node| node.outcome.is_err()).filter_map(|node| node.served);
        let orphans =
            self.nodes.dropped.iter().filter(|(.., is_orphan)| *is_orphan).map(|(_, node, _)| *node);
        let mut has_found = false;
        for node in set_aside.chain(orphans).chain(self.nodes.local.iter().copied()) {
            if let Resolution::Selected(live) = self.served.wanted(node)
                && let Some(dropped) = self.dropped_profiles.get_mut(&live.revision.profile.name)
                && next.inventory.node(node.name()).is_some_and(|node| next.wanted(node).profile().is_none())
            {
                dropped.is_needed = true;
                has_found |= dropped.selected.insert(node.name());
            }
        }
        has_found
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
        let mut has_blamed = self.definitions.blame(problems);
        for problem in problems {
            for name in &problem.profiles {
                if let Some(dropped) =
                    self.dropped_profiles.get_mut(name).filter(|one| !one.is_needed && !one.is_overridden)
                {
                    (dropped.is_needed, has_blamed) = (true, true);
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
            if let Ok(written) = &node.outcome {
                let pin = written.as_ref().and_then(|node| node.profile.as_ref());
                let reason = match self
                    .profiles
                    .iter()
                    .find(|one| Some(one.name) == pin && one.outcome.is_err() && !one.is_served)
                {
                    Some(profile) => format!("its profile {} is set aside", profile.name),
                    None => problem.message.clone(),
                };
                (node.outcome, has_blamed) = (Err(reason), true);
            }
        }
        has_blamed
    }

    fn loss(&self, next: &Intent) -> Loss {
        let after: HashMap<NodeId, NodeRef<'_>> =
            next.inventory.nodes().map(|node| (node.id(), node)).collect();
        let has_address =
            |node: NodeRef<'_>| node.ports().any(|port| !port.is_bmc() && port.addresses().next().is_some());
        let assets = |intent: &Intent, node: NodeRef<'_>| {
            [
                has_address(node),
                node.host_port().is_some_and(|port| port.mac().is_some()),
                node.boot_ports().next().is_some(),
                intent.wanted(node).profile().is_some(),
            ]
        };
        let loses = |before: &NodeRef<'_>| {
            let now = after.get(&before.id()).map_or([false; 4], |&node| assets(next, node));
            assets(self.served, *before).into_iter().zip(now).any(|(had, has)| had && !has)
        };
        let kept = || self.nodes.offered.iter().filter_map(|node| node.served);
        let dropped =
            self.nodes.dropped.iter().filter(|(base, ..)| !base.is_orphan).map(|(_, node, _)| *node);
        let mut lost: Vec<NodeRef<'_>> = kept().filter(loses).chain(dropped.clone()).collect();
        let is_total = !lost.is_empty() && lost.len() == kept().count() + dropped.count();
        lost.extend(self.nodes.local.iter().copied().filter(loses));
        Loss {
            is_total,
            nodes: lost.into_iter().map(|node| (node.id(), node.to_name())).collect(),
            of: self.served.inventory.len(),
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
        let staying = staying.map(|(&name, one)| {
            let is_narrowed = !one.is_overridden && !self.is_in_doubt();
            let profile = if is_narrowed { one.narrowed() } else { one.base.profile.clone() };
            (name.clone(), BaseProfile { is_orphan: one.is_overridden || is_narrowed, profile })
        });
        let baseline = Baseline {
            nodes: self.nodes.offered.iter().filter_map(nodes::Proposal::next_base).chain(orphans).collect(),
            profiles: self.profiles.iter().filter_map(profiles::Proposal::next_base).chain(staying).collect(),
            definitions: self.definitions.next_base(),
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
        Merged {
            set_aside: self.definitions.set_aside().chain(profiles).chain(nodes).collect(),
            loss: self.loss(&plan.next),
            baseline,
            plan,
        }
    }
}
