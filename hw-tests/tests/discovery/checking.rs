//! `discover check` and `node diff`.

use crate::floor::*;
use crate::machine::Machine;

#[test]
fn check_lists_what_is_missing_miscabled_and_extra_until_it_is_put_right() {
    let floor = Floor::with_pool();
    floor.daemon.cli("node declare n[1-4] --switch-port sw1:[1-4] --ip 192.0.2.11");
    let in_port = |machine: u16, port: u16| Machine::server(machine).at(&format!("sw1:{port}"));
    for number in 1..=3 {
        floor.ask(&in_port(number, number));
        floor.wait_until_enrolled(&format!("n{number}"), &Machine::server(number));
    }
    let (extra, laptop) = (in_port(9, 9), Machine::device(10).at("sw1:10"));
    for machine in [&in_port(2, 3), &in_port(3, 2), &extra, &laptop] {
        floor.power_on(machine);
    }
    assert_eq!(
        floor.findings(),
        [
            "missing n4 it has not been seen in sw1:4",
            "miscabled n2 it is in sw1:3, not in sw1:2",
            "miscabled n3 it is in sw1:2, not in sw1:3",
            &format!("extra {} an unknown server in sw1:9", extra.id()),
        ]
    );
    assert_says(&floor.daemon.refusal("discover check"), "4 differences");

    [in_port(2, 2), in_port(3, 3), in_port(9, 4)].iter().for_each(|machine| floor.ask(machine));
    floor.wait_until_enrolled("n4", &extra);
    assert_says(&floor.daemon.cli("discover check"), "as expected");
}

#[test]
fn diff_shows_a_missing_dimm_and_an_older_bios_but_not_what_is_unknown() {
    let floor = Floor::with_probe();
    let mut machines: Vec<Machine> = (1..=8).map(Machine::server).collect();
    machines[1].slots[2].1 = false;
    machines[3].dmi.push(("bios_version", "1.7.0".into()));
    machines[4].slots.clear();
    machines[4].dmi.retain(|(file, _)| *file != "bios_version");
    machines[6].dmi.extend([("product_name", "Tower2".into()), ("bios_version", "9.0".into())]);
    machines[..7].iter().for_each(|machine| floor.report(machine));
    floor.power_on(&machines[7]);
    floor.daemon.cli("discover approve --all --name n[1-8]");

    let diff = floor.daemon.cli("node diff");
    let lines: Vec<String> = diff.lines().map(squeezed).collect();
    let expected = [
        "alike n[1,3,5-6]",
        "n2 differs:",
        "memory 96 GiB (most have 128 GiB)",
        "DIMMs 3 x 32 GiB, with none in A3 (most have 4 x 32 GiB)",
        "n4 differs:",
        "BIOS 1.7.0 (most have 1.8.2)",
    ];
    assert!(lines[0] == "Acme Sled9: 6 nodes" && lines.windows(6).any(|part| part == expected), "{diff}");
    assert_says(&diff, "Acme Tower2: 1 node");
    assert_eq!(diff.matches("differ").count(), 2, "{diff}");
    assert_eq!(floor.daemon.json("node diff")["without_facts"], "n8");
    assert!(!floor.daemon.cli("node diff n1,n3").contains("differ"));
}

#[test]
fn a_node_is_not_miscabled_because_lldp_and_option_82_name_its_port_differently() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1).at("001c73aabbcc:1/7"));
    floor.report_live(&machine, Some("leaf1:ethernet7"), None);
    floor.daemon.cli("discover approve SN-1 --name n1");
    assert_eq!(floor.node("n1")["switch_port"], "leaf1:ethernet7");
    assert_eq!(floor.findings(), [""; 0]);
    // The running node sends its facts, and does not listen for LLDP.
    floor.report(&machine);
    assert_eq!(floor.findings(), [""; 0]);
}
