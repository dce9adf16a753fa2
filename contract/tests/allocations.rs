//! Choosing nodes, and a seeded simulation of a plane and its controllers that compete for them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use rackboot_contract::addressing::{Addressing, Subnet};
use rackboot_contract::allocation::{Allocation, Book, LaunchState, Placed, Share, Sites, is_free};
use rackboot_contract::api::{AllocationView, Phase};
use rackboot_contract::edit::{self, Context};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::expand;
use rackboot_contract::sync::Nonce;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn addressing() -> Addressing {
    let server = "192.0.2.1".parse().unwrap();
    let subnet = Subnet {
        proxy: false,
        net: "192.0.2.0/24".parse().unwrap(),
        pool: None,
        router: None,
        server: Some(server),
    };
    Addressing {
        subnets: vec![subnet],
        own_addresses: vec![server],
        domain: "lab.internal".into(),
        http_port: 80,
    }
}

/// Allocatable unless its labels say otherwise.
fn node(number: usize, mut labels: Value) -> Value {
    labels.as_object_mut().unwrap().entry("allocatable").or_insert("true".into());
    let interface = json!({"mac": format!("2:0:0:0:0:{number:x}"), "ip": format!("192.0.2.{}", 10 + number)});
    json!({"name": format!("n{number}"), "labels": labels, "interfaces": [interface]})
}

/// It has the profile `job`. Each domain selects the rack of its name.
fn intent_of(nodes: &[Value], domains: &[&str]) -> Intent {
    let domains: Vec<_> =
        domains.iter().map(|name| json!({"name": name, "select": format!("rack={name}")})).collect();
    let kernel = json!({"source": "/k", "sha256": "ab".repeat(32), "size": 1});
    let edits = [
        json!({"apply": {"nodes": nodes, "domains": domains}}),
        json!({"set_profile": {"name": "job", "patch": {"kernel": kernel}}}),
    ];
    edits.into_iter().fold(Intent::default(), |intent, edit| {
        let context = Context {
            addressing: &addressing(),
            leases: &Default::default(),
            now_unix_ms: 0,
            first_new_id: NodeId(1),
            sheets: None,
        };
        edit::plan(&intent, serde_json::from_value(edit).unwrap(), context).unwrap().next
    })
}

/// Each part is a count and a selector.
fn allocation(name: &str, parts: &[(usize, &str)], mut more: Value) -> Allocation {
    let part = |(&(count, select), name): (&(usize, &str), char)| json!({"name": name, "count": count, "select": select, "launch": {"profile": "job"}});
    (more["name"], more["parts"]) = (name.into(), parts.iter().zip('a'..).map(part).collect());
    serde_json::from_value(more).unwrap()
}

fn nodes_of(view: &AllocationView) -> Vec<String> {
    view.members.iter().flat_map(|members| expand(&members.nodes).unwrap()).collect()
}

fn with_bindings(intent: &Intent, book: &Book) -> Intent {
    let mut bound = intent.clone();
    bound.inventory = Arc::new(intent.inventory.with_bindings(book.bindings(intent, &|_| None)));
    bound
}

fn free_in(intent: &Intent) -> Vec<NodeRef<'_>> {
    intent.inventory.nodes().filter(|&node| is_free(node, intent, false)).collect()
}

fn bind(book: &mut Book, intent: &Intent) {
    let bound = with_bindings(intent, book);
    book.bind(&bound, &addressing(), free_in(&bound), 0);
}

/// What a controller chooses of nodes with these labels: the ranges of each replica and part, or the shortfall.
fn choose(
    labels: impl IntoIterator<Item = Value>,
    parts: &[(usize, &str)],
    more: Value,
) -> Result<Vec<String>, String> {
    let nodes: Vec<_> = labels.into_iter().zip(1..).map(|(labels, number)| node(number, labels)).collect();
    let (intent, mut book) = (intent_of(&nodes, &[]), Book::default());
    book.add(Nonce([0; 16]), allocation("train", parts, more), 0).unwrap();
    bind(&mut book, &intent);
    let view = book.views(&with_bindings(&intent, &book), 0).remove(0);
    assert_eq!(view.phase == Phase::Pending, view.members.is_empty());
    match view.phase {
        Phase::Pending => Err(view.message),
        _ => Ok(view.members.into_iter().map(|members| members.nodes).collect()),
    }
}

/// A node for each letter, which is its chassis. A dash has none.
fn chassis(letters: &str) -> impl Iterator<Item = Value> {
    letters.chars().map(|letter| if letter == '-' { json!({}) } else { json!({"chassis": letter}) })
}

#[test]
fn a_part_gives_way_to_one_that_has_no_other_choice() {
    let labels = [json!({"x": "1", "y": "1"}), json!({"y": "1", "z": "1"}), json!({"z": "1"})];
    let chosen = choose(labels, &[(1, "z=1"), (1, "y=1"), (1, "x=1")], json!({}));
    assert_eq!(chosen.unwrap(), ["n3", "n2", "n1"]);
}

#[test]
fn overlapping_parts_are_filled_whenever_they_can_be() {
    let mut filled = 0;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        // Each node has a bit for each part that it fits.
        let fits: Vec<u8> = (0..random.usize(3..=8)).map(|_| random.u8(..8)).collect();
        let counts = [(); 3].map(|()| random.usize(1..=2));
        // Hall's theorem: no set of parts may want more nodes than fit any of them.
        let is_possible = (1..8).all(|set: u8| {
            let wanted: usize = (0..3).filter(|part| set >> part & 1 == 1).map(|part| counts[part]).sum();
            wanted <= fits.iter().filter(|&fits| fits & set != 0).count()
        });
        let label = |fits: u8, part: u8| (fits >> part & 1).to_string();
        let labels =
            fits.iter().map(|&fits| json!({"x": label(fits, 0), "y": label(fits, 1), "z": label(fits, 2)}));
        let chosen = choose(labels, &[(counts[0], "x=1"), (counts[1], "y=1"), (counts[2], "z=1")], json!({}));
        assert_eq!(chosen.is_ok(), is_possible, "seed {seed}: {chosen:?}");
        let mut taken = BTreeSet::new();
        for (part, ranges) in chosen.iter().flatten().enumerate() {
            let numbers: Vec<usize> =
                expand(ranges).unwrap().iter().map(|name| name[1..].parse().unwrap()).collect();
            assert_eq!(numbers.len(), counts[part], "seed {seed}");
            assert!(
                numbers.iter().all(|&at| fits[at - 1] >> part & 1 == 1 && taken.insert(at)),
                "seed {seed}"
            );
        }
        filled += usize::from(is_possible);
    }
    assert!((50..250).contains(&filled), "{filled} of the cases could be filled");
}

#[test]
fn a_replica_goes_to_the_smallest_place_that_holds_it_or_else_to_the_largest() {
    let pack = |count| choose(chassis("aabbbbccc-"), &[(count, "all")], json!({"pack": "chassis"})).unwrap();
    let chosen = [2, 3, 4, 5, 9, 10].map(|count| pack(count).remove(0));
    assert_eq!(chosen, ["n[1-2]", "n[7-9]", "n[3-6]", "n[3-7]", "n[1-9]", "n[1-10]"]);
}

#[test]
fn each_replica_has_its_parts_together() {
    let more = json!({"pack": "chassis", "replicas": 2});
    let chosen = choose(chassis("abababc"), &[(1, "n[5-7]"), (2, "all")], more);
    assert_eq!(chosen.unwrap(), ["n5", "n[1,3]", "n6", "n[2,4]"]);
}

#[test]
fn replicas_that_fit_stay_whole_though_another_cannot() {
    let chosen = choose(chassis("aaaabbbcc"), &[(3, "all")], json!({"pack": "chassis", "replicas": 3}));
    let chosen = chosen.unwrap();
    assert!(["n[1-3]", "n[5-7]"].iter().all(|whole| chosen.contains(&whole.to_string())), "{chosen:?}");
}

#[test]
fn a_strict_one_waits_rather_than_split_a_replica() {
    let strict = |letters, replicas: u16| {
        choose(
            chassis(letters),
            &[(2, "all")],
            json!({"pack": "chassis", "strict": true, "replicas": replicas}),
        )
    };
    assert_eq!(strict("abab", 2).unwrap(), ["n[1,3]", "n[2,4]"]);
    assert_eq!(strict("aaaa", 2).unwrap(), ["n[1-2]", "n[3-4]"]);
    assert_eq!(
        strict("aaab", 2).unwrap_err(),
        "enough nodes are free, but no one chassis holds a whole replica"
    );
    // Nodes without the label are not known to be together.
    assert_eq!(strict("--a", 1).unwrap_err(), "part a lacks 1 of 2 free nodes");
}

#[test]
fn spreading_takes_from_each_place_in_turn() {
    let spread = |count, replicas: u16| {
        choose(chassis("aaaabbc-"), &[(count, "all")], json!({"spread": "chassis", "replicas": replicas}))
            .unwrap()
    };
    assert_eq!(
        [3, 5, 7, 8].map(|count| spread(count, 1).remove(0)),
        ["n[1,5,7]", "n[1-2,5-7]", "n[1-7]", "n[1-8]"]
    );
    assert_eq!(spread(2, 2), ["n[1,5]", "n[2,7]"]);
}

#[test]
fn the_shortfall_names_each_part_that_lacks_nodes() {
    let labels = chassis("aab").chain([json!({"chassis": "b", "allocatable": "false"})]);
    let parts = [(1, "chassis=a"), (2, "chassis=b"), (1, "chassis=c")];
    assert_eq!(
        choose(labels, &parts, json!({"replicas": 2})).unwrap_err(),
        "part b lacks 3 of 4 free nodes; part c lacks 2 of 2 free nodes; no node matches part c"
    );
}

const DOMAINS: [&str; 3] = ["r1", "r2", "r3"];
const NODES_EACH: usize = 6;
const SILENT_AFTER_MS: u64 = 15_000;

/// What a crash leaves of it.
fn stored<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: &T) -> T {
    let read = serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap();
    assert_eq!(*value, read);
    read
}

#[derive(Default)]
struct Report {
    accepted: u64,
    views: Vec<AllocationView>,
    free: Vec<String>,
}

/// A controller, and what is on its way to it and from it.
#[derive(Default)]
struct Controller {
    intent: Intent,
    book: Book,
    accepted: (u64, Vec<Share>),
    is_cut: bool,
    offers: VecDeque<(u64, Vec<Share>)>,
    /// The shares whose launches it has claimed, and not yet run.
    claimed: VecDeque<Nonce>,
    reports: VecDeque<Report>,
    launched: BTreeSet<(Nonce, String)>,
}

impl Controller {
    fn views(&self, now: u64) -> Vec<AllocationView> {
        self.book.views(&with_bindings(&self.intent, &self.book), now / 1000)
    }

    /// In the order of the daemon's own.
    fn settle(&mut self, now: u64, share: Option<Nonce>) {
        self.book.follow(Some(&self.accepted.1), now / 1000);
        self.book.expire(&self.intent, now / 1000);
        bind(&mut self.book, &self.intent);
        let bound = with_bindings(&self.intent, &self.book);
        let launches = self.book.launch(&bound, share, now / 1000, &mut || Nonce([0; 16]));
        for id in launches.into_iter().flat_map(|launch| launch.nodes) {
            let node = bound.inventory.nodes().find(|node| node.id() == id).unwrap();
            let launch =
                (node.binding().expect("a node that is launched is bound").id, node.name().to_owned());
            assert!(self.launched.insert(launch), "{} is launched twice for one share", node.name());
        }
    }

    fn report(&mut self, now: u64) {
        let bound = with_bindings(&self.intent, &self.book);
        let free = free_in(&bound).into_iter().map(|node| node.name().into()).collect();
        self.reports.push_back(Report { accepted: self.accepted.0, views: self.views(now), free });
    }

    fn call_home(&mut self) {
        let bound = with_bindings(&self.intent, &self.book);
        let has_booted = |node: &NodeRef<'_>| {
            node.binding().is_some_and(|binding| self.launched.contains(&(binding.id, node.name().into())))
        };
        self.book.note_up(&bound.inventory.nodes().filter(has_booted).map(NodeRef::id).collect());
    }
}

struct Order {
    domain: usize,
    share: Nonce,
    expires: u64,
    is_claimed: bool,
}

/// All that the plane knows, apart from its allocations.
#[derive(Default)]
struct Plane {
    intent: Intent,
    now: u64,
    /// By domain, each with the time at which it came.
    reports: [(u64, Report); 3],
    orders: BTreeMap<Nonce, Order>,
    set_apart: BTreeSet<String>,
}

fn position(domain: &str) -> usize {
    DOMAINS.iter().position(|other| *other == domain).unwrap()
}

impl Plane {
    fn set_apart(&mut self, placed: &Placed) {
        let needs = placed.grants().filter(|grant| grant.is_unanswered(self)).flat_map(|grant| &grant.needs);
        let names: Vec<String> = needs.flat_map(|need| expand(&need.suggested).unwrap()).collect();
        self.set_apart.extend(names);
    }
}

impl Sites for Plane {
    fn intent(&self) -> &Intent {
        &self.intent
    }

    fn free(&self) -> Vec<NodeRef<'_>> {
        let heard = DOMAINS.into_iter().filter(|domain| self.is_heard(domain));
        let names = heard.flat_map(|domain| &self.reports[position(domain)].1.free);
        names
            .filter(|name| !self.set_apart.contains(*name))
            .map(|name| self.intent.inventory.node(name).unwrap())
            .collect()
    }

    fn has_primary(&self, _: &str) -> bool {
        true
    }

    fn is_heard(&self, domain: &str) -> bool {
        self.now <= self.reports[position(domain)].0 + SILENT_AFTER_MS
    }

    fn accepted(&self, domain: &str) -> u64 {
        self.reports[position(domain)].1.accepted
    }

    fn report(&self, domain: &str, share: Nonce) -> Option<&AllocationView> {
        self.reports[position(domain)].1.views.iter().find(|view| view.id == share)
    }

    fn launch_state(&self, action: Nonce) -> LaunchState {
        match &self.orders[&action] {
            order if order.is_claimed => LaunchState::Claimed,
            order if self.now < order.expires => LaunchState::Waiting,
            _ => LaunchState::Expired,
        }
    }
}

struct World {
    random: Rng,
    plane: Plane,
    placed: Vec<Placed>,
    commit: u64,
    controllers: [Controller; 3],
    /// What has happened, so that a run which does nothing cannot pass.
    seen: BTreeSet<&'static str>,
}

impl World {
    fn new(seed: u64) -> Self {
        let nodes = (0..DOMAINS.len() * NODES_EACH).map(|at| {
            let labels = json!({
                "rack": DOMAINS[at / NODES_EACH],
                "chassis": format!("c{}", at / 3),
                "gpu": (at % 2).to_string(),
                "allocatable": (at != 0).to_string(),
            });
            node(at + 1, labels)
        });
        let nodes: Vec<_> = nodes.collect();
        let controller = |at| Controller {
            intent: intent_of(&nodes[at * NODES_EACH..][..NODES_EACH], &[]),
            ..Controller::default()
        };
        Self {
            random: Rng::with_seed(seed),
            plane: Plane { intent: intent_of(&nodes, &DOMAINS), ..Plane::default() },
            placed: Vec::new(),
            commit: 0,
            controllers: std::array::from_fn(controller),
            seen: BTreeSet::new(),
        }
    }

    fn request(&mut self, most: usize) -> (Nonce, Allocation) {
        let random = &mut self.random;
        let mut more = match random.u8(..6) {
            0 => json!({"spread": "domain"}),
            1 => json!({"spread": "chassis"}),
            2 => json!({"pack": "chassis", "strict": random.bool()}),
            3 => json!({"replicas": 2, "strict": random.bool()}),
            _ => json!({}),
        };
        more["patience_seconds"] = random.u16(2..10).into();
        more["lifetime_seconds"] = json!((random.u8(..4) == 0).then(|| random.u32(5..60)));
        let parts = [(random.usize(1..=most), "all"), (1, "gpu=1")];
        let parts = &parts[..random.usize(1..=2)];
        (Nonce(random.u128(..).to_be_bytes()), allocation(&format!("a{}", random.u64(..)), parts, more))
    }

    /// As the plane's own chore does.
    fn advance(&mut self) {
        let Self { plane, placed, random, .. } = self;
        let (now, commit) = (plane.now, self.commit + 1);
        plane.set_apart.clear();
        placed.iter().for_each(|placed| plane.set_apart(placed));
        for placed in placed.iter_mut().filter(|placed| !placed.is_settled(now)) {
            let before = placed.clone();
            placed.advance(plane, now, commit, &mut || Nonce(random.u128(..).to_be_bytes()));
            plane.set_apart(placed);
            for (id, grant) in placed.grants().filter_map(|grant| Some((grant.launch?, grant))) {
                let (domain, expires) = (position(&grant.domain), now + placed.patience_ms());
                plane.orders.entry(id).or_insert(Order {
                    domain,
                    share: grant.id,
                    expires,
                    is_claimed: false,
                });
            }
            if *placed != before {
                self.commit = commit;
            }
        }
        placed.retain(|placed| !placed.is_over());
    }

    fn release(&mut self, at: usize) {
        self.placed[at].is_releasing = true;
        for id in self.placed[at].grants().filter_map(|grant| grant.launch) {
            self.plane.orders.get_mut(&id).unwrap().expires = 0;
        }
    }

    fn offer(&mut self, at: usize) {
        let shares = self.placed.iter().flat_map(|placed| placed.shares_of(DOMAINS[at])).collect();
        self.controllers[at].offers.push_back((self.commit, stored(&shares)));
    }

    fn accept(&mut self, at: usize) {
        let controller = &mut self.controllers[at];
        if let Some(offer) = controller.offers.pop_front() {
            controller.accepted = offer;
        }
        controller.settle(self.plane.now, None);
    }

    fn claim(&mut self, at: usize) {
        for order in self.plane.orders.values_mut() {
            if order.domain == at && !order.is_claimed && self.plane.now < order.expires {
                order.is_claimed = true;
                // One that is replayed must do no harm.
                self.controllers[at].claimed.extend([order.share; 2]);
            }
        }
    }

    fn run_claimed(&mut self, at: usize) {
        while let Some(share) = self.controllers[at].claimed.pop_front() {
            self.controllers[at].settle(self.plane.now, Some(share));
        }
    }

    fn hear(&mut self, at: usize) {
        if let Some(report) = self.controllers[at].reports.pop_front() {
            self.plane.reports[at] = (self.plane.now, report);
        }
    }

    /// Delivers all that is late, and then all that is new.
    fn exchange(&mut self, at: usize) {
        self.offer(at);
        while !self.controllers[at].offers.is_empty() {
            self.accept(at);
        }
        self.claim(at);
        self.run_claimed(at);
        self.controllers[at].report(self.plane.now);
        while !self.controllers[at].reports.is_empty() {
            self.hear(at);
        }
    }

    fn remove_local(&mut self, at: usize) -> bool {
        let (controller, now) = (&mut self.controllers[at], self.plane.now);
        let own: Vec<_> = controller.views(now).into_iter().filter(|view| !view.is_from_plane).collect();
        let Some(view) = self.random.choice(own) else { return false };
        controller.book.remove(&view.allocation.name).unwrap();
        controller.settle(now, None);
        true
    }

    fn step(&mut self) {
        self.plane.now += self.random.u64(..600);
        let (at, now) = (self.random.usize(..DOMAINS.len()), self.plane.now);
        match self.random.u8(..100) {
            0..4 => {
                let (id, allocation) = self.request(7);
                self.placed.push(Placed::new(id, allocation, now));
            }
            4..8 => {
                let (id, allocation) = self.request(3);
                self.controllers[at].book.add(id, allocation, now / 1000).unwrap();
                self.controllers[at].settle(now, None);
            }
            8..11 => self.random.choice(0..self.placed.len()).into_iter().for_each(|at| self.release(at)),
            11..16 => _ = self.remove_local(at),
            16..19 => self.controllers[at].is_cut = self.random.u8(..3) == 0,
            19..21 => {
                let controller = &mut self.controllers[at];
                controller.book = stored(&controller.book);
                (controller.offers, controller.claimed, controller.reports) = Default::default();
            }
            21..23 => self.placed = stored(&self.placed),
            23..26 => self.controllers[at].call_home(),
            26..46 => self.advance(),
            46..54 => self.accept(at),
            54..59 => self.run_claimed(at),
            59..66 => self.controllers[at].report(now),
            _ if self.controllers[at].is_cut => {}
            66..73 => self.offer(at),
            73..78 => self.claim(at),
            78..86 => self.hear(at),
            _ => self.exchange(at),
        }
    }

    fn check(&mut self) {
        let (now, mut taken) = (self.plane.now, BTreeSet::new());
        for (controller, domain) in self.controllers.iter().zip(DOMAINS) {
            for view in controller.views(now) {
                let nodes = nodes_of(&view);
                assert!(
                    nodes.iter().all(|node| taken.insert(node.clone())),
                    "a node is bound twice: {view:?}"
                );
                let share = controller.accepted.1.iter().find(|share| share.id == view.id);
                let whole = share.map_or(view.allocation.size(), |share| {
                    share.needs.iter().map(|need| need.count as usize).sum()
                });
                assert!([0, whole].contains(&nodes.len()), "it is bound in part: {view:?}");
                for members in view.members.iter().filter(|members| *members.part == *"b") {
                    let has_gpu = |name: &String| {
                        controller.intent.inventory.node(name).unwrap().label("gpu") == Some("1")
                    };
                    assert!(
                        expand(&members.nodes).unwrap().iter().all(has_gpu),
                        "a node does not fit: {view:?}"
                    );
                }
                if !view.is_from_plane {
                    continue;
                }
                let placed = self.placed.iter().find(|placed| placed.allocation.name == view.allocation.name);
                let placed = placed.filter(|placed| placed.domains().any(|own| **own == *domain));
                let placed = placed.unwrap_or_else(|| panic!("the plane has forgotten a share: {view:?}"));
                let is_moved = !placed.is_releasing && placed.grants().all(|grant| grant.id != view.id);
                assert!(
                    !is_moved || !controller.book.is_launched(view.id),
                    "a launched share was moved: {view:?}"
                );
                self.seen.extend(match view.phase {
                    Phase::Pending => Some("a refusal"),
                    Phase::Bound if is_moved => Some("a surplus"),
                    Phase::Bound if placed.is_releasing && controller.is_cut => {
                        Some("a release in an outage")
                    }
                    Phase::Ready if placed.grants().count() > 1 => Some("one over several domains"),
                    _ => None,
                });
            }
        }
        assert!(!taken.contains("n1"), "a node is bound that is not allocatable");
    }

    /// Long enough for each lifetime to end, and each refusal to be forgotten.
    fn heal(&mut self) {
        for _ in 0..10 {
            self.plane.now += 10_000;
            // Patience does not run out between the steps of one round.
            for _ in 0..2 {
                self.advance();
                (0..DOMAINS.len()).for_each(|at| self.exchange(at));
            }
            self.check();
        }
    }

    fn check_healed(&self) {
        let views = self.controllers.each_ref().map(|controller| controller.views(self.plane.now));
        let free = self.plane.free().len();
        for placed in &self.placed {
            let (view, allocation) = (placed.view(&self.plane, self.plane.now), &placed.allocation);
            let shares = views.iter().flatten().filter(|share| share.allocation.name == allocation.name);
            let held: BTreeSet<String> = shares.flat_map(nodes_of).collect();
            assert_eq!(held, nodes_of(&view).into_iter().collect(), "the plane shows other nodes: {view:?}");
            assert!(view.surplus.is_empty() && !placed.is_releasing, "it has not let go: {view:?}");
            if view.phase != Phase::Pending {
                assert_eq!(held.len(), allocation.size(), "it has another size: {view:?}");
                self.check_is_together(&view);
            } else if allocation.parts.len() == 1 && !allocation.strict {
                assert!(held.len() + free < allocation.size(), "it waits while there is room: {view:?}");
            }
        }
    }

    fn check_is_together(&self, view: &AllocationView) {
        let (key, mut places) = (view.allocation.pack.as_deref().unwrap_or("rack"), BTreeMap::new());
        for members in view.members.iter().filter(|_| view.allocation.strict) {
            for name in expand(&members.nodes).unwrap() {
                let place = self.plane.intent.inventory.node(&name).unwrap().label(key);
                assert_eq!(
                    *places.entry(members.replica).or_insert(place),
                    place,
                    "a replica is split: {view:?}"
                );
            }
        }
    }
}

#[test]
fn competing_allocations_never_bind_a_node_twice_or_leak_one() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..40 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..400 {
            world.step();
            world.check();
        }
        world.heal();
        world.check_healed();
        // Domains that have refused a share now have room for it.
        (0..DOMAINS.len()).for_each(|at| while world.remove_local(at) {});
        world.heal();
        world.check_healed();

        (0..world.placed.len()).for_each(|at| world.release(at));
        for _ in 0..2 {
            world.advance();
            (0..DOMAINS.len()).for_each(|at| world.exchange(at));
        }
        assert_eq!(world.placed, [], "a record is left");
        assert!(world.controllers.iter().all(|controller| controller.book.is_empty()), "a share is left");
        assert_eq!(world.plane.free().len(), DOMAINS.len() * NODES_EACH - 1, "a node has leaked");
        world.seen.into_iter().for_each(|event| *seen.entry(event).or_default() += 1);
    }
    assert!(seen.len() == 4 && seen.values().all(|&runs| runs >= 5), "{seen:?}");
}
