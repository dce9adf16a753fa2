//! `rackboot discover`.

use std::fmt::Write;
use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use ipnet::Ipv4Net;
use rackboot_contract::api::{
    Admission, Admitted, Done, Finding, Forgetting, MachineState, Scan, UnknownMachine,
};
use rackboot_contract::hardware::MachineKind;
use rackboot_contract::model::{Key, Name};

use super::client::Client;
use super::edits::{self, EditFlags, pair};
use super::facts;
use super::output::{Format, ago, count, describe_done, fields, or_dash, table};

const MACHINE_HELP: &str = "A MAC address, an address, a serial number or a switch port";

#[derive(Subcommand)]
pub enum Command {
    /// List everything that was seen and is no node
    List {
        /// Only these: server, bmc, switch or other
        #[arg(long)]
        kind: Option<MachineKind>,
        #[command(flatten)]
        format: Format,
    },
    /// Show all that is known of an unknown machine
    Show {
        #[arg(help = MACHINE_HELP)]
        machine: String,
        #[command(flatten)]
        format: Format,
    },
    /// Make nodes of unknown machines, or accept a replacement
    Approve(Approval),
    /// Compare what is expected with what was found, and fail if they differ
    Check(Format),
    /// Look for BMCs: by SSDP, among the pool's leases, and at each address of SUBNET
    Scan {
        /// Up to a /20, within a [[network]] or bmc_subnets
        subnet: Option<Ipv4Net>,
        #[command(flatten)]
        format: Format,
    },
    /// Forget unknown machines; one that comes back boots the probe again
    Forget {
        #[arg(help = MACHINE_HELP, required_unless_present = "all", conflicts_with = "all")]
        machines: Vec<String>,
        /// All of them
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
pub struct Approval {
    #[arg(help = MACHINE_HELP, required_unless_present = "all", conflicts_with = "all")]
    machines: Vec<String>,
    /// All servers, in the order of their switch ports, but for replacements
    #[arg(long)]
    all: bool,
    /// With --all: which kind. Otherwise: what the machines really are
    #[arg(long)]
    kind: Option<MachineKind>,
    /// A name, or a range such as 'n[001-080]' whose unused names are taken in order [default: node-MAC]
    #[arg(long)]
    name: Option<String>,
    /// The node that this machine is, or replaces; that keeps its name and addresses
    #[arg(long = "as", value_name = "NODE", conflicts_with_all = ["name", "all"])]
    node: Option<Name>,
    /// The first machine's address; the others count up [default: the next that is free]
    #[arg(long)]
    ip: Option<Ipv4Addr>,
    /// The first BMC's address; the others count up
    #[arg(long, value_name = "IP")]
    bmc_ip: Option<Ipv4Addr>,
    /// Pin a profile
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    /// Set a label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    labels: Vec<(Key, String)>,
    #[command(flatten)]
    flags: EditFlags,
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let list = |kind: Option<MachineKind>| {
        let mut machines: Vec<UnknownMachine> = client.get("discovery", &[])?;
        machines.retain(|machine| kind.is_none_or(|kind| machine.kind == kind));
        anyhow::Ok(machines)
    };
    match command {
        Command::List { kind, format } => format.show(list(kind)?, describe_all, out),
        Command::Show { machine, format } => {
            let mut machines: Vec<UnknownMachine> = client.get("discovery", &[("of", &machine)])?;
            ensure!(machines.len() == 1, "{machine} fits several machines; name one by its MAC address");
            format.show(machines.remove(0), describe, out)
        }
        Command::Approve(Approval {
            machines,
            all,
            kind,
            name,
            node,
            ip,
            bmc_ip,
            profile,
            labels,
            flags,
        }) => {
            let (labels, dry_run) = (labels.into_iter().collect(), flags.dry_run);
            let request = Admission { machines, all, kind, name, node, ip, bmc_ip, profile, labels, dry_run };
            let describe = |admitted: Admitted, out: &mut String| {
                describe_admitted(&admitted, out)?;
                edits::show(admitted.effect, flags, out)
            };
            flags.format.show(client.send("discovery/approve", &request)?, describe, out)
        }
        Command::Check(format) => {
            let findings: Vec<Finding> = client.get("discovery/findings", &[])?;
            format.show(&findings[..], describe_findings, out)?;
            ensure!(findings.is_empty(), "{} from what is expected", count(findings.len(), "difference"));
            Ok(())
        }
        Command::Scan { subnet, format } => {
            let done: Done = client.send("discovery/scan", &Scan { subnet })?;
            let describe = |machines, out: &mut String| {
                describe_done(done, out).and_then(|()| describe_all(machines, out))
            };
            format.show(list(Some(MachineKind::Bmc))?, describe, out)
        }
        Command::Forget { machines, all, format } => {
            format.show(client.send("discovery/forget", &Forgetting { machines, all })?, describe_done, out)
        }
    }
}

fn state(machine: &UnknownMachine) -> String {
    match (machine.state, &machine.node) {
        (MachineState::Replacement, Some(node)) => format!("replaces {node}"),
        (MachineState::Doubtful, Some(node)) => format!("may be {node}"),
        (state, Some(node)) => format!("{state} as {node}"),
        (state, None) => state.to_string(),
    }
}

fn describe_all(machines: Vec<UnknownMachine>, out: &mut String) -> Result<()> {
    if machines.is_empty() {
        return Ok(writeln!(out, "There are no unknown machines.")?);
    }
    let rows = machines.iter().map(|machine| {
        let said = || {
            machine
                .hostname
                .iter()
                .chain(&machine.vendor_class)
                .filter(|_| machine.firmware.is_none())
                .cloned()
                .collect::<Vec<_>>()
        };
        let hardware = Some(facts::in_brief(&machine.hardware.summary)).filter(|brief| !brief.is_empty());
        [
            machine.id.clone(),
            machine.kind.to_string(),
            or_dash(machine.firmware),
            or_dash(machine.hardware.switch_ports.first()),
            or_dash(machine.ip),
            or_dash(machine.hardware.serial.as_ref()),
            or_dash(machine.bmc_mac),
            state(machine),
            ago(machine.last_seen_unix_ms),
            hardware.unwrap_or_else(|| said().join(", ")),
        ]
    });
    let headings = ["MACHINE", "KIND", "ARCH", "PORT", "IP", "SERIAL", "BMC", "STATE", "SEEN", "HARDWARE"];
    table([headings.map(String::from)].into_iter().chain(rows), out)
}

fn describe(machine: UnknownMachine, out: &mut String) -> Result<()> {
    let own = [
        ("machine", Some(format!("{} ({}, {})", machine.id, machine.kind, state(&machine)))),
        ("architecture", machine.firmware.map(|firmware| firmware.to_string())),
        ("address", machine.ip.map(|ip| ip.to_string())),
        ("vendor class", machine.vendor_class.clone()),
        ("host name", machine.hostname.clone()),
        ("BMC", machine.bmc_mac.map(|mac| mac.to_string())),
    ];
    fields(own.into_iter().chain(facts::overview(&machine.hardware)), out)?;
    facts::describe_devices(&machine.hardware.features, out)
}

fn describe_admitted(admitted: &Admitted, out: &mut String) -> Result<()> {
    let rows = admitted.machines.iter().map(|one| {
        let bmc = one.bmc.as_ref().map(|bmc| format!("{} {}", or_dash(bmc.mac), or_dash(bmc.ip)));
        [
            one.machine.clone(),
            or_dash(one.switch_port.as_ref()),
            one.node.to_string(),
            or_dash(one.ip),
            or_dash(bmc),
            or_dash(one.replaces),
        ]
    });
    table(
        [["MACHINE", "PORT", "NODE", "IP", "BMC", "REPLACES"].map(String::from)].into_iter().chain(rows),
        out,
    )
}

fn describe_findings(findings: &[Finding], out: &mut String) -> Result<()> {
    if findings.is_empty() {
        return Ok(writeln!(out, "All is as expected.")?);
    }
    table(findings.iter().map(|one| [one.kind.to_string(), one.subject.clone(), one.message.clone()]), out)
}
