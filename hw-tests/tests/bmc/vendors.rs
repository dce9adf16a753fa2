//! What particular makers put in their trees.

use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::{assert_says, mac_of};
use crate::rack::*;
use crate::stand_in::*;

const CHASSIS: &str = "/redfish/v1/Chassis/1";

fn with_chassis() -> Tree {
    let mut tree = Tree::of_node(1);
    tree.list(ROOT, "Chassis", [json!({})]);
    tree[SYSTEM]["Links"]["Chassis"] = json!([link(CHASSIS)]);
    tree
}

/// The facts of `n1`, which must be the only machine.
#[track_caller]
fn facts_from(tree: Tree) -> Value {
    let rack = Rack::empty();
    let _bmc = rack.node_with(1, tree);
    rack.log_in("");
    assert_eq!(rack.unknown("server"), [] as [Value; 0]);
    rack.facts("n1")
}

#[test]
fn macs_are_read_in_any_spelling_and_the_link_to_the_bmc_is_no_nic() {
    let mut tree = Tree::of_node(1);
    let nics = [
        json!({"MACAddress": "02-00-00-00-00-11"}),
        json!({"MACAddress": "0A:BC:00:00:00:12", "PermanentMACAddress": ""}),
        json!({"PermanentMACAddress": "0a:bc:00:00:00:13"}),
        json!({"MACAddress": "Not Available"}),
        json!({"MACAddress": "00:00:00:00:00:00"}),
        json!({"Id": "ToManager", "MACAddress": "BE:3A:F2:00:00:01"}),
    ];
    tree.list(SYSTEM, "EthernetInterfaces", nics);
    let macs = each(&facts_from(tree), "network.device", "mac");
    assert_eq!(macs, [&mac_of(1), "0a:bc:00:00:00:12", "0a:bc:00:00:00:13"]);
}

#[test]
fn an_s2600_has_the_two_macs_below_its_bmcs() {
    let mut tree = Tree::of_node(1);
    tree[SYSTEM]["Model"] = json!("S2600WFT");
    tree.list(SYSTEM, "EthernetInterfaces", []);
    let of_bmc = ["02-00-00-00-00-14", "02-00-00-00-00-13"].map(|mac| json!({"MACAddress": mac}));
    tree.list(MANAGER, "EthernetInterfaces", of_bmc);
    assert_eq!(each(&facts_from(tree), "network.device", "mac"), [mac_of(1), mac_of(2)]);
}

/// Its host has no NICs, serial number, maker or model. Its GPUs are on a baseboard, which lists the CPUs again.
fn gb200() -> Tree {
    let (mut tree, baseboard) = (with_chassis(), "/redfish/v1/Systems/HGX_Baseboard_0");
    for key in ["EthernetInterfaces", "SerialNumber", "Manufacturer", "Model"] {
        tree.remove_field(SYSTEM, key);
    }
    tree.put(baseboard, json!({"PowerState": "On"}));
    tree[SYSTEMS] = json!({"Members": [link(baseboard), link(SYSTEM)]});
    let processors = |kind: &str, count| vec![json!({"ProcessorType": kind, "TotalCores": 72}); count];
    tree.list(SYSTEM, "Processors", processors("CPU", 2));
    tree.list(
        baseboard,
        "Processors",
        [("CPU", 2), ("GPU", 4), ("FPGA", 2)].map(|(kind, count)| processors(kind, count)).concat(),
    );
    tree
}

#[test]
fn a_gb200_is_one_machine_with_its_baseboards_gpus() {
    let rack = Rack::empty();
    let bmc = rack.node_with(1, gb200());
    rack.log_in("");
    let facts = rack.facts("n1");
    assert_eq!(each(&facts, "accelerator.device", "kind"), ["gpu"; 4]);
    assert_eq!(attribute(&facts, "cpu.topology", "core_count"), "144");
    assert!(rack.unknown("server").is_empty());
    assert_eq!(rack.power("off n1"), ["n1 off"]);
    assert_eq!(bmc.commands(), ["ForceOff"]);
}

#[test]
fn without_ethernet_interfaces_the_macs_come_from_the_adapters() {
    let mut tree = gb200();
    tree.list(CHASSIS, "NetworkAdapters", [json!({})]);
    let port = json!({"Ethernet": {"AssociatedMACAddresses": [mac_of(1), "0a:bc:00:00:00:12"]}});
    tree.list(&format!("{CHASSIS}/NetworkAdapters/1"), "Ports", [port]);
    assert_eq!(each(&facts_from(tree), "network.device", "mac"), [&mac_of(1), "0a:bc:00:00:00:12"]);
}

#[test]
fn a_gpu_that_is_listed_twice_counts_once_and_the_console_not_at_all() {
    let mut tree = with_chassis();
    let functions =
        [("0x030200", "0x10DE"), ("0x000003", "0x10de"), ("0x030000", "0x1A03"), ("0x020700", "0x15b3")];
    tree.list(CHASSIS, "PCIeDevices", functions.map(|_| json!({})));
    for ((class, vendor), number) in functions.into_iter().zip(1..) {
        let function = json!({"ClassCode": class, "VendorId": vendor, "DeviceId": "0x2330"});
        tree.list(&format!("{CHASSIS}/PCIeDevices/{number}"), "PCIeFunctions", [function]);
    }
    tree.list(SYSTEM, "Processors", ["CPU", "GPU", "GPU"].map(|kind| json!({"ProcessorType": kind})));
    let facts = facts_from(tree);
    assert_eq!(each(&facts, "accelerator.device", "kind"), ["gpu"; 2]);
    assert_eq!(each(&facts, "pci.device", "class"), ["0207", "0300", "0300", "0302"]);
}

#[test]
fn empty_dimm_slots_are_no_modules_and_padding_is_dropped() {
    let mut tree = Tree::of_node(1);
    let absent = |size: Value| json!({"Status": {"State": "Absent"}, "CapacityMiB": size});
    tree.list(SYSTEM, "Memory", [json!({"CapacityMiB": 8192}), absent(Value::Null), absent(json!(0))]);
    tree[SYSTEM]["Model"] = json!("X1      ");
    let facts = facts_from(tree);
    assert_eq!(each(&facts, "memory.module", "size_mib"), ["8192"]);
    assert_eq!(attribute(&facts, "system.dmiid", "product_name"), "X1");
}

#[test]
fn twins_that_share_a_serial_number_and_a_blank_uuid_stay_two_machines() {
    let rack = Rack::empty();
    let (mut tree, twin) = (Tree::of_node(1), "/redfish/v1/Systems/2");
    tree[SYSTEM]["UUID"] = json!("00000000-0000-0000-0000-000000000000");
    let copy = tree[SYSTEM].to_string().replace(SYSTEM, twin);
    tree.put(twin, serde_json::from_str(&copy).unwrap());
    tree.list(twin, "EthernetInterfaces", [json!({"MACAddress": mac_of(2)})]);
    tree[SYSTEMS] = json!({"Members": [link(twin), link(SYSTEM)]});
    let bmc = rack.node_with(1, tree);
    rack.log_in("");
    assert_eq!(rack.facts("n1")["macs"], json!([mac_of(1)]));

    rack.daemon.cli(&format!("discover approve {} --name n2", mac_of(2)));
    assert_eq!(rack.power("off n2"), ["n2 off"]);
    assert_eq!(bmc.with(|service| service.commands[0].path.clone()), twin);
    assert_eq!(rack.power("status n1"), ["n1 on"]);
    assert_says(&failure(&rack.daemon, "console n2"), "shares its BMC");
}

#[test]
fn reset_types_come_from_action_info() {
    let rack = Rack::empty();
    let (mut tree, info) = (Tree::of_node(1), "/redfish/v1/Systems/1/ResetActionInfo");
    tree[SYSTEM]["Actions"]["#ComputerSystem.Reset"] = json!({"target": RESET, "@Redfish.ActionInfo": info});
    tree.put(
        info,
        json!({"Parameters": [{"Name": "ResetType", "AllowableValues": ["ForceOn", "ForceOff", "Off"]}]}),
    );
    let bmc = rack.node_with(1, tree);
    rack.log_in("");
    rack.power("cycle n1");
    rack.power("off n1 --graceful");
    assert_eq!(bmc.commands(), ["ForceOff", "ForceOn", "Off"]);
}

#[test]
fn a_lenovo_rests_for_ten_seconds_in_a_cycle() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.with(|service| service.tree[SYSTEM]["Manufacturer"] = json!("Lenovo"));
    rack.log_in("");
    rack.power("cycle n1");
    assert_eq!(bmc.commands(), ["ForceOff", "On"]);
    assert!(bmc.with(|service| service.commands[1].at - service.commands[0].at).as_secs() >= 10);
}
