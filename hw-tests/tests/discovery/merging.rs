//! One record for each machine, and never one for two.

use serde_json::json;

use crate::floor::*;
use crate::machine::Machine;

#[test]
fn a_shared_serial_uuid_or_spare_mac_merges_nothing() {
    let spoilers: [fn(Machine) -> Machine; 4] = [
        |machine| machine.with_serial("TWIN7"),
        |machine| machine.with_uuid("00000000-0000-0000-0000-000000000000"),
        |machine| machine.with_serial("TWIN8").with_uuid("4c4c4544-0042-3510-8052-b4c04f385a31"),
        |machine| Machine { other_macs: vec![[0xbe, 0x3a, 0xf2, 0xb6, 0x05, 0x9f]], ..machine },
    ];
    let floor = Floor::with_probe();
    // Of each three, the last only asks.
    let machines: Vec<Machine> =
        (0..12).map(|number| spoilers[usize::from(number / 3)](Machine::server(number))).collect();
    for trio in machines.chunks(3) {
        floor.report(&trio[0]);
        floor.power_on(&trio[2]);
        floor.report(&trio[1]);
    }
    assert_eq!(floor.unknown().len(), 12);
    assert_says(&floor.daemon.refusal("discover approve TWIN7"), "several machines");

    floor.daemon.cli("discover approve --all");
    for (position, machine) in machines.iter().enumerate() {
        let facts = floor.daemon.json(&format!("node facts {}", machine.id()));
        assert_eq!(facts["macs"][0], machine.id());
        assert_eq!(facts["serial"].is_null(), position % 3 == 2, "{facts}");
    }
}

#[test]
fn a_placeholder_is_no_serial() {
    let floor = Floor::with_probe();
    let machine = Machine::server(1).with_serial("To Be Filled By O.E.M.");
    floor.report(&machine);
    assert!(floor.show(&machine)["hardware"]["serial"].is_null());
    floor.report(&machine.clone().with_dmi("board_serial", "BOARD55"));
    assert_eq!(floor.show(&machine)["hardware"]["serial"], "BOARD55");
}

#[test]
fn two_interfaces_are_two_machines_until_a_probe_reports_both() {
    let floor = Floor::with_probe();
    let second = Machine::server(1).at("sw2:1");
    let machine = Machine { other_macs: vec![second.mac], ..Machine::server(2).at("sw1:1") };
    floor.power_on(&second);
    floor.power_on(&machine);
    assert_eq!(floor.unknown().len(), 2);

    floor.report(&machine);
    let hardware = &floor.wait_for_unknown(1)[0]["hardware"];
    assert_eq!(hardware["macs"], json!([machine.id(), second.id()]));
    assert_eq!(hardware["switch_ports"], json!(["sw1:1", "sw2:1"]));
    floor.daemon.cli("discover approve sw2:1 --name n1");
    assert_eq!(floor.node("n1")["mac"], machine.id());
    assert!(floor.unknown().is_empty());
}

#[test]
fn a_stranger_that_lists_a_nodes_mac_does_not_change_that_nodes_facts() {
    let (floor, node) = (Floor::with_probe(), Machine::server(1));
    floor.report(&node);
    floor.daemon.cli("discover approve SN-1 --name n1");
    floor.report(&Machine { other_macs: vec![node.mac], ..Machine::server(2) });
    assert_eq!(floor.daemon.json("node facts n1")["serial"], "SN-1");
}
