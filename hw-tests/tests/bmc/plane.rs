//! Power that is asked for at a plane, which runs at most once and never late.

use std::process::Output;

use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Process, wait_until};
use serde_json::json;

use crate::fixture::{Controller, Site, assert_says, wait_for};
use crate::rack::*;
use crate::stand_in::*;

/// The primary has the login for the BMC of `n1`.
fn start() -> (Site, Controller, Bmc) {
    let (site, _) = Site::start(1);
    site.plane.cli(&format!("node set n1 --bmc-ip {}", bmc_ip(1)));
    let controller = site.joined_controller();
    let bmc = controller.plug_in_bmc(1, Tree::of_node(1));
    controller.log_in("");
    (site, controller, bmc)
}

/// Actions are claimed in order, so once this has run, no earlier one is left.
#[track_caller]
fn assert_is(site: &Site, state: &str) {
    assert_eq!(rows(&site.plane.cli("power status n1")), [format!("n1 {state}")]);
}

fn with_token(site: &Site, token: &str, line: &str) -> Output {
    let mut command = site.cloud.command(Daemon::binary());
    command.env("RACKBOOT_TOKEN", token.trim()).args(["--server", &site.plane.url()]);
    command.args(line.split(' ')).output().unwrap()
}

#[test]
fn power_runs_once_whoever_restarts() {
    let (mut site, mut controller, bmc) = start();
    site.plane.cli("power off n1 --dry-run");
    assert_eq!(rows(&site.plane.cli("power cycle n1 --boot network")), ["n1 cycled"]);
    site.plane.stop(Signal::SIGKILL);
    site.plane.launch();
    controller.crash_and_restart();
    assert_is(&site, "on");
    assert_eq!(bmc.commands(), ["Pxe", "ForceOff", "On"]);
    assert_says(&site.plane.cli("audit"), "cycle");
}

#[test]
fn facts_and_failures_reach_the_plane_and_the_password_does_not() {
    let (site, controller, bmc) = start();
    controller.sync();
    let facts = || site.plane.json("node facts n1");
    wait_for("the plane has the facts", facts, |facts| facts["serial"] == "SERIAL0001");
    drop(bmc);
    assert_says(&failure(&site.plane, "power off n1"), "cannot reach its BMC");
    controller.sync();
    let holds = |words: &str| {
        let mut grep = site.cloud.command("grep");
        grep.args(["-rqF", words]).arg(site.plane.path("data")).status().unwrap().success()
    };
    assert_eq!([holds(&bmc_ip(1)), holds(PASSWORD)], [true, false]);
}

#[test]
fn power_that_is_not_claimed_in_time_never_runs() {
    let (site, mut controller, bmc) = start();
    controller.cut();
    assert_says(&failure(&site.plane, "power off n1 --wait 1"), "never run");
    controller.mend();
    wait_until("contact is made again", || controller.attempt("sync now"));
    assert_is(&site, "on");

    controller.daemon.stop(Signal::SIGKILL);
    assert_says(&failure(&site.plane, "power off n1 --wait 1"), "never run");
    controller.daemon.launch();
    assert_is(&site, "on");
    assert!(bmc.commands().is_empty());
}

#[test]
fn a_cycle_that_a_crash_interrupts_ends_as_unknown_and_is_not_taken_up_again() {
    let (site, mut controller, bmc) = start();
    bmc.with(|service| service.obeys = false);
    let mut cli = Process::spawn(&mut site.plane.cli_command(&["power", "cycle", "n1"]));
    wait_until("it is told to go off", || !bmc.commands().is_empty());
    controller.daemon.stop(Signal::SIGKILL);
    bmc.with(|service| (service.obeys, service.tree[SYSTEM]["PowerState"]) = (true, json!("Off")));
    controller.daemon.launch();

    wait_until("the command ends", || cli.exit_status().is_some());
    assert_eq!(cli.exit_status().unwrap().code(), Some(1));
    assert_says(&cli.log(), "unknown");
    assert_is(&site, "off");
    assert_eq!(bmc.commands(), ["ForceOff"]);
}

#[test]
fn a_secondary_never_switches_power() {
    let (site, mut primary, bmc) = start();
    let secondary = Controller::start(&site);
    secondary.join(&site.token("r1 --secondary"));
    let seen_by_secondary = secondary.plug_in_bmc(1, Tree::of_node(1));
    secondary.give_login("", PASSWORD);
    assert_says(&failure(&secondary.daemon, "power off n1"), "primary");
    site.plane.cli("power off n1");
    primary.daemon.stop(Signal::SIGKILL);
    failure(&site.plane, "power cycle n1 --wait 1");
    assert_eq!([bmc.commands().len(), seen_by_secondary.commands().len()], [1, 0]);
}

#[test]
fn a_read_only_token_cannot_switch() {
    let (site, _controller, bmc) = start();
    let (viewer, operator) = (site.plane.cli("token add viewer"), site.plane.cli("token add ops --write"));
    assert!(with_token(&site, &viewer, "node list").status.success());
    for line in ["power off n1", "power cycle n1", "power on n1 --boot network"] {
        assert_eq!(with_token(&site, &viewer, line).status.code(), Some(1), "{line}");
    }
    assert!(with_token(&site, &operator, "power off n1 --graceful").status.success());
    assert_eq!(bmc.commands(), ["GracefulShutdown"]);
}
