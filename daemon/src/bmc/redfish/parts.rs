//! Redfish's resources as facts.

use rackboot_contract::hardware::{Attributes, accelerator, is_serial, known};
use rackboot_contract::model::Mac;
use serde_json::Value;

use super::items;

/// A string or a number, unless it only says that there is none.
pub(super) fn text(value: &Value) -> Option<String> {
    let text = value
        .as_str()
        .map(|text| format!("{:.200}", text.trim()))
        .or_else(|| Some(value.as_number()?.to_string()))?;
    let is_filler =
        ["", "n/a", "na", "not available", "unknown"].iter().any(|filler| text.eq_ignore_ascii_case(filler));
    (!is_filler).then_some(text)
}

fn positive(value: &Value) -> Option<String> {
    text(value).filter(|_| value.as_f64().is_some_and(|number| number > 0.0))
}

fn serial(resource: &Value) -> Option<String> {
    text(&resource["SerialNumber"]).filter(|serial| is_serial(serial))
}

pub(super) fn is_present(resource: &Value) -> bool {
    resource["Status"]["State"] != "Absent"
}

fn slot(resource: &Value) -> Option<String> {
    let labels = [
        &resource["Location"]["PartLocation"]["ServiceLabel"],
        &resource["Slot"]["Location"]["PartLocation"]["ServiceLabel"],
    ];
    labels
        .into_iter()
        .chain([&resource["DeviceLocator"], &resource["Location"], &resource["Id"]])
        .find_map(text)
}

pub(super) fn mac(value: &Value) -> Option<Mac> {
    value.as_str()?.parse().ok()
}

fn mentions(resource: &Value, keys: &[&str], words: &[&str]) -> bool {
    let mut texts = keys.iter().filter_map(|key| resource[key].as_str()).map(str::to_lowercase);
    texts.any(|text| words.iter().any(|word| text.contains(word)))
}

/// None for the USB link between a BMC and its host, whose address is the same in every machine of a model.
pub(super) fn interface(nic: &Value) -> Option<Attributes> {
    let own = mac(&nic["MACAddress"]).or(mac(&nic["PermanentMACAddress"]))?;
    let address = items(&nic["IPv4Addresses"])
        .iter()
        .find_map(|one| text(&one["Address"]))
        .filter(|address| address != "0.0.0.0");
    let is_named_so = mentions(nic, &["Id", "Name"], &["tomanager", "tohost", "usb", "virtual network"]);
    let is_made_up =
        own.0[0] & 2 != 0 && address.as_ref().is_some_and(|address| address.starts_with("169.254."));
    let state =
        nic["LinkStatus"].as_str().map(|status| if status == "LinkUp" { "up" } else { "down" }.into());
    (!is_named_so && !is_made_up && is_present(nic)).then(|| {
        known(vec![
            ("name", text(&nic["Id"])),
            ("mac", Some(own.to_string())),
            ("operstate", state),
            ("speed", positive(&nic["SpeedMbps"])),
            ("ip", address),
        ])
    })
}

/// Of a network adapter's port or function.
pub(super) fn adapter_macs(resource: &Value) -> Vec<Mac> {
    let ethernet = &resource["Ethernet"];
    let lists = items(&ethernet["AssociatedMACAddresses"])
        .iter()
        .chain(items(&resource["AssociatedNetworkAddresses"]));
    [&ethernet["MACAddress"]].into_iter().chain(lists).filter_map(mac).collect()
}

/// None for an empty slot, and for the memory of a GPU.
pub(super) fn module(memory: &Value) -> Option<Attributes> {
    let is_own = is_present(memory)
        && !memory["MemoryDeviceType"].as_str().is_some_and(|kind| kind.starts_with("HBM"));
    Some(known(vec![
        ("size_mib", Some(positive(&memory["CapacityMiB"]).filter(|_| is_own)?)),
        ("slot", slot(memory)),
        ("speed_mts", positive(&memory["OperatingSpeedMhz"])),
        ("vendor", text(&memory["Manufacturer"])),
        ("serial", serial(memory)),
        ("part", text(&memory["PartNumber"])),
    ]))
}

pub(super) fn drive(drive: &Value) -> Option<Attributes> {
    Some(known(vec![
        ("size_bytes", Some(positive(&drive["CapacityBytes"]).filter(|_| is_present(drive))?)),
        ("name", text(&drive["Id"]).or(text(&drive["Name"]))),
        ("rotational", drive["MediaType"].as_str().map(|media| u8::from(media != "SSD").to_string())),
        ("protocol", text(&drive["Protocol"])),
        ("model", text(&drive["Model"])),
        ("serial", serial(drive)),
        ("firmware", text(&drive["Revision"])),
    ]))
}

pub(super) fn is_cpu(processor: &Value) -> bool {
    is_present(processor) && matches!(processor["ProcessorType"].as_str(), None | Some("CPU"))
}

fn card(kind: &str, resource: &Value) -> Attributes {
    let link = [&resource["PCIeInterface"], &resource["SystemInterface"]["PCIe"]]
        .into_iter()
        .find(|link| link.is_object());
    let lanes = |key: &str| positive(&link?[key]);
    known(vec![
        ("kind", Some(kind.into())),
        ("slot", slot(resource)),
        ("maker", text(&resource["Manufacturer"])),
        ("model", text(&resource["Model"])),
        ("serial", serial(resource)),
        ("firmware", text(&resource["FirmwareVersion"])),
        ("link_width", lanes("LanesInUse")),
        ("max_link_width", lanes("MaxLanes")),
    ])
}

/// The FPGA on a tray of GPUs only manages that tray.
pub(super) fn accelerating_processor(processor: &Value, is_on_tray: bool) -> Option<Attributes> {
    let is_embedded = is_on_tray || processor["Location"]["PartLocation"]["LocationType"] == "Embedded";
    let kind = match processor["ProcessorType"].as_str().filter(|_| is_present(processor))? {
        "GPU" => "gpu",
        "Accelerator"
            if mentions(processor, &["Manufacturer", "Model"], &["nvidia", "amd", "advanced micro"]) =>
        {
            "gpu"
        }
        "Accelerator" => "ai",
        "FPGA" if !is_embedded => "fpga",
        _ => return None,
    };
    Some(card(kind, processor))
}

/// An iLO lists GPUs only among its own devices, beside their baseboard and their switches.
pub(super) fn hpe_gpu(device: &Value) -> Option<Attributes> {
    let is_gpu = device["DeviceType"] == "GPU"
        && is_present(device)
        && !mentions(device, &["Name", "Location"], &["baseboard", "switch"]);
    let mut card = is_gpu.then(|| card("gpu", device))?;
    card.extend(known(vec![
        ("model", text(&device["Name"])),
        ("firmware", text(&device["FirmwareVersion"]["Current"]["VersionString"])),
    ]));
    Some(card)
}

fn hex(value: &Value) -> Option<u32> {
    u32::from_str_radix(value.as_str()?.to_lowercase().trim_start_matches("0x"), 16).ok()
}

/// The base class and the subclass.
fn class(function: &Value) -> Option<u16> {
    match (hex(&function["ClassCode"]), function["DeviceClass"].as_str()) {
        (Some(code @ 0x1_0000..), _) => Some((code >> 8) as u16),
        // Dell has only the base class, and puts it last.
        (Some(base @ 1..=0xff), _) if function["DeviceClass"] != "Coprocessor" => Some((base << 8) as u16),
        (_, Some("MassStorageController")) => Some(0x0100),
        (_, Some("NetworkController")) => Some(0x0200),
        (_, Some("DisplayController")) => Some(0x0300),
        (_, Some("Bridge")) => Some(0x0600),
        (_, Some("Coprocessor")) => Some(0x0b40),
        (_, Some("ProcessingAccelerators")) => Some(0x1200),
        _ => None,
    }
}

pub(super) fn pci_function(function: &Value, device: &Value) -> Attributes {
    let id = |key: &str| hex(&function[key]).filter(|&id| id != 0).map(|id| format!("{id:04x}"));
    known(vec![
        ("class", class(function).map(|class| format!("{class:04x}"))),
        ("vendor", id("VendorId")),
        ("device", id("DeviceId")),
        ("subsystem_vendor", id("SubsystemVendorId")),
        ("subsystem_device", id("SubsystemId")),
        ("slot", slot(device)),
        ("firmware", text(&device["FirmwareVersion"])),
    ])
}

/// Some BMCs give no vendor id, so a console is known by its name too.
pub(super) fn accelerating_device(device: &Value, functions: &[Value]) -> Option<Attributes> {
    let is_console = |resource: &Value| {
        mentions(resource, &["Name", "Manufacturer", "Model"], &["aspeed", "matrox", "video controller"])
    };
    functions.iter().filter(|function| !is_console(function) && !is_console(device)).find_map(|function| {
        let id = |key: &str| hex(&function[key]).unwrap_or(0) as u16;
        let mut card = pci_function(function, device);
        card.extend(self::card(
            accelerator::kind_of(class(function)?, id("VendorId"), id("DeviceId"))?,
            device,
        ));
        Some(card)
    })
}
