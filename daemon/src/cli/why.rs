//! `rackboot why`.

use anyhow::Result;
use rackboot_contract::api::{NextBoot, Timeline, TimelineEntry};

use super::edits::target;
use super::output::{fields, local_time, or_dash, table};

pub fn next_boot_fields(boot: &NextBoot) -> [(&'static str, Option<String>); 3] {
    [
        ("next boot", Some(format!("{} ({})", target(boot.profile.as_ref(), boot.revision), boot.reason))),
        ("command line", boot.cmdline.clone()),
        ("cannot boot", boot.obstacle.clone()),
    ]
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
                ("node", Some(format!("{}  {}  {}", view.node.name, or_dash(view.mac), or_dash(view.ip))));
            fields([identity].into_iter().chain(next_boot_fields(&view.next_boot)), out)?;
        }
        None => out.push_str("No node has this address.\n"),
    }
    out.push('\n');
    if timeline.events.is_empty() {
        out.push_str("It has not been seen. Check its cable, its VLAN or relay, and that it is set to boot from the network.\n");
    }
    table(timeline.events.iter().map(line_of), out)
}
