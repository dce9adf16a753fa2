//! Memory: as the kernel has it, and as SMBIOS lists its modules.

use rackboot_contract::hardware::{Attributes, Features, feature, is_serial, known};

use super::tree::{Tree, field, shown};

/// From an SMBIOS structure of type 17 (DSP0134 §7.18). None for an empty slot, or for flash.
fn module(raw: &[u8]) -> Option<Attributes> {
    const FLASH_TYPES: std::ops::RangeInclusive<u8> = 0x08..=0x0c;
    let (fields, strings) = raw.split_at_checked(usize::from(*raw.get(1)?))?;
    let word = |at: usize| Some(u16::from_le_bytes(*fields.get(at..)?.first_chunk()?));
    let string = |at: usize| {
        let position = usize::from(*fields.get(at)?).checked_sub(1)?;
        Some(String::from_utf8_lossy(strings.split(|&byte| byte == 0).nth(position)?).into_owned())
    };
    let size_mib = match word(0x0c)? {
        _ if fields.get(0x12).is_some_and(|kind| FLASH_TYPES.contains(kind)) => return None,
        0 => return None,
        0xffff => None,
        0x7fff => Some(u32::from_le_bytes(*fields.get(0x1c..)?.first_chunk()?) & 0x7fff_ffff),
        kib @ 0x8000.. => Some(u32::from(kib & 0x7fff) / 1024),
        mib => Some(mib.into()),
    };
    Some(known(vec![
        ("slot", string(0x10)),
        ("bank", string(0x11)),
        ("size_mib", shown(size_mib)),
        ("speed_mts", shown(word(0x15).filter(|speed| !matches!(speed, 0 | 0xffff)))),
        ("vendor", string(0x17)),
        ("serial", string(0x18).filter(|serial| is_serial(serial))),
        ("part", string(0x1a)),
    ]))
}

fn huge_pages(tree: &Tree, features: &mut Features) {
    let mut is_enabled = None;
    for pool in tree.children("sys/kernel/mm/hugepages").unwrap_or_default() {
        let kib = pool.name().trim_start_matches("hugepages-").trim_end_matches("kB").parse::<u64>().ok();
        let Some((kib, count)) = kib.zip(pool.number("nr_hugepages")) else { continue };
        let (size, unit) = [(20, "Gi"), (10, "Mi")]
            .into_iter()
            .find(|(shift, _)| kib >> shift > 0)
            .map_or((kib, "Ki"), |(shift, unit)| (kib >> shift, unit));
        features.set("memory.hugepages", vec![(&format!("hugepages-{size}{unit}"), Some(count.to_string()))]);
        is_enabled = is_enabled.max(Some(count > 0));
    }
    features.set("memory.hugepages", vec![("enabled", shown(is_enabled))]);
}

pub fn collect(tree: &Tree, features: &mut Features) {
    let info = tree.text("proc/meminfo").unwrap_or_default();
    let kib = |key| field(&info, key)?.trim_end_matches(" kB").parse::<u64>().ok();
    let entries = tree.numbered("sys/firmware/dmi/entries", "17-");
    let raws: Option<Vec<Vec<u8>>> = entries.iter().map(|entry| entry.bytes("raw")).collect();
    let modules = raws
        .filter(|raws| !raws.is_empty())
        .map(|raws| raws.iter().filter_map(|raw| module(raw)).collect::<Vec<_>>());
    let sizes = modules.iter().flatten().map(|module| module.get("size_mib")?.parse::<u64>().ok());
    let installed = sizes.sum::<Option<u64>>().filter(|&mib| mib > 0);
    features.set(
        feature::MEMORY,
        vec![
            ("installed_mib", shown(installed)),
            ("usable_mib", shown(kib("MemTotal").map(|kib| kib / 1024))),
        ],
    );
    features.set_instances(feature::MEMORY_MODULES, modules);
    features.set("memory.swap", vec![("enabled", shown(kib("SwapTotal").map(|kib| kib > 0)))]);
    let nodes = Some(tree.numbered("sys/devices/system/node", "node").len()).filter(|&count| count > 0);
    features.set(
        "memory.numa",
        vec![("is_numa", shown(nodes.map(|count| count > 1))), ("node_count", shown(nodes))],
    );
    let region = |one: &Tree| {
        known(vec![("name", Some(one.name())), ("devtype", one.text("devtype")), ("mode", one.text("mode"))])
    };
    features.set_instances(
        "memory.nv",
        tree.children("sys/bus/nd/devices").map(|all| all.iter().map(region).collect()),
    );
    huge_pages(tree, features);
}
