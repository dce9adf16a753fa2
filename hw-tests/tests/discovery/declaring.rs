//! Nodes that are declared ahead, and enrolled on sight.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::approving::{assert_named_by_position, eighty_machines, shuffled};
use crate::floor::*;
use crate::machine::Machine;

#[test]
fn eighty_declared_nodes_get_the_same_machines_in_any_order_of_power_on() {
    let machines = eighty_machines();
    for (seed, floor) in [(1, Floor::with_pool()), (2, Floor::start(""))] {
        floor.daemon.cli("node declare n[01-80] --switch-port sw[1-2]:ethernet[1-40] --ip 192.0.2.11");
        shuffled(&machines, seed).iter().for_each(|machine| floor.ask(machine));
        let waiting =
            || items(&floor.daemon.json("node list")).iter().filter(|node| node["mac"].is_null()).count();
        wait_for("all are enrolled", waiting, |&count| count == 0);
        assert_named_by_position(&floor, &machines);
        floor.wait_for_event("n80", &format!("enrolled {}", machines[79].id()));
    }
}

#[test]
fn with_the_probe_on_enrolment_waits_for_the_report() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1).at("sw1:1"));
    let kernel = floor.add_profile();
    floor.daemon.cli("node declare n1 --switch-port sw1:1 --ip 192.0.2.11");
    assert_says(&floor.script(&machine), "/probe/vmlinuz");
    floor.settle();
    assert_says(&floor.row(&machine), "probing as n1");

    floor.report(&machine);
    floor.wait_until_enrolled("n1", &machine);
    assert_says(&floor.script(&machine), "host=n1");
    assert!(floor.as_machine(&machine, || floor.get("profiles/linux/1/kernel")) == kernel);
}

#[test]
fn a_node_is_enrolled_by_serial_whether_it_is_declared_before_or_after() {
    let floor = Floor::with_probe();
    let [first, second] = [1, 2].map(Machine::server);
    floor.daemon.cli("node add n1 --serial sn-1 --ip 192.0.2.11");
    floor.report(&second);
    floor.report(&first);
    floor.wait_until_enrolled("n1", &first);
    floor.daemon.cli("node declare n2 --serial SN-2 --ip 192.0.2.12");
    floor.wait_until_enrolled("n2", &second);
}

#[test]
fn nodes_from_csv_are_enrolled_and_a_second_import_keeps_their_macs() {
    let floor = Floor::with_probe();
    floor.write(
        "rack.csv",
        "name,ip,switch_port,serial,bmc_ip,bmc_switch_port,rack\n\
         n1,192.0.2.11,SW1:Ethernet1,,192.0.2.51,mgmt1:1,r1\nn2,192.0.2.12,,SN-2,,,r1\n",
    );
    floor.daemon.cli("node import rack.csv");
    let (first, second, bmc) =
        (Machine::server(1).at("sw1:ethernet1"), Machine::server(2), Machine::bmc(3).at("mgmt1:1"));
    floor.ask(&bmc);
    floor.report(&second);
    floor.report(&first);
    floor.wait_until_enrolled("n1", &first);
    floor.wait_until_enrolled("n2", &second);
    assert_eq!(floor.node("n1")["labels"], json!({"rack": "r1"}));

    floor.daemon.cli("node import rack.csv");
    let node = floor.node("n1");
    assert_eq!(json!([node["mac"], node["bmc"]["mac"]]), json!([first.id(), bmc.id()]));
}

#[test]
fn a_serial_decides_before_a_port() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(2).at("sw1:1"));
    floor.daemon.cli("node add n1 --switch-port sw1:1 --ip 192.0.2.11");
    floor.daemon.cli("node add n2 --serial SN-2 --ip 192.0.2.12");
    floor.report(&machine);
    floor.wait_until_enrolled("n2", &machine);
    assert!(floor.node("n1")["mac"].is_null());
}

#[test]
fn the_wrong_serial_in_the_right_port_is_left_to_the_operator() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(2).at("sw1:1"));
    floor.daemon.cli("node add n1 --switch-port sw1:1 --serial SN-1 --ip 192.0.2.11");
    floor.report(&machine);
    floor.settle();
    assert_says(&floor.row(&machine), "may be n1");
    assert_says(&floor.findings().join("\n"), "its serial number is not SN-1");
    floor.daemon.refusal("discover approve --all");
    assert_says(&floor.daemon.refusal("discover approve SN-2"), "--as n1");

    floor.daemon.cli("discover approve SN-2 --as n1");
    assert_eq!(floor.offer(&machine).to_string(), "192.0.2.11");
    assert_eq!(floor.findings(), [""; 0]);
}

#[test]
fn while_two_machines_fit_one_node_neither_is_enrolled() {
    let floor = Floor::with_probe();
    let by_port = [1, 2].map(|number| Machine::server(number).at("sw1:1"));
    let by_serial = [3, 4].map(|number| Machine::server(number).with_serial("TWIN7"));
    by_port.iter().chain(&by_serial).for_each(|machine| floor.report(machine));
    floor.daemon.cli("node add n1 --switch-port sw1:1 --ip 192.0.2.11");
    floor.daemon.cli("node add n2 --serial TWIN7 --ip 192.0.2.12");
    floor.settle();
    by_port.iter().for_each(|machine| assert_says(&floor.row(machine), "may be n1"));
    by_serial.iter().for_each(|machine| assert_says(&floor.row(machine), "may be n2"));

    floor.daemon.cli("discover forget SN-1");
    floor.wait_until_enrolled("n1", &by_port[1]);
}

#[test]
fn twins_with_one_serial_are_told_apart_by_their_ports_in_either_order() {
    let twins =
        [1, 2].map(|number| Machine::server(number).with_serial("TWIN7").at(&format!("sw1:{number}")));
    for order in [[0, 1], [1, 0]] {
        let floor = Floor::with_probe();
        floor.daemon.cli("node declare n[1-2] --switch-port sw1:[1-2] --ip 192.0.2.11");
        for position in order {
            floor.report(&twins[position]);
            floor.wait_until_enrolled(["n1", "n2"][position], &twins[position]);
        }
        assert_eq!(floor.findings(), [""; 0]);
    }
}

#[test]
fn a_bmc_that_is_enrolled_by_its_port_gets_its_address_and_is_unapproved() {
    let floor = Floor::start("");
    floor.daemon.cli(
        "node declare n1 --switch-port sw1:1 --ip 192.0.2.11 --bmc-switch-port mgmt1:1 --bmc-ip 192.0.2.51",
    );
    floor.daemon.cli("node declare n[2-3] --switch-port sw1:[2-3] --ip 192.0.2.12 --bmc-ip 192.0.2.52");
    let (silent, in_own_port, beside_host) =
        (Machine::device(3).at("sw1:3"), Machine::device(1).at("mgmt1:1"), Machine::bmc(2).at("sw1:2"));
    [&silent, &in_own_port, &beside_host].into_iter().for_each(|bmc| floor.ask(bmc));
    for (name, bmc, ip) in [("n1", &in_own_port, "192.0.2.51"), ("n2", &beside_host, "192.0.2.52")] {
        let node =
            wait_for("the BMC is enrolled", || floor.node(name), |node| node["bmc"]["mac"] == bmc.id());
        assert!(node["mac"].is_null(), "{node}");
        assert_eq!(floor.offer(bmc).to_string(), ip);
        assert_eq!(floor.daemon.json(&format!("bmc list {name}"))[0]["state"], "unapproved");
    }
    assert_eq!(floor.wait_for_unknown(1)[0]["id"], silent.id());

    floor.daemon.cli("bmc approve n1");
    let bmcs = floor.daemon.json("bmc list n[1-2]");
    assert_eq!([&bmcs[0]["state"], &bmcs[1]["state"]], ["no_login", "unapproved"]);
}

#[test]
fn a_restart_while_the_probe_boots_does_not_enrol_the_wrong_serial() {
    let (mut floor, machine) = (Floor::with_probe(), Machine::server(2).at("sw1:1"));
    floor.daemon.cli("node add n1 --switch-port sw1:1 --serial SN-1 --ip 192.0.2.11");
    assert_says(&floor.script(&machine), "/probe/vmlinuz");
    assert_says(&floor.row(&machine), "probing as n1");
    floor.restart(Signal::SIGKILL);
    floor.settle();
    assert!(floor.node("n1")["mac"].is_null(), "it is enrolled before its probe has reported");
    floor.report(&machine);
    assert_says(&floor.row(&machine), "may be n1");
}

#[test]
fn a_machine_that_the_probe_is_not_for_is_enrolled_without_it() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1).of_architecture(11).at("sw1:1"));
    floor.daemon.cli("node declare n1 --switch-port sw1:1 --ip 192.0.2.11");
    floor.ask(&machine);
    floor.wait_until_enrolled("n1", &machine);
}

#[test]
fn a_port_from_lldp_enrols_a_machine_and_the_bmc_that_it_reports() {
    let (floor, machine, bmc) = (Floor::with_probe(), Machine::server(1), Machine::device(2));
    floor.daemon.cli("node declare n1 --switch-port leaf1:swp1 --ip 192.0.2.11 --bmc-ip 192.0.2.51");
    floor.power_on(&bmc);
    floor.report_live(&machine, None, Some(&bmc));
    assert_eq!(floor.wait_for_unknown(1)[0]["bmc_mac"], bmc.id());

    floor.report_live(&machine, Some("leaf1:swp1"), Some(&bmc));
    floor.wait_until_enrolled("n1", &machine);
    assert_eq!(floor.offer(&bmc).to_string(), "192.0.2.51");
    assert_eq!(floor.daemon.json("bmc list n1")[0]["state"], "unapproved");
}

#[test]
fn approving_all_leaves_a_declared_node_its_addresses() {
    let floor = Floor::with_probe();
    floor.daemon.cli("node declare n1 --switch-port sw1:1 --ip 192.0.2.11 --bmc-ip 192.0.2.51");
    let (declared, other) = (Machine::server(1).at("sw1:1"), Machine::server(2).at("sw1:2"));
    floor.power_on(&declared);
    floor.report(&other);
    floor.daemon.cli("discover approve --all --name spare[1-9] --ip 192.0.2.31 --bmc-ip 192.0.2.71");
    let addresses = |node: Value| json!([node["ip"], node["bmc"]["ip"]]);
    assert_eq!(
        ["n1", "spare1"].map(|name| addresses(floor.node(name))),
        [json!(["192.0.2.11", "192.0.2.51"]), json!(["192.0.2.31", "192.0.2.71"])]
    );
}

#[test]
fn a_declaration_that_is_applied_again_keeps_what_was_enrolled() {
    let (floor, machine) = (Floor::with_pool(), Machine::server(1).at("sw1:1"));
    floor.daemon.cli(
        "node declare n1 --switch-port sw1:1 --ip 192.0.2.11 --bmc-switch-port mgmt1:1 --bmc-ip 192.0.2.51",
    );
    floor.write("declared.yaml", floor.daemon.cli("export"));
    floor.ask(&Machine::bmc(11).at("mgmt1:1"));
    floor.ask(&machine);
    floor.wait_until_enrolled("n1", &machine);
    floor.daemon.cli("bmc approve n1");
    assert_says(&floor.daemon.cli("apply declared.yaml"), "nothing to change");
}
