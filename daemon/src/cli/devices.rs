//! `rackboot device`.

use std::fmt::Write;

use anyhow::Result;
use clap::{Args, Subcommand};
use rackboot_contract::api::{DeviceOrder, NodeDevices};
use rackboot_contract::edit::Edit;
use rackboot_contract::features::{Definition, DeviceProfile, DeviceRequest};
use rackboot_contract::hardware::devices::{Census, Device, DeviceCommand, DeviceKind, DeviceState};
use rackboot_contract::model::Name;
use rackboot_contract::selector::Selector;
use rackboot_contract::sync::Kind;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::nodes::NODES_HELP;
use super::output::{Format, attention, local_time, or_dash, table};
use super::{actions, groups};

#[derive(Subcommand)]
pub enum Command {
    /// List accelerators, SmartNICs and NVMe drives
    List {
        #[arg(help = NODES_HELP, default_value = "all")]
        nodes: Selector,
        /// Only those that are not enabled
        #[arg(long)]
        unhealthy: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show what has happened to the devices of some nodes
    History {
        #[arg(help = NODES_HELP)]
        nodes: Selector,
        #[command(flatten)]
        format: Format,
    },
    /// Take a device out of use; it then counts in no selector
    Maintain(Choice),
    /// End a device's maintenance, or accept the link width of a degraded one
    Enable(Choice),
    /// Drop the record of a device that is missing or replaced
    Forget(Choice),
    /// List and edit the sets of devices that allocations ask for
    #[command(subcommand)]
    Profile(ProfileCommand),
}

#[derive(Args)]
pub struct Choice {
    #[arg(help = NODES_HELP)]
    nodes: Selector,
    /// Its slot, PCI address or serial number
    device: String,
    /// On the plane: how long controllers have to take it up, after which it never runs [default: 30]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u16>,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
pub enum ProfileCommand {
    /// List device profiles
    List(Format),
    /// Add or replace a device profile
    Set {
        name: Name,
        /// Such as gpu=8 or gpu=4:h100; the kinds are gpu, fpga, ai, vector, smartnic and nvme
        #[arg(required = true, value_name = "KIND=COUNT[:MODEL]", value_parser = request)]
        devices: Vec<DeviceRequest>,
        #[command(flatten)]
        flags: EditFlags,
    },
    /// Remove a device profile
    Remove {
        name: Name,
        #[command(flatten)]
        flags: EditFlags,
    },
}

fn request(text: &str) -> Result<DeviceRequest> {
    let (kind, rest) = text.split_once('=').unwrap_or((text, "1"));
    let (count, model) =
        rest.split_once(':').map_or((rest, None), |(count, model)| (count, Some(model.into())));
    Ok(DeviceRequest { kind: kind.to_lowercase().parse()?, count: count.parse()?, model })
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let search = |nodes: Selector| client.post::<Vec<NodeDevices>>("devices/search", nodes.to_string());
    let (command, Choice { nodes, device, wait, format }) = match command {
        Command::List { nodes, unhealthy, format } => {
            let mut all = search(nodes)?;
            all.iter_mut().for_each(|one| {
                one.devices.retain(|device| !unhealthy || device.state != DeviceState::Enabled)
            });
            all.retain(|one| !one.devices.is_empty());
            return format.show(all, describe_all, out);
        }
        Command::History { nodes, format } => return format.show(search(nodes)?, describe_history, out),
        Command::Profile(ProfileCommand::List(format)) => {
            return format.show(client.get("device-profiles", &[])?, describe_profiles, out);
        }
        Command::Profile(ProfileCommand::Set { name, devices, flags }) => {
            return groups::define(
                client,
                Definition::DeviceProfile(DeviceProfile { name, devices }),
                flags,
                out,
            );
        }
        Command::Profile(ProfileCommand::Remove { name, flags }) => {
            return edits::submit(
                client,
                &Edit::RemoveDefinition { kind: Kind::DeviceProfile, name },
                flags,
                out,
            );
        }
        Command::Maintain(choice) => (DeviceCommand::Maintain, choice),
        Command::Enable(choice) => (DeviceCommand::Enable, choice),
        Command::Forget(choice) => (DeviceCommand::Forget, choice),
    };
    let issued = client.send("devices", &DeviceOrder { nodes, device, command, wait_seconds: wait })?;
    actions::follow(client, issued, EditFlags { dry_run: false, format }, out)
}

/// One source's list of each kind, and what else is not in order.
fn shown(devices: &[Device]) -> impl Iterator<Item = &Device> {
    let leading: Vec<&Device> =
        DeviceKind::ALL.into_iter().flat_map(|kind| Census::of(devices, kind).leading().to_vec()).collect();
    devices.iter().filter(move |one| one.state != DeviceState::Enabled || leading.contains(one))
}

fn describe_all(all: Vec<NodeDevices>, out: &mut String) -> Result<()> {
    let rows = all.iter().flat_map(|NodeDevices { node, devices, .. }| {
        shown(devices).map(move |one| {
            let model = [&one.vendor, if one.model.is_some() { &one.model } else { &one.pci_ids }]
                .into_iter()
                .flatten()
                .cloned();
            let lanes = one.link_width.zip(one.max_link_width).map(|(width, most)| format!("{width}/{most}"));
            [
                node.to_string(),
                one.kind.to_string(),
                one.slot.clone(),
                one.state.to_string(),
                or_dash(lanes),
                or_dash(one.serial.as_ref()),
                one.source.to_string(),
                model.collect::<Vec<_>>().join(" "),
            ]
        })
    });
    table(
        [["NODE", "KIND", "SLOT", "STATE", "LANES", "SERIAL", "SEEN BY", "MODEL"].map(String::from)]
            .into_iter()
            .chain(rows),
        out,
    )?;
    attention(
        all.iter().flat_map(|one| one.faults.iter().map(|fault| format!("{} has {fault}", one.node))),
        out,
    )
}

fn describe_history(all: Vec<NodeDevices>, out: &mut String) -> Result<()> {
    let devices = all.iter().flat_map(|one| one.devices.iter().map(|device| (&one.node, device)));
    let mut events: Vec<_> = devices
        .flat_map(|(node, device)| device.history.iter().map(move |event| (event, node, device)))
        .collect();
    events.sort_by_key(|(event, ..)| event.unix_ms);
    let rows = events.into_iter().map(|(event, node, device)| {
        let what = format!("{} {}", device.kind, device.slot);
        [
            local_time(event.unix_ms),
            node.to_string(),
            what,
            or_dash(device.serial.as_ref()),
            event.message.clone(),
        ]
    });
    table(rows, out)
}

fn describe_profiles(profiles: Vec<DeviceProfile>, out: &mut String) -> Result<()> {
    let row = |DeviceProfile { name, devices }| {
        let mut text = String::new();
        for DeviceRequest { kind, count, model } in devices {
            let _ =
                write!(text, "{kind}={count}{} ", model.map(|model| format!(":{model}")).unwrap_or_default());
        }
        [name.to_string(), text]
    };
    table([["NAME", "DEVICES"].map(String::from)].into_iter().chain(profiles.into_iter().map(row)), out)
}
