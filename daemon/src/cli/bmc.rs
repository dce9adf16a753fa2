//! `rackboot bmc`.

use std::fmt::Write;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use nix::sys::termios::LocalFlags;
use rackboot_contract::api::{BmcLogin, BmcView};
use rackboot_contract::selector::Selector;

use super::client::Client;
use super::edits::EditFlags;
use super::nodes::NODES_HELP;
use super::output::{Format, ago, describe_done, or_dash, table};
use super::{actions, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// List BMCs, and how the last contact with each went
    List {
        #[arg(help = NODES_HELP, default_value = "all")]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Store a user and a password, which is asked for or read from standard input
    Login {
        /// Also those that match later. Where several logins select a node, the newest counts
        #[arg(default_value = "all")]
        nodes: Selector,
        #[arg(long)]
        user: String,
        /// Read the password from this file
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// Redfish's port [default: 443]
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
        port: Option<u16>,
        /// Open Redfish sessions, for BMCs that have Basic authentication switched off
        #[arg(long)]
        session: bool,
        /// Use only IPMI, as for BMCs whose Redfish needs a licence
        #[arg(long, conflicts_with_all = ["port", "session"])]
        ipmi: bool,
        /// IPMI's cipher suite, such as 3 or 17 [default: the best that the BMC lists]
        #[arg(long, value_name = "N")]
        cipher_suite: Option<u8>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove the login that was stored for these NODES, written the same way
    Logout {
        #[arg(default_value = "all")]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Trust BMCs that were enrolled by themselves, or that show a new key
    Approve {
        #[arg(help = NODES_HELP)]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Read BMCs now
    Refresh {
        #[arg(help = NODES_HELP, default_value = "all")]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
}

/// It is never an argument, which every user of the host could read.
fn password(file: Option<&Path>) -> Result<String> {
    let mut text = String::new();
    if file.is_none() && stdin().is_terminal() {
        let _hidden = terminal::alter(|settings| {
            settings.local_flags.remove(LocalFlags::ECHO);
            settings.local_flags.insert(LocalFlags::ECHONL);
        });
        eprint!("Password: ");
        stdin().read_line(&mut text)?;
    } else {
        text = crate::text::read(file.unwrap_or(Path::new("-")))?;
    }
    Ok(text.trim_matches('\n').into())
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List { nodes, format } => {
            format.show(client.post("bmcs/search", nodes.to_string())?, describe_all, out)
        }
        Command::Login { nodes, user, password_file, port, session, ipmi, cipher_suite, format } => {
            let login = BmcLogin {
                nodes,
                user,
                password: password(password_file.as_deref())?,
                port,
                session,
                ipmi,
                cipher_suite,
            };
            format.show(client.send("bmcs/login", &login)?, describe_done, out)
        }
        Command::Logout { nodes, format } => {
            format.show(client.post("bmcs/logout", nodes.to_string())?, describe_done, out)
        }
        Command::Approve { nodes, format } => {
            format.show(client.post("bmcs/approve", nodes.to_string())?, describe_done, out)
        }
        Command::Refresh { nodes, format } => actions::follow(
            client,
            client.post("bmcs/refresh", nodes.to_string())?,
            EditFlags { dry_run: false, format },
            out,
        ),
    }
}

fn describe_all(bmcs: Vec<BmcView>, out: &mut String) -> Result<()> {
    if bmcs.is_empty() {
        return Ok(writeln!(out, "No node has a BMC.")?);
    }
    let rows = bmcs.into_iter().map(|bmc| {
        let new_key = bmc.new_key.map(|key| format!(" (SHA-256 {key})")).unwrap_or_default();
        let read = or_dash(bmc.read_unix_ms.map(ago));
        [
            bmc.node.to_string(),
            or_dash(bmc.mac),
            or_dash(bmc.ip),
            or_dash(bmc.user),
            read,
            bmc.state.to_string(),
            bmc.message + &new_key,
        ]
    });
    table([["NODE", "MAC", "IP", "USER", "READ", "STATE", ""].map(String::from)].into_iter().chain(rows), out)
}
