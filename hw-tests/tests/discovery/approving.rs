//! `discover approve` and `discover forget`.

use serde_json::json;

use crate::floor::*;
use crate::machine::Machine;

/// Forty on each of two switches, in the order of their ports, which is not that of their MAC addresses.
pub fn eighty_machines() -> Vec<Machine> {
    let place = |position: u16| format!("sw{}:Ethernet{}", position / 40 + 1, position % 40 + 1);
    (0..80).map(|position| Machine::server(position * 37 % 80).at(&place(position))).collect()
}

pub fn shuffled(machines: &[Machine], seed: u64) -> Vec<Machine> {
    let mut order = machines.to_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order
}

#[track_caller]
pub fn assert_named_by_position(floor: &Floor, machines: &[Machine]) {
    let nodes = floor.daemon.json("node list");
    assert_eq!(items(&nodes).len(), machines.len());
    for ((number, node), machine) in (1..).zip(items(&nodes)).zip(machines) {
        let ip = format!("192.0.2.{}", 10 + number);
        assert_eq!(
            json!([node["name"], node["mac"], node["ip"]]),
            json!([format!("n{number:02}"), machine.id(), ip])
        );
        assert_eq!(floor.offer(machine).to_string(), ip);
    }
    assert!(floor.unknown().is_empty());
    assert_eq!(floor.findings(), [""; 0]);
}

#[test]
fn eighty_machines_get_the_same_names_in_any_order_of_power_on() {
    let machines = eighty_machines();
    for seed in [1, 2] {
        let floor = Floor::with_pool();
        for machine in shuffled(&machines, seed) {
            floor.power_on(&machine);
        }
        floor.power_on(&Machine::bmc(500).at("mgmt1:1"));
        floor.wait_for_unknown(81);
        floor.daemon.cli("discover approve --all --name n[01-80] --ip 192.0.2.11");
        floor.daemon.cli("discover forget mgmt1:1");
        assert_named_by_position(&floor, &machines);
        assert_eq!(floor.node("n50")["switch_port"], "sw2:ethernet10");
    }
}

#[test]
fn without_ports_all_goes_by_serial_and_then_by_mac_and_takes_only_free_names() {
    let floor = Floor::with_probe();
    floor.daemon.cli("node add n2 --mac 02:00:00:00:00:22 --ip 192.0.2.9");
    let machines = [
        Machine::server(4).with_serial("S9"),
        Machine::server(3).with_serial("S10"),
        Machine::server(1),
        Machine::server(2),
    ];
    for machine in [&machines[3], &machines[2]] {
        floor.power_on(machine);
    }
    floor.report(&machines[1]);
    floor.report(&machines[0]);

    let approval = "discover approve --all --name n[1-9] --ip 192.0.2.11 --label rack=r1";
    assert_says(&floor.daemon.cli(&format!("{approval} --dry-run")), "192.0.2.14");
    assert_eq!(floor.unknown().len(), 4);
    floor.daemon.cli(approval);
    for (name, machine) in ["n1", "n3", "n4", "n5"].into_iter().zip(&machines) {
        let node = floor.node(name);
        assert_eq!(json!([node["mac"], node["labels"]["rack"]]), json!([machine.id(), "r1"]), "{name}");
    }
}

#[test]
fn by_default_a_node_is_named_by_its_mac_and_gets_a_free_address_outside_the_pool() {
    let floor = Floor::with_pool();
    floor.daemon.cli("node add last --mac 02:00:00:00:00:22 --ip 192.0.2.98");
    let machines = [1, 2].map(Machine::server);
    for machine in &machines {
        floor.power_on(machine);
    }
    floor.daemon.cli("discover approve --all");
    let addresses = ["node-0cc47a000001", "node-0cc47a000002"].map(|name| floor.node(name)["ip"].clone());
    assert_eq!(addresses, ["192.0.2.99", "192.0.2.251"]);
    assert_eq!(floor.power_on(&machines[1]).to_string(), "192.0.2.251");
}

#[test]
fn a_port_that_a_relay_gives_to_all_identifies_none() {
    let floor = Floor::with_pool();
    for number in [1, 2] {
        floor.power_on(&Machine::server(number).at("router:vlan100"));
    }
    assert_says(&floor.daemon.refusal("discover approve router:vlan100"), "several machines");
    floor.daemon.cli("discover approve --all --name n[1-2]");
    assert!(floor.node("n1")["switch_port"].is_null());

    let late = Machine::server(3).at("router:vlan100");
    floor.power_on(&late);
    assert_eq!(floor.show(&late)["state"], "seen");
}

#[test]
fn an_approved_bmc_becomes_a_nodes_and_a_switch_a_device() {
    let floor = Floor::with_pool();
    floor.add_n1();
    let (bmc, switch) = (Machine::device(1), Machine::device(2).with_option(60, "Arista;7050"));
    floor.power_on(&bmc);
    floor.power_on(&switch);
    assert_says(&floor.daemon.refusal(&format!("discover approve {} --as n1", bmc.id())), "--kind");
    floor.daemon.cli(&format!("discover approve {} --as n1 --kind bmc --bmc-ip 192.0.2.51", bmc.id()));
    floor.daemon.cli("discover approve --all --kind switch --name leaf1 --ip 192.0.2.5");

    assert_eq!([&bmc, &switch].map(|one| floor.offer(one).to_string()), ["192.0.2.51", "192.0.2.5"]);
    assert_eq!(floor.node("n1")["mac"], "02:00:00:00:00:11");
    assert_eq!(floor.daemon.json("bmc list n1")[0]["state"], "no_login");
    floor.client.add_address("eth0", "192.0.2.11/24");
    assert_eq!(floor.dig("+short -x 192.0.2.5").split('.').next(), Some("leaf1"));
}

#[test]
fn forget_drops_unknown_machines_and_no_node() {
    let floor = Floor::with_probe();
    let machines = [1, 2, 3].map(Machine::server);
    machines.iter().for_each(|machine| floor.report(machine));
    floor.daemon.cli("discover approve SN-1 --name n1");
    floor.daemon.refusal("discover forget SN-1");
    floor.daemon.refusal("discover forget SN-2 SN-404");
    assert_eq!(floor.unknown().len(), 2);

    floor.daemon.cli("discover forget SN-2");
    assert_eq!(floor.wait_for_unknown(1)[0]["id"], machines[2].id());
    floor.daemon.cli("discover forget --all");
    assert!(floor.unknown().is_empty());
    assert_eq!(floor.daemon.json("node facts n1")["serial"], "SN-1");
    floor.power_on(&machines[1]);
    assert!(floor.show(&machines[1])["hardware"]["serial"].is_null());
}

#[test]
fn approving_a_machine_approves_the_bmc_that_its_probe_reported() {
    let (floor, bmc) = (Floor::with_probe(), Machine::device(2));
    floor.report_live(&Machine::server(1), None, Some(&bmc));
    floor.daemon.cli("discover approve SN-1 --name n1 --bmc-ip 192.0.2.51");
    assert_eq!(floor.offer(&bmc).to_string(), "192.0.2.51");
    assert_eq!(floor.daemon.json("bmc list n1")[0]["state"], "no_login");
    assert!(floor.unknown().is_empty());
}

#[test]
fn a_removed_node_can_be_approved_again() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1).at("sw1:1"));
    floor.report(&machine);
    floor.daemon.cli("discover approve SN-1 --name typo --ip 192.0.2.11");
    floor.daemon.cli("node remove typo");
    floor.power_on(&machine);
    floor.daemon.cli("discover approve sw1:1 --name n1 --ip 192.0.2.11");
    assert_eq!(floor.offer(&machine).to_string(), "192.0.2.11");
}

#[test]
fn the_same_command_serves_for_latecomers() {
    let floor = Floor::with_probe();
    for number in 1..=2 {
        floor.report(&Machine::server(number));
        floor.daemon.cli("discover approve --all --name n[1-9] --ip 192.0.2.11 --bmc-ip 192.0.2.51");
    }
    assert_eq!([&floor.node("n2")["ip"], &floor.node("n2")["bmc"]["ip"]], ["192.0.2.12", "192.0.2.52"]);
}

#[test]
fn a_bmc_on_another_network_gets_the_address_that_its_host_alone_reports() {
    let floor = Floor::with_probe();
    for (number, ip) in [(1, "198.51.100.51"), (2, "192.168.0.120"), (3, "192.168.0.120")] {
        let (machine, bmc) = (Machine::server(number), Machine::bmc(10 + number));
        let nic = json!({"attributes": {"mac": bmc.id(), "ip": ip}});
        floor.report_changed(&machine, |features| {
            features["instances"]["bmc.interface"] = json!({"elements": [nic]})
        });
    }
    floor.daemon.cli("discover approve --all --name n[1-3]");
    assert_eq!(
        json!(["n1", "n2", "n3"].map(|name| floor.node(name)["bmc"]["ip"].clone())),
        json!(["198.51.100.51", null, null])
    );
}

#[test]
fn bmcs_that_share_their_hosts_cables_are_paired_with_them_in_bulk() {
    let floor = Floor::with_pool();
    for number in [2, 1] {
        floor.ask(&Machine::server(number).at(&format!("sw1:{number}")));
        floor.ask(&Machine::bmc(20 - number).at(&format!("sw1:{number}")));
    }
    floor.wait_for_unknown(4);
    floor.daemon.cli("discover approve --all --name n[1-2]");
    floor.daemon.cli("discover approve --all --kind bmc --bmc-ip 192.0.2.51");
    let bmc = floor.node("n2")["bmc"].clone();
    assert_eq!(json!([bmc["mac"], bmc["ip"]]), json!([Machine::bmc(18).id(), "192.0.2.52"]));
}
