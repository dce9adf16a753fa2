//! `rackboot probe --root`, on snapshots of real machines and on trees of our own.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use rackboot_lab::{Daemon, stdout_of};
use serde_json::{Value, json};

use crate::floor::instances;
use crate::machine::{Machine, put};

fn features_of(root: &Path) -> Value {
    let printed = stdout_of(Command::new(Daemon::binary()).args(["probe", "--root"]).arg(root));
    let mut object: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(object["kind"], "NodeFeature");
    object["spec"]["features"].take()
}

/// `SOCKETS/CORES/THREADS`, usable MiB, the number of PCI functions, MAC addresses and accelerators.
fn outline(features: &Value) -> Value {
    let attribute = |feature: &str, key: &str| features["attributes"][feature]["elements"][key].as_str();
    let counts = ["socket_count", "core_count", "thread_count"]
        .map(|key| attribute("cpu.topology", key).unwrap_or("?"));
    let macs = instances(features, "network.device").into_iter().filter_map(|nic| nic["mac"].as_str());
    let card = |one: &Value| ["kind", "vendor", "device"].map(|key| one[key].as_str().unwrap()).join(":");
    json!([
        counts.join("/"),
        attribute("memory.size", "usable_mib"),
        instances(features, "pci.device").len(),
        macs.collect::<Vec<_>>(),
        instances(features, "accelerator.device").into_iter().map(card).collect::<Vec<_>>(),
    ])
}

#[test]
fn each_snapshot_gives_its_cores_memory_macs_and_accelerators() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/sysfs");
    if !folder.is_dir() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{} is missing", folder.display());
        return eprintln!("skipped: {} is missing", folder.display());
    }
    // Four have the display of a BMC or a hypervisor, and NFD's has a cryptographic engine of the Xeon Phi's class.
    let macs = ["84:8f:69:fe:cc:40", "84:8f:69:fe:cc:41", "00:02:c9:f9:bf:a1"];
    let expected = json!({
        "dell-dcs8000z-ib-nvme-phi.tar.bz2": ["2/16/16", "32066", 137, macs, ["vector:8086:225c"]],
        "huawei-xa320-arm64.tar.bz2": ["2/128/128", "514678", 0, [], []],
        "nfd-pci-rootfs.tar.gz": ["?/?/?", null, 11, [], []],
        "vm-nvidia-gpu.tar.gz": ["1/8/8", "29884", 29, [], ["gpu:10de:15f8"]],
        "xeon-l5640-sriov.tar.gz": ["2/12/24", "64376", 82, [], []],
    });
    let mut found = json!({});
    for entry in std::fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.contains(".tar.") {
            let root = tempfile::tempdir().unwrap();
            let strip = format!("--strip-components={}", u8::from(name.ends_with(".bz2")));
            stdout_of(
                Command::new("tar").args([&strip, "-xf"]).arg(folder.join(&name)).arg("-C").arg(root.path()),
            );
            found[name] = outline(&features_of(root.path()));
        }
    }
    assert_eq!(found, expected);
}

#[test]
fn a_card_counts_once_and_only_physical_interfaces_have_macs() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    Machine::server(1).write_tree(root);
    put(root, "proc/meminfo", "MemTotal:       131072000 kB\n");
    for (address, ids) in [
        ("0000:03:00.0", "030000 1a03 2000"),
        ("0000:17:00.0", "030200 10de 2330"),
        ("0000:17:00.1", "040300 10de 22ba"),
        ("0000:18:00.4", "030200 10de 2330"),
        ("0000:65:00.0", "120000 10ee 5004"),
        ("0000:65:00.1", "120000 10ee 5005"),
        ("0001:17:00.0", "120000 1da3 1020"),
    ] {
        for (file, id) in ["class", "vendor", "device"].into_iter().zip(ids.split(' ')) {
            put(root, &format!("sys/bus/pci/devices/{address}/{file}"), format!("0x{id}\n"));
        }
    }
    symlink("../0000:17:00.0", root.join("sys/bus/pci/devices/0000:18:00.4/physfn")).unwrap();
    // A bond gives its own address to its members.
    put(root, "sys/class/net/eth1/address", "0c:c4:7a:00:00:01\n");
    put(root, "sys/class/net/eth1/bonding_slave/perm_hwaddr", "0c:c4:7a:00:00:02\n");
    put(root, "sys/devices/virtual/net/br0/address", "0e:11:22:33:44:55\n");
    symlink("../../devices/virtual/net/br0", root.join("sys/class/net/br0")).unwrap();

    let features = features_of(root);
    let (macs, cards) =
        (["0c:c4:7a:00:00:01", "0c:c4:7a:00:00:02"], ["gpu:10de:2330", "fpga:10ee:5004", "ai:1da3:1020"]);
    assert_eq!(outline(&features), json!(["2/4/8", "128000", 7, macs, cards]));
    assert_eq!(features["attributes"]["memory.size"]["elements"]["installed_mib"], "131072");
    assert_eq!(instances(&features, "memory.module")[3], &json!({"slot": "A4", "size_mib": "32768"}));
}

#[test]
fn what_is_missing_or_unreadable_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    put(root, "proc/meminfo", "MemTotal: plenty\n");
    put(root, "proc/cpuinfo", [0xff; 100]);
    put(root, "sys/devices/virtual/dmi/id/product_name", " \n");
    put(root, "sys/firmware/dmi/entries/17-0/raw", [17, 0xff, 0]);
    put(root, "sys/class/net/eth0/address", "zz\n");
    let features = features_of(root);
    assert_eq!(features["attributes"], json!({}));
    assert_eq!(instances(&features, "network.device"), [&json!({"name": "eth0"})]);
    for feature in ["pci.device", "accelerator.device", "storage.block"] {
        assert!(features["instances"][feature].is_null(), "{feature} is unknown, not empty");
    }
}
