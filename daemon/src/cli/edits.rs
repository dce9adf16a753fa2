//! Sending an edit, and saying what it did or why it was refused.

use std::fmt::Write;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use clap::Args;
use hashbrown::HashMap;
use rackboot_contract::edit::{Edit, Problem, Report};
use rackboot_contract::model::{Invalid, Key, Name};
use rackboot_contract::selector::{abridged, fold};

use super::client::Client;
use super::output::{Format, count, plain};

#[derive(Args, Clone, Copy)]
pub struct EditFlags {
    /// Check the edit and show its effect, but change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

/// An argument of the form `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(Key, String), Invalid> {
    let (key, value) = text.split_once('=').ok_or_else(|| Invalid::new(text, "a pair", "write KEY=VALUE"))?;
    Ok((Key::from_str(key)?, value.into()))
}

pub fn attempt(client: &Client, edit: &Edit, dry_run: bool) -> Result<Report> {
    client.edit(edit, dry_run)?.map_err(|problems| refusal(by_cause(&problems)))
}

pub fn submit(client: &Client, edit: &Edit, flags: EditFlags, out: &mut String) -> Result<()> {
    show(attempt(client, edit, flags.dry_run)?, flags, out)
}

pub fn refusal(causes: Vec<String>) -> anyhow::Error {
    let lines: Vec<String> = causes.into_iter().map(plain).collect();
    anyhow!("nothing was changed, because of {}:\n  {}", count(lines.len(), "problem"), lines.join("\n  "))
}

/// One line for each cause, with its nodes as host ranges.
pub fn by_cause(problems: &[Problem]) -> Vec<String> {
    let mut nodes: HashMap<&str, Vec<&str>> = HashMap::new();
    problems
        .iter()
        .for_each(|problem| nodes.entry(&problem.message).or_default().extend(problem.node.as_deref()));
    let line = |problem: &Problem| {
        let nodes = fold(nodes.remove(&*problem.message)?);
        Some(if nodes.is_empty() { problem.message.clone() } else { format!("{nodes}: {}", problem.message) })
    };
    problems.iter().filter_map(line).collect()
}

pub fn describe(report: Report, out: &mut String) -> Result<()> {
    let lines = report.lines();
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if lines.is_empty() {
        writeln!(out, "nothing to change")?;
    } else if report.unchanged > 0 {
        writeln!(out, "{} unchanged", report.unchanged)?;
    }
    for boots in &report.next_boots {
        let nodes = abridged(fold(boots.nodes.iter().map(|name| &**name)));
        writeln!(out, "next boot of {nodes}: {}", target(boots.profile.as_ref(), boots.revision))?;
    }
    Ok(report.notes.into_iter().try_for_each(|note| writeln!(out, "note: {}", plain(note)))?)
}

pub fn show(report: Report, flags: EditFlags, out: &mut String) -> Result<()> {
    let describe = |report: Report, out: &mut String| {
        describe(report, out)?;
        if flags.dry_run {
            writeln!(out, "This was a dry run: nothing was changed.")?;
        }
        Ok(())
    };
    flags.format.show(report, describe, out)
}

pub fn target(profile: Option<&Name>, revision: Option<u32>) -> String {
    profile
        .zip(revision)
        .map_or("own disk".into(), |(name, revision)| format!("profile {name}, revision {revision}"))
}
