//! From Pending to Ready or Failed, on a lone controller.

use nix::sys::signal::Signal;
use rackboot_lab::{Process, wait_until};
use serde_json::json;

use crate::fixture::{assert_says, text, wait_for};
use crate::rack::{failure, rows};
use crate::rig::*;
use crate::stand_in::{SYSTEM, error};

#[test]
fn nodes_are_cycled_into_the_profile_and_given_back_without_a_reboot() {
    let controller = lone(3);
    let (daemon, bmcs) = (&controller.daemon, controller.bmcs(2..=3));
    // Those with a BMC go first.
    assert_eq!(members(&add(daemon, "train --count 2")), ["n[2-3]"]);
    bmcs.iter().for_each(wait_for_launch);
    assert_says(text(&wait_for_phase(daemon, "train", "Booting")["message"]), "n[2-3]");
    assert_eq!(controller.boot(1).cmdline, "host=n1");
    assert_eq!(daemon.cli("group export ranges allocation=train").trim(), "n[2-3]");

    (2..=3).for_each(|number| controller.come_up(number));
    wait_for_phase(daemon, "train", "Ready");
    assert_says(&rows(&daemon.cli("allocation list"))[1], "train Ready 2/2 2");
    assert_says(&daemon.cli("allocation show train"), "n[2-3]");

    daemon.cli("allocation remove train");
    assert_eq!((listed(daemon), bound(daemon)), (vec![], vec![]));
    assert_eq!(controller.boot(2).cmdline, "host=n2");
    assert_eq!(controller.power("status n[2-3]"), ["n[2-3] on"]);
    bmcs.iter().for_each(|bmc| assert_eq!(bmc.commands(), NETBOOT));
}

#[test]
fn cycle_leaves_the_boot_order_alone_and_manual_reboots_nothing() {
    let controller = lone(2);
    let bmcs = controller.bmcs(1..=2);
    add_manual(&controller.daemon, "by-hand --count 1");
    add(&controller.daemon, "cycled --count 1 --start cycle");
    wait_for("n2 is cycled", || bmcs[1].commands(), |commands| *commands == ["ForceOff", "On"]);
    controller.come_up(1);
    wait_for_phase(&controller.daemon, "by-hand", "Ready");
    assert!(bmcs[0].commands().is_empty());
}

#[test]
fn a_call_home_counts_only_after_the_new_boot() {
    let controller = lone(4);
    let daemon = &controller.daemon;
    // n1 ran the same profile for an earlier allocation.
    add_manual(daemon, "earlier --count 1");
    controller.come_up(1);
    wait_for_phase(daemon, "earlier", "Ready");
    daemon.cli("allocation remove earlier");
    controller.boot(2);

    add_manual(daemon, "train --count 4");
    (1..=3).for_each(|number| controller.call_home(number));
    controller.boot(3);
    // Once the last call is counted, the others have been looked at.
    controller.come_up(4);
    let seen = wait_for("n4 is up", || view(daemon, "train"), |view| total(view, "up") > 0);
    assert_eq!((&seen["phase"], total(&seen, "up")), (&json!("Booting"), 1));
    assert_says(text(&seen["message"]), "n[1-3]");

    (1..=3).for_each(|number| controller.come_up(number));
    wait_for_phase(daemon, "train", "Ready");
}

#[test]
fn a_pending_one_holds_nothing_and_the_oldest_that_fits_goes_first() {
    let controller = lone(3);
    let daemon = &controller.daemon;
    add_manual(daemon, "first --count 2");
    let huge = add_manual(daemon, "huge --count 4");
    assert_eq!([&huge["phase"], &huge["message"]], ["Pending", "part main lacks 3 of 4 free nodes"]);
    for name in ["older", "newer"] {
        assert_eq!(add_manual(daemon, &format!("{name} --count 2"))["phase"], "Pending");
    }
    assert_eq!(bound(daemon), ["n1", "n2"]);

    daemon.cli("allocation remove first");
    assert_eq!(members(&wait_for_phase(daemon, "older", "Booting")), ["n[1-2]"]);
    assert_eq!(["huge", "newer"].map(|name| view(daemon, name)["phase"].take()), ["Pending"; 2]);
    daemon.cli(&format!("{} --label allocatable=true", crate::fixture::add_node(4)));
    assert_eq!(members(&wait_for_phase(daemon, "newer", "Booting")), ["n[3-4]"]);
}

#[test]
fn a_failed_bmc_fails_it_until_its_nodes_call_home_after_all() {
    let mut controller = lone(2);
    let bmcs = controller.bmcs(1..=2);
    bmcs[1]
        .habit(|request, _| (request.method == "PATCH").then(|| error(400, "Base.1.8.PropertyNotWritable")));
    add(&controller.daemon, "train --count 2");
    assert_says(text(&wait_for_phase(&controller.daemon, "train", "Failed")["message"]), "n2");
    assert_says(&failure(&controller.daemon, "wait allocation train --timeout 90"), "has failed");

    controller.crash_and_restart();
    let failed = view(&controller.daemon, "train");
    assert_eq!((&failed["phase"], members(&failed)), (&json!("Failed"), vec!["n[1-2]"]));
    (1..=2).for_each(|number| controller.come_up(number));
    wait_for_phase(&controller.daemon, "train", "Ready");
    assert_eq!(bmcs[0].commands(), NETBOOT);
}

#[test]
fn a_node_without_a_bmc_cannot_be_launched() {
    let controller = lone(1);
    add(&controller.daemon, "train --count 1");
    assert_says(text(&wait_for_phase(&controller.daemon, "train", "Failed")["message"]), "no BMC");
}

#[test]
fn time_runs_out_unless_nodes_start_by_hand() {
    let controller = lone(2);
    let (daemon, _bmcs) = (&controller.daemon, controller.bmcs(1..=1));
    add_manual(daemon, "by-hand --count 1 --select n2 --boot-time 1");
    add(daemon, "train --count 1 --boot-time 1");
    assert_eq!(wait_for_phase(daemon, "train", "Failed")["message"], "n1 did not call home within 1 s");
    assert_eq!(view(daemon, "by-hand")["phase"], "Booting");
    controller.come_up(1);
    wait_for_phase(daemon, "train", "Ready");
}

#[test]
fn the_end_of_a_lifetime_frees_the_nodes_for_the_next() {
    let controller = lone(1);
    let daemon = &controller.daemon;
    assert_eq!(members(&add_manual(daemon, "brief --count 1 --lifetime 3")), ["n1"]);
    add_manual(daemon, "next --count 1");
    assert_eq!(members(&wait_for_phase(daemon, "next", "Booting")), ["n1"]);
    assert!(view(daemon, "brief").is_null());
}

#[test]
fn no_date_ends_a_lifetime_early() {
    let mut controller = lone(1);
    add_manual(&controller.daemon, "train --count 1 --lifetime 12h");
    controller.restart_in_year(2090);
    // This makes the daemon look at all that it has.
    assert_eq!(add_manual(&controller.daemon, "next --count 1")["phase"], "Pending");
    let left = view(&controller.daemon, "train")["seconds_left"].as_u64().unwrap();
    assert!((42_000..=43_200).contains(&left), "{left}");
}

#[test]
fn no_crash_reboots_a_node_twice_or_forgets_that_it_is_up() {
    let mut controller = lone(3);
    let bmcs = controller.bmcs(1..=3);
    add(&controller.daemon, "done --count 1");
    wait_for_launch(&bmcs[0]);
    controller.come_up(1);
    wait_for_phase(&controller.daemon, "done", "Ready");
    bmcs[1].with(|service| service.obeys = false);
    add(&controller.daemon, "halfway --count 1");
    wait_until("n2 is told to go off", || bmcs[1].commands().len() == 2);
    controller.daemon.stop(Signal::SIGKILL);
    bmcs[1].with(|service| (service.obeys, service.tree[SYSTEM]["PowerState"]) = (true, json!("Off")));
    controller.daemon.launch();

    // Any launch that was due would have come before this one.
    add(&controller.daemon, "later --count 1");
    wait_for_launch(&bmcs[2]);
    wait_for(
        "n2 is switched on",
        || bmcs[1].commands(),
        |commands| *commands == ["Pxe", "ForceOff", "Pxe", "On"],
    );
    assert_eq!(bmcs[0].commands(), NETBOOT);
    assert_says(text(&view(&controller.daemon, "halfway")["message"]), "stopped during the launch");
    assert_eq!(view(&controller.daemon, "done")["phase"], "Ready");
    assert_eq!(controller.boot(2).cmdline, "job=n2");
}

#[test]
fn a_release_during_the_launch_spares_those_whose_turn_has_not_come() {
    let controller = lone(60);
    let (daemon, bmcs) = (&controller.daemon, controller.bmcs(60..=60));
    // With a BMC that nobody answers for, the others come first, and n60 after six seconds.
    for number in 1..60 {
        daemon.cli(&format!("node set n{number} --bmc-mac 02:00:00:00:bb:{number:02x}"));
    }
    add(daemon, "train --count 60");
    daemon.cli("allocation remove train");
    wait_until("the launch has ended", || daemon.process().log().contains("released, so left alone"));
    assert!(bmcs[0].commands().is_empty());
}

#[test]
fn a_removal_outlives_a_crash() {
    let mut controller = lone(1);
    add_manual(&controller.daemon, "train --count 1");
    controller.daemon.cli("allocation remove train");
    controller.crash_and_restart();
    assert_eq!((listed(&controller.daemon), bound(&controller.daemon)), (vec![], vec![]));
    assert_eq!(controller.boot(1).cmdline, "host=n1");
}

#[test]
fn wait_follows_conditions_through_a_restart() {
    let mut controller = lone(1);
    add_manual(&controller.daemon, "train --count 1");
    add_manual(&controller.daemon, "next --count 1");
    for holds in ["train --for Bound", "train --for ready=false", "next --for Bound=false", "none --for gone"]
    {
        controller.daemon.cli(&format!("wait allocation {holds} --timeout 0"));
    }
    for (arguments, words) in [
        ("train", "waiting for n1"),
        ("next --for Bound", "lacks 1 of 1"),
        ("train --for gone", "still there"),
        ("train --for Lunch", "it has Bound, Ready"),
        ("train --for Ready=perhaps", "true or false"),
        ("none", "there is no allocation none"),
    ] {
        assert_says(&controller.daemon.refusal(&format!("wait allocation {arguments} --timeout 0")), words);
    }

    let mut waiting = Process::spawn(&mut controller.daemon.cli_command(&["wait", "allocation", "train"]));
    let own = format!("pid={},", waiting.id());
    wait_until("it has found the daemon", || {
        controller.server.run("ss -Hxp").lines().any(|line| line.contains(&own) && line.contains("ESTAB"))
    });
    controller.crash_and_restart();
    assert_eq!(waiting.exit_status(), None, "{}", waiting.log());
    controller.come_up(1);
    wait_until("it ends", || waiting.exit_status().is_some());
    assert_eq!(
        (waiting.exit_status().unwrap().code(), waiting.log().trim()),
        (Some(0), "allocation train: Ready")
    );
}
