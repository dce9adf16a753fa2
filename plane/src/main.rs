//! The `rackboot-plane` program: the other end of the sync contract.
//!
//! The whole [`fleet::Fleet`] is in memory, and every change of it is a numbered commit in the database. A replica
//! follows the others by reading the commits that it lacks. What controllers report stays in the database alone.

mod admin;
mod allocations;
mod backup;
mod derived;
mod files;
mod fleet;
mod plane;
mod serve;
mod sql;
mod storage;
mod store;
mod sync;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rackboot_admin::http::blocking;
use rackboot_admin::process;

use self::storage::Storage;

/// Keeps the nodes and profiles of many failure domains, for rackboot's controllers
#[derive(Parser)]
#[command(name = "rackboot-plane", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the plane; edit it with `rackboot --socket DIR/api.sock`
    Serve(serve::Options),
    /// Write all state and boot files to one file; the plane may be running
    Backup {
        #[command(flatten)]
        storage: Storage,
        file: PathBuf,
    },
    /// Read a backup into a plane that is stopped
    Restore {
        #[command(flatten)]
        storage: Storage,
        /// Discard what the plane holds
        #[arg(long)]
        replace: bool,
        file: PathBuf,
    },
    /// Write man pages and shell completions below a folder, such as /usr/local/share
    Manuals { folder: PathBuf },
}

fn run(command: Command) -> Result<()> {
    process::prepare();
    let runtime = process::runtime(32)?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(options) => serve::run(options).await,
            Command::Manuals { folder } => Ok(rackboot_admin::manuals::write(Cli::command(), &folder)?),
            Command::Backup { storage, file } => blocking(move || backup::write(&storage, &file)).await,
            Command::Restore { storage, replace, file } => {
                blocking(move || backup::restore(&storage, &file, replace)).await
            }
        }
    });
    // Whatever is unfinished is rolled back.
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
