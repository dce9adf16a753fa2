//! `rackboot wait` on a controller.

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use nix::sys::signal::Signal;
use rackboot_lab::{Server, wait_until};

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::nodes::*;

#[track_caller]
pub fn assert_comes(server: &Server, arguments: &str) {
    server.cli(&format!("wait {arguments} --timeout 60"));
}

#[track_caller]
pub fn assert_not_now(server: &Server, arguments: &str, cause: &str) {
    assert_says(&server.refusal(&format!("wait {arguments} --timeout 0")), cause);
}

#[test]
fn a_node_is_ready_from_its_call_home_until_its_next_boot() {
    let rack = Rack::of_nodes(2);
    assert_not_now(&rack.daemon, "node n1", "has not called home");
    rack.profile_of(1);
    rack.fetch_as(1, "phone-home");
    assert_comes(&rack.daemon, "node n1");
    assert_not_now(&rack.daemon, "node all", "n2");
    assert_not_now(&rack.daemon, "node n1 --for Ready=false", "still holds");
    rack.profile_of(1);
    assert_comes(&rack.daemon, "node n1 --for ready=false");
    for number in [1, 2] {
        rack.fetch_as(number, "phone-home");
    }
    assert_comes(&rack.daemon, "node n[1-2]");
}

#[test]
fn each_kind_has_its_conditions() {
    let rack = Rack::of_nodes(1);
    let daemon = &rack.daemon;
    daemon.cli("group set gpu --select gpu.total>=1");
    for arguments in ["node n1 --for Bootable", "node n1 --for Enrolled", "profile linux", "controller"] {
        assert_comes(daemon, arguments);
    }
    daemon.cli("node declare n2 --switch-port sw1:2 --ip 192.0.2.12");
    assert_not_now(daemon, "profile linux", "n2");
    assert_not_now(daemon, "node n2 --for Enrolled", "has not been found");
    assert_not_now(daemon, "node n1 --for FactsKnown", "nothing is known");
    assert_not_now(daemon, "node n1 --for Installed", "NotInstalled");
    assert_not_now(daemon, "group gpu", "no nodes");
    assert_not_now(daemon, "group gpu --for gone", "still there");

    rack.report_gpus(1, 2);
    for arguments in ["node @gpu --for FactsKnown", "group gpu", "group gpu --for DevicesHealthy"] {
        assert_comes(daemon, arguments);
    }
    rack.report_gpus(1, 1);
    assert_not_now(daemon, "group gpu --for DevicesHealthy", "n1 has 1 of 2 GPUs");
    assert_comes(daemon, "node n1 --for DevicesHealthy=false");
    assert_comes(daemon, "controller --for DevicesHealthy=false");
    daemon.cli("group remove gpu");
    assert_comes(daemon, "group gpu --for gone");
}

#[test]
fn a_label_from_a_rule_does_not_make_facts_known() {
    let rack = Rack::of_nodes(1);
    rack.daemon.cli(&applying(&rack.daemon, "feature_rules: [{name: site, rules: [{labels: {site: a}}]}]"));
    assert_not_now(&rack.daemon, "node n1 --for FactsKnown", "nothing is known");
}

#[test]
fn nodes_are_gone_only_when_their_selector_finds_none() {
    let rack = Rack::of_nodes(2);
    rack.daemon.cli("node remove n1");
    assert_comes(&rack.daemon, "node n1 --for gone");
    for selector in ["n2", "n[1-2]", "all"] {
        assert_not_now(&rack.daemon, &format!("node {selector} --for gone"), "still there");
    }
    rack.daemon.cli("node remove n2");
    assert_comes(&rack.daemon, "node n[1-2] --for gone");
}

#[test]
fn a_mistake_ends_the_wait_at_once() {
    let rack = Rack::of_nodes(1);
    for (arguments, cause) in [
        ("node n9", "n9"),
        ("node @nowhere", "nowhere"),
        ("node n1 --for Happy", "Bootable"),
        ("node n1 --for Ready=maybe", "true or false"),
        ("group nowhere", "no group nowhere"),
        ("profile nowhere", "no profile nowhere"),
        ("allocation nowhere", "nowhere"),
        ("host nowhere", "no host nowhere"),
    ] {
        let message = rack.daemon.refusal(&format!("wait {arguments} --timeout 20"));
        assert!(message.contains(cause) && !message.contains("after 20"), "{arguments}: {message}");
    }
}

#[test]
fn a_wait_outlasts_a_restart_of_the_daemon() {
    let mut rack = Rack::of_nodes(1);
    rack.daemon.cli("group set gpu --select gpu.count>=1");
    let mut command = rack.daemon.cli_command(&["wait", "group", "gpu", "--timeout", "1m"]);
    rack.daemon.stop(Signal::SIGKILL);
    // The test hangs up on the first request, and so knows that the wait has begun.
    std::fs::remove_file(rack.daemon.socket()).unwrap();
    let listener = UnixListener::bind(rack.daemon.socket()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let waiting = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it asks", || {
        listener.accept().is_ok_and(|(mut stream, _)| stream.read_exact(&mut [0]).is_ok())
    });
    drop(listener);
    std::fs::remove_file(rack.daemon.socket()).unwrap();
    rack.daemon.launch();
    rack.report_gpus(1, 1);
    let output = waiting.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == b"group gpu: Ready\n", "{output:?}");
}

#[test]
fn a_wait_may_begin_before_the_daemon() {
    let mut rack = Rack::of_nodes(1);
    let mut command =
        rack.daemon.cli_command(&["wait", "node", "n1", "--for", "Enrolled", "--timeout", "1m"]);
    rack.daemon.stop(Signal::SIGKILL);
    let mut waiting = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = [0; 23];
    waiting.stderr.as_mut().unwrap().read_exact(&mut said).unwrap();
    assert_eq!(&said, b"still trying: no daemon");
    rack.daemon.launch();
    assert!(waiting.wait().unwrap().success());
}
