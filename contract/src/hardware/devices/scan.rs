//! The devices in one source's facts.

use super::{Device, DeviceKind, DeviceSource, DeviceState};
use crate::hardware::{Attributes, Features, feature, is_serial};

/// A machine reports these of itself, so their number is bounded here.
const MAX_OF_A_KIND: usize = 128;

const VENDORS: [(&str, &str); 12] = [
    ("10de", "nvidia"),
    ("1002", "amd"),
    ("8086", "intel"),
    ("10ee", "xilinx"),
    ("1172", "altera"),
    ("1bcf", "nec"),
    ("1da3", "habana"),
    ("19e5", "huawei"),
    ("15b3", "mellanox"),
    ("1dd8", "pensando"),
    ("144d", "samsung"),
    ("1e0f", "kioxia"),
];

/// BlueField 1 to 3, Intel's IPU, Broadcom's Stingray, and all of Pensando, Netronome and Napatech.
fn is_smart_nic(function: &Attributes) -> bool {
    let id = |key| function.get(key).map_or("", String::as_str);
    let is_known = matches!(
        (id("vendor"), id("device")),
        ("15b3", "a2d2" | "a2d6" | "a2dc")
            | ("8086", "1452")
            | ("14e4", "d802" | "d804")
            | ("1dd8" | "19ee" | "18f4", _)
    );
    is_known && id("class").starts_with("02")
}

/// A card's address is that of its functions, without their numbers.
pub(super) fn slot_of(attributes: &Attributes) -> Option<&str> {
    let address = attributes
        .get("address")
        .map(|address| address.rsplit_once('.').map_or(&**address, |(card, _)| card));
    address.or_else(|| Some(attributes.get("slot").or(attributes.get("name"))?))
}

fn device(kind: DeviceKind, source: DeviceSource, attributes: &Attributes) -> Option<Device> {
    let text = |key| attributes.get(key).map(|text| format!("{text:.100}"));
    let by_id = VENDORS.iter().find(|(id, _)| attributes.get("vendor").is_some_and(|own| own == id));
    let by_name = || {
        let maker = text("maker")?.to_lowercase().replace("advanced micro devices", "amd");
        Some(maker.split([' ', ',', '(']).next()?.into())
    };
    Some(Device {
        kind,
        source,
        slot: format!("{:.100}", slot_of(attributes)?),
        serial: text("serial").filter(|serial| is_serial(serial)),
        vendor: by_id.map(|(_, name)| name.to_string()).or_else(by_name).or_else(|| text("vendor")),
        model: text("model"),
        pci_ids: text("vendor").zip(text("device")).map(|(vendor, device)| format!("{vendor}:{device}")),
        link_width: text("link_width").and_then(|width| width.parse().ok()).filter(|&width| width > 0),
        max_link_width: text("max_link_width").and_then(|width| width.parse().ok()),
        state: DeviceState::Enabled,
        in_maintenance: false,
        accepted_width: None,
        history: Vec::new(),
    })
}

/// None unless the facts list all of that kind.
pub(super) fn scan(kind: DeviceKind, source: DeviceSource, features: &Features) -> Option<Vec<Device>> {
    let has = |one: &Attributes, key: &str, value: &str| {
        one.get(key).is_some_and(|own| own.eq_ignore_ascii_case(value))
    };
    let listed = |feature, is_of_kind: &dyn Fn(&Attributes) -> bool| {
        let all = features
            .list(feature)?
            .into_iter()
            .filter(|one| is_of_kind(one) && !one.contains_key("physical_function"));
        Some(all.take(8 * MAX_OF_A_KIND).cloned().collect::<Vec<_>>())
    };
    let found = match (kind, source) {
        (DeviceKind::Smartnic, _) => listed(feature::PCI, &is_smart_nic)?,
        (DeviceKind::Nvme, DeviceSource::Redfish) => {
            listed(feature::DISKS, &|one| has(one, "protocol", "nvme"))?
        }
        // The bus lists a drive even where no driver has taken it, but only a driver gives its serial number.
        (DeviceKind::Nvme, DeviceSource::Probe) => {
            let (mut functions, disks) =
                (listed(feature::PCI, &|one| has(one, "class", "0108"))?, features.list(feature::DISKS));
            for function in &mut functions {
                let disk =
                    disks.iter().flatten().find(|disk| disk.get("pci_address") == function.get("address"));
                function.extend(
                    ["serial", "model"]
                        .into_iter()
                        .filter_map(|key| Some((key.into(), disk?.get(key)?.clone()))),
                );
            }
            functions
        }
        _ => listed(feature::ACCELERATORS, &|one| has(one, "kind", &kind.to_string()))?,
    };
    let mut devices = Vec::<Device>::new();
    for mut one in found.iter().filter_map(|one| device(kind, source, one)) {
        let twins = devices.iter().filter(|other| other.slot.split('#').next() == Some(&one.slot)).count();
        match (twins, kind, source) {
            (0, ..) => {}
            // The functions of one card.
            (_, DeviceKind::Smartnic, _) | (_, _, DeviceSource::Probe) => continue,
            // Some BMCs give one name to the drives of two controllers, or to the GPUs of one board.
            _ => one.slot = format!("{}#{}", one.slot, twins + 1),
        }
        devices.push(one);
    }
    devices.truncate(MAX_OF_A_KIND);
    Some(devices)
}
