//! The daemon as a process on a host that changes.

mod common;

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use common::*;
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Host, stdout_of, wait_until};

fn start_failure(daemon: &Daemon, wrapper: &[&str]) -> String {
    let output = daemon.serve_command(&[&["timeout", "60"], wrapper].concat()).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn one_interface_needs_no_file_and_has_no_pool() {
    let mut rack = Rack::prepare("");
    let mut serve = rack.server.command(Daemon::binary());
    serve
        .args(["--config", "/dev/null", "serve", "--interface", "prov0", "--state-dir"])
        .arg(rack.daemon.path("state"));
    rack.daemon.launch_with(serve.arg("--socket").arg(rack.daemon.path("api.sock")));
    rack.add_n1();
    rack.assert_n1_boots(&rack.add_profile());
    rack.discover(stranger(1));
    rack.wait_for_event("02:00:00:00:01:01", "the network has no pool");
}

#[test]
fn sighup_applies_a_good_file_and_every_bad_one_leaves_the_old_serving() {
    let rack = Rack::start(&format!("{NETWORK}router = '192.0.2.254'"));
    let kernel = rack.add_profile();
    rack.daemon.cli("profile set linux --cmdline gw={{router}}");
    let _taken = rack.server.enter(|| TcpListener::bind("192.0.2.1:8080")).unwrap();
    for (config, cause) in [
        ("[[network".into(), "is not valid"),
        (format!("http_port = 8080\n{NETWORK}router = '192.0.2.254'"), "the port is in use"),
        (NETWORK.into(), "no value for `router`"),
        (format!("{NETWORK}pool = '192.0.2.10-192.0.2.20'"), "n1: address 192.0.2.11 is in the pool"),
    ] {
        rack.reload(&config);
        assert!(rack.failing("ConfigurationApplied").unwrap().contains(cause), "{config}");
        assert!(rack.daemon.refusal("reload").contains(cause), "{config}");
        rack.assert_n1_boots(&kernel);
    }
    rack.daemon.cli("profile set linux --cmdline quiet");
    rack.reload(&format!("dns_domain = 'hpc.example'\nmetrics_listen = '203.0.113.9:9469'\n{NETWORK}{POOL}[[network]]\nsubnet = '198.51.100.0/24'"));
    assert!(
        rack.failing("NetworksServed").unwrap().contains("198.51.100.0/24: this host has no route to it")
    );
    wait_until("the condition clears", || rack.failing("ConfigurationApplied").is_none());
    assert_eq!(
        (rack.dig("+short n1.hpc.example"), rack.lease(stranger(1)).to_string()),
        ("192.0.2.11".into(), "192.0.2.100".into())
    );
}

#[test]
fn an_interface_may_come_late_go_down_change_its_address_and_be_replaced() {
    let server = Host::new();
    let rack =
        Rack { daemon: Daemon::start(&server, &format!("{NETWORK}{POOL}")), server, client: Host::new() };
    rack.add_n1();
    let kernel = rack.add_profile();
    let wait_for = |words: &str| wait_until(words, || rack.daemon.cli("status").contains(words));
    wait_for("n1 cannot: there is no interface prov0");

    rack.plug_in();
    wait_for("1 of 1 nodes can boot");
    rack.assert_n1_boots(&kernel);

    rack.server.run("ip link set prov0 down");
    wait_for("interface prov0 has no link");
    rack.server.run("ip link set prov0 up");
    wait_for("1 of 1 nodes can boot");
    wait_until("the client has a link", || rack.client.run("ip link show eth0").contains("state UP"));
    rack.assert_n1_boots(&kernel);
    rack.client.add_address("eth0", "192.0.2.100/24");
    assert_eq!(rack.lease(stranger(1)).to_string(), "192.0.2.101", "ARP is still heard");

    rack.server.run("ip address flush dev prov0");
    rack.server.add_address("prov0", "192.0.2.2/24");
    wait_for("prov0      192.0.2.2");
    assert_eq!(rack.lease(N1), N1_IP);
    assert!(
        String::from_utf8(rack.curl("http://192.0.2.2/boot.ipxe").1)
            .unwrap()
            .contains("http://192.0.2.2/profiles/")
    );

    rack.server.run("ip link delete prov0");
    rack.plug_in();
    wait_for("prov0      192.0.2.1");
    rack.assert_n1_boots(&kernel);
}

#[test]
fn other_interfaces_are_left_to_other_servers() {
    let mut rack = Rack::prepare(NETWORK);
    let uplink = Host::new();
    rack.server.cable("wan0", &uplink, "eth0");
    rack.server.add_address("wan0", "203.0.113.1/24");
    let _others = rack.server.enter(|| {
        let dhcp = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).unwrap();
        dhcp.bind_device(Some(b"wan0")).unwrap();
        dhcp.bind(&std::net::SocketAddrV4::new(std::net::Ipv4Addr::UNSPECIFIED, 67).into()).unwrap();
        (dhcp, UdpSocket::bind("127.0.0.53:53").unwrap(), TcpListener::bind("203.0.113.1:80").unwrap())
    });
    rack.daemon.launch();
    rack.add_n1();
    rack.assert_n1_boots(&rack.add_profile());
}

#[test]
fn a_port_in_use_or_a_second_daemon_gets_an_error_that_says_what_to_do() {
    for (port, service) in [(67, "DHCP"), (53, "DNS"), (69, "TFTP")] {
        let rack = Rack::prepare(NETWORK);
        let _taken = rack.server.enter(|| UdpSocket::bind(("0.0.0.0", port))).unwrap();
        let error = start_failure(&rack.daemon, &[]);
        assert!(
            error.contains(&format!("cannot serve {service}"))
                && error.contains(&format!("`ss -ulpn sport = :{port}`")),
            "{error}"
        );
    }
    let rack = Rack::start(NETWORK);
    assert!(start_failure(&rack.daemon, &[]).contains("another rackboot is using"));
    assert_eq!(rack.lease(N1), N1_IP);
}

#[test]
fn the_two_capabilities_of_the_unit_suffice_and_a_missing_one_is_named() {
    let mut rack = Rack::prepare(&format!("{NETWORK}{POOL}"));
    let bounded = |capabilities: &str| {
        ["setpriv".into(), format!("--bounding-set=-all{capabilities}"), "--inh-caps=-all".into()]
    };
    for too_few in [",+net_raw", ",+net_bind_service"] {
        assert!(
            start_failure(&rack.daemon, &bounded(too_few).each_ref().map(String::as_str))
                .contains("CAP_NET_BIND_SERVICE and CAP_NET_RAW")
        );
    }
    let enough = bounded(",+net_raw,+net_bind_service");
    rack.daemon.launch_with(&mut rack.daemon.serve_command(&enough.each_ref().map(String::as_str)));
    rack.add_n1();
    rack.assert_n1_boots(&rack.add_profile());
    assert_eq!(rack.lease(stranger(1)).to_string(), "192.0.2.100");
}

#[test]
fn systemd_hears_ready_the_watchdog_a_reload_and_the_stop() {
    let mut rack = Rack::prepare(NETWORK);
    let systemd = UnixDatagram::bind(rack.daemon.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |word: &str| {
        let mut message = [0; 256];
        assert!(
            (0..1000).any(|_| systemd
                .recv(&mut message)
                .map(|length| message[..length].starts_with(word.as_bytes()))
                .unwrap()),
            "{word}"
        );
    };
    let mut serve = rack.daemon.serve_command(&["sh", "-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"]);
    rack.daemon
        .launch_with(serve.env("NOTIFY_SOCKET", rack.daemon.path("notify")).env("WATCHDOG_USEC", "600000"));
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    rack.daemon.process().signal(Signal::SIGHUP);
    ["RELOADING=1", "READY=1"].into_iter().for_each(hear);
    rack.daemon.process().signal(Signal::SIGTERM);
    hear("STOPPING=1");
    assert!(rack.daemon.stop(Signal::SIGTERM).success());
}

#[test]
fn the_unit_is_valid_and_its_exposure_is_at_most_2() {
    let (folder, unit) = (tempfile::tempdir().unwrap(), include_str!("../../systemd/rackboot.service"));
    let path = folder.path().join("rackboot.service");
    std::fs::write(
        &path,
        unit.replace("=rackboot serve", "=/bin/true").replace("=rackboot reload", "=/bin/true"),
    )
    .unwrap();
    stdout_of(Command::new("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(&path));
    stdout_of(
        Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=20"]).arg(&path),
    );
}

#[test]
fn timelines_outlive_restarts_and_metrics_count_them() {
    let mut rack = Rack::start(NETWORK);
    rack.assert_n1_boots(&rack.add_profile());
    rack.wait_for_event("n1", "sent profiles/linux/1/kernel (300000 bytes)");
    assert_eq!(rack.metric(r#"rackboot_events_total{protocol="dhcp",kind="acknowledged",reason=""}"#), 1);
    assert_eq!(
        [rack.metric("rackboot_nodes_bootable"), rack.metric(r#"rackboot_condition{type="IntentRead"}"#)],
        [1, 1]
    );
    let timeline = rack.daemon.json("why n1");
    rack.daemon.stop(Signal::SIGTERM);
    rack.daemon.launch();
    assert_eq!(rack.daemon.json("why n1"), timeline);
}
