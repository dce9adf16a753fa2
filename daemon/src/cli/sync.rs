//! `rackboot join`, `leave` and `sync`.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Subcommand;
use indicatif::HumanBytes;
use rackboot_contract::api::{Approve, Download, HeldChange, SyncStatus, Token};
use rackboot_contract::sync::SetAside;

use super::client::Client;
use super::edits;
use super::output::{Format, attention, count, fields, or_dash, plain, span, table};

#[derive(Subcommand)]
pub enum Command {
    /// Show the upstream, the last contact, the generation served, and what is set aside or still to fetch
    Status(Format),
    /// Make contact at once, and fail if that does not work
    Now(Format),
    /// Show the change that waits for approval, and what it would do
    Held(Format),
    /// Apply the change that waits for approval
    Approve {
        /// Refuse if the one that is held has another number by now
        generation: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let held = || client.get::<HeldChange>("sync/held", &[]);
    match command {
        Command::Status(format) => format.show(client.get("sync", &[])?, describe, out),
        Command::Now(format) => format.show(client.post("sync/now", "")?, describe, out),
        Command::Held(format) => {
            let describe = |HeldChange { hold, effect }, out: &mut String| {
                writeln!(out, "Held: {}.\n\nApproving it would have this effect:", hold.message)?;
                edits::describe(effect, out)?;
                Ok(writeln!(
                    out,
                    "\nApply it with `rackboot sync approve {}`, or undo it upstream.",
                    hold.generation.number
                )?)
            };
            format.show(held()?, describe, out)
        }
        Command::Approve { generation: wanted, format } => {
            let generation = held()?.hold.generation;
            ensure!(
                wanted.is_none_or(|wanted| wanted == generation.number),
                "generation {} is the one that is held; see `rackboot sync held`",
                generation.number
            );
            let describe = |HeldChange { hold, effect }, out: &mut String| {
                writeln!(out, "Serving generation {}.", hold.generation.number)?;
                edits::describe(effect, out)
            };
            format.show(client.send("sync/approve", &Approve { generation })?, describe, out)
        }
    }
}

pub fn join(client: &Client, token: String, format: Format, out: &mut String) -> Result<()> {
    let token = if token == "-" { crate::text::read(Path::new("-"))? } else { token };
    let describe = |status: SyncStatus, out: &mut String| {
        writeln!(out, "Joined domain {}.\n", or_dash(status.domain.as_ref()))?;
        describe(status, out)
    };
    format.show(client.send("sync/join", &Token { token })?, describe, out)
}

/// One line, for `rackboot status`.
pub fn summary(status: &SyncStatus) -> String {
    let generation =
        status.accepted.map_or("no generation yet".into(), |one| format!("generation {}", one.number));
    let overrides = count(status.overrides, "override");
    let upstream = status.domain.as_ref().zip(status.controller.as_ref());
    let upstream = upstream
        .map_or("OpenCHAMI".into(), |(domain, controller)| format!("domain {domain} as {controller}"));
    plain(format!("Following {upstream}: {generation}, {overrides}, last contact {}.", contact(status)))
}

fn contact(status: &SyncStatus) -> String {
    status
        .seconds_since_contact
        .map_or("none since the start".into(), |seconds| format!("{} ago", span(seconds)))
}

pub fn describe_set_aside(records: &[SetAside], out: &mut String) -> Result<()> {
    let rows = records.iter().map(|SetAside { kind, name, reason, has_earlier }| {
        [
            format!("{kind} {name}"),
            if *has_earlier { "earlier version" } else { "nothing" }.into(),
            reason.clone(),
        ]
    });
    if !records.is_empty() {
        writeln!(out)?;
        table([["SET ASIDE", "SERVING", "REASON"].map(String::from)].into_iter().chain(rows), out)?;
    }
    Ok(())
}

fn describe(status: SyncStatus, out: &mut String) -> Result<()> {
    let rows = [
        (if status.domain.is_some() { "plane" } else { "OpenCHAMI" }, Some(status.url.clone())),
        ("domain", status.domain.as_ref().map(ToString::to_string)),
        (
            "controller",
            status.controller.as_ref().zip(status.role).map(|(name, role)| format!("{name} ({role})")),
        ),
        ("last contact", Some(contact(&status))),
        (
            "generation",
            Some(status.accepted.map_or("none yet".into(), |accepted| accepted.number.to_string())),
        ),
        ("overrides", Some(status.overrides.to_string())),
        ("to report", (status.unreported > 0).then(|| count(status.unreported, "change"))),
    ];
    fields(rows, out)?;
    attention(status.conditions.iter().filter(|one| !one.status).map(|one| one.message.clone()), out)?;
    describe_set_aside(&status.set_aside, out)?;
    let rows = status.downloads.iter().map(|Download { file, size, fetched, is_needed, failure, .. }| {
        let state = failure.clone().unwrap_or(if *is_needed { "needed" } else { "spare" }.into());
        [file.clone(), format!("{} of {}", HumanBytes(*fetched), HumanBytes(*size)), state]
    });
    if !status.downloads.is_empty() {
        writeln!(out)?;
        table([["TO FETCH", "FETCHED", "STATE"].map(String::from)].into_iter().chain(rows), out)?;
    }
    Ok(())
}
