//! Logins, sessions, and passwords that are refused.

use std::io::Write;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sys::signal::Signal;
use rackboot_lab::wait_until;

use crate::common::Rack;
use crate::fixture::{assert_says, wait_for};
use crate::rack::*;
use crate::stand_in::*;

fn open_sessions(bmc: &Bmc) -> [usize; 2] {
    bmc.with(|service| [service.sessions.len(), service.sessions_opened])
}

#[test]
fn the_newest_login_that_matches_counts_also_for_later_nodes() {
    let rack = Rack::empty();
    let _first = rack.plain_node(1);
    assert_eq!(rack.settled_states(), ["no_login"]);
    assert_says(&failure(&rack.daemon, "power status n1"), "bmc login");
    let mut login = rack.daemon.cli_command(&["bmc", "login", "--user", USER]);
    let mut login = login.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    writeln!(login.stdin.take().unwrap(), "{PASSWORD}").unwrap();
    assert!(login.wait().unwrap().success());

    let second = rack.plain_node(2);
    assert_eq!(rack.settled_states(), ["ok", "ok"]);
    second.with(|service| service.password = "another".into());
    rack.give_login("n2", "another");
    assert_eq!(rack.power("status all"), ["n[1-2] on"]);
    rack.daemon.cli("bmc logout all");
    assert_eq!(rack.settled_states(), ["no_login", "ok"]);
}

#[test]
fn a_refused_password_is_sent_once() {
    for options in ["", "--session"] {
        let mut rack = Rack::empty();
        let bmc = rack.plain_node(1);
        rack.give_login(options, "wrong");
        assert_eq!(rack.settled_states(), ["refused"]);
        wait_for("status says so", || rack.failing("BmcsTrusted"), Option::is_some);
        assert_says(&failure(&rack.daemon, "power status n1"), "refused");

        rack.daemon.stop(Signal::SIGKILL);
        rack.daemon.launch();
        assert_says(&failure(&rack.daemon, "power cycle n1"), "refused");
        // Once a later node's BMC was tried, the first has had its turn.
        let _later = rack.plain_node(2);
        assert_eq!(rack.settled_states(), ["refused", "refused"]);
        assert_eq!(bmc.secrets_received(), 1);

        failure(&rack.daemon, "bmc refresh n1");
        assert_eq!(bmc.secrets_received(), 2);
        rack.log_in(options);
        wait_for("status is content", || rack.failing("BmcsTrusted"), Option::is_none);
    }
}

#[test]
fn a_password_that_was_changed_on_the_bmc_is_sent_once() {
    let rack = Rack::empty();
    let mut tree = Tree::of_node(1);
    tree[ROOT]["ProtocolFeaturesSupported"] = serde_json::json!({"ExpandQuery": {"NoLinks": true}});
    let bmc = rack.node_with(1, tree);
    rack.log_in("");
    bmc.with(|service| service.password = "changed".into());
    let before = bmc.secrets_received();
    for _ in 0..2 {
        assert_says(&failure(&rack.daemon, "power off n1"), "refused");
    }
    assert_eq!(rack.settled_states(), ["refused"]);
    assert_eq!(bmc.secrets_received(), before + 1);
}

#[test]
fn a_session_is_deleted_however_the_work_ends() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.with(|service| service.takes_basic = false);
    rack.log_in("--session");
    assert_eq!(open_sessions(&bmc), [0, 1]);
    rack.power("off n1");
    assert_eq!(open_sessions(&bmc), [0, 2]);

    bmc.answer_next("POST", RESET, [error(500, "Base.1.8.InternalError")]);
    failure(&rack.daemon, "power on n1");
    bmc.answer_next("GET", SYSTEMS, [error(500, "Base.1.8.InternalError")]);
    failure(&rack.daemon, "bmc refresh");
    assert_eq!(open_sessions(&bmc), [0, 4]);
    assert_eq!(bmc.count(|request| request.header("authorization").is_some()), 0);
}

#[test]
fn a_session_is_deleted_even_if_that_connection_is_reset() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.answer_next("DELETE", &format!("{SESSIONS}/token1"), [Response::new(HANG_UP, "")]);
    rack.log_in("--session");
    assert_eq!(open_sessions(&bmc), [0, 1]);
}

#[test]
fn a_session_is_deleted_when_the_daemon_is_stopped() {
    let mut rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.answer_next("GET", SYSTEMS, [error(503, "Base.1.8.GeneralError").with("retry-after", "20")]);
    rack.give_login("--session", PASSWORD);
    wait_until("the reading has begun", || bmc.count(|request| request.path == SYSTEMS) > 0);
    rack.daemon.stop(Signal::SIGTERM);
    assert_eq!(open_sessions(&bmc), [0, 1]);
}

#[test]
fn a_session_that_has_lapsed_is_no_refused_login() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("--session");
    // Some end a session after 30 idle seconds, which is less than a node may wait for its turn.
    bmc.habit(|request, service| {
        if request.path == SYSTEM && service.sessions_opened == 2 {
            service.sessions.clear();
        }
        None
    });
    attempt(&rack.daemon, "power off n1");
    assert_ne!(rack.settled_states(), ["refused"]);
    assert_eq!(rack.power("status n1").len(), 1);
}

#[test]
fn no_command_or_log_shows_a_password() {
    let rack = Rack::empty();
    let [_good, refusing] = [1, 2].map(|number| rack.plain_node(number));
    refusing.with(|service| service.password = "another".into());
    rack.give_login("", PASSWORD);
    assert_eq!(rack.settled_states(), ["ok", "refused"]);
    let lines = [
        "power off all",
        "bmc refresh",
        "bmc list",
        "bmc logout n1",
        "export",
        "node list",
        "node facts n1",
        "why n1",
        "why n2",
        "status",
        "discover list",
    ];
    let outputs = lines.into_iter().flat_map(|line| [line.into(), format!("{line} --json")]);
    let outputs = outputs.map(|line| attempt(&rack.daemon, &line)).flat_map(|all| [all.stdout, all.stderr]);
    let shown = String::from_utf8(outputs.flatten().collect()).unwrap() + &rack.daemon.process().log();
    assert_says(&shown, "SERIAL0001");
    for secret in [PASSWORD.into(), STANDARD.encode(format!("{USER}:{PASSWORD}"))] {
        assert!(!shown.contains(&secret), "{shown}");
    }
}
