//! `join` and `leave`.

use std::io::Write;
use std::process::Stdio;

use crate::fixture::*;

#[test]
fn local_nodes_stay_and_those_of_the_same_name_become_the_planes() {
    let (site, kernel) = Site::start(3);
    let controller = Controller::start(&site);
    controller.daemon.cli(&format!("{} --label rack=r1", add_node(1)));
    controller.daemon.cli(&format!("node add n2 --mac {} --ip 192.0.2.99 --label rack=old", mac_of(2)));
    controller.daemon.cli(&add_node(9));
    controller.lease(crate::common::N1);
    controller.wait_for_event("n1", "acknowledged");

    controller.join(&site.token("r1"));
    assert_eq!(names(&controller.daemon.json("node list")), ["n1", "n2", "n3", "n9"]);
    let differences = ["node n2 changed ip labels.rack", "node n9 added"];
    assert_eq!(controller.overrides(), differences);
    site.wait_for_overrides(&differences);
    assert_eq!(controller.node("n2")["ip"], "192.0.2.99");
    assert_says(&controller.daemon.cli("why n1"), "acknowledged");
    wait_for(
        "the plane has the old timeline",
        || site.plane.cli("why n1"),
        |why| why.contains("acknowledged"),
    );
    controller.assert_boots(&kernel);

    site.plane.cli("node set n1 --name first");
    controller.sync();
    assert_says(&controller.daemon.cli("why first"), "acknowledged");
    assert_eq!(controller.overrides(), differences);
}

#[test]
fn a_local_profile_of_the_same_name_keeps_its_differences() {
    let (site, planes_kernel) = Site::start(1);
    let controller = Controller::start(&site);
    controller.daemon.cli(&format!("{} --label rack=r1", add_node(1)));
    let own_kernel = controller.add_profile();
    controller.join(&site.token("r1"));
    assert_eq!(controller.overrides(), ["profile linux changed kernel"]);
    controller.assert_boots(&own_kernel);

    controller.daemon.cli("override drop --profile linux");
    controller.sync();
    controller.assert_boots(&planes_kernel);
}

#[test]
fn a_bad_spent_or_clipped_token_is_refused_and_changes_nothing() {
    let (site, kernel) = Site::start(1);
    let spent = site.token("r1 --secondary");
    Controller::start(&site).join(&spent);
    let (controller, good) = (Controller::start(&site), site.token("r1"));
    let cases = [
        ("hello".to_owned(), "not a join token"),
        (site.plane.cli("token add ops").trim().into(), "not a join token"),
        (good[..good.len() - 9].into(), "cut short"),
        (token::with(&good, "urls", ["http://198.51.100.1:8443"]), "altered"),
        (token::with(&good, "urls", ["https://198.51.100.1:1"]), "198.51.100.1:1"),
        (token::with(&good, "pin", sha256("another")), "key"),
        (token::with(&good, "secret", "guess"), "token"),
        (spent, "token"),
    ];
    for (token, words) in cases {
        assert_says(&controller.daemon.refusal(&format!("join {token}")), words);
        let status = controller.daemon.json("status");
        assert!(status["sync"].is_null() && status["nodes"] == 0, "{status:#}");
    }
    controller.join(&good);
    controller.assert_boots(&kernel);

    controller.daemon.refusal(&format!("join {}", token::with(&good, "secret", "guess")));
    controller.sync();
    assert_eq!(controller.sync_status()["controller"], "r1-2");
}

#[test]
fn the_token_can_come_from_standard_input() {
    let (site, _) = Site::start(2);
    let controller = Controller::start(&site);
    let mut join = controller.daemon.cli_command(&["join", "-"]);
    let mut join = join.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(join.stdin.take().unwrap(), "{}", site.token("r1")).unwrap();
    assert!(join.wait_with_output().unwrap().status.success());
    assert_eq!(controller.node_count(), 2, "join returns once the intent is served");
}

#[test]
fn after_joining_again_the_plane_shows_each_event_once() {
    let (site, kernel) = Site::start(1);
    let controller = site.joined_controller();
    controller.assert_boots(&kernel);
    wait_for("the plane has the boot", || site.plane.cli("why n1"), |why| why.contains("/kernel"));

    controller.join(&site.token("r1"));
    controller.curl("http://192.0.2.1/after-joining");
    wait_for("the new controller reports", || site.plane.cli("why n1"), |why| why.contains("after-joining"));
    assert_eq!(times_sent(&site.plane.json("why n1"), "/kernel"), 1);
}

#[test]
fn another_domain_is_refused_until_the_first_is_left() {
    let (site, kernel) = Site::start(1);
    site.add_nodes(2..=2, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    let (controller, rightful) = (site.joined_controller(), Controller::start(&site));
    rightful.join(&site.token("r2"));

    assert_says(&controller.daemon.refusal(&format!("join {}", site.token("r2"))), "r1");
    controller.sync();
    assert_eq!(controller.sync_status()["domain"], "r1");
    assert_eq!(names(&controller.daemon.json("node list")), ["n1"]);
    controller.assert_boots(&kernel);
    assert!(rightful.attempt("sync now"), "the refused join shut out the other domain's primary");

    controller.daemon.cli("leave");
    controller.join(&site.token("r2"));
    assert_eq!(controller.overrides(), ["node n1 added"]);
    assert_eq!(controller.node_count(), 2);
}

#[test]
fn leaving_keeps_everything_with_or_without_the_plane() {
    for is_cut in [false, true] {
        let (site, kernel) = Site::start(3);
        let mut controller = site.joined_controller();
        controller.daemon.cli("node set n2 --label mine=yes");
        controller.daemon.cli("node remove n3");
        controller.assert_boots(&kernel);
        let objects = controller.daemon.cli("export");
        if is_cut {
            controller.cut();
        }
        controller.daemon.cli("leave");
        if !is_cut {
            site.wait_for_primary("revoked");
        }
        controller.wait_for_history();
        controller.crash_and_restart();

        assert_eq!(controller.daemon.cli("export"), objects);
        assert!(controller.daemon.json("status")["sync"].is_null());
        assert_says(&controller.daemon.cli("why n1"), "/kernel");
        controller.assert_boots(&kernel);
        controller.wait_until_untroubled();
        controller.daemon.refusal("sync now");
    }
}
