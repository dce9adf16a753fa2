//! `rackboot status` and `rackboot lease list`.

use std::fmt::Write;

use anyhow::Result;
use rackboot_contract::api::{LeaseView, NetworkView, Status};

use super::edits::abridged;
use super::output::{count, or_dash, plain, span, table};

pub fn describe(status: Status, out: &mut String) -> Result<()> {
    writeln!(out, "{} of {} nodes can boot from local files.", status.nodes_bootable, status.nodes)?;
    if status.nodes_on_own_disk > 0 {
        writeln!(
            out,
            "  {} without a profile will boot from disk.",
            count(status.nodes_on_own_disk, "node")
        )?;
    }
    for obstacle in status.obstacles {
        writeln!(out, "  {} cannot: {}", abridged(obstacle.nodes), plain(obstacle.reason))?;
    }
    if let Some(nodes) = status.quiet_nodes {
        writeln!(out, "Went quiet in mid-boot (see `rackboot why NODE`): {}", abridged(nodes))?;
    }
    for condition in status.conditions.iter().filter(|condition| !condition.status) {
        writeln!(out, "Needs attention: {}", condition.message)?;
    }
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
            or_dash(network.pool),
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
