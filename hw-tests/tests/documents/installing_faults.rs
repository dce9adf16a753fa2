//! No crash, race, restore or change of hardware runs an installer twice, or on the wrong machine.

use std::io::Read;
use std::process::Command;

use nix::sys::signal::Signal;
use rackboot_lab::{Process, stdout_of, wait_until};

use crate::common::{NETWORK, Rack};
use crate::fleet::add_node;
use crate::installing::{KERNEL, install_state};
use crate::rack::*;

fn crash_and_restart(rack: &mut Rack) {
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
}

fn shell(rack: &Rack, line: &str) {
    stdout_of(Command::new("sh").args(["-ec", line]).current_dir(rack.daemon.path("")));
}

#[track_caller]
fn assert_disarmed(rack: &Rack, cause: &str) {
    assert_eq!(install_state(&rack.daemon, "n1"), "disarmed", "after `{cause}`");
    rack.assert_does_not_install(1);
}

#[test]
fn an_arming_outlives_restarts_and_harmless_edits() {
    let (mut rack, kernel) = Rack::armed();
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGKILL] {
        rack.daemon.stop(signal);
        rack.daemon.launch();
        assert_eq!(install_state(&rack.daemon, "n1"), "armed", "after {signal}");
    }
    rack.daemon.cli("node set n1 --name renamed --label rack=r2 --ip 192.0.2.19");
    rack.daemon.cli("profile set alma --cmdline other");
    crash_and_restart(&mut rack);
    let node = rack.n(9);
    assert!(node.fetch(&node.kernel_url()) == Some(kernel));
}

#[test]
fn the_arming_is_spent_on_disk_before_the_first_byte_of_the_kernel() {
    let mut rack = Rack::start(NETWORK);
    // More than the sockets hold, so the transfer is still under way at the crash.
    rack.add_installer(16 << 20);
    rack.daemon.cli("node install n1");
    let mut download = rack.n(1).begin("GET", KERNEL);
    let mut status = [0; 12];
    download.read_exact(&mut status).unwrap();
    crash_and_restart(&mut rack);
    assert_eq!(&status, b"HTTP/1.1 200");
    assert_eq!(install_state(&rack.daemon, "n1"), "started");
    rack.assert_does_not_install(1);
    assert!(rack.curl(&format!("--fail --range 1000- {ORIGIN}{KERNEL}")).1.is_empty());
}

#[test]
fn of_many_requests_at_once_one_gets_the_kernel() {
    let (rack, kernel) = Rack::armed();
    let n1 = rack.n(1);
    for _ in 0..5 {
        let mut requests: Vec<_> = (0..16).map(|_| n1.send(b"")).collect();
        let request = format!("GET {KERNEL} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
        requests.iter_mut().for_each(|stream| std::io::Write::write_all(stream, request.as_bytes()).unwrap());
        assert_eq!(requests.into_iter().map(response).filter(|(_, body)| *body == kernel).count(), 1);
        rack.daemon.cli("node install n1");
    }
}

#[test]
fn tftp_gives_no_second_kernel() {
    let (rack, _) = Rack::armed();
    let n1 = rack.n(1);
    let kernels = [n1.fetch_by_tftp(KERNEL), n1.fetch_by_tftp(KERNEL), n1.fetch(KERNEL)];
    assert_eq!(kernels.iter().flatten().count(), 1);
}

#[test]
fn neither_a_head_request_nor_the_bmc_spends_an_arming() {
    let (rack, kernel) = Rack::armed();
    rack.daemon.cli("node set n2 --bmc-mac 02:00:00:00:02:12 --bmc-ip 192.0.2.52");
    rack.daemon.cli("node install n2");
    assert_eq!(rack.machine("192.0.2.52").fetch(KERNEL), None);
    // UEFI's HTTP client asks for the size first.
    rack.n(2).status("HEAD", KERNEL);
    assert!(rack.n(2).fetch(KERNEL) == Some(kernel));
}

#[test]
fn no_kernel_is_sent_while_syncs_fail() {
    let (mut rack, _) = Rack::armed();
    let mut strace = rack.server.command("strace");
    strace.args(["-fo/dev/null", "--trace=fdatasync,fsync", "--inject=fdatasync,fsync:error=EIO", "-p"]);
    let mut failing = Process::spawn(strace.arg(rack.daemon.process().id().to_string()));
    wait_until("syncs fail", || failing.log().contains("attached"));
    for _ in 0..2 {
        assert!(rack.n(1).fetch(KERNEL).is_none(), "the kernel was sent");
    }
    assert_says(&rack.daemon.refusal("node install n2"), &["Input/output error"]);
    failing.stop(Signal::SIGTERM);

    // The write may have landed or not, but the kernel goes out once at most.
    let before = rack.n(1).fetch(KERNEL);
    crash_and_restart(&mut rack);
    assert!(before.is_none() || rack.n(1).fetch(KERNEL).is_none(), "the kernel was sent twice");
}

#[test]
fn no_kernel_is_sent_from_a_read_only_disk() {
    let (mut rack, _) = Rack::armed();
    rack.daemon.stop(Signal::SIGKILL);
    let mount = format!("mount --bind -o ro {0} {0} && exec \"$@\"", rack.daemon.path("state").display());
    rack.daemon
        .launch_with(&mut rack.daemon.serve_command(&["unshare", "--mount", "sh", "-c", &mount, "sh"]));
    assert!(rack.n(1).fetch(KERNEL).is_none(), "the kernel was sent");
    rack.wait_for_event("n1", "did not send profiles/alma/1/kernel");
}

#[test]
fn other_hardware_disarms_for_good() {
    let (mut rack, _) = Rack::armed();
    for edit in ["node set n1 --mac 02:00:00:00:09:09", "node set n1 --mac 02:00:00:00:00:11"] {
        rack.daemon.cli(edit);
        assert_disarmed(&rack, edit);
    }
    crash_and_restart(&mut rack);
    assert_disarmed(&rack, "a restart");

    rack.daemon.cli("node install n1");
    let edit = "node set n1 --interface eth1 --mac 02:00:00:00:09:09 --ip 192.0.2.19";
    rack.daemon.cli(edit);
    assert_disarmed(&rack, edit);
}

#[test]
fn removing_the_installer_disarms_even_if_it_comes_back() {
    let (rack, _) = Rack::armed();
    rack.daemon.cli("profile remove alma");
    assert_disarmed(&rack, "profile remove");
    rack.add_installer(20_000);
    assert_disarmed(&rack, "profile set");
}

#[test]
fn a_node_that_is_removed_and_added_again_is_not_armed() {
    let (mut rack, _) = Rack::armed();
    rack.write("all.yaml", rack.daemon.cli("export"));
    for addition in ["apply all.yaml", &add_node(1)] {
        rack.daemon.cli("node install n1");
        rack.daemon.cli("node remove n1");
        rack.daemon.cli(addition);
        crash_and_restart(&mut rack);
        rack.assert_does_not_install(1);
    }
}

#[test]
fn a_restored_state_folder_does_not_bring_an_arming_back() {
    for restore in [
        "rm -r state; cp -a backup state",
        "rm -r state; mv backup state",
        "rm -r state; tar -xf backup.tar",
        "cp -a backup/. state/",
        "cp -a backup/*.redb state/",
    ] {
        let (mut rack, kernel) = Rack::armed();
        rack.daemon.stop(Signal::SIGTERM);
        shell(&rack, "cp -a state backup; tar -cf backup.tar state");
        rack.daemon.launch();
        assert!(rack.n(1).fetch(KERNEL).is_some(), "taking a backup disarmed the node");
        rack.daemon.stop(Signal::SIGTERM);
        shell(&rack, restore);
        rack.daemon.launch();
        assert_disarmed(&rack, restore);
        crash_and_restart(&mut rack);
        assert_disarmed(&rack, restore);

        rack.daemon.cli("node install n1");
        assert!(rack.n(1).fetch(KERNEL) == Some(kernel), "a new arming fails after `{restore}`");
    }
}

#[test]
fn arming_one_node_after_a_restore_does_not_revive_another() {
    let (mut original, _) = Rack::armed();
    original.daemon.stop(Signal::SIGKILL);
    let mut copy = Rack::prepare(NETWORK);
    shell(&copy, &format!("cp -a {} state", original.daemon.path("state").display()));
    copy.daemon.launch();
    copy.daemon.cli("node install n2");
    crash_and_restart(&mut copy);
    assert_disarmed(&copy, "a copy");
    assert_eq!(install_state(&copy.daemon, "n2"), "armed");
}
