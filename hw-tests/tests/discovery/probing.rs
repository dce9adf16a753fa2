//! Who is sent to the probe, and what the probe's command does on the network.

use nix::sys::signal::Signal;
use rackboot_lab::{Process, wait_until};

use crate::floor::*;
use crate::machine::Machine;

const PROBE: &str = "/probe/vmlinuz";

#[test]
fn a_machine_is_probed_once_until_it_is_forgotten() {
    let (mut floor, machine) = (Floor::with_probe(), Machine::server(1));
    assert_says(&floor.script(&machine), PROBE);
    assert_eq!(floor.show(&machine)["state"], "probing");
    floor.report(&machine);
    floor.restart(Signal::SIGKILL);
    assert_eq!(floor.show(&machine)["state"], "probed");
    assert!(!floor.script(&machine).contains(PROBE));

    floor.daemon.cli("discover forget SN-1");
    assert_says(&floor.script(&machine), PROBE);
}

#[test]
fn a_machine_whose_probe_twice_fails_to_report_goes_to_its_disk() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1));
    let is_probed = [(); 3].map(|()| floor.script(&machine).contains(PROBE));
    assert_eq!(is_probed, [true, true, false]);
}

#[test]
fn without_the_setting_nothing_is_probed() {
    let floor = Floor::with_pool();
    let (_, body) = floor.as_machine(&Machine::server(1), || floor.curl("http://192.0.2.1/boot.ipxe"));
    assert!(!String::from_utf8_lossy(&body).contains(PROBE));
    assert_eq!(floor.show(&Machine::server(1))["state"], "seen");
}

#[test]
fn a_waiting_probe_outlasts_a_restart_and_ends_when_it_is_approved() {
    let (mut floor, machine) = (Floor::with_probe(), Machine::server(1));
    let ip = floor.power_on(&machine);
    floor.client.run(&format!("ip link set eth0 address {}", machine.id()));
    floor.client.add_address("eth0", &format!("{ip}/24"));
    let mut probe = Process::spawn(floor.probe_command(&machine).args(["--wait", "600"]));
    wait_until("it has reported", || probe.log().contains("reported"));
    floor.restart(Signal::SIGKILL);
    wait_for("it waits", || floor.show(&machine), |shown| shown["state"] == "waiting");
    assert!(probe.exit_status().is_none());

    floor.daemon.cli("discover approve SN-1 --name n1 --ip 192.0.2.11");
    wait_until("the probe ends", || probe.exit_status().is_some());
    assert_says(&probe.log(), "this machine is claimed");
}

#[test]
fn a_running_node_sends_its_facts_on_a_network_without_a_pool() {
    let (floor, machine) = (Floor::start(""), Machine::server(1));
    floor.daemon.cli(&format!("node add n1 --mac {} --ip 192.0.2.11", machine.id()));
    floor.report(&machine);
    floor.report(&machine.with_dmi("bios_version", "2.0.0"));
    let facts = floor.daemon.cli("node facts n1");
    for words in ["SN-1", "Acme Sled9", "Acme 4000", "128 GiB", "2.0.0"] {
        assert_says(&facts, words);
    }
    assert!(floor.unknown().is_empty());
}

#[test]
fn facts_from_an_address_that_was_not_given_out_are_refused() {
    let floor = Floor::with_probe();
    floor.client.add_address("eth0", "192.0.2.77/24");
    let output = floor.probe_command(&Machine::server(1)).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_says(&String::from_utf8_lossy(&output.stderr), "answers 4");
    floor.daemon.refusal("discover show SN-1");
}

#[test]
fn a_machine_is_not_probed_again_through_its_second_interface() {
    let (floor, second) = (Floor::with_probe(), Machine::server(2));
    let first = Machine { other_macs: vec![second.mac], ..Machine::server(1) };
    assert!(floor.script(&first).contains("probe"));
    floor.report_changed(&first, |features| {
        features["instances"]["network.device"]["elements"][1]["attributes"]["operstate"] = "up".into()
    });
    assert!(!floor.script(&second).contains("probe"));
    assert_eq!(floor.unknown().len(), 1);
}
