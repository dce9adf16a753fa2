//! What other tools get, and what `apply` reads back.

use serde_json::{Value, json};

use crate::common::Rack;
use crate::nodes::*;

#[test]
fn each_format_has_the_nodes_and_their_groups() {
    let rack = Rack::of_nodes(4);
    rack.daemon.cli("group set big-gpu --select gpu.count>=8");
    rack.daemon.cli("group set acme --fact system.dmiid:sys_vendor=Acme");
    [(1, 8), (2, 8), (3, 0)].into_iter().for_each(|(number, count)| rack.report_gpus(number, count));
    let export = |arguments: &str| rack.daemon.cli(&format!("group export {arguments}"));
    let json = |arguments: &str| serde_json::from_str::<Value>(&export(arguments)).unwrap();

    assert_eq!([export("ranges"), export("ranges @acme,!@big-gpu")], ["n[1-4]\n", "n3\n"]);
    let shape = "Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=124518";
    let mut lines: Vec<_> = export("slurm").lines().map(String::from).collect();
    lines.sort();
    let expected = [
        format!("NodeName=n3 {shape} Features=acme"),
        "NodeName=n4".into(),
        format!("NodeName=n[1-2] {shape} Gres=gpu:8 Features=acme,big-gpu"),
    ];
    assert_eq!(lines, expected);
    let inventory = json!({"all": {
        "hosts": {"n2": {"ansible_host": "192.0.2.12"}, "n3": {"ansible_host": "192.0.2.13"}},
        "children": {"acme": {"hosts": {"n2": {}, "n3": {}}}, "big_gpu": {"hosts": {"n2": {}}}},
    }});
    assert_eq!(json("ansible n[2-3]"), inventory);
    let target =
        json!({"targets": ["192.0.2.11:9100"], "labels": {"node": "n1", "groups": ",acme,big-gpu,"}});
    assert_eq!(json("prometheus n1"), json!([target]));
    assert_eq!(json("prometheus n4 --port 9400")[0]["targets"], json!(["192.0.2.14:9400"]));
    assert_eq!(json("prometheus gpu.count=3"), json!([]));
}

/// YAML would read several of these values as something other than text, if they lost their quotes.
const OBJECTS: &str = r#"
groups:
  - {name: outer, select: "@inner,!n2"}
  - name: inner
    rules:
      - name: "no"
        vars: {seen: "true"}
        matchAny:
          - matchFeatures:
              - {feature: site.rack, matchExpressions: {row: {op: In, value: ["010", "1e3", "null", "~", ""]}}}
              - {feature: site.rack, matchExpressions: {bios: {op: Ge, value: ["1.10"], type: version}, any: {op: ""}}}
              - {feature: site.card, count: {op: Ge, value: ["2"]}, negate: true}
              - {feature: site.flag, matchName: {op: InRegexp, value: ['^w\w+: #$|wet']}}
feature_rules:
  - {name: rows, rules: [{labels: {row: "@site.rack.row"}}]}
node_features:
  - name: extra
    node: n1
    labels: {cooled: "yes"}
    features:
      flags: {site.flag: {elements: {wet: {}}}}
      attributes: {site.rack: {elements: {row: "010", bios: "1.10"}}}
      instances: {site.card: {elements: [{attributes: {class: "0302"}}]}, site.none: {elements: []}}
device_profiles:
  - {name: hgx, devices: [{kind: gpu, count: 8, model: "100"}, {kind: nvme, count: 2}]}
"#;

#[test]
fn what_export_writes_gives_another_daemon_the_same_groups() {
    let first = Rack::of_nodes(2);
    first.daemon.cli(&applying(&first.daemon, OBJECTS));
    first.daemon.cli("profile remove linux");
    for form in ["export", "export --json"] {
        let (second, written) = (Rack::empty(), first.daemon.cli(form));
        second.daemon.cli(&applying(&second.daemon, &written));
        assert_eq!(second.daemon.cli(form), written);
        assert_eq!(members(&second.daemon, "@outer"), "n1");
        assert_eq!(derived_labels(&second.daemon, "n1"), json!({"cooled": "yes", "row": "010"}));
    }
}
