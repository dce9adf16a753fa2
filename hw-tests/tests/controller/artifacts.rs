//! Fetching, keeping and repairing the files that the plane holds.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use rackboot_lab::Host;

use crate::common::NETWORK;
use crate::fixture::*;

fn stored(controller: &Controller, content: &[u8]) -> PathBuf {
    controller.daemon.path(&format!("state/artifacts/{}", sha256(content)))
}

fn requests_for(relay: &Relay, content: &[u8]) -> Vec<Request> {
    let sum = sha256(content);
    relay.requests("artifacts").into_iter().filter(|request| request.target.ends_with(&sum)).collect()
}

/// Otherwise a whole file fits in the sockets, and arrives though the link is cut.
fn shrink_buffers(host: &Host) {
    for name in ["tcp_rmem", "tcp_wmem"] {
        host.enter(|| std::fs::write(format!("/proc/sys/net/ipv4/{name}"), "4096 32768 32768")).unwrap();
    }
}

#[test]
fn c12_a_broken_download_resumes_and_nodes_keep_their_last_revision() {
    let (site, old_kernel) = Site::start(2);
    let mut controller = Controller::prepare(&site, &format!("download_mbit = 2\n{NETWORK}"));
    [&site.cloud, &controller.server].into_iter().for_each(shrink_buffers);
    controller.daemon.launch();
    let relay = Relay::start(&site);
    controller.join(&relay.token(&site.token("r1")));

    // At that rate it takes over a minute.
    let initrd = random_bytes(12, 16 << 20);
    let kernel = site.set_profile(&format!("linux --initrd {}", site.write("initrd", &initrd)));
    let sum = sha256(&initrd);
    let wait_for_bytes = |controller: &Controller, least: u64| {
        let fetched = || {
            let sync = controller.sync_status();
            let download = items(&sync["downloads"]).iter().find(|download| download["sha256"] == *sum);
            download.and_then(|download| download["fetched"].as_u64()).unwrap_or(0)
        };
        wait_for("the download gets on", fetched, |&fetched| fetched >= least)
    };
    let first_part = wait_for_bytes(&controller, 300_000);
    controller.cut();
    relay.hang_up();
    controller.wait_for_trouble("FilesFetched", "Fetching");
    controller.assert_boots(&old_kernel);
    controller.mend();

    let attempts = wait_for("it is taken up again", || requests_for(&relay, &initrd), |all| all.len() > 1);
    let resumed_at = attempts[1].offset();
    assert!(resumed_at >= first_part, "it went back from {first_part} to {resumed_at}");
    let second_part = wait_for_bytes(&controller, resumed_at + 300_000);
    controller.cut();
    controller.daemon.stop(Signal::SIGKILL);
    controller.daemon.configure(NETWORK);
    controller.daemon.launch();
    controller.assert_boots(&old_kernel);
    assert!(controller.boot(2).initrds.is_empty());
    assert_eq!(controller.accepted(), site.generation());

    controller.mend();
    controller.sync();
    let resumed_at = requests_for(&relay, &initrd).pop().unwrap().offset();
    assert!(resumed_at >= second_part, "a restart went back from {second_part} to {resumed_at}");
    let boot = controller.boot(1);
    assert!(boot.kernel == kernel && boot.initrds == [initrd]);
    controller.wait_until_untroubled();
}

#[test]
fn a_file_with_other_bytes_is_never_served() {
    let (site, old_kernel) = Site::start(1);
    let (controller, relay) = site.relayed_controller();
    relay.alter("artifacts", |_, mut answer| {
        *answer.body.last_mut().unwrap() ^= 1;
        Reply::Whole(answer)
    });
    let kernel = site.set_profile("linux");
    assert_says(&controller.wait_for_trouble("FilesFetched", "FetchFailed"), "linux");
    controller.assert_boots(&old_kernel);
    assert_ne!(controller.curl("http://192.0.2.1/profiles/linux/2/kernel").0, "200");

    relay.pass("artifacts");
    controller.sync();
    controller.assert_boots(&kernel);
}

#[test]
fn a_plane_that_cannot_resume_sends_the_whole_file() {
    let (site, _) = Site::start(1);
    let (controller, relay) = site.relayed_controller();
    let kernel = site.new_kernel();
    let whole = Answer::new(200, kernel.clone());
    relay.alter("artifacts", move |request, _| match request.offset() {
        0 => Reply::CutShort(whole.clone()),
        _ => Reply::Whole(whole.clone()),
    });
    site.plane.cli(&format!("profile set linux --kernel {}", site.write("vmlinuz", &kernel)));
    controller.sync();
    controller.assert_boots(&kernel);
    let offsets: Vec<u64> = requests_for(&relay, &kernel).iter().map(Request::offset).collect();
    assert_eq!(offsets, [0, kernel.len() as u64 / 2]);
}

#[test]
fn a_node_keeps_its_profile_until_the_next_one_has_its_files() {
    let (site, old_kernel) = Site::start(1);
    let (mut controller, relay) = site.relayed_controller();
    relay.block("artifacts");
    let kernel = site.set_profile("next");
    site.plane.cli("node set n1 --profile next");
    site.plane.cli("profile remove linux");
    site.plane.cli(&format!("{} --label rack=r1 --profile next", add_node(2)));
    controller.daemon.cli("sync now");
    controller.crash_and_restart();
    controller.wait_for_trouble("FilesFetched", "FetchFailed");
    assert!(controller.boot(1).kernel == old_kernel);
    let status = controller.daemon.json("status");
    assert_eq!(status["nodes_bootable"], 1);
    assert_eq!(status["obstacles"][0]["nodes"], "n2", "the new node has nothing to fall back on");

    relay.pass("artifacts");
    controller.sync();
    controller.assert_boots(&kernel);
}

#[test]
fn files_that_nodes_boot_come_first_and_a_rescue_profile_is_there_before_it_is_needed() {
    let (site, kernel) = Site::start(1);
    let rescues = ["a-rescue", "z-rescue"].map(|name| site.set_profile(name));
    site.set_profile("elsewhere --select rack=r2 --priority 1");
    let (mut controller, relay) = site.relayed_controller();
    assert!(relay.requests("artifacts")[0].target.ends_with(&sha256(kernel)));
    assert_eq!(names(&controller.daemon.json("profile list")), ["a-rescue", "linux", "z-rescue"]);

    controller.cut();
    controller.crash_and_restart();
    controller.daemon.cli("node set n1 --profile z-rescue");
    controller.assert_boots(&rescues[1]);
}

#[test]
fn a_file_that_no_node_boots_waits_for_room_for_twice_its_size() {
    let (site, kernel) = Site::start(1);
    let spare = random_bytes(13, 10 << 20);
    site.plane.cli(&format!("profile set spare --kernel {}", site.write("spare", &spare)));
    let mut controller = Controller::prepare(&site, NETWORK);
    let state = controller.daemon.path("state");
    std::fs::create_dir(&state).unwrap();
    // The store keeps 64 MiB of these for itself.
    let mount = format!("mount -t tmpfs -o size=82m tmpfs {} && exec \"$@\"", state.display());
    let mut serve = controller.daemon.serve_command(&["unshare", "--mount", "sh", "-c", &mount, "sh"]);
    controller.daemon.launch_with(&mut serve);
    controller.daemon.cli(&format!("join {}", site.token("r1")));
    let sync = controller.wait_for_sync("only the spare file waits", |sync| {
        matches!(items(&sync["downloads"]), [only] if only["is_needed"] == false && only["failure"].is_string())
    });
    assert_eq!(sync["downloads"][0]["fetched"], 0);
    controller.assert_boots(&kernel);

    site.plane.cli("node set n1 --profile spare");
    controller.sync();
    controller.assert_boots(&spare);
}

#[test]
fn c13_clean_up_keeps_the_live_and_the_previous_revision() {
    let (site, first_kernel) = Site::start(1);
    let (mut controller, relay) = site.relayed_controller();
    let mut revisions = Vec::new();
    for _ in 0..7 {
        let kernel = site.set_profile("linux");
        controller.sync();
        revisions.push((controller.boot(1).kernel_url, kernel));
    }
    wait_for("the oldest file goes", || stored(&controller, &first_kernel).exists(), |&exists| !exists);
    let assert_kept = |controller: &Controller| {
        for (url, kernel) in &revisions[5..] {
            assert!(controller.curl(url).1 == *kernel, "{url} is gone");
        }
        controller.assert_boots(&revisions[6].1);
    };
    assert_kept(&controller);

    // Revisions that never went live push out neither.
    relay.block("artifacts");
    for _ in 0..7 {
        site.set_profile("linux");
        controller.daemon.cli("sync now");
    }
    assert_eq!(controller.accepted(), site.generation());
    assert_kept(&controller);
    controller.crash_and_restart();
    assert_kept(&controller);

    relay.pass("artifacts");
    controller.sync();
    assert!(controller.curl(&revisions[6].0).1 == revisions[6].1, "what was live is the previous one now");
}

#[test]
fn a_damaged_or_missing_file_is_fetched_again() {
    let (site, kernel) = Site::start(1);
    let mut controller = site.joined_controller();
    let (path, url) = (stored(&controller, &kernel), controller.boot(1).kernel_url);
    let wait_for_repair = |controller: &Controller| {
        let fetch = || {
            let (_, body) = controller.curl(&format!("--fail {url}"));
            assert!(body.is_empty() || body == kernel, "a damaged file was served");
            body.len()
        };
        wait_for("the file is served again", fetch, |&length| length > 0);
        controller.sync();
        controller.assert_boots(&kernel);
    };
    let mut damaged = kernel.clone();
    damaged[40_000] ^= 1;
    std::fs::write(&path, damaged).unwrap();
    wait_for_repair(&controller);

    // No node has to ask first.
    controller.daemon.stop(Signal::SIGKILL);
    std::fs::remove_file(&path).unwrap();
    controller.daemon.launch();
    wait_for("the file is back", || path.exists(), |&exists| exists);
    wait_for_repair(&controller);
}
