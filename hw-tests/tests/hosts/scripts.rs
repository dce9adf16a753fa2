//! Configuring and upgrading Linux hosts.

use std::fs;
use std::net::TcpStream;

use rackboot_lab::wait_until;

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::machine::*;
use crate::rack::*;

#[test]
fn an_upgrade_undoes_the_old_version_first_and_only_the_version_counts() {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let machines = rack.adopted::<2>();
    assert_eq!(rack.take_journal(), ["h1 configure 1", "h2 configure 1"]);
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 2));
    assert_eq!(
        rack.take_journal(),
        ["h1 deconfigure 1", "h1 configure 2", "h2 deconfigure 1", "h2 configure 2"]
    );
    assert_eq!(machines[1].held("version").unwrap(), "2");

    let printed = rack.daemon.cli(&own_scripts(&rack.daemon, "linux", 2, "exit 1", "exit 1"));
    assert_says(&printed, "up to date");
    rack.daemon.cli(&scripts(&rack.daemon, "windows", 3));
    assert_eq!(rack.take_journal(), NONE);
    assert_eq!(listed(&rack.daemon), ["h1 ready 2", "h2 ready 2"]);
}

#[test]
fn hosts_take_turns_even_between_two_commands() {
    let rack = Rack::empty();
    let (_machines, third) = (rack.adopted::<2>(), rack.linux(3));
    let wait = rack.make("h1 configure 1", "wait");
    let mut upgrade = in_background(&rack.daemon, &scripts(&rack.daemon, "linux", 1));
    rack.wait_for_step("h1 configure 1");
    let mut adopt = in_background(&rack.daemon, "host adopt root@192.0.2.43");
    wait_until("the daemon has the second command", || {
        rack.daemon.process().log().contains("adopt root@192.0.2.43")
    });
    assert_eq!(listed(&rack.daemon), ["h1 working", "h2 ready"]);
    assert_eq!((rack.take_journal(), third.logins()), (vec!["h1 configure 1".into()], 0));
    drop(wait);
    assert_eq!([&mut upgrade, &mut adopt].map(exit_code), [Some(0); 2]);
    assert_eq!(rack.take_journal(), ["h2 configure 1", "h3 configure 1"]);
}

#[test]
fn the_key_is_shown_while_a_script_runs() {
    let rack = Rack::empty();
    let ([_machine], key) = (rack.adopted(), rack.daemon.cli("host key"));
    let _wait = rack.make("h1 configure 1", "wait");
    let _upgrade = in_background(&rack.daemon, &scripts(&rack.daemon, "linux", 1));
    rack.wait_for_step("h1 configure 1");
    let mut asking = in_background(&rack.daemon, "host key");
    assert_eq!((exit_code(&mut asking), asking.log()), (Some(0), key));
}

#[test]
fn a_failed_configure_is_undone_and_stops_the_rest_until_the_next_upgrade() {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let machines = rack.adopted::<3>();
    rack.take_journal();
    let fault = rack.make("h2 configure 2", "fail");
    let message = failure(&rack.daemon, &scripts(&rack.daemon, "linux", 2));
    assert_says(&message, "configure ended with status 3: the disk is full");
    assert_says(&message, "not tried, since a script failed on h2");
    assert_eq!(
        rack.take_journal(),
        ["h1 deconfigure 1", "h1 configure 2", "h2 deconfigure 1", "h2 configure 2", "h2 deconfigure 2"]
    );
    assert_eq!(listed(&rack.daemon), ["h1 ready 2", "h2 failed", "h3 ready 1"]);
    assert_eq!(machines[1].held("configure.log").unwrap(), "the disk is full");

    drop(fault);
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal(), ["h2 configure 2", "h3 deconfigure 1", "h3 configure 2"]);
    assert_eq!(listed(&rack.daemon), ["h1 ready 2", "h2 ready 2", "h3 ready 2"]);
}

#[test]
fn a_failed_deconfigure_is_tried_again_before_anything_new() {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let _machines = rack.adopted::<2>();
    rack.take_journal();
    let fault = rack.make("h1 deconfigure 1", "fail");
    assert_says(
        &failure(&rack.daemon, &scripts(&rack.daemon, "linux", 2)),
        "deconfigure ended with status 3",
    );
    assert_eq!(rack.take_journal(), ["h1 deconfigure 1"]);
    assert_eq!(listed(&rack.daemon), ["h1 failed", "h2 ready 1"]);
    drop(fault);
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal()[..2], ["h1 deconfigure 1", "h1 configure 2"]);
}

#[test]
fn a_failed_clean_up_is_told_and_stops_the_adoption_of_a_list() {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let (_first, second) = (rack.linux(1), rack.linux(2));
    let faults = ["h1 configure 1", "h1 deconfigure 1"].map(|step| rack.make(step, "fail"));
    let message = failure(&rack.daemon, "host adopt root@192.0.2.41 root@192.0.2.42");
    assert_says(&message, " configure ended with status 3");
    assert_says(&message, "deconfigure ended with status 3");
    assert_eq!((listed(&rack.daemon), second.logins()), (vec!["h1 failed".into()], 0));
    drop(faults);
    rack.daemon.cli("host release h1");
    assert_eq!(rack.take_journal(), ["h1 configure 1", "h1 deconfigure 1", "h1 deconfigure 1"]);
}

#[test]
fn a_version_that_came_by_apply_waits_for_an_upgrade() {
    let (rack, other) = (Rack::empty(), Rack::empty());
    let [_machine] = rack.adopted();
    other.daemon.cli(&scripts(&other.daemon, "linux", 1));
    rack.write("export.yaml", other.daemon.cli("export"));
    rack.daemon.cli("apply export.yaml");
    rack.daemon.cli("host refresh h1");
    assert_eq!(rack.take_journal(), NONE);
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal(), ["h1 configure 1"]);
}

#[test]
fn a_service_that_a_script_starts_runs_on_and_holds_up_nothing() {
    let rack = Rack::empty();
    let [machine] = rack.adopted();
    let start = "/usr/bin/python3 -c 'import socket, signal; s = socket.create_server((\"\", 7000)); signal.pause()' &\n\
                 echo $! >/run/service.pid";
    rack.daemon.cli(&own_scripts(&rack.daemon, "linux", 1, start, "kill $(cat /run/service.pid)"));
    let is_serving = || machine.host.enter(|| TcpStream::connect("127.0.0.1:7000").is_ok());
    wait_until("the service runs", is_serving);
    rack.daemon.cli("host release h1");
    wait_until("the service has ended", || !is_serving());
}

#[test]
fn scripts_arrive_as_written_and_choose_their_interpreter() {
    let rack = Rack::empty();
    let [machine] = rack.adopted();
    let words = "it's \"größer\" 日本語 $HOME `id` \\n %s {{ name }}\nrackboot:error=no\n";
    // `cat` would swallow the controller's own script, if it shared its input.
    let configure =
        format!("#!/bin/bash\ncat\nfiles=(/var/lib/text)\ntee \"${{files[0]}}\" <<'END'\n{words}END\n");
    let padding = format!("#{}\n", "x".repeat((64 << 10) - configure.len() - 2));
    rack.daemon.cli(&own_scripts(
        &rack.daemon,
        "linux",
        1,
        &(configure + &padding),
        "echo 'zu groß'; exit 255",
    ));
    assert_eq!(fs::read_to_string(machine.path("text")).unwrap(), words);
    // 255 is also the status of ssh's own failures.
    assert_says(&failure(&rack.daemon, "host release h1"), "status 255: zu groß");
    assert_eq!(listed(&rack.daemon), ["h1 failed"]);
}

#[test]
fn a_script_that_is_too_long_or_a_version_with_a_quote_is_refused() {
    let rack = Rack::empty();
    let too_long = own_scripts(&rack.daemon, "linux", 1, &"#".repeat((64 << 10) + 1), "true");
    assert_says(&failure(&rack.daemon, &too_long), "64");
    let quoted = scripts(&rack.daemon, "linux", 1).replace("--version 1", "--version 1'a");
    assert_says(&failure(&rack.daemon, &quoted), "version");
    assert!(!rack.daemon.cli("export").contains("deconfigure"));
}

#[test]
fn a_broken_deconfigure_outlasts_a_refresh_and_is_passed_by_force() {
    for system in ["linux", "windows"] {
        let rack = Rack::empty();
        rack.daemon.cli(&own_scripts(&rack.daemon, system, 1, "exit 0", "exit 7"));
        let _machine = rack.machine(1, system);
        rack.daemon.cli(&format!("host adopt root@192.0.2.41 --name h1 --system {system}"));
        assert_says(&failure(&rack.daemon, &scripts(&rack.daemon, system, 2)), "host upgrade --force");
        rack.daemon.cli("host refresh h1");
        assert_eq!(listed(&rack.daemon), ["h1 failed"]);
        rack.daemon.cli("host upgrade --force");
        assert_eq!(
            (listed(&rack.daemon), rack.take_journal()),
            (vec!["h1 ready 2".into()], vec!["h1 configure 2".into()])
        );
    }
}
