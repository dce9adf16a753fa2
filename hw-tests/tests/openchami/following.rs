//! Starting and ceasing to follow OpenCHAMI, outages, and local edits.

use rackboot_lab::{Daemon, Host, Plane, Storage};
use serde_json::Value;

use crate::common::NETWORK;
use crate::fixture::*;
use crate::stand_in::URL;

#[test]
fn changes_arrive_unasked_and_status_shows_the_upstream() {
    let site = Site::start(1);
    let mut controller = Controller::prepare(&site, "poll_seconds = 1");
    controller.daemon.launch();
    controller.wait_until_boots_match(&site, [1]);
    site.add_node(2);
    site.set_params([2], "new");
    controller.wait_until_boots_match(&site, [2]);
    controller.wait_until_untroubled();

    let status = controller.daemon.json("status");
    assert_says(text(&status["sync"]["url"]), URL);
    assert!(["domain", "controller", "role"].iter().all(|&key| status["sync"][key].is_null()), "{status:#}");
    assert!(status["sync"]["seconds_since_contact"].is_u64());
    assert_says(&controller.daemon.cli("status"), "2 of 2 nodes can boot with the uplink cut");
}

#[test]
fn nodes_boot_through_an_outage_and_a_restart_and_sync_resumes() {
    let site = Site::start(2);
    let mut controller = Controller::follow(&site, "poll_seconds = 1");
    let first = site.boot(&mac_of(1));
    controller.server.cut("up0");
    site.set_params([1], "later");
    controller.crash_and_restart();
    controller.wait_for_trouble("OpenchamiReached", "NotYet");
    controller.assert_boots(&first);
    assert_eq!(controller.dig("+short x1000c0s2b0n0.cluster.local"), ip_of(2));
    controller.server.mend("up0");
    controller.wait_until_boots_match(&site, [1]);

    let later = site.boot(&mac_of(1));
    drop(site);
    controller.daemon.refusal("sync now");
    controller.wait_for_trouble("OpenchamiReached", "Unreachable");
    controller.assert_boots(&later);
}

#[test]
fn a_local_edit_wins_field_by_field_until_it_is_dropped() {
    let site = Site::start(3);
    let mut controller = Controller::follow(&site, "");
    controller.write("vmlinuz", "rescue kernel");
    for line in [
        "profile set rescue --kernel vmlinuz",
        "node set nid0001 --profile rescue",
        "node remove nid0002",
        "node add spare --mac 02:00:00:00:00:99 --ip 192.0.2.99",
    ] {
        controller.daemon.cli(line);
    }
    site.set_field(1, "SubRole", "Worker");
    site.set_params(1..=3, "later");
    controller.crash_and_restart();
    controller.sync();

    assert_eq!(controller.boot(1).unwrap().kernel, "rescue kernel");
    assert_eq!(controller.node("nid0001")["labels"]["subrole"], "Worker");
    let overrides = controller.daemon.json("override list");
    let state = |name| {
        items(&overrides).iter().find(|entry| entry["name"] == name).map(|entry| text(&entry["state"]))
    };
    assert_eq!(
        ["nid0001", "nid0002", "spare", "nid0003"].map(state),
        [Some("changed"), Some("removed"), Some("added"), None]
    );

    controller.daemon.cli("override drop nid0001,nid0002");
    controller.wait_until_boots_match(&site, 1..=3);
    assert_eq!(controller.names("all"), ["nid0001", "nid0002", "nid0003", "spare"]);
}

#[test]
fn after_leave_all_stays_as_local_nodes_and_profiles() {
    let site = Site::start(2);
    let mut controller = Controller::follow(&site, "");
    let (first, meta_data) = (site.boot(&mac_of(1)), controller.document(1, "meta-data"));
    assert_says(&controller.daemon.refusal("leave"), "openchami");
    controller.daemon.configure(NETWORK);
    controller.daemon.cli("reload");
    controller.wait_for_trouble("OpenchamiReached", "NotConfigured");
    controller.assert_boots(&first);

    controller.daemon.cli("leave");
    site.services().log.clear();
    controller.crash_and_restart();
    controller.assert_boots(&first);
    assert_eq!(controller.document(1, "meta-data"), meta_data);
    assert_eq!(controller.daemon.json("status")["sync"], Value::Null);
    controller.daemon.cli("node remove nid0002");
    controller.wait_until_untroubled();
    assert!(site.services().log.is_empty());
}

#[test]
fn a_controller_follows_either_openchami_or_a_plane() {
    let site = Site::start(1);
    let mut controller = Controller::follow(&site, "");
    let plane = Plane::start(&site.host, "198.51.100.1:9443", Storage::Embedded);
    plane.cli("domain add r1 --select rack=r1");
    let join = format!("join {}", plane.cli("domain token r1"));
    assert_says(&controller.daemon.refusal(&join).to_lowercase(), "openchami");
    controller.assert_boots(&site.boot(&mac_of(1)));

    controller.daemon.configure(NETWORK);
    for line in ["reload", "leave", &join] {
        controller.daemon.cli(line);
    }
    site.add_node(2);
    controller.daemon.configure(&config(""));
    assert_says(&controller.daemon.refusal("reload"), "plane");
    controller.crash_and_restart();
    controller.wait_for_trouble("OpenchamiReached", "NotConfigured");
    controller.try_to_sync();
    assert_eq!(controller.sync_status()["domain"], "r1");
    assert_eq!(controller.names("all"), ["nid0001"]);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let daemon = Daemon::prepare(&Host::new(), "");
    daemon.host().run("ip link add prov0 type bridge");
    daemon.host().add_address("prov0", "192.0.2.1/24");
    daemon.configure(&config("xname_prefix = 'x1000c0'"));
    daemon.cli("check");

    let oauth2 = format!("oauth2 = {{ token_url = '{URL}', client_id = 'a', client_secret_file = 'b' }}");
    for (settings, named) in [
        ("url = 'ochami.example'", "url"),
        ("url = 'ftp://ochami.example'", "url"),
        ("smd_url = 'smd'", "smd_url"),
        ("urll = 'x'", "urll"),
        ("boot_service = 'pxe'", "boot-service"),
        ("group = 'a'\npartition = 'p1'", "partition"),
        ("xname_prefix = 'x1000c'", "xname_prefix"),
        ("name_pattern = 'node'", "name_pattern"),
        ("name_pattern = 'nid{oops}'", "name_pattern"),
        ("name_pattern = 'my node {04d}'", "name_pattern"),
        ("poll_seconds = 0", "poll_seconds"),
        (&format!("token_file = 'token'\n{oauth2}"), "token_file"),
        ("oauth2.client_id = 'a'", "token_url"),
        ("tokensmith.client_cert = 'client.pem'", "client_key"),
        (
            "tokensmith = { bootstrap_token_file = 'a', client_cert = 'b', client_key = 'c' }",
            "bootstrap_token_file",
        ),
    ] {
        daemon.configure(&config(settings));
        let output = daemon.cli_command(&["check"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{settings}");
        assert_says(&String::from_utf8_lossy(&output.stderr), named);
    }
    daemon.configure(&format!("{NETWORK}[openchami]\n"));
    assert_says(&daemon.refusal("check"), "url");
}
