//! Moving a node from one domain to another.

use nix::sys::signal::Signal;
use rackboot_lab::{Storage, wait_until};
use serde_json::json;

use crate::common::Rack;
use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_move_waits_for_the_old_primary_and_keeps_the_old_address_reserved,
    a_forced_move_does_not_wait,
    a_move_can_be_undone,
    an_override_on_the_old_controller_holds_a_move_up,
);

const TAKE_THE_OLD_ADDRESS: &str = "node set n5 --ip 192.0.2.13";

/// Stops the primary of `r1`, and moves `n3` from there to `r2` and another address. Returns the two primaries.
fn begin_a_move(site: &Site) -> (Rack, Rack) {
    let (mut old, new) = (site.join("r1"), site.join("r2"));
    old.daemon.stop(Signal::SIGKILL);
    site.plane.cli("node set n3 --label rack=r2 --ip 192.0.2.23");
    (old, new)
}

#[track_caller]
fn assert_still_moving(site: &Site, new: &Rack) {
    assert_eq!(site.plane.json("status")["nodes_moving"], "n3");
    assert_eq!(site.node("n3")["placement"]["moving_from"], "r1");
    reconnect(new);
    site.wait_for_state("r2-1", "current");
    assert_eq!(names(&new.daemon.json("node list")), ["n4", "n5", "n6"]);
}

#[track_caller]
fn assert_arrives(site: &Site, new: &Rack) {
    wait_for_nodes(&new.daemon, &["n3", "n4", "n5", "n6"]);
    assert_eq!(site.plane.json("status")["nodes_moving"], "");
    let placement = &site.node("n3")["placement"];
    assert_eq!([&placement["domain"], &placement["moving_from"]], [&json!("r2"), &json!(null)]);
}

fn a_move_waits_for_the_old_primary_and_keeps_the_old_address_reserved(storage: Storage) {
    let mut site = Site::start(storage);
    let secondary = site.join("r1 --secondary");
    let (mut old, new) = begin_a_move(&site);
    // That the secondary, `r1-1`, has let go is not enough.
    wait_for_nodes(&secondary.daemon, &["n1", "n2"]);
    site.wait_for_state("r1-1", "current");
    assert_still_moving(&site, &new);

    site.plane.stop(Signal::SIGKILL);
    site.plane.launch();
    assert_still_moving(&site, &new);
    assert_says(&site.plane.refusal(TAKE_THE_OLD_ADDRESS), &["192.0.2.13", "reserved", "r1"]);

    old.daemon.launch();
    assert_arrives(&site, &new);
    assert_eq!(names(&old.daemon.json("node list")), ["n1", "n2"]);
    site.plane.cli(TAKE_THE_OLD_ADDRESS);
}

fn a_forced_move_does_not_wait(storage: Storage) {
    let site = Site::start(storage);
    let (_old, new) = begin_a_move(&site);
    assert_still_moving(&site, &new);
    site.plane.cli("domain force-move n3");
    assert_arrives(&site, &new);
    site.plane.cli(TAKE_THE_OLD_ADDRESS);
}

fn a_move_can_be_undone(storage: Storage) {
    let site = Site::start(storage);
    let (mut old, new) = begin_a_move(&site);
    site.plane.cli("node set n3 --label rack=r1");
    assert_eq!(site.plane.json("status")["nodes_moving"], "");
    old.daemon.launch();
    wait_until("n3 has its new address", || old.daemon.json("node list n3")[0]["ip"] == "192.0.2.23");
    assert_eq!(names(&new.daemon.json("node list")), ["n4", "n5", "n6"]);
}

fn an_override_on_the_old_controller_holds_a_move_up(storage: Storage) {
    let site = Site::start(storage);
    let (old, new) = (site.join("r1"), site.join("r2"));
    old.daemon.cli("node set n3 --var console=ttyS1");
    site.plane.cli("node set n3 --label rack=r2");
    wait_until("n3 is an orphan", || column(&site.plane.json("override list"), "state") == ["orphan"]);
    assert_still_moving(&site, &new);
    old.daemon.cli("override drop n3");
    assert_arrives(&site, &new);
}
