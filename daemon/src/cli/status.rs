//! `rackboot status` and `rackboot lease list`.

use std::fmt::Write;

use anyhow::Result;
use rackboot_contract::api::{FleetStatus, LeaseView, NetworkView, Readiness, Status};
use rackboot_contract::intent::InstallState;
use rackboot_contract::selector::abridged;
use serde::{Deserialize, Serialize};

use super::output::{attention, count, or_dash, plain, span, table};
use super::{domains, sync, why};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum EitherStatus {
    Controller(Box<Status>),
    Plane(FleetStatus),
}

pub fn describe(status: EitherStatus, out: &mut String) -> Result<()> {
    match status {
        EitherStatus::Controller(status) => describe_controller(*status, out),
        EitherStatus::Plane(status) => domains::describe_fleet(status, out),
    }
}

pub fn describe_readiness(readiness: &Readiness, out: &mut String) -> Result<()> {
    writeln!(out, "{} of {} nodes can boot with the uplink cut.", readiness.nodes_bootable, readiness.nodes)?;
    if readiness.nodes_on_own_disk > 0 {
        writeln!(
            out,
            "  {} without a profile will boot from disk.",
            count(readiness.nodes_on_own_disk, "node")
        )?;
    }
    if readiness.nodes_waiting > 0 {
        writeln!(
            out,
            "  {} will boot as before until new files are here.",
            count(readiness.nodes_waiting, "node")
        )?;
    }
    for obstacle in &readiness.obstacles {
        writeln!(
            out,
            "  {}",
            plain(format!("{} cannot: {}", abridged(obstacle.nodes.clone()), obstacle.reason))
        )?;
    }
    for group in readiness.installs.iter().filter(|group| group.install.state != InstallState::Done) {
        writeln!(
            out,
            "  {}",
            plain(format!(
                "install of {}: {}",
                abridged(group.nodes.clone()),
                why::install_state(&group.install)
            ))
        )?;
    }
    Ok(())
}

fn describe_controller(status: Status, out: &mut String) -> Result<()> {
    describe_readiness(&status.readiness, out)?;
    if let Some(following) = &status.sync {
        writeln!(out, "{}", sync::summary(following))?;
    }
    if let Some(nodes) = status.quiet_nodes {
        writeln!(out, "Went quiet in mid-boot (see `rackboot why NODE`): {}", abridged(nodes))?;
    }
    attention(status.conditions.into_iter().filter(|one| !one.status).map(|one| one.message), out)?;
    writeln!(out)?;
    describe_networks(&status.networks, out)?;
    let (uptime, profiles, leases) =
        (span(status.uptime_seconds), count(status.profiles, "profile"), count(status.leases, "pool lease"));
    Ok(writeln!(out, "\nrackboot {}, up {uptime}; {profiles}, {leases}", status.version)?)
}

pub fn describe_networks(networks: &[NetworkView], out: &mut String) -> Result<()> {
    let rows = networks.iter().map(|network| {
        let state = network.waiting.as_ref().map_or("ready".into(), |cause| format!("waiting: {cause}"));
        [
            or_dash(network.subnet),
            network.interface.clone().unwrap_or("(relayed)".into()),
            or_dash(network.server),
            if network.proxy { "(proxy)".into() } else { or_dash(network.pool) },
            state,
        ]
    });
    table([["SUBNET", "INTERFACE", "SERVER", "POOL", "STATE"].map(String::from)].into_iter().chain(rows), out)
}

pub fn describe_leases(leases: Vec<LeaseView>, out: &mut String) -> Result<()> {
    let rows = leases.into_iter().map(|lease| {
        [
            lease.ip.to_string(),
            lease.mac.to_string(),
            or_dash(lease.hostname),
            lease.state,
            span(lease.seconds_left.into()),
        ]
    });
    table([["IP", "MAC", "HOSTNAME", "STATE", "ENDS IN"].map(String::from)].into_iter().chain(rows), out)
}
