//! What is left of groups and devices after a crash, and after the loss of a file.

use dhcproto::v4::{DhcpOption, MessageType, UnknownOption};
use nix::sys::signal::Signal;
use rackboot_lab::wait_until;

use crate::common::{N1, Rack};
use crate::nodes::*;
use crate::rack::attempt;

/// `n1` has eight GPUs, of which one is in maintenance, and boots `cuda`.
fn with_gpu_node(group: &str) -> Rack {
    let rack = Rack::of_nodes(2);
    rack.daemon.cli(&format!("group set gpu {group}"));
    set_profile(&rack.daemon, "cuda", "--select @gpu --priority 10");
    rack.report_gpus(1, 8);
    rack.daemon.cli("device maintain n1 02:00");
    wait_for_members(&rack.daemon, "gpu.count=7", "n1");
    rack
}

#[test]
fn groups_and_devices_survive_a_kill() {
    let mut rack = with_gpu_node("--fact accelerator.device:count>=4");
    let history = rack.daemon.json("device history n1");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    assert_eq!([rack.profile_of(1), rack.profile_of(2)], ["cuda", "linux"]);
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[0,2-7]"]);
    assert_eq!(rack.daemon.json("device history n1"), history);

    rack.daemon.cli("group set seven --fact accelerator.device:count=7");
    assert_eq!(members(&rack.daemon, "@seven"), "n1");
    rack.report(1, &gpus(7), "gpu.count=6");
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu 0000:02:00 maintenance", "n1 gpu 0000:08:00 missing"]);
}

fn assert_boots_alike_without_facts(group: &str) {
    let mut rack = with_gpu_node(group);
    rack.daemon.stop(Signal::SIGKILL);
    std::fs::rename(rack.daemon.path("state/hardware.redb"), rack.daemon.path("moved.redb")).unwrap();
    rack.daemon.launch();
    assert_eq!(rack.profile_of(1), "cuda");
    // At its next boot a switch names its port, which is then all that is known of it.
    let place = UnknownOption::new(82.into(), b"\x01\x011\x02\x03sw1".into());
    rack.send_dhcp(N1, vec![DhcpOption::MessageType(MessageType::Discover), DhcpOption::Unknown(place)]);
    let facts = || attempt(&rack.daemon, "node facts n1").stdout;
    wait_until("its port is known", || String::from_utf8_lossy(&facts()).contains("sw1:1"));
    // Once another node is evaluated, the daemon has noticed the loss.
    rack.report_gpus(2, 4);
    assert_eq!([rack.profile_of(1), rack.profile_of(2)], ["cuda", "cuda"]);
    rack.report_gpus(1, 0);
    assert_eq!(rack.profile_of(1), "linux");
}

#[test]
fn a_group_of_labels_keeps_its_nodes_when_the_facts_are_moved_away() {
    assert_boots_alike_without_facts("--select gpu.count>=4");
}

#[test]
fn a_group_of_rules_keeps_its_nodes_when_the_facts_are_moved_away() {
    assert_boots_alike_without_facts("--fact accelerator.device:count>=4");
}
