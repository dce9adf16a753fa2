//! Who is in a group, and what follows from that.

use serde_json::json;

use crate::common::Rack;
use crate::fixture::{add_node, assert_says, items, wait_for};
use crate::nodes::*;
use crate::rack::rows;

#[test]
fn a_newly_racked_gpu_node_boots_the_gpu_profile_unaided() {
    let rack = Rack::of_nodes(1);
    rack.daemon.cli("group set gpu --fact accelerator.device:kind=gpu,count>=8");
    set_profile(&rack.daemon, "cuda", "--select @gpu --priority 10");
    rack.report_gpus(1, 0);
    rack.daemon.cli(&add_node(2));
    assert_eq!(rack.profile_of(2), "linux");

    rack.report_gpus(2, 8);
    assert_eq!([rack.profile_of(1), rack.profile_of(2)], ["linux", "cuda"]);
    assert_eq!(rows(&rack.daemon.cli("group list"))[1], "gpu 1 - 1 n2");
    assert_says(&rack.daemon.cli("node show n2"), "gpu.count=8");
    rack.report_gpus(2, 7);
    assert_eq!(rack.profile_of(2), "linux");
}

#[test]
fn facts_give_labels_and_what_is_unknown_has_none() {
    let rack = Rack::of_nodes(3);
    rack.report_gpus(1, 2);
    rack.report_gpus(2, 0);
    let labels = derived_labels(&rack.daemon, "n1");
    let expected = json!({
        "gpu.count": "2", "gpu.total": "2", "gpu.vendor": "nvidia", "gpu.model": "10de:2330", "nvme.count": "0",
        "cpu.sockets": "2", "cpu.cores": "4", "cpu.threads": "8", "cpu.model": "Acme 4000",
        "memory.gib": "128", "system.vendor": "Acme", "system.model": "Sled9",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(labels[key], *value, "{key}");
    }
    rack.daemon.cli("group set gpu --select gpu.count>=1");
    assert_eq!(["gpu.count=0", "!@gpu"].map(|one| members(&rack.daemon, one)), ["n2", "n[2-3]"]);
    rack.daemon.cli("node set n3 --label gpu.count=4");
    rack.daemon.cli("node set n1 --label gpu.count=0");
    assert_eq!(members(&rack.daemon, "@gpu"), "n3");
}

#[test]
fn templates_see_facts_and_groups_as_they_are_now() {
    let rack = Rack::of_nodes(1);
    rack.daemon.cli("group set gpu --select gpu.count>=1");
    let cmdline = "gpus={{facts['gpu.count']|default('unknown')}},groups={{groups|join('+')}},end";
    rack.daemon.cli(&format!("profile set linux --cmdline {cmdline}"));
    assert_says(&rack.fetch_as(1, "boot.ipxe"), "gpus=unknown,groups=,end");
    rack.report_gpus(1, 2);
    assert_says(&rack.fetch_as(1, "boot.ipxe"), "gpus=2,groups=gpu,end");
}

#[test]
fn a_tie_that_facts_make_keeps_the_earlier_profile_and_blocks_no_edit() {
    let rack = Rack::of_nodes(2);
    set_profile(&rack.daemon, "small", "--select gpu.count>=1 --priority 10");
    set_profile(&rack.daemon, "big", "--select gpu.count>=8 --priority 10");
    rack.report_gpus(1, 4);
    rack.report_gpus(1, 8);
    rack.wait_for_failing("ProfilesDistinct", Some("n1"));
    assert_says(&rack.daemon.cli("status"), "profiles tie for n1");
    assert_eq!(rack.profile_of(1), "small");

    rack.daemon.cli("node set n1,n2 --label row=a");
    rack.daemon.cli("group set any --fact pci.device");
    rack.report_gpus(1, 9);
    assert_eq!(rack.profile_of(1), "small");
    rack.daemon.cli("profile set big --priority 20");
    assert_eq!(rack.profile_of(1), "big");
    rack.wait_for_failing("ProfilesDistinct", None);
    assert_says(&rack.daemon.refusal("profile set big --priority 10"), "n1");
}

#[test]
fn an_edit_of_a_group_shows_whom_it_moves_and_may_make_no_tie() {
    let rack = Rack::of_nodes(2);
    rack.report_gpus(1, 2);
    for name in ["a", "b"] {
        rack.daemon.cli(&format!("group set {name} --fact pci.device:vendor=ffff"));
        set_profile(&rack.daemon, name, &format!("--select @{name} --priority 10"));
    }
    assert_says(&rack.daemon.cli("group set a --fact pci.device:vendor=10de --dry-run"), "n1");
    assert_eq!(rack.profile_of(1), "linux");
    rack.daemon.cli("group set a --fact pci.device:vendor=10de");
    assert_says(&rack.daemon.refusal("group set b --fact pci.device:class=0302"), "n1");
    assert_eq!([rack.profile_of(1), members(&rack.daemon, "@b")], ["a", ""]);
}

#[test]
fn explain_says_which_term_fails_and_what_the_node_has() {
    let rack = Rack::of_nodes(2);
    rack.report_gpus(1, 7);
    let facts = "--fact pci.device:vendor=10de,count>=8 --fact system.dmiid:sys_vendor=Acme";
    rack.daemon.cli(&format!("group set gpu --select gpu.count>=8,cpu.sockets=2 {facts}"));
    let explanation = rack.daemon.json("group explain gpu n1");
    let verdict = |words: &str| {
        let found = items(&explanation["terms"]).iter().find(|one| one["term"].to_string().contains(words));
        found.unwrap_or_else(|| panic!("no term has {words}: {explanation:#}"))
    };
    let holds = ["gpu.count", "cpu.sockets", "pci.device", "dmiid"].map(|words| &verdict(words)["holds"]);
    assert_eq!(json!(holds), json!([false, true, false, true]));
    assert_says(&verdict("gpu.count")["found"].to_string(), "7");
    assert_eq!(verdict("pci.device")["found"], "7 of its 8 match");
    assert_says(&rack.daemon.cli("group explain gpu n1"), "n1 is not in group gpu.");
    assert_says(&rack.daemon.cli("group explain gpu n2"), "nothing is known of its hardware");

    rack.report_gpus(1, 8);
    let printed = rack.daemon.cli("group explain gpu n1");
    assert!(printed.starts_with("n1 is in group gpu.") && !printed.contains("fails"), "{printed}");
}

#[test]
fn one_nodes_new_facts_evaluate_that_node_alone() {
    let rack = Rack::of_nodes(4);
    let evaluations = || rack.metric("rackboot_fact_evaluations_total");
    rack.daemon.cli("group set gpu --fact accelerator.device:count>=2");
    (1..=4).for_each(|number| rack.report_gpus(number, 1));
    // The count rises before the labels change, so it is at rest now.
    let before = evaluations();
    rack.report_gpus(3, 2);
    assert_eq!((evaluations() - before, &*members(&rack.daemon, "@gpu")), (1, "n3"));

    rack.daemon.cli("group set first --select n1");
    rack.daemon.cli("node set all --label row=a");
    rack.report_gpus(2, 2);
    assert_eq!(evaluations() - before, 2, "an edit without a rule evaluates nothing");
}

#[test]
fn a_node_that_takes_a_removed_ones_name_does_not_take_its_groups() {
    let rack = Rack::of_nodes(2);
    rack.daemon.cli("group set gpu --fact accelerator.device:count>=1");
    rack.report_gpus(1, 2);
    rack.daemon.cli("node set n1 --name g1");
    assert_eq!(members(&rack.daemon, "@gpu"), "g1");
    rack.daemon.cli("node remove g1");
    rack.daemon.cli("node add g1 --mac 02:00:00:00:00:99 --ip 192.0.2.99");
    rack.report_gpus(2, 1);
    assert_eq!(members(&rack.daemon, "@gpu"), "n2");
    assert_eq!(rack.daemon.json("device list g1"), json!([]));
}

#[test]
fn capacity_counts_all_and_free_nodes_by_group_and_device_profile() {
    let rack = Rack::of_nodes(3);
    rack.daemon.cli("group set gpu --select gpu.count>=1");
    rack.daemon.cli("device profile set hgx gpu=8:nvidia");
    rack.daemon.cli("node set n2,n3 --label allocatable=true");
    rack.report_gpus(1, 8);
    rack.report_gpus(2, 4);
    let expected = ["- all 3 2", "- @gpu 2 1", "- device profile hgx 1 0"];
    wait_for("all are counted", || rows(&rack.daemon.cli("group capacity")), |rows| rows[1..] == expected);
}
