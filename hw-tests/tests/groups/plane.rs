//! Groups and devices across a plane and its controllers.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::nodes::*;
use crate::rack::rows;
use crate::waiting::{assert_comes, assert_not_now};

/// Its `n1` and `n2` boot `linux` or, with two GPUs, `cuda`.
fn gpu_site() -> Site {
    let (site, _) = Site::start(2);
    set_profile(&site.plane, "linux", "");
    site.plane.cli("group set gpu --fact accelerator.device:count>=2");
    set_profile(&site.plane, "cuda", "--select @gpu --priority 10");
    site
}

fn joined(site: &Site, arguments: &str) -> Controller {
    let controller = Controller::start(site);
    controller.join(&site.token(arguments));
    controller
}

#[track_caller]
fn wait_for_profile(controller: &Controller, number: u8, name: &str) {
    wait_for(&format!("n{number} boots {name}"), || controller.profile_of(number), |found| found == name);
}

#[test]
fn c17_a_bad_definition_is_set_aside_and_a_local_one_wins() {
    let (site, _) = Site::start(3);
    for name in ["broken", "mine", "sound"] {
        site.plane.cli(&format!("group set {name} --select n1"));
    }
    let (mut controller, relay) = site.relayed_controller();
    controller.daemon.cli("group set mine --select n3");
    relay.rewrite("intent", |intent| {
        let Some(all) = intent["definitions"].as_array_mut() else { return };
        for record in all.iter_mut() {
            let group = &mut record["definition"]["group"];
            match text(&group["name"]) {
                "broken" => {
                    group["rules"] = json!([{"matchFeatures": [{"feature": "a.b", "count": {"op": "Gt"}}]}])
                }
                "circle" => group["select"] = "@circle".into(),
                "newer" => group["colour"] = "red".into(),
                _ => {}
            }
        }
        all.push(json!({"kind": "gadget", "name": "strange", "definition": {"gadget": {"name": "strange"}}}));
    });
    let groups =
        ["broken", "circle", "mine", "newer", "sound"].map(|name| json!({"name": name, "select": "n2"}));
    site.plane.cli(&applying(&site.plane, json!({"groups": groups})));
    controller.sync();
    controller.wait_for_trouble("RecordsAccepted", "SetAside");
    assert_eq!(names(&controller.sync_status()["set_aside"]), ["broken", "circle", "newer", "strange"]);
    assert_eq!(site.primary()["reported"]["set_aside"], controller.sync_status()["set_aside"]);
    site.wait_for_overrides(&["group mine changed group"]);

    controller.cut();
    controller.crash_and_restart();
    let served =
        |controller: &Controller| ["@broken", "@mine", "@sound"].map(|one| members(&controller.daemon, one));
    assert_eq!(served(&controller), ["n1", "n3", "n2"]);
    assert_eq!(items(&controller.daemon.json("group list")).len(), 3);

    relay.pass("intent");
    controller.mend();
    site.plane.cli("group set sound --select n3");
    controller.sync();
    assert_eq!(served(&controller), ["n2", "n3", "n3"]);
    assert_eq!(controller.sync_status()["set_aside"], json!([]));
}

#[test]
fn c18_traits_reach_the_plane_and_a_secondary() {
    let site = gpu_site();
    let (primary, mut secondary) = (joined(&site, "r1"), joined(&site, "r1 --secondary"));
    primary.report_gpus(1, 2);
    wait_for_members(&site.plane, "@gpu", "n1");
    assert_eq!(derived_labels(&site.plane, "n1"), derived_labels(&primary.daemon, "n1"));
    wait_for_profile(&secondary, 1, "cuda");
    assert_eq!(
        [primary.profile_of(1), primary.profile_of(2), secondary.profile_of(2)],
        ["cuda", "linux", "linux"]
    );
    assert_eq!(secondary.gres_of(1), ["Name=gpu File=/dev/nvidia[0-1]"]);

    secondary.cut();
    primary.report_gpus(1, 1);
    wait_for_members(&site.plane, "@gpu", "");
    secondary.crash_and_restart();
    assert_eq!(secondary.profile_of(1), "cuda", "it keeps the last result");
    secondary.mend();
    secondary.sync();
    wait_for_profile(&secondary, 1, "linux");

    site.plane.cli("group set gpu --fact accelerator.device:count>=1");
    wait_for_profile(&secondary, 1, "cuda");
}

#[test]
fn a_secondary_refuses_a_rule_of_its_own_since_it_evaluates_none() {
    let site = gpu_site();
    let secondary = joined(&site, "r1 --secondary");
    assert_says(&secondary.daemon.refusal("group set mine --fact pci.device"), "primary");
    secondary.daemon.cli("group set mine --select n1");
    assert_eq!(members(&secondary.daemon, "@mine"), "n1");
}

#[test]
fn the_plane_counts_and_commands_two_domains_by_group() {
    let site = gpu_site();
    site.add_nodes(3..=3, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    site.plane.cli("domain add r3 --select rack=r3");
    let (first, second) = (joined(&site, "r1"), joined(&site, "r2"));
    first.report_gpus(1, 8);
    second.report_gpus(3, 2);
    wait_for_members(&site.plane, "@gpu", "n[1,3]");
    site.plane.cli("node set @gpu --label allocatable=true");
    site.plane.cli("device profile set hgx gpu=8");
    let expected = [
        "r1 all 2 1",
        "r1 @gpu 1 1",
        "r1 device profile hgx 1 1",
        "r2 all 1 1",
        "r2 @gpu 1 1",
        "r3 all 0 unknown",
    ];
    wait_for("all are counted", || rows(&site.plane.cli("group capacity")), |rows| rows[1..] == expected);
    assert_eq!(site.plane.cli("group export slurm n3"), second.daemon.cli("group export slurm"));
    let explained = second.daemon.json("group explain gpu n3");
    wait_for("the facts arrive", || site.plane.json("group explain gpu n3"), |own| *own == explained);

    site.plane.cli("device maintain @gpu 02:00");
    assert_eq!(unhealthy(&second.daemon), ["n3 gpu 0000:02:00 maintenance"]);
    wait_for_members(&site.plane, "@gpu", "n1");
    let both = ["n1 gpu 0000:02:00 maintenance", "n3 gpu 0000:02:00 maintenance"];
    wait_for("the plane lists both", || unhealthy(&site.plane), |lines| *lines == both);
    assert_says(&crate::rack::failure(&site.plane, "device enable n3 09:00"), "no device");
    for selector in ["@gpu", "gpu.count>=1"] {
        assert_says(&site.plane.refusal(&format!("domain add r4 --select {selector}")), "groups or facts");
    }
}

#[test]
fn a_controller_without_its_uplink_keeps_its_groups_live_and_the_plane_the_last_ones() {
    let site = gpu_site();
    let mut controller = site.joined_controller();
    controller.report_gpus(1, 2);
    wait_for_members(&site.plane, "@gpu", "n1");
    controller.cut();
    controller.crash_and_restart();
    controller.report_gpus(2, 2);
    controller.daemon.cli("device maintain n1 01:00");
    wait_for_members(&controller.daemon, "@gpu", "n2");
    assert_eq!([controller.profile_of(1), controller.profile_of(2)], ["linux", "cuda"]);
    site.plane.cli("group set acme --fact system.dmiid:sys_vendor=Acme");
    assert_eq!(["@gpu", "@acme"].map(|one| members(&site.plane, one)), ["n1", ""]);

    controller.mend();
    controller.sync();
    wait_for_members(&site.plane, "@acme", "n[1-2]");
    assert_eq!(members(&site.plane, "@gpu"), "n2");
}

#[test]
fn the_plane_knows_the_members_after_a_restart_while_its_controller_is_silent() {
    let mut site = gpu_site();
    let controller = site.joined_controller();
    controller.report_gpus(1, 2);
    wait_for_members(&site.plane, "@gpu", "n1");
    controller.cut();
    site.plane.stop(nix::sys::signal::Signal::SIGKILL);
    site.plane.launch();
    assert_eq!(members(&site.plane, "@gpu"), "n1");
}

#[test]
fn an_override_of_a_group_is_dropped_at_either_end_or_accepted() {
    let (site, _) = Site::start(2);
    for name in ["a", "b", "c", "gone"] {
        site.plane.cli(&format!("group set {name} --select n1"));
    }
    let controller = site.joined_controller();
    let groups = |server: &rackboot_lab::Server| {
        let line = |view: &Value| format!("{}={}", text(&view["group"]["name"]), text(&view["nodes"]));
        items(&server.json("group list")).iter().map(line).collect::<Vec<_>>().join(" ")
    };
    for name in ["a", "b", "c", "own"] {
        controller.daemon.cli(&format!("group set {name} --select n2"));
    }
    controller.daemon.cli("group remove gone");
    site.wait_for_overrides(&[
        "group a changed group",
        "group b changed group",
        "group c changed group",
        "group gone removed",
        "group own added",
    ]);
    assert_eq!(groups(&site.plane), "a=n1 b=n1 c=n1 gone=n1");

    controller.daemon.cli("override drop --group a --group gone");
    site.plane.cli("override drop --group b");
    site.plane.cli("override accept --group c --group own");
    site.wait_for_overrides(&[]);
    controller.sync();
    assert_eq!([groups(&site.plane), groups(&controller.daemon)], ["a=n1 b=n1 c=n2 gone=n1 own=n2"; 2]);
    site.plane.cli("group set c --select all");
    wait_for_members(&controller.daemon, "@c", "n[1-2]");
}

#[test]
fn a_group_that_the_plane_removes_stays_while_a_local_profile_selects_it() {
    let (site, _) = Site::start(2);
    site.plane.cli("group set first --select n1");
    let controller = site.joined_controller();
    set_profile(&controller.daemon, "mine", "--select @first --priority 10");
    site.plane.cli("group remove first");
    controller.sync();
    assert_eq!(controller.profile_of(1), "mine");
    site.wait_for_overrides(&["group first orphan", "profile mine added"]);
}

#[test]
fn the_plane_waits_for_domains_controllers_and_nodes() {
    let site = gpu_site();
    assert_not_now(&site.plane, "domain r1", "r1");
    assert_not_now(&site.plane, "domain r9", "r9");
    let controller = site.joined_controller();
    for arguments in
        ["domain r1", "domain r1 --for Current", "controller r1-1 --for Healthy", "profile linux"]
    {
        assert_comes(&site.plane, arguments);
    }
    controller.probe(1, Some(&gpus(2)));
    assert_comes(&site.plane, "group gpu");
    controller.fetch_as(1, "phone-home");
    assert_comes(&site.plane, "node @gpu");
    controller.cut();
    site.plane.cli("node set n2 --label row=a");
    assert_not_now(&site.plane, "controller r1-1 --for Current", "r1-1");
}
