//! The `rackboot-appliance` program: what the appliance image needs beyond the daemon and systemd.

mod bundle;
mod console;
mod health;
mod joining;
mod machine;
mod rendering;
mod settings;
mod setup;
mod trial;
mod update;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Sets up and updates this rackboot appliance
#[derive(Parser)]
#[command(name = "rackboot-appliance", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what the console shows
    Status,
    /// Validate a settings file, on any machine
    Check { file: PathBuf },
    /// Apply /settings/rackboot.toml without a reboot
    Apply,
    /// Verify an update and write it to the spare slot, which the next boot tries
    Update {
        /// A file, an http, https or s3 URL, or - for standard input
        source: String,
        /// Reboot once it is written
        #[arg(long)]
        reboot: bool,
    },
    /// What the units run
    #[command(subcommand, hide = true)]
    Service(Service),
}

#[derive(Subcommand)]
enum Service {
    Setup,
    Join,
    Trial,
    Console,
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Check { file } => setup::read(&file).map(|_| println!("{} is valid.", file.display())),
        Command::Status => console::screen().map(|screen| print!("{screen}")),
        Command::Apply => setup::apply_now(),
        Command::Update { source, reboot } => update::install(&source, reboot),
        Command::Service(Service::Setup) => setup::at_boot(),
        Command::Service(Service::Join) => joining::join(),
        Command::Service(Service::Trial) => trial::judge(),
        Command::Service(Service::Console) => console::keep_showing(),
    }
}

fn main() -> ExitCode {
    rackboot::cli::exit_code(run(Cli::parse().command))
}
