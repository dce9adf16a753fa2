//! Groups over all the stored facts, and what one node's new facts cost then.

use std::process::Command;
use std::time::{Duration, Instant};

use rackboot_benchmark::report::{milliseconds, print_figure, print_head, with_commas};
use rackboot_benchmark::servers::rackboot::cli;
use rackboot_benchmark::waiting;
use rackboot_lab::{Daemon, Host, stdout_of};
use serde_json::{Value, json};

use crate::machine::Machine;
use crate::records::{self, Record};

const NEW_GROUP_TARGET_MS: f64 = 500.0;

pub struct Grouping {
    nodes: usize,
    times: Vec<(&'static str, Duration, Option<f64>)>,
    evaluations: u64,
}

fn evaluations(daemon: &Daemon) -> u64 {
    let mut curl = Command::new("curl");
    let metrics =
        stdout_of(curl.args(["-sf", "--unix-socket"]).arg(daemon.socket()).arg("http://rackboot/metrics"));
    let line = metrics.lines().find_map(|line| line.strip_prefix("rackboot_fact_evaluations_total"));
    line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).expect("the metric is there")
}

fn nfd_group() -> Value {
    let term = |feature: &str, key: &str, op: &str, value: &str| json!({"feature": feature, "matchExpressions": {key: {"op": op, "value": [value]}}});
    let mut dimms = term("memory.module", "serial", "InRegexp", "^S[0-9A-F]+$");
    dimms["count"] = json!({"op": "Lt", "value": ["16"]});
    let rule = json!({
        "matchFeatures": [term("pci.device", "class", "InRegexp", "^0[23]"), term("kernel.version", "major", "Ge", "6"), dimms],
        "matchAny": [
            {"matchFeatures": [term("storage.block", "rotational", "In", "1")]},
            {"matchFeatures": [{"feature": "cpu.cpuid", "matchName": {"op": "InRegexp", "value": ["^AMX"]}}]},
        ],
    });
    json!({"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureGroup", "metadata": {"name": "short"}, "spec": {"featureGroupRules": [rule]}})
}

fn size_of(daemon: &Daemon, group: &str) -> usize {
    daemon.json(&format!("group show {group}"))["count"].as_u64().expect("a group has a count") as usize
}

pub fn await_evaluation(daemon: &Daemon, probed: &[Machine]) {
    cli(daemon, "group set probed --select gpu.count=8");
    waiting::until("all facts are evaluated", Duration::from_millis(500), || {
        size_of(daemon, "probed") == probed.len()
    });
}

pub fn measure(daemon: &Daemon, load: &Host, probed: &[Machine], nodes: usize) -> Grouping {
    std::fs::write(daemon.path("group.json"), nfd_group().to_string()).expect("the group is written");
    let short = probed.iter().filter(|machine| machine.lacks_a_dimm()).count();
    let groups = [
        ("A new group by a label from facts, ms", "group set big --select gpu.count>=8", "big", probed.len()),
        (
            "By a count of PCI functions, ms",
            "group set eight --fact pci.device:vendor=10de,count>=8",
            "eight",
            probed.len(),
        ),
        ("From NFD's YAML, with five terms, ms", "apply group.json", "short", short),
    ];
    let mut times = Vec::new();
    for (title, line, group, expected) in groups {
        let began = Instant::now();
        cli(daemon, line);
        times.push((title, began.elapsed(), Some(NEW_GROUP_TARGET_MS)));
        assert_eq!(size_of(daemon, group), expected, "wrong size of group {group}");
    }
    for (title, line) in
        [("`group capacity`, ms", "group capacity"), ("`group export slurm`, ms", "group export slurm")]
    {
        let began = Instant::now();
        cli(daemon, line);
        times.push((title, began.elapsed(), None));
    }

    let (before, machine) = (evaluations(daemon), probed[probed.len() / 2]);
    let (record, began) = (Record::of(Machine { gpus: 7, ..machine }), Instant::now());
    load.enter(|| records::send_all(&[record]));
    waiting::until("the node has left its group", Duration::from_millis(20), || {
        size_of(daemon, "eight") == probed.len() - 1
    });
    times.push(("From one node's new facts until it has left its group, ms", began.elapsed(), None));
    let evaluations = evaluations(daemon) - before;
    load.enter(|| records::send_all(&[Record::of(machine)]));
    Grouping { nodes, times, evaluations }
}

impl Grouping {
    pub fn print(&self) {
        print_head(
            &format!("Groups over {} nodes with facts", with_commas(self.nodes as u64)),
            "Figure | Measured | Target",
        );
        self.times.iter().for_each(|(title, time, target)| print_figure(title, milliseconds(time), *target));
        print_figure("Nodes that were evaluated for that", self.evaluations as f64, Some(2.0));
    }
}
