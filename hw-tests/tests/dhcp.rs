//! Real DHCP clients and a real relay.

mod common;

use std::collections::HashMap;
use std::process::Command;

use common::*;
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Host, Process, stdout_of, wait_until};

const SETTINGS: &str = "router = '192.0.2.254'\nntp = ['192.0.2.3']\nmtu = 1400\nsearch = ['a.example', 'b.example']\n\
                        routes = [{ to = '10.1.0.0/16', via = '192.0.2.253' }]\n";

/// A client's hook that sets the address and prints its environment, and touches no file of the real host.
fn hook(daemon: &Daemon) -> std::path::PathBuf {
    let path = daemon.path("hook");
    let script = "#!/bin/sh\n[ -z \"$new_ip_address$ip\" ] || ip address replace \"$new_ip_address$ip/24\" dev eth0\nenv\necho \"done $reason$1\"\n";
    // Another program writes it, since a file that a child of ours still has open for writing cannot be run.
    std::fs::write(daemon.path("hook.txt"), script).unwrap();
    stdout_of(Command::new("install").arg(daemon.path("hook.txt")).arg(&path));
    path
}

fn values(log: &str) -> HashMap<&str, &str> {
    log.lines().filter_map(|line| line.split_once('=')).collect()
}

#[track_caller]
fn wait_for(process: &Process, words: &str) {
    wait_until(&format!("the client says {words:?}"), || process.log().contains(words));
}

fn dhclient(client: &Host, daemon: &Daemon, mode: &str) -> Process {
    let requests = "option classless-routes code 121 = array of unsigned integer 8;\n\
                    also request ntp-servers, interface-mtu, domain-search, classless-routes;\nsend host-name \"laptop\";\n";
    std::fs::write(daemon.path("dhclient.conf"), requests).unwrap();
    let mut command = client.command(unpacked("isc-dhcp-client", "dhclient"));
    command.args(["-d", mode, "--no-pid", "-sf"]).arg(hook(daemon));
    Process::spawn(
        command
            .arg("-cf")
            .arg(daemon.path("dhclient.conf"))
            .arg("-lf")
            .arg(daemon.path("dhclient.leases"))
            .arg("eth0"),
    )
}

fn udhcpc(client: &Host, daemon: &Daemon, more: &str) -> Process {
    let mut command = client.command(unpacked("busybox-static", "busybox"));
    Process::spawn(
        command
            .args(["udhcpc", "-f", "-i", "eth0", "-T", "1", "-A", "1", "-s"])
            .arg(hook(daemon))
            .args(more.split_whitespace()),
    )
}

fn without_address(config: &str) -> Rack {
    let rack = Rack::start(config);
    rack.client.run("ip address flush dev eth0");
    rack
}

#[test]
fn dhclient_binds_a_reservation_with_every_setting_then_renews_and_reboots() {
    let rack = without_address(&format!("{NETWORK}{SETTINGS}lease_time = '10s'"));
    let client = dhclient(&rack.client, &rack.daemon, "-v");
    wait_for(&client, "done BOUND");
    for (key, value) in [
        ("new_ip_address", "192.0.2.11"),
        ("new_subnet_mask", "255.255.255.0"),
        ("new_routers", "192.0.2.254"),
        ("new_host_name", "n1"),
        ("new_domain_name", "cluster.internal"),
        ("new_domain_name_servers", "192.0.2.1"),
        ("new_domain_search", "a.example. b.example."),
        ("new_ntp_servers", "192.0.2.3"),
        ("new_interface_mtu", "1400"),
        ("new_classless_routes", "16 10 1 192 0 2 253 0 192 0 2 254"),
    ] {
        assert_eq!(values(&client.log()).get(key), Some(&value), "{key}");
    }
    wait_for(&client, "done RENEW");
    drop(client);
    wait_for(&dhclient(&rack.client, &rack.daemon, "-v"), "done REBOOT");
    rack.wait_for_event("n1", "renewed 192.0.2.11");
}

#[test]
fn dhclient_is_moved_to_an_edited_address_at_once() {
    let rack = without_address(NETWORK);
    wait_for(&dhclient(&rack.client, &rack.daemon, "-v"), "bound to 192.0.2.11");
    rack.daemon.cli("node set n1 --ip 192.0.2.12");
    let client = dhclient(&rack.client, &rack.daemon, "-v");
    wait_for(&client, "DHCPNAK");
    wait_for(&client, "bound to 192.0.2.12");
}

#[test]
fn n5_a_pool_lease_survives_kill_9_and_ends_with_a_release() {
    let mut rack = without_address(&format!("{NETWORK}{POOL}"));
    rack.client.run("ip link set eth0 address 02:00:00:00:01:01");
    wait_for(&dhclient(&rack.client, &rack.daemon, "-v"), "bound to 192.0.2.100");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    let lease = &rack.daemon.json("lease list")[0];
    assert_eq!(
        [&lease["ip"], &lease["mac"], &lease["hostname"]],
        ["192.0.2.100", "02:00:00:00:01:01", "laptop"]
    );
    assert_eq!(rack.dig("+short laptop.cluster.internal"), "192.0.2.100");
    let _release = dhclient(&rack.client, &rack.daemon, "-r");
    rack.wait_for_event("02:00:00:00:01:01", "it released 192.0.2.100");
    assert_eq!(rack.daemon.cli("lease list --json").trim(), "[]");
}

#[test]
fn d14_udhcpc_is_answered_by_unicast_and_by_broadcast() {
    for flag in ["", "-B"] {
        let rack = without_address(&format!("{NETWORK}{SETTINGS}"));
        let client = udhcpc(&rack.client, &rack.daemon, flag);
        wait_for(&client, "done bound");
        let log = client.log();
        assert_eq!(
            ["ip", "router", "dns", "hostname"].map(|key| values(&log)[key]),
            ["192.0.2.11", "192.0.2.254", "192.0.2.1", "n1"]
        );
    }
}

#[test]
fn an_unknown_machine_is_ignored_until_it_is_added_and_keeps_its_timeline() {
    let rack = without_address(NETWORK);
    rack.client.run("ip link set eth0 address 02:00:00:00:00:22");
    let client = udhcpc(&rack.client, &rack.daemon, "");
    rack.wait_for_event("02-00-00-00-00-22", "ignored: no node has this MAC address");
    rack.daemon.cli("node add n2 --mac 020000000022 --ip 192.0.2.22");
    wait_for(&client, "lease of 192.0.2.22");
    let timeline = rack.daemon.cli("why n2");
    assert!(
        timeline.find("ignored").unwrap() < timeline.find("acknowledged 192.0.2.22").unwrap(),
        "{timeline}"
    );
}

#[test]
fn a_pool_address_that_a_neighbour_uses_is_not_offered() {
    let rack = Rack::start(&format!("{NETWORK}{POOL}"));
    rack.client.add_address("eth0", "192.0.2.100/24");
    assert_eq!(rack.lease(stranger(1)).to_string(), "192.0.2.101");
    assert_eq!(rack.daemon.json("lease list")[0]["state"], "in-use");
    rack.wait_for_event("n1", "uses the pool address 192.0.2.100 without a lease");
}

#[test]
fn d29_udhcpc_declines_an_address_in_use_and_gets_another() {
    let rack = without_address(&format!("{NETWORK}{POOL}conflict_check = false"));
    let squatter = Host::new();
    rack.server.run("ip link add link prov0 name squat type macvlan mode bridge");
    rack.server.hand_over("squat", &squatter);
    squatter.add_address("squat", "192.0.2.100/24");
    rack.client.run("ip link set eth0 address 02:00:00:00:01:01");
    wait_for(&udhcpc(&rack.client, &rack.daemon, "-a"), "done bound");
    let leases = rack.daemon.json("lease list");
    assert_eq!(
        [&leases[0]["state"], &leases[1]["state"], &leases[1]["ip"]],
        ["declined", "bound", "192.0.2.101"]
    );
    wait_for(rack.daemon.process(), "it declined 192.0.2.100");
}

#[test]
fn a_node_behind_the_isc_relay_binds_renews_and_fetches_its_files() {
    let rack = Rack::start(&format!(
        "{NETWORK}[[network]]\nsubnet = '198.51.100.0/24'\nrouter = '198.51.100.1'\nlease_time = 20"
    ));
    let (router, far) = (&rack.client, Host::new());
    router.cable("down0", &far, "eth0");
    router.add_address("down0", "198.51.100.1/24");
    router.enter(|| std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")).unwrap();
    rack.server.run("ip route add 198.51.100.0/24 via 192.0.2.11");
    // The relay reads raw frames, and drops those whose checksum was left to the hardware.
    rack.server.run("ethtool --offload prov0 tx off");
    far.run("ip link set eth0 address 02:00:00:00:00:fa");
    rack.daemon.cli("node add far --mac 02:00:00:00:00:fa --ip 198.51.100.11");
    let mut relay = router.command(unpacked("isc-dhcp-relay", "dhcrelay"));
    let relay = Process::spawn(relay.args("-4 -d --no-pid -a -id down0 -iu eth0 192.0.2.1".split(' ')));
    wait_for(&relay, "Socket/fallback");

    let client = dhclient(&far, &rack.daemon, "-v");
    wait_for(&client, "done BOUND");
    far.run("ip route add default via 198.51.100.1");
    let log = client.log();
    let settings = ["new_ip_address", "new_routers", "new_domain_name_servers"].map(|key| values(&log)[key]);
    assert_eq!(settings, ["198.51.100.11", "198.51.100.1", "192.0.2.1"]);
    // A renewal goes straight to the server.
    drop(relay);
    wait_for(&client, "done RENEW");
    assert_eq!(far.run("dig -r +short @192.0.2.1 far.cluster.internal").trim(), "198.51.100.11");
    assert!(
        stdout_of(far.command("curl").args(["-qs", "http://192.0.2.1/boot.ipxe"]))
            .contains("far boots its own disk")
    );
}

/// ONIE's client is udhcpc, with this class and this request.
#[test]
fn d26_d27_udhcpc_as_onie_gets_a_url_that_it_can_fetch() {
    let class = "[[class]]\nname = 'leaf'\nkind = 'onie'\nurl = '/files/{name}.bin'\ndelay_ms = 100";
    let rack = without_address(&format!("{NETWORK}{class}"));
    let image = rack.write_random("files/n1.bin", 1000);
    let client = udhcpc(&rack.client, &rack.daemon, "-V onie_vendor:x86_64-kvm_x86_64-r0 -O 114");
    wait_for(&client, "done bound");
    let url = "http://192.0.2.1/files/n1.bin";
    assert_eq!(
        values(&client.log())["opt114"],
        url.bytes().map(|byte| format!("{byte:02x}")).collect::<String>()
    );
    assert!(rack.curl(url).1 == image);
}
