//! Real firmware boots Debian's kernel through the daemon.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Host};

struct Rack {
    daemon: Daemon,
    host: Host,
}

const MAC: &str = "52:54:00:12:34:56";

impl Rack {
    /// A second node is there so that a mix-up would show.
    fn with_node(name: &str) -> Self {
        let host = guest::rack();
        let daemon = Daemon::start(&host, "[[network]]\ninterface = 'prov0'");
        daemon.cli("node add other --mac 52:54:00:00:00:01 --ip 192.0.2.10 --label rack=r1");
        daemon.cli(&format!("node add {name} --mac {MAC} --ip 192.0.2.11 --label rack=r2"));
        Self { daemon, host }
    }

    fn with_linux(name: &str) -> Self {
        let rack = Self::with_node(name);
        rack.daemon.boot_linux_with("console=ttyS0 quiet node={{ name }} at={{ labels.rack }}/{{ ip }}");
        rack
    }

    #[track_caller]
    fn assert_runs_linux(&self, mut guest: Guest, name: &str, steps: &[&str]) {
        let (_, cmdline) = guest.wait_for_linux();
        // iPXE on UEFI puts the image's own name first.
        assert_eq!(
            cmdline.trim_start_matches("kernel "),
            format!("initrd=initrd0 console=ttyS0 quiet node={name} at=r2/192.0.2.11")
        );
        let timeline = self.daemon.cli(&format!("why {name}"));
        let mut rest = timeline.as_str();
        for step in steps.iter().chain(&[
            "sent the boot script for profile linux",
            "sent profiles/linux/1/kernel",
            "sent profiles/linux/1/initrd0",
        ]) {
            rest = rest
                .split_once(step)
                .unwrap_or_else(|| panic!("{step:?} is missing or out of order in:\n{timeline}"))
                .1;
        }
    }
}

#[test]
fn bios_boots() {
    let rack = Rack::with_linux("bios1");
    rack.assert_runs_linux(
        Guest::start(&rack.host, Chain::Bios, MAC, &[]),
        "bios1",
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
        MAC,
        &["-kernel", "/usr/lib/ipxe/ipxe.lkrn", "-initrd", script.to_str().unwrap()],
    );
    rack.assert_runs_linux(guest, "undi1", &["TFTP  sent ipxe/undionly.kpxe", "the boot script to iPXE"]);
}

#[test]
fn uefi_pxe_boots_after_kill_9_and_a_restart() {
    let mut rack = Rack::with_linux("uefi1");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    let steps = [
        "the uefi-x64 loader over TFTP",
        "TFTP  told the size of ipxe/snponly.efi",
        "TFTP  sent ipxe/snponly.efi",
        "script to iPXE",
    ];
    rack.assert_runs_linux(Guest::start(&rack.host, Chain::Uefi, MAC, &[]), "uefi1", &steps);
}

#[test]
fn uefi_http_boots() {
    let rack = Rack::with_linux("http1");
    let steps = ["the uefi-x64 loader over HTTP", "HTTP  sent ipxe/snponly.efi", "script to iPXE"];
    rack.assert_runs_linux(Guest::start(&rack.host, Chain::UefiHttp, MAC, &[]), "http1", &steps);
    assert!(!rack.daemon.cli("why http1").contains("TFTP  sent"));
}

#[test]
fn h15_a_node_retries_until_its_kernel_can_be_had() {
    let rack = Rack::with_linux("retry1");
    std::fs::remove_dir_all(rack.daemon.path("state/artifacts")).unwrap();
    std::fs::create_dir(rack.daemon.path("state/artifacts")).unwrap();
    let mut guest = Guest::start(&rack.host, Chain::Uefi, MAC, &[]);
    guest.wait_for("trying again");
    rack.daemon.cli_args(
        &[&["profile", "set", "linux"], &guest::linux_files().each_ref().map(String::as_str)[..]].concat(),
    );
    rack.assert_runs_linux(guest, "retry1", &["did not send profiles/linux/1/kernel"]);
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
    let mut guest = Guest::start(&rack.host, Chain::Bios, MAC, &["-drive", &drive]);
    guest.wait_for("Booting from SAN device");
    assert_eq!(guest.wait_for("OWN-DISK"), "ran");
}

#[test]
fn h14_without_a_profile_uefi_goes_on_to_its_next_entry() {
    let rack = Rack::with_node("disk2");
    let mut guest = Guest::start(&rack.host, Chain::Uefi, MAC, &[]);
    guest.wait_for("disk2 boots its own disk");
    assert!(guest.wait_for("BdsDxe: failed to start").contains("PXEv4"));
}
