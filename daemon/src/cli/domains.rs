//! `rackboot domain`, and `rackboot status` on a plane.

use std::fmt::Write;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use rackboot_contract::api::{
    ControllerState, ControllerView, DomainApproval, DomainView, FleetStatus, NewJoinToken, Readiness,
};
use rackboot_contract::edit::Edit;
use rackboot_contract::intent::Domain;
use rackboot_contract::model::Name;
use rackboot_contract::selector::{Selector, abridged};
use rackboot_contract::sync::Role;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::output::{Format, attention, count, describe_done, describe_token, fields, or_dash, span, table};
use super::status::describe_readiness;
use super::sync::describe_set_aside;

/// Less than this does not confuse someone who reads a timeline.
const NOTABLE_SKEW_SECONDS: u64 = 120;

#[derive(Subcommand)]
pub enum Command {
    /// List domains, with each controller's last contact, generation, offline readiness and overrides
    List(Format),
    /// Show a domain's controllers, and all that needs attention
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Add a domain
    Add(Settings),
    /// Add a domain, or change which nodes it has
    Set(Settings),
    /// Remove a domain; its nodes stay on the plane
    Remove {
        name: Name,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Print a token with which one controller can join
    Token {
        name: Name,
        /// For a further controller. Without this, the one that joins replaces the primary
        #[arg(long)]
        secondary: bool,
        /// How long the token can be used
        #[arg(long, value_name = "N", default_value_t = 7)]
        days: u16,
        #[command(flatten)]
        format: Format,
    },
    /// Let the domain's controllers apply the change that they hold
    Approve {
        name: Name,
        /// The domain's present generation, to approve it even before a controller has reported holding it
        generation: Option<u64>,
        #[command(flatten)]
        format: Format,
    },
    /// Give moving nodes to their new domain, although the old controller may still serve them
    ForceMove {
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub struct Settings {
    name: Name,
    /// Its nodes, such as all or rack=r1 or 'r1n[01-40]'
    #[arg(long, value_name = "SELECTOR")]
    select: Selector,
    #[command(flatten)]
    flags: EditFlags,
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let all = || client.get::<Vec<DomainView>>("domains", &[]);
    match command {
        Command::List(format) => {
            let describe = |domains, out: &mut String| {
                describe_all(domains, out)?;
                describe_strays(&client.get("status", &[])?, out)
            };
            format.show(all()?, describe, out)
        }
        Command::Show { name, format } => {
            let domain = all()?.into_iter().find(|domain| domain.name == name);
            format.show(domain.with_context(|| format!("there is no domain {name}"))?, describe, out)
        }
        Command::Add(Settings { name, select, flags }) => {
            edits::submit(client, &Edit::AddDomain(Domain { name, select }), flags, out)
        }
        Command::Set(Settings { name, select, flags }) => {
            edits::submit(client, &Edit::SetDomain(Domain { name, select }), flags, out)
        }
        Command::Remove { name, flags } => edits::submit(client, &Edit::RemoveDomain { name }, flags, out),
        Command::Token { name, secondary, days, format } => {
            let request =
                NewJoinToken { role: if secondary { Role::Secondary } else { Role::Primary }, days };
            format.show(client.send(&format!("domains/{name}/tokens"), &request)?, describe_token, out)
        }
        Command::Approve { name, generation, format } => format.show(
            client.send(&format!("domains/{name}/approve"), &DomainApproval { generation })?,
            describe_done,
            out,
        ),
        Command::ForceMove { nodes, format } => {
            format.show(client.post("moves/force", nodes.to_string())?, describe_done, out)
        }
    }
}

fn contact(controller: &ControllerView) -> String {
    controller.seconds_since_contact.map_or("never".into(), |seconds| format!("{} ago", span(seconds)))
}

fn served(controller: &ControllerView, domain: &DomainView) -> String {
    match controller.reported.as_ref().and_then(|standing| standing.accepted) {
        Some(accepted) if accepted == domain.generation => accepted.number.to_string(),
        accepted => {
            format!("{} (plane: {})", or_dash(accepted.map(|one| one.number)), domain.generation.number)
        }
    }
}

fn describe_all(domains: Vec<DomainView>, out: &mut String) -> Result<()> {
    let headings = [
        "DOMAIN",
        "NODES",
        "CONTROLLER",
        "STATE",
        "LAST CONTACT",
        "GENERATION",
        "BOOT OFFLINE",
        "OVERRIDES",
        "SELECT",
    ];
    let mut rows = vec![headings.map(String::from)];
    for domain in &domains {
        let row = |[controller, state, contact, served, ready, overrides]: [String; 6]| {
            let (name, nodes, select) =
                (domain.name.to_string(), domain.nodes.to_string(), domain.select.to_string());
            [name, nodes, controller, state, contact, served, ready, overrides, select]
        };
        let active =
            domain.controllers.iter().filter(|one| one.state != ControllerState::Revoked).map(|one| {
                let name = if one.role == Role::Primary {
                    one.name.clone()
                } else {
                    format!("{} ({})", one.name, one.role)
                };
                let ready = one.reported.as_ref().map(|standing| {
                    let ready =
                        format!("{} of {}", standing.readiness.nodes_bootable, standing.readiness.nodes);
                    if one.state.is_heard() { ready } else { format!("was {ready}") }
                });
                row([
                    name,
                    one.state.to_string(),
                    contact(one),
                    served(one, domain),
                    or_dash(ready),
                    one.overrides.to_string(),
                ])
            });
        let before = rows.len();
        rows.extend(active);
        if rows.len() == before {
            rows.push(row(["none", "-", "-", "-", "-", "-"].map(String::from)));
        }
    }
    table(rows, out)
}

fn describe(domain: DomainView, out: &mut String) -> Result<()> {
    let (name, nodes, number) = (&domain.name, count(domain.nodes, "node"), domain.generation.number);
    writeln!(
        out,
        "Domain {name} selects {}: {nodes}, generation {number}.",
        super::output::plain(domain.select.to_string())
    )?;
    if domain.controllers.is_empty() {
        writeln!(out, "No controller has joined; see `rackboot domain token {name}`.")?;
    }
    for one in &domain.controllers {
        let skew = one.clock_ahead_seconds.unsigned_abs();
        let direction = if one.clock_ahead_seconds > 0 { "ahead" } else { "behind" };
        let rows = [
            ("controller", Some(format!("{} ({}, on {})", one.name, one.role, one.hostname))),
            ("state", Some(one.state.to_string())),
            ("last contact", Some(contact(one))),
            ("generation", Some(served(one, &domain))),
            ("overrides", Some(one.overrides.to_string())),
            ("version", one.reported.as_ref().map(|standing| standing.version.clone())),
            (
                "clock",
                (skew > NOTABLE_SKEW_SECONDS)
                    .then(|| format!("{} {direction}, and so are its timelines", span(skew))),
            ),
        ];
        writeln!(out)?;
        fields(rows, out)?;
        if let Some(standing) = one.reported.as_ref().filter(|_| one.state != ControllerState::Revoked) {
            write!(out, "At its last report, ")?;
            describe_readiness(&standing.readiness, out)?;
            attention(standing.conditions.iter().map(|condition| condition.message.clone()), out)?;
            describe_set_aside(&standing.set_aside, out)?;
        }
    }
    Ok(())
}

fn describe_strays(status: &FleetStatus, out: &mut String) -> Result<()> {
    let lists = [
        ("In no domain", &status.nodes_in_no_domain),
        ("Moving, until the old controller lets go", &status.nodes_moving),
    ];
    for (heading, nodes) in lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
        writeln!(out, "{heading}: {}", abridged(nodes.clone()))?;
    }
    Ok(())
}

pub fn describe_fleet(status: FleetStatus, out: &mut String) -> Result<()> {
    let FleetStatus { nodes, nodes_bootable, nodes_on_own_disk, nodes_unknown, .. } = status;
    if nodes_unknown > 0 {
        writeln!(
            out,
            "For {nodes_unknown} of {nodes} nodes it is unknown how they stand, since no controller that is in contact reports them."
        )?;
    }
    // Those count neither way.
    if nodes_unknown == 0 || nodes_unknown < nodes {
        out.push_str(if nodes_unknown > 0 { "Of the others, " } else { "" });
        let (nodes, installs) = (nodes - nodes_unknown, status.installs.clone());
        describe_readiness(
            &Readiness { nodes, nodes_bootable, nodes_on_own_disk, installs, ..Readiness::default() },
            out,
        )?;
    }
    describe_strays(&status, out)?;
    attention(status.attention, out)?;
    let (domains, profiles) = (count(status.domains, "domain"), count(status.profiles, "profile"));
    Ok(writeln!(out, "\nrackboot-plane {}; {domains}, {profiles}", status.version)?)
}
