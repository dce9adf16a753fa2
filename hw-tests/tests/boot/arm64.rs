//! ARM64, with one profile for both architectures.

use rackboot_lab::guest::{Chain, Guest, Setup};
use rackboot_lab::{assert_says, lab_file, wait_for};

use crate::rack::{Rack, console};

fn arm64(chain: Chain, is_secure: bool) -> Setup {
    Setup { is_arm64: true, is_secure, ..chain.into() }
}

fn rack_with_x86_files(loader: &str) -> Rack {
    let rack = Rack::with_linux("arm1");
    let cmdline = format!(
        "console={} quiet node={{{{ name }}}} at={{{{ labels.rack }}}}/{{{{ ip }}}}",
        console("arm64")
    );
    rack.daemon.cli_args(&["profile", "set", "linux", "--loader", loader, "--cmdline", &cmdline]);
    rack
}

#[track_caller]
fn assert_runs_its_own_kernel(rack: &Rack, guest: &mut Guest, loader: &str) {
    rack.assert_runs_linux(
        guest,
        "192.0.2.11",
        &[loader, "sent profiles/linux/3/arm64/kernel", "sent profiles/linux/3/arm64/initrd0"],
    );
    assert!(guest.wait_for("MACHINE").starts_with("aarch64"));
}

#[track_caller]
fn assert_lacks_its_kernel(rack: &Rack) {
    let why =
        wait_for("the loader reports", || rack.daemon.cli("why arm1"), |why| why.contains("told it to wait"));
    assert_says(&why, "its profile has no kernel for arm64");
    assert_says(&why, "profile set linux --arch arm64");
    assert_says(&rack.daemon.cli("status"), "arm1 cannot: profile linux has no kernel for arm64");
    assert!(!why.contains("profiles/linux/2/kernel"), "{why}");
}

#[test]
fn arm64_pxe_waits_for_a_kernel_of_its_own_and_boots() {
    let rack = rack_with_x86_files("ipxe");
    let mut guest = rack.power_on(arm64(Chain::Uefi, false));
    guest.wait_for("trying again");
    assert_lacks_its_kernel(&rack);
    rack.add_arm64_files();
    assert_runs_its_own_kernel(&rack, &mut guest, "TFTP  sent ipxe/ipxe-arm64.efi");
    assert!(!rack.daemon.cli("why arm1").contains("--arch arm64"));
}

#[test]
fn arm64_http_boots() {
    let rack = rack_with_x86_files("ipxe");
    rack.add_arm64_files();
    assert_runs_its_own_kernel(
        &rack,
        &mut rack.power_on(arm64(Chain::UefiHttp, false)),
        "HTTP  sent ipxe/ipxe-arm64.efi",
    );
}

#[test]
fn arm64_secure_pxe_is_refused_another_kernel_and_boots() {
    let rack = rack_with_x86_files("shim");
    let mut guest = rack.power_on(arm64(Chain::Uefi, true));
    guest.wait_for("trying again");
    assert_lacks_its_kernel(&rack);
    drop(guest);
    rack.add_arm64_files();
    let mut guest = rack.power_on(arm64(Chain::Uefi, true));
    assert_runs_its_own_kernel(&rack, &mut guest, "TFTP  sent shim/grubaa64.efi");
    assert_says(&guest.wait_for("MACHINE"), "Secure boot enabled");
}

#[test]
fn arm64_secure_http_boots() {
    let rack = rack_with_x86_files("shim");
    rack.add_arm64_files();
    let mut guest = rack.power_on(arm64(Chain::UefiHttp, true));
    assert_runs_its_own_kernel(&rack, &mut guest, "HTTP  sent shim/grubaa64.efi");
    assert_says(&guest.wait_for("MACHINE"), "Secure boot enabled");
}

#[test]
fn the_headers_of_real_kernels_say_where_they_go() {
    let rack = Rack::with_linux("arm1");
    let [x86, arm] =
        ["guest/vmlinuz", "guest-arm64/vmlinuz"].map(|file| lab_file(file).display().to_string());
    assert_says(
        &rack.daemon.refusal(&format!("profile set linux --arch x86_64 --kernel {arm}")),
        "is for arm64, not x86_64",
    );
    rack.add_arm64_files();
    for line in [format!("--arch x86_64 --kernel {x86}"), format!("--kernel {arm}")] {
        rack.daemon.cli(&format!("profile set linux {line}"));
    }
    assert_eq!(rack.daemon.json("profile show linux")["revision"], 2, "each has replaced itself");
}
