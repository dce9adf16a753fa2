//! Starting, stopping and crashing.

use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use rackboot_lab::{Storage, stdout_of, wait_until};
use serde_json::json;

use crate::common::PATIENCE;
use crate::reading::*;
use crate::site::*;

on_both_storages!(
    starts_with_no_set_up,
    a_restart_keeps_objects_generations_credentials_and_the_key,
    every_acknowledged_edit_outlives_a_kill,
    a_dry_run_changes_nothing,
);

fn starts_with_no_set_up(storage: Storage) {
    let mut site = Site::prepare(storage);
    assert!(!site.plane.path("data").exists());
    site.plane.launch();
    let status = site.plane.json("status");
    assert_eq!([&status["nodes"], &status["profiles"], &status["domains"]], [0, 0, 0]);
    for listing in ["node list", "profile list", "domain list", "token list", "override list"] {
        assert_eq!(site.plane.json(listing), json!([]), "{listing}");
    }
    assert_eq!(status_of(&mut curl(&site.plane, "/readyz")), 200);
    let mode = site.plane.socket().metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o007, 0, "whoever opens the socket can do everything");
    assert!(site.plane.stop(Signal::SIGTERM).success());
}

fn a_restart_keeps_objects_generations_credentials_and_the_key(storage: Storage) {
    let mut site = Site::start(storage);
    let rack = site.join("r1");
    let (admin_token, join_token) = (site.admin_token("ops"), site.join_token("r2"));
    let state = |site: &Site| {
        let generations = column(&site.plane.json("domain list"), "generation");
        let ids = [site.node("n1")["id"].clone(), site.node("n6")["id"].clone()];
        (site.plane.json("export"), site.plane.json("audit"), generations, ids)
    };
    let before = state(&site);
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        site.plane.stop(signal);
        site.plane.launch();
        assert_eq!(state(&site), before, "after {signal}");
    }

    stdout_of(&mut remote(&site.plane, &admin_token, "status"));
    site.plane.cli("node remove n3");
    reconnect(&rack);
    wait_for_nodes(&rack.daemon, &["n1", "n2"]);
    let latecomer = site.rack();
    latecomer.daemon.cli(&format!("join {join_token}"));
    wait_for_bootable(&latecomer, 3);
}

fn every_acknowledged_edit_outlives_a_kill(storage: Storage) {
    let mut site = Site::start(storage);
    for round in 0..3 {
        let acknowledged = AtomicUsize::new(0);
        let label = |step| format!("round{round}={step}");
        std::thread::scope(|scope| {
            let plane = &site.plane;
            scope.spawn(|| {
                for step in 1..1000 {
                    let mut edit = plane.cli_command(&["node", "set", "all", "--label", &label(step)]);
                    if !edit.output().unwrap().status.success() {
                        break;
                    }
                    acknowledged.store(step, Ordering::SeqCst);
                }
            });
            wait_until("some edits are made", || acknowledged.load(Ordering::SeqCst) >= 3);
            plane.process().signal(Signal::SIGKILL);
        });
        site.plane.stop(Signal::SIGKILL);
        site.plane.launch();

        // The edit that was under way is wholly there or wholly missing.
        let last = acknowledged.into_inner();
        let nodes = site.plane.json("node list");
        let all_have = |step: usize| {
            let mut nodes = nodes.as_array().unwrap().iter();
            nodes.all(|node| node["labels"][format!("round{round}")] == step.to_string().as_str())
        };
        assert_eq!(names(&nodes).len(), 6);
        assert!(all_have(last) || all_have(last + 1), "{} was acknowledged: {nodes}", label(last));
    }
}

fn a_dry_run_changes_nothing(storage: Storage) {
    let site = Site::start(storage);
    let state = || ["export", "domain list", "audit"].map(|line| site.plane.json(line));
    let before = state();
    for edit in ["node set n1 --label rack=r2", "domain set r1 --select n1", "domain remove r2"] {
        assert_says(&site.plane.cli(&format!("{edit} --dry-run")), &["dry run"]);
    }
    assert_eq!(state(), before);
}

#[test]
fn a_second_plane_on_the_same_folder_is_refused_and_the_first_goes_on() {
    let site = Site::start(Storage::Embedded);
    let mut second = site.plane.command("serve");
    let message = refusal_of(second.args(["--listen", "127.0.0.1:8444"]));
    assert_says(&message, &[site.plane.path("data").to_str().unwrap()]);
    site.plane.cli("node remove n1");
    assert_eq!(site.plane.json("status")["nodes"], 5);
}

#[test]
fn a_port_in_use_is_named() {
    let site = Site::prepare(Storage::Embedded);
    let _holder = site.plane.host().enter(|| std::net::TcpListener::bind(LISTEN)).unwrap();
    assert_says(&refusal_of(&mut site.plane.serve_command(&[])), &[LISTEN, "in use"]);
}

#[test]
fn a_client_that_never_shakes_hands_holds_up_no_other_and_is_dropped() {
    let site = Site::empty(Storage::Embedded);
    let mut silent = site.plane.host().enter(|| TcpStream::connect(LISTEN)).unwrap();
    assert_eq!(status_of(&mut curl(&site.plane, "/readyz")), 200);
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}
