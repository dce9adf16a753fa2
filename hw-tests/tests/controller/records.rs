//! Storing an intent, and records that are no good here.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::common::NETWORK;
use crate::fixture::*;

fn reports_accepting(report: &Request, generation: &Value) -> bool {
    report.observation("status").is_some_and(|standing| standing["accepted"] == *generation)
}

#[test]
fn c7_an_intent_is_stored_before_it_is_reported() {
    let (site, kernel) = Site::start(1);
    let (mut controller, relay) = site.relayed_controller();

    // The controller dies as soon as it has said that it serves the next generation.
    controller.daemon.stop(Signal::SIGKILL);
    site.add_nodes(2..=2, "r1");
    let generation = site.generation();
    relay.block("intent");
    controller.daemon.launch();
    let (pid, fatal) =
        (nix::unistd::Pid::from_raw(controller.daemon.process().id().cast_signed()), generation.clone());
    let (killed, was_killed) = std::sync::mpsc::channel();
    relay.alter("report", move |report, answer| {
        if reports_accepting(report, &fatal) {
            killed.send(nix::sys::signal::kill(pid, Signal::SIGKILL)).ok();
        }
        Reply::Whole(answer)
    });
    relay.pass("intent");
    controller.attempt("sync now");
    was_killed.recv_timeout(crate::common::PATIENCE).expect("a report").unwrap();
    relay.pass("report");
    controller.cut();
    controller.crash_and_restart();
    assert_eq!(controller.accepted(), generation);
    assert!(controller.boot(2).kernel == kernel);
    controller.mend();

    controller.daemon.stop(Signal::SIGKILL);
    let state = controller.daemon.path("state").display().to_string();
    let mount = format!("mount --bind -o ro {state} {state} && exec \"$@\"");
    let mut serve = controller.daemon.serve_command(&["unshare", "--mount", "sh", "-c", &mount, "sh"]);
    controller.daemon.launch_with(&mut serve);
    site.add_nodes(3..=3, "r1");
    assert_says(&controller.wait_for_trouble("IntentCurrent", "NotStored"), "Read-only file system");
    let reported = wait_for(
        "the plane is told",
        || site.primary()["reported"].clone(),
        |reported| reported["conditions"].to_string().contains("NotStored"),
    );
    assert_eq!([&reported["accepted"], &controller.accepted()], [&generation; 2]);
    let unstored = site.generation();
    assert!(!relay.requests("report").iter().any(|report| reports_accepting(report, &unstored)));
    assert_eq!(controller.node_count(), 2);
    controller.assert_boots(&kernel);

    let daemon = controller.daemon.process().id();
    controller.server.run(&format!("nsenter --mount --target {daemon} mount -o remount,bind,rw {state}"));
    site.wait_for_primary("current");
    assert!(controller.boot(3).kernel == kernel);
}

#[test]
fn c8_a_bad_record_is_set_aside_alone() {
    let (site, kernel) = Site::start(3);
    let (mut controller, relay) = site.relayed_controller();
    controller.daemon.cli(&format!("node add mine --mac {} --ip {}", mac_of(50), ip_of(4)));
    relay.rewrite("intent", |intent| {
        let nodes = intent["nodes"].as_array_mut().unwrap();
        let n3 = nodes.iter_mut().find(|record| record["node"]["name"] == "n3").unwrap();
        n3["node"]["interfaces"][0]["mac"] = "no MAC".into();
    });
    site.plane.cli("node set n1 --ip 203.0.113.11");
    site.add_nodes(4..=5, "r1");
    site.plane.cli("node set all --label new=yes");
    controller.sync();

    let expected = [("n1", "203.0.113.11", true), ("n3", "MAC", true), ("n4", "mine", false)];
    for _ in ["before a restart", "after it"] {
        controller.wait_for_trouble("RecordsAccepted", "SetAside");
        let sync = controller.sync_status();
        assert_eq!(sync["accepted"], site.generation());
        assert_eq!(names(&sync["set_aside"]), expected.map(|(name, ..)| name));
        for (name, cause, has_earlier) in expected {
            let record = items(&sync["set_aside"]).iter().find(|record| record["name"] == name).unwrap();
            assert_says(text(&record["reason"]), cause);
            assert_eq!(record["has_earlier"], has_earlier, "{name}");
        }
        assert_eq!(site.primary()["reported"]["set_aside"], sync["set_aside"]);
        assert_eq!(names(&controller.daemon.json("node list")), ["mine", "n1", "n2", "n3", "n5"]);
        assert_eq!(names(&controller.daemon.json("node list new=yes")), ["n2", "n5"]);
        assert_eq!(controller.overrides(), ["node mine added"]);
        assert!(controller.boot(1).kernel == kernel && controller.boot(3).kernel == kernel);
        let status = controller.daemon.json("status");
        assert_eq!([&status["nodes"], &status["nodes_bootable"]], [6, 5]);
        assert_eq!(status["obstacles"][0]["nodes"], "n4");
        controller.cut();
        controller.crash_and_restart();
    }
    assert_says(&site.plane.cli("status"), "set aside");

    controller.daemon.cli("node remove mine");
    controller.wait_for_sync("n4 is tried again", |sync| names(&sync["set_aside"]) == ["n1", "n3"]);
    assert!(controller.boot(4).kernel == kernel);
}

#[test]
fn a_record_that_was_set_aside_is_accepted_once_its_network_is_served() {
    let (site, _) = Site::start(1);
    site.plane.cli(&format!("node add far --mac {} --ip 203.0.113.11 --label rack=r1", mac_of(2)));
    let controller = site.joined_controller();
    assert_says(&controller.wait_for_trouble("RecordsAccepted", "SetAside"), "far");
    assert_eq!(controller.node_count(), 1);

    controller.cut();
    controller.server.add_address("prov0", "203.0.113.1/24");
    controller
        .daemon
        .configure(&format!("{NETWORK}[[network]]\ninterface = 'prov0'\nsubnet = '203.0.113.0/24'"));
    controller.daemon.cli("reload");
    controller.wait_for_sync("nothing is set aside", |sync| items(&sync["set_aside"]).is_empty());
    assert_eq!(controller.lease([2, 0, 0, 0, 0, 0x12]).to_string(), "203.0.113.11");
}

#[test]
fn two_nodes_can_swap_their_addresses_in_one_generation() {
    let (site, _) = Site::start(2);
    let mut controller = site.joined_controller();
    controller.daemon.stop(Signal::SIGKILL);
    for (name, number) in [("n1", 9), ("n2", 1), ("n1", 2)] {
        site.plane.cli(&format!("node set {name} --ip {}", ip_of(number)));
    }
    controller.daemon.launch();
    controller.sync();
    assert_eq!([&controller.node("n1")["ip"], &controller.node("n2")["ip"]], [&ip_of(2), &ip_of(1)]);
    controller.wait_until_untroubled();
}
