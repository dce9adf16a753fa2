//! Several planes on one database and bucket.

use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use rackboot_lab::{Plane, Process, Storage, stdout_of, wait_until};

use crate::reading::*;
use crate::site::*;

fn start_replica(site: &Site) -> Plane {
    let mut replica = site.plane.replica(&format!("{ADDRESS}:8444"));
    replica.launch();
    replica
}

fn wait_for_readyz(plane: &Plane, status: u16) {
    wait_until(&format!("/readyz answers {status}"), || status_of(&mut curl(plane, "/readyz")) == status);
}

#[test]
fn edits_files_tokens_and_reports_cross_between_replicas() {
    let site = Site::start(Storage::Services);
    let replica = start_replica(&site);
    let rack = site.join("r1");

    let new_kernel = random_bytes(200_000);
    std::fs::write(replica.path("vmlinuz"), &new_kernel).unwrap();
    replica.cli("profile set linux --kernel vmlinuz");
    wait_until("the rack has it", || rack.daemon.json("node list n1")[0]["next_boot"]["revision"] == 2);
    rack.assert_n1_boots(&new_kernel);
    wait_until("the replica shows the boot", || replica.cli("why n1").contains("kernel"));
    wait_until("the replica shows the controller", || {
        named(&replica.json("domain list"), "r1")["controllers"][0]["state"] == "current"
    });

    let token = site.admin_token("ops");
    let is_admitted = || remote(&replica, &token, "status").output().unwrap().status.success();
    wait_until("the replica admits the token", is_admitted);
    site.plane.cli("token revoke ops");
    wait_until("the replica refuses the token", || !is_admitted());
    replica.cli("controller revoke r1-1");
    wait_until("the rack is refused", || rack.daemon.json("status").to_string().contains("Revoked"));
}

#[test]
fn edits_on_two_replicas_at_once_lose_nothing() {
    let site = Site::start(Storage::Services);
    let replica = start_replica(&site);
    let planes = [("a", &site.plane), ("b", &replica)];
    std::thread::scope(|scope| {
        for (side, plane) in planes {
            scope.spawn(move || {
                (0..20).for_each(|n| drop(plane.cli(&format!("node set n1 --var {side}{n}=set"))))
            });
        }
    });
    for (side, plane) in planes {
        wait_until(&format!("{side} has all edits"), || {
            plane.json("node list n1")[0]["vars"].as_object().unwrap().len() == 40
        });
    }
    assert_eq!(site.plane.json("domain list"), replica.json("domain list"));
}

#[test]
fn of_two_edits_that_collide_on_two_replicas_one_is_refused() {
    let site = Site::start(Storage::Services);
    let replica = start_replica(&site);
    for round in 0..8 {
        let address = format!("192.0.2.{}", 100 + round);
        let mut edits = [(&site.plane, "n1"), (&replica, "n4")].map(|(plane, node)| {
            Process::spawn(&mut plane.cli_command(&["node", "set", node, "--ip", &address]))
        });
        wait_until("both edits end", || edits.iter_mut().all(|edit| edit.exit_status().is_some()));
        edits.sort_by_key(|edit| edit.log().contains("also used"));
        assert_eq!(edits.map(|mut edit| edit.exit_status().unwrap().code()), [Some(0), Some(1)]);
    }
}

#[test]
fn replicas_that_start_at_once_on_an_empty_database_agree_on_one_key() {
    let site = Site::prepare(Storage::Services);
    let replicas = [8444, 8445, 8446, 8447].map(|port| site.plane.replica(&format!("{ADDRESS}:{port}")));
    let mut processes = replicas.each_ref().map(|replica| Process::spawn(&mut replica.serve_command(&[])));
    wait_until("all serve", || {
        assert!(processes.iter_mut().all(|process| process.exit_status().is_none()), "one ended");
        replicas.iter().all(|replica| UnixStream::connect(replica.socket()).is_ok())
    });
    let pin = curl_pin(replicas[0].cli("token add ops").trim());
    for replica in &replicas {
        assert_eq!(status_of(curl(replica, "/readyz").args(["--pinnedpubkey", &pin])), 200);
    }
}

#[test]
fn a_replica_keeps_nothing_of_its_own() {
    let mut site = Site::start(Storage::Services);
    let (objects, token) = (site.plane.cli("export"), site.admin_token("ops"));
    site.plane.stop(Signal::SIGKILL);
    std::fs::remove_dir_all(site.plane.path("data")).unwrap();
    site.plane.launch();
    assert_eq!(stdout_of(&mut remote(&site.plane, &token, "export")), objects);
    wait_for_bootable(&site.join("r1"), 3);
}

#[test]
fn a_replica_that_was_left_running_follows_a_restore() {
    let mut site = Site::start(Storage::Services);
    let (forgotten, file) = (start_replica(&site), site.plane.path("fleet.tar"));
    site.plane.backup(&file);
    // The restore's own change gets the same number as this one.
    forgotten.cli("node remove n6");
    site.plane.stop(Signal::SIGTERM);
    site.plane.restore(&file);
    wait_for_nodes(&forgotten, &["n1", "n2", "n3", "n4", "n5", "n6"]);
}

#[test]
fn a_replica_is_unready_while_its_database_is_away() {
    let site = Site::start(Storage::Services);
    let rack = site.join("r1");
    let bearer = format!("Authorization: Bearer {}", site.admin_token("ops"));
    site.plane.postgres().stop();
    wait_for_readyz(&site.plane, 503);
    assert_eq!(status_of(curl(&site.plane, "/v1/profiles").args(["--header", &bearer])), 503);
    assert_says(&site.plane.refusal("node remove n1"), &["database"]);
    assert_says(&rack.daemon.refusal("sync now"), &["database"]);

    site.plane.postgres().launch(&[]);
    wait_for_readyz(&site.plane, 200);
    site.plane.cli("node remove n3");
    reconnect(&rack);
    wait_for_nodes(&rack.daemon, &["n1", "n2"]);
}

#[test]
fn a_later_schema_that_only_adds_is_served() {
    let site = Site::start(Storage::Services);
    site.plane.postgres().sql("create table later (id bigint); update schema set version = version + 1");
    let version = site.plane.postgres().sql("select version from schema");
    start_replica(&site).cli("node remove n1");
    site.plane.cli("node remove n2");
    assert_eq!(site.plane.json("status")["nodes"], 4);
    assert_eq!(site.plane.postgres().sql("select version from schema"), version);
}

#[test]
fn a_schema_that_shuts_this_release_out_makes_it_unready_and_refuses_its_start() {
    let site = Site::start(Storage::Services);
    site.plane.postgres().sql("update schema set version = version + 1, oldest_reader = version + 1");
    wait_for_readyz(&site.plane, 503);
    assert_says(&site.plane.refusal("node remove n1"), &["newer"]);
    let replica = site.plane.replica(&format!("{ADDRESS}:8444"));
    assert_says(&refusal_of(&mut replica.serve_command(&[])), &["newer"]);
}
