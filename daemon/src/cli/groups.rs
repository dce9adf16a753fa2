//! `rackboot group`.

use std::fmt::Write;

use anyhow::{Context, Result};
use clap::Subcommand;
use rackboot_contract::api::{Capacity, DomainCapacity, Explanation, ExportRequest, Exported, GroupView};
use rackboot_contract::edit::{Edit, Objects};
use rackboot_contract::export::ExportFormat;
use rackboot_contract::features::{Definition, Group, Rule, Term};
use rackboot_contract::model::Name;
use rackboot_contract::selector::{Selector, abridged};
use rackboot_contract::sync::Kind;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::nodes::NODES_HELP;
use super::output::{Format, count, fields, or_dash, table};

#[derive(Subcommand)]
pub enum Command {
    /// List groups, with their members
    List(Format),
    /// Show one group
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Add or replace a group; selectors then name it as @NAME
    Set {
        name: Name,
        /// Names, other groups and labels, such as rack=r1,gpu.count>=8
        #[arg(long, value_name = "SELECTOR", required_unless_present = "facts")]
        select: Option<Selector>,
        /// A test that must hold too, such as cpu.cpuid:AVX512F or 'pci.device:vendor=15b3,count>=2'; may be repeated
        #[arg(long = "fact", value_name = "FEATURE:TESTS")]
        facts: Vec<Term>,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Remove a group
    Remove {
        name: Name,
        /// Or a feature_rule, node_feature, device_profile or host_scripts
        #[arg(long, default_value = "group")]
        kind: Kind,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Say which terms of a group hold for a node, and which do not
    Explain {
        group: Name,
        node: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show how many nodes each domain has, in all and free, by group
    Capacity(Format),
    /// Print nodes and their groups for another tool
    Export {
        /// ranges, slurm, ansible or prometheus
        format: ExportFormat,
        #[arg(help = NODES_HELP, default_value = "all")]
        nodes: Selector,
        /// The port that Prometheus scrapes [default: 9100]
        #[arg(long)]
        port: Option<u16>,
    },
}

pub fn define(client: &Client, definition: Definition, flags: EditFlags, out: &mut String) -> Result<()> {
    edits::submit(client, &Edit::Apply(Objects::defining([definition])), flags, out)
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List(format) => format.show(client.get("groups", &[])?, describe_all, out),
        Command::Show { name, format } => {
            let view =
                client.get::<Vec<GroupView>>("groups", &[])?.into_iter().find(|view| view.group.name == name);
            format.show(view.with_context(|| format!("there is no group {name}"))?, describe, out)
        }
        Command::Set { name, select, facts, flags } => {
            let rules = Vec::from_iter((!facts.is_empty()).then(|| Rule::of(facts)));
            define(client, Definition::Group(Group { name, select, rules }), flags, out)
        }
        Command::Remove { name, kind, flags } => {
            edits::submit(client, &Edit::RemoveDefinition { kind, name }, flags, out)
        }
        Command::Explain { group, node, format } => format.show(
            client.get(&format!("groups/{group}/explanation"), &[("node", &node)])?,
            describe_explanation,
            out,
        ),
        Command::Capacity(format) => format.show(client.get("capacity", &[])?, describe_capacity, out),
        Command::Export { format, nodes, port } => {
            *out = client.send::<Exported>("nodes/export", &ExportRequest { nodes, format, port })?.content;
            Ok(())
        }
    }
}

fn describe_all(views: Vec<GroupView>, out: &mut String) -> Result<()> {
    let rows = views.into_iter().map(|GroupView { group, count, nodes }| {
        [
            group.name.to_string(),
            count.to_string(),
            or_dash(group.select),
            group.rules.len().to_string(),
            abridged(nodes),
        ]
    });
    table([["NAME", "COUNT", "SELECT", "RULES", "NODES"].map(String::from)].into_iter().chain(rows), out)
}

fn describe(GroupView { group, count: size, nodes }: GroupView, out: &mut String) -> Result<()> {
    let all_of = |terms: &[Term]| terms.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let rules = group.rules.iter().map(|rule| {
        let alternatives: Vec<_> =
            rule.match_any.iter().map(|one| format!("({})", all_of(&one.match_features))).collect();
        let parts = [all_of(&rule.match_features), alternatives.join(" or ")]
            .into_iter()
            .filter(|part| !part.is_empty());
        ("rule", parts.reduce(|first, second| format!("{first}, and {second}")).or(Some("any node".into())))
    });
    let head =
        [("name", Some(group.name.to_string())), ("select", group.select.as_ref().map(ToString::to_string))];
    fields(
        head.into_iter().chain(rules).chain([("count", Some(count(size, "node"))), ("nodes", Some(nodes))]),
        out,
    )
}

fn describe_explanation(
    Explanation { group, node, is_member, terms }: Explanation,
    out: &mut String,
) -> Result<()> {
    writeln!(out, "{node} is {}in group {group}.", if is_member { "" } else { "not " })?;
    table(
        terms.into_iter().map(|one| {
            [if one.holds { "  holds" } else { "  fails" }.into(), one.place, one.term, one.found]
        }),
        out,
    )
}

fn describe_capacity(domains: Vec<DomainCapacity>, out: &mut String) -> Result<()> {
    let rows = domains.into_iter().flat_map(
        |DomainCapacity { domain, is_unknown, all, groups, device_profiles }| {
            let groups = groups.into_iter().map(|(name, capacity)| (format!("@{name}"), capacity));
            let profiles = device_profiles
                .into_iter()
                .map(|(name, capacity)| (format!("device profile {name}"), capacity));
            [("all".into(), all)].into_iter().chain(groups).chain(profiles).map(
                move |(name, Capacity { total, free })| {
                    [
                        or_dash(domain.as_ref()),
                        name,
                        total.to_string(),
                        if is_unknown { "unknown".into() } else { free.to_string() },
                    ]
                },
            )
        },
    );
    table([["DOMAIN", "GROUP", "TOTAL", "FREE"].map(String::from)].into_iter().chain(rows), out)
}
