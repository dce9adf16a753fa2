//! Who may talk to a plane, and what they did: `rackboot controller`, `token` and `audit`.

use anyhow::Result;
use clap::Subcommand;
use rackboot_contract::api::{AdminTokenView, AuditEntry, Confirmation, NewAdminToken};
use rackboot_contract::model::Name;

use super::client::Client;
use super::output::{Format, describe_done, describe_token, local_time, table};

#[derive(Subcommand)]
pub enum ControllerCommand {
    /// Shut a controller out for good; it goes on serving what it has
    Revoke {
        /// As in `rackboot domain list`
        #[arg(value_parser = controller_name)]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Let controllers in again after a restore
    Confirm {
        #[arg(required_unless_present = "all", conflicts_with = "all", value_parser = controller_name)]
        names: Vec<String>,
        /// All that wait
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// List admin tokens
    List(Format),
    /// Print a new admin token, for RACKBOOT_TOKEN; it cannot be shown again
    Add {
        /// Whose it is, for the audit trail
        name: Name,
        /// Let it change things too
        #[arg(long)]
        write: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Revoke an admin token
    Revoke {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
}

/// It becomes part of a URL.
fn controller_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_name.then(|| text.to_ascii_lowercase()).ok_or("a controller's name looks like r1-1")
}

pub fn controller(client: &Client, command: ControllerCommand, out: &mut String) -> Result<()> {
    match command {
        ControllerCommand::Revoke { name, format } => {
            format.show(client.post(&format!("controllers/{name}/revoke"), "")?, describe_done, out)
        }
        ControllerCommand::Confirm { names, all, format } => {
            let request = Confirmation { controllers: (!all).then_some(names) };
            format.show(client.send("controllers/confirm", &request)?, describe_done, out)
        }
    }
}

pub fn token(client: &Client, command: TokenCommand, out: &mut String) -> Result<()> {
    match command {
        TokenCommand::List(format) => format.show(client.get("tokens", &[])?, describe_tokens, out),
        TokenCommand::Add { name, write, format } => format.show(
            client.send("tokens", &NewAdminToken { name, can_write: write })?,
            describe_token,
            out,
        ),
        TokenCommand::Revoke { name, format } => {
            format.show(client.post(&format!("tokens/{name}/revoke"), "")?, describe_done, out)
        }
    }
}

fn describe_tokens(tokens: Vec<AdminTokenView>, out: &mut String) -> Result<()> {
    let rows = tokens.into_iter().map(|token| {
        let access = if token.can_write { "read-write" } else { "read-only" };
        [token.name.to_string(), access.into(), local_time(token.created_unix_ms)]
    });
    table([["NAME", "ACCESS", "MADE"].map(String::from)].into_iter().chain(rows), out)
}

/// The plane gives a page at a time.
pub fn audit(client: &Client, last: usize, format: Format, out: &mut String) -> Result<()> {
    let mut entries: Vec<AuditEntry> = Vec::new();
    while entries.len() < last && entries.first().is_none_or(|oldest| oldest.number > 1) {
        let wanted = (last - entries.len()).min(10_000).to_string();
        let before = entries.first().map_or(u64::MAX, |oldest| oldest.number).to_string();
        let page: Vec<AuditEntry> = client.get("audit", &[("last", &wanted), ("before", &before)])?;
        if page.is_empty() {
            break;
        }
        entries.splice(..0, page);
    }
    let describe = |entries: Vec<AuditEntry>, out: &mut String| {
        let rows = entries
            .into_iter()
            .map(|one| [one.number.to_string(), local_time(one.unix_ms), one.who, one.what]);
        table([["NUMBER", "TIME", "WHO", "WHAT"].map(String::from)].into_iter().chain(rows), out)
    };
    format.show(entries, describe, out)
}
