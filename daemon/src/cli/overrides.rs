//! `rackboot override`.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use rackboot_contract::api::{ActionState, ActionView, DropResult, OverrideChoice, OverrideView};
use rackboot_contract::model::Name;
use rackboot_contract::selector::Selector;
use rackboot_contract::sync::{FieldOverride, OutcomeState};
use serde_json::Value;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::output::{Format, plain, table};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an outcome may take after the last moment for a claim.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub enum Command {
    /// List the local edits that win over the plane
    List(Format),
    /// Go back to what the plane says
    Drop {
        #[command(flatten)]
        choice: Choice,
        /// On the plane: how long controllers have to take it up, after which it never runs [default: 30]
        #[arg(long, value_name = "SECONDS")]
        wait: Option<u16>,
    },
    /// On the plane: make overrides its own intent
    Accept(Choice),
}

#[derive(Args)]
pub struct Choice {
    /// Names, host ranges or labels, or all
    #[arg(required_unless_present = "profiles")]
    nodes: Option<Selector>,
    /// The override of this profile; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<Name>,
    /// Only this field, such as profile or labels.rack; may be repeated
    #[arg(long = "field", value_name = "FIELD")]
    fields: Vec<String>,
    /// On the plane: only those of this controller
    #[arg(long, value_name = "NAME")]
    controller: Option<String>,
    #[command(flatten)]
    flags: EditFlags,
}

impl Choice {
    fn into_request(self, wait_seconds: Option<u16>) -> (OverrideChoice, EditFlags) {
        let Self { nodes, profiles, fields, controller, flags } = self;
        (OverrideChoice { nodes, profiles, fields, controller, wait_seconds, dry_run: flags.dry_run }, flags)
    }
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List(format) => format.show(client.get("overrides", &[])?, describe_all, out),
        Command::Accept(choice) => {
            let (request, flags) = choice.into_request(None);
            edits::show(client.send("overrides/accept", &request)?, flags, out)
        }
        Command::Drop { choice, wait } => {
            let (request, flags) = choice.into_request(wait);
            match client.send("overrides/drop", &request)? {
                DropResult { effect: Some(report), .. } => edits::show(report, flags, out),
                DropResult { actions, .. } => follow(client, actions, flags, out),
            }
        }
    }
}

/// Waits until each action has an outcome or can have none.
fn follow(client: &Client, mut actions: Vec<ActionView>, flags: EditFlags, out: &mut String) -> Result<()> {
    for action in actions.iter_mut().filter(|_| !flags.dry_run) {
        let mut last_waiting = Instant::now();
        while action.outcome.is_none()
            && action.state != ActionState::Expired
            && last_waiting.elapsed() < OUTCOME_PATIENCE
        {
            std::thread::sleep(POLL_INTERVAL);
            *action = client.get(&format!("actions/{}", action.id), &[])?;
            if action.state == ActionState::Waiting {
                last_waiting = Instant::now();
            }
        }
    }
    let ending = |action: &ActionView| match (&action.outcome, action.state) {
        _ if flags.dry_run => Ok(format!("would be told to {}", action.what)),
        (Some(outcome), _) if outcome.state == OutcomeState::Done => Ok(format!("done. {}", outcome.message)),
        (Some(outcome), _) => Err(format!("{}: {}", outcome.state, outcome.message)),
        (None, ActionState::Expired) => {
            Err("the action expired before it was claimed, and will never run".into())
        }
        (None, _) => Err("unknown: it claimed the action, but has reported no outcome".into()),
    };
    let line = |action: &ActionView, text: String| plain(format!("{}: {text}", action.controller));
    let failures: Vec<String> =
        actions.iter().filter_map(|action| Some(line(action, ending(action).err()?))).collect();
    let describe = |actions: &[ActionView], out: &mut String| {
        let mut done = actions.iter().filter_map(|action| Some(line(action, ending(action).ok()?)));
        Ok(done.try_for_each(|line| writeln!(out, "{line}"))?)
    };
    flags.format.show(&actions[..], describe, out)?;
    ensure!(failures.is_empty(), "{}", failures.join("\n  "));
    Ok(())
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        _ => value["source"].as_str().map_or_else(|| value.to_string(), Into::into),
    }
}

fn describe_all(overrides: Vec<OverrideView>, out: &mut String) -> Result<()> {
    if overrides.is_empty() {
        return Ok(writeln!(out, "There are no overrides.")?);
    }
    let is_plane = overrides[0].controller.is_some();
    let rows = overrides.into_iter().map(|OverrideView { controller, of }| {
        let fields = of.fields.iter().map(|FieldOverride { field, local, upstream }| {
            format!("{field}: {} (plane: {})", shown(local), shown(upstream))
        });
        let object = format!("{} {}", of.kind, of.name);
        [controller.unwrap_or_default(), object, of.state.to_string(), fields.collect::<Vec<_>>().join(", ")]
    });
    let rows = [["CONTROLLER", "OBJECT", "STATE", "FIELDS"].map(String::from)].into_iter().chain(rows);
    if is_plane { table(rows, out) } else { table(rows.map(|[_, rest @ ..]| rest), out) }
}
