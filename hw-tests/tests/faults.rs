//! Full disks, damaged files, wrong dates and clients past the limits.

mod common;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::*;
use nix::sys::signal::Signal;
use rackboot_lab::wait_until;

/// A rack with a node, a profile, a lease and a timeline, whose daemon has been stopped.
fn used_rack(signal: Signal) -> (Rack, Vec<u8>) {
    let mut rack = Rack::start(&format!("{NETWORK}{POOL}"));
    let kernel = rack.add_profile();
    rack.write("files/note", "hello");
    rack.lease(stranger(1));
    rack.wait_for_history();
    rack.daemon.stop(signal);
    (rack, kernel)
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    files.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// Runs `check` for each way of damaging a store file, and sees that the file is left as it was found.
fn with_damaged(name: &str, check: impl Fn(&mut Rack, &[u8])) {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(5000),
        |bytes| bytes[..64].fill(0xff),
        |bytes| bytes.iter_mut().skip(4096 + 9).step_by(4096).for_each(|byte| *byte ^= 0x55),
    ];
    for (damage, signal) in
        damages.into_iter().flat_map(|damage| [(damage, Signal::SIGTERM), (damage, Signal::SIGKILL)])
    {
        let (mut rack, kernel) = used_rack(signal);
        let path = rack.daemon.path(&format!("state/{name}"));
        let mut bytes = std::fs::read(&path).unwrap();
        damage(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        rack.daemon.launch();
        check(&mut rack, &kernel);
        assert!(rack.daemon.stop(Signal::SIGTERM).success());
        assert!(std::fs::read(&path).unwrap() == bytes, "{name} was written to");
    }
}

#[test]
fn damaged_intent_serves_nothing_wrong_and_the_rest_goes_on() {
    with_damaged("intent.redb", |rack, _| {
        assert!(rack.failing("IntentRead").unwrap().contains("intent.redb"));
        for command in ["node list", "export", "node add n2 --mac 02:00:00:00:00:22 --ip 192.0.2.22"] {
            assert!(rack.daemon.refusal(command).contains("intent.redb"), "{command}");
        }
        rack.discover(N1);
        wait_until("n1 is ignored", || {
            rack.metric(r#"rackboot_events_total{protocol="dhcp",kind="ignored",reason="intent-lost"}"#) == 1
        });
        assert!(rack.dig("n1.cluster.internal").contains("SERVFAIL"));
        assert_eq!(
            (rack.get("files/note"), rack.lease(stranger(1)).to_string()),
            (b"hello".into(), "192.0.2.100".into())
        );
    });
}

#[test]
fn a_lost_intent_is_not_taken_for_an_empty_one_and_comes_back_from_an_export() {
    let (mut rack, kernel) = used_rack(Signal::SIGKILL);
    rack.daemon.launch();
    rack.write("all.yaml", rack.daemon.cli("export"));
    rack.daemon.stop(Signal::SIGKILL);
    rack.write("state/intent.redb", "rubbish");
    std::fs::remove_file(rack.daemon.path("vmlinuz")).unwrap();
    rack.daemon.launch();
    rack.daemon.stop(Signal::SIGKILL);
    for name in ["intent", "leases", "history"] {
        std::fs::remove_file(rack.daemon.path(&format!("state/{name}.redb"))).unwrap();
    }
    rack.daemon.launch();
    assert!(
        rack.daemon
            .refusal("node add n2 --mac 02:00:00:00:00:22 --ip 192.0.2.22")
            .contains("intent.redb is missing")
    );
    rack.write("nodes.csv", "name,mac,ip\nn2,02:00:00:00:00:22,192.0.2.22");
    rack.daemon.cli("node import nodes.csv");
    rack.daemon.cli("apply all.yaml");
    assert_eq!(rack.failing("IntentRead"), None);
    rack.assert_n1_boots(&kernel);
}

#[test]
fn damaged_leases_close_the_pool_and_nodes_boot() {
    with_damaged("leases.redb", |rack, kernel| {
        assert!(rack.failing("LeasesRead").unwrap().contains("leases.redb"));
        rack.discover(stranger(2));
        rack.wait_for_event("02:00:00:00:01:02", "leases cannot be stored");
        rack.assert_n1_boots(kernel);
        rack.daemon.cli("node set n1 --label edits=work");
    });
}

#[test]
fn damaged_history_costs_only_old_timelines() {
    with_damaged("history.redb", |rack, kernel| {
        wait_until("the damage is reported", || rack.failing("HistoryStored").is_some());
        rack.assert_n1_boots(kernel);
        assert_eq!(rack.lease(stranger(2)).to_string(), "192.0.2.101");
        rack.wait_for_event("n1", "sent the boot script");
    });
}

#[test]
fn a_newer_or_unknown_format_is_refused_untouched() {
    let (rack, _) = used_rack(Signal::SIGKILL);
    for (format, cause) in [("2\n", "has store format 2"), ("\0\0", "restore it from a backup")] {
        rack.write("state/format", format);
        let before = contents(&rack.daemon.path("state"));
        assert!(rack.daemon.refusal("serve").contains(cause));
        assert!(contents(&rack.daemon.path("state")) == before);
    }
}

#[test]
fn a_damaged_artifact_is_never_served_and_is_repaired_by_giving_it_again() {
    for while_running in [true, false] {
        let (mut rack, kernel) = used_rack(Signal::SIGKILL);
        let (path, mut bytes) = contents(&rack.daemon.path("state/artifacts")).pop_first().unwrap();
        bytes[250_000] ^= 1;
        if while_running {
            rack.daemon.launch();
            rack.assert_n1_boots(&kernel);
        }
        std::fs::write(path, bytes).unwrap();
        if !while_running {
            rack.daemon.launch();
        }
        for scheme in ["http", "tftp", "http"] {
            assert_eq!(rack.curl(&format!("--fail {scheme}://192.0.2.1/profiles/linux/1/kernel")).1, b"");
        }
        assert!(rack.daemon.cli("status").contains("n1 cannot: the kernel of profile linux is damaged"));
        assert!(rack.daemon.refusal("profile set linux --cmdline new").contains("its kernel is damaged"));
        rack.daemon.cli("profile set linux --kernel vmlinuz");
        rack.assert_n1_boots(&kernel);
    }
}

#[test]
fn a_full_disk_stops_edits_and_leases_until_there_is_room_and_nodes_boot_throughout() {
    let mut rack = Rack::prepare(
        "[[network]]\ninterface = 'prov0'\nsubnet = '192.0.0.0/16'\npool = '192.0.100.0-192.0.199.255'",
    );
    let state = rack.daemon.path("state");
    std::fs::create_dir(&state).unwrap();
    let mount = format!("mount -t tmpfs -o size=80m tmpfs {} && exec \"$@\"", state.display());
    rack.daemon
        .launch_with(&mut rack.daemon.serve_command(&["unshare", "--mount", "sh", "-c", &mount, "sh"]));
    rack.add_n1();
    let kernel = rack.add_profile();
    rack.write_random("large", 30 << 20);
    assert!(rack.daemon.refusal("profile set large --kernel large").contains("kept for the store"));

    let filler = format!("/proc/{}/root{}/filler", rack.daemon.process().id(), state.display());
    let mut file = std::fs::File::create(&filler).unwrap();
    let mut fill = || while file.write_all(&[0; 4096]).is_ok() {};
    fill();
    let rows = (0..5000)
        .map(|number| format!("m{number},0a00{number:08},192.0.{}.{}\n", 10 + number / 250, number % 250));
    rack.write("many.csv", format!("name,mac,ip\n{}", rows.collect::<String>()));
    assert!(rack.daemon.refusal("node import many.csv").contains("No space left"));
    let mut acknowledged = 0;
    for number in 0..5000u16 {
        fill();
        let offer = reply_on(rack.discover([2, 0, 0, 1, (number >> 8) as u8, number as u8])).unwrap();
        let socket = rack.request(&offer);
        socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        let mut is_acknowledged = false;
        wait_until("the request is settled", || {
            is_acknowledged = reply_on(socket.try_clone().unwrap()).is_some();
            is_acknowledged
                || rack.metric(
                    r#"rackboot_events_total{protocol="dhcp",kind="ignored",reason="lease-store-failing"}"#,
                ) > 0
        });
        if !is_acknowledged {
            break;
        }
        acknowledged += 1;
    }
    assert!(rack.daemon.process().log().contains("pools are closed"));
    // The lease whose write failed stays held, in case it did land.
    let status = rack.daemon.json("status");
    assert_eq!([&status["leases"], &status["nodes"]], [acknowledged + 1, 1]);
    rack.assert_n1_boots(&kernel);

    file.set_len(0).unwrap();
    wait_until("the pool opens again", || rack.failing("LeasesStored").is_none());
    rack.lease(stranger(1));
    rack.daemon.cli("node import many.csv");
    assert_eq!(rack.failing("IntentStored"), None);
}

#[test]
fn n5_an_ack_waits_for_its_sync_and_a_failed_one_costs_no_earlier_lease() {
    let (mut rack, _) = used_rack(Signal::SIGKILL);
    let leases = rack.daemon.path("state/leases.redb");
    let failing_syncs =
        ["strace", "-Dfo/dev/null", "-P", leases.to_str().unwrap(), "--inject=fdatasync,fsync:error=EIO"];
    rack.daemon.launch_with(&mut rack.daemon.serve_command(&failing_syncs));
    let socket = rack.request(&reply_on(rack.discover(stranger(1))).unwrap());
    rack.wait_for_event("02:00:00:00:01:01", "leases cannot be stored");
    socket.set_nonblocking(true).unwrap();
    assert!(reply_on(socket).is_none(), "an ACK went out");
    let lease = &rack.daemon.json("lease list")[0];
    assert_eq!([&lease["ip"], &lease["state"]], ["192.0.2.100", "bound"]);
}

#[test]
fn after_a_crash_nodes_boot_from_a_disk_that_has_become_read_only() {
    let (mut rack, kernel) = used_rack(Signal::SIGKILL);
    let mount = format!("mount --bind -o ro {0} {0} && exec \"$@\"", rack.daemon.path("state").display());
    rack.daemon
        .launch_with(&mut rack.daemon.serve_command(&["unshare", "--mount", "sh", "-c", &mount, "sh"]));
    rack.assert_n1_boots(&kernel);
    assert_eq!(rack.dig("+short dhcp-192-0-2-100.cluster.internal"), "192.0.2.100");
    assert!(rack.daemon.refusal("node set n1 --label a=b").contains("Read-only file system"));
    assert!(
        rack.daemon.cli("why 02:00:00:00:01:01").contains("acknowledged 192.0.2.100"),
        "timelines outlive a crash"
    );
}

#[test]
fn n6_whatever_the_date_does_nodes_boot_and_leases_hold() {
    let mut rack = Rack::prepare(&format!("{NETWORK}pool = '192.0.2.100-192.0.2.100'"));
    let launch = |rack: &mut Rack| {
        let mut serve = rack.daemon.serve_command(&[]);
        serve.env("LD_PRELOAD", FAKETIME).env("FAKETIME_TIMESTAMP_FILE", rack.daemon.path("date"));
        rack.daemon.launch_with(
            serve
                .env("FAKETIME_NO_CACHE", "1")
                .env("DONT_FAKE_MONOTONIC", "1")
                .env("NO_FAKE_STAT", "1")
                .env("TZ", "UTC"),
        );
    };
    let set_year = |rack: &Rack, year: u32| {
        rack.write("date.new", format!("{year}-01-01 12:00:00"));
        std::fs::rename(rack.daemon.path("date.new"), rack.daemon.path("date")).unwrap();
    };
    set_year(&rack, 2027);
    launch(&mut rack);
    rack.add_n1();
    let kernel = rack.add_profile();
    rack.lease(stranger(0));
    for (number, (year, restart)) in
        (1..).zip([(2099, false), (1970, false), (2099, true), (1970, true), (2027, false)])
    {
        set_year(&rack, year);
        if restart {
            rack.daemon.stop(Signal::SIGKILL);
            launch(&mut rack);
        }
        rack.assert_n1_boots(&kernel);
        rack.discover(stranger(number));
        rack.wait_for_event(&format!("02:00:00:00:01:{number:02x}"), "the pool has no free address");
        let seen = rack.daemon.json(&format!("why 02:00:00:00:01:{number:02x}"))["events"][0]["unix_ms"]
            .as_u64()
            .unwrap();
        assert_eq!(1970 + seen / 31_556_000_000, u64::from(year), "the date was really changed");
        assert_eq!(rack.dig("+short dhcp-192-0-2-100.cluster.internal"), "192.0.2.100");
    }
}

#[test]
fn d28_a_node_that_never_takes_its_offer_is_listed_as_quiet() {
    let mut rack = Rack::prepare(NETWORK);
    let mut serve = rack.daemon.serve_command(&[]);
    rack.daemon.launch_with(
        serve.env("LD_PRELOAD", FAKETIME).env("FAKETIME", "-5m").env("DONT_FAKE_MONOTONIC", "1"),
    );
    rack.add_n1();
    reply_on(rack.discover(N1)).unwrap();
    assert_eq!(rack.daemon.json("status")["quiet_nodes"], serde_json::Value::Null);
    rack.daemon.stop(Signal::SIGTERM);
    rack.daemon.launch();
    assert_eq!(rack.daemon.json("status")["quiet_nodes"], "n1");
    rack.lease(N1);
    assert_eq!(rack.daemon.json("status")["quiet_nodes"], serde_json::Value::Null);
}

#[test]
fn one_client_cannot_take_every_connection_or_transfer() {
    let mut rack = Rack::prepare(NETWORK);
    // With 512 files there are 128 HTTP and 32 DNS connections and 64 transfers, half of each for one client.
    rack.daemon.launch_with(&mut rack.daemon.serve_command(&["prlimit", "--nofile=512"]));
    rack.add_n1();
    rack.write_random("files/image", 5000);
    let mut streams: Vec<_> = (0..65).map(|_| rack.connect(80)).collect();
    assert_eq!(streams[64].read(&mut [0]).unwrap(), 0, "one too many is closed at once");
    let mut lookups: Vec<_> = (0..17).map(|_| rack.connect(53)).collect();
    assert_eq!(lookups[16].read(&mut [0]).unwrap(), 0);
    assert_eq!(rack.metric(r#"rackboot_events_total{protocol="dns",kind="ignored",reason="busy"}"#), 1);
    let sockets: Vec<_> = (0..40).map(|_| rack.udp(0)).collect();
    for socket in &sockets {
        socket.send_to(b"\0\x01files/image\0octet\0", "192.0.2.1:69").unwrap();
    }
    wait_until("the rest are deferred", || {
        rack.metric(r#"rackboot_events_total{protocol="tftp",kind="ignored",reason="busy"}"#) == 8
    });

    rack.client.add_address("eth0", "192.0.2.12/24");
    for scheme in ["http", "tftp"] {
        assert_eq!(
            rack.curl(&format!("--interface 192.0.2.12 {scheme}://192.0.2.1/files/image")).1.len(),
            5000
        );
    }
    streams[0].write_all(&[b'A'; 9000]).unwrap();
    let mut response = String::new();
    streams[0].read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 400 "));
}

#[test]
fn oversized_input_is_refused_and_a_flood_of_warnings_is_cut_short() {
    let rack = Rack::start(&format!("{NETWORK}pool = '192.0.2.100-192.0.2.100'"));
    std::fs::File::create(rack.daemon.path("huge.csv")).unwrap().set_len(1 << 40).unwrap();
    assert!(rack.daemon.refusal("node import huge.csv").contains("larger than the limit of 64 MiB"));
    let mut api = std::os::unix::net::UnixStream::connect(rack.daemon.path("api.sock")).unwrap();
    api.write_all(b"POST /v1/edits HTTP/1.1\r\nHost: rackboot\r\nContent-Length: 999999999\r\n\r\n").unwrap();
    let mut status = [0; 12];
    api.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    rack.lease(stranger(0));
    (1..=200).for_each(|number| drop(rack.discover(stranger(number))));
    wait_until("the log says that it stops", || {
        rack.daemon.process().log().contains("further warnings about clients are left out")
    });
    // Twenty a minute, and the flood may have crossed into a second one.
    assert!(rack.daemon.process().log().matches("the pool has no free address").count() <= 40);
}
