//! The controller or the host dies while a script runs.

use std::fs::File;

use nix::sys::signal::Signal;
use rackboot_lab::wait_until;

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::machine::*;
use crate::rack::*;

#[test]
fn a_script_outlives_a_killed_controller_and_nothing_runs_beside_it() {
    let mut rack = Rack::empty();
    let [first, _second] = rack.adopted();
    let wait = rack.make("h1 configure 1", "wait");
    let mut upgrade = in_background(&rack.daemon, &scripts(&rack.daemon, "linux", 1));
    rack.wait_for_step("h1 configure 1");
    rack.daemon.stop(Signal::SIGKILL);
    assert_eq!(exit_code(&mut upgrade), Some(1));
    rack.daemon.launch();
    assert_eq!(listed(&rack.daemon), ["h1 failed", "h2 ready"]);
    assert_says(&rack.daemon.cli("host list"), "the controller stopped while configuring");

    for line in ["host release h1", "host upgrade"] {
        assert_says(&failure(&rack.daemon, line), "still running");
    }
    assert_eq!(rack.take_journal(), ["h1 configure 1"]);
    drop(wait);
    wait_until("the script has ended", || File::open(first.marker()).unwrap().try_lock().is_ok());
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal(), ["h2 configure 1"]);
    assert_eq!(listed(&rack.daemon), ["h1 ready 1", "h2 ready 1"]);
}

#[test]
fn an_adoption_that_both_ends_died_in_can_be_released() {
    let mut rack = Rack::empty();
    let mut machine = rack.linux(1);
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let _wait = rack.make("h1 configure 1", "wait");
    let _adopt = in_background(&rack.daemon, "host adopt root@192.0.2.41");
    rack.wait_for_step("h1 configure 1");
    rack.daemon.stop(Signal::SIGKILL);
    machine.restart();
    rack.daemon.launch();
    rack.daemon.cli("host release h1");
    assert_eq!(rack.take_journal(), ["h1 configure 1", "h1 deconfigure 1"]);
    assert_eq!([machine.traces(), listed(&rack.daemon)], [NONE, NONE]);
}

#[test]
fn a_host_that_dies_in_a_script_stops_the_rest_and_its_half_job_is_undone() {
    let rack = Rack::empty();
    let [mut first, _second] = rack.adopted();
    let wait = rack.make("h1 configure 1", "wait");
    let mut upgrade = in_background(&rack.daemon, &scripts(&rack.daemon, "linux", 1));
    rack.wait_for_step("h1 configure 1");
    first.restart();
    assert_eq!(exit_code(&mut upgrade), Some(1));
    assert_eq!(rack.take_journal(), ["h1 configure 1"]);
    drop(wait);
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal(), ["h1 deconfigure 1", "h1 configure 1", "h2 configure 1"]);
}
