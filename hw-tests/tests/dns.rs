//! dig against the daemon, with dnsmasq as the upstream.

mod common;

use std::net::UdpSocket;

use common::*;
use rackboot_lab::{Process, wait_until};

const FORWARDING: &str = "dns_forwarders = ['127.0.0.1:5300']\n";

/// On the server's own loopback. Its answers live for `ttl` seconds.
fn upstream(rack: &Rack, ttl: u32) -> Process {
    let mut dnsmasq = rack.server.command("dnsmasq");
    dnsmasq.args("--conf-file=/dev/null --no-daemon --no-resolv --no-hosts --log-queries --port=5300 --listen-address=127.0.0.1".split(' '));
    dnsmasq.args([
        "--bind-interfaces",
        "--local=/example/",
        "--host-record=www.example,203.0.113.80",
        &format!("--local-ttl={ttl}"),
    ]);
    let process = Process::spawn(
        dnsmasq.args((0..12).map(|number| format!("--txt-record=big.example,{number}{}", "x".repeat(200)))),
    );
    wait_until("dnsmasq runs", || process.log().contains("started"));
    process
}

#[test]
fn n3_our_names_resolve_over_udp_and_tcp() {
    let rack =
        Rack::start(&format!("{NETWORK}{POOL}[[dns_record]]\nname = 'slurm'\ntype = 'CNAME'\nvalue = 'n1'"));
    rack.daemon
        .cli("node set n1 --alias x1 --ipv6 2001:db8::11 --bmc-mac 02:00:00:00:00:b1 --bmc-ip 192.0.2.51");
    rack.lease(stranger(1));
    for transport in ["+notcp", "+tcp", "+noedns"] {
        for (query, answer) in [
            ("N1.cluster.internal", "192.0.2.11"),
            ("x1.cluster.internal AAAA", "2001:db8::11"),
            ("n1-bmc.cluster.internal", "192.0.2.51"),
            ("slurm.cluster.internal", "n1.cluster.internal.\n192.0.2.11"),
            ("-x 192.0.2.11", "n1.cluster.internal."),
            ("-x 2001:db8::11", "n1.cluster.internal."),
            ("-x 192.0.2.100", "dhcp-192-0-2-100.cluster.internal."),
            ("cluster.internal NS", "rackboot.cluster.internal."),
            (
                "cluster.internal SOA",
                "rackboot.cluster.internal. hostmaster.cluster.internal. 1 3600 600 86400 10",
            ),
        ] {
            assert_eq!(rack.dig(&format!("+short {transport} {query}")), answer, "{transport} {query}");
        }
    }
    let denial = rack.dig("n2.cluster.internal");
    assert!(
        denial.contains("status: NXDOMAIN") && denial.contains(" aa ") && !denial.contains("WARNING"),
        "{denial}"
    );
}

#[test]
fn the_first_lookup_after_dhcp_is_on_the_timeline() {
    let rack = Rack::start(NETWORK);
    rack.lease(N1);
    rack.dig("first.cluster.internal second.cluster.internal");
    let timeline = rack.daemon.cli("why n1");
    assert!(
        timeline.contains("looked up first.cluster.internal: no such name") && !timeline.contains("second"),
        "{timeline}"
    );
}

#[test]
fn other_names_are_forwarded_once_and_then_cached() {
    let rack = Rack::start(&format!("{FORWARDING}{NETWORK}"));
    let upstream = upstream(&rack, 300);
    for transport in ["+notcp", "+tcp"] {
        assert_eq!(rack.dig(&format!("+short {transport} www.example")), "203.0.113.80");
    }
    assert!(rack.dig("none.example").contains("status: NXDOMAIN"));
    assert_eq!(rack.dig("+short big.example TXT").lines().count(), 12, "both hops fall back to TCP");
    rack.dig("n1.cluster.internal MX");
    assert_eq!(
        ["query[A] www.example", "cluster.internal"].map(|words| upstream.log().matches(words).count()),
        [1, 0]
    );
}

#[test]
fn n4_with_a_silent_upstream_old_answers_and_our_names_go_on() {
    let rack = Rack::start(&format!("{FORWARDING}{NETWORK}"));
    let upstream = upstream(&rack, 1);
    rack.dig("www.example");
    drop(upstream);
    let black_hole = rack.server.enter(|| UdpSocket::bind("127.0.0.1:5300")).unwrap();
    black_hole.set_read_timeout(Some(PATIENCE)).unwrap();

    let (socket, mut reply) = (rack.udp(0), [0; 512]);
    let query =
        |id: u8, name: &[u8]| [&[0, id, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0], name, &[0, 0, 1, 0, 1]].concat();
    socket.send_to(&query(1, b"\x03new\x07example"), "192.0.2.1:53").unwrap();
    socket.send_to(&query(2, b"\x02n1\x07cluster\x08internal"), "192.0.2.1:53").unwrap();
    black_hole.recv(&mut reply).unwrap();
    let replies = [(); 2].map(|()| socket.recv(&mut reply).map(|_| (reply[1], reply[3] & 15)).unwrap());
    assert_eq!(replies, [(2, 0), (1, 2)], "our own name overtakes the one that ends in SERVFAIL");
    assert_eq!(rack.dig("+short www.example"), "203.0.113.80");
}

#[test]
fn a_client_outside_our_subnets_gets_nothing() {
    let rack = Rack::start(&format!("{FORWARDING}{NETWORK}"));
    let upstream = upstream(&rack, 300);
    rack.client.add_address("eth0", "203.0.113.9/32");
    rack.server.run("ip route add 203.0.113.9 dev prov0");
    for name in ["www.example", "n1.cluster.internal", "+tcp www.example"] {
        assert!(rack.dig(&format!("-b 203.0.113.9 {name}")).contains("status: REFUSED"));
    }
    assert!(!upstream.log().contains("query["));
    assert_eq!(rack.curl("--interface 203.0.113.9 http://192.0.2.1/ipxe/snponly.efi").0, "403");
    rack.wait_for_event("203.0.113.9", "looked up www.example: refused");
}
