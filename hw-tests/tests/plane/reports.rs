//! What the plane shows of its controllers.

use rackboot_lab::{Storage, wait_until};
use serde_json::json;

use crate::common::N1;
use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_boot_and_the_readiness_of_its_rack_show_on_the_plane,
    silence_reads_as_unknown_and_the_last_report_stays_with_its_age,
    a_record_that_was_set_aside_needs_attention,
);

fn a_boot_and_the_readiness_of_its_rack_show_on_the_plane(storage: Storage) {
    let site = Site::start(storage);
    site.plane.cli("node set n3 --profile local-disk");
    let rack = site.join("r1");
    // A node that is meant for its own disk boots as it should.
    wait_until("three nodes can boot", || site.plane.json("status")["nodes_bootable"] == 3);
    let status = site.plane.json("status");
    assert_eq!([&status["nodes"], &status["nodes_on_own_disk"], &status["nodes_unknown"]], [6, 0, 3]);
    assert_eq!(site.controller("r1-1")["reported"]["accepted"], site.domain("r1")["generation"]);
    assert_says(&site.plane.cli("domain list"), &["r1-1", "current"]);

    rack.assert_n1_boots(&kernel());
    let kinds = |server: &rackboot_lab::Server| column(&server.json("why n1")["events"], "kind");
    rack.wait_for_event("n1", "kernel");
    wait_until("the plane has the timeline", || kinds(&site.plane) == kinds(&rack.daemon));
    assert!(site.node("n1")["last_event"].is_object());
    assert_eq!(site.node("n2")["last_event"], json!(null));
    for other_name in ["02:00:00:00:00:11", "192.0.2.11"] {
        assert_says(&site.plane.cli(&format!("why {other_name}")), &["n1", "kernel", "r1-1"]);
    }
}

fn silence_reads_as_unknown_and_the_last_report_stays_with_its_age(storage: Storage) {
    let mut site = Site::start(storage);
    let rack = site.join("r1");
    rack.lease(N1);
    wait_until("all is reported", || {
        site.plane.cli("why n1").contains("acknowledged") && site.plane.json("status")["nodes_bootable"] == 3
    });
    assert_eq!(site.node("n1")["placement"]["is_unknown"], false);
    let generation = site.domain("r1")["generation"].clone();

    rack.server.cut("up0");
    site.restart_later("+10m");
    let controller = site.controller("r1-1");
    assert_eq!(controller["state"], "unknown");
    assert!(controller["seconds_since_contact"].as_u64().unwrap() >= 600);
    assert_eq!([&controller["reported"]["accepted"], &site.domain("r1")["generation"]], [&generation; 2]);
    let status = site.plane.json("status");
    assert_eq!([&status["nodes_bootable"], &status["nodes_unknown"]], [0, 6]);
    assert_eq!(site.node("n1")["placement"]["is_unknown"], true);
    assert_says(&site.plane.cli("why n1"), &["acknowledged", "silent for"]);
    for line in ["status", "domain list", "node list n1", "why n1"] {
        let text = site.plane.cli(line);
        assert!(text.contains("unknown") && !text.contains("down"), "{line}:\n{text}");
    }

    rack.server.mend("up0");
    reconnect(&rack);
    site.wait_for_state("r1-1", "current");
    assert_eq!(site.node("n1")["placement"]["is_unknown"], false);
}

fn a_record_that_was_set_aside_needs_attention(storage: Storage) {
    let site = Site::start(storage);
    let _rack = site.join("r1");
    let set_aside = || names(&site.controller("r1-1")["reported"]["set_aside"]);
    site.plane.cli("node set n2 --ip 203.0.113.12");
    wait_until("n2 is set aside", || set_aside() == ["n2"]);
    assert_says(&site.plane.cli("domain show r1"), &["n2", "203.0.113.12", "no subnet"]);
    assert_says(&site.plane.cli("status"), &["r1-1", "n2", "no subnet"]);

    site.plane.cli("node set n2 --ip 192.0.2.22");
    wait_until("nothing is set aside", || set_aside().is_empty());
}
