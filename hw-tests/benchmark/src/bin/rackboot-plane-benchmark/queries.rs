//! An administrator's commands: each is timed, and then what it printed is checked.

use rackboot_benchmark::servers::plane::PlaneServer;
use rackboot_benchmark::site::Node;
use rackboot_benchmark::steps::Steps;
use serde_json::Value;

use crate::inventory::Rack;
use crate::simulated::timeline_of;

fn parse(printed: &str) -> Value {
    serde_json::from_str(printed).expect("the CLI prints JSON")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("a JSON array")
}

/// Whether the plane has heard from each rack's controller that it serves the latest generation.
pub fn are_all_current(plane: &PlaneServer, racks: usize) -> bool {
    is_each_current(&parse(&plane.cli("domain list --json")), racks)
}

fn is_each_current(domains: &Value, racks: usize) -> bool {
    assert_eq!(items(domains).len(), racks, "wrong number of domains");
    items(domains).iter().all(|domain| domain["controllers"][0]["state"] == "current")
}

/// The last of `racks` must have a simulated controller.
pub fn time_all(steps: &mut Steps, plane: &PlaneServer, racks: &[Rack]) {
    let mut timed =
        |title: &str, line: &str| parse(&steps.take(title, || plane.cli(&format!("{line} --json"))));
    let nodes: usize = racks.iter().map(Rack::size).sum();
    let rack = racks.last().expect("a rack");

    let domains = timed("`domain list`", "domain list");
    assert!(is_each_current(&domains, racks.len()), "a controller is not current");

    let status = timed("`status`", "status");
    assert!(status["nodes"] == nodes && status["nodes_bootable"] == nodes, "wrong status: {status}");

    let listed = timed("`node list`", "node list");
    assert_eq!(items(&listed).len(), nodes, "wrong number of nodes");
    check_listing(&items(&listed)[nodes - rack.size()..], rack);

    let listed = timed("`node list` of one rack", &format!("node list rack={}", rack.name));
    check_listing(items(&listed), rack);

    let node = Node(rack.numbers.start);
    let why = timed("`why`", &format!("why {}", node.name()));
    assert_eq!(items(&why["events"]), timeline_of(node), "wrong timeline");
}

fn check_listing(listed: &[Value], rack: &Rack) {
    assert_eq!(listed.len(), rack.size(), "wrong number of nodes in {}", rack.name);
    for (view, node) in listed.iter().zip(rack.nodes()) {
        assert_eq!(view["name"], node.name(), "wrong node");
        assert_eq!(
            Some(&view["last_event"]),
            timeline_of(node).last(),
            "wrong last event of {}",
            node.name()
        );
    }
}
