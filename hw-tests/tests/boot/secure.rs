//! Secure Boot on x86-64: shim, GRUB and Debian's signed kernel.

use rackboot_lab::assert_says;
use rackboot_lab::guest::{self, Chain, Setup};

use crate::rack::{NETWORK, Rack, switch};

const IP: &str = "192.0.2.11";
const CONFIRMATION: &str = "x86_64 secureboot: Secure boot enabled";

fn secure(chain: Chain) -> Setup {
    Setup { is_secure: true, ..chain.into() }
}

#[test]
fn secure_pxe_boots() {
    let rack = Rack::with_linux("secure1");
    rack.daemon.cli("profile set linux --loader shim");
    let mut guest = rack.power_on(secure(Chain::Uefi));
    let steps = [
        "the uefi-x64 shim over TFTP",
        "TFTP  sent shim/shimx64.efi",
        "revocations_sku.efi: there is none, which is normal",
        "TFTP  sent shim/grubx64.efi",
        "sent the boot script for profile linux",
        "HTTP  sent profiles/linux/2/kernel",
        "HTTP  sent profiles/linux/2/initrd0",
    ];
    rack.assert_runs_linux(&mut guest, IP, &steps);
    assert_eq!(guest.wait_for("MACHINE"), CONFIRMATION);
}

#[test]
fn secure_http_boots() {
    let rack = Rack::with_linux("secure2");
    rack.daemon.cli("node set secure2 --loader shim");
    let mut guest = rack.power_on(secure(Chain::UefiHttp));
    let steps =
        ["the uefi-x64 shim over HTTP", "HTTP  sent shim/grubx64.efi", "HTTP  sent profiles/linux/1/initrd0"];
    rack.assert_runs_linux(&mut guest, IP, &steps);
    assert_eq!(guest.wait_for("MACHINE"), CONFIRMATION);
    assert!(!rack.daemon.cli("why secure2").contains("TFTP  sent"));
}

/// An arming is spent by the first request for the kernel, so a loader that asked twice could never install.
#[test]
fn h10_another_folder_s_shim_installs_once_with_any_words_and_then_hands_over_to_the_disk() {
    let rack = Rack::new(
        switch(),
        &format!("http_port = 8080\n{NETWORK}"),
        "secure3",
        ["--ip 192.0.2.11", "--ip 192.0.2.10"],
    );
    let files = guest::linux_files();
    let cmdline = "console=ttyS0 quiet note=\"two words\" odd=$x;{y}&(z)|* ds=nocloud;s={{ server_url }}/";
    let settings = ["profile", "set", "setup", "--install", "--loader", "shim-host", "--cmdline", cmdline];
    rack.daemon.cli_args(&[&settings[..], &files.each_ref().map(String::as_str)].concat());
    rack.daemon.cli("node install secure3");
    let mut guest = rack.power_on(secure(Chain::Uefi));
    assert_says(
        &guest.wait_for_linux().1,
        " quiet \"note=two words\" odd=$x;{y}&(z)|* ds=nocloud;s=http://192.0.2.1:8080/",
    );
    assert_eq!(guest.wait_for("MACHINE"), CONFIRMATION);
    rack.assert_timeline_has(&[
        "sent shim-host/grubx64.efi",
        "the install starts",
        "sent profiles/setup/1/initrd0",
    ]);
    drop(guest);

    let mut guest = rack.power_on(secure(Chain::Uefi));
    assert_says(&guest.wait_for("BdsDxe: failed to load"), "PXEv4");
    rack.assert_timeline_has(&["the install starts", "own-disk.efi: there is none"]);
}

#[test]
fn h12_without_the_signed_chain_the_firmware_refuses_ipxe() {
    let rack = Rack::with_linux("secure4");
    assert_says(&rack.power_on(secure(Chain::Uefi)).wait_for("BdsDxe: failed to load"), "Access Denied");
}
