//! Dirty records, failed calls, and lists that come back empty.

use serde_json::{Value, json};

use crate::fixture::*;

const COMPONENTS: &str = "/State/Components";
const INTERFACES: &str = "/Inventory/EthernetInterfaces";

/// All that the daemon holds of the nodes.
fn held_nodes(controller: &Controller) -> Vec<Value> {
    let fields = |node: &Value| json!([node["name"], node["interfaces"], node["labels"], node["next_boot"]]);
    items(&controller.daemon.json("node list")).iter().map(fields).collect()
}

#[test]
fn dirty_records_are_set_aside_one_by_one_and_listed() {
    let site = Site::start(8);
    site.put_interface(&xname_of(2), &mac_of(2), &["not-an-ip"]);
    site.put_interface(&xname_of(4), &mac_of(4), &[&ip_of(3)]);
    site.set_field(6, "NID", 5);
    site.services().smd.interfaces.retain(|_, interface| interface["ComponentID"] != xname_of(7));
    site.put_interface("", "02:00:00:00:00:ee", &["192.0.2.200"]);
    site.put_interface("x9c0s0b0n0", "02:00:00:00:00:ef", &["192.0.2.201"]);
    let controller = Controller::follow(&site, "");

    controller.wait_for_trouble("RecordsAccepted", "SetAside");
    let listed = controller.daemon.cli("sync status");
    for words in ["not-an-ip", &ip_of(3), "02:00:00:00:00:ee", "02:00:00:00:00:ef"] {
        assert_says(&listed, words);
    }
    let set_aside = controller.sync_status()["set_aside"].to_string();
    assert_says(&set_aside, "NID");
    assert!(set_aside.contains(&xname_of(7)) || set_aside.contains("nid0007"), "{set_aside}");
    controller.wait_until_boots_match(&site, [1, 8]);

    // Which of two rivals is served does not hang on the order of the lists.
    let first = held_nodes(&controller);
    for _ in 0..4 {
        controller.sync();
        assert_eq!(held_nodes(&controller), first);
    }

    (2..=7).for_each(|number| site.add_node(number));
    site.set_field(6, "NID", 6);
    site.services().smd.interfaces.retain(|id, _| !id.starts_with("0200000000e"));
    controller.sync();
    controller.wait_until_untroubled();
    controller.wait_until_boots_match(&site, 2..=7);
}

#[test]
fn a_node_that_turns_dirty_keeps_its_last_good_version_and_harms_no_other() {
    let site = Site::start(7);
    let mut controller = Controller::follow(&site, "");
    let boots = |controller: &Controller| (1..=6).map(|number| controller.boot(number)).collect::<Vec<_>>();
    let first = boots(&controller);
    site.put_interface(&xname_of(1), &mac_of(1), &["192.0.2.999"]);
    site.put_interface(&xname_of(2), &mac_of(2), &[&ip_of(3)]);
    site.set_field(4, "NID", 5);
    site.services().smd.interfaces.retain(|_, interface| interface["ComponentID"] != xname_of(6));
    site.set_params([7], "later");
    controller.sync();

    assert_eq!(boots(&controller), first);
    controller.wait_until_boots_match(&site, [7]);
    let sync = controller.sync_status();
    let nodes = items(&sync["set_aside"]).iter().filter(|record| record["kind"] == "node");
    assert_eq!(nodes.map(|node| &node["has_earlier"]).collect::<Vec<_>>(), [true; 4], "{sync:#}");
    controller.server.cut("up0");
    controller.crash_and_restart();
    assert_eq!(boots(&controller), first);
    assert!(controller.document(1, "meta-data").is_some());
}

#[test]
fn one_record_of_the_wrong_shape_does_not_fail_the_poll() {
    let site = Site::start(4);
    let controller = Controller::follow(&site, "");
    site.services().smd.interfaces.get_mut("020000000012").unwrap()["IPAddresses"] = Value::Null;
    site.services().smd.interfaces.get_mut("020000000013").unwrap()["MACAddress"] = "zz".into();
    site.set_field(4, "NID", -1);
    site.set_field(4, "Unheard", json!({"of": []}));
    site.set_params([1], "later");
    controller.sync();
    controller.wait_until_boots_match(&site, [1]);
    assert_eq!(controller.names("all").len(), 4);
}

#[test]
fn if_one_call_fails_the_whole_poll_changes_nothing() {
    let site = Site::start(3);
    let controller = Controller::follow(&site, "");
    let (nodes, boot) = (held_nodes(&controller), site.boot(&mac_of(1)));
    site.services().break_route("/hsm/", 503, "");
    site.remove_node(3);
    site.set_params([1], "later");
    for route in [COMPONENTS, INTERFACES, "/groups", "/partitions", "/boot/v1/"] {
        for (status, body, reason) in
            [(500, "[]", "Failing"), (200, "<html>", "Garbled"), (200, "[{\"ID\":", "Garbled")]
        {
            let mut services = site.services();
            services.repair();
            services.break_route(route, status, body);
            drop(services);
            controller.daemon.refusal("sync now");
            controller.wait_for_trouble("OpenchamiReached", reason);
            assert_eq!(held_nodes(&controller), nodes, "{route} gave {status} {body}");
        }
    }
    controller.assert_boots(&boot);
    site.services().repair();
    controller.sync();
    assert_eq!(controller.names("all"), ["nid0001", "nid0002"]);
    controller.wait_until_untroubled();
}

#[test]
fn a_route_that_is_gone_from_the_gateway_deletes_nothing() {
    let site = Site::start(2);
    let controller = Controller::follow(&site, "");
    let nodes = held_nodes(&controller);
    for (route, status) in [(INTERFACES, 404), ("/groups", 404), ("/boot/v1/", 404), ("/groups", 401)] {
        site.services().break_route(route, status, "");
        controller.try_to_sync();
        assert_eq!(held_nodes(&controller), nodes, "{route} gave {status}");
        assert!(!controller.troubles().is_empty(), "{route} gave {status}");
        site.services().repair();
    }
}

#[test]
fn a_list_that_comes_back_empty_or_null_is_held_until_its_entries_are_back() {
    let site = Site::start(3);
    let partition = json!({"name": "p1", "members": {"ids": [xname_of(1)]}});
    site.services().administer("POST", "/hsm/v2/partitions", partition);
    let mut controller = Controller::follow(&site, "");
    let nodes = held_nodes(&controller);
    for (route, body) in [
        (COMPONENTS, r#"{"Components":[]}"#),
        (COMPONENTS, r#"{"Components":null}"#),
        (INTERFACES, "[]"),
        (INTERFACES, "null"),
        ("/groups", "[]"),
        ("/partitions", "null"),
        ("/bootparameters", "null"),
    ] {
        site.services().break_route(route, 200, body);
        controller.try_to_sync();
        assert!(!controller.sync_status()["held"].is_null(), "{route} gave {body}");
        controller.crash_and_restart();
        controller.try_to_sync();
        assert_eq!(held_nodes(&controller), nodes, "{route} gave {body}");
        controller.assert_boots(&site.boot(&mac_of(1)));
        assert!(controller.document(1, "compute.yaml").is_some(), "{route} gave {body}");
        assert!(controller.troubles().iter().any(|trouble| trouble["type"] == "IntentCurrent"));

        site.services().repair();
        controller.sync();
        controller.wait_until_untroubled();
    }
}

#[test]
fn a_list_that_is_really_empty_can_be_approved() {
    let site = Site::start(2);
    let controller = Controller::follow(&site, "");
    site.services().smd.groups.clear();
    controller.sync();
    assert_eq!(controller.node("nid0001")["labels"]["group.compute"], "true");
    controller.daemon.cli("sync approve");
    controller.sync();
    assert!(controller.node("nid0001")["labels"]["group.compute"].is_null());
    controller.wait_until_untroubled();
}

#[test]
fn a_mass_removal_is_held_and_can_be_approved_offline() {
    let site = Site::start(20);
    let mut controller = Controller::follow(&site, "");
    let last = site.boot(&mac_of(19));
    site.remove_node(20);
    controller.sync();
    assert_eq!((controller.names("all").len(), controller.document(20, "meta-data")), (19, None));

    (10..=19).for_each(|number| site.remove_node(number));
    controller.sync();
    controller.wait_for_trouble("IntentCurrent", "MassRemoval");
    drop(site);
    controller.crash_and_restart();
    assert_eq!(controller.boot(19), last);
    assert_says(&controller.document(19, "meta-data").unwrap(), "de0019");
    assert_eq!(items(&controller.daemon.json("sync held")["effect"]["removed_nodes"]).len(), 10);
    controller.daemon.cli("sync approve");
    assert_eq!(controller.names("all").len(), 9);
    assert!(controller.boot(1).is_some());
}
