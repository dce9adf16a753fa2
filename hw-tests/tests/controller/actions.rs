//! What the plane asks to have done once.

use std::sync::{Mutex, mpsc};

use nix::sys::signal::Signal;
use rackboot_lab::Process;
use serde_json::{Value, json};

use crate::fixture::*;

const OVERRIDE: [&str; 1] = ["node n1 changed labels.mine"];

pub fn last_claimed(relay: &Relay) -> String {
    let claims = wait_for("an action is claimed", || relay.requests("actions"), |claims| !claims.is_empty());
    claims.last().unwrap().target.split('/').nth(4).unwrap().into()
}

fn outcome(relay: &Relay, id: &str) -> Option<Value> {
    let reports = relay.requests("report");
    reports.iter().rev().find_map(|report| report.observation(&format!("action/{id}")))
}

pub fn wait_for_outcome(relay: &Relay, id: &str) -> Value {
    wait_for("the outcome is reported", || outcome(relay, id), Option::is_some).unwrap()
}

/// The command waits for an outcome, which may never come.
fn ask_to_drop(site: &Site, node: &str) -> Process {
    Process::spawn(&mut site.plane.cli_command(&["override", "drop", node]))
}

fn overriding_controller(site: &Site) -> (Controller, Relay) {
    let (controller, relay) = site.relayed_controller();
    controller.daemon.cli("node set n1 --label mine=yes");
    controller.sync();
    (controller, relay)
}

#[test]
fn c15_an_action_runs_at_most_once() {
    let (site, _) = Site::start(2);
    let (mut controller, relay) = overriding_controller(&site);
    site.plane.cli("override drop n1");
    let id = last_claimed(&relay);
    assert_eq!(wait_for_outcome(&relay, &id)["state"], "done");
    assert!(controller.overrides().is_empty());

    // A plane that forgets the claim lists the action again, and grants it again.
    controller.daemon.cli("node set n1 --label mine=yes");
    let granted = relay.answers("actions").remove(0);
    relay.alter("actions", move |_, _| Reply::Whole(granted.clone()));
    relay.rewrite("watch", move |notice| notice["actions"] = json!([id]));
    for round in 0..2 {
        site.plane.cli(&format!("node set n2 --label round={round}"));
        controller.sync();
        assert_eq!(controller.accepted(), site.generation());
        assert_eq!(controller.overrides(), OVERRIDE);
        controller.crash_and_restart();
    }
}

#[test]
fn an_action_whose_grant_is_lost_never_runs() {
    let (site, _) = Site::start(1);
    let (controller, relay) = overriding_controller(&site);
    relay.alter("actions", |_, _| Reply::Lost);
    let _asking = ask_to_drop(&site, "n1");
    wait_for("the plane grants the claim", || relay.answers("actions").len(), |&count| count > 0);
    let id = last_claimed(&relay);
    wait_for("contact is made again", || controller.attempt("sync now"), |&is_made| is_made);
    controller.sync();
    assert_eq!(controller.overrides(), OVERRIDE);
    assert!(outcome(&relay, &id).is_none_or(|outcome| outcome["state"] == "unknown"));
}

#[test]
fn the_grant_of_one_action_does_not_run_in_place_of_another() {
    let (site, _) = Site::start(2);
    let (controller, relay) = overriding_controller(&site);
    site.plane.cli("override drop n1");
    let granted = relay.answers("actions").remove(0);
    controller.daemon.cli("node set all --label mine=yes");
    controller.sync();

    relay.alter("actions", move |_, _| Reply::Whole(granted.clone()));
    let _asking = ask_to_drop(&site, "n2");
    wait_for("the second is claimed", || relay.answers("actions").len(), |&count| count > 1);
    wait_for("contact is made again", || controller.attempt("sync now"), |&is_made| is_made);
    assert_eq!(controller.overrides(), ["node n1 changed labels.mine", "node n2 changed labels.mine"]);
}

#[test]
fn an_action_that_a_crash_interrupts_is_not_taken_up_again() {
    let (site, _) = Site::start(1);
    let (mut controller, relay) = overriding_controller(&site);
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    relay.alter("actions", move |_, answer| {
        released.lock().unwrap().recv().ok();
        Reply::Whole(answer)
    });
    let _asking = ask_to_drop(&site, "n1");
    wait_for("the plane grants the claim", || relay.answers("actions").len(), |&count| count > 0);
    controller.daemon.stop(Signal::SIGKILL);
    drop(release);

    controller.daemon.launch();
    controller.sync();
    assert_eq!(controller.overrides(), OVERRIDE);
    assert!(outcome(&relay, &last_claimed(&relay)).is_none_or(|outcome| outcome["state"] == "unknown"));
    site.wait_for_overrides(&OVERRIDE);
}

#[test]
fn a_drop_that_is_not_claimed_in_time_never_runs() {
    let (site, _) = Site::start(1);
    let (mut controller, relay) = overriding_controller(&site);
    controller.cut();
    assert!(!site.attempt("override drop n1 --wait 1"), "the drop is said to have worked");
    controller.mend();
    controller.crash_and_restart();
    controller.sync();
    assert_eq!(controller.overrides(), OVERRIDE);
    assert!(relay.answers("actions").iter().all(|answer| answer.status == 410));
}
