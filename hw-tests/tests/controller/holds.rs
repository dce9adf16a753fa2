//! Intents that wait for a person.

use nix::sys::signal::Signal;

use crate::fixture::*;

/// Both ends show the domain's generation as held.
#[track_caller]
fn wait_for_hold(site: &Site, controller: &Controller, reason: &str) {
    let generation = site.generation();
    let sync =
        controller.wait_for_sync("the change is held", |sync| sync["held"]["generation"] == generation);
    assert_eq!(sync["held"]["reason"], reason);
    controller.wait_for_trouble("IntentCurrent", reason);
    let is_told = |primary: &serde_json::Value| primary["reported"]["held"]["generation"] == generation;
    assert_eq!(wait_for("the plane is told", || site.primary(), is_told)["state"], "held");
}

#[test]
fn c10_an_empty_intent_or_a_mass_removal_is_held() {
    let (site, kernel) = Site::start(80);
    let mut controller = site.joined_controller();

    // Undoing the edit ends the hold.
    site.plane.cli("node set all --label rack=typo");
    wait_for_hold(&site, &controller, "Empty");
    assert_eq!(controller.node_count(), 80);
    controller.assert_boots(&kernel);
    site.plane.cli("node set all --label rack=r1");
    site.wait_for_primary("current");
    controller.wait_until_untroubled();

    // Seven are under a tenth, but add up with two more, even across a restart.
    site.plane.cli("node remove n[74-80]");
    controller.sync();
    assert_eq!(controller.node_count(), 73);
    controller.crash_and_restart();
    site.plane.cli("node remove n[72-73]");
    wait_for_hold(&site, &controller, "MassRemoval");
    site.plane.cli("node set n2 --label later=yes");
    wait_for_hold(&site, &controller, "MassRemoval");

    controller.cut();
    controller.crash_and_restart();
    controller.wait_for_trouble("IntentCurrent", "MassRemoval");
    assert!(controller.boot(73).kernel == kernel);
    assert!(controller.node("n2")["labels"]["later"].is_null());
    let effect = controller.daemon.json("sync held")["effect"].clone();
    assert_eq!(items(&effect["removed_nodes"]), ["n72", "n73"]);
    assert_eq!(items(&effect["changed_nodes"]), ["n2"]);
    controller.daemon.cli("sync approve");
    assert_eq!((controller.node_count(), controller.accepted()), (71, site.generation()));
    controller.mend();
    controller.crash_and_restart();

    // Losing the profile counts as losing the address does, and the plane can approve as well.
    site.plane.cli("profile set linux --select n[1-50]");
    wait_for_hold(&site, &controller, "MassRemoval");
    controller.assert_boots(&kernel);
    site.plane.cli("domain approve r1");
    site.wait_for_primary("current");
    assert_eq!(controller.daemon.json("status")["nodes_on_own_disk"], 21);

    // That approval was for one step.
    site.plane.cli("profile remove linux");
    wait_for_hold(&site, &controller, "MassRemoval");
    assert!(controller.boot(1).kernel == kernel);
}

#[test]
fn five_nodes_may_go_from_a_small_domain_but_not_its_last_one() {
    let (site, kernel) = Site::start(6);
    let controller = site.joined_controller();
    controller.daemon.refusal("sync approve");
    site.plane.cli("node remove n[2-6]");
    controller.sync();
    assert_eq!(controller.node_count(), 1);

    site.plane.cli("node set n1 --unset ip");
    wait_for_hold(&site, &controller, "MassRemoval");
    controller.assert_boots(&kernel);
}

#[test]
fn a_profile_that_was_set_aside_is_held_if_its_retry_is_a_mass_removal() {
    let (site, kernel) = Site::start(10);
    let controller = site.joined_controller();
    controller.daemon.cli("node set n1 --unset labels.rack");
    site.plane.cli("profile set linux --select n1 --cmdline rack={{labels.rack}}");
    controller.sync();
    assert_eq!(names(&controller.sync_status()["set_aside"]), ["linux"]);

    controller.daemon.cli("override drop n1");
    wait_for_hold(&site, &controller, "MassRemoval");
    controller.assert_boots(&kernel);
    controller.daemon.cli("sync approve");
    assert_eq!(controller.daemon.json("status")["nodes_on_own_disk"], 9);
    assert_eq!(controller.boot(1).cmdline, "rack=r1");
}

#[test]
fn c11_intent_from_a_restored_plane_is_held() {
    let (mut site, _) = Site::start(2);
    let mut controller = site.joined_controller();
    let backup = site.plane.path("backup.tar");
    site.plane.backup(&backup);
    site.add_nodes(3..=3, "r1");
    let kernel = site.set_profile("linux");
    controller.sync();
    let (accepted, kernel_url) = (controller.accepted(), controller.boot(1).kernel_url);

    site.plane.stop(Signal::SIGKILL);
    site.plane.restore(&backup);
    site.plane.launch();
    controller.daemon.refusal("sync now");
    assert_says(&controller.wait_for_trouble("PlaneReached", "Unconfirmed"), "confirm");
    controller.assert_boots(&kernel);
    site.plane.cli("controller confirm --all");
    controller.attempt("sync now");
    wait_for_hold(&site, &controller, "NotDescended");
    assert_eq!(items(&controller.daemon.json("sync held")["effect"]["removed_nodes"]), ["n3"]);

    // The plane's numbers overtake the old ones, and it gives revision 2 to another kernel.
    let restored_kernel = site.set_profile("linux");
    (0..5).for_each(|round| drop(site.plane.cli(&format!("node set n2 --label round={round}"))));
    controller.crash_and_restart();
    wait_for_hold(&site, &controller, "NotDescended");
    assert_eq!((controller.node_count(), controller.accepted()), (3, accepted));
    controller.assert_boots(&kernel);

    site.plane.cli("domain approve r1");
    site.wait_for_primary("current");
    controller.sync();
    assert_eq!(controller.node_count(), 2);
    controller.assert_boots(&restored_kernel);
    assert!(controller.curl(&kernel_url).1 == kernel, "a boot that was under way gets another kernel");
    let why = || site.plane.cli("why n1");
    wait_for("the plane has the boots that the backup lacks", why, |why| why.contains("linux/2/kernel"));
}
