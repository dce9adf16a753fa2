//! Measures rackboot beside its peers. `hw-tests/bench` prepares the machine and runs this.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, ValueEnum};
use rackboot_benchmark::comparison::{Comparison, is_weighed};
use rackboot_benchmark::servers::Kind;
use rackboot_benchmark::workload::Workload;
use rackboot_benchmark::{chart, interruption, report, scale, servers, site};

const MEMORY: &str = "memory";
const SCALE: &str = "scale";

/// Measures rackboot beside its peers, and prints Markdown tables. A wrong or missing answer fails the run.
#[derive(Parser)]
#[command(name = "bench", bin_name = "hw-tests/bench")]
struct Options {
    /// What to measure; everything if left out. `memory` runs every load, on only the servers whose memory is
    /// compared. `scale` times rackboot's starts and commands
    #[arg(value_parser = workload_names())]
    workloads: Vec<String>,
    /// Only these servers
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Kind>,
    /// Each figure is the median of this many rounds
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Run each load but those of pools for this long, as for a profiler
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: Option<u64>,
    /// The sizes that `scale` tries
    #[arg(long, value_delimiter = ',', default_value = "10,10000,100000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=150_000))]
    nodes: Vec<u32>,
    /// Also draw the ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[arg(long, hide = true)]
    serve_bare: bool,
}

fn workload_names() -> PossibleValuesParser {
    let loads = Workload::value_variants().iter().filter_map(Workload::to_possible_value);
    PossibleValuesParser::new(loads.chain([MEMORY, SCALE].map(PossibleValue::new)))
}

impl Options {
    fn wants(&self, workload: &str, kind: Kind) -> bool {
        (self.workloads.is_empty() || self.workloads.iter().any(|name| name == workload))
            && (self.servers.is_empty() || self.servers.contains(&kind))
    }

    fn pairs(&self) -> Vec<(Workload, Kind)> {
        let mut pairs = Vec::new();
        for &workload in Workload::value_variants() {
            let name = workload.to_possible_value().expect("no workload is hidden");
            let kinds = Kind::value_variants().iter().copied();
            let is_wanted = |kind| {
                self.wants(name.get_name(), kind) || is_weighed(workload, kind) && self.wants(MEMORY, kind)
            };
            let wanted = kinds.filter(|&kind| workload.is_served_by(kind) && is_wanted(kind));
            pairs.extend(wanted.map(|kind| (workload, kind)));
        }
        // DHCP goes last, because dnsmasq is slower at everything once it holds leases.
        pairs.sort_by_key(|(workload, _)| workload.port() == 67);
        pairs
    }
}

fn main() {
    let options = Options::parse();
    if options.serve_bare {
        return servers::bare::serve();
    }
    let (pairs, wants_scale) = (options.pairs(), options.wants(SCALE, Kind::Rackboot));
    if pairs.is_empty() && !wants_scale {
        eprintln!("None of these servers serves any of these workloads.");
        std::process::exit(2);
    }
    interruption::catch();
    rackboot_lab::measure::move_to_load_core();
    let root = site::write_boot_files();
    let (rounds, time) = (0..options.rounds.get(), options.seconds.map(Duration::from_secs));

    if !pairs.is_empty() {
        let mut comparison = Comparison::default();
        rounds.clone().for_each(|round| comparison.run_round(round, &pairs, time, root.path()));
        report::print_samples(&comparison);
        report::print_standings(&comparison);
        if let Some(path) = &options.chart {
            std::fs::write(path, chart::svg(&comparison)).expect("the chart is written");
        }
    }
    if wants_scale {
        let measure = |nodes| rounds.clone().map(|_| scale::run_round(nodes, time, root.path())).collect();
        report::print_scale(&options.nodes.iter().map(|&nodes| (nodes, measure(nodes))).collect::<Vec<_>>());
    }
}
