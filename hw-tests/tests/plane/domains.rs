//! Dividing the inventory into domains.

use std::net::Ipv4Addr;

use rackboot_lab::{Storage, wait_until};
use serde_json::json;

use crate::reading::*;
use crate::site::*;

on_both_storages!(
    no_edit_puts_a_node_in_two_domains,
    nodes_in_no_domain_are_listed,
    names_macs_and_addresses_are_unique_across_domains,
    apply_changes_several_domains_at_once_and_an_export_applies_to_another_plane,
    a_domain_is_removed_only_when_its_controllers_are_revoked,
    a_domain_gets_the_profiles_that_it_may_need,
    an_edit_past_the_limit_of_domains_is_refused,
);

fn no_edit_puts_a_node_in_two_domains(storage: Storage) {
    let site = Site::start(storage);
    site.plane.cli("domain add gpus --select gpu=yes");
    let before = site.plane.json("export");
    for (edit, words) in [
        ("domain add both --select n3,n4", ["n3", "r1", "both"]),
        ("domain set r2 --select rack=r[1-2]", ["n[1-3]", "r1", "r2"]),
        ("node set n5 --label gpu=yes", ["n5", "r2", "gpus"]),
        (
            "node add n7 --mac 02:00:00:00:00:17 --ip 192.0.2.17 --label rack=r1 --label gpu=yes",
            ["n7", "r1", "gpus"],
        ),
    ] {
        assert_says(&site.plane.refusal(edit), &words);
    }
    assert_says(&site.plane.refusal("domain add r1 --select rack=r9"), &["r1"]);
    assert_eq!(site.plane.json("export"), before);
}

fn nodes_in_no_domain_are_listed(storage: Storage) {
    let site = Site::start(storage);
    assert_eq!(site.plane.json("status")["nodes_in_no_domain"], "");
    site.plane.cli("node set n[2-4] --label rack=r9");
    assert_eq!(site.plane.json("status")["nodes_in_no_domain"], "n[2-4]");
    for line in ["status", "domain list"] {
        assert_says(&site.plane.cli(line), &["n[2-4]", "no domain"]);
    }
    assert_eq!(site.node("n2")["placement"]["domain"], json!(null));
    assert_eq!([&site.domain("r1")["nodes"], &site.domain("r2")["nodes"]], [1, 2]);

    site.plane.cli("domain add r9 --select rack=r9");
    assert_eq!(site.plane.json("status")["nodes_in_no_domain"], "");
    assert_eq!(site.node("n2")["placement"]["domain"], "r9");
}

fn names_macs_and_addresses_are_unique_across_domains(storage: Storage) {
    let site = Site::start(storage);
    for (change, value) in [("--name", "n1"), ("--mac", "02:00:00:00:00:11"), ("--ip", "192.0.2.11")] {
        assert_says(&site.plane.refusal(&format!("node set n4 {change} {value}")), &[value, "n1"]);
    }
}

fn apply_changes_several_domains_at_once_and_an_export_applies_to_another_plane(storage: Storage) {
    let site = Site::start(storage);
    site.write("swap.yaml", "domains: [{name: r1, select: rack=r2}, {name: r2, select: rack=r1}]");
    site.plane.cli("apply swap.yaml");
    assert_eq!(
        [&site.node("n1")["placement"]["domain"], &site.node("n4")["placement"]["domain"]],
        ["r2", "r1"]
    );
    assert_says(&site.plane.cli("apply swap.yaml"), &["nothing to change"]);

    let other = Site::empty(storage);
    other.write("all.yaml", site.plane.cli("export"));
    other.plane.cli("apply all.yaml");
    assert_eq!(column(&other.plane.json("domain list"), "select"), ["rack=r2", "rack=r1"]);
    assert_eq!(other.plane.json("export"), site.plane.json("export"));
}

fn a_domain_is_removed_only_when_its_controllers_are_revoked(storage: Storage) {
    let site = Site::start(storage);
    let rack = site.join("r1");
    let unused_token = site.join_token("r1");
    assert_says(&site.plane.refusal("domain remove r1"), &["r1-1", "revoke"]);
    site.plane.cli("controller revoke r1-1");
    site.plane.cli("domain remove r1");
    assert_eq!(names(&site.plane.json("domain list")), ["r2"]);
    assert_eq!(site.plane.json("status")["nodes_in_no_domain"], "n[1-3]");
    for line in ["domain remove r1", "domain show r1", "domain token r1"] {
        assert_says(&site.plane.refusal(line), &["r1"]);
    }

    // A new domain of the same name inherits neither credentials nor tokens.
    site.plane.cli("domain add r1 --select rack=r1");
    rack.daemon.refusal("sync now");
    assert_says(&site.rack().daemon.refusal(&format!("join {unused_token}")), &["token"]);
    assert_eq!(names(&rack.daemon.json("node list")), ["n1", "n2", "n3"]);
}

fn a_domain_gets_the_profiles_that_it_may_need(storage: Storage) {
    let site = Site::start(storage);
    site.plane.cli("profile set rescue --kernel vmlinuz");
    site.plane.cli("profile set storage --kernel vmlinuz --select rack=r2 --priority 5");
    let rack = site.join("r1");
    let wait_for_profiles = |expected: &[&str]| {
        wait_until(&format!("it has {expected:?}"), || names(&rack.daemon.json("profile list")) == expected);
    };
    wait_for_profiles(&["linux", "rescue"]);
    site.plane.cli("node set n1 --profile storage");
    wait_for_profiles(&["linux", "rescue", "storage"]);
    site.plane.cli("node set n1 --unset profile");
    wait_for_profiles(&["linux", "rescue"]);
    site.plane.cli("profile set storage --select n[2-6]");
    wait_for_profiles(&["linux", "rescue", "storage"]);
}

fn an_edit_past_the_limit_of_domains_is_refused(storage: Storage) {
    let site = Site::empty(storage);
    let domains = (0..=10_000).map(|n| json!({"name": format!("d{n}"), "select": format!("rack=d{n}")}));
    site.write("many.json", json!({"domains": domains.collect::<Vec<_>>()}).to_string());
    assert_says(&site.plane.refusal("apply many.json").replace(',', ""), &["10000", "domains"]);
    assert_eq!(site.plane.json("status")["domains"], 0);
}

#[test]
fn an_edit_past_the_limit_of_nodes_is_refused() {
    let site = Site::empty(Storage::Embedded);
    let rows = (1..=250_001u32).map(|n| format!("n{n},0200{n:08x},{}\n", Ipv4Addr::from(10 << 24 | n)));
    site.write("many.csv", format!("name,mac,ip\n{}", rows.collect::<String>()));
    assert_says(&site.plane.refusal("node import many.csv").replace(',', ""), &["250000", "nodes"]);
    assert_eq!(site.plane.json("status")["nodes"], 0);
}
