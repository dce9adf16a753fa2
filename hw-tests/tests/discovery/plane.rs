//! Discovery on a controller that follows a plane.

use nix::sys::signal::Signal;
use rackboot_lab::{Host, Plane, Storage};
use serde_json::{Value, json};

use crate::floor::*;
use crate::machine::Machine;

/// Its domain `r1` has the nodes with the label `rack=r1`.
fn start_plane() -> Plane {
    let cloud = Host::new();
    cloud.run("ip link add name wan0 address 02:00:00:00:ff:01 type bridge");
    cloud.add_address("wan0", "198.51.100.1/24");
    cloud.run("ip link set wan0 up");
    let plane = Plane::start(&cloud, "198.51.100.1:8443", Storage::Embedded);
    plane.cli("node declare n[1-3] --switch-port sw1:[1-3] --ip 192.0.2.11 --label rack=r1");
    plane.cli("domain add r1 --select rack=r1");
    plane
}

/// The first controller is the primary.
fn join(plane: &Plane, number: u8) -> Floor {
    let (floor, port) = (Floor::with_probe(), format!("rack{number}"));
    plane.host().cable(&port, &floor.server, "up0");
    plane.host().run(&format!("ip link set {port} master wan0"));
    floor.server.add_address("up0", &format!("198.51.100.{}/24", 10 + number));
    let token = plane.cli(if number == 1 { "domain token r1" } else { "domain token r1 --secondary" });
    floor.daemon.cli_args(&["join", token.trim()]);
    floor.daemon.cli("sync now");
    floor
}

fn in_own_port(number: u16) -> Machine {
    Machine::server(number).at(&format!("sw1:{number}"))
}

#[track_caller]
fn wait_for_overrides(plane: &Plane, count: usize) {
    wait_for("the overrides arrive", || plane.json("override list"), |all| items(all).len() == count);
}

#[track_caller]
fn wait_for_serial(plane: &Plane, name: &str, serial: &str) -> Value {
    let facts = || plane.cli_command(&["node", "facts", name, "--json"]).output().unwrap();
    let read = |output: &std::process::Output| serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
    read(&wait_for("the facts arrive", facts, |output| read(output)["serial"] == serial))
}

#[test]
fn nodes_enrol_while_the_plane_is_down_and_reach_it_afterwards() {
    let mut plane = start_plane();
    let mut floor = join(&plane, 1);
    plane.stop(Signal::SIGTERM);
    let machines = [in_own_port(1), in_own_port(2).with_dmi("bios_version", "1.7.0"), in_own_port(3)];
    for (name, machine) in ["n1", "n2", "n3"].into_iter().zip(&machines) {
        floor.report(machine);
        floor.wait_until_enrolled(name, machine);
    }
    floor.restart(Signal::SIGKILL);
    assert_eq!(floor.offer(&machines[1]).to_string(), "192.0.2.12");

    plane.launch();
    floor.daemon.cli("sync now");
    wait_for_overrides(&plane, 3);
    for number in 1..=3 {
        let facts = wait_for_serial(&plane, &format!("n{number}"), &format!("SN-{number}"));
        assert_eq!(instances(&facts["features"], "memory.module").len(), 4);
    }
    assert_says(&plane.cli("node diff"), "1.7.0 (most have 1.8.2)");
    assert_eq!(plane.cli("node diff"), floor.daemon.cli("node diff"));

    plane.cli("override accept all");
    assert_eq!(plane.json("node list n2")[0]["mac"], machines[1].id());
    floor.daemon.cli("sync now");
    wait_for("the overrides end", || floor.daemon.json("override list"), |all| items(all).is_empty());
    assert_eq!(floor.offer(&machines[1]).to_string(), "192.0.2.12");
}

#[test]
fn the_facts_of_an_approved_node_and_of_its_next_board_follow_it_to_the_plane() {
    let plane = start_plane();
    let floor = join(&plane, 1);
    floor.report(&in_own_port(7));
    floor.daemon.cli("discover approve SN-7 --name n7 --ip 192.0.2.17 --label rack=r1");
    wait_for_overrides(&plane, 1);
    plane.cli("override accept n7");
    floor.daemon.cli("sync now");
    wait_for_serial(&plane, "n7", "SN-7");

    floor.report(&Machine::server(8).at("sw1:7"));
    floor.daemon.cli("discover approve SN-8");
    let facts = wait_for_serial(&plane, "n7", "SN-8");
    assert_eq!(facts["earlier_boards"][0]["serial"], "SN-7");
}

#[test]
fn a_secondary_neither_approves_nor_enrols() {
    let plane = start_plane();
    let (primary, secondary, machine) = (join(&plane, 1), join(&plane, 2), in_own_port(1));
    secondary.report(&machine);
    assert_says(&secondary.daemon.refusal("discover approve SN-1"), "primary");
    primary.report(&machine);
    primary.wait_until_enrolled("n1", &machine);
    wait_for_overrides(&plane, 1);
    assert_eq!(
        json!([secondary.node("n1")["mac"], secondary.daemon.json("override list")]),
        json!([null, []])
    );

    plane.cli("override accept n1");
    secondary.daemon.cli("sync now");
    assert_eq!(secondary.offer(&machine).to_string(), "192.0.2.11");
}
