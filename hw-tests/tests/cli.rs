//! The commands, as an operator types them.

mod common;

use common::*;
use rackboot_lab::{Daemon, Process, stdout_of, wait_until};
use serde_json::{Value, json};

fn empty_rack() -> Rack {
    let mut rack = Rack::prepare(&format!("{NETWORK}pool = '192.0.2.200-192.0.2.250'"));
    rack.daemon.launch();
    rack
}

fn names(nodes: &Value) -> Vec<&str> {
    nodes.as_array().unwrap().iter().map(|node| node["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

/// The last block of that language in a page of the manual.
fn example(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.rsplit_once(&format!("```{language}\n")).unwrap().1.split("```").next().unwrap().into()
}

#[test]
fn eighty_nodes_go_from_a_spreadsheet_to_bootable() {
    let rack = empty_rack();
    let rows = (1..=80).map(|number| {
        format!("n{number},02:00:00:00:00:{number:02x},192.0.2.{},r{}\n", number + 10, number / 41 + 1)
    });
    rack.write("nodes.csv", format!("name,mac,ip,rack\n{}", rows.collect::<String>()));
    assert_says(&rack.daemon.cli("node import nodes.csv --dry-run"), &["80 nodes added: n[1-80]", "dry run"]);
    assert_eq!(rack.daemon.json("node list"), json!([]));
    rack.daemon.cli("node import nodes.csv");
    assert_says(
        &rack.daemon.cli("node import nodes.csv"),
        &["nothing to change", "these columns are labels: rack"],
    );
    assert_says(&rack.daemon.cli("status"), &["0 of 80 nodes can boot", "80 nodes without a profile"]);

    rack.add_profile();
    assert_says(&rack.daemon.cli("status"), &["80 of 80 nodes can boot with the uplink cut"]);
    assert_eq!(names(&rack.daemon.json("node list n[9-11],n41,rack=r1")), ["n9", "n10", "n11"]);

    let listed = &rack.daemon.json("node list n80")[0];
    assert_eq!(
        [&listed["ip"], &listed["labels"]["rack"], &listed["next_boot"]["profile"]],
        ["192.0.2.90", "r2", "linux"]
    );

    rack.daemon.cli("profile add rescue --kernel vmlinuz --cmdline single");
    assert_says(
        &rack.daemon.cli("node set rack=r2 --profile rescue"),
        &["next boot of n[41-80]: profile rescue, revision 1"],
    );
    assert_says(
        &rack.daemon.cli("node show n41"),
        &["profile rescue, revision 1 (pinned)", "single", "rack=r2"],
    );
    assert_says(&rack.daemon.refusal("profile remove rescue"), &["n[41-80]: it is pinned to profile rescue"]);
    assert_says(&rack.daemon.refusal("node remove n[79-82]"), &["no node is named n[81-82]"]);
    rack.daemon.cli("node remove rack=r2");
    rack.daemon.cli("profile remove rescue");
    assert_eq!(
        (names(&rack.daemon.json("profile list")), &rack.daemon.json("profile show linux")["nodes"]),
        (vec!["linux"], &json!(40))
    );
}

#[test]
fn an_import_names_every_error_and_changes_nothing() {
    let rack = empty_rack();
    rack.add_n1();
    rack.write(
        "bad.csv",
        "Rack 7\r\n\r\nName;MAC;IP\r\ngood;02:00:00:00:01:01;192.0.2.21\r\n\r\na;0200.0000.0101;192.0.2.22\r\nb;02:00:00:00:01:03;192.0.2.11\r\n\
         good;02:00:00:00:01:04;192.0.2.24\r\nc;02:00:00:00:01:05;10.0.0.5\r\nd;02:00:00:00:01:06;192.0.2.200\r\n\
         e;02:00:00:00:01:07;192.0.2.1\r\nf;2.00E+11;\r\n",
    );
    let expected = [
        "line 6: a: MAC address 02:00:00:00:01:01 is also used by good, on line 4",
        "line 7: b: address 192.0.2.11 is also used by n1",
        "line 8: the name good is also on line 4",
        "line 9: c: address 10.0.0.5 is in no subnet",
        "line 10: d: address 192.0.2.200 is in the pool",
        "line 11: e: address 192.0.2.1 is the server's own",
        "line 12: mac: \"2.00E+11\" is not a MAC address: a spreadsheet",
        "line 12: ip is empty",
        "8 problems",
    ];
    assert_says(&rack.daemon.refusal("node import bad.csv"), &expected);
    assert_eq!(names(&rack.daemon.json("node list")), ["n1"]);
}

#[test]
fn an_export_applies_to_another_daemon_and_odd_values_stay_text() {
    let (first, second) = (empty_rack(), empty_rack());
    first.add_n1();
    first.add_profile();
    let values = [
        "007",
        "1e3",
        "no",
        "null",
        "~",
        "",
        " padded ",
        "a: b # c",
        "two\nlines\n",
        "\"quoted\"",
        "\u{1b}[2J",
        "\u{7f}\u{9b}",
        "12:30:45",
        "größe",
    ];
    for (number, value) in values.iter().enumerate() {
        first.daemon.cli_args(&["node", "set", "n1", "--label", &format!("{number}={value}")]);
    }
    assert!(!first.daemon.cli("node list").contains('\u{1b}'));
    second.write("all.yaml", first.daemon.cli("export"));
    second.write("all.json", first.daemon.cli("export --json"));
    second.daemon.cli("apply all.yaml");
    assert_eq!(second.daemon.json("export"), first.daemon.json("export"));
    std::fs::remove_file(first.daemon.path("vmlinuz")).unwrap();
    assert_eq!(
        second.daemon.cli("apply all.json"),
        "nothing to change\n",
        "files that the daemon has need no source"
    );
}

#[test]
fn the_examples_of_the_manual_work() {
    let mut rack =
        Rack::prepare(&example("docs/configuration.md", "toml").replace("192.0.2.53", "127.0.0.1:5300"));
    assert_says(&rack.daemon.cli("check"), &["is valid", "snponly.efi"]);
    rack.daemon.launch();
    rack.write_random("vmlinuz", 100);
    rack.write_random("initrd.img", 200);
    rack.write("nodes.csv", example("docs/nodes-and-profiles.md", "csv"));
    rack.write("all.yaml", example("docs/nodes-and-profiles.md", "yaml"));
    rack.daemon.cli("node import nodes.csv");
    rack.daemon.cli("apply all.yaml");
    assert_says(
        &rack.daemon.cli("why x1000c0s0b0n0"),
        &["initrd=initrd0 console=ttyS0 hostname=n001", "has not been seen"],
    );
    assert!(rack.server.run("curl -qs http://127.0.0.1:9469/metrics").contains("rackboot_nodes 2\n"));
}

#[test]
fn a_file_is_copied_from_a_url_without_its_secrets() {
    let rack = Rack::start(NETWORK);
    let kernel = rack.write_random("files/vmlinuz", 3_000_000);
    rack.daemon.cli("profile set linux --select all --kernel http://user:hunter2@192.0.2.1/files/vmlinuz?signature=hunter2");
    assert_says(
        &rack.daemon.refusal("profile set linux --initrd http://user:hunter2@192.0.2.1/files/none"),
        &["cannot copy http://192.0.2.1/files/none", "404"],
    );
    std::fs::remove_file(rack.daemon.path("files/vmlinuz")).unwrap();
    rack.assert_n1_boots(&kernel);
    assert!(!rack.daemon.cli("export").contains("hunter2"));
    assert_says(&rack.daemon.refusal("profile set linux --kernel missing"), &["missing", "No such file"]);
}

#[test]
fn a_terminal_shows_a_progress_bar() {
    let rack = Rack::start(NETWORK);
    rack.write_random("vmlinuz", 3 << 20);
    let command =
        format!("{} --socket api.sock profile set linux --kernel vmlinuz", Daemon::binary().display());
    let mut terminal = rack.server.command("script");
    terminal.current_dir(rack.daemon.path("")).env("TERM", "xterm").args(["-qec", &command, "/dev/null"]);
    assert_says(&stdout_of(&mut terminal), &["vmlinuz", "3.00 MiB/3.00 MiB", "revision 1"]);
}

#[test]
fn n6_https_needs_a_trusted_certificate_and_an_error_about_dates_names_the_clock() {
    let rack = Rack::start(NETWORK);
    let kernel = rack.write_random("vmlinuz", 100_000);
    let openssl = |line: &str| {
        let mut command = rack.server.command("openssl");
        command.current_dir(rack.daemon.path("")).args(line.split(' '));
        command
    };
    stdout_of(&mut openssl(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem -out cert.pem -days 2 -subj /CN=images \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ));
    let server =
        Process::spawn(&mut openssl("s_server -WWW -accept 127.0.0.1:8443 -key key.pem -cert cert.pem"));
    wait_until("the web server listens", || server.log().contains("ACCEPT"));
    let line = "profile set linux --select all --kernel https://127.0.0.1:8443/vmlinuz";
    assert_says(&rack.daemon.refusal(line), &["certificate"]);

    let mut trusting = rack.daemon.cli_command(&line.split(' ').collect::<Vec<_>>());
    stdout_of(trusting.env("SSL_CERT_FILE", rack.daemon.path("cert.pem")));
    rack.assert_n1_boots(&kernel);
    let output = trusting
        .env("LD_PRELOAD", FAKETIME)
        .env("FAKETIME", "@2001-01-01 00:00:00")
        .env("DONT_FAKE_MONOTONIC", "1")
        .output()
        .unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), &["this machine's clock says 2001-01-01"]);
}

#[test]
fn extreme_selectors_and_templates_harm_nothing() {
    let mut rack = Rack::start(NETWORK);
    rack.add_profile();
    let many = (1..12_000).map(|number| format!("n{number}")).collect::<Vec<_>>().join(",");
    rack.daemon.cli(&format!("profile set linux --select {many}"));
    assert!(rack.daemon.cli("profile list").contains("n11999"));
    assert_eq!(names(&rack.daemon.json(&format!("node list {many}"))), ["n1"]);
    for deep in
        [format!("{{{{prefix{}}}}}", "+1".repeat(2040)), format!("{{{{ {}prefix}}}}", "-".repeat(4080))]
    {
        rack.daemon.cli_args(&["profile", "set", "linux", "--cmdline", &deep]);
        rack.daemon.stop(nix::sys::signal::Signal::SIGKILL);
        rack.daemon.launch();
        assert_says(&rack.daemon.cli("status"), &["1 of 1 nodes"]);
    }
    assert_says(
        &rack.daemon.refusal(&format!("profile set linux --cmdline {}", "x".repeat(4097))),
        &["longer than 4096"],
    );
}

#[test]
fn the_state_folder_cannot_be_served() {
    let rack = Rack::prepare(NETWORK);
    let config = std::fs::read_to_string(rack.daemon.path("rackboot.toml")).unwrap();
    rack.write("rackboot.toml", config.replace("/files\"", "/files/..\""));
    assert_says(&rack.daemon.refusal("check"), &["every node could read it"]);
}

#[test]
fn without_a_daemon_or_with_a_wrong_file_the_error_says_what_to_do() {
    let rack = Rack::prepare(&format!("{NETWORK}poool = 1"));
    assert_says(&rack.daemon.refusal("status"), &["no daemon is listening", "rackboot serve"]);
    assert_says(&rack.daemon.refusal("check"), &["line 8", "unknown field `poool`"]);
}
