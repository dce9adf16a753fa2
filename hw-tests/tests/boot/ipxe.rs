//! x86-64, by iPXE.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest};

use crate::rack::{Rack, mac};

#[track_caller]
fn assert_runs_linux(rack: &Rack, mut guest: Guest, steps: &[&str]) {
    let last = [
        "sent the boot script for profile linux",
        "sent profiles/linux/1/kernel",
        "sent profiles/linux/1/initrd0",
    ];
    rack.assert_runs_linux(&mut guest, "192.0.2.11", &[steps, &last].concat());
    // iPXE on UEFI puts the image's own name first.
    assert!(guest.wait_for_linux().1.trim_start_matches("kernel ").starts_with("initrd=initrd0 console="));
}

#[test]
fn bios_boots() {
    let rack = Rack::with_linux("bios1");
    assert_runs_linux(
        &rack,
        rack.power_on(Chain::Bios),
        &["acknowledged 192.0.2.11 and the boot script to iPXE"],
    );
}

/// QEMU has no PXE ROM but iPXE, which needs no loader. So another iPXE is told to start ours.
#[test]
fn bios_boots_through_the_undionly_loader() {
    let rack = Rack::with_linux("undi1");
    let script = rack.daemon.path("start.ipxe");
    std::fs::write(&script, "#!ipxe\nifconf -c dhcp\nimgfree\nchain tftp://192.0.2.1/ipxe/undionly.kpxe\n")
        .unwrap();
    let guest = Guest::start(
        &rack.host,
        Chain::Bios,
        &mac(),
        &["-kernel", "/usr/lib/ipxe/ipxe.lkrn", "-initrd", script.to_str().unwrap()],
    );
    assert_runs_linux(&rack, guest, &["TFTP  sent ipxe/undionly.kpxe", "the boot script to iPXE"]);
}

#[test]
fn after_kill_9_and_a_restart_uefi_pxe_boots() {
    let mut rack = Rack::with_linux("uefi1");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    let steps = [
        "the uefi-x64 loader over TFTP",
        "TFTP  told the size of ipxe/snponly.efi",
        "TFTP  sent ipxe/snponly.efi",
        "script to iPXE",
    ];
    assert_runs_linux(&rack, rack.power_on(Chain::Uefi), &steps);
}

#[test]
fn uefi_http_boots() {
    let rack = Rack::with_linux("http1");
    let steps = ["the uefi-x64 loader over HTTP", "HTTP  sent ipxe/snponly.efi", "script to iPXE"];
    assert_runs_linux(&rack, rack.power_on(Chain::UefiHttp), &steps);
    assert!(!rack.daemon.cli("why http1").contains("TFTP  sent"));
}

#[test]
fn h15_a_node_retries_until_its_kernel_can_be_had() {
    let rack = Rack::with_linux("retry1");
    std::fs::remove_dir_all(rack.daemon.path("state/artifacts")).unwrap();
    std::fs::create_dir(rack.daemon.path("state/artifacts")).unwrap();
    let mut guest = rack.power_on(Chain::Uefi);
    guest.wait_for("trying again");
    rack.daemon.cli_args(
        &[&["profile", "set", "linux"], &guest::linux_files().each_ref().map(String::as_str)[..]].concat(),
    );
    assert_runs_linux(&rack, guest, &["did not send profiles/linux/1/kernel"]);
}

#[test]
fn h14_without_a_profile_bios_boots_its_disk() {
    let rack = Rack::with_node("disk1");
    // A boot sector that writes to the serial port: cli; mov dx,0x3f8; for each letter, mov al and out dx,al; hlt.
    let mut disk = vec![0xfa, 0xba, 0xf8, 0x03];
    disk.extend(b"OWN-DISK ran\n".iter().flat_map(|&letter| [0xb0, letter, 0xee]));
    disk.extend([0xf4, 0xeb, 0xfd]);
    disk.resize(510, 0);
    disk.extend([0x55, 0xaa]);
    disk.resize(1 << 20, 0);
    std::fs::write(rack.daemon.path("disk"), disk).unwrap();
    let drive = format!("if=virtio,format=raw,file={}", rack.daemon.path("disk").display());
    let mut guest = Guest::start(&rack.host, Chain::Bios, &mac(), &["-drive", &drive]);
    guest.wait_for("Booting from SAN device");
    assert_eq!(guest.wait_for("OWN-DISK"), "ran");
}

#[test]
fn h14_without_a_profile_uefi_goes_on_to_its_next_entry() {
    let rack = Rack::with_node("disk2");
    let mut guest = rack.power_on(Chain::Uefi);
    guest.wait_for("disk2 boots its own disk");
    assert!(guest.wait_for("BdsDxe: failed to start").contains("PXEv4"));
}
