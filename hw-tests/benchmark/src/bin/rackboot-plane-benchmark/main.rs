//! Measures one plane with a large fleet. `hw-tests/bench-plane` prepares the machine and runs this.

mod inventory;
mod queries;
mod real;
mod results;
mod run;
mod simulated;

use clap::{CommandFactory, Parser, ValueEnum, value_parser};

/// Measures a plane with many simulated controllers and two real ones, and prints Markdown tables. A failed
/// request or a wrong answer fails the run.
#[derive(Parser)]
#[command(name = "bench-plane", bin_name = "hw-tests/bench-plane")]
struct Options {
    /// Simulated controllers, each with a domain of its own
    #[arg(long, default_value = "1000", value_parser = value_parser!(u32).range(1..=5000))]
    controllers: u32,
    /// The nodes that are shared between them
    #[arg(long, default_value = "100000", value_parser = value_parser!(u32).range(1..=150_000))]
    nodes: u32,
    /// Further nodes, for the real controller that the targets are measured on
    #[arg(long, default_value = "100", value_parser = value_parser!(u32).range(1..=20_000))]
    real_nodes: u32,
    /// Further nodes, for a second real controller that joins at the end
    #[arg(long, default_value = "10000", value_parser = value_parser!(u32).range(1..=20_000))]
    large_nodes: u32,
    /// Where the plane keeps its state
    #[arg(long, default_value = "embedded")]
    storage: Storage,
    /// How many edits to time on each real controller
    #[arg(long, default_value = "30", value_parser = value_parser!(u32).range(1..=1000))]
    edits: u32,
    /// How long to let spare connections close, before the fleet is measured at rest
    #[arg(long, default_value = "60", value_parser = value_parser!(u64).range(0..=3600))]
    settle_seconds: u64,
    /// How long to measure at rest. A watch waits 50 seconds, so only a multiple of that counts bytes fairly
    #[arg(long, default_value = "150", value_parser = value_parser!(u64).range(1..=3600))]
    idle_seconds: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Storage {
    /// SQLite and a folder
    Embedded,
    /// PostgreSQL and an S3 server, which share the load's core and are not measured
    Services,
}

fn main() {
    let options = Options::parse();
    if options.nodes < options.controllers {
        let problem = "each controller needs a node: raise --nodes, or lower --controllers";
        Options::command().error(clap::error::ErrorKind::ArgumentConflict, problem).exit();
    }
    // Each simulated controller has several sockets. The plane inherits the limit.
    rackboot_benchmark::site::raise_open_file_limit();
    rackboot_benchmark::interruption::catch();
    rackboot_lab::measure::move_to_load_core();
    run::run(&options);
}
