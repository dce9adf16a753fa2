//! A network without IPv4, and without a router.

use rackboot_lab::assert_says;
use rackboot_lab::guest::{Chain, Setup};

use crate::rack::{NETWORK, Rack, switch};

const IP: &str = "2001:db8::11";

fn rack() -> Rack {
    let host = switch();
    host.run("ip -4 address flush dev prov0");
    host.add_address("prov0", "2001:db8::1/64");
    let config = format!("{NETWORK}\nsubnet = '2001:db8::/64'\nrouter_advertisements = true");
    let rack = Rack::new(host, &config, "six", [&format!("--ipv6 {IP}"), "--ipv6 2001:db8::10"]);
    rack.add_linux("{{ ipv6 }}");
    rack
}

#[test]
fn ipv6_pxe_boots() {
    let rack = rack();
    let steps = [
        "2001:db8::11 and the uefi-x64 loader over TFTP",
        "TFTP  sent ipxe/snponly.efi",
        "script to iPXE",
        "HTTP  sent profiles/linux/1/initrd0",
    ];
    rack.assert_runs_linux(&mut rack.power_on(Setup { is_ipv6: true, ..Chain::Uefi.into() }), IP, &steps);
}

#[test]
fn ipv6_secure_pxe_boots() {
    let rack = rack();
    rack.daemon.cli("node set six --loader shim");
    let mut guest = rack.power_on(Setup { is_ipv6: true, is_secure: true, ..Chain::Uefi.into() });
    rack.assert_runs_linux(&mut guest, IP, &["TFTP  sent shim/grubx64.efi", "sent profiles/linux/1/initrd0"]);
    assert_says(&guest.wait_for("MACHINE"), "Secure boot enabled");
}

#[test]
fn ipv6_http_boots() {
    let rack = rack();
    let steps = [
        "2001:db8::11 and the uefi-x64 loader over HTTP",
        "HTTP  sent ipxe/snponly.efi",
        "HTTP  sent profiles/linux/1/initrd0",
    ];
    rack.assert_runs_linux(&mut rack.power_on(Setup { is_ipv6: true, ..Chain::UefiHttp.into() }), IP, &steps);
}
