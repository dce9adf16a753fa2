//! Local edits of the plane's objects.

use serde_json::json;

use crate::fixture::*;

#[test]
fn c9_an_override_outlives_the_outage_and_shows_on_the_plane() {
    let (site, _) = Site::start(3);
    let rescue = site.set_profile("rescue --cmdline row={{labels.row|default('none')}}");
    let mut controller = site.joined_controller();

    controller.cut();
    controller.daemon.cli("node set n1 --profile rescue");
    controller.daemon.cli("node set n2 --label mine=yes");
    site.plane.cli("node set n1 --label row=b --var extra=1");
    site.plane.cli("node remove n2");
    let kernel = site.set_profile("linux");
    controller.assert_boots(&rescue);
    controller.wait_for_history();
    controller.crash_and_restart();
    assert_eq!(controller.boot(1).cmdline, "row=none");
    assert!(!site.plane.cli("why n1").contains("rescue"));

    controller.mend();
    controller.sync();
    let boot = controller.boot(1);
    assert!(boot.kernel == rescue && boot.cmdline == "row=b");
    assert_eq!(controller.node("n1")["vars"]["extra"], "1");
    assert!(controller.boot(2).kernel == kernel, "the orphan boots");
    site.wait_for_overrides(&["node n1 changed profile", "node n2 orphan labels.mine"]);
    let listed = site.plane.json("override list");
    let pin = items(&listed).iter().find(|other| other["name"] == "n1").unwrap();
    assert_eq!(pin["controller"], "r1-1");
    assert_eq!(pin["fields"], json!([{"field": "profile", "local": "rescue", "upstream": null}]));
    assert!(site.node("n1")["profile"].is_null(), "a report is not intent");
    let rescues = || times_sent(&site.plane.json("why n1"), "rescue/1/kernel");
    wait_for("the plane has the offline boots too", rescues, |&count| count == 3);

    // A change of the same field on the plane loses; the same value ends the override for good.
    site.plane.cli("node set n1 --profile linux");
    controller.sync();
    controller.assert_boots(&rescue);
    site.plane.cli("node set n1 --profile rescue");
    site.wait_for_overrides(&["node n2 orphan labels.mine"]);
    site.plane.cli("node set n1 --unset profile");
    controller.sync();
    controller.assert_boots(&kernel);
}

/// `n1` is untouched, `n2` changed, `n3` removed, `n4` an orphan and `n9` added.
fn with_each_state() -> (Site, Controller) {
    let (site, _) = Site::start(4);
    let controller = site.joined_controller();
    controller.daemon.cli("node set n2,n4 --label mine=yes");
    controller.daemon.cli("node remove n3");
    controller.daemon.cli(&format!("{} --label rack=r1", add_node(9)));
    site.plane.cli("node remove n4");
    controller.sync();
    let all =
        ["node n2 changed labels.mine", "node n3 removed", "node n4 orphan labels.mine", "node n9 added"];
    assert_eq!(controller.overrides(), all);
    site.wait_for_overrides(&all);
    (site, controller)
}

#[track_caller]
fn assert_all_dropped(site: &Site, controller: &Controller) {
    site.wait_for_overrides(&["node n9 added"]);
    assert_eq!(names(&controller.daemon.json("node list")), ["n1", "n2", "n3", "n9"]);
    assert_eq!(controller.node("n2")["labels"], json!({"rack": "r1"}));
    assert_eq!(names(&site.plane.json("node list")), ["n1", "n2", "n3"]);
}

#[test]
fn each_state_is_dropped_on_the_controller_even_offline() {
    let (site, mut controller) = with_each_state();
    controller.cut();
    let before = controller.overrides();
    controller.daemon.cli("override drop all --dry-run");
    assert_eq!(controller.overrides(), before);
    for name in ["n2", "n3", "n4"] {
        controller.daemon.cli(&format!("override drop {name}"));
    }
    controller.attempt("override drop n9");
    assert_eq!(controller.overrides(), ["node n9 added"]);
    controller.mend();
    controller.crash_and_restart();
    assert_all_dropped(&site, &controller);

    controller.daemon.cli("node remove n9");
    site.wait_for_overrides(&[]);
}

#[test]
fn each_state_is_dropped_from_the_plane() {
    let (site, controller) = with_each_state();
    site.plane.cli("override drop n[2-4] --controller r1-1");
    site.attempt("override drop n9");
    assert_all_dropped(&site, &controller);
}

#[test]
fn each_state_is_accepted_by_the_plane() {
    let (site, controller) = with_each_state();
    let served = controller.daemon.cli("export");
    controller.boot(9);
    for name in ["n2", "n3", "n4", "n9"] {
        site.plane.cli(&format!("override accept {name}"));
    }
    site.wait_for_overrides(&[]);
    assert!(controller.overrides().is_empty());
    assert_eq!(controller.daemon.cli("export"), served);
    assert_eq!(site.plane.json("export")["nodes"], controller.daemon.json("export")["nodes"]);
    wait_for("the added node keeps its timeline", || site.plane.cli("why n9"), |why| why.contains("/kernel"));
}

#[test]
fn single_fields_are_dropped_and_accepted() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    controller
        .daemon
        .cli("node set n1 --ip 192.0.2.99 --label a=1 --label b=2 --var c=3 --unset labels.rack");
    controller.daemon.cli("override drop n1 --field ip");
    assert_eq!(controller.node("n1")["ip"], ip_of(1));
    site.wait_for_overrides(&["node n1 changed labels.a labels.b labels.rack vars.c"]);
    site.plane.cli("override drop n1 --field labels.a --field labels.rack");
    site.wait_for_overrides(&["node n1 changed labels.b vars.c"]);
    site.plane.cli("override accept n1 --field labels.b");
    site.wait_for_overrides(&["node n1 changed vars.c"]);

    let (here, there) = (controller.node("n1"), site.node("n1"));
    assert_eq!([&here["labels"], &there["labels"]], [&json!({"b": "2", "rack": "r1"}); 2]);
    assert!(here["vars"]["c"] == "3" && there["vars"].is_null());
}

#[test]
fn a_profile_is_overridden_field_by_field() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    controller.daemon.cli("profile set linux --cmdline debug");
    let kernel = site.set_profile("linux");
    controller.sync();
    let boot = controller.boot(1);
    assert!(boot.kernel == kernel && boot.cmdline == "debug");
    site.wait_for_overrides(&["profile linux changed cmdline"]);

    controller.daemon.cli("override drop --profile linux");
    assert_eq!(controller.boot(1).cmdline, "host=n1");
    controller.daemon.cli("profile set linux --cmdline again");
    controller.sync();
    site.plane.cli("override accept --profile linux");
    site.wait_for_overrides(&[]);
    assert_eq!(site.plane.json("export")["profiles"][0]["cmdline"], "again");
    assert_eq!(controller.boot(1).cmdline, "again");
}

#[test]
fn a_profile_with_files_of_its_own_is_accepted_once_the_plane_has_them() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    let kernel = controller.write_random("own", 20_000);
    controller.daemon.cli("profile set own --kernel own");
    controller.daemon.cli("node set n1 --profile own");
    site.wait_for_overrides(&["node n1 changed profile", "profile own added"]);
    assert_says(&site.plane.refusal("override accept --profile own"), "kernel");

    site.plane.cli(&format!("profile set carrier --kernel {}", site.write("own", &kernel)));
    site.plane.cli("override accept n1 --profile own");
    site.wait_for_overrides(&[]);
    assert_eq!(site.node("n1")["profile"], "own");
    controller.assert_boots(&kernel);
}

#[test]
fn a_profile_that_a_local_pin_needs_outlives_its_removal_on_the_plane() {
    let (site, _) = Site::start(1);
    let rescue = site.set_profile("rescue");
    let mut controller = site.joined_controller();
    controller.daemon.cli("node set n1 --profile rescue");
    site.plane.cli("profile remove rescue");
    controller.sync();
    controller.crash_and_restart();
    controller.assert_boots(&rescue);
}

#[test]
fn an_orphan_keeps_a_node_from_moving_until_it_is_dropped() {
    let (site, kernel) = Site::start(2);
    site.add_nodes(3..=3, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    let (old, new) = (site.joined_controller(), Controller::start(&site));
    new.join(&site.token("r2"));
    old.daemon.cli("node set n2 --var mine=yes");
    site.plane.cli("node set n2 --label rack=r2");
    old.sync();
    new.sync();
    assert_eq!(old.overrides(), ["node n2 orphan vars.mine"]);
    assert_eq!(site.plane.json("status")["nodes_moving"], "n2");
    assert_eq!(names(&new.daemon.json("node list")), ["n3"]);

    old.daemon.cli("override drop n2");
    wait_for("the node arrives", || new.node_count(), |&count| count == 2);
    assert!(new.boot(2).kernel == kernel);
    assert_eq!(old.node_count(), 1);
}

#[test]
fn accepting_a_local_relabel_completes_the_move() {
    let (site, kernel) = Site::start(2);
    site.add_nodes(3..=3, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    let (old, new) = (site.joined_controller(), Controller::start(&site));
    new.join(&site.token("r2"));
    old.daemon.cli("node set n2 --label rack=r2");
    site.wait_for_overrides(&["node n2 changed labels.rack"]);

    site.plane.cli("override accept n2");
    wait_for("the node arrives", || new.node_count(), |&count| count == 2);
    assert!(new.boot(2).kernel == kernel);
    assert_eq!(old.node_count(), 1);
    site.wait_for_overrides(&[]);
}

#[test]
fn a_profile_that_was_removed_locally_comes_back_with_the_uplink_cut() {
    let (site, kernel) = Site::start(1);
    let mut controller = site.joined_controller();
    controller.cut();
    controller.daemon.cli("profile remove linux");
    controller.crash_and_restart();
    assert_eq!(controller.overrides(), ["profile linux removed"]);
    controller.daemon.cli("override drop --profile linux");
    controller.assert_boots(&kernel);
}

#[test]
fn a_removed_node_and_the_one_that_took_its_name_are_both_listed() {
    let (site, _) = Site::start(3);
    let controller = site.joined_controller();
    controller.daemon.cli("node remove n2");
    controller.daemon.cli("node set n3 --name n2");
    let both = ["node n2 changed name", "node n2 removed"];
    assert_eq!(controller.overrides(), both);
    site.wait_for_overrides(&both);
}
