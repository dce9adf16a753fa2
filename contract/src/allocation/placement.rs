//! Choosing nodes for the parts of an allocation.

use std::collections::{BTreeMap, VecDeque};

use super::{Allocation, Part};
use crate::inventory::NodeRef;
use crate::selector::natural_order;

/// Gives candidates to slots. A later candidate may move an earlier one to another slot that it fits, so all slots are
/// filled whenever that is possible, and by the earliest candidates that can.
pub(super) struct Matching {
    room: Vec<usize>,
    /// For each slot, its candidates by the slots that they fit.
    taken: Vec<BTreeMap<Vec<usize>, Vec<usize>>>,
}

impl Matching {
    pub fn new(room: Vec<usize>) -> Self {
        Self { taken: vec![BTreeMap::new(); room.len()], room }
    }

    pub fn is_full(&self) -> bool {
        self.room.iter().all(|&room| room == 0)
    }

    /// How many each slot still lacks.
    pub fn room(&self) -> &[usize] {
        &self.room
    }

    pub fn offer(&mut self, candidate: usize, fits: &[usize]) {
        // For each slot that was reached: from which, by moving which kind of candidate.
        let mut reached: BTreeMap<usize, Option<(usize, &Vec<usize>)>> =
            fits.iter().map(|&slot| (slot, None)).collect();
        let mut queue = VecDeque::from_iter(fits.iter().copied());
        let mut slot = loop {
            let Some(slot) = queue.pop_front() else { return };
            if self.room[slot] > 0 {
                break slot;
            }
            for (kind, &next) in
                self.taken[slot].keys().flat_map(|kind| kind.iter().map(move |next| (kind, next)))
            {
                reached.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    Some((slot, kind))
                });
            }
        };
        let path: Vec<_> = std::iter::successors(reached[&slot], |(from, _)| reached[from])
            .map(|(from, kind)| (from, kind.clone()))
            .collect();
        self.room[slot] -= 1;
        for (from, kind) in path {
            let moved = self.taken[from].get_mut(&kind).and_then(Vec::pop);
            self.taken[from].retain(|_, candidates| !candidates.is_empty());
            self.taken[slot].entry(kind).or_default().extend(moved);
            slot = from;
        }
        self.taken[slot].entry(fits.into()).or_default().push(candidate);
    }

    /// The candidates of each slot, in rising order.
    pub fn finish(self) -> Vec<Vec<usize>> {
        let sorted = |kinds: BTreeMap<_, Vec<usize>>| {
            let mut candidates: Vec<usize> = kinds.into_values().flatten().collect();
            candidates.sort_unstable();
            candidates
        };
        self.taken.into_iter().map(sorted).collect()
    }
}

/// Nodes without accelerators go first, so that those with some stay for the parts that ask for them.
pub(super) fn by_preference(nodes: &mut [NodeRef<'_>]) {
    let cost = |node: &NodeRef<'_>| {
        (node.bmc().is_none(), node.traits().gres.iter().map(|one| one.count).sum::<usize>())
    };
    nodes.sort_by(|a, b| cost(a).cmp(&cost(b)).then_with(|| natural_order(a.name(), b.name())));
}

#[derive(Clone)]
struct Candidate<'a> {
    node: NodeRef<'a>,
    /// The positions of the parts that it fits.
    fits: Vec<usize>,
}

/// What one replica lacks.
pub(super) struct Demand<'a> {
    pub replica: u16,
    /// By part.
    pub counts: Vec<usize>,
    /// Where its other nodes are.
    pub anchor: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    pub node: NodeRef<'a>,
    pub replica: u16,
    pub part: usize,
}

/// The picks, or how many each part lacks.
fn fill<'a>(
    candidates: &[&Candidate<'a>],
    demands: &[&Demand<'_>],
    parts: usize,
) -> Result<Vec<Pick<'a>>, Vec<usize>> {
    let mut matching =
        Matching::new((0..parts).map(|part| demands.iter().map(|one| one.counts[part]).sum()).collect());
    for (position, candidate) in candidates.iter().enumerate() {
        if matching.is_full() {
            break;
        }
        matching.offer(position, &candidate.fits);
    }
    if !matching.is_full() {
        return Err(matching.room().into());
    }
    let picks = matching.finish().into_iter().enumerate().flat_map(|(part, chosen)| {
        let replicas = demands.iter().flat_map(move |one| std::iter::repeat_n(one.replica, one.counts[part]));
        chosen.into_iter().zip(replicas).map(move |(position, replica)| Pick {
            node: candidates[position].node,
            replica,
            part,
        })
    });
    Ok(picks.collect())
}

type Places<'a> = Vec<(Option<&'a str>, Vec<Candidate<'a>>)>;

/// Each replica in one place: its anchor, or else the smallest that holds it. Returns those that no place holds too.
fn pack_whole<'a, 'd>(
    places: &mut Places<'a>,
    demands: &'d [Demand<'d>],
    parts: usize,
) -> (Vec<Pick<'a>>, Vec<&'d Demand<'d>>) {
    let (mut all, mut left) = (Vec::new(), Vec::new());
    for demand in demands {
        places.sort_by_key(|(_, candidates)| candidates.len());
        let size = demand.counts.iter().sum();
        let mut fitting = places.iter_mut().filter(|(place, candidates)| {
            candidates.len() >= size && demand.anchor.is_none_or(|anchor| *place == Some(anchor))
        });
        let Some((picks, candidates)) = fitting.find_map(|(_, candidates)| {
            Some((fill(&Vec::from_iter(&*candidates), &[demand], parts).ok()?, candidates))
        }) else {
            left.push(demand);
            continue;
        };
        let taken: hashbrown::HashSet<_> = picks.iter().map(|pick| pick.node.id()).collect();
        candidates.retain(|one| !taken.contains(&one.node.id()));
        all.extend(picks);
    }
    (all, left)
}

fn shortfall(parts: &[Part], demands: &[Demand<'_>], lacking: &[usize]) -> String {
    let lines = parts.iter().zip(lacking).enumerate().filter(|(_, (_, lacking))| **lacking > 0).map(
        |(position, (part, lacking))| {
            let wanted: usize = demands.iter().map(|one| one.counts[position]).sum();
            format!("part {} lacks {lacking} of {wanted} free nodes", part.name)
        },
    );
    lines.collect::<Vec<_>>().join("; ")
}

/// All that is demanded, or the shortfall in words. `domain_of` serves where no label is named.
pub(super) fn choose<'a>(
    allocation: &Allocation,
    demands: &[Demand<'_>],
    mut free: Vec<NodeRef<'a>>,
    domain_of: &dyn Fn(NodeRef<'a>) -> Option<&'a str>,
) -> Result<Vec<Pick<'a>>, String> {
    let parts = &allocation.parts;
    free.retain(|&node| parts.iter().any(|part| part.fits(node)));
    by_preference(&mut free);
    let mut places = BTreeMap::<Option<&str>, Vec<Candidate<'a>>>::new();
    for node in free {
        let place = allocation.label().map_or_else(|| domain_of(node), |key| node.any_label(key));
        let fits = (0..parts.len()).filter(|&part| parts[part].fits(node)).collect();
        places.entry(place).or_default().push(Candidate { node, fits });
    }
    // Nodes that lack the label are not known to be together, or apart.
    let unplaced = allocation
        .label()
        .and_then(|_| places.remove(&None))
        .filter(|_| !allocation.strict)
        .unwrap_or_default();
    let places: Places<'a> = places.into_iter().collect();
    let fill_from_largest = |mut places: Places<'a>, demands: &[&Demand<'_>]| {
        places.sort_by_key(|(_, candidates)| std::cmp::Reverse(candidates.len()));
        let mut ranked: Vec<_> =
            places.iter().flat_map(|(_, candidates)| candidates.iter().enumerate()).collect();
        if allocation.spread.is_some() {
            ranked.sort_by_key(|(turn, _)| *turn);
        }
        let ordered: Vec<_> = ranked.into_iter().map(|(_, candidate)| candidate).chain(&unplaced).collect();
        fill(&ordered, demands, parts.len())
    };
    if allocation.spread.is_none() {
        let mut rest = places.clone();
        let (whole, left) = pack_whole(&mut rest, demands, parts.len());
        if (left.is_empty() || !allocation.strict)
            && let Ok(split) = fill_from_largest(rest, &left)
        {
            return Ok([whole, split].concat());
        }
    }
    match fill_from_largest(places, &Vec::from_iter(demands)) {
        Err(lacking) => Err(shortfall(parts, demands, &lacking)),
        Ok(_) if allocation.strict => Err(format!(
            "enough nodes are free, but no one {} holds a whole replica",
            allocation.pack.as_deref().unwrap_or("domain")
        )),
        Ok(picks) => Ok(picks),
    }
}

impl Allocation {
    /// All that it asks for.
    pub(super) fn demands(&self) -> Vec<Demand<'_>> {
        let counts: Vec<usize> = self.parts.iter().map(|part| part.count as usize).collect();
        (1..=self.replicas).map(|replica| Demand { replica, counts: counts.clone(), anchor: None }).collect()
    }
}
