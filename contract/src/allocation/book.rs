//! A controller's allocations: its own, and its shares of the plane's.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::placement::{self, Matching, Pick};
use super::{Allocation, MAX_ALLOCATIONS, Need, Share, Start};
use crate::addressing::Addressing;
use crate::api::{AllocationView, Members, Phase};
use crate::features::{Binding, Bindings};
use crate::intent::{Intent, Resolution};
use crate::inventory::NodeRef;
use crate::model::{Name, NodeId};
use crate::selector::{abridged, expand, fold};
use crate::sync::Nonce;
use crate::template::Checker;

const BOOT_SECONDS: u32 = 1800;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    node: NodeId,
    replica: u16,
    part: usize,
    is_up: bool,
}

/// Times are seconds on a clock that runs only while the daemon does, so that no date can end anything early.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    id: Nonce,
    allocation: Allocation,
    /// Only a share has them.
    needs: Option<Vec<Need>>,
    made_at: u64,
    /// Empty while it is pending.
    members: Vec<Member>,
    /// By the date, only to tell which events of a timeline came after it.
    bound_unix_ms: u64,
    launched_at: Option<u64>,
    /// The ids of the power commands that are launching it.
    jobs: Vec<Nonce>,
    /// Whether the daemon stopped while they ran.
    #[serde(default)]
    was_interrupted: bool,
    /// The shortfall, or what failed.
    trouble: String,
    lost: usize,
}

/// Oldest first, which is the order in which they get nodes. Stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Book(Vec<Entry>);

/// A power command to give, once the book that records it is stored.
pub struct Launch {
    pub job: Nonce,
    /// The id that its nodes' bindings have.
    pub allocation: Nonce,
    /// Switch on what an interrupted launch may have left off, and cycle nothing.
    pub is_resumed: bool,
    pub start: Start,
    pub nodes: Vec<NodeId>,
}

fn bind_share<'a>(
    allocation: &Allocation,
    needs: &[Need],
    mut free: Vec<NodeRef<'a>>,
) -> Result<Vec<Pick<'a>>, String> {
    let part_of = |need: &Need| allocation.parts.iter().position(|part| part.name == need.part);
    let parts: Vec<usize> =
        needs.iter().map(part_of).collect::<Option<_>>().ok_or("it names a part that it lacks")?;
    let suggestions = needs.iter().enumerate().flat_map(|(slot, need)| {
        expand(&need.suggested).unwrap_or_default().into_iter().map(move |name| (name, slot))
    });
    let suggested: HashMap<String, usize> = suggestions.collect();
    placement::by_preference(&mut free);
    free.sort_by_key(|node| !suggested.contains_key(node.name()));
    let mut matching = Matching::new(needs.iter().map(|need| need.count as usize).collect());
    for (position, &node) in free.iter().enumerate() {
        if matching.is_full() {
            break;
        }
        let (place, fitting) = (
            allocation.label().and_then(|key| node.any_label(key)),
            Vec::from_iter(allocation.parts.iter().map(|part| part.fits(node))),
        );
        let mut fits: Vec<usize> = (0..needs.len())
            .filter(|&slot| {
                fitting[parts[slot]]
                    && needs[slot].within.as_deref().is_none_or(|within| place == Some(within))
            })
            .collect();
        fits.sort_by_key(|slot| suggested.get(node.name()) != Some(slot));
        matching.offer(position, &fits);
    }
    if !matching.is_full() {
        return Err(format!("it lacks {} free nodes", matching.room().iter().sum::<usize>()));
    }
    let picks = matching
        .finish()
        .into_iter()
        .enumerate()
        .flat_map(|(slot, chosen)| chosen.into_iter().map(move |at| (slot, at)));
    Ok(picks
        .map(|(slot, at)| Pick { node: free[at], replica: needs[slot].replica, part: parts[slot] })
        .collect())
}

impl Entry {
    fn new(id: Nonce, allocation: Allocation, needs: Option<Vec<Need>>, made_at: u64) -> Self {
        let (members, jobs, trouble) = Default::default();
        Self {
            id,
            allocation,
            needs,
            made_at,
            members,
            bound_unix_ms: 0,
            launched_at: None,
            jobs,
            was_interrupted: false,
            trouble,
            lost: 0,
        }
    }

    fn is_bound(&self) -> bool {
        !self.members.is_empty() || self.lost > 0
    }

    /// A share ends when the plane says so.
    fn seconds_left(&self, now: u64) -> Option<u64> {
        let lifetime = self.allocation.lifetime_seconds.filter(|_| self.needs.is_none())?;
        Some((self.made_at + u64::from(lifetime)).saturating_sub(now))
    }

    fn picks<'a>(
        &self,
        intent: &'a Intent,
        addressing: &Addressing,
        free: &[NodeRef<'a>],
    ) -> Result<Vec<Pick<'a>>, String> {
        self.allocation.check(intent)?;
        let (mut free, mut checker, mut unfit) = (free.to_vec(), Checker::default(), None);
        // A node for which a template has no value is passed over.
        loop {
            let picks = match &self.needs {
                Some(needs) => bind_share(&self.allocation, needs, free.clone()),
                None => {
                    placement::choose(&self.allocation, &self.allocation.demands(), free.clone(), &|_| None)
                }
            };
            let picks = picks.map_err(|lack| {
                let hint = unfit.clone().or_else(|| self.allocation.hint(intent));
                hint.iter().fold(lack, |lack, cause| format!("{lack}; {cause}"))
            })?;
            let mut faulty = HashSet::new();
            for Pick { node, part, .. } in &picks {
                let live = intent.live_profile(&self.allocation.parts[*part].launch.profile);
                if let Some(fault) = live.and_then(|live| checker.fault(live, *node, addressing)) {
                    faulty.insert(node.id());
                    unfit.get_or_insert_with(|| format!("{} is passed over: {fault}", node.name()));
                }
            }
            if faulty.is_empty() {
                return Ok(picks);
            }
            free.retain(|node| !faulty.contains(&node.id()));
        }
    }

    fn waiting(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_up)
    }

    fn launches(&mut self, new_id: &mut dyn FnMut() -> Nonce) -> Vec<Launch> {
        let launch = |start| {
            let chosen =
                self.waiting().filter(|member| self.allocation.parts[member.part].launch.start == start);
            let nodes: Vec<NodeId> = chosen.map(|member| member.node).collect();
            let is_resumed = self.was_interrupted;
            (!nodes.is_empty()).then(|| Launch {
                job: new_id(),
                allocation: self.id,
                is_resumed,
                start,
                nodes,
            })
        };
        let launches: Vec<Launch> = [Start::Netboot, Start::Cycle].into_iter().filter_map(launch).collect();
        self.jobs = launches.iter().map(|launch| launch.job).collect();
        launches
    }

    /// The first of its nodes that would not boot its profile now, and why.
    fn obstacle(&self, intent: &Intent, nodes: &HashMap<NodeId, NodeRef<'_>>) -> Option<String> {
        self.members.iter().filter_map(|member| nodes.get(&member.node)).find_map(|&node| {
            match intent.resolve(node) {
                Resolution::Allocated(_) => None,
                Resolution::Interim(_) => Some("the files of its profile are on the way".into()),
                other => Some(format!("{} would not boot its profile: {other}", node.name())),
            }
        })
    }

    fn view(&self, intent: &Intent, nodes: &HashMap<NodeId, NodeRef<'_>>, now: u64) -> AllocationView {
        let names = |members: &mut dyn Iterator<Item = &Member>| {
            fold(members.filter_map(|one| Some(nodes.get(&one.node)?.name())))
        };
        let (obstacle, waiting) = (self.obstacle(intent, nodes), abridged(names(&mut self.waiting())));
        let patience = self.allocation.boot_seconds.unwrap_or(BOOT_SECONDS);
        let is_timed =
            self.waiting().any(|one| self.allocation.parts[one.part].launch.start != Start::Manual);
        let (phase, message) = match self.launched_at {
            _ if !self.is_bound() => (Phase::Pending, self.trouble.clone()),
            _ if self.lost > 0 => (Phase::Failed, format!("{} of its nodes left this controller", self.lost)),
            _ if waiting.is_empty() => (Phase::Ready, String::new()),
            _ if !self.trouble.is_empty() => (Phase::Failed, self.trouble.clone()),
            None => (Phase::Bound, obstacle.clone().unwrap_or("it is about to be launched".into())),
            Some(at) if is_timed && now > at + u64::from(patience) => {
                (Phase::Failed, format!("{waiting} did not call home within {patience} s"))
            }
            Some(_) => (Phase::Booting, format!("waiting for {waiting} to call home")),
        };
        let message = match self.was_interrupted && !waiting.is_empty() {
            true => {
                message + "; the controller stopped during the launch, so some may still need `power cycle`"
            }
            false => message,
        };
        let mut parts = BTreeMap::<_, Vec<&Member>>::new();
        self.members
            .iter()
            .for_each(|member| parts.entry((member.replica, member.part)).or_default().push(member));
        let members = parts.into_iter().map(|((replica, part), members)| Members {
            replica,
            part: self.allocation.parts[part].name.clone(),
            domain: None,
            nodes: names(&mut members.iter().copied()),
            count: members.len(),
            up: members.iter().filter(|member| member.is_up).count(),
        });
        AllocationView {
            id: self.id,
            allocation: self.allocation.clone(),
            is_from_plane: self.needs.is_some(),
            controller: None,
            phase,
            message,
            is_launchable: self.is_bound() && obstacle.is_none(),
            members: members.collect(),
            surplus: Vec::new(),
            seconds_left: self.seconds_left(now),
        }
    }
}

fn by_id<'a>(book: &Book, intent: &'a Intent) -> HashMap<NodeId, NodeRef<'a>> {
    intent.inventory.nodes().take_while(|_| !book.is_empty()).map(|node| (node.id(), node)).collect()
}

impl Book {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.0.iter().map(|entry| &entry.allocation)
    }

    /// Whether anything in it depends on the time.
    pub fn is_timed(&self) -> bool {
        self.0.iter().any(|entry| entry.seconds_left(0).is_some() || entry.waiting().next().is_some())
    }

    pub fn seconds_to_next_end(&self, now: u64) -> Option<u64> {
        self.0.iter().filter_map(|entry| entry.seconds_left(now)).min()
    }

    /// The same one again changes nothing.
    pub fn add(&mut self, id: Nonce, allocation: Allocation, now: u64) -> Result<(), String> {
        let namesake = self.0.iter().find(|entry| entry.allocation.name == allocation.name);
        if Allocation::is_new(
            namesake.map(|entry| entry.allocation == allocation && entry.needs.is_none()),
            self.0.len(),
        )? {
            self.0.push(Entry::new(id, allocation, None, now));
        }
        Ok(())
    }

    pub fn remove(&mut self, name: &Name) -> Result<(), String> {
        let is_named = |entry: &Entry| entry.allocation.name == *name;
        match self.0.iter().position(|entry| is_named(entry) && entry.needs.is_none()) {
            Some(position) => drop(self.0.remove(position)),
            None if self.0.iter().any(is_named) => {
                return Err(format!("allocation {name} is the plane's; remove it there"));
            }
            None => return Err(format!("there is no allocation {name}")),
        }
        Ok(())
    }

    /// Takes up new shares, and gives back those that are gone. With none at all, there is no plane any more, and
    /// those that are bound become the controller's own.
    pub fn follow(&mut self, shares: Option<&[Share]>, now: u64) {
        self.0.retain_mut(|entry| match shares {
            _ if entry.needs.is_none() => true,
            Some(shares) => shares.iter().any(|share| share.id == entry.id),
            None => {
                entry.needs = None;
                entry.launched_at.get_or_insert(now);
                entry.is_bound()
            }
        });
        for Share { id, allocation, needs } in shares.unwrap_or_default().iter().take(MAX_ALLOCATIONS) {
            if self.0.iter().all(|entry| entry.id != *id) {
                self.0.push(Entry::new(*id, allocation.clone(), Some(needs.clone()), now));
            }
        }
    }

    /// Ends those whose time is up, and notes the nodes that are gone. Returns the names of those that ended.
    pub fn expire(&mut self, intent: &Intent, now: u64) -> Vec<Name> {
        let nodes = by_id(self, intent);
        for entry in &mut self.0 {
            entry.lost += entry.members.extract_if(.., |one| !nodes.contains_key(&one.node)).count();
        }
        self.0
            .extract_if(.., |entry| entry.seconds_left(now) == Some(0))
            .map(|entry| entry.allocation.name)
            .collect()
    }

    /// Gives each that is pending all its nodes, or none. `free` must leave out those that the book has.
    pub fn bind<'a>(
        &mut self,
        intent: &'a Intent,
        addressing: &Addressing,
        mut free: Vec<NodeRef<'a>>,
        unix_ms: u64,
    ) {
        for entry in self.0.iter_mut().filter(|entry| !entry.is_bound()) {
            match entry.picks(intent, addressing, &free) {
                Err(shortfall) => entry.trouble = shortfall,
                Ok(picks) => {
                    let member = |Pick { node, replica, part }: Pick<'_>| Member {
                        node: node.id(),
                        replica,
                        part,
                        is_up: false,
                    };
                    (entry.members, entry.bound_unix_ms, entry.trouble) =
                        (picks.into_iter().map(member).collect(), unix_ms, String::new());
                    let taken: HashSet<NodeId> = entry.members.iter().map(|member| member.node).collect();
                    free.retain(|node| !taken.contains(&node.id()));
                }
            }
        }
    }

    /// `upstream_pin` gives a node's pin unless that was set on the controller.
    pub fn bindings(
        &self,
        intent: &Intent,
        upstream_pin: &dyn Fn(NodeRef<'_>) -> Option<Name>,
    ) -> Arc<Bindings> {
        let (nodes, mut bindings) = (by_id(self, intent), Bindings::default());
        let members = self.0.iter().flat_map(|entry| entry.members.iter().map(move |member| (entry, member)));
        bindings.extend(members.filter_map(|(entry, member)| {
            let (part, over_pin) =
                (&entry.allocation.parts[member.part], upstream_pin(*nodes.get(&member.node)?));
            let (allocation, profile) = (entry.allocation.name.clone(), part.launch.profile.clone());
            Some((
                member.node,
                Binding { id: entry.id, allocation, part: part.name.clone(), profile, over_pin },
            ))
        }));
        Arc::new(bindings)
    }

    /// The nodes that have yet to call home, each with its profile and the date of its binding.
    pub fn awaited(&self) -> impl Iterator<Item = (NodeId, &Name, u64)> {
        self.0.iter().flat_map(|entry| {
            entry
                .waiting()
                .map(|one| (one.node, &entry.allocation.parts[one.part].launch.profile, entry.bound_unix_ms))
        })
    }

    pub fn note_up(&mut self, nodes: &HashSet<NodeId>) {
        self.0
            .iter_mut()
            .flat_map(|entry| &mut entry.members)
            .for_each(|member| member.is_up |= nodes.contains(&member.node));
    }

    /// Marks as launched the controller's own that are ready for it, and the share that the plane names. None is launched twice.
    pub fn launch(
        &mut self,
        intent: &Intent,
        share: Option<Nonce>,
        now: u64,
        new_id: &mut dyn FnMut() -> Nonce,
    ) -> Vec<Launch> {
        let (nodes, mut launches) = (by_id(self, intent), Vec::new());
        for entry in self.0.iter_mut().filter(|entry| entry.is_bound() && entry.launched_at.is_none()) {
            if (entry.needs.is_some() && Some(entry.id) != share) || entry.obstacle(intent, &nodes).is_some()
            {
                continue;
            }
            entry.launched_at = Some(now);
            launches.extend(entry.launches(new_id));
        }
        launches
    }

    /// Call it once after a start of the daemon, when none of the book's power commands runs any more.
    pub fn resume(&mut self, new_id: &mut dyn FnMut() -> Nonce) -> Vec<Launch> {
        let resume = |entry: &mut Entry| {
            entry.was_interrupted = true;
            entry.launches(new_id)
        };
        self.0.iter_mut().filter(|entry| !entry.jobs.is_empty()).flat_map(resume).collect()
    }

    pub fn is_launched(&self, id: Nonce) -> bool {
        self.0.iter().any(|entry| entry.id == id && entry.launched_at.is_some())
    }

    pub fn note_end(&mut self, job: Nonce, failure: Option<&str>) {
        for entry in self.0.iter_mut().filter(|entry| entry.jobs.contains(&job)) {
            entry.jobs.retain(|other| *other != job);
            if let Some(message) = failure {
                entry.trouble = format!("{message:.1000}");
            }
        }
    }

    pub fn views(&self, intent: &Intent, now: u64) -> Vec<AllocationView> {
        let nodes = by_id(self, intent);
        self.0.iter().map(|entry| entry.view(intent, &nodes, now)).collect()
    }
}
