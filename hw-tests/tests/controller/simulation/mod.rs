//! Random edits, partitions, crashes and restores at both ends, after which all must agree.
//!
//! `RACKBOOT_SEEDS=100..150` runs those seeds. A seed fixes the choices, but not how the programs interleave.

mod model;
mod steps;
mod verdict;

use std::ops::Range;

use self::model::{LocalEdits, Model};
use crate::fixture::*;

const STEPS: usize = 300;
/// A restore or a removal could hide a fault from one check at the end.
const STEPS_BETWEEN_CHECKS: usize = 100;
const DOMAINS: [&str; 3] = ["r1", "r2", "r3"];

struct Follower {
    controller: Controller,
    /// What the plane calls it.
    name: String,
    domain: &'static str,
    /// A node that stays as it is, and so must boot at any moment.
    anchor: u8,
    is_running: bool,
    is_cut: bool,
    edits: LocalEdits,
}

struct Simulation {
    site: Site,
    followers: Vec<Follower>,
    is_plane_running: bool,
    model: Model,
    backup: Option<Model>,
    /// Nodes that have ever left a domain, which ends a local removal.
    unsettled: Vec<u8>,
    kernels: Vec<Vec<u8>>,
    last_number: u8,
    step: usize,
}

impl Simulation {
    fn start() -> Self {
        let (site, kernel) = Site::start(1);
        let mut simulation = Self {
            site,
            followers: Vec::new(),
            is_plane_running: true,
            model: Model::default(),
            backup: None,
            unsettled: Vec::new(),
            kernels: vec![kernel],
            last_number: 0,
            step: 0,
        };
        simulation.site.plane.cli("node remove n1");
        for domain in DOMAINS.into_iter().cycle().take(15) {
            simulation.add_node(domain);
        }
        for domain in &DOMAINS[1..] {
            simulation.site.plane.cli(&format!("domain add {domain} --select rack={domain}"));
        }
        for profile in model::PROFILES {
            simulation.renew_profile(profile);
        }
        for (anchor, role) in [(1, ""), (2, ""), (3, ""), (1, "--secondary")] {
            let (controller, domain) =
                (Controller::start(&simulation.site), DOMAINS[usize::from(anchor) - 1]);
            controller.join(&simulation.site.token(&format!("{domain} {role}")));
            simulation.followers.push(Follower {
                name: text(&controller.sync_status()["controller"]).into(),
                controller,
                domain,
                anchor,
                is_running: true,
                is_cut: false,
                edits: LocalEdits::default(),
            });
        }
        simulation
    }

    /// The test harness shows these lines if the test fails.
    fn note(&self, who: &str, what: &str) {
        println!("{:3} {who}: {what}", self.step);
    }
}

fn run(seed: u64) {
    println!("seed {seed}");
    let mut seeds = fastrand::Rng::with_seed(seed);
    let mut simulation = Simulation::start();
    for step in 1..=STEPS {
        simulation.step = step;
        // Each step has its own numbers, so one that depends on timing shifts no other.
        simulation.take_step(&mut seeds.fork());
        if step % STEPS_BETWEEN_CHECKS == 0 {
            simulation.heal();
            simulation.assert_converged();
        }
    }
    simulation.undo_local_edits();
    simulation.assert_converged();
}

#[test]
fn converges_with_seed_1() {
    run(1);
}

#[test]
fn converges_with_seed_2() {
    run(2);
}

#[test]
fn converges_with_seed_3_or_those_asked_for() {
    let parse = |seeds: String| -> Option<Range<u64>> {
        let (first, end) = seeds.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    let asked =
        std::env::var("RACKBOOT_SEEDS").map(|seeds| parse(seeds).expect("RACKBOOT_SEEDS is FIRST..END"));
    asked.unwrap_or(3..4).for_each(run);
}
