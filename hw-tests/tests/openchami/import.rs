//! `node import` of the files of `ochami discover static`, with no upstream.

use serde_json::{Value, json};

use crate::common::{NETWORK, Rack};
use crate::fixture::{assert_says, items};

/// Unquoted, a MAC of only decimal digits is a number in base 60 to YAML 1.1.
const CURRENT: &str = "\
bmcs:
- {xname: x1000c0s1b0, name: bmc1, mac: 12:00:00:00:01:01, ip: 192.0.2.111}
- xname: x1000c0s2b0
  mac: \"12:00:00:00:01:02\"
  ip: 192.0.2.112
  fqdn: bmc2.cluster.local
nodes:
- name: node1
  nid: 1
  xname: x1000c0s1b0n0
  bmc: bmc1
  groups: [compute, gpu]
  interfaces:
  - mac_addr: 12:00:00:00:00:11
    ip_addrs: [{name: internal, ip_addr: 192.0.2.11}]
  - mac_addr: 12:00:00:00:02:11
    ip_addrs: [{name: fast, ip_addr: 203.0.113.11}]
- name: node2
  nid: 2
  xname: x1000c0s2b0n0
  groups: [compute]
  interfaces:
  - mac_addr: 12:00:00:00:00:12
    ip_addrs: [{name: internal, ip_addr: 192.0.2.12}]
";

const OLDER: &str = "\
# The form of the first tutorial.
nodes:
- name: node1
  nid: 1
  xname: x1000c0s1b0n0
  bmc_mac: 12:00:00:00:01:01
  bmc_ip: 192.0.2.111
  groups: [compute, gpu]
  interfaces:
  - mac_addr: 12:00:00:00:00:11
    ip_addrs: [{network: internal, ip_addr: 192.0.2.11}]
  - mac_addr: 12:00:00:00:02:11
    ip_addrs: [{name: fast, ip_addr: 203.0.113.11}]
- name: node2
  nid: 2
  xname: x1000c0s2b0n0
  bmc_mac: 12:00:00:00:01:02
  bmc_ip: 192.0.2.112
  bmc_fqdn: bmc2.cluster.local
  group: compute
  interfaces:
  - mac_addr: 12:00:00:00:00:12
    ip_addrs: [{name: internal, ip_addr: 192.0.2.12}]
";

fn current_as_json() -> String {
    let interface = |mac, name, ip| json!({"mac_addr": mac, "ip_addrs": [{"name": name, "ip_addr": ip}]});
    let file = json!({
        "bmcs": [
            {"xname": "x1000c0s1b0", "mac": "12:00:00:00:01:01", "ip": "192.0.2.111"},
            {"xname": "x1000c0s2b0", "mac": "12:00:00:00:01:02", "ip": "192.0.2.112"},
        ],
        "nodes": [
            {
                "name": "node1", "nid": 1, "xname": "x1000c0s1b0n0", "bmc": "x1000c0s1b0", "groups": ["compute", "gpu"],
                "interfaces": [
                    interface("12:00:00:00:00:11", "internal", "192.0.2.11"),
                    interface("12:00:00:00:02:11", "fast", "203.0.113.11"),
                ],
            },
            {
                "name": "node2", "nid": 2, "xname": "x1000c0s2b0n0", "groups": ["compute"],
                "interfaces": [interface("12:00:00:00:00:12", "internal", "192.0.2.12")],
            },
        ],
    });
    file.to_string()
}

fn empty_rack() -> Rack {
    let mut rack = Rack::prepare(NETWORK);
    rack.daemon.launch();
    rack
}

fn summary(node: &Value) -> Value {
    let interfaces: Value =
        items(&node["interfaces"]).iter().map(|each| json!([each["mac"], each["ip"]])).collect();
    let labels = ["xname", "nid", "group.compute", "group.gpu"].map(|key| &node["labels"][key]);
    json!([node["name"], labels, interfaces, node["bmc"]["mac"], node["bmc"]["ip"]])
}

#[test]
fn every_form_gives_the_same_nodes() {
    let expected = json!([
        [
            "node1",
            ["x1000c0s1b0n0", "1", "true", "true"],
            [["12:00:00:00:00:11", "192.0.2.11"], ["12:00:00:00:02:11", "203.0.113.11"]],
            "12:00:00:00:01:01",
            "192.0.2.111",
        ],
        [
            "node2",
            ["x1000c0s2b0n0", "2", "true", null],
            [["12:00:00:00:00:12", "192.0.2.12"]],
            "12:00:00:00:01:02",
            "192.0.2.112",
        ],
    ]);
    let rack = empty_rack();
    for (name, content) in [
        ("current.yaml", CURRENT.into()),
        ("older.yml", OLDER.into()),
        ("windows.yaml", format!("\u{feff}---\n{CURRENT}").replace('\n', "\r\n")),
        ("current.json", current_as_json()),
        ("marked.json", format!("\u{feff}{}", current_as_json())),
        ("nodes", OLDER.into()),
    ] {
        rack.write(name, content);
        for _again in 0..2 {
            rack.daemon.cli(&format!("node import {name}"));
            assert_eq!(
                items(&rack.daemon.json("node list")).iter().map(summary).collect::<Value>(),
                expected,
                "{name}"
            );
        }
        assert_eq!(rack.dig("+short x1000c0s2b0n0"), "192.0.2.12");
        rack.daemon.cli("node remove node1,node2");
    }
}

#[test]
fn a_file_with_a_mistake_changes_nothing_and_the_mistake_is_named() {
    let rack = empty_rack();
    for (right, wrong, named) in [
        ("ip_addr: 192.0.2.12", "ip_addr: 192.0.2.999", "192.0.2.999"),
        ("ip_addr: 192.0.2.12", "ip_addr: 192.0.2.11", "192.0.2.11"),
        ("12:00:00:00:00:12", "12:00:00", "12:00:00"),
        ("bmc: bmc1", "bmc: bmc7", "bmc7"),
        ("xname: x1000c0s2b0n0", "xname: rack2", "rack2"),
        ("groups: [compute]", "groups: [compute", "line"),
    ] {
        rack.write("nodes.yaml", CURRENT.replace(right, wrong));
        assert_says(&rack.daemon.refusal("node import nodes.yaml"), named);
        assert_eq!(rack.daemon.json("status")["nodes"], 0, "{wrong}");
    }
}
