//! `rackboot power`.

use anyhow::Result;
use clap::{Args, Subcommand};
use rackboot_contract::api::{BootSource, Power, PowerCommand, PowerOrder};
use rackboot_contract::selector::Selector;

use super::actions;
use super::client::Client;
use super::edits::EditFlags;
use super::nodes::NODES_HELP;

#[derive(Subcommand)]
pub enum Command {
    /// Switch nodes on
    On(Start),
    /// Switch nodes off at once
    Off {
        #[command(flatten)]
        choice: Choice,
        /// Ask their operating systems to shut down instead
        #[arg(long)]
        graceful: bool,
    },
    /// Switch nodes off if they are on, and then on
    Cycle(Start),
    /// Show which nodes are on
    Status(Choice),
}

#[derive(Args)]
pub struct Choice {
    #[arg(help = NODES_HELP)]
    nodes: Selector,
    /// On the plane: how long controllers have to take it up, after which it never runs [default: 30]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u16>,
    #[command(flatten)]
    flags: EditFlags,
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    choice: Choice,
    /// For the next boot only: network or disk
    #[arg(long, value_name = "SOURCE")]
    boot: Option<BootSource>,
    /// The least time between switching on one node and the next, up to 60
    #[arg(long, value_name = "SECONDS", default_value = "0.1", value_parser = milliseconds)]
    stagger: u16,
}

fn milliseconds(text: &str) -> Result<u16, &'static str> {
    let (number, factor) =
        text.strip_suffix("ms").map_or((text.trim_end_matches('s'), 1000.0), |number| (number, 1.0));
    let time = number
        .parse::<f64>()
        .ok()
        .map(|number| number * factor)
        .filter(|time| (0.0..=60_000.0).contains(time));
    time.map(|time| time.round() as u16).ok_or("write 0 to 60 seconds, such as 0.5")
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let plain = |command| Power { command, boot: None, stagger_ms: 0 };
    let start =
        |command, Start { choice, boot, stagger }| (choice, Power { command, boot, stagger_ms: stagger });
    let (Choice { nodes, wait, flags }, power) = match command {
        Command::On(options) => start(PowerCommand::On, options),
        Command::Cycle(options) => start(PowerCommand::Cycle, options),
        Command::Off { choice, graceful } => {
            (choice, plain(if graceful { PowerCommand::Shutdown } else { PowerCommand::Off }))
        }
        Command::Status(choice) => (choice, plain(PowerCommand::Status)),
    };
    let order = PowerOrder { nodes, power, wait_seconds: wait, dry_run: flags.dry_run };
    actions::follow(client, client.send("power", &order)?, flags, out)
}
