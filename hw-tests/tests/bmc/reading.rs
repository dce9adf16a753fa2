//! Collections, and branches that cannot be read.

use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::rack::*;
use crate::stand_in::*;

const MEMORY: &str = "/redfish/v1/Systems/1/Memory";

fn dimms(rack: &Rack, node: &str) -> usize {
    each(&rack.facts(node), "memory.module", "slot").len()
}

fn with_expand(number: u8) -> Tree {
    let mut tree = Tree::of_node(number);
    tree[ROOT]["ProtocolFeaturesSupported"] =
        json!({"ExpandQuery": {"NoLinks": true, "Levels": true, "MaxLevels": 1}});
    tree
}

fn dimms_asked_for(bmc: &Bmc) -> usize {
    bmc.count(|request| request.path.starts_with(&format!("{MEMORY}/")))
}

/// It has every kind of branch.
fn full_tree() -> Tree {
    let (mut tree, chassis) = (Tree::of_node(1), "/redfish/v1/Chassis/1");
    tree.list(ROOT, "Chassis", [json!({})]);
    tree[SYSTEM]["Links"]["Chassis"] = json!([link(chassis)]);
    tree.list(chassis, "PCIeDevices", [json!({})]);
    let function = json!({"ClassCode": "0x020000", "VendorId": "0x15B3", "DeviceId": "0x101b"});
    tree.list(&format!("{chassis}/PCIeDevices/1"), "PCIeFunctions", [function]);
    tree.list(SYSTEM, "Storage", [json!({})]);
    let (storage, drive) = (format!("{SYSTEM}/Storage/1"), format!("{SYSTEM}/Storage/1/Drives/0"));
    tree.put(&drive, json!({"CapacityBytes": 960_000_000_000_u64, "MediaType": "SSD"}));
    tree[&storage]["Drives"] = json!([link(&drive)]);
    tree
}

/// Reads [`full_tree`], and then again with each path that was asked for spoiled in turn.
fn assert_nothing_is_deleted(status: u16, is_spoiled: fn(&Value) -> bool) {
    let (rack, tree) = (Rack::empty(), full_tree());
    let bmc = rack.node_with(1, tree.clone());
    rack.log_in("");
    let before = rack.facts("n1")["features"].clone();
    let mut paths: Vec<String> = bmc.requests().into_iter().map(|request| request.path).collect();
    paths.retain(|path| ![ROOT, SYSTEMS, SYSTEM].contains(&&**path) && is_spoiled(&tree[path]));
    assert!(paths.len() >= 8, "{paths:?}");
    let mut losses = Vec::new();
    for path in paths {
        let spoiled = path.clone();
        bmc.habit(move |request, _| {
            (request.path == spoiled).then(|| error(status, "Base.1.8.GeneralError"))
        });
        rack.daemon.cli("bmc refresh");
        let after = rack.facts("n1")["features"].clone();
        for (kind, features) in before.as_object().unwrap() {
            let changed =
                features.as_object().unwrap().iter().filter(|(name, was)| after[kind][name] != **was);
            losses.extend(changed.map(|(name, _)| format!("{path}: {name} is {}", after[kind][name])));
        }
        if after != before {
            bmc.habit(|_, _| None);
            rack.daemon.cli("bmc refresh");
        }
    }
    assert!(losses.is_empty(), "{losses:#?}");
}

#[test]
fn each_branch_gives_its_facts() {
    let rack = Rack::empty();
    let bmc = rack.node_with(1, full_tree());
    rack.log_in("");
    let facts = rack.facts("n1");
    assert_eq!(attribute(&facts, "system.dmiid", "bios_version"), "1.0");
    assert_eq!(attribute(&facts, "cpu.topology", "thread_count"), "32");
    assert_eq!(attribute(&facts, "memory.size", "installed_mib"), "65536");
    assert_eq!(attribute(&facts, "bmc.controller", "firmware"), "2.5");
    assert_eq!(each(&facts, "bmc.interface", "mac"), [bmc_mac(1)]);
    assert_eq!(each(&facts, "accelerator.device", "model"), ["G1"]);
    assert_eq!(each(&facts, "pci.device", "vendor"), ["15b3"]);
    assert_eq!(each(&facts, "storage.block", "size_bytes"), ["960000000000"]);
    assert_eq!(bmc.count(|request| request.method != "GET"), 0);
    assert_eq!(bmc.count(|request| request.header("accept-encoding") != Some("identity")), 0);
}

#[test]
fn pages_are_followed_until_a_link_repeats_and_a_member_counts_once() {
    let rack = Rack::empty();
    let mut tree = Tree::of_node(1);
    tree.list(SYSTEM, "Memory", vec![json!({"CapacityMiB": 1024}); 7]);
    let bmc = rack.node_with(1, tree);
    bmc.habit(|request, service| {
        // The pages overlap, have no count, and the last leads back to the second.
        let skip: usize = request.parameter("$skip").map_or(0, |skip| skip.parse().unwrap());
        let next = format!("{MEMORY}?$skip={}", if skip == 4 { 2 } else { skip + 2 });
        let members = &service.tree[MEMORY]["Members"].as_array().unwrap()[skip..skip + 3];
        (request.path == MEMORY)
            .then(|| Response::json(200, json!({"Members": members, "Members@odata.nextLink": next})))
    });
    rack.log_in("");
    assert_eq!(dimms(&rack, "n1"), 7);
    assert_eq!([bmc.count(|request| request.path == MEMORY), dimms_asked_for(&bmc)], [3, 7]);
}

#[test]
fn a_bmc_that_ignores_skip_is_read_to_an_end() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.habit(|request, service| {
        let mut page = service.tree[MEMORY].clone();
        page["Members@odata.nextLink"] = json!(format!("{MEMORY}?$skip=4"));
        page["Members@odata.count"] = json!(8);
        (request.path == MEMORY).then(|| Response::json(200, page))
    });
    rack.log_in("");
    assert_eq!([dimms(&rack, "n1"), bmc.count(|request| request.path == MEMORY)], [4, 2]);
}

#[test]
fn expand_is_used_where_offered_and_may_be_ignored_or_fail() {
    let rack = Rack::empty();
    let [honouring, ignoring, failing] = [1, 2, 3].map(|number| rack.node_with(number, with_expand(number)));
    let silent = rack.plain_node(4);
    ignoring
        .habit(|request, service| Some(service.answer(&Request { query: Vec::new(), ..request.clone() })));
    failing.habit(|request, _| request.parameter("$expand").map(|_| error(500, "Base.1.8.InternalError")));
    rack.log_in("");
    assert_eq!(["n1", "n2", "n3", "n4"].map(|node| dimms(&rack, node)), [4; 4]);
    assert_eq!([&honouring, &ignoring, &failing, &silent].map(dimms_asked_for), [0, 4, 4, 4]);
    assert_eq!(silent.count(|request| !request.query.is_empty()), 0);
}

#[test]
fn a_bmc_that_hangs_up_on_expand_is_read_without_it() {
    let rack = Rack::empty();
    let bmc = rack.node_with(1, with_expand(1));
    bmc.habit(|request, _| request.parameter("$expand").map(|_| Response::new(HANG_UP, "")));
    rack.log_in("");
    assert_eq!(dimms(&rack, "n1"), 4);
}

#[test]
fn a_dangling_member_is_left_out_and_its_siblings_are_read() {
    let rack = Rack::empty();
    let mut tree = Tree::of_node(1);
    tree.0.remove(&format!("{MEMORY}/2"));
    tree[SYSTEM]["Storage"] = link("/redfish/v1/Nowhere");
    let _bmc = rack.node_with(1, tree);
    rack.log_in("");
    assert_eq!(each(&rack.facts("n1"), "memory.module", "slot"), ["1", "3", "4"]);
}

#[test]
fn a_dangling_collection_deletes_nothing() {
    assert_nothing_is_deleted(404, |resource| resource["Members"].is_array());
}

#[test]
fn a_resource_that_answers_500_deletes_nothing() {
    assert_nothing_is_deleted(500, |_| true);
}

#[test]
fn a_collection_that_answers_501_deletes_nothing() {
    assert_nothing_is_deleted(501, |resource| resource["Members"].is_array());
}

#[test]
fn an_empty_list_of_systems_deletes_nothing() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    let before = rack.facts("n1")["features"].clone();
    bmc.with(|service| service.tree.list(ROOT, "Systems", []));
    assert_says(&failure(&rack.daemon, "bmc refresh"), "no machine");
    assert_eq!(rack.settled_states(), ["failing"]);
    assert_eq!(rack.facts("n1")["features"], before);
    assert_eq!(dimms(&rack, "n1"), 4);
}

#[test]
fn a_part_that_was_taken_out_goes_but_not_one_that_is_hidden_while_the_machine_is_off() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    bmc.with(|service| {
        service.tree[SYSTEM]["PowerState"] = json!("Off");
        for key in ["Memory", "Processors", "EthernetInterfaces"] {
            service.tree.list(SYSTEM, key, []);
        }
    });
    rack.daemon.cli("bmc refresh");
    let gpus = || each(&rack.facts("n1"), "accelerator.device", "kind").len();
    assert_eq!([dimms(&rack, "n1"), gpus()], [4, 1]);

    bmc.with(|service| {
        service.tree = Tree::of_node(1);
        for part in ["Memory/4", "Processors/3"] {
            service.tree[&format!("{SYSTEM}/{part}")]["Status"] = json!({"State": "Absent"});
        }
    });
    rack.daemon.cli("bmc refresh");
    assert_eq!([dimms(&rack, "n1"), gpus()], [3, 0]);
}
