//! Accepting and dropping overrides at the plane.

use nix::sys::signal::Signal;
use rackboot_lab::{Storage, wait_until};
use serde_json::json;

use crate::common::Rack;
use crate::reading::*;
use crate::site::*;

on_both_storages!(
    accepting_makes_each_kind_of_override_the_intent,
    dropping_goes_back_to_the_intent,
    a_field_and_a_controller_can_be_chosen,
    a_drop_that_is_not_claimed_in_time_never_runs,
    a_profile_is_accepted_once_the_plane_has_its_files,
);

/// Each is such as `r1-1 n1 changed`.
#[track_caller]
fn wait_for_overrides(site: &Site, expected: &[&str]) {
    wait_until(&format!("the overrides are {expected:?}"), || {
        let overrides = site.plane.json("override list");
        let words =
            |of: &serde_json::Value| ["controller", "name", "state"].map(|field| of[field].to_string());
        let mut listed: Vec<_> =
            overrides.as_array().unwrap().iter().map(|of| words(of).join(" ").replace('"', "")).collect();
        listed.sort();
        listed == expected
    });
}

fn override_in_every_way(site: &Site) -> Rack {
    let rack = site.join("r1");
    rack.daemon.cli("node set n1,n3 --var console=ttyS1");
    rack.daemon.cli("node remove n2");
    rack.daemon.cli("node add n7 --mac 02:00:00:00:00:17 --ip 192.0.2.17 --label rack=r1");
    site.plane.cli("node remove n3");
    wait_for_overrides(site, &["r1-1 n1 changed", "r1-1 n2 removed", "r1-1 n3 orphan", "r1-1 n7 added"]);
    assert_eq!(site.controller("r1-1")["overrides"], 4);
    rack
}

fn accepting_makes_each_kind_of_override_the_intent(storage: Storage) {
    let site = Site::start(storage);
    let rack = override_in_every_way(&site);
    let local_nodes = rack.daemon.json("export")["nodes"].clone();
    site.plane.cli("override accept n1,n2,n3,n7");
    assert_eq!(names(&site.plane.json("node list rack=r1")), ["n1", "n3", "n7"]);
    assert_eq!([&site.node("n1")["vars"]["console"], &site.node("n3")["vars"]["console"]], ["ttyS1"; 2]);
    wait_for_overrides(&site, &[]);
    assert_eq!(rack.daemon.json("export")["nodes"], local_nodes);
}

fn dropping_goes_back_to_the_intent(storage: Storage) {
    let site = Site::start(storage);
    let rack = override_in_every_way(&site);
    let intent = site.plane.json("export");
    assert_eq!(site.plane.json("override drop all")[0]["outcome"]["state"], "done");
    wait_for_overrides(&site, &["r1-1 n7 added"]);
    assert_eq!(names(&rack.daemon.json("node list")), ["n1", "n2", "n7"]);
    assert_eq!(rack.daemon.json("node list n1")[0]["vars"]["console"], json!(null));
    assert_eq!(site.plane.json("export"), intent);
}

fn a_field_and_a_controller_can_be_chosen(storage: Storage) {
    let site = Site::start(storage);
    let (primary, secondary) = (site.join("r1"), site.join("r1 --secondary"));
    primary.daemon.cli("node set n1 --var console=ttyS1 --var debug=yes");
    secondary.daemon.cli("node set n1 --var console=ttyS2");
    wait_for_overrides(&site, &["r1-1 n1 changed", "r1-2 n1 changed"]);

    site.plane.cli("override accept n1 --controller r1-1 --field vars.console");
    assert_eq!(site.node("n1")["vars"], json!({"console": "ttyS1"}));
    site.plane.cli("override drop n1 --controller r1-2");
    wait_for_overrides(&site, &["r1-1 n1 changed"]);
    wait_until("only the other field differs", || {
        site.plane.json("override list")[0]["fields"]
            == json!([{"field": "vars.debug", "local": "yes", "upstream": null}])
    });
    wait_until("the secondary follows", || {
        secondary.daemon.json("node list n1")[0]["vars"] == site.node("n1")["vars"]
    });
}

fn a_drop_that_is_not_claimed_in_time_never_runs(storage: Storage) {
    let site = Site::start(storage);
    let mut rack = site.join("r1");
    rack.daemon.cli("node set n1 --var console=ttyS1");
    wait_for_overrides(&site, &["r1-1 n1 changed"]);
    rack.daemon.stop(Signal::SIGTERM);
    assert_says(&site.plane.refusal("override drop n1 --wait 1"), &["r1-1", "expired"]);

    site.plane.cli("node remove n3");
    rack.daemon.launch();
    site.wait_for_state("r1-1", "current");
    rack.daemon.cli("sync now");
    assert_eq!(rack.daemon.json("node list n1")[0]["vars"]["console"], "ttyS1");
}

fn a_profile_is_accepted_once_the_plane_has_its_files(storage: Storage) {
    let site = Site::start(storage);
    let rack = site.join("r1");
    let kernel = rack.write_random("rescue", 1000);
    rack.daemon.cli("profile set rescue --kernel rescue --cmdline single");
    wait_for_overrides(&site, &["r1-1 rescue added"]);
    assert_says(&site.plane.refusal("override accept --profile rescue"), &["rescue", "kernel"]);

    site.write("rescue", kernel);
    site.plane.cli("profile set rescue --kernel rescue");
    wait_for_overrides(&site, &["r1-1 rescue changed"]);
    site.plane.cli("override accept --profile rescue");
    assert_eq!(named(&site.plane.json("export")["profiles"], "rescue")["cmdline"], "single");
    wait_for_overrides(&site, &[]);
}
