//! Measures one daemon with many BMCs and fact records. `hw-tests/bench-bmcs` prepares the machine and runs this.

mod answers;
mod groups;
mod machine;
mod records;
mod results;
mod run;
mod simulated;

use clap::{Parser, value_parser};

/// Has rackboot read many simulated Redfish BMCs while it serves DHCP, and then store a probe's record for many
/// further nodes. Prints Markdown tables. A wrong answer fails the run.
#[derive(Parser)]
#[command(name = "bench-bmcs", bin_name = "hw-tests/bench-bmcs")]
struct Options {
    /// Nodes with a simulated BMC. In each hundred, three hang and three fail; 200 have every kind of fault
    #[arg(long, default_value = "1000", value_parser = value_parser!(u32).range(1..=5000))]
    bmcs: u32,
    /// How long a BMC takes for each reply
    #[arg(long, default_value = "200", value_parser = value_parser!(u64).range(0..=2000))]
    reply_ms: u64,
    /// Further nodes, each of which sends a probe's record. As many again are declared at the end
    #[arg(long, default_value = "10000", value_parser = value_parser!(u32).range(10..=25_000))]
    records: u32,
    /// How long to time DHCP before the BMCs are read, and to wait before memory counts as at rest
    #[arg(long, default_value = "20", value_parser = value_parser!(u64).range(1..=3600))]
    settle_seconds: u64,
}

fn main() {
    let options = Options::parse();
    rackboot_benchmark::interruption::catch();
    rackboot_lab::measure::move_to_load_core();
    run::run(&options);
}
