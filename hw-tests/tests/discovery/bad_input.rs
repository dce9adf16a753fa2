//! Mistakes of an operator, and nonsense from the network.

use std::process::Output;

use serde_json::{Value, json};

use crate::floor::*;
use crate::machine::Machine;

#[test]
fn a_bad_command_says_why_and_changes_nothing() {
    let floor = Floor::with_pool();
    floor.add_n1();
    floor.daemon.cli("node declare d1 --switch-port sw9:1 --ip 192.0.2.30");
    for number in 1..=3 {
        floor.power_on(&Machine::server(number).at(&format!("sw1:{number}")));
    }
    let before = floor.daemon.cli("export");
    for (line, words) in [
        ("discover approve --all --name a[1-2]", "more machines"),
        ("discover approve --all --name a[3-1]", "3-1"),
        ("discover approve --all --name a[1-", "a[1-"),
        ("discover approve --all --name a[1-99999999999]", "a[1-"),
        ("discover approve --all --name a/[1-3]", "a/1"),
        ("discover approve --all --name a1,a1,a1", "a1"),
        ("discover approve sw1:1 sw1:2 --ip 192.0.2.10", "192.0.2.11"),
        ("discover approve --all --ip 192.0.2.99", "pool"),
        ("discover approve --all --ip 192.0.2.253", "192.0.2.255"),
        ("discover approve --all --ip 255.255.255.255", "255.255.255.255"),
        ("discover approve --all --ip 192.0.2.40 --bmc-ip 192.0.2.41", "192.0.2.41"),
        ("discover approve --all --profile absent", "absent"),
        ("discover approve --all --kind bmc", "no unknown bmc"),
        ("discover approve sw1:1 --name n1", "--as"),
        ("discover approve sw1:1 --as absent", "absent"),
        ("discover approve sw1:1 sw1:2 --as n1", "one machine"),
        ("discover approve sw1:1 sw1:1", "twice"),
        ("discover approve sw1:1 sw1:404", "sw1:404"),
        ("discover show sw1:404", "sw1:404"),
        ("node declare a[1-3] --switch-port sw2:[1-2] --ip 192.0.2.40", "3 names"),
        ("node declare a[1-2] --switch-port sw2:[2-1] --ip 192.0.2.40", "--switch-port"),
        ("node declare a[1-2] --switch-port port[1-2] --ip 192.0.2.40", "SWITCH:PORT"),
        ("node declare a[1-2] --switch-port sw2:[1-2] --ip 255.255.255.255", "run out"),
        ("node declare a[1-2] --switch-port sw2:[1-2] --ip 192.0.2.10", "192.0.2.11"),
        ("node declare a1 --switch-port SW9:1 --ip 192.0.2.40", "sw9:1"),
        ("node facts absent", "absent"),
        ("probe --root files", "neither sys nor proc"),
    ] {
        assert_says(&floor.daemon.refusal(line), words);
        assert_eq!(floor.daemon.cli("export"), before, "after `{line}`");
    }
    assert_eq!(floor.unknown().len(), 3);
}

#[test]
fn garbage_is_refused_as_facts_and_leaves_the_good_ones() {
    let (floor, machine) = (Floor::with_probe(), Machine::server(1));
    floor.report(&machine);
    let facts = |memory: Value| {
        let mut object = floor.facts_of(&machine);
        object["spec"]["features"]["attributes"]["memory.size"]["elements"]["installed_mib"] = memory;
        zlib(object.to_string().as_bytes())
    };
    floor.as_machine(&machine, || {
        let good = facts(json!("2048"));
        let bodies = [
            Vec::new(),
            floor.write_random("noise", 3000),
            floor.write_random("noise", 70_000),
            good[..good.len() / 2].into(),
            zlib(b"not JSON"),
            zlib(&[b'['; 60_000]),
            zlib(b"{}"),
            facts(json!([7])),
        ];
        for (position, body) in bodies.iter().enumerate() {
            let status = floor.post_facts(body);
            assert!(status.starts_with('4'), "body {position} got {status}");
        }
        assert_eq!(floor.show(&machine)["hardware"]["serial"], "SN-1");

        assert_eq!(floor.post_facts(&facts(json!("-99999999999999999999999"))), "200");
        assert!(floor.show(&machine)["hardware"]["summary"]["memory_gib"].is_null());
        assert_eq!(floor.post_facts(&good), "200");
        assert_eq!(floor.show(&machine)["hardware"]["summary"]["memory_gib"], 2);
    });
}

#[test]
fn what_a_machine_says_of_itself_stays_text() {
    const ODD: &str = "x\u{1b}[2J\u{7}\r\nFORGED {{ 7*7 }} \u{9b}\u{202e}\"'";
    let floor = Floor::with_probe();
    let device = Machine::device(1)
        .with_option(12, ODD)
        .with_option(60, ODD)
        .with_option(77, [0xff; 255])
        .at(&format!("{ODD}:{ODD}"));
    let server =
        Machine::server(2).with_serial(ODD).with_dmi("product_name", ODD).with_dmi("bios_version", ODD);
    let broken_82 = Machine::server(3).with_option(82, [1, 200, b'x']);
    floor.ask(&broken_82);
    floor.power_on(&device);
    floor.report(&server);
    let assert_is_plain = |line: &str| {
        let Output { stdout, stderr, .. } =
            floor.daemon.cli_command(&line.split(' ').collect::<Vec<_>>()).output().unwrap();
        let shown = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert_says(&shown, "FORGED");
        let is_odd = |letter: char| letter.is_control() && letter != '\n' || letter == '\u{202e}';
        assert!(!shown.contains(is_odd) && !shown.contains("\nFORGED"), "`{line}` printed {shown:?}");
    };
    assert_is_plain("discover list");
    for machine in [&device, &server] {
        assert_is_plain(&format!("discover show {}", machine.id()));
    }
    floor.daemon.cli(&format!("discover approve {} --name n1", server.id()));
    assert_is_plain("node facts n1");
    assert_is_plain("node diff");
    floor.report(&server.with_serial("SN-2"));
    assert_is_plain("why n1");
    assert!(!floor.daemon.process().log().contains("\nFORGED"));
}
