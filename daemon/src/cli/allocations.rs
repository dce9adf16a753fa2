//! `rackboot allocation`.

use std::fmt::Write;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use rackboot_contract::allocation::{Allocation, Part, PartLaunch, Start};
use rackboot_contract::api::{AllocationView, Done};
use rackboot_contract::model::{Key, Name};
use rackboot_contract::selector::Selector;

use super::client::Client;
use super::output::{Format, count, describe_done, fields, or_dash, plain, span, table};
use super::wait::seconds;

#[derive(Subcommand)]
pub enum Command {
    /// List allocations
    List(Format),
    /// Show one allocation, with its nodes
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Take nodes, and reboot them into a profile; for several parts, use `rackboot apply`
    Add(Box<Request>),
    /// Give the nodes back; they are not rebooted
    Remove {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub struct Request {
    name: Name,
    /// How many nodes each replica has
    #[arg(long)]
    count: u32,
    /// What they boot
    #[arg(long, value_name = "NAME")]
    profile: Name,
    /// Which of the allocatable nodes will do
    #[arg(long, value_name = "SELECTOR")]
    select: Option<Selector>,
    /// The healthy devices that each must have
    #[arg(long, value_name = "NAME")]
    device_profile: Option<Name>,
    #[arg(long, default_value_t = 1)]
    replicas: u16,
    /// Keep each replica to few values of this label [default: domain]
    #[arg(long, value_name = "LABEL")]
    pack: Option<Key>,
    /// Rather wait than let a replica have two values
    #[arg(long)]
    strict: bool,
    /// Take nodes in turn from each value of this label, or from each domain
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["pack", "strict"])]
    spread: Option<Key>,
    /// netboot, cycle (which leaves the boot order alone) or manual
    #[arg(long, default_value = "netboot", value_name = "HOW")]
    start: Start,
    /// Release it after this long, such as 90m or 2d
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    lifetime: Option<u32>,
    /// How long its nodes have to call home [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    boot_time: Option<u32>,
    /// On the plane: how long a controller has to answer before its share goes elsewhere [default: 30]
    #[arg(long, value_name = "SECONDS")]
    patience: Option<u16>,
    #[command(flatten)]
    format: Format,
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List(format) => format.show(client.get("allocations", &[])?, describe_all, out),
        Command::Show { name, format } => {
            let view = client
                .get::<Vec<AllocationView>>("allocations", &[])?
                .into_iter()
                .find(|view| view.allocation.name == name);
            format.show(view.with_context(|| format!("there is no allocation {name}"))?, describe, out)
        }
        Command::Add(request) => {
            let Request {
                name,
                count,
                profile,
                select,
                device_profile,
                replicas,
                pack,
                strict,
                spread,
                start,
                ..
            } = *request;
            let part = Part {
                name: "main".parse()?,
                count,
                select,
                device_profile,
                launch: PartLaunch { profile, start },
            };
            let allocation = Allocation {
                name,
                parts: vec![part],
                replicas,
                pack,
                strict,
                spread,
                lifetime_seconds: request.lifetime,
                boot_seconds: request.boot_time,
                patience_seconds: request.patience,
            };
            request.format.show(client.send("allocations", &allocation)?, describe, out)
        }
        Command::Remove { name, format } => {
            format.show(client.post::<Done>(&format!("allocations/{name}/remove"), "")?, describe_done, out)
        }
    }
}

/// Such as `Pending: part main lacks 2 of 8 free nodes`.
fn standing(view: &AllocationView) -> String {
    format!("{}{}{}", view.phase, if view.message.is_empty() { "" } else { ": " }, view.message)
}

pub fn describe_briefly(view: &AllocationView, out: &mut String) -> Result<()> {
    Ok(writeln!(out, "allocation {}: {}", view.allocation.name, plain(standing(view)))?)
}

fn origin(view: &AllocationView) -> String {
    view.controller
        .clone()
        .unwrap_or_else(|| if view.is_from_plane { "the plane" } else { "this controller" }.into())
}

fn describe_all(views: Vec<AllocationView>, out: &mut String) -> Result<()> {
    let rows = views.iter().map(|view| {
        let (bound, up) =
            view.members.iter().fold((0, 0), |(bound, up), one| (bound + one.count, up + one.up));
        let surplus: usize = view.surplus.iter().map(|one| one.count).sum();
        let surplus = if surplus > 0 { format!(" +{surplus}") } else { String::new() };
        [
            view.allocation.name.to_string(),
            view.phase.to_string(),
            format!("{bound}/{}{surplus}", view.allocation.size()),
            up.to_string(),
            or_dash(view.seconds_left.map(span)),
            origin(view),
            view.message.clone(),
        ]
    });
    table(
        [["NAME", "PHASE", "BOUND", "UP", "ENDS IN", "MADE ON", ""].map(String::from)]
            .into_iter()
            .chain(rows),
        out,
    )
}

fn describe(view: AllocationView, out: &mut String) -> Result<()> {
    let head = [
        ("name", Some(view.allocation.name.to_string())),
        ("phase", Some(standing(&view))),
        ("made on", Some(origin(&view))),
        ("ends in", view.seconds_left.map(span)),
    ];
    let surplus = view.surplus.iter().map(|one| {
        (
            "surplus",
            Some(format!("{} in {}, until its controller lets go", count(one.count, "node"), one.domain)),
        )
    });
    fields(head.into_iter().chain(surplus), out)?;
    if view.members.is_empty() {
        return Ok(());
    }
    let rows = view.members.into_iter().map(|one| {
        [
            one.replica.to_string(),
            one.part.to_string(),
            or_dash(one.domain),
            format!("{}/{}", one.up, one.count),
            one.nodes,
        ]
    });
    out.push('\n');
    table([["REPLICA", "PART", "DOMAIN", "UP", "NODES"].map(String::from)].into_iter().chain(rows), out)
}
