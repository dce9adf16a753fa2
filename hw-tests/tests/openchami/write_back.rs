//! What is written to SMD, and when nothing is.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::stand_in::Response;

const WRITING: &str = "write_back = true\npoll_seconds = 1";

/// Adds a node with the addresses, xname and NID of its number, and a BMC.
fn add_local_node(controller: &Controller, number: u8) {
    controller.daemon.cli(&format!(
        "node add local{number} --mac {} --ip {} --bmc-mac 02:00:00:00:01:{number:02x} --bmc-ip 192.0.2.{} \
        --label xname={} --label nid={number} --label group.compute=true --label group.fresh=true",
        mac_of(number),
        ip_of(number),
        110 + number,
        xname_of(number),
    ));
}

fn call_home(controller: &Controller, number: u8) {
    let (status, _) =
        controller.curl(&format!("--interface {} -X POST http://192.0.2.1/phone-home", ip_of(number)));
    assert!(status.starts_with('2'), "{status}");
}

/// Such as `POST /groups`.
fn writes(site: &Site) -> Vec<String> {
    let requests = site.services().requests("/").into_iter().filter(|request| !request.is_read());
    requests
        .map(|request| format!("{} {}", request.method, request.path.trim_start_matches("/hsm/v2")))
        .collect()
}

#[track_caller]
fn wait_for_state(site: &Site, number: u8, state: &str) {
    let look = || site.services().smd.components[&xname_of(number)]["State"].clone();
    wait_for(&format!("node {number} is {state}"), look, |seen| seen == state);
}

#[track_caller]
fn wait_until_added(site: &Site, number: u8) {
    let is_added = || site.services().smd.groups_of(&xname_of(number)) == ["compute", "fresh"];
    wait_for("the node is in its groups", || (is_added(), writes(site)), |(is_added, _)| *is_added);
}

#[test]
fn nothing_is_written_by_default() {
    let site = Site::start(1);
    let controller = Controller::follow(&site, "poll_seconds = 1");
    controller.assert_boots(&site.boot(&mac_of(1)));
    call_home(&controller, 1);
    add_local_node(&controller, 2);
    controller.sync();
    site.wait_for_poll();
    assert_eq!(writes(&site), [""; 0]);
}

#[test]
fn a_node_is_on_once_it_has_its_script_and_ready_once_it_calls_home() {
    let site = Site::start(2);
    site.services().tokens.are_required = true;
    let mut controller = Controller::prepare(&site, &format!("{WRITING}\ntoken_file = 'FOLDER/token'"));
    controller.write("token", site.services().tokens.issue_access());
    controller.daemon.launch();
    controller.sync();
    // SMD ignores a step from Ready back to On, unless it is forced.
    for _boot in 0..2 {
        controller.assert_boots(&site.boot(&mac_of(1)));
        wait_for_state(&site, 1, "On");
        call_home(&controller, 1);
        wait_for_state(&site, 1, "Ready");
    }
    assert_eq!(site.services().smd.components[&xname_of(2)]["State"], "Off");
    assert!(writes(&site).iter().all(|write| write.ends_with("StateData")), "{:?}", writes(&site));
}

#[test]
fn a_state_waits_out_an_outage_and_one_that_smd_refuses_blocks_no_other() {
    let site = Site::start(2);
    let controller = Controller::follow(&site, WRITING);
    site.services().break_route("/hsm/", 503, "");
    controller.boot(1);
    controller.boot(2);
    call_home(&controller, 2);
    controller.wait_for_trouble("OpenchamiReached", "Failing");
    let mut services = site.services();
    services.repair();
    services.intercept(|request| {
        let is_about_first = request.path.contains(&xname_of(1)) || request.body.contains(&xname_of(1));
        (!request.is_read() && is_about_first).then(|| Response::problem(500, "error decoding JSON"))
    });
    drop(services);
    wait_for_state(&site, 2, "Ready");
    controller.wait_for_trouble("WrittenBack", "WriteFailed");
    site.set_params([2], "later");
    controller.wait_until_boots_match(&site, [2]);
}

#[test]
fn a_local_node_is_added_in_the_safe_order_and_once() {
    let site = Site::start(1);
    let controller = Controller::follow(&site, WRITING);
    controller.daemon.cli("node add unlabelled --mac 02:00:00:00:00:99 --ip 192.0.2.99");
    add_local_node(&controller, 5);
    wait_until_added(&site, 5);

    let steps = [
        "POST /State/Components",
        "POST /Inventory/EthernetInterfaces",
        "POST /Inventory/RedfishEndpoints",
        "POST /groups",
    ];
    let order: Vec<_> =
        writes(&site).iter().map(|write| steps.iter().position(|step| write.starts_with(step))).collect();
    assert!(order.is_sorted() && order.iter().all(Option::is_some), "{:#?}", writes(&site));
    let smd = site.services().smd.clone();
    let node = &smd.components[&xname_of(5)];
    assert_eq!(json!([node["NID"], node["Role"]]), json!([5, "Compute"]));
    assert_eq!(
        [&ip_of(5), "192.0.2.115", "192.0.2.99"].map(|ip| smd.owner_of_address(ip)),
        [Some(&*xname_of(5)), Some("x1000c0s5b0"), None]
    );
    assert!(
        !site
            .services()
            .requests("/RedfishEndpoints")
            .iter()
            .any(|request| request.body.contains("ethernet_interfaces"))
    );
    site.set_params([5], "known-to-bss");
    assert!(site.boot(&mac_of(5)).is_some(), "BSS knows only a node that has an endpoint");

    // It comes back from SMD as the same node.
    controller.sync();
    site.wait_for_poll();
    site.services().log.clear();
    site.wait_for_poll();
    assert_eq!(writes(&site), [""; 0]);
    assert_eq!(controller.names("xname=x1000c0s5b0n0").len(), 1);
    controller.wait_until_untroubled();
    controller.wait_until_boots_match(&site, [5]);
}

#[test]
fn two_nodes_of_one_bmc_both_get_an_endpoint() {
    let site = Site::start(1);
    let controller = Controller::follow(&site, "");
    add_local_node(&controller, 5);
    let twin = format!("--mac {} --ip {} --label xname=x1000c0s5b0n1 --label nid=6", mac_of(6), ip_of(6));
    controller.daemon.cli(&format!("node add twin {twin}"));
    controller.reconfigure(WRITING);
    let endpoints = || site.services().smd.component_endpoints.keys().cloned().collect::<Vec<_>>();
    wait_for("both have one", endpoints, |nodes| nodes.len() == 3);
    assert_eq!(site.services().smd.components["x1000c0s5b0n1"]["NID"], 6);
}

#[test]
fn a_mac_or_an_address_that_smd_has_is_never_changed_or_given_twice() {
    let site = Site::start(1);
    site.add_component(json!({"ID": "x2000c0s0b0n0", "NID": 2000}), &mac_of(5), "203.0.113.5");
    site.add_component(json!({"ID": "x2000c0s1b0n0", "NID": 2001}), "02:00:00:00:20:01", &ip_of(6));
    site.add_component(json!({"ID": xname_of(7), "NID": 7}), &mac_of(7), "203.0.113.7");
    let before = site.services().smd.interfaces.clone();
    let controller = Controller::follow(&site, &format!("{WRITING}\ngroup = 'compute'"));
    (5..=8).for_each(|number| add_local_node(&controller, number));
    wait_until_added(&site, 8);
    controller.wait_for_trouble("WrittenBack", "WriteFailed");
    site.wait_for_poll();

    let after = site.services().smd.interfaces.clone();
    assert!(before.iter().all(|(id, interface)| after[id] == *interface), "{after:#?}");
    let holders = after.values().filter(|interface| interface["IPAddresses"][0]["IPAddress"] == ip_of(6));
    assert_eq!(
        holders.map(|interface| &interface["ComponentID"]).collect::<Vec<&Value>>(),
        ["x2000c0s1b0n0"]
    );
    assert!(writes(&site).iter().all(|write| write.starts_with("POST")), "{:?}", writes(&site));
}

#[test]
fn a_node_whose_writes_fail_blocks_no_other_and_is_finished_later() {
    let site = Site::start(1);
    let mut controller = Controller::follow(&site, WRITING);
    site.services().intercept(|request| {
        let is_its_endpoint =
            request.path.ends_with("/RedfishEndpoints") && request.body.contains("x1000c0s5b0");
        is_its_endpoint.then(|| Response::problem(500, "error decoding JSON"))
    });
    (5..=6).for_each(|number| add_local_node(&controller, number));
    wait_until_added(&site, 6);
    assert_says(&controller.wait_for_trouble("WrittenBack", "WriteFailed"), "500");
    site.wait_for_poll();

    controller.crash_and_restart();
    site.services().repair();
    wait_until_added(&site, 5);
    let has_endpoint = || site.services().smd.redfish_endpoints.contains_key("x1000c0s5b0");
    wait_for("the node has its endpoint", has_endpoint, |&has| has);
    controller.wait_until_untroubled();
}
