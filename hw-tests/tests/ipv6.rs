//! IPv6 with real clients: ISC dhclient and relay, the kernel's own reading of advertisements, dig and curl.

mod common;

use common::*;
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Host, Process, assert_says, wait_for, wait_until};

const SIX: &str = "[[network]]\ninterface = 'prov0'\nsubnet = '2001:db8::/64'\n";

fn rack(config: &str) -> Rack {
    let mut rack = Rack::prepare(config);
    rack.server.add_address("prov0", "2001:db8::1/64");
    rack.daemon.launch();
    rack.daemon.cli("node add n1 --mac 02:00:00:00:00:11 --ipv6 2001:db8::11");
    rack
}

fn await_addresses(host: &Host) {
    wait_until("no address is tentative", || host.run("ip -6 address show tentative").is_empty());
}

/// Its DUID shows no MAC address. Its hook prints its environment.
fn dhclient(client: &Host, daemon: &Daemon) -> Process {
    await_addresses(client);
    let [config, leases] = ["dhclient.conf", "dhclient.leases"].map(|name| daemon.path(name));
    std::fs::write(
        &config,
        "send dhcp6.client-id 0:2:0:0:ab:11:1:2:3:4;\nalso request dhcp6.sntp-servers, dhcp6.fqdn;\n",
    )
    .unwrap();
    let mut command = client.command(unpacked("isc-dhcp-client", "dhclient"));
    command.args(["-6", "-d", "--no-pid", "-sf", "/usr/bin/env", "-cf"]).arg(config).arg("-lf").arg(leases);
    Process::spawn(command.arg("eth0"))
}

#[track_caller]
fn await_words(process: &Process, words: &str) -> String {
    wait_for(words, || process.log(), |log| log.contains(words))
}

#[test]
fn dhclient_binds_a_reservation_renews_and_confirms_it() {
    let rack = rack(&format!("{SIX}lease_time = '10s'\nntp = ['2001:db8::3']"));
    let client = dhclient(&rack.client, &rack.daemon);
    let log = await_words(&client, "reason=RENEW6");
    for setting in [
        "new_ip6_address=2001:db8::11",
        "new_dhcp6_name_servers=2001:db8::1",
        "new_dhcp6_domain_search=cluster.internal.",
        "new_dhcp6_sntp_servers=2001:db8::3",
        "new_fqdn_fqdn=n1.cluster.internal",
    ] {
        assert_says(&log, setting);
    }
    drop(client);
    await_words(&dhclient(&rack.client, &rack.daemon), "status code Success");
}

#[test]
fn n5_a_pool_lease_survives_kill_9_beside_one_of_ipv4() {
    let mut rack = rack(&format!("{NETWORK}{POOL}{SIX}pool = '2001:db8::f000-2001:db8::ffff'"));
    rack.client.run("ip link set eth0 address 02:00:00:00:01:01");
    await_words(&dhclient(&rack.client, &rack.daemon), "new_ip6_address=2001:db8::f000");
    rack.lease(stranger(1));
    assert_says(&rack.daemon.cli("why 2001:db8::f000"), "acknowledged 2001:db8::f000");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    let leases = rack.daemon.json("lease list");
    assert_eq!(
        [&leases[0]["ip"], &leases[1]["ip"], &leases[1]["mac"]],
        ["192.0.2.100", "2001:db8::f000", "02:00:00:00:01:01"]
    );
}

#[test]
fn a_node_behind_the_isc_relay_gets_its_address() {
    let (server, relay, client) = (Host::new(), Host::new(), Host::new());
    server.cable("up0", &relay, "up0");
    relay.cable("down0", &client, "eth0");
    server.add_address("up0", "2001:db8:1::1/64");
    relay.add_address("up0", "2001:db8:1::2/64");
    relay.add_address("down0", "2001:db8::fe/64");
    [&server, &relay].into_iter().for_each(await_addresses);
    server.run("ip route add 2001:db8::/64 via 2001:db8:1::2");
    let daemon = Daemon::start(&server, "[[network]]\nsubnet = '2001:db8::/64'");
    let mac = client.run("ip -brief link show eth0").split_whitespace().nth(2).unwrap().to_owned();
    daemon.cli(&format!("node add far --mac {mac} --ipv6 2001:db8::11"));
    let arguments = ["-6", "-d", "--no-pid", "-I", "-l", "down0", "-u", "2001:db8:1::1%up0"];
    let _relay = Process::spawn(relay.command(unpacked("isc-dhcp-relay", "dhcrelay")).args(arguments));
    let log = await_words(&dhclient(&client, &daemon), "reason=BOUND6");
    assert_says(&log, "new_dhcp6_name_servers=2001:db8:1::1");
    assert_says(&daemon.cli("why far"), "acknowledged 2001:db8::11");
}

#[test]
fn an_advertisement_gives_a_route_to_the_link_and_no_default_route() {
    let rack = rack(SIX);
    rack.reload(&format!("{SIX}router_advertisements = true"));
    let routes = || rack.client.run("ip -6 route");
    wait_until("the route is there", || routes().contains("2001:db8::/64"));
    // The next one that is not asked for is minutes away.
    for state in ["down", "up"] {
        rack.client.run(&format!("ip link set eth0 {state}"));
    }
    assert!(
        !wait_for("the route is back", routes, |routes| routes.contains("2001:db8::/64")).contains("default")
    );
    assert!(rack.client.run("ip -6 address show scope global").is_empty());
}

#[test]
fn t3_dns_tftp_and_http_answer_over_ipv6() {
    let rack = rack(SIX);
    rack.client.add_address("eth0", "2001:db8::11/64");
    [&rack.server, &rack.client].into_iter().for_each(await_addresses);
    let kernel = rack.add_profile();
    for transport in ["+notcp", "+tcp"] {
        let answers =
            rack.client.run(&format!("dig -r @2001:db8::1 +short {transport} n1 AAAA -x 2001:db8::1"));
        assert_eq!(answers, "2001:db8::11\nrackboot.cluster.internal.\n");
    }
    assert_says(
        &String::from_utf8(rack.curl("http://[2001:db8::1]/boot.ipxe").1).unwrap(),
        "http://[2001:db8::1]/profiles/linux/1/kernel host=n1",
    );
    // A block that is too large for the link would come in fragments.
    rackboot_lab::stdout_of(rack.client.command("nft").arg(
        "table ip6 whole { chain in { type filter hook prerouting priority -500; exthdr frag exists drop; }; }",
    ));
    for scheme in ["http", "--tftp-blksize 9000 tftp"] {
        assert!(
            rack.curl(&format!("{scheme}://[2001:db8::1]/profiles/linux/1/kernel")).1 == kernel,
            "{scheme}"
        );
    }
    rack.wait_for_event("2001:db8::11", "TFTP  sent profiles/linux/1/kernel");
    for (line, words) in [
        ("status", "1 of 1 nodes can boot"),
        ("node list", " 2001:db8::11 "),
        ("group export prometheus", "[2001:db8::11]:9100"),
        ("group export ansible", "2001:db8::11"),
    ] {
        assert_says(&rack.daemon.cli(line), words);
    }
}
