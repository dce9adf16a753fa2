//! Silent controllers, cut uplinks and crashes.

use nix::sys::signal::Signal;
use rackboot_lab::wait_until;
use serde_json::json;

use crate::fixture::{Site, assert_says, items, text, wait_for};
use crate::rack::rows;
use crate::rig::*;
use crate::stand_in::SYSTEM;

fn crash_and_restart(site: &mut Site) {
    site.plane.stop(Signal::SIGKILL);
    site.plane.launch();
}

#[test]
fn a_withdrawn_share_stays_on_record_until_its_controller_lets_go() {
    let mut site = site_with(&[2, 3]);
    let ((first, relay), second) = (site.relayed_controller(), site.primary_of("r2"));
    let bmcs = site.bmcs(&first, 1..=2);
    // r2 has no room until r1 has bound its share and can learn nothing more.
    add_manual(&second.daemon, "local --count 3");
    second.sync();
    relay.block("report");
    add(&site.plane, "train --count 2 --patience 1");
    wait_for_phase(&first.daemon, "train", "Bound");
    // It refuses such an intent, and goes on reporting.
    relay.rewrite("intent", |offer| offer["requires"] = json!(["later"]));
    let _others = site.bmcs(&second, 3..=5);
    second.daemon.cli("allocation remove local");

    assert_eq!(members(&wait_for_phase(&site.plane, "train", "Booting")), ["n[3-4]"]);
    crash_and_restart(&mut site);
    assert_eq!(view(&site.plane, "train")["surplus"], json!([{"domain": "r1", "count": 2}]));
    assert_says(&rows(&site.plane.cli("allocation list"))[1], "2/2 +2");
    assert_eq!(bound(&first.daemon), ["n1", "n2"]);

    // To be heard again is not yet to have let go.
    relay.pass("report");
    wait_until("the plane hears of r1's nodes", || {
        first.attempt("sync now");
        bound(&site.plane).contains(&"n1".into())
    });
    site.plane.cli("allocation remove train");
    let only_first = json!([{"domain": "r1", "count": 2}]);
    let left = wait_for("r2 lets go", || view(&site.plane, "train"), |view| view["surplus"] == only_first);
    assert_eq!(left["phase"], "Releasing");

    relay.pass("intent");
    first.reconnect();
    [&*site.plane, &*first.daemon].into_iter().for_each(wait_until_none_is_left);
    assert!(bmcs.iter().all(|bmc| bmc.commands().is_empty()));
}

#[test]
fn the_share_of_a_cut_controller_goes_elsewhere_and_the_surplus_ends_when_it_returns() {
    let site = site_with(&[1, 2]);
    let (first, _second) = (site.primary_of("r1"), site.primary_of("r2"));
    first.cut();
    add_manual(&site.plane, "train --count 1 --patience 2");
    let moved = wait_for_phase(&site.plane, "train", "Booting");
    assert_eq!((members(&moved), &moved["surplus"]), (vec!["n2"], &json!([{"domain": "r1", "count": 1}])));
    assert_says(&site.plane.cli("allocation show train"), "1 node in r1");

    first.mend();
    first.reconnect();
    let look = || view(&site.plane, "train");
    assert_eq!(
        members(&wait_for("no surplus is left", look, |view| items(&view["surplus"]).is_empty())),
        ["n2"]
    );
    wait_until_none_is_left(&first.daemon);
}

#[test]
fn c20_a_share_is_launched_at_most_once() {
    let mut site = site_with(&[1, 1]);
    let (mut first, mut second) = (site.primary_of("r1"), site.primary_of("r2"));
    let (whole, halfway) = (site.bmcs(&first, 1..=1).remove(0), site.bmcs(&second, 2..=2).remove(0));
    halfway.with(|service| service.obeys = false);
    add(&site.plane, "train --count 2");
    wait_for_launch(&whole);
    wait_until("n2 is told to go off", || halfway.commands().len() == 2);
    second.daemon.stop(Signal::SIGKILL);
    halfway.with(|service| (service.obeys, service.tree[SYSTEM]["PowerState"]) = (true, json!("Off")));
    crash_and_restart(&mut site);
    second.daemon.launch();
    first.crash_and_restart();

    [&first, &second].into_iter().for_each(|controller| controller.reconnect());
    wait_for_phase(&site.plane, "train", "Booting");
    wait_until("n2 is switched on", || halfway.commands().len() == 4);
    // Actions are claimed in order, so no launch is left after this.
    assert_eq!(rows(&site.plane.cli("power status all")), ["n[1-2] on"]);
    assert_eq!(halfway.commands(), ["Pxe", "ForceOff", "Pxe", "On"]);
    assert_eq!(whole.commands().iter().filter(|command| *command == "ForceOff").count(), 1);
}

#[test]
fn a_removal_reaches_a_controller_through_an_outage_and_crashes() {
    let mut site = site_with(&[1]);
    let mut controller = site.primary_of("r1");
    add_manual(&site.plane, "train --count 1");
    wait_for_phase(&site.plane, "train", "Booting");
    controller.cut();
    site.plane.cli("allocation remove train");
    crash_and_restart(&mut site);
    controller.crash_and_restart();
    assert_eq!(view(&site.plane, "train")["phase"], "Releasing");
    let again = site.plane.refusal("allocation add train --count 1 --profile job --start manual");
    assert_says(&again, "still being released");

    // Without its uplink it goes on with the share, and takes requests of its own.
    controller.come_up(1);
    wait_for_phase(&controller.daemon, "train", "Ready");
    assert_says(text(&add_manual(&controller.daemon, "local --count 1")["message"]), "lacks 1");

    controller.mend();
    controller.reconnect();
    site.plane.cli("wait allocation train --for gone --timeout 90");
    assert_eq!(members(&wait_for_phase(&controller.daemon, "local", "Booting")), ["n1"]);
}
