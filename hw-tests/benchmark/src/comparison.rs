//! Runs the servers side by side, in interleaved rounds.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;

use crate::report::{figure, median};
use crate::servers::{Kind, Server};
use crate::site::KNOWN_NODES;
use crate::workload::{Sample, Workload};

/// These live through a whole round, so that their memory is read after all the workloads.
pub fn is_weighed(workload: Workload, kind: Kind) -> bool {
    matches!(kind, Kind::Rackboot | Kind::Joined | Kind::Dnsmasq | Kind::Nginx) && !workload.is_ipv6()
}

/// Each list has an entry for each round.
#[derive(Default)]
pub struct Comparison {
    pub samples: BTreeMap<(Workload, Kind), Vec<Sample>>,
    final_pss_bytes: BTreeMap<Kind, Vec<f64>>,
}

/// One workload's medians of work per second of CPU, as multiples of the best peer's.
pub struct Standing {
    pub workload: Workload,
    pub best_peer: Kind,
    pub best_rate: f64,
    pub rackboot: Option<f64>,
    pub bare: Option<f64>,
}

impl Comparison {
    pub fn run_round(
        &mut self,
        round: usize,
        pairs: &[(Workload, Kind)],
        time: Option<Duration>,
        root: &Path,
    ) {
        let mut running = BTreeMap::new();
        for contest in pairs.chunk_by(|left, right| left.0 == right.0) {
            // Each round has another server go first.
            for &(workload, kind) in contest.iter().cycle().skip(round).take(contest.len()) {
                let is_weighed = is_weighed(workload, kind);
                let server = is_weighed
                    .then(|| running.remove(&kind))
                    .flatten()
                    .unwrap_or_else(|| Server::start(kind, workload, root));
                eprint!(
                    "Round {}: {}: {} (pid {}): ",
                    round + 1,
                    workload.title(),
                    kind.name(),
                    server.process.id()
                );
                let sample = workload.measure(&server, KNOWN_NODES, time);
                eprintln!("{} {} per CPU second", figure(sample.per_cpu_second), workload.unit());
                self.samples.entry((workload, kind)).or_default().push(sample);
                if is_weighed {
                    running.insert(kind, server);
                }
            }
        }
        for (&kind, server) in &running {
            self.final_pss_bytes.entry(kind).or_default().push(server.meter.pss_bytes() as f64);
        }
    }

    fn rate(&self, workload: Workload, kind: Kind) -> Option<f64> {
        Some(median(self.samples.get(&(workload, kind))?.iter().map(|sample| sample.per_cpu_second)))
    }

    /// For each workload that a peer has served.
    pub fn standings(&self) -> Vec<Standing> {
        let standing = |&workload: &Workload| {
            let peers = Kind::value_variants().iter().filter(|kind| kind.is_peer());
            let rates = peers.filter_map(|&kind| Some((kind, self.rate(workload, kind)?)));
            let (best_peer, best_rate) = rates.max_by(|left, right| left.1.total_cmp(&right.1))?;
            let [rackboot, bare] =
                [Kind::Rackboot, Kind::Bare].map(|kind| Some(self.rate(workload, kind)? / best_rate));
            Some(Standing { workload, best_peer, best_rate, rackboot, bare })
        };
        Workload::value_variants().iter().filter_map(standing).collect()
    }

    /// The PSS in bytes of one rackboot, and of dnsmasq and nginx together, if all served all that they can.
    pub fn memory(&self, rackboot: Kind) -> Option<(f64, f64)> {
        let [rackboot, dnsmasq, nginx] = [rackboot, Kind::Dnsmasq, Kind::Nginx].map(|kind| {
            let mut workloads = Workload::value_variants()
                .iter()
                .filter(|&&load| load.is_served_by(kind) && is_weighed(load, kind));
            let served_all = workloads.all(|&workload| self.samples.contains_key(&(workload, kind)));
            served_all.then(|| median(self.final_pss_bytes[&kind].iter().copied()))
        });
        Some((rackboot?, dnsmasq? + nginx?))
    }
}
