//! PCI and USB devices, network interfaces and disks.

use std::collections::BTreeMap;

use rackboot_contract::hardware::{Attributes, Features, accelerator, feature, known};
use rackboot_contract::model::Mac;

use super::tree::{Tree, shown};

/// The device's attributes of these names, as they are.
fn copied<'a>(device: &Tree, names: &[&'a str]) -> Vec<(&'a str, Option<String>)> {
    names.iter().map(|&name| (name, device.text(name))).collect()
}

fn pci(device: &Tree) -> Attributes {
    let speed = |path| Some(device.text(path)?.split_once(" GT/s")?.0.into());
    let width = |path| shown(device.number(path).filter(|&lanes| lanes <= 32));
    let mut pairs = copied(device, &["sriov_totalvfs", "iommu_group/type", "iommu/intel-iommu/version"]);
    pairs.extend(
        ["vendor", "device", "subsystem_vendor", "subsystem_device"].map(|name| (name, device.hex(name))),
    );
    pairs.extend([
        ("class", device.hex("class").map(|class| format!("{class:.4}"))),
        ("address", Some(device.name())),
        ("driver", device.target_name("driver")),
        ("numa_node", shown(device.number("numa_node"))),
        ("physical_function", device.target_name("physfn")),
        ("link_speed_gts", speed("current_link_speed")),
        ("max_link_speed_gts", speed("max_link_speed")),
        ("link_width", width("current_link_width")),
        ("max_link_width", width("max_link_width")),
    ]);
    known(pairs)
}

/// A card counts once, whatever its number of functions, and its virtual functions not at all.
fn accelerators(devices: &[Attributes]) -> Vec<Attributes> {
    let mut cards = BTreeMap::new();
    for device in devices.iter().filter(|device| !device.contains_key("physical_function")) {
        let id = |key| u16::from_str_radix(device.get(key)?, 16).ok();
        let address = &device["address"];
        // Intel's graphics inside the processor are on the first bus.
        let is_integrated = id("vendor") == Some(0x8086) && address.starts_with("0000:00:02");
        let kind =
            || accelerator::kind_of(id("class")?, id("vendor")?, id("device")?).filter(|_| !is_integrated);
        if let Some(kind) = kind() {
            let mut card = device.clone();
            card.insert("kind".into(), kind.into());
            cards.entry(address.rsplit_once('.').map_or(&**address, |(card, _)| card)).or_insert(card);
        }
    }
    cards.into_values().collect()
}

fn is_virtual(device: &Tree) -> bool {
    device.target("").is_some_and(|path| path.contains("/virtual/") && !path.contains("/nvme-subsystem/"))
}

/// Of the nearest PCI device above it.
fn pci_address(device: &Tree) -> Option<String> {
    let is_address = |part: &&str| {
        part.matches(':').count() == 2
            && part.rsplit_once('.').is_some_and(|(_, function)| function.len() == 1)
    };
    device.target("")?.rsplit('/').find(is_address).map(Into::into)
}

fn interface(nic: &Tree) -> Attributes {
    const RANDOM: u64 = 1;
    let address = nic.text("bonding_slave/perm_hwaddr").or(nic.text("address"));
    // The link to the BMC is a USB device whose made-up address is the same in every machine of a model.
    let is_usb = nic.target("").is_some_and(|path| path.contains("/usb"));
    let is_own = |mac: &Mac| {
        !(is_usb && mac.0[0] & 2 != 0)
            && nic.number("addr_assign_type") != Some(RANDOM)
            && !nic.has("device/physfn")
    };
    let mac = address.as_ref().and_then(|address| address.parse().ok());
    let firmware = nic.children("device/infiniband").and_then(|adapters| adapters.first()?.text("fw_ver"));
    let mut pairs = copied(nic, &["operstate", "mtu"]);
    pairs.extend([
        ("name", Some(nic.name())),
        ("speed", shown(nic.number("speed").filter(|&speed| speed < 4_000_000))),
        ("sriov_numvfs", nic.text("device/sriov_numvfs")),
        ("sriov_totalvfs", nic.text("device/sriov_totalvfs")),
        ("mac", shown(mac.filter(is_own))),
        ("infiniband_address", address.filter(|_| nic.number("type") == Some(32))),
        ("pci_address", pci_address(nic)),
        ("driver", nic.target_name("device/driver")),
        ("firmware", firmware),
    ]);
    known(pairs)
}

fn disk(disk: &Tree) -> Attributes {
    let from_page =
        || Some(String::from_utf8_lossy(disk.bytes("device/vpd_pg80")?.get(4..)?).replace('\0', ""));
    let mut pairs = copied(&disk.below("queue"), &["rotational", "dax", "zoned", "nr_zones"]);
    pairs.extend([
        ("name", Some(disk.name())),
        ("size_bytes", shown(disk.number("size").map(|sectors| sectors.saturating_mul(512)))),
        ("removable", disk.text("removable")),
        ("model", disk.text("device/model")),
        ("serial", disk.text("device/serial").or(disk.text("serial")).or_else(from_page)),
        ("firmware", disk.text("device/firmware_rev").or(disk.text("device/rev"))),
        ("pci_address", pci_address(disk)),
    ]);
    known(pairs)
}

fn usb(device: &Tree) -> Option<Attributes> {
    // A class of zero leaves that to the interfaces.
    let of_interface = || device.children("")?.iter().find_map(|child| child.text("bInterfaceClass"));
    Some(known(vec![
        ("vendor", Some(device.text("idVendor")?)),
        ("device", device.text("idProduct")),
        ("class", device.text("bDeviceClass").filter(|class| class != "00").or_else(of_interface)),
        ("serial", device.text("serial")),
    ]))
}

pub fn collect(tree: &Tree, features: &mut Features) {
    let devices = tree.children("sys/bus/pci/devices").map(|all| all.iter().map(pci).collect::<Vec<_>>());
    features.set_instances(feature::ACCELERATORS, devices.as_deref().map(accelerators));
    features.set_instances(feature::PCI, devices);
    features.set_instances(
        "usb.device",
        tree.children("sys/bus/usb/devices").map(|all| all.iter().filter_map(usb).collect()),
    );
    if let Some(mut nics) = tree.children("sys/class/net") {
        nics.retain(|nic| nic.name() != "bonding_masters");
        let (made_up, real): (Vec<&Tree>, Vec<&Tree>) = nics.iter().partition(|nic| is_virtual(nic));
        let brief = |nic: &Tree| {
            known([copied(nic, &["operstate", "mtu"]), vec![("name", Some(nic.name()))]].concat())
        };
        features.set_instances(feature::NICS, Some(real.into_iter().map(interface).collect()));
        features.set_instances("network.virtual", Some(made_up.into_iter().map(brief).collect()));
    }
    let is_whole = |one: &&Tree| !is_virtual(one) && !one.has("partition") && one.number("hidden") != Some(1);
    let disks = tree.children("sys/class/block").or_else(|| tree.children("sys/block"));
    features.set_instances(feature::DISKS, disks.map(|all| all.iter().filter(is_whole).map(disk).collect()));
}
