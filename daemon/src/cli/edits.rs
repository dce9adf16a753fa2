//! Sending an edit, and saying what it did or why it was refused.

use std::fmt::Write;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use clap::Args;
use hashbrown::HashMap;
use rackboot_contract::edit::{Edit, Problem, Report};
use rackboot_contract::model::{Invalid, Key, Name};
use rackboot_contract::selector::fold;

use super::client::Client;
use super::output::{Format, count, plain};

#[derive(Args, Clone, Copy)]
pub struct EditFlags {
    /// Check the edit and show its effect, but change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    format: Format,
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
fn by_cause(problems: &[Problem]) -> Vec<String> {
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

/// Host ranges, cut short if the names do not fold well. `--json` has them all.
pub fn abridged(mut ranges: String) -> String {
    const MAX_LEN: usize = 400;
    if ranges.len() > MAX_LEN {
        ranges.truncate(ranges[..MAX_LEN].rfind(',').unwrap_or(MAX_LEN));
        ranges.push_str(",...");
    }
    ranges
}

pub fn show(report: Report, flags: EditFlags, out: &mut String) -> Result<()> {
    let ranges = |nodes: &[Name]| abridged(fold(nodes.iter().map(|name| &**name)));
    let describe = |report: Report, out: &mut String| {
        for profile in &report.profiles {
            match profile.revision {
                Some(revision) => writeln!(out, "profile {}: revision {revision}", profile.name)?,
                None => writeln!(out, "profile {}: removed", profile.name)?,
            }
        }
        for (verb, nodes) in [
            ("added", &report.added_nodes),
            ("changed", &report.changed_nodes),
            ("removed", &report.removed_nodes),
        ] {
            if !nodes.is_empty() {
                writeln!(out, "{} {verb}: {}", count(nodes.len(), "node"), ranges(nodes))?;
            }
        }
        if out.is_empty() {
            writeln!(out, "nothing to change")?;
        } else if report.unchanged > 0 {
            writeln!(out, "{} unchanged", report.unchanged)?;
        }
        for boots in &report.next_boots {
            writeln!(
                out,
                "next boot of {}: {}",
                ranges(&boots.nodes),
                target(boots.profile.as_ref(), boots.revision)
            )?;
        }
        for note in report.notes {
            writeln!(out, "note: {}", plain(note))?;
        }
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
