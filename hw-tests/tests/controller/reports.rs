//! Observations, cursors and incarnations.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::common::NETWORK;
use crate::fixture::*;

fn reports(relay: &Relay) -> Vec<Value> {
    relay.requests("report").iter().map(Request::json).collect()
}

#[test]
fn c14_a_copy_of_a_controller_takes_over_and_the_original_is_fenced() {
    let (site, kernel) = Site::start(3);
    let (mut original, relay) = site.relayed_controller();
    original.daemon.cli("node set n1 --label from=both");
    original.sync();
    let first_life = reports(&relay).pop().unwrap();
    original.daemon.stop(Signal::SIGTERM);
    let mut copy = Controller::prepare(&site, NETWORK);
    let [from, to] = [&original, &copy].map(|controller| controller.daemon.path("state"));
    rackboot_lab::stdout_of(std::process::Command::new("cp").arg("--archive").arg(from).arg(to));

    // A start begins a new incarnation, which says everything again.
    original.daemon.launch();
    original.sync();
    let is_new = |report: &&Request| report.json()["incarnation"] != first_life["incarnation"];
    let second_life: Vec<Request> = relay.requests("report").iter().filter(is_new).cloned().collect();
    assert_eq!(second_life[0].json()["since"], 0);
    assert!(second_life.iter().any(|report| report.observation("override/node/n1").is_some()));

    // Later reports have only what is new.
    original.daemon.cli("node set n2 --label from=original");
    original.sync();
    let news =
        relay.requests("report").into_iter().find(|report| report.observation("override/node/n2").is_some());
    let news = news.unwrap();
    assert!(news.json()["since"] != 0 && news.observation("override/node/n1").is_none());
    site.wait_for_overrides(&["node n1 changed labels.from", "node n2 changed labels.from"]);

    copy.daemon.launch();
    copy.daemon.cli("node set n3 --label from=copy");
    copy.sync();
    let of_the_copy = ["node n1 changed labels.from", "node n3 changed labels.from"];
    site.wait_for_overrides(&of_the_copy);

    original.daemon.cli("node set n2 --label from=fenced");
    original.wait_for_trouble("PlaneReached", "Superseded");
    let refusals = || relay.answers("report").iter().filter(|answer| answer.status == 409).count();
    let refused = refusals();
    original.daemon.cli("node set n2 --label from=silent");
    original.assert_boots(&kernel);
    copy.assert_boots(&kernel);
    copy.sync();
    assert_eq!(refusals(), refused, "the original goes on reporting");
    site.wait_for_overrides(&of_the_copy);
    copy.wait_until_untroubled();
}

#[test]
fn a_change_is_sent_until_a_receipt_covers_it() {
    let (site, _) = Site::start(1);
    let (controller, relay) = site.relayed_controller();
    relay.block("report");
    controller.daemon.cli("node set n1 --label mine=yes");
    controller.daemon.refusal("sync now");
    site.wait_for_overrides(&[]);
    relay.pass("report");
    site.wait_for_overrides(&["node n1 changed labels.mine"]);

    // A deletion is a change like any other.
    relay.block("report");
    controller.daemon.cli("override drop n1");
    controller.daemon.refusal("sync now");
    relay.pass("report");
    controller.sync();
    site.wait_for_overrides(&[]);
    let reports = reports(&relay);
    assert!(reports.iter().all(|report| report["incarnation"] == reports[0]["incarnation"]));
}
