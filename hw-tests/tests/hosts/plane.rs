//! Hosts that are managed at a plane, through its primaries.

use nix::sys::signal::Signal;

use crate::fixture::{Controller, Site, assert_says, names, wait_for};
use crate::machine::*;
use crate::rack::*;

#[track_caller]
fn wait_for_list(site: &Site, expected: &[&str]) {
    wait_for(&format!("the plane lists {expected:?}"), || listed(&site.plane), |hosts| hosts == expected);
}

#[test]
fn a_host_is_adopted_upgraded_and_released_at_the_plane() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    let machine = controller.linux(1);
    assert_eq!(site.plane.cli("host key --domain r1"), controller.daemon.cli("host key"));
    site.plane.cli(&scripts(&site.plane, "linux", 1));
    assert_says(&site.plane.cli("host adopt root@192.0.2.41 --domain r1"), "configured with version 1");
    // Each command follows the last at once, as in an operator's script.
    site.plane.cli(&scripts(&site.plane, "linux", 2));
    assert_eq!(controller.take_journal(), ["h1 configure 1", "h1 deconfigure 1", "h1 configure 2"]);
    wait_for_list(&site, &["h1 ready 2"]);
    assert_eq!(rows(&site.plane.cli("host list"))[1], "r1 h1 root@192.0.2.41 linux 2 ready");
    assert_eq!(controller.dig("+short h1.cluster.internal"), machine.ip);

    assert_eq!(rows(&site.plane.cli("host release h1")), ["h1 released"]);
    assert_eq!(controller.take_journal(), ["h1 deconfigure 2"]);
    assert_eq!(machine.traces(), NONE);
    wait_for_list(&site, &[]);
    site.wait_for_overrides(&[]);
    assert_says(&site.plane.cli("audit"), "release h1");
}

#[test]
fn an_accepted_host_is_the_planes_own_and_still_adopted() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    let machine = controller.linux(1);
    site.plane.cli("host adopt root@192.0.2.41 --domain r1 --label rack=r1");
    controller.sync();
    site.plane.cli("override accept h1");
    controller.sync();
    site.wait_for_overrides(&[]);
    assert_eq!(names(&site.plane.json("node list")), ["h1", "n1"]);
    assert_says(&controller.daemon.cli("why h1"), "adopted");
    assert_says(&failure(&site.plane, "power cycle rack=r1,!n1"), "adopted");

    site.plane.cli("host release h1");
    assert_eq!(machine.traces(), NONE);
    assert_eq!(names(&controller.daemon.json("node list")), ["n1"]);
    controller.sync();
    site.wait_for_overrides(&["node h1 removed"]);
}

#[test]
fn an_upgrade_stops_at_the_first_domain_that_fails() {
    let (site, _) = Site::start(1);
    site.add_nodes(2..=2, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    let (first, second) = (site.joined_controller(), Controller::start(&site));
    second.join(&site.token("r2"));
    let _machines = (first.linux(1), second.linux(2));
    assert_says(&failure(&site.plane, "host adopt root@192.0.2.41"), "--domain");
    site.plane.cli("host adopt root@192.0.2.41 --domain r1");
    site.plane.cli("host adopt root@192.0.2.42 --domain r2");
    wait_for_list(&site, &["h1 ready", "h2 ready"]);

    let fault = first.make("h1 configure 1", "fail");
    assert_says(&failure(&site.plane, &scripts(&site.plane, "linux", 1)), "the disk is full");
    assert_eq!(second.take_journal(), NONE);
    drop(fault);
    site.plane.cli("host upgrade");
    wait_for_list(&site, &["h1 ready 1", "h2 ready 1"]);
    site.plane.cli("host release h1 h2");
    wait_for_list(&site, &[]);
}

#[test]
fn an_upgrade_that_a_crash_interrupts_is_not_taken_up_again() {
    let (site, _) = Site::start(1);
    let mut controller = site.joined_controller();
    let [mut machine] = controller.adopted();
    wait_for_list(&site, &["h1 ready"]);
    let wait = controller.make("h1 configure 1", "wait");
    let mut upgrade = in_background(&site.plane, &scripts(&site.plane, "linux", 1));
    controller.wait_for_step("h1 configure 1");
    controller.daemon.stop(Signal::SIGKILL);
    machine.restart();
    drop(wait);
    controller.daemon.launch();
    assert_eq!(exit_code(&mut upgrade), Some(1));
    assert_says(&upgrade.log(), "unknown");
    wait_for_list(&site, &["h1 failed"]);
    // Actions are claimed in order, so once this has run, no earlier one is left.
    site.plane.cli("host refresh h1");
    assert_eq!(controller.take_journal(), ["h1 configure 1"]);
}

#[test]
fn a_primary_needs_no_uplink_and_a_secondary_adopts_nothing() {
    let (site, _) = Site::start(1);
    let (primary, secondary) = (site.joined_controller(), Controller::start(&site));
    secondary.join(&site.token("r1 --secondary"));
    assert_says(&failure(&secondary.daemon, "host adopt root@192.0.2.41"), "primary");
    site.plane.cli(&scripts(&site.plane, "linux", 1));
    primary.sync();
    primary.cut();
    let [_machine] = primary.adopted();
    assert_eq!(primary.take_journal(), ["h1 configure 1"]);
    primary.mend();
    rackboot_lab::wait_until("contact is made again", || primary.attempt("sync now"));
    wait_for_list(&site, &["h1 ready 1"]);
}
