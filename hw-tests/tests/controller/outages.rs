//! A plane that is out of reach, and dates that are wrong.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Host, Storage};

use crate::common::NETWORK;
use crate::fixture::*;

#[test]
fn c1_boots_after_a_crash_with_the_uplink_cut_and_the_date_at_1970() {
    let (site, _) = Site::start(2);
    let files = guest::linux_files().join(" ");
    site.plane.cli(&format!("profile set linux {files}"));
    site.plane.cli_args(&[
        "profile",
        "set",
        "linux",
        "--cmdline",
        "console=ttyS0 quiet from=plane node={{name}}",
    ]);
    let rack = guest::rack();
    site.connect(&rack);
    // A bridge has no link until something is plugged in.
    let neighbour = Host::new();
    rack.cable("port1", &neighbour, "eth0");
    rack.run("ip link set port1 master prov0");
    let mut daemon = Daemon::start(&rack, NETWORK);
    daemon.cli(&format!("join {}", site.token("r1")));
    wait_for("the files are here", || daemon.json("status"), |status| status["nodes_bootable"] == 2);

    rack.cut("up0");
    // No age ends an intent.
    for year in [2099, 1970] {
        daemon.stop(Signal::SIGKILL);
        daemon.launch_with(in_year(&mut daemon.serve_command(&[]), year));
        assert_says(&daemon.cli("status"), "2 of 2 nodes can boot with the uplink cut");
    }
    let (_, cmdline) = Guest::start(&rack, Chain::Bios, &mac_of(1), &[]).wait_for_linux();
    assert_eq!(cmdline, "initrd=initrd0 console=ttyS0 quiet from=plane node=n1");

    let booted = daemon.json("why n1")["events"][0]["unix_ms"].as_u64().unwrap();
    assert!(booted < 2 * 86_400_000, "the date was really changed");
    let sync = daemon.json("status")["sync"].clone();
    assert_eq!(sync["accepted"], site.generation());
    assert!(sync["seconds_since_contact"].is_null(), "the uplink was really cut");
    let reached = items(&sync["conditions"]).iter().find(|other| other["type"] == "PlaneReached").unwrap();
    assert!(reached["status"] == false && ["NotYet", "Unreachable"].contains(&text(&reached["reason"])));
}

#[test]
fn c2_goes_on_with_the_other_replica() {
    let mut site = Site::prepare(Storage::Services);
    let urls = ["https://198.51.100.1:8443", "https://198.51.100.1:8444"];
    site.plane.arguments = urls.iter().flat_map(|&url| ["--url".into(), url.into()]).collect();
    let mut other = site.plane.replica("198.51.100.1:8444");
    other.arguments = site.plane.arguments.clone();
    site.plane.launch();
    other.launch();
    let first_kernel = site.populate(2);
    let controller = site.joined_controller();
    assert_eq!(controller.sync_status()["url"], urls[0]);
    for socket in controller.server.run("ss --no-header --listening --numeric --tcp").lines() {
        assert!(socket.contains(" 192.0.2.1"), "the plane could connect to {socket}");
    }

    site.plane.stop(Signal::SIGKILL);
    assert_says(&controller.wait_for_trouble("ReplicasReached", "FailedOver"), "198.51.100.1:8443");
    controller.assert_boots(&first_kernel);
    let kernel = site.new_kernel();
    other.cli(&format!("profile set linux --kernel {}", site.write("vmlinuz", &kernel)));
    wait_for("the edit arrives", || controller.boot(1).kernel == kernel, |&has_arrived| has_arrived);
    assert_eq!(controller.sync_status()["url"], urls[1]);
    wait_for("the other replica has the boot", || other.cli("why n1"), |why| why.contains("linux/2/kernel"));

    other.stop(Signal::SIGKILL);
    controller.wait_for_trouble("PlaneReached", "Unreachable");
    controller.assert_boots(&kernel);
    site.plane.launch();
    site.plane.cli("node set n2 --label back=yes");
    wait_for("the first replica is used again", || controller.node("n2"), |n2| n2["labels"]["back"] == "yes");
}

#[test]
fn c3_trusts_the_pin_whatever_the_date() {
    let (site, kernel) = Site::start(1);
    let (mut controller, relay) = site.relayed_controller();
    assert_eq!(relay.offered_protocols(), ["http/1.1", "rackboot-pinned"]);
    for (year, certificate_year) in [(1970, 2000), (2099, 2000), (2030, 2090)] {
        relay.turn_into(relay.identity.server(relay.identity.certificate(certificate_year)));
        controller.restart_in_year(year);
        site.plane.cli(&format!("node set n1 --label year={year}"));
        controller.sync();
        assert_eq!(controller.node("n1")["labels"]["year"], year.to_string());
        assert_eq!(site.primary()["reported"]["accepted"], site.generation());
    }

    let stranger = Identity::generate();
    let accepted = controller.accepted();
    // The second has a copy of the right certificate, which is public, but not its key.
    for certificate in [stranger.certificate(2030), relay.identity.certificate(2030)] {
        controller.daemon.stop(Signal::SIGKILL);
        relay.turn_into(stranger.server(certificate));
        site.plane.cli("node set n1 --label year=none");
        let requests = || ["watch", "intent", "report"].map(|operation| relay.requests(operation).len());
        let before = requests();
        controller.daemon.launch();
        controller.daemon.refusal("sync now");
        controller.wait_for_trouble("PlaneReached", "WrongKey");
        assert_eq!(requests(), before, "the credential went to a stranger");
        assert_eq!(controller.accepted(), accepted);
        controller.assert_boots(&kernel);
    }
}

#[test]
fn a_plane_with_a_wrong_date_is_followed() {
    let (mut site, _) = Site::start(1);
    let controller = site.joined_controller();
    for year in [2099, 1970] {
        site.plane.stop(Signal::SIGKILL);
        site.plane.launch_with(in_year(&mut site.plane.serve_command(&[]), year));
        let kernel = site.set_profile("linux");
        controller.sync();
        controller.assert_boots(&kernel);
        let ahead = || site.primary()["clock_ahead_seconds"].as_i64().unwrap();
        let years = if year == 1970 { 50..200 } else { -200..0 };
        wait_for("the plane sees the difference", ahead, |seconds| years.contains(&(seconds / 31_557_600)));
    }
}

#[test]
fn sync_goes_on_by_itself_once_a_cut_is_mended() {
    let (site, first_kernel) = Site::start(2);
    let controller = site.joined_controller();
    controller.cut();
    let kernel = site.set_profile("linux");
    controller.daemon.cli("node set n2 --label mended=soon");
    controller.daemon.refusal("sync now");
    controller.wait_for_trouble("PlaneReached", "Unreachable");
    controller.assert_boots(&first_kernel);

    controller.mend();
    site.wait_for_overrides(&["node n2 changed labels.mended"]);
    wait_for("the edit arrives", || controller.boot(1).kernel == kernel, |&has_arrived| has_arrived);
    controller.wait_until_untroubled();
}

#[test]
fn a_root_image_beyond_the_uplink_does_not_count_as_bootable_offline() {
    let (site, _) = Site::start(3);
    let image = site.write("root.img", random_bytes(99, 1000));
    site.set_profile("remote --cmdline root=live:http://198.51.100.7/root.img");
    site.set_profile(&format!("near --file rootfs={image} --cmdline root=live:{{{{files.rootfs}}}}"));
    site.plane.cli("node set n2 --profile remote");
    site.plane.cli("node set n3 --profile near");
    let controller = site.joined_controller();

    let status = controller.daemon.json("status");
    assert_eq!([&status["nodes"], &status["nodes_bootable"]], [3, 2]);
    assert_eq!(status["obstacles"][0]["nodes"], "n2");
    assert_says(text(&status["obstacles"][0]["reason"]), "198.51.100.7");
    assert_says(&controller.daemon.cli("status"), "2 of 3 nodes can boot with the uplink cut");
    wait_for("the plane knows", || site.plane.json("status"), |fleet| fleet["nodes_bootable"] == 2);
    assert_says(&controller.boot(2).cmdline, "198.51.100.7");
}
