//! proxyDHCP, beside a dnsmasq that gives out the addresses and knows nothing of booting.

use rackboot_lab::guest::{Chain, Setup};
use rackboot_lab::{Host, Process, assert_says, wait_until};

use crate::rack::{NETWORK, Rack, switch};

/// The only one in dnsmasq's range. rackboot is not told of it.
const IP: &str = "192.0.2.77";

fn beside_dnsmasq(more: &[&str]) -> (Rack, Process) {
    let (host, other) = (switch(), Host::new());
    host.cable("other", &other, "eth0");
    host.run("ip link set other master prov0");
    other.add_address("eth0", "192.0.2.2/24");
    let settings = "--keep-in-foreground --conf-file=/dev/null --pid-file= --port=0 --leasefile-ro --no-ping --log-facility=-";
    let range = format!("--dhcp-range={IP},{IP}");
    let dnsmasq = Process::spawn(
        other.command("dnsmasq").args(settings.split(' ')).args([&range, "--dhcp-ignore-clid"]).args(more),
    );
    wait_until("dnsmasq serves", || dnsmasq.log().contains("IP range"));
    let rack = Rack::new(host, &format!("{NETWORK}\nproxy = true"), "proxied", ["", ""]);
    rack.add_linux("{{ ip }}");
    (rack, dnsmasq)
}

fn assert_boots(setup: impl Into<Setup>, (rack, dnsmasq): (Rack, Process), first: &str) {
    let steps = [first, "sent the boot script for profile linux"];
    rack.assert_runs_linux(&mut rack.power_on(setup), IP, &steps);
    rack.assert_timeline_has(&["it took 192.0.2.77 from another DHCP server"]);
    assert_says(&dnsmasq.log(), "DHCPACK(eth0) 192.0.2.77");
}

#[test]
fn d9_by_proxy_bios_boots() {
    assert_boots(Chain::Bios, beside_dnsmasq(&[]), "by proxy, no address and the boot script");
}

#[test]
fn d9_by_proxy_uefi_pxe_boots() {
    assert_boots(Chain::Uefi, beside_dnsmasq(&[]), "by proxy, no address and the uefi-x64 loader over TFTP");
}

#[test]
fn d9_by_proxy_uefi_http_boots() {
    assert_boots(
        Chain::UefiHttp,
        beside_dnsmasq(&[]),
        "by proxy, no address and the uefi-x64 loader over HTTP",
    );
}

#[test]
fn h11_by_proxy_and_with_next_server_secure_pxe_boots() {
    let (rack, dnsmasq) = beside_dnsmasq(&["--dhcp-boot=,,192.0.2.1"]);
    rack.daemon.cli("profile set linux --loader shim");
    assert_boots(
        Setup { is_secure: true, ..Chain::Uefi.into() },
        (rack, dnsmasq),
        "the uefi-x64 shim over TFTP",
    );
}
