//! `rackboot why`.

use anyhow::Result;
use rackboot_contract::api::{InstallView, NodeView, Placement, Timeline, TimelineEntry};
use rackboot_contract::intent::InstallState;

use super::edits::target;
use super::output::{fields, local_time, or_dash, span, table};

pub fn install_state(InstallView { profile, state, unix_ms }: &InstallView) -> String {
    let meaning = match state {
        InstallState::Armed => "for the next boot",
        InstallState::Started => "it has not reported success, and will not run again by itself",
        InstallState::Done => "it called home",
        InstallState::Disarmed => {
            "the hardware, the installer, the domain, the controller's role or the state folder changed"
        }
    };
    format!("{profile}, {state} {}: {meaning}", local_time(*unix_ms))
}

pub fn next_boot_fields(
    NodeView { next_boot: boot, install, .. }: &NodeView,
) -> [(&'static str, Option<String>); 4] {
    [
        ("install", install.as_ref().map(install_state)),
        ("next boot", Some(format!("{} ({})", target(boot.profile.as_ref(), boot.revision), boot.reason))),
        ("command line", boot.cmdline.clone()),
        ("cannot boot", boot.obstacle.clone()),
    ]
}

/// Such as `r1`, or `r2, moving from r1`.
pub fn domain_of(placement: &Placement) -> String {
    let from = placement.moving_from.as_ref().map(|from| format!(", moving from {from}")).unwrap_or_default();
    format!("{}{from}", placement.domain.as_deref().unwrap_or("none"))
}

/// On a plane: where the node is, and how old the word on it is.
pub fn placement_fields(placement: Option<&Placement>) -> [(&'static str, Option<String>); 2] {
    let reported =
        placement.map(|placement| match (&placement.controller, placement.seconds_since_contact) {
            (Some(name), Some(seconds)) if placement.is_unknown => {
                format!("by {name}, silent for {}: what happened since is unknown", span(seconds))
            }
            (Some(name), Some(seconds)) => format!("by {name}, last contact {} ago", span(seconds)),
            _ => "by no controller: unknown".into(),
        });
    [("domain", placement.map(domain_of)), ("reported", reported)]
}

pub fn address_of(view: &NodeView) -> String {
    let ipv6 = || Some(view.node.interfaces.first()?.ipv6?.into());
    or_dash(view.ip.map(std::net::IpAddr::V4).or_else(ipv6))
}

pub fn line_of(entry: &TimelineEntry) -> [String; 3] {
    let repeats = if entry.count > 1 {
        format!(" ({} times since {})", entry.count, local_time(entry.first_unix_ms))
    } else {
        String::new()
    };
    [local_time(entry.unix_ms), entry.protocol.to_uppercase(), format!("{}{repeats}", entry.message)]
}

pub fn describe(timeline: Timeline, out: &mut String) -> Result<()> {
    match &timeline.node {
        Some(view) => {
            let identity =
                ("node", Some(format!("{}  {}  {}", view.node.name, or_dash(view.mac), address_of(view))));
            let placement = placement_fields(view.placement.as_ref());
            fields([identity].into_iter().chain(placement).chain(next_boot_fields(view)), out)?;
        }
        None => out.push_str("No node has this address.\n"),
    }
    out.push('\n');
    let is_explained = timeline.node.is_some_and(|view| {
        view.placement.is_some_and(|placement| placement.is_unknown || view.next_boot.obstacle.is_some())
    });
    if timeline.events.is_empty() && !is_explained {
        out.push_str("It has not been seen. Check its cable, its VLAN or relay, and that it is set to boot from the network.\n");
    }
    table(timeline.events.iter().map(line_of), out)
}
