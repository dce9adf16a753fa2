//! `rackboot node`.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use rackboot_contract::api::{InstallOrder, NodeView, Timeline};
use rackboot_contract::edit::{Edit, NodePatch};
use rackboot_contract::model::{Firmware, Key, Loader, LocalBoot, Mac, Name, SwitchPort};
use rackboot_contract::selector::Selector;

use super::client::Client;
use super::edits::{self, EditFlags, pair};
use super::output::{Format, ago, fields, or_dash, span, table};
use super::{actions, declare, facts, import, why};

pub const NODES_HELP: &str =
    "Names, host ranges, groups or labels, such as n1,n2 or 'r[1-2]n[01-40]' or @gpu or rack=r1 or all";

#[derive(Subcommand)]
pub enum Command {
    /// List nodes, with what each boots and what it last did
    List {
        #[arg(help = NODES_HELP)]
        nodes: Option<Selector>,
        #[command(flatten)]
        format: Format,
    },
    /// Show all about one node
    Show {
        /// Its name, or one of its aliases or addresses
        node: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what a node is made of
    Facts {
        /// Its name, or one of its aliases or addresses
        node: String,
        #[command(flatten)]
        format: Format,
    },
    /// Group nodes by their hardware, and show the odd ones out
    Diff {
        #[arg(help = NODES_HELP, default_value = "all")]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Add nodes by where they will sit; each gets the MAC address of the machine that is found there
    Declare(declare::Rule),
    /// Add one node
    Add {
        name: Name,
        #[command(flatten)]
        fields: Box<Fields>,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Add or update nodes from a CSV file or an `ochami discover static` file, all or none
    Import {
        /// Columns name, mac and ip, and optionally profile, bmc_mac, bmc_ip, switch_port and serial; the rest become labels
        file: PathBuf,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Change some fields of nodes
    Set {
        #[arg(help = NODES_HELP)]
        nodes: Selector,
        /// Rename the node; it keeps its timeline
        #[arg(long)]
        name: Option<Name>,
        #[command(flatten)]
        fields: Box<Fields>,
        /// Clear mac, ip, ipv6, bmc, switch_port, serial, profile, firmware, loader, local_boot, aliases.NAME, labels.KEY, vars.KEY or interfaces.NAME
        #[arg(long, value_name = "FIELD")]
        unset: Vec<String>,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Arm one boot of an installer; the nodes boot their disks from then on
    Install {
        #[arg(help = NODES_HELP)]
        nodes: Selector,
        /// The installer [default: the one that selects each node, or the only one]
        #[arg(long, value_name = "NAME")]
        profile: Option<Name>,
        /// Disarm the nodes, and forget their last install
        #[arg(long, conflicts_with = "profile")]
        cancel: bool,
        /// On the plane: how long controllers have to take it up, after which it never runs [default: 30]
        #[arg(long, value_name = "SECONDS")]
        wait: Option<u16>,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Remove nodes
    Remove {
        #[arg(help = NODES_HELP)]
        nodes: Selector,
        #[command(flatten)]
        flags: EditFlags,
    },
}

#[derive(Args)]
pub struct Fields {
    /// The MAC address that it boots from, or an InfiniBand port's GUID or 20-byte address
    #[arg(long)]
    mac: Option<Mac>,
    /// Its reserved address
    #[arg(long)]
    ip: Option<Ipv4Addr>,
    /// Its reserved IPv6 address
    #[arg(long)]
    ipv6: Option<Ipv6Addr>,
    /// The interface that --mac, --ip and --ipv6 are for, added if it is new [default: the first]
    #[arg(long, value_name = "NAME")]
    interface: Option<Name>,
    /// Its BMC's MAC address
    #[arg(long, value_name = "MAC")]
    bmc_mac: Option<Mac>,
    /// Its BMC's address
    #[arg(long, value_name = "IP")]
    bmc_ip: Option<Ipv4Addr>,
    /// Where its BMC is plugged in
    #[arg(long, value_name = "SWITCH:PORT")]
    bmc_switch_port: Option<SwitchPort>,
    /// Where it is plugged in; without --mac, the machine that is found there is enrolled
    #[arg(long, value_name = "SWITCH:PORT")]
    switch_port: Option<SwitchPort>,
    /// Its serial number; without --mac, the machine that reports it is enrolled
    #[arg(long)]
    serial: Option<String>,
    /// Pin a profile, whatever selectors say; local-disk pins the node's own disk
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    /// Override what the firmware says it is: bios, uefi-x64, uefi-ia32 or uefi-arm64
    #[arg(long, value_name = "KIND")]
    firmware: Option<Firmware>,
    /// What its UEFI is sent, whatever its profile says: ipxe, or for Secure Boot shim or shim-NAME
    #[arg(long, value_name = "NAME")]
    loader: Option<Loader>,
    /// Override how iPXE hands over to the node's own disk: exit or sanboot
    #[arg(long, value_name = "WAY")]
    local_boot: Option<LocalBoot>,
    /// Add another name; may be repeated
    #[arg(long = "alias", value_name = "NAME")]
    aliases: Vec<Name>,
    /// Set a label, for selectors and templates; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    labels: Vec<(Key, String)>,
    /// Set a variable, for templates; may be repeated
    #[arg(long = "var", value_name = "KEY=VALUE", value_parser = pair)]
    vars: Vec<(Key, String)>,
}

impl Fields {
    fn into_patch(self, name: Option<Name>, unset: Vec<String>) -> NodePatch {
        let Self {
            mac,
            ip,
            ipv6,
            interface,
            bmc_mac,
            bmc_ip,
            bmc_switch_port,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            aliases,
            labels,
            vars,
        } = self;
        let (labels, vars) = (labels.into_iter().collect(), vars.into_iter().collect());
        NodePatch {
            name,
            interface,
            mac,
            ip,
            ipv6,
            bmc_mac,
            bmc_ip,
            bmc_switch_port,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            aliases,
            labels,
            vars,
            unset,
            ..NodePatch::default()
        }
    }
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List { nodes, format } => {
            let select = nodes.map_or("all".into(), |nodes| nodes.to_string());
            format.show(client.post("nodes/search", select)?, describe_all, out)
        }
        Command::Show { node, format } => {
            let timeline: Timeline = client.get("timeline", &[("of", &node)])?;
            format.show(
                timeline.node.with_context(|| format!("no node has the address {node}"))?,
                describe,
                out,
            )
        }
        Command::Facts { node, format } => {
            format.show(client.get("hardware", &[("of", &node)])?, facts::describe, out)
        }
        Command::Diff { nodes, format } => {
            format.show(client.post("hardware/compare", nodes.to_string())?, facts::describe_comparison, out)
        }
        Command::Declare(rule) => declare::run(client, rule, out),
        Command::Add { name, fields, flags } => edits::submit(
            client,
            &Edit::AddNode { name, patch: fields.into_patch(None, Vec::new()) },
            flags,
            out,
        ),
        Command::Import { file, flags } => import::run(client, &file, flags, out),
        Command::Set { nodes, name, fields, unset, flags } => {
            let patch = fields.into_patch(name, unset);
            ensure!(
                patch != NodePatch::default(),
                "say what to set, as in --profile NAME; see `rackboot node set --help`"
            );
            edits::submit(client, &Edit::SetNodes { nodes, patch }, flags, out)
        }
        Command::Install { nodes, profile, cancel, wait, flags } => {
            let order = InstallOrder { nodes, profile, cancel, wait_seconds: wait, dry_run: flags.dry_run };
            actions::follow(client, client.send("installs", &order)?, flags, out)
        }
        Command::Remove { nodes, flags } => edits::submit(client, &Edit::RemoveNodes { nodes }, flags, out),
    }
}

fn pairs(map: &BTreeMap<impl std::fmt::Display, String>) -> String {
    map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

fn describe_all(nodes: Vec<NodeView>, out: &mut String) -> Result<()> {
    let is_plane = nodes.iter().any(|view| view.placement.is_some());
    let rows = nodes.into_iter().map(|view| {
        let (ip, NodeView { node, mac, next_boot, last_event, placement, install, .. }) =
            (why::address_of(&view), view);
        let last = last_event.map(|last| format!("{} {}, {}", last.protocol, last.kind, ago(last.unix_ms)));
        let reported = placement.as_ref().map(|placement| match placement.seconds_since_contact {
            Some(seconds) if placement.is_unknown => format!("unknown for {}", span(seconds)),
            Some(seconds) => format!("{} ago", span(seconds)),
            None => "unknown".into(),
        });
        [
            node.name.to_string(),
            or_dash(mac),
            ip,
            install.into_iter().fold(or_dash(next_boot.profile), |text, install| {
                format!("{text} (install {})", install.state)
            }),
            or_dash(last),
            or_dash(placement.as_ref().map(why::domain_of)),
            or_dash(reported),
            pairs(&node.labels),
        ]
    });
    let headings = ["NAME", "MAC", "IP", "PROFILE", "LAST SEEN", "DOMAIN", "REPORTED", "LABELS"];
    let rows = [headings.map(String::from)].into_iter().chain(rows);
    match is_plane {
        true => table(rows, out),
        false => table(
            rows.map(|[name, mac, ip, profile, last, _, _, labels]| [name, mac, ip, profile, last, labels]),
            out,
        ),
    }
}

fn describe(view: NodeView, out: &mut String) -> Result<()> {
    let node = &view.node;
    let words =
        |parts: &[Option<String>]| Some(parts.iter().flatten().cloned().collect::<Vec<_>>().join("  "));
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let identity = [
        ("name", text(Some(&node.name))),
        ("id", text(Some(view.id))),
        ("aliases", words(&node.aliases.iter().map(|alias| text(Some(alias))).collect::<Vec<_>>())),
    ];
    let interfaces = node.interfaces.iter().map(|port| {
        ("interface", words(&[text(port.name.as_ref()), text(port.mac), text(port.ip), text(port.ipv6)]))
    });
    let settings = [
        (
            "bmc",
            node.bmc.as_ref().and_then(|bmc| {
                words(&[
                    text(bmc.name.as_ref()),
                    text(bmc.mac),
                    text(bmc.ip),
                    text(bmc.switch_port.as_ref()),
                    text(bmc.unapproved.then_some("(not approved)")),
                ])
            }),
        ),
        ("switch port", text(node.switch_port.as_ref())),
        ("serial", node.serial.clone()),
        ("firmware", text(node.firmware)),
        ("loader", text(node.loader.as_ref())),
        ("local boot", text(node.local_boot)),
        ("labels", Some(pairs(&node.labels))),
        ("vars", Some(pairs(&node.vars))),
        ("derived", Some(pairs(&view.derived_labels))),
        ("groups", words(&view.groups.iter().map(|name| text(Some(name))).collect::<Vec<_>>())),
    ];
    let last = ("last event", view.last_event.as_ref().map(|last| why::line_of(last).join("  ")));
    fields(
        identity
            .into_iter()
            .chain(interfaces)
            .chain(settings)
            .chain(why::placement_fields(view.placement.as_ref()))
            .chain(why::next_boot_fields(&view))
            .chain([last]),
        out,
    )
}
