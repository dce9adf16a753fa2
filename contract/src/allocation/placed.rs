//! An allocation on the plane: which domain has which share, and what to do next.
//!
//! A share that is withdrawn stays on record until its controller has let go, so no outage or crash leaks a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::placement::{self, Demand, Pick};
use super::{Allocation, Need, Share};
use crate::api::{AllocationView, Members, Phase, Surplus};
use crate::intent::Intent;
use crate::inventory::NodeRef;
use crate::model::Name;
use crate::selector::fold;
use crate::sync::Nonce;

const PATIENCE_SECONDS: u16 = 30;
/// How long a domain that has refused a share gets no other of that allocation.
const AVOID_MS: u64 = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchState {
    Waiting,
    Expired,
    Claimed,
}

/// What the plane knows of its domains.
pub trait Sites {
    fn intent(&self) -> &Intent;
    /// The nodes that primaries in contact report as free, less those that a share has in mind.
    fn free(&self) -> Vec<NodeRef<'_>>;
    fn has_primary(&self, domain: &str) -> bool;
    fn is_heard(&self, domain: &str) -> bool;
    /// The number of the generation that the primary has accepted.
    fn accepted(&self, domain: &str) -> u64;
    fn report(&self, domain: &str, share: Nonce) -> Option<&AllocationView>;
    fn launch_state(&self, action: Nonce) -> LaunchState;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: Nonce,
    pub domain: Name,
    pub needs: Vec<Need>,
    /// When the controller was last asked for anything.
    asked_unix_ms: u64,
    /// The action that launches it.
    pub launch: Option<Nonce>,
    /// Its nodes may have been rebooted, so it is never moved.
    is_launched: bool,
    /// The number of the first generation without it.
    withdrawn: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub id: Nonce,
    pub allocation: Allocation,
    pub made_unix_ms: u64,
    pub is_releasing: bool,
    grants: Vec<Grant>,
    /// Each with the end of that.
    avoided: BTreeMap<Name, u64>,
}

impl Grant {
    fn size(&self) -> usize {
        self.needs.iter().map(|need| need.count as usize).sum()
    }

    fn report<'a>(&self, sites: &'a dyn Sites) -> Option<&'a AllocationView> {
        sites.report(&self.domain, self.id)
    }

    /// Whether its nodes may be taken without yet showing so in the controller's report.
    pub fn is_unanswered(&self, sites: &dyn Sites) -> bool {
        self.report(sites).is_none()
    }
}

impl Placed {
    pub fn new(id: Nonce, allocation: Allocation, made_unix_ms: u64) -> Self {
        Self {
            id,
            allocation,
            made_unix_ms,
            is_releasing: false,
            grants: Vec::new(),
            avoided: BTreeMap::new(),
        }
    }

    pub fn patience_ms(&self) -> u64 {
        1000 * u64::from(self.allocation.patience_seconds.unwrap_or(PATIENCE_SECONDS))
    }

    /// Those that are in their domains' intents.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(|grant| grant.withdrawn.is_none())
    }

    pub fn domains(&self) -> impl Iterator<Item = &Name> {
        self.grants.iter().map(|grant| &grant.domain)
    }

    pub fn shares_of(&self, domain: &str) -> impl Iterator<Item = Share> {
        let own = self.grants().filter(move |grant| *grant.domain == *domain);
        own.map(|grant| Share {
            id: grant.id,
            allocation: self.allocation.clone(),
            needs: grant.needs.clone(),
        })
    }

    pub fn is_over(&self) -> bool {
        self.is_releasing && self.grants.is_empty()
    }

    fn ms_left(&self, now: u64) -> Option<u64> {
        Some((self.made_unix_ms + 1000 * u64::from(self.allocation.lifetime_seconds?)).saturating_sub(now))
    }

    pub fn is_whole(&self) -> bool {
        self.grants().map(Grant::size).sum::<usize>() >= self.allocation.size()
    }

    /// Whether [`Self::advance`] has nothing to do, whatever controllers report.
    pub fn is_settled(&self, now: u64) -> bool {
        let is_running = |grant: &Grant| grant.is_launched && grant.withdrawn.is_none();
        !self.is_releasing
            && self.ms_left(now) != Some(0)
            && self.is_whole()
            && self.grants.iter().all(is_running)
    }

    /// New shares for all that the `kept` ones lack, in other domains than the `excluded`.
    fn plan<'s>(
        &self,
        kept: &[&Grant],
        excluded: &[&Name],
        sites: &'s dyn Sites,
    ) -> Result<BTreeMap<&'s Name, Vec<Need>>, String> {
        let (allocation, intent) = (&self.allocation, sites.intent());
        allocation.check(intent)?;
        let mut demands: Vec<Demand<'_>> = allocation.demands();
        for (grant, need) in kept.iter().flat_map(|grant| grant.needs.iter().map(move |need| (grant, need))) {
            let demand = &mut demands[usize::from(need.replica) - 1];
            let part = allocation.parts.iter().position(|part| part.name == need.part).unwrap_or(0);
            demand.counts[part] -= need.count as usize;
            demand.anchor =
                if allocation.label().is_some() { need.within.as_deref() } else { Some(&grant.domain) };
        }
        demands.retain(|demand| demand.counts.iter().any(|&count| count > 0));
        let domain_of = |node: NodeRef<'_>| intent.domain_of(node).map(|domain| &domain.name);
        let mut free = sites.free();
        free.retain(|&node| domain_of(node).is_some_and(|domain| !excluded.contains(&domain)));
        let mut chosen = BTreeMap::<_, Vec<&str>>::new();
        for Pick { node, replica, part } in
            placement::choose(allocation, &demands, free, &|node| Some(domain_of(node)?))?
        {
            let within = allocation.label().and_then(|key| node.any_label(key));
            chosen.entry((domain_of(node), replica, part, within)).or_default().push(node.name());
        }
        let mut needs = BTreeMap::<_, Vec<Need>>::new();
        for ((domain, replica, part, within), names) in chosen {
            let (part, count, within) =
                (allocation.parts[part].name.clone(), names.len() as u32, within.map(Into::into));
            domain.into_iter().for_each(|domain| {
                needs.entry(domain).or_default().push(Need {
                    replica,
                    part: part.clone(),
                    count,
                    within: within.clone(),
                    suggested: fold(names.iter().copied()),
                })
            });
        }
        Ok(needs)
    }

    fn is_silent(&self, grant: &Grant, sites: &dyn Sites, now: u64) -> bool {
        let is_overdue = match grant.launch {
            Some(action) => sites.launch_state(action) == LaunchState::Expired,
            None => grant.is_unanswered(sites) && now >= grant.asked_unix_ms + self.patience_ms(),
        };
        !grant.is_launched && (is_overdue || (grant.launch.is_none() && !sites.is_heard(&grant.domain)))
    }

    fn withdraw(&mut self, commit: u64, goes: impl Fn(&Grant) -> bool) {
        self.grants
            .iter_mut()
            .filter(|grant| goes(grant))
            .for_each(|grant| _ = grant.withdrawn.get_or_insert(commit));
    }

    /// Gives what is lacking, and what silent controllers have, to other domains if those can take it all.
    fn place(&mut self, sites: &dyn Sites, now: u64, commit: u64, new_id: &mut dyn FnMut() -> Nonce) {
        let (silent, kept): (Vec<&Grant>, Vec<&Grant>) =
            self.grants().partition(|grant| self.is_silent(grant, sites, now));
        if silent.is_empty() && self.is_whole() {
            return;
        }
        // A domain that has yet to let go of an earlier share has not answered since.
        let unresponsive =
            self.grants.iter().filter(|grant| grant.withdrawn.is_some()).chain(silent.iter().copied());
        let excluded: Vec<&Name> =
            unresponsive.map(|grant| &grant.domain).chain(self.avoided.keys()).collect();
        let (planned, silent) =
            (self.plan(&kept, &excluded, sites), Vec::from_iter(silent.iter().map(|grant| grant.id)));
        match planned {
            Ok(needs) => {
                self.withdraw(commit, |grant| silent.contains(&grant.id));
                self.grants.extend(needs.into_iter().map(|(domain, needs)| Grant {
                    id: new_id(),
                    domain: domain.clone(),
                    needs,
                    asked_unix_ms: now,
                    launch: None,
                    is_launched: false,
                    withdrawn: None,
                }));
            }
            // Two allocations that each kept a part could wait for each other for ever.
            Err(_) if !self.is_whole() && self.grants().all(|grant| grant.launch.is_none()) => {
                self.withdraw(commit, |_| true)
            }
            Err(_) => {}
        }
    }

    /// Takes the next step, as of the commit with this number. Each new `launch` needs an action.
    pub fn advance(&mut self, sites: &dyn Sites, now: u64, commit: u64, new_id: &mut dyn FnMut() -> Nonce) {
        self.is_releasing |= self.ms_left(now) == Some(0);
        self.grants.retain(|grant| {
            let has_let_go =
                |number| sites.accepted(&grant.domain) >= number && grant.report(sites).is_none();
            grant.withdrawn.is_none_or(|number| sites.has_primary(&grant.domain) && !has_let_go(number))
        });
        if self.is_releasing {
            return self.withdraw(commit, |_| true);
        }
        self.avoided.retain(|_, until| now < *until);
        for grant in self.grants.iter_mut().filter(|grant| grant.withdrawn.is_none() && !grant.is_launched) {
            let phase = grant.report(sites).map(|report| report.phase);
            grant.is_launched = matches!(phase, Some(Phase::Booting | Phase::Ready))
                || grant.launch.is_some_and(|action| sites.launch_state(action) == LaunchState::Claimed);
            if !grant.is_launched && matches!(phase, Some(Phase::Pending | Phase::Failed)) {
                grant.withdrawn = Some(commit);
                self.avoided.insert(grant.domain.clone(), now + AVOID_MS);
            }
        }
        self.place(sites, now, commit, new_id);
        let is_ready = |grant: &Grant| {
            grant.is_launched || grant.report(sites).is_some_and(|report| report.is_launchable)
        };
        if self.is_whole() && self.grants().all(is_ready) {
            for grant in
                self.grants.iter_mut().filter(|grant| grant.withdrawn.is_none() && !grant.is_launched)
            {
                let is_due =
                    grant.launch.is_none_or(|action| sites.launch_state(action) == LaunchState::Expired);
                if is_due && sites.is_heard(&grant.domain) {
                    (grant.launch, grant.asked_unix_ms) = (Some(new_id()), now);
                }
            }
        }
    }

    fn standing(&self, grant: &Grant, sites: &dyn Sites, now: u64) -> (Phase, String) {
        let is_overdue = now > grant.asked_unix_ms + 2 * self.patience_ms();
        let (phase, message) = match grant.report(sites) {
            None | Some(AllocationView { phase: Phase::Pending, .. }) if grant.is_launched => {
                (Phase::Failed, "its controller does not have the share any more".into())
            }
            None => (Phase::Pending, "waiting for its controller to answer".into()),
            Some(AllocationView { phase: Phase::Bound, .. }) if grant.is_launched && is_overdue => {
                (Phase::Failed, "its controller took up the launch, and has not reported that it ran".into())
            }
            Some(report) => (report.phase, report.message.clone()),
        };
        (phase, if message.is_empty() { message } else { format!("{}: {message}", grant.domain) })
    }

    pub fn view(&self, sites: &dyn Sites, now: u64) -> AllocationView {
        let standings: Vec<_> = self.grants().map(|grant| self.standing(grant, sites, now)).collect();
        let order = [Phase::Failed, Phase::Pending, Phase::Bound, Phase::Booting];
        let (phase, message) = if self.is_releasing {
            (Phase::Releasing, "waiting for controllers to let go".into())
        } else if !self.is_whole() {
            let excluded: Vec<&Name> = self.avoided.keys().collect();
            let shortfall = self.plan(&Vec::from_iter(self.grants()), &excluded, sites).err();
            let hint = self.allocation.hint(sites.intent()).map(|hint| format!("; {hint}"));
            let refusals = self.avoided.keys().map(|domain| format!("; {domain} has refused its share"));
            (
                Phase::Pending,
                [shortfall.unwrap_or("it is being placed".into())]
                    .into_iter()
                    .chain(hint)
                    .chain(refusals)
                    .collect(),
            )
        } else {
            let phase = order
                .into_iter()
                .find(|phase| standings.iter().any(|(own, _)| own == phase))
                .unwrap_or(Phase::Ready);
            let messages =
                standings.iter().filter(|(own, message)| *own == phase && !message.is_empty()).take(5);
            (phase, messages.map(|(_, message)| &**message).collect::<Vec<_>>().join("; "))
        };
        let members = self.grants().flat_map(|grant| {
            let reported = grant.report(sites).into_iter().flat_map(|report| report.members.clone());
            reported.map(|members| Members { domain: Some(grant.domain.clone()), ..members })
        });
        let mut members: Vec<Members> = members.collect();
        members.sort_by_key(|members| members.replica);
        let surplus = self.grants.iter().filter(|grant| {
            grant.withdrawn.is_some()
                && grant.report(sites).is_none_or(|report| report.phase != Phase::Pending)
        });
        AllocationView {
            id: self.id,
            allocation: self.allocation.clone(),
            is_from_plane: true,
            controller: None,
            phase,
            message,
            is_launchable: self.is_whole()
                && self.grants().all(|grant| grant.report(sites).is_some_and(|one| one.is_launchable)),
            members,
            surplus: surplus
                .map(|grant| Surplus { domain: grant.domain.clone(), count: grant.size() })
                .collect(),
            seconds_left: self.ms_left(now).map(|ms| ms / 1000),
        }
    }
}
