//! Host keys, users, and hosts that do not let the controller in.

use std::fs;

use crate::common::Rack;
use crate::fixture::{assert_says, names};
use crate::machine::*;
use crate::rack::*;

#[test]
fn nothing_is_sent_to_another_host_key_until_it_is_accepted() {
    let rack = Rack::empty();
    let [mut machine] = rack.adopted();
    let old_key = machine.key();
    machine.make_key();
    machine.restart();
    let upgrade = scripts(&rack.daemon, "linux", 1);
    for line in ["host refresh h1", "host adopt root@192.0.2.41", &upgrade, "host release h1"] {
        assert_says(&failure(&rack.daemon, line), "--new-key");
        assert_eq!(listed(&rack.daemon), ["h1 key_changed"], "{line}");
    }
    assert_eq!(machine.logins(), 0);

    // A failed attempt must not leave it without a pin.
    machine.stop();
    failure(&rack.daemon, "host refresh h1 --new-key");
    assert_eq!(rack.daemon.json("host list")[0]["key"], old_key);
    machine.start();
    rack.daemon.cli("host refresh h1 --new-key");
    assert_eq!(rack.daemon.json("host list")[0]["key"], machine.key());
    rack.daemon.cli("host upgrade");
    assert_eq!(listed(&rack.daemon), ["h1 ready 1"]);
}

#[test]
fn a_refused_login_says_which_key_to_add() {
    let rack = Rack::empty();
    let machine = rack.linux(1);
    machine.authorize("");
    assert_says(&failure(&rack.daemon, "host adopt root@192.0.2.41"), "rackboot host key");
    assert_eq!(listed(&rack.daemon), ["root@192.0.2.41 unreachable"]);
    machine.authorize(&rack.daemon.cli("host key"));
    rack.daemon.cli("host adopt root@192.0.2.41");
    assert_eq!(listed(&rack.daemon), ["h1 ready"]);
}

#[test]
fn the_host_key_is_pinned_even_if_the_user_is_of_no_use() {
    let rack = Rack::empty();
    let mut machine = rack.linux(1);
    failure(&rack.daemon, "host adopt guest@192.0.2.41");
    machine.make_key();
    machine.restart();
    assert_says(&failure(&rack.daemon, "host adopt root@192.0.2.41"), "another host key");
    // The advice in that message must lead somewhere, though the host has no marker yet.
    attempt(&rack.daemon, "host refresh 192.0.2.41 --new-key");
    rack.daemon.cli("host adopt root@192.0.2.41");
    assert_eq!(listed(&rack.daemon), ["h1 ready"]);
}

#[test]
fn an_unreachable_host_stays_listed_and_holds_up_no_other() {
    let rack = Rack::empty();
    let (mut first, _second) = (rack.linux(1), rack.linux(2));
    first.stop();
    let adopt = "host adopt root@192.0.2.41 root@192.0.2.42";
    assert_says(&failure(&rack.daemon, adopt), "Connection refused");
    assert_eq!(listed(&rack.daemon), ["root@192.0.2.41 unreachable", "h2 ready"]);
    assert_eq!(names(&rack.daemon.json("node list")), ["h2"]);
    first.start();
    rack.daemon.cli(adopt);

    first.stop();
    failure(&rack.daemon, &scripts(&rack.daemon, "linux", 1));
    assert_eq!(listed(&rack.daemon), ["h1 unreachable", "h2 ready 1"]);
    assert_eq!(rack.dig("+short h1.cluster.internal"), first.ip);
    first.start();
    rack.daemon.cli("host upgrade");
    assert_eq!(rack.take_journal(), ["h2 configure 1", "h1 configure 1"]);
}

#[test]
fn another_user_needs_sudo_without_a_password() {
    let rack = Rack::empty();
    let machine = rack.linux(1);
    rack.daemon.cli(&own_scripts(&rack.daemon, "linux", 1, "id -u >/var/lib/user", "rm /var/lib/user"));
    for user in ["guest", "typist"] {
        let message = failure(&rack.daemon, &format!("host adopt {user}@192.0.2.41"));
        assert_says(&message, "must be root, or have sudo without a password");
        assert_eq!([machine.traces(), names(&rack.daemon.json("node list"))], [NONE, NONE]);
    }
    rack.daemon.cli("host adopt admin@192.0.2.41");
    assert_eq!(fs::read_to_string(machine.path("user")).unwrap(), "0\n");
    rack.daemon.cli("host release admin@192.0.2.41");
    assert_eq!(machine.traces(), NONE);
}

#[test]
fn a_mistyped_user_does_not_replace_the_login_that_works() {
    let rack = Rack::empty();
    let [machine] = rack.adopted();
    assert_says(&failure(&rack.daemon, "host adopt rot@192.0.2.41"), "refused the login");
    rack.daemon.cli("host release h1");
    assert_eq!(machine.traces(), NONE);
}
