//! Allocations that a plane makes while its controllers answer.

use serde_json::json;

use crate::fixture::{Controller, assert_says, text, wait_for};
use crate::rig::*;

#[test]
fn it_is_packed_into_the_smallest_domain_or_spread_over_both() {
    let site = site_with(&[3, 2]);
    let (first, second, plane) = (site.primary_of("r1"), site.primary_of("r2"), &site.plane);
    let strict = add_manual(plane, "strict --count 4 --strict");
    assert_says(text(&strict["message"]), "no one domain");
    add_manual(plane, "packed --count 2");
    assert_eq!(members(&wait_for_phase(plane, "packed", "Booting")), ["n[4-5]"]);
    assert_says(&second.daemon.refusal("allocation remove packed"), "remove it there");
    for name in ["strict", "packed"] {
        plane.cli(&format!("allocation remove {name}"));
    }
    wait_until_none_is_left(plane);

    add_manual(plane, "spread --count 2 --spread domain");
    let spread = wait_for_phase(plane, "spread", "Booting");
    assert_eq!(members(&spread), ["n1", "n4"]);
    assert_eq!([0, 1].map(|at| text(&spread["members"][at]["domain"])), ["r1", "r2"]);
    first.come_up(1);
    second.come_up(4);
    plane.cli("wait allocation spread --timeout 90");
    assert_eq!(plane.cli("group export ranges allocation=spread").trim(), "n[1,4]");
    assert_says(&plane.cli("audit"), "allocation spread");
}

#[test]
fn c19_a_share_is_bound_whole_or_not_at_all() {
    let site = site_with(&[2]);
    let (controller, relay) = site.relayed_controller();
    // The plane still takes n1 for free.
    relay.block("report");
    add_manual(&controller.daemon, "local --count 1");
    add_manual(&site.plane, "train --count 2 --patience 600");
    let share = wait_for_phase(&controller.daemon, "train", "Pending");
    assert_says(text(&share["message"]), "lacks 1");
    assert_eq!((members(&share).len(), bound(&controller.daemon)), (0, vec!["n1".into()]));
    assert_eq!(controller.boot(2).cmdline, "host=n2");

    controller.daemon.cli("allocation remove local");
    assert_eq!(members(&wait_for_phase(&controller.daemon, "train", "Bound")), ["n[1-2]"]);
}

#[test]
fn a_refused_share_goes_to_another_domain() {
    let site = site_with(&[2, 3]);
    let ((first, relay), _second) = (site.relayed_controller(), site.primary_of("r2"));
    relay.block("report");
    add_manual(&first.daemon, "local --count 1");
    add_manual(&site.plane, "train --count 2 --patience 600");
    wait_for_phase(&first.daemon, "train", "Pending");
    relay.pass("report");
    first.reconnect();

    assert_eq!(members(&wait_for_phase(&site.plane, "train", "Booting")), ["n[3-4]"]);
    wait_for("r1 drops its share", || view(&first.daemon, "train"), serde_json::Value::is_null);
    assert_eq!(bound(&first.daemon), ["n1"]);
    assert_eq!(view(&site.plane, "local")["controller"], "r1-1");
    assert_says(&site.plane.refusal("allocation remove local"), "removed there");
}

#[test]
fn nothing_is_rebooted_until_every_share_has_its_files() {
    let site = site_with(&[1, 1]);
    let ((first, relay), second) = (site.relayed_controller(), site.primary_of("r2"));
    let bmcs = [site.bmcs(&first, 1..=1).remove(0), site.bmcs(&second, 2..=2).remove(0)];
    relay.block("artifacts");
    let kernel = site.set_profile("job");
    add(&site.plane, "train --count 2");
    wait_for("r2 is ready", || view(&second.daemon, "train"), |share| share["is_launchable"] == true);
    second.sync();
    assert_says(text(&wait_for_phase(&site.plane, "train", "Bound")["message"]), "r1: the files");
    // Adding one makes the plane look at all, and a later action comes after any launch.
    add(&site.plane, "other --count 9");
    site.plane.cli("power status all");
    assert!(bmcs.iter().all(|bmc| bmc.commands().is_empty()));

    relay.pass("artifacts");
    first.reconnect();
    bmcs.iter().for_each(wait_for_launch);
    assert!(first.boot(1).kernel == kernel);
}

#[test]
fn the_plane_neither_moves_nor_removes_nor_installs_what_is_bound() {
    let site = site_with(&[1, 1]);
    site.set_profile("alma --install --select all --priority 10");
    let (controller, plane) = (site.primary_of("r1"), &site.plane);
    add_manual(plane, "train --count 1");
    wait_for_phase(plane, "train", "Booting");
    controller.sync();
    for line in [
        "node set n1 --label rack=r2",
        "domain set r1 --select rack=r9",
        "node remove n1",
        "node install n1",
        "profile remove job",
    ] {
        assert_says(&plane.refusal(line), "allocation train");
    }
    assert_eq!(controller.boot(1).cmdline, "job=n1");
}

#[test]
fn an_allocation_wins_over_the_planes_pin_and_that_returns() {
    let site = site_with(&[2]);
    site.set_profile("pinned --cmdline pinned");
    site.plane.cli("node set all --profile pinned");
    let controller = site.primary_of("r1");
    controller.daemon.cli("node set n1 --profile linux");
    controller.sync();
    add_manual(&site.plane, "train --count 1");
    assert_eq!(members(&wait_for_phase(&site.plane, "train", "Booting")), ["n2"]);
    assert_eq!(controller.boot(2).cmdline, "job=n2");
    site.plane.cli("allocation remove train");
    wait_until_none_is_left(&site.plane);
    controller.sync();
    assert_eq!(controller.boot(2).cmdline, "pinned");
}

#[test]
fn the_end_of_a_lifetime_on_the_plane_frees_the_nodes_for_the_next() {
    let site = site_with(&[1]);
    let controller = site.primary_of("r1");
    add_manual(&site.plane, "brief --count 1 --lifetime 3");
    add_manual(&site.plane, "next --count 1");
    site.plane.cli("wait allocation brief --for gone --timeout 90");
    assert_eq!(members(&wait_for_phase(&site.plane, "next", "Booting")), ["n1"]);
    assert_eq!(listed(&controller.daemon).len(), 1);
}

#[test]
fn a_secondary_boots_the_profile_of_a_bound_node_and_binds_none() {
    let site = site_with(&[2]);
    let (primary, secondary) = (site.primary_of("r1"), Controller::start(&site));
    secondary.join(&site.token("r1 --secondary"));
    add_manual(&site.plane, "train --count 1");
    wait_for_phase(&site.plane, "train", "Booting");
    add_manual(&primary.daemon, "local --count 1");
    let wait_for_script = |node: &str, words: &str| {
        let script = || secondary.daemon.cli(&format!("render {node}"));
        wait_for(&format!("the secondary has {words}"), script, |script| script.contains(words));
    };
    for number in 1..=2 {
        wait_for_script(&format!("n{number}"), "job=");
        assert_eq!(secondary.boot(number).cmdline, format!("job=n{number}"));
    }
    assert_says(&secondary.daemon.refusal("allocation add own --count 1 --profile job"), "primary");

    site.plane.cli("allocation remove train");
    wait_for_script("n1", "host=n1");
}

#[test]
fn leave_makes_a_share_the_controllers_own() {
    let site = site_with(&[1]);
    let controller = site.primary_of("r1");
    let bmc = site.bmcs(&controller, 1..=1).remove(0);
    add(&site.plane, "train --count 1");
    wait_for_launch(&bmc);
    site.plane.cli("controller revoke r1-1");
    site.plane.cli("allocation remove train");
    site.plane.cli("wait allocation train --for gone --timeout 90");
    assert_eq!(bound(&controller.daemon), ["n1"]);

    controller.daemon.cli("leave");
    let own = || view(&controller.daemon, "train");
    assert_eq!(
        members(&wait_for("it is its own", own, |view| view["is_from_plane"] == json!(false))),
        ["n1"]
    );
    assert_eq!(controller.boot(1).cmdline, "job=n1");
    controller.daemon.cli("allocation remove train");
    assert_eq!(controller.boot(1).cmdline, "host=n1");
    assert_eq!(bmc.commands(), NETBOOT);
}

#[test]
fn a_pin_from_the_plane_waits_for_the_release() {
    let site = site_with(&[1]);
    let controller = site.primary_of("r1");
    add_manual(&site.plane, "train --count 1");
    wait_for_phase(&site.plane, "train", "Booting");
    controller.sync();
    let report = site.plane.cli("node set n1 --profile local-disk");
    assert!(report.contains("only after its release") && !report.contains("own disk"), "{report}");
    controller.sync();
    assert_eq!(controller.boot(1).cmdline, "job=n1");
}
