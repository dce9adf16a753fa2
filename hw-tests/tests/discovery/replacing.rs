//! A new board where a node stood.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::floor::*;
use crate::machine::Machine;

/// `n1` is the machine 1, in `sw1:1`.
fn floor_with_node() -> Floor {
    let floor = Floor::with_probe();
    floor.report(&Machine::server(1).at("sw1:1"));
    floor.daemon.cli("discover approve SN-1 --name n1 --ip 192.0.2.11 --bmc-ip 192.0.2.51 --label rack=r1");
    floor
}

#[test]
fn one_approval_keeps_the_name_and_addresses_and_both_serials() {
    let (mut floor, board) = (floor_with_node(), Machine::server(2).at("sw1:1"));
    floor.report(&board);
    floor.settle();
    assert_says(&floor.row(&board), "replaces n1");
    assert!(floor.findings()[0].starts_with("replaced n1 "), "{:?}", floor.findings());
    assert_eq!(floor.node("n1")["mac"], Machine::server(1).id());

    floor.daemon.cli("discover approve sw1:1");
    assert_says(&floor.daemon.cli("why n1"), "the board SN-2 replaced SN-1");
    floor.restart(Signal::SIGKILL);
    let (node, facts) = (floor.node("n1"), floor.daemon.json("node facts n1"));
    assert_eq!(
        json!([node["mac"], node["bmc"]["ip"], node["labels"]["rack"], node["switch_port"]]),
        json!([board.id(), "192.0.2.51", "r1", "sw1:1"])
    );
    assert_eq!(floor.offer(&board).to_string(), "192.0.2.11");
    assert_eq!(json!([facts["serial"], facts["macs"]]), json!(["SN-2", [board.id()]]));
    assert_eq!(facts["earlier_boards"][0]["serial"], "SN-1");
    assert_says(&floor.daemon.cli("node facts n1"), "SN-1");
    assert_eq!(floor.findings(), [""; 0]);
}

#[test]
fn all_never_replaces() {
    let floor = floor_with_node();
    let (board, newcomer) = (Machine::server(2).at("sw1:1"), Machine::server(3).at("sw1:2"));
    floor.report(&board);
    assert_says(&floor.daemon.refusal("discover approve --all"), &board.id());
    floor.report(&newcomer);
    assert_says(&floor.daemon.cli("discover approve --all --name n[1-9]"), &board.id());
    assert_eq!(
        ["n1", "n2"].map(|name| floor.node(name)["mac"].clone()),
        [Machine::server(1).id(), newcomer.id()]
    );
    assert_says(&floor.row(&board), "replaces n1");
}

#[test]
fn as_replaces_where_no_port_is_known_and_disarms_an_install() {
    let (floor, board) = (floor_with_node(), Machine::server(2));
    floor.write("installer", "a kernel");
    floor.daemon.cli("profile set setup --kernel installer --cmdline wipe=yes --install");
    floor.daemon.cli("node install n1 --profile setup");
    assert_eq!(floor.node("n1")["next_boot"]["profile"], "setup");
    floor.report(&board);
    floor.daemon.cli("discover approve SN-2 --as n1");
    assert_eq!(floor.offer(&board).to_string(), "192.0.2.11");
    assert!(!floor.script(&board).contains("wipe=yes"));
}

#[test]
fn a_new_board_behind_the_same_nic_is_on_record() {
    let floor = floor_with_node();
    floor.report(&Machine::server(1).with_serial("SN-NEW"));
    let facts = floor.daemon.json("node facts n1");
    assert_eq!([&facts["serial"], &facts["earlier_boards"][0]["serial"]], ["SN-NEW", "SN-1"]);
}

#[test]
fn a_new_board_brings_its_bmc_to_the_old_address() {
    let floor = Floor::with_probe();
    floor.daemon.cli(
        "node declare n1 --switch-port sw1:1 --ip 192.0.2.11 --bmc-switch-port mgmt1:1 --bmc-ip 192.0.2.51",
    );
    let [(old, old_bmc), (new, new_bmc)] =
        [1, 2].map(|number| (Machine::server(number).at("sw1:1"), Machine::bmc(10 + number).at("mgmt1:1")));
    floor.ask(&old_bmc);
    floor.report(&old);
    floor.wait_until_enrolled("n1", &old);
    floor.power_on(&new_bmc);
    floor.report(&new);
    assert_says(&floor.row(&new_bmc), "replaces n1");

    assert_says(&floor.daemon.cli("discover approve SN-2"), "rackboot bmc approve n1");
    assert_eq!(floor.node("n1")["bmc"]["unapproved"], true);
    assert_eq!([&new, &new_bmc].map(|one| floor.offer(one).to_string()), ["192.0.2.11", "192.0.2.51"]);
    assert!(floor.unknown().is_empty());
}

#[test]
fn a_replacement_shows_in_a_port_that_only_lldp_names() {
    let (floor, board) = (Floor::with_probe(), Machine::server(2));
    floor.report_live(&Machine::server(1), Some("leaf1:swp1"), None);
    floor.daemon.cli("discover approve SN-1 --name n1");
    floor.report_live(&board, Some("leaf1:swp1"), None);
    assert_says(&floor.row(&board), "replaces n1");
}

#[test]
fn a_laptop_that_was_in_the_port_of_the_bmc_does_not_come_with_a_new_board() {
    let (floor, bmc) = (floor_with_node(), Machine::bmc(11));
    floor.daemon.cli(&format!("node set n1 --bmc-switch-port mgmt1:1 --bmc-mac {}", bmc.id()));
    floor.ask(&Machine::device(12).with_option(60, "MSFT 5.0").at("mgmt1:1"));
    floor.report(&Machine::server(2).at("sw1:1"));
    floor.daemon.cli("discover approve SN-2");
    assert_eq!(floor.node("n1")["bmc"]["mac"], bmc.id());
}

#[test]
fn two_boards_that_were_tried_in_one_port_become_no_new_nodes() {
    let (floor, boards) = (floor_with_node(), [2, 3].map(|number| Machine::server(number).at("sw1:1")));
    boards.iter().for_each(|board| floor.report(board));
    assert_says(&floor.row(&boards[1]), "may be n1");
    floor.daemon.refusal("discover approve --all --name n[1-9]");
    floor.daemon.cli("discover approve SN-3 --as n1");
    assert_eq!(floor.node("n1")["mac"], boards[1].id());
}
