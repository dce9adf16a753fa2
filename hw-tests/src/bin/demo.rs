//! Boots one QEMU node through the daemon, and shows each step. `hw-tests/demo` runs it.

use std::process::ExitCode;

use rackboot_lab::Daemon;
use rackboot_lab::guest::{self, Chain, Guest};

const MAC: &str = "52:54:00:12:34:56";
const CMDLINE: &str = "console=ttyS0 quiet hostname={{ name }} rack={{ labels.rack }}";

fn main() -> ExitCode {
    let chain = match std::env::args().nth(1).as_deref() {
        None | Some("uefi") => Chain::Uefi,
        Some("bios") => Chain::Bios,
        Some("uefi-http") => Chain::UefiHttp,
        Some(_) => {
            eprintln!("usage: hw-tests/demo [uefi|bios|uefi-http]");
            return ExitCode::FAILURE;
        }
    };
    println!("Starting rackboot on prov0, 192.0.2.1/24, in a private network namespace.");
    let rack = guest::rack();
    let daemon = Daemon::start(&rack, "[[network]]\ninterface = \"prov0\"");
    let show = |line: &str| print!("\n$ rackboot {line}\n{}", daemon.cli(line));

    show(&format!("node add n001 --mac {MAC} --ip 192.0.2.11 --label rack=r1"));
    println!(
        "\n$ rackboot profile set linux --kernel vmlinuz --initrd initrd --select all --cmdline '{CMDLINE}'"
    );
    print!("{}", daemon.boot_linux_with(CMDLINE));

    println!("\nPowering on the node. Under emulation it takes about half a minute.");
    // QEMU stays after the node powers off, or the bridge would lose its only link.
    let mut node = Guest::start(&rack, chain, MAC, &["-no-shutdown"]);
    let (version, cmdline) = node.wait_for_linux();
    println!("The node runs {version}, with the command line: {cmdline}");
    show("why n001");
    ExitCode::SUCCESS
}
