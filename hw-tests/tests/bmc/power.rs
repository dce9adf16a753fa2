//! `rackboot power` on a controller.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rackboot_lab::{Process, wait_until};
use serde_json::json;

use crate::common::Rack;
use crate::fixture::{add_node, assert_says};
use crate::rack::*;
use crate::stand_in::*;

fn set_state(bmc: &Bmc, state: &str) {
    bmc.with(|service| service.tree[SYSTEM]["PowerState"] = json!(state));
}

#[test]
fn each_command_does_only_what_is_needed() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    let steps: [(&str, &str, &[&str]); 8] = [
        ("status n1", "on", &[]),
        ("on n1", "on already", &[]),
        ("cycle n1", "cycled", &["ForceOff", "On"]),
        ("off n1", "off", &["ForceOff"]),
        ("off n1", "off already", &[]),
        ("cycle n1 --boot disk", "cycled", &["Hdd", "On"]),
        ("off n1 --graceful", "off", &["GracefulShutdown"]),
        ("on n1 --boot network", "on", &["Pxe", "On"]),
    ];
    for (arguments, result, commands) in steps {
        assert_eq!(rack.power(arguments), [format!("n1 {result}")]);
        assert_eq!(bmc.commands(), commands, "{arguments}");
        bmc.with(|service| service.commands.clear());
    }
    rack.wait_for_event("n1", "cycled");
}

#[test]
fn results_are_folded_and_one_failure_fails_the_command() {
    let rack = Rack::empty();
    let bmcs = [1, 2, 3, 4, 5].map(|number| rack.plain_node(number));
    rack.daemon.cli(&add_node(6));
    rack.log_in("");
    let [first, _second, third, _fourth, _fifth] = bmcs;
    drop(third);
    let output = attempt(&rack.daemon, "power off n[1-6]");
    let printed = rows(&String::from_utf8_lossy(&output.stdout));
    assert_eq!((output.status.code(), printed.len()), (Some(1), 3), "{output:?}");
    assert_eq!(printed[0], "n[1-2,4-5] off");
    assert_says(&printed[1], "n3 failed: cannot reach its BMC");
    assert_says(&printed[2], "n6 failed: it has no BMC");
    assert_eq!(first.commands(), ["ForceOff"]);
    rack.wait_for_event("n3", "cannot reach its BMC");
}

#[test]
fn nodes_come_on_no_faster_than_the_stagger() {
    let rack = Rack::empty();
    let bmcs = [1, 2, 3, 4].map(|number| rack.plain_node(number));
    rack.log_in("");
    bmcs.iter().for_each(|bmc| set_state(bmc, "Off"));
    let began = Instant::now();
    assert_eq!(rack.power("on all --stagger 0.7"), ["n[1-4] on"]);
    // A busy host can delay any one command, so only the time from the start is certain.
    let mut delays = bmcs.each_ref().map(|bmc| bmc.with(|service| service.commands[0].at - began));
    delays.sort();
    for (delay, place) in delays.into_iter().zip(0..) {
        assert!(delay >= Duration::from_millis(700) * place, "{delays:?}");
    }
}

#[test]
fn a_dry_run_sends_nothing() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    let said = rack.daemon.cli("power cycle n1 --boot network --dry-run");
    assert!(said.contains("would") && said.contains("n1"), "{said}");
    assert_eq!(rack.power("off n1"), ["n1 off"]);
    assert_eq!(bmc.commands(), ["ForceOff"]);
}

#[test]
fn a_graceful_shutdown_is_never_forced() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.with(|service| {
        service.tree[SYSTEM]["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] =
            json!(["On", "ForceOff"]);
    });
    rack.log_in("");
    assert_says(&failure(&rack.daemon, "power off n1 --graceful"), "GracefulShutdown");
    assert!(bmc.commands().is_empty());
}

#[test]
fn a_cycle_waits_until_the_node_is_off_and_outlives_its_command() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    bmc.with(|service| service.obeys = false);
    let mut cli = Process::spawn(&mut rack.daemon.cli_command(&["power", "cycle", "n1"]));
    wait_until("it is told to go off", || !bmc.commands().is_empty());
    cli.stop(Signal::SIGTERM);
    assert_says(&failure(&rack.daemon, "power on n1"), "another command");

    set_state(&bmc, "PoweringOff");
    let polls = || bmc.count(|request| request.path == SYSTEM);
    let before = polls();
    wait_until("it is asked again", || polls() > before + 1);
    assert_eq!(bmc.commands(), ["ForceOff"]);
    bmc.with(|service| service.obeys = true);
    set_state(&bmc, "Off");
    rack.wait_for_event("n1", "cycled");
    assert_eq!(bmc.commands(), ["ForceOff", "On"]);
}

#[test]
fn one_failed_look_does_not_leave_a_cycled_node_off() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    let mut stumble = Some(error(500, "Base.1.8.InternalError"));
    bmc.habit(move |_, service| stumble.take_if(|_| !service.commands.is_empty()));
    assert_eq!(rack.power("cycle n1"), ["n1 cycled"]);
}

#[test]
fn a_node_whose_bmc_manages_another_is_not_switched() {
    let rack = Rack::empty();
    let bmcs = [rack.node_with(1, Tree::of_node(2)), rack.node_with(2, Tree::of_node(1))];
    rack.log_in("");
    let said = failure(&rack.daemon, "power off all");
    assert_says(&said, "its BMC manages n2");
    assert_says(&said, "its BMC manages n1");
    assert!(bmcs.iter().all(|bmc| bmc.commands().is_empty()));
    assert_says(&failure(&rack.daemon, "discover check"), "n1");

    // Once the addresses are put right, nothing that was learnt under the old ones stands in the way.
    for (node, number) in [("n1", 9), ("n2", 1), ("n1", 2)] {
        rack.daemon.cli(&format!("node set {node} --bmc-ip {}", bmc_ip(number)));
    }
    attempt(&rack.daemon, "bmc refresh");
    rack.daemon.cli("bmc approve all");
    rack.daemon.cli("bmc refresh");
    assert_eq!(rack.power("off n1"), ["n1 off"]);
    assert_eq!(bmcs.each_ref().map(|bmc| bmc.commands().len()), [0, 1]);
}
