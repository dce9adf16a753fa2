//! The machine as its firmware names it, and what runs on it.

use rackboot_contract::hardware::{Features, feature};

use super::tree::{Tree, shown};

#[rustfmt::skip]
const DMI_FIELDS: [&str; 21] = [
    "sys_vendor", "product_name", "product_family", "product_sku", "product_version", "product_serial", "product_uuid",
    "board_name", "board_vendor", "board_version", "board_asset_tag", "board_serial", "bios_vendor", "bios_version",
    "bios_date", "bios_release", "chassis_type", "chassis_vendor", "chassis_version", "chassis_asset_tag", "chassis_serial",
];

fn numbers_of(version: &str) -> [Option<String>; 3] {
    let mut parts = version.split('.').map(|part| part.chars().take_while(char::is_ascii_digit).collect());
    [parts.next(), parts.next(), parts.next()]
}

fn kernel(tree: &Tree, features: &mut Features) {
    let from_banner = || Some(tree.text("proc/version")?.split(' ').nth(2)?.into());
    let full = tree.text("proc/sys/kernel/osrelease").or_else(from_banner);
    let [major, minor, revision] = numbers_of(full.as_deref().unwrap_or_default());
    let built_in = tree.text(&format!("lib/modules/{}/modules.builtin", full.as_deref().unwrap_or_default()));
    features.set(
        "kernel.version",
        vec![("full", full), ("major", major), ("minor", minor), ("revision", revision)],
    );
    let modules = tree.text("proc/modules").unwrap_or_default();
    let loaded: Vec<String> =
        modules.lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect();
    let built_in = built_in
        .iter()
        .flat_map(|list| list.lines())
        .filter_map(|path| path.rsplit('/').next()?.strip_suffix(".ko"));
    features.set_flags(
        "kernel.enabledmodule",
        built_in.map(|name| name.replace('-', "_")).chain(loaded.clone()).collect(),
    );
    features.set_flags("kernel.loadedmodule", loaded);
    let is_enforcing = tree.has("sys/fs").then(|| tree.number("sys/fs/selinux/enforce") == Some(1));
    features.set("kernel.selinux", vec![("enabled", shown(is_enforcing))]);
    features.set(
        "kernel.kvm",
        vec![("enabled", shown(tree.has("sys/class/misc").then(|| tree.has("sys/class/misc/kvm"))))],
    );
}

pub fn collect(tree: &Tree, features: &mut Features) {
    let dmi = tree.below("sys/devices/virtual/dmi/id");
    features.set(feature::DMI, DMI_FIELDS.map(|name| (name, dmi.text(name))).into());
    features.set(
        "system.name",
        vec![("nodename", tree.text("proc/sys/kernel/hostname").filter(|name| name != "(none)"))],
    );
    let release = tree.text("etc/os-release").unwrap_or_default();
    let pairs = release.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    features.set(
        "system.osrelease",
        pairs.map(|(key, value)| (key, Some(value.trim_matches(['"', '\'']).into()))).collect(),
    );
    let [major, minor, _] = numbers_of(features.get("system.osrelease", "VERSION_ID").unwrap_or_default());
    features.set("system.osrelease", vec![("VERSION_ID.major", major), ("VERSION_ID.minor", minor)]);
    kernel(tree, features);
}
