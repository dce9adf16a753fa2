//! A node says that it is up.

use std::io::{Read, Write};

use nix::sys::signal::Signal;
use rackboot_lab::stdout_of;

use crate::common::{Rack, stranger};
use crate::fleet::wait_for;
use crate::rack::*;

const MAX_BODY: usize = 64 << 10;

impl Rack {
    #[track_caller]
    pub fn wait_until_up(&self, node: &str) {
        wait_for("the node is up", || self.listed(node), |listed| listed["last_event"]["kind"] == "up");
    }

    /// Events keep their order, so once a later one shows, a call would have too.
    #[track_caller]
    fn assert_never_called(&self, node: &str) {
        self.n(1).fetch("/later-request");
        self.wait_for_event("n1", "later-request");
        let timeline = self.daemon.json(&format!("why {node}")).to_string();
        assert!(!timeline.contains(r#""kind":"up""#), "{timeline}");
    }
}

fn has_word_up(line: &str) -> bool {
    line.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == "up")
}

#[test]
fn the_curl_line_of_the_manual_ends_the_timeline_with_up() {
    let mut rack = Rack::with_linux();
    rack.add_nodes([2]);
    rack.set_template("home.sh", example("sh\ncurl"));
    let script = rack.n(1).document("home.sh");
    assert_says(&script, &["POST http://192.0.2.1/phone-home"]);
    stdout_of(rack.client.command("sh").args(["-c", &script]));

    rack.wait_until_up("n1");
    for command in ["why n1", "node list n1"] {
        let printed = rack.daemon.cli(command);
        assert!(has_word_up(printed.trim_end().lines().last().unwrap()), "{printed}");
    }
    assert_ne!(rack.listed("n2")["last_event"]["kind"], "up");

    rack.daemon.stop(Signal::SIGTERM);
    rack.daemon.launch();
    rack.wait_until_up("n1");
}

#[test]
fn get_and_post_with_any_body_up_to_the_limit_count() {
    let rack = Rack::with_linux();
    rack.write_random("largest", MAX_BODY);
    let largest = format!("--data-binary @{}", rack.daemon.path("largest").display());
    let ways = [
        "-X GET",
        "-X POST",
        "--http1.0 -d a=b",
        "-d hostname=n1&instance_id=n1",
        &largest,
        &format!("-H Expect:100-continue {largest}"),
    ];
    for (number, way) in (2..).zip(ways) {
        rack.add_nodes([number]);
        let (status, _) = rack.curl(&format!("--interface {} {way} {ORIGIN}/phone-home", rack.n(number).ip));
        assert!(status.starts_with('2'), "{way}: {status}");
        rack.wait_until_up(&format!("n{number}"));
    }
    // The address tells who calls, whatever the body says.
    rack.assert_never_called("n1");
}

#[test]
fn a_body_is_not_taken_for_the_next_request() {
    let rack = Rack::with_linux();
    rack.set_template("note", "a document");
    let body = "GET /boot.ipxe HTTP/1.1\r\nHost: a\r\n\r\n";
    let head = format!("POST /phone-home HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", body.len());
    let mut stream = rack.n(1).send(head.as_bytes());
    let next = "GET /documents/note HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    stream.write_all(format!("{body}{next}").as_bytes()).unwrap();
    let mut answers = Vec::new();
    // The server may close the connection after the call, which resets it.
    stream.read_to_end(&mut answers).ok();
    let answers = String::from_utf8(answers).unwrap();
    assert!(answers.starts_with("HTTP/1.1 2") && !answers.contains("#!ipxe"), "{answers}");
}

#[test]
fn head_other_methods_and_too_long_a_body_do_not_count() {
    let rack = Rack::with_linux();
    let n1 = rack.n(1);
    n1.status("HEAD", "/phone-home");
    for method in ["PUT", "DELETE", "OPTIONS"] {
        assert!(n1.status(method, "/phone-home") >= 400, "{method}");
    }
    let head = format!("POST /phone-home HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", MAX_BODY + 1);
    assert_eq!(response(n1.send(head.as_bytes())).0 / 100, 4);
    assert_eq!(n1.status("POST", "/boot.ipxe") / 100, 4);
    rack.assert_never_called("n1");
}

#[test]
fn neither_a_bmc_nor_a_stranger_calls_for_a_node() {
    let rack = Rack::with_linux();
    rack.daemon.cli("node set n1 --bmc-mac 02:00:00:00:02:11 --bmc-ip 192.0.2.51");
    for ip in ["192.0.2.51", &rack.lease(stranger(1)).to_string(), "192.0.2.99"] {
        assert_eq!(rack.machine(ip).status("POST", "/phone-home") / 100, 4, "{ip}");
    }
    rack.assert_never_called("n1");
}
