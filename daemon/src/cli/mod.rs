//! The command line. Most commands talk to a running daemon or plane, through its admin API.

mod access;
mod actions;
mod allocations;
mod backup;
mod bmc;
mod check;
pub mod client;
mod console;
mod declare;
mod devices;
mod discover;
mod domains;
mod edits;
mod facts;
pub mod files;
mod groups;
mod hosts;
mod import;
mod loaders;
mod nodes;
mod objects;
mod ochami;
pub mod output;
mod overrides;
mod power;
mod probe;
mod profiles;
mod render;
mod sheet;
pub mod status;
mod sync;
mod terminal;
mod wait;
mod why;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use rackboot_contract::api::Done;
use rackboot_contract::model::Name;

use self::client::Client;
pub(crate) use self::console::FAILURE as CONSOLE_FAILURE;
use self::edits::EditFlags;
use self::output::Format;
use crate::config::Source;

/// DHCP, DNS, TFTP and HTTP boot for an HPC failure domain, in one small daemon
#[derive(Parser)]
#[command(name = "rackboot", version)]
struct Cli {
    /// The configuration file [default: /etc/rackboot/rackboot.toml]
    #[arg(
        long,
        global = true,
        env = "RACKBOOT_CONFIG",
        value_name = "FILE",
        help_heading = "Global options"
    )]
    config: Option<PathBuf>,
    /// The admin socket of a daemon or a plane [default: as configured]
    #[arg(long, global = true, value_name = "PATH", help_heading = "Global options")]
    socket: Option<PathBuf>,
    /// A plane to talk to instead, with the admin token in RACKBOOT_TOKEN
    #[arg(
        long,
        global = true,
        value_name = "URL",
        conflicts_with = "socket",
        help_heading = "Global options"
    )]
    server: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve(ServeArgs),
    /// Validate the configuration, and show how it fits this host
    Check {
        /// The file to check, in place of the configured one
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// List or fetch the loaders that firmware is sent
    #[command(subcommand)]
    Loader(loaders::Command),
    /// Have the daemon read its configuration again, as SIGHUP does, and say if it is refused
    Reload,
    /// Show how many nodes can boot, and what needs attention
    Status(Format),
    /// Show what a node boots next, and all that it has asked for
    Why {
        /// A name, or a MAC or IP address, known or not
        node: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show the boot script or a document that a node's next boot gets
    Render(render::Request),
    /// List and edit nodes
    #[command(subcommand)]
    Node(nodes::Command),
    /// List and edit profiles, which say what nodes boot
    #[command(subcommand)]
    Profile(profiles::Command),
    /// List and edit groups, which choose nodes by their facts; export them to Slurm, Ansible or Prometheus
    #[command(subcommand)]
    Group(groups::Command),
    /// List accelerators and the like, and take them out of use
    #[command(subcommand)]
    Device(devices::Command),
    /// Take nodes for a purpose, and give them back
    #[command(subcommand)]
    Allocation(allocations::Command),
    /// Adopt running machines over SSH
    #[command(subcommand)]
    Host(hosts::Command),
    /// Wait until an object has a condition
    Wait(wait::Request),
    /// List unknown machines, and make nodes of them
    #[command(subcommand)]
    Discover(discover::Command),
    /// Give BMCs their logins, and see how reading them goes
    #[command(subcommand)]
    Bmc(bmc::Command),
    /// Switch nodes on or off
    #[command(subcommand)]
    Power(power::Command),
    /// Open a node's serial console
    Console {
        node: Name,
        /// End the session that someone else has
        #[arg(long)]
        force: bool,
    },
    /// Print this machine's facts as NodeFeature JSON, or send them to its controller
    Probe(probe::Options),
    /// List pool leases
    #[command(subcommand)]
    Lease(LeaseCommand),
    /// Add or replace the objects in a YAML or JSON file, which may be Node Feature Discovery's
    Apply {
        /// The file, or - for standard input
        file: PathBuf,
        /// Leave out the Go templates, taints, annotations and extended resources of rules
        #[arg(long)]
        skip_unsupported: bool,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Print all objects but allocations in the form that apply reads
    Export(Format),
    /// Write the configuration and all state to one file, while the daemon serves
    Backup {
        /// The file, or - for standard output
        file: PathBuf,
    },
    /// Read a backup into this host, whose daemon is stopped
    Restore {
        /// The file, or - for standard input
        file: PathBuf,
        /// Discard the state that is here
        #[arg(long)]
        replace: bool,
        /// Restore to this folder [default: as configured here, or else in the backup]
        #[arg(long, value_name = "DIR")]
        state_dir: Option<PathBuf>,
    },
    /// Write man pages and shell completions below a folder, such as /usr/local/share
    Manuals { folder: PathBuf },
    /// Follow a plane
    Join {
        /// From `rackboot domain token NAME` on the plane, or - to read it from standard input
        token: String,
        #[command(flatten)]
        format: Format,
    },
    /// Stop following the plane or OpenCHAMI, and keep all nodes and profiles as local ones
    Leave(Format),
    /// See how following the plane or OpenCHAMI goes, and approve a change that is held
    #[command(subcommand)]
    Sync(sync::Command),
    /// List, drop or accept the local edits that win over upstream
    #[command(subcommand)]
    Override(overrides::Command),
    /// On a plane: list and edit domains, and make join tokens
    #[command(subcommand)]
    Domain(domains::Command),
    /// On a plane: revoke or confirm controllers
    #[command(subcommand)]
    Controller(access::ControllerCommand),
    /// On a plane: manage admin tokens
    #[command(subcommand)]
    Token(access::TokenCommand),
    /// On a plane: list the latest changes, and who made them
    Audit {
        /// How many
        #[arg(long, value_name = "N", default_value_t = 100)]
        last: usize,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
struct ServeArgs {
    /// Serve this interface's subnet, with no need for a configuration file; may be repeated
    #[arg(long = "interface", value_name = "NAME")]
    interfaces: Vec<String>,
    /// Keep nodes, profiles, leases and timelines here [default: as configured]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum LeaseCommand {
    /// List the pool addresses that are leased or set aside
    List(Format),
}

pub fn run() -> ExitCode {
    let mut out = String::new();
    let outcome = dispatch(Cli::parse(), &mut out);
    // A reader such as `head` may leave early.
    let printed = std::io::stdout()
        .write_all(out.as_bytes())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
    exit_code(outcome.and(printed.map_err(Into::into)))
}

/// Prints a failure.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli, out: &mut String) -> Result<()> {
    let source = Source { file: cli.config, socket: cli.socket, ..Source::default() };
    let client = || cli.server.as_deref().map_or_else(|| Client::local(source.socket()?), Client::remote);
    match cli.command {
        Command::Serve(ServeArgs { interfaces, state_dir }) => {
            crate::serve::run(Source { interfaces, state_dir, ..source })
        }
        Command::Check { file, format } => {
            check::run(&Source { file: file.or(source.file), ..source }, format, out)
        }
        Command::Loader(command) => loaders::run(&source, command, out),
        Command::Reload => client()?.post::<Done>("reload", "").map(drop),
        Command::Status(format) => format.show(client()?.get("status", &[])?, status::describe, out),
        Command::Why { node, format } => {
            format.show(client()?.get("timeline", &[("of", &node)])?, why::describe, out)
        }
        Command::Render(request) => render::run(&client()?, request, out),
        Command::Node(command) => nodes::run(&client()?, command, out),
        Command::Profile(command) => profiles::run(&client()?, command, out),
        Command::Discover(command) => discover::run(&client()?, command, out),
        Command::Bmc(command) => bmc::run(&client()?, command, out),
        Command::Power(command) => power::run(&client()?, command, out),
        Command::Console { .. } if cli.server.is_some() => {
            anyhow::bail!("a console opens only on the node's own controller")
        }
        Command::Console { node, force } => {
            client().and_then(|_| console::run(&source.socket()?, &node, force))
        }
        Command::Probe(options) => probe::run(options, out),
        Command::Lease(LeaseCommand::List(format)) => {
            format.show(client()?.get("leases", &[])?, status::describe_leases, out)
        }
        Command::Group(command) => groups::run(&client()?, command, out),
        Command::Device(command) => devices::run(&client()?, command, out),
        Command::Allocation(command) => allocations::run(&client()?, command, out),
        Command::Host(command) => hosts::run(&client()?, command, out),
        Command::Wait(request) => wait::run(client, request, out),
        Command::Apply { file, skip_unsupported, flags } => {
            objects::apply(&client()?, &file, skip_unsupported, flags, out)
        }
        Command::Export(format) => format.show(client()?.get("objects", &[])?, objects::describe, out),
        Command::Backup { file } => backup::write(&client()?, &file, out),
        Command::Restore { .. } if cli.server.is_some() || source.socket.is_some() => {
            anyhow::bail!("restore works on this host's own folder, so it takes no --server or --socket")
        }
        Command::Restore { file, replace, state_dir } => {
            backup::restore(&Source { state_dir, ..source }, &file, replace, out)
        }
        Command::Manuals { folder } => rackboot_admin::manuals::write(Cli::command(), &folder)
            .with_context(|| format!("cannot write below {}", folder.display())),
        Command::Join { token, format } => sync::join(&client()?, token, format, out),
        Command::Leave(format) => format.show(client()?.post("sync/leave", "")?, output::describe_done, out),
        Command::Sync(command) => sync::run(&client()?, command, out),
        Command::Override(command) => overrides::run(&client()?, command, out),
        Command::Domain(command) => domains::run(&client()?, command, out),
        Command::Controller(command) => access::controller(&client()?, command, out),
        Command::Token(command) => access::token(&client()?, command, out),
        Command::Audit { last, format } => access::audit(&client()?, last, format, out),
    }
}
