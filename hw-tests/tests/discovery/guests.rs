//! Real firmware boots the real probe.

use std::sync::mpsc::RecvTimeoutError::Timeout;
use std::time::Duration;

use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Host, wait_until};
use serde_json::json;

use crate::common::{NETWORK, POOL};
use crate::floor::{instances, text};
use crate::frames;

const MAC: &str = "52:54:00:12:34:56";
const REPORTED: &str = "rackboot probe: reported";

fn daemon_with_probe(host: &Host, wait: &str) -> Daemon {
    let probe = guest::probe();
    Daemon::start(host, &format!("probe_dir = {probe:?}\nprobe_wait = '{wait}'\n{NETWORK}{POOL}probe = true"))
}

/// Unlike other guests, it starts again when it reboots.
fn power_on(host: &Host, chain: Chain, hardware: &str) -> Guest {
    let more: Vec<&str> = hardware.split_whitespace().chain(["-action", "reboot=reset"]).collect();
    Guest::start(host, chain, MAC, &more)
}

#[test]
fn an_unknown_machine_is_probed_listed_and_approved_and_boots_its_profile() {
    let host = guest::rack();
    let daemon = daemon_with_probe(&host, "10m");
    daemon.boot_linux_with("console=ttyS0 quiet node={{ name }} at={{ ip }}");
    let mut guest = power_on(
        &host,
        Chain::Uefi,
        "-smp 2,sockets=1,cores=2 -m 1024 -smbios type=1,manufacturer=Acme,product=Sled9,serial=QX7-0042
         -device pci-testdev,addr=0x10 -device ipmi-bmc-sim,id=bmc,fwrev1=3,fwrev2=0x45 -device isa-ipmi-kcs,bmc=bmc",
    );
    guest.wait_for(REPORTED);

    let list = daemon.cli("discover list");
    for word in [MAC, "server", "uefi-x64", "waiting", "QX7-0042"] {
        assert!(list.contains(word), "{word} is not in:\n{list}");
    }
    let hardware = &daemon.json("discover show QX7-0042")["hardware"];
    let (summary, attributes) = (&hardware["summary"], &hardware["features"]["attributes"]);
    assert_eq!(hardware["macs"], json!([MAC]));
    assert_eq!([&summary["vendor"], &summary["model"]], ["Acme", "Sled9"]);
    assert_eq!([&summary["sockets"], &summary["cores"], &summary["threads"]], [1, 2, 2]);
    assert!(summary["cpu"].as_str().unwrap().starts_with("QEMU Virtual CPU"), "{summary}");
    assert_eq!(attributes["memory.size"]["elements"]["installed_mib"], "1024");
    assert_eq!(attributes["bmc.controller"]["elements"]["ipmi_firmware"], "3.45");
    // The q35 chipset with its display, and the three cards.
    let devices = instances(&hardware["features"], "pci.device");
    let mut ids: Vec<_> =
        devices.iter().map(|one| [text(&one["vendor"]), text(&one["device"])].join(":")).collect();
    ids.sort();
    assert_eq!(
        ids.join(" "),
        "1234:1111 1af4:1000 1af4:1005 1b36:0005 8086:2918 8086:2922 8086:2930 8086:29c0"
    );
    assert_eq!(devices.iter().find(|one| one["vendor"] == "1b36").unwrap()["address"], "0000:00:10.0");
    assert_eq!(summary["accelerators"], "none");

    daemon.cli("discover approve QX7-0042 --name n1 --ip 192.0.2.11");
    let (_, cmdline) = guest.wait_for_linux();
    assert!(cmdline.ends_with("node=n1 at=192.0.2.11"), "{cmdline}");
    assert_eq!(daemon.json("node facts n1")["serial"], "QX7-0042");
    assert!(!daemon.cli("discover list").contains(MAC));
}

#[test]
fn an_unclaimed_machine_reports_its_switch_port_and_goes_on_to_its_untouched_disk() {
    let host = guest::rack();
    let daemon = daemon_with_probe(&host, "20s");
    // A boot sector that writes to the serial port: cli; mov dx,0x3f8; for each letter, mov al and out dx,al; hlt.
    let mut disk = vec![0xfa, 0xba, 0xf8, 0x03];
    disk.extend(b"OWN-DISK ran\n".iter().flat_map(|&letter| [0xb0, letter, 0xee]));
    disk.extend([0xf4, 0xeb, 0xfd]);
    disk.resize(510, 0);
    disk.extend([0x55, 0xaa]);
    disk.resize(1 << 20, 0x5a);
    let image = daemon.path("disk");
    std::fs::write(&image, &disk).unwrap();
    let drive = format!(
        "-drive id=own,if=none,format=raw,file={} -device virtio-blk-pci,drive=own,serial=DISK77,bootindex=2",
        image.display()
    );
    let mut guest = power_on(&host, Chain::Bios, &drive);

    // A bridge forwards no LLDP, so it goes straight into the guest's cable, for as long as a switch would send it.
    let frame = frames::lldp(Some("Leaf1"), "Ethernet7");
    std::thread::scope(|scope| {
        let (_running, ended) = std::sync::mpsc::channel::<()>();
        let host = &host;
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(500)).is_err_and(|why| why == Timeout) {
                frames::send(host, "tap0", &frame);
            }
        });
        guest.wait_for("nobody has claimed this machine");
    });
    assert_eq!(guest.wait_for("OWN-DISK"), "ran");
    assert_eq!(guest.console().matches("rackboot probe: rebooting").count(), 1);
    drop(guest);
    assert!(std::fs::read(image).unwrap() == disk, "the disk was written to");

    wait_until("it is listed as probed", || {
        daemon.json(&format!("discover show {MAC}"))["state"] == "probed"
    });
    let machine = daemon.json("discover show leaf1:ethernet7");
    assert_eq!([&machine["id"], &machine["firmware"]], [MAC, "bios"]);
    let disks = instances(&machine["hardware"]["features"], "storage.block");
    assert_eq!(disks.len(), 1, "{disks:?}");
    assert_eq!([&disks[0]["size_bytes"], &disks[0]["serial"]], ["1048576", "DISK77"]);
}
