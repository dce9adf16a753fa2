//! QEMU machines boot Debian's kernel from what the stand-in held.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Host, lab_file};

use crate::fixture::*;

/// A daemon that copied a site, which is now gone, and that has been killed since.
fn orphaned_rack() -> (Host, Daemon) {
    let site = Site::start(2);
    for name in ["vmlinuz", "initrd"] {
        let content = std::fs::read(lab_file(&format!("guest/{name}"))).unwrap();
        site.services().images.put(&format!("/images/{name}"), content);
    }
    site.set_params(1..=2, "console=ttyS0 quiet");
    let rack = guest::rack();
    // The bridge has no link until something is plugged in.
    rack.cable("port0", &rack, "port1");
    rack.run("ip link set port0 master prov0");
    site.connect(&rack);
    let mut daemon = Daemon::start(&rack, &config(""));
    let is_ready = |status: &String| status.contains("2 of 2 nodes can boot with the uplink cut");
    wait_for("all is copied", || daemon.cli("status"), is_ready);
    drop(site);
    daemon.stop(Signal::SIGKILL);
    daemon.launch();
    (rack, daemon)
}

#[track_caller]
fn assert_runs_linux(mut guest: Guest) {
    let (_, cmdline) = guest.wait_for_linux();
    let additions =
        "xname=x1000c0s2b0n0 nid=2 BOOTIF=01-02-00-00-00-00-12 ds=nocloud-net;s=http://192.0.2.1/cloud-init/";
    assert_eq!(cmdline, format!("initrd=initrd0 console=ttyS0 quiet {additions}"));
}

#[test]
fn a_node_boots_after_the_site_is_gone_and_the_daemon_was_killed() {
    let (rack, daemon) = orphaned_rack();
    daemon.refusal("sync now");
    assert_runs_linux(Guest::start(&rack, Chain::Bios, &mac_of(2), &[]));
}

#[test]
fn an_ipxe_that_runs_openchamis_embedded_steps_boots() {
    let (rack, daemon) = orphaned_rack();
    let script = daemon.path("embedded.ipxe");
    std::fs::write(&script, "#!ipxe\ndhcp\nchain tftp://${root-path}:69/config.ipxe\n").unwrap();
    let ipxe = ["-kernel", "/usr/lib/ipxe/ipxe.lkrn", "-initrd", script.to_str().unwrap()];
    assert_runs_linux(Guest::start(&rack, Chain::Bios, &mac_of(2), &ipxe));
    assert_says(&daemon.cli("why nid0002"), "TFTP  sent the boot script");
}
