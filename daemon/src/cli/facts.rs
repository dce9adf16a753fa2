//! `rackboot node facts` and `rackboot node diff`.

use std::fmt::Write;

use anyhow::Result;
use rackboot_contract::api::{Comparison, Hardware};
use rackboot_contract::hardware::{Features, Summary, feature};
use rackboot_contract::selector::abridged;

use super::output::{ago, count, fields, local_time, or_dash, plain, table};

/// Such as `Dell Inc. PowerEdge R750, 36 cores, 512 GiB, 1 x gpu`.
pub fn in_brief(summary: &Summary) -> String {
    let parts = [
        summary.product(),
        summary.cores.map(|cores| count(cores as usize, "core")),
        summary.memory_gib.map(|gib| format!("{gib} GiB")),
        summary.accelerators.clone().filter(|text| text != "none"),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    Some(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

pub fn overview(hardware: &Hardware) -> Vec<(&'static str, Option<String>)> {
    let mut rows = vec![
        ("product", hardware.summary.product()),
        ("serial", hardware.serial.clone()),
        ("MACs", joined(&hardware.macs)),
        ("switch ports", joined(&hardware.switch_ports)),
    ];
    rows.extend(hardware.summary.aspects());
    rows.push((
        "sources",
        joined(hardware.sources.iter().map(|source| format!("{} {}", source.name, ago(source.unix_ms)))),
    ));
    rows.extend(hardware.earlier_boards.iter().map(|board| {
        let (serial, mac) = (or_dash(board.serial.as_ref()), or_dash(board.mac));
        ("earlier board", Some(format!("{serial}  {mac}  until {}", local_time(board.until_unix_ms))))
    }));
    rows
}

/// A table for each kind of device that the machine has.
pub fn describe_devices(features: &Features, out: &mut String) -> Result<()> {
    let kinds = [
        (
            feature::ACCELERATORS,
            "ACCELERATOR",
            ["slot", "address"],
            ["kind", "vendor", "device", "model", "serial"],
        ),
        (feature::NICS, "NIC", ["name", "mac"], ["mac", "operstate", "speed", "driver", "switch_port"]),
        (
            feature::DISKS,
            "DISK",
            ["name", "serial"],
            ["size_bytes", "rotational", "model", "serial", "firmware"],
        ),
        (
            feature::MEMORY_MODULES,
            "DIMM",
            ["slot", "bank"],
            ["size_mib", "speed_mts", "vendor", "part", "serial"],
        ),
        (feature::PCI, "PCI", ["address", "slot"], ["class", "vendor", "device", "link_width", "driver"]),
    ];
    for (feature, heading, names, [a, b, c, d, e]) in kinds {
        let Some(devices) = features.list(feature).filter(|devices| !devices.is_empty()) else { continue };
        let rows = devices.iter().map(|device| {
            let name = names.into_iter().find(|name| device.contains_key(*name)).unwrap_or_default();
            [name, a, b, c, d, e].map(|key| or_dash(device.get(key)))
        });
        writeln!(out)?;
        table([[heading, a, b, c, d, e].map(str::to_uppercase)].into_iter().chain(rows), out)?;
    }
    Ok(())
}

pub fn describe(hardware: Hardware, out: &mut String) -> Result<()> {
    if hardware.sources.is_empty() {
        return Ok(writeln!(
            out,
            "Nothing is known of its hardware. Use `rackboot bmc login`, or `rackboot probe --send` on the node."
        )?);
    }
    fields(overview(&hardware), out)?;
    describe_devices(&hardware.features, out)
}

pub fn describe_comparison(comparison: Comparison, out: &mut String) -> Result<()> {
    for family in comparison.families {
        writeln!(
            out,
            "{}: {}",
            plain(family.product.unwrap_or("Unknown model".into())),
            count(family.count, "node")
        )?;
        let usual =
            family.usual.iter().map(|aspect| [String::new(), aspect.name.clone(), aspect.value.clone()]);
        table(
            usual.chain(
                (!family.alike.is_empty()).then(|| [String::new(), "alike".into(), abridged(family.alike)]),
            ),
            out,
        )?;
        for odd in family.odd {
            writeln!(
                out,
                "  {} {}:",
                abridged(odd.nodes),
                if odd.count == 1 { "differs" } else { "differ" }
            )?;
            let rows = odd
                .differences
                .into_iter()
                .map(|one| ["  ".into(), one.aspect, format!("{} (most have {})", one.value, one.usual)]);
            table(rows, out)?;
        }
        writeln!(out)?;
    }
    match &*comparison.without_facts {
        "" => out.truncate(out.trim_end().len() + usize::from(!out.is_empty())),
        _ => writeln!(out, "No facts: {}", abridged(comparison.without_facts))?,
    }
    Ok(())
}
