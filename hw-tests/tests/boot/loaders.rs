//! `rackboot loader fetch`, from a Debian mirror, and what `rackboot check` makes of the result.

use rackboot_lab::{Daemon, Host, assert_says, stdout_of};

use crate::rack::NETWORK;

#[test]
fn fetching_fills_the_gaps_and_replaces_a_site_s_own_shim_only_when_asked() {
    let daemon = Daemon::prepare(&Host::new(), &format!("extra_loader_dir = 'extra'\n{NETWORK}"));
    let command = |line: &str| {
        let mut command = std::process::Command::new(Daemon::binary());
        command.arg("--config").arg(daemon.path("rackboot.toml")).args(line.split(' '));
        command
    };
    let row = |firmware: &str, loader: &str| {
        let table = stdout_of(&mut command("check"));
        table.lines().find(|line| line.split_whitespace().take(2).eq([firmware, loader])).unwrap().to_owned()
    };
    std::fs::create_dir_all(daemon.path("extra/shim")).unwrap();
    std::fs::write(daemon.path("extra/shim/shimx64.efi"), "the site's own").unwrap();
    assert_says(&row("uefi-arm64", "shim"), "missing: `rackboot loader fetch`");

    let refusal = command("loader fetch --release no-such").output().unwrap();
    assert!(!refusal.status.success());
    assert_says(&String::from_utf8_lossy(&refusal.stderr), "no-such");
    assert_says(&stdout_of(&mut command("loader fetch")), "Kept the shim and GRUB for uefi-x64");
    assert_says(&row("uefi-arm64", "shim"), "extra/shim/grubaa64.efi");
    assert_says(&row("uefi-arm64", "ipxe"), "ipxe-arm64.efi");
    assert_says(&row("uefi-x64", "ipxe"), "/usr/lib/ipxe/snponly.efi");
    assert_says(&row("uefi-x64", "shim"), "missing");

    stdout_of(&mut command("loader fetch --replace"));
    assert!(std::fs::read(daemon.path("extra/shim/shimx64.efi")).unwrap().starts_with(b"MZ"));
    assert_says(&row("uefi-x64", "shim"), "extra/shim/grubx64.efi");
}
