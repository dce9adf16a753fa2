//! Which nodes are taken, and what cannot be done to them then.

use serde_json::json;

use crate::fixture::{add_node, assert_says, text, wait_for};
use crate::rig::*;
use crate::stand_in::{SYSTEM, Tree};

#[test]
fn only_marked_nodes_without_a_pin_or_an_install_are_taken() {
    let controller = lone(4);
    let daemon = &controller.daemon;
    daemon.cli(&add_node(5));
    daemon.cli("node set n1 --label allocatable=false");
    daemon.cli("node set n2 --profile linux");
    daemon.cli("profile set alma --install --kernel vmlinuz --select n3 --priority 10");
    daemon.cli("node install n3");
    assert_eq!(add_manual(daemon, "every --count 5")["message"], "part main lacks 4 of 5 free nodes");
    assert_eq!(add_manual(daemon, "named --count 1 --select n5")["phase"], "Pending");
    assert_eq!(members(&add_manual(daemon, "one --count 1")), ["n4"]);

    daemon.cli("node set n5 --label allocatable=true");
    assert_eq!(members(&wait_for_phase(daemon, "named", "Booting")), ["n5"]);
}

#[test]
fn a_later_pin_wins_over_the_allocation() {
    let controller = lone(1);
    let daemon = &controller.daemon;
    daemon.cli("profile set rescue --kernel vmlinuz --cmdline rescue");
    add_manual(daemon, "train --count 1");
    daemon.cli("node set n1 --profile rescue");
    assert_eq!(controller.boot(1).cmdline, "rescue");
    assert_eq!(bound(daemon), ["n1"]);
    daemon.cli("node set n1 --unset profile");
    assert_eq!(controller.boot(1).cmdline, "job=n1");
}

#[test]
fn a_bound_node_is_neither_removed_nor_installed() {
    let controller = lone(2);
    let daemon = &controller.daemon;
    daemon.cli("profile set alma --install --kernel vmlinuz --select all --priority 10");
    add_manual(daemon, "train --count 1");
    for line in ["node remove n1", "node remove n[1-2]", "node install n1"] {
        assert_says(&daemon.refusal(line), "allocation train");
    }
    assert_eq!((controller.node_count(), controller.boot(1).cmdline), (2, "job=n1".into()));

    // The mark decides only what is taken.
    daemon.cli("node set n1 --label allocatable=false");
    assert_eq!(members(&view(daemon, "train")), ["n1"]);
    daemon.cli("allocation remove train");
    daemon.cli("node remove n1");
}

#[test]
fn what_an_allocation_needs_is_not_removed() {
    let controller = lone(1);
    let daemon = &controller.daemon;
    daemon.cli("group set front --select n1");
    daemon.cli("device profile set hgx gpu=8");
    add_manual(daemon, "bound --count 1 --select @front");
    add_manual(daemon, "pending --count 1 --device-profile hgx");
    assert_says(&daemon.refusal("group remove front"), "allocation bound");
    assert_says(&daemon.refusal("profile remove job"), "allocation bound");
    daemon.cli("allocation remove bound");
    for line in ["profile remove job", "device profile remove hgx"] {
        assert_says(&daemon.refusal(line), "allocation pending");
    }
    daemon.cli("allocation remove pending");
    for line in ["group remove front", "profile remove job", "device profile remove hgx"] {
        daemon.cli(line);
    }
}

#[test]
fn nodes_with_accelerators_are_kept_for_those_that_ask() {
    let controller = lone(0);
    let daemon = &controller.daemon;
    let with_gpus = |(number, gpus): (u8, usize)| {
        let mut tree = Tree::of_node(number);
        let gpu = |slot| json!({"ProcessorType": "GPU", "Model": "H100", "SerialNumber": format!("G{number}{slot}")});
        tree.list(SYSTEM, "Processors", (0..gpus).map(gpu));
        controller.node_with(number, tree)
    };
    let _bmcs = [(1, 4), (2, 2), (3, 1)].map(with_gpus);
    daemon.cli("node set all --label allocatable=true");
    controller.log_in("");
    wait_for(
        "all GPUs are counted",
        || daemon.cli("group export ranges gpu.count>0"),
        |all| all.trim() == "n[1-3]",
    );
    daemon.cli("device profile set quad gpu=4:h100");
    assert_eq!(members(&add_manual(daemon, "any --count 1")), ["n3"]);

    daemon.cli("device maintain n1 G10");
    wait_for(
        "it does not count",
        || daemon.cli("group export ranges gpu.count>=2,gpu.count<4"),
        |all| all.trim() == "n[1-2]",
    );
    assert_eq!(add_manual(daemon, "train --count 1 --device-profile quad")["phase"], "Pending");
    daemon.cli("device enable n1 G10");
    assert_eq!(members(&wait_for_phase(daemon, "train", "Booting")), ["n1"]);
}

#[test]
fn a_node_for_which_the_profile_has_no_value_is_passed_over() {
    let controller = lone(2);
    let daemon = &controller.daemon;
    daemon.cli("profile set job --cmdline disk={{vars.disk}}");
    daemon.cli("node set n2 --var disk=sda");
    assert_says(text(&add_manual(daemon, "both --count 2")["message"]), "n1 is passed over");
    assert_eq!(members(&add_manual(daemon, "one --count 1")), ["n2"]);
    assert_says(&daemon.refusal("node set n2 --unset vars.disk"), "vars.disk");
    assert_eq!(controller.boot(2).cmdline, "disk=sda");
}
