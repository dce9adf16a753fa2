//! What comes of SMD's records: scopes, labels, names, BMCs and devices.

use dhcproto::v4::{DhcpOption, MessageType, OptionCode};
use serde_json::json;

use crate::common::{N1, reply_on};
use crate::fixture::*;

/// The address that DHCP offers a MAC, and the name in option 12.
fn offer(controller: &Controller, mac: [u8; 6]) -> (String, String) {
    let wanted = DhcpOption::ParameterRequestList(vec![OptionCode::Hostname]);
    let options = vec![DhcpOption::MessageType(MessageType::Discover), wanted];
    let offer = reply_on(controller.send_dhcp(mac, options)).expect("an offer");
    let Some(DhcpOption::Hostname(name)) = offer.opts().get(OptionCode::Hostname) else {
        panic!("{offer:?}")
    };
    (offer.yiaddr().to_string(), name.clone())
}

#[test]
fn a_node_has_labels_from_its_component_xname_groups_and_partition() {
    let site = Site::start(2);
    for (key, value) in [("SubRole", "Worker"), ("Arch", "X86"), ("Class", "River")] {
        site.set_field(1, key, value);
    }
    site.services().smd.components.get_mut(&xname_of(2)).unwrap().as_object_mut().unwrap().remove("Role");
    site.services().smd.add_to_group("gpu-a100", [xname_of(1)]);
    let partition = json!({"name": "p1.2", "members": {"ids": [xname_of(1)]}});
    site.services().administer("POST", "/hsm/v2/partitions", partition);
    let controller = Controller::follow(&site, "");

    let labels = json!({
        "xname": "x1000c0s1b0n0", "nid": "1", "role": "Compute", "subrole": "Worker", "arch": "X86", "class": "River",
        "partition": "p1.2", "cabinet": "x1000", "chassis": "x1000c0", "slot": "x1000c0s1", "bmc": "x1000c0s1b0",
        "group.compute": "true", "group.gpu-a100": "true",
    });
    assert_eq!(controller.node("nid0001")["labels"], labels);
    let sparse = controller.node("nid0002")["labels"].clone();
    assert!(
        ["role", "subrole", "arch", "class", "partition"].iter().all(|&key| sparse[key].is_null()),
        "{sparse}"
    );
    assert_eq!(controller.names("group.gpu-a100=true"), ["nid0001"]);

    site.services().administer("PUT", "/hsm/v2/groups/gpu-a100/members", json!({"ids": [xname_of(2)]}));
    controller.sync();
    assert_eq!(controller.names("group.gpu-a100=true"), ["nid0002"]);
}

#[test]
fn the_scope_is_a_group_a_partition_or_whole_parts_of_an_xname() {
    let site = Site::start(12);
    site.services().smd.add_to_group("rack", [2, 3].map(xname_of));
    let partition = json!({"name": "p1", "members": {"ids": [xname_of(3), xname_of(4)]}});
    site.services().administer("POST", "/hsm/v2/partitions", partition);
    site.add_component(json!({"ID": "x1000c0s3b0"}), "02:00:00:00:01:03", "192.0.2.113");
    site.add_component(json!({"ID": "x1000c0s5b0"}), "02:00:00:00:01:05", "192.0.2.115");

    let controller = Controller::follow(&site, "group = 'rack'");
    assert_eq!(controller.names("all"), ["nid0002", "nid0003"]);
    assert_eq!(controller.node("nid0003")["bmc"]["ip"], "192.0.2.113", "a BMC goes with its node");
    for (scope, names) in
        [("partition = 'p1'", &["nid0003", "nid0004"][..]), ("xname_prefix = 'x1000c0s1'", &["nid0001"])]
    {
        controller.reconfigure(scope);
        controller.sync();
        if !controller.sync_status()["held"].is_null() {
            controller.daemon.cli("sync approve");
        }
        assert_eq!(controller.names("all"), names, "{scope}");
    }
    controller.reconfigure("");
    controller.sync();
    assert_eq!(controller.names("all").len(), 12);
}

#[test]
fn a_scope_that_smd_lacks_is_named_and_removes_nothing() {
    let site = Site::start(2);
    site.services().smd.add_to_group("other", []);
    let controller = Controller::follow(&site, "group = 'compute'");
    let assert_is_missed = |name| {
        controller.try_to_sync();
        let troubles = || format!("{:?}", controller.troubles());
        wait_for("status names the scope", troubles, |troubles| troubles.contains(name));
        controller.assert_boots(&site.boot(&mac_of(1)));
        assert_eq!(controller.names("all").len(), 2);
    };
    site.services().smd.groups.remove("compute");
    assert_is_missed("compute");
    controller.reconfigure("partition = 'p7'");
    assert_is_missed("p7");
}

#[test]
fn dhcp_and_dns_give_the_same_names() {
    let site = Site::start(2);
    site.services().smd.components.get_mut(&xname_of(2)).unwrap().as_object_mut().unwrap().remove("NID");
    site.put_interface(&xname_of(1), &mac_of(1), &["2001:db8::11", &ip_of(1)]);
    let controller = Controller::follow(&site, "");
    assert_eq!(offer(&controller, [2, 0, 0, 0, 0, 0x12]), (ip_of(2), xname_of(2)));
    assert_eq!(controller.dig("+short nid0001.cluster.local AAAA"), "2001:db8::11");

    let id = controller.node("nid0001")["id"].clone();
    for (pattern, name) in [
        ("nid{04d}", "nid0001"),
        ("de{02d}", "de01"),
        ("n-{id}", "n-x1000c0s1b0n0"),
        ("{id}", "x1000c0s1b0n0"),
    ] {
        controller.reconfigure(&format!("name_pattern = '{pattern}'"));
        controller.sync();
        assert_eq!(offer(&controller, N1), (ip_of(1), name.into()));
        for known_as in [name, &xname_of(1)] {
            assert_eq!(controller.dig(&format!("+short {known_as}.cluster.local")), ip_of(1), "{known_as}");
        }
        assert_eq!(controller.dig("+short -x 192.0.2.11"), format!("{name}.cluster.local."));
        assert_eq!(controller.node(name)["id"], id, "it is the same node, with its timeline");
    }
    assert_eq!(controller.dig("+short nid0001.cluster.local"), "");
}

#[test]
fn the_interface_in_a_served_subnet_comes_first() {
    let site = Site::start(2);
    site.put_interface(&xname_of(1), "02:00:00:00:00:01", &["203.0.113.11"]);
    site.put_interface(&xname_of(1), "02:00:00:00:00:02", &[]);
    site.put_interface(&xname_of(2), &mac_of(2), &["203.0.113.12", &ip_of(2)]);
    let controller = Controller::follow(&site, "");

    let node = controller.node("nid0001");
    assert_eq!([&node["interfaces"][0]["mac"], &node["interfaces"][0]["ip"]], [&mac_of(1), &ip_of(1)]);
    assert!(items(&node["interfaces"]).iter().any(|interface| interface["ip"] == "203.0.113.11"), "{node:#}");
    assert_eq!(controller.lease([2, 0, 0, 0, 0, 0x12]).to_string(), ip_of(2));
    controller.wait_until_boots_match(&site, 1..=2);
}

#[test]
fn a_bmc_goes_with_its_first_node_and_a_switch_is_a_device() {
    let site = Site::start(1);
    site.add_component(json!({"ID": "x1000c0s1b0n1", "NID": 2}), &mac_of(2), &ip_of(2));
    site.add_component(json!({"ID": "x1000c0s1b0"}), "02:00:00:00:01:01", "192.0.2.111");
    site.add_component(json!({"ID": "x1000c0s9b0"}), "02:00:00:00:01:09", "192.0.2.119");
    site.add_component(json!({"ID": "x1000c0w1"}), "02:00:00:00:01:20", "192.0.2.120");
    let cabinet = json!({"Components": [{"ID": "x1000", "State": "On"}]});
    site.services().administer("POST", "/hsm/v2/State/Components", cabinet);
    let controller = Controller::follow(&site, "");

    assert_eq!(controller.names("all"), ["nid0001", "nid0002", "x1000c0s9b0", "x1000c0w1"]);
    assert_eq!(controller.node("nid0001")["bmc"]["ip"], "192.0.2.111");
    assert!(controller.node("nid0002")["bmc"].is_null());
    for (last, name, ip) in [
        (1, "x1000c0s1b0", "192.0.2.111"),
        (9, "x1000c0s9b0", "192.0.2.119"),
        (0x20, "x1000c0w1", "192.0.2.120"),
    ] {
        assert_eq!(offer(&controller, [2, 0, 0, 0, 1, last]), (ip.into(), name.into()));
        assert_eq!(controller.dig(&format!("+short {name}.cluster.local")), ip);
        assert_eq!(controller.boot_from(ip, "http://192.0.2.1"), None);
    }
    assert_eq!(controller.daemon.json("status")["nodes"], 2);
    controller.wait_until_untroubled();
}
