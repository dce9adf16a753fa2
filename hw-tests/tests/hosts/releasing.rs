//! Who owns a host, and what its release undoes.

use std::fs;

use rackboot_lab::Daemon;

use crate::common::{NETWORK, Rack};
use crate::fixture::{assert_says, names};
use crate::machine::*;
use crate::rack::*;

/// `h1` has version 1, and the journal is empty.
fn configured() -> (Rack, Machine) {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let [machine] = rack.adopted();
    rack.take_journal();
    (rack, machine)
}

/// A second controller on the same link, which `machine` lets in too. It has version 7.
fn rival(rack: &Rack, machine: &Machine) -> Daemon {
    let host = rack.neighbour(9);
    let rival = Daemon::start(&host, &NETWORK.replace("prov0", "lan9"));
    machine.authorize(&(rack.daemon.cli("host key") + &rival.cli("host key")));
    rival.cli(&scripts(&rival, "linux", 7));
    rival
}

#[track_caller]
fn assert_is_forgotten(rack: &Rack) {
    assert_eq!([listed(&rack.daemon), names(&rack.daemon.json("node list"))], [NONE, NONE]);
}

#[test]
fn release_runs_the_markers_script_and_leaves_all_else() {
    let (rack, mut machine) = configured();
    fs::write(machine.path("database"), "rows").unwrap();
    machine.stop();
    failure(&rack.daemon, &scripts(&rack.daemon, "linux", 2));
    machine.start();
    assert_eq!(rows(&rack.daemon.cli("host release 192.0.2.41")), ["h1 released"]);
    assert_eq!(rack.take_journal(), ["h1 deconfigure 1"]);
    assert_eq!(machine.traces(), ["database"]);
    assert_is_forgotten(&rack);
    assert_says(&rack.dig("h1.cluster.internal"), "NXDOMAIN");
    assert!(rack.unknown("server").is_empty());
}

#[test]
fn another_owners_host_is_refused_until_it_is_released() {
    let (rack, machine) = configured();
    let (rival, owner) = (rival(&rack, &machine), machine.held("owner"));
    assert_says(&failure(&rival, "host adopt root@192.0.2.41"), "another controller owns it");
    assert_eq!([listed(&rival), names(&rival.json("node list")), rack.take_journal()], [NONE; 3]);
    assert_eq!(machine.held("owner"), owner);
    rack.daemon.cli("host release h1");
    rival.cli("host adopt root@192.0.2.41");
    assert_eq!(rack.take_journal(), ["h1 deconfigure 1", "h1 configure 7"]);
}

#[test]
fn of_two_controllers_that_adopt_at_once_one_wins() {
    let rack = Rack::empty();
    let machine = rack.linux(1);
    let rival = rival(&rack, &machine);
    let mut both = [&rack.daemon, &rival].map(|daemon| in_background(daemon, "host adopt root@192.0.2.41"));
    let mut codes = both.each_mut().map(exit_code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(1)]);
    assert_eq!([&rack.daemon, &rival].map(|daemon| names(&daemon.json("node list"))).concat(), ["h1"]);
    assert_eq!(machine.traces(), ["rackboot-host"]);
}

#[test]
fn nothing_is_done_to_a_host_that_another_has_taken_since() {
    let (rack, machine) = configured();
    fs::remove_dir_all(machine.marker()).unwrap();
    rival(&rack, &machine).cli("host adopt root@192.0.2.41");
    assert_says(&failure(&rack.daemon, &scripts(&rack.daemon, "linux", 2)), "another controller owns it");
    assert_says(&rack.daemon.cli("host release h1"), "nothing was undone");
    assert_eq!(rack.take_journal(), ["h1 configure 7"]);
    assert_eq!(machine.held("version").unwrap(), "7");
    assert_is_forgotten(&rack);
}

#[test]
fn nothing_is_done_to_a_host_whose_marker_is_gone() {
    let (rack, machine) = configured();
    fs::remove_dir_all(machine.marker()).unwrap();
    assert_says(&failure(&rack.daemon, &scripts(&rack.daemon, "linux", 2)), "no marker");
    assert_says(&rack.daemon.cli("host release h1"), "nothing was undone");
    assert_eq!([rack.take_journal(), machine.traces()], [NONE, NONE]);
    assert_is_forgotten(&rack);
}

#[test]
fn an_unreachable_host_is_released_only_by_force_and_can_be_taken_back() {
    let (rack, mut machine) = configured();
    machine.stop();
    failure(&rack.daemon, "host release h1");
    assert_eq!(listed(&rack.daemon), ["h1 unreachable 1"]);
    assert_eq!(names(&rack.daemon.json("node list")), ["h1"]);
    assert_says(&rack.daemon.cli("host release h1 --force"), "not undone");
    assert_is_forgotten(&rack);

    machine.start();
    rack.daemon.cli("host adopt root@192.0.2.41");
    assert_eq!(listed(&rack.daemon), ["h1 ready 1"]);
    assert_eq!(rack.take_journal(), NONE);
}

#[test]
fn a_failed_script_keeps_the_host_listed_unless_it_is_forced() {
    let (rack, machine) = configured();
    let _fault = rack.make("h1 deconfigure 1", "fail");
    assert_says(&failure(&rack.daemon, "host release h1"), "the disk is full");
    assert_eq!(listed(&rack.daemon), ["h1 failed"]);
    assert_says(&rack.daemon.cli("host release h1 --force"), "not undone");
    assert_is_forgotten(&rack);
    assert!(machine.held("deconfigure").is_some());
}

#[test]
fn an_empty_list_or_a_wrong_name_releases_nothing() {
    let (rack, machine) = configured();
    let logins = machine.logins();
    for list in ["", "\n# h1\n  \n"] {
        rack.write("hosts.txt", list);
        assert_says(&rack.daemon.cli("host release --force --file hosts.txt"), "nothing was done");
    }
    assert_eq!(attempt(&rack.daemon, "host release").status.code(), Some(2));
    for hosts in ["all", "h1 h2"] {
        assert_says(&failure(&rack.daemon, &format!("host release {hosts}")), "no adopted host is");
    }
    assert_eq!((listed(&rack.daemon), machine.logins()), (vec!["h1 ready 1".into()], logins));
}

#[test]
fn its_node_goes_only_with_a_release() {
    let (rack, machine) = configured();
    assert_says(&rack.daemon.refusal("node remove h1"), "host release");
    rack.daemon.cli("host release h1");
    assert_eq!(rack.take_journal(), ["h1 deconfigure 1"]);
    assert_eq!(machine.traces(), NONE);
    assert_is_forgotten(&rack);
}
