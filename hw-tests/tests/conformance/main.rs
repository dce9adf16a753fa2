//! The conformance suite and schemathesis against the real plane, and the suite against wrong ones.

mod faults;
mod front;
mod generated;
mod suite;

use rackboot_lab::{Host, Plane, Storage};

use crate::suite::Suite;

fn start_plane(storage: Storage) -> Plane {
    Plane::start(&Host::new(), "127.0.0.1:8443", storage)
}

fn all_rules_but(left_out: &[u8]) -> Vec<u8> {
    (1..=26).filter(|rule| !left_out.contains(rule)).collect()
}

/// Adds what a site has of its own, which the suite must neither trip over nor touch.
fn add_site(plane: &Plane) {
    std::fs::write(plane.path("vmlinuz"), "a kernel").unwrap();
    plane.cli("node add n1 --mac 52:54:00:00:00:01 --ip 192.0.2.11 --label rack=r1");
    plane.cli("profile set compute --select all --kernel vmlinuz");
    plane.cli("domain add r1 --select rack=r1");
}

fn keeps_every_rule(storage: Storage) {
    let mut plane = start_plane(storage);
    add_site(&plane);
    let before = plane.cli("export");

    let run = Suite::with_driver(&plane).run(&mut plane);
    assert_eq!(run.rules("passed"), all_rules_but(&[]), "{run}");
    assert!(run.succeeded && !run.output.contains("SHOULD"), "{run}");
    assert_eq!(plane.cli("export"), before);
    assert_eq!(plane.json("domain list").as_array().unwrap().len(), 1);
}

#[test]
fn the_plane_keeps_every_rule_on_sqlite() {
    keeps_every_rule(Storage::Embedded);
}

#[test]
fn the_plane_keeps_every_rule_on_postgresql_and_s3() {
    keeps_every_rule(Storage::Services);
}

#[test]
fn over_the_network_the_driver_lacks_crashes_and_restores_and_those_rules_are_skipped() {
    let mut plane = start_plane(Storage::Embedded);
    let mut suite = Suite::with_driver(&plane);
    let token = plane.cli("token add suite --write");
    suite.command.env("PLANE_SERVER", plane.url()).env("RACKBOOT_TOKEN", token.trim());
    suite.command.env_remove("PLANE_DATA").env_remove("PLANE_KILL").env_remove("PLANE_START");

    let run = suite.run(&mut plane);
    assert_eq!(run.rules("passed"), all_rules_but(&[8, 15, 21, 23]), "{run}");
    assert_eq!(run.rules("skipped"), [8, 15, 21, 23], "{run}");
    assert!(run.succeeded, "{run}");
}

#[test]
fn a_token_alone_checks_some_rules_and_is_spent() {
    let mut plane = start_plane(Storage::Embedded);
    add_site(&plane);
    let token = plane.cli("domain token r1 --secondary");

    let run = Suite::with_token(&plane, &token).run(&mut plane);
    let passed = [1, 3, 16, 17, 26];
    assert_eq!(run.rules("passed"), passed, "{run}");
    assert_eq!(run.rules("skipped"), all_rules_but(&passed), "{run}");
    assert!(run.succeeded && run.output.contains("The token is spent"), "{run}");
    assert_eq!(plane.json("domain list")[0]["controllers"][0]["state"], "revoked");

    let again = Suite::with_token(&plane, &token).run(&mut plane);
    assert!(!again.succeeded && again.output.contains("invalid_token"), "{again}");
}
