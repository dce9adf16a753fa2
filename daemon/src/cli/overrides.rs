//! `rackboot override`.

use std::fmt::Write;

use anyhow::Result;
use clap::{Args, Subcommand};
use rackboot_contract::api::{OverrideChoice, OverrideView};
use rackboot_contract::model::Name;
use rackboot_contract::selector::Selector;
use rackboot_contract::sync::FieldOverride;
use serde_json::Value;

use super::actions;
use super::client::Client;
use super::edits::{self, EditFlags};
use super::output::{Format, table};

#[derive(Subcommand)]
pub enum Command {
    /// List the local edits that win over the plane or OpenCHAMI
    List(Format),
    /// Go back to what upstream says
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
    #[arg(required_unless_present_any = ["profiles", "definitions"])]
    nodes: Option<Selector>,
    /// The override of this profile; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<Name>,
    /// The override of this group, feature rule, device profile or the like; may be repeated
    #[arg(long = "group", value_name = "NAME")]
    definitions: Vec<Name>,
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
        let Self { nodes, profiles, definitions, fields, controller, flags } = self;
        (
            OverrideChoice {
                nodes,
                profiles,
                definitions,
                fields,
                controller,
                wait_seconds,
                dry_run: flags.dry_run,
            },
            flags,
        )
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
            actions::follow(client, client.send("overrides/drop", &request)?, flags, out)
        }
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) if text.contains('\n') => format!("{} lines", text.lines().count()),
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
            format!("{field}: {} (upstream: {})", shown(local), shown(upstream))
        });
        let object = format!("{} {}", of.kind, of.name);
        [controller.unwrap_or_default(), object, of.state.to_string(), fields.collect::<Vec<_>>().join(", ")]
    });
    let rows = [["CONTROLLER", "OBJECT", "STATE", "FIELDS"].map(String::from)].into_iter().chain(rows);
    if is_plane { table(rows, out) } else { table(rows.map(|[_, rest @ ..]| rest), out) }
}
