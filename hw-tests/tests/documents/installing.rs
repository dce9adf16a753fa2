//! An installer boots only when it is armed, and only once.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Server, stdout_of};
use serde_json::Value;

use crate::common::{NETWORK, Rack};
use crate::fleet::{items, text, wait_for};
use crate::rack::*;

pub const KERNEL: &str = "/profiles/alma/1/kernel";

impl Rack {
    /// Makes `alma` the installer of all nodes, and returns its kernel.
    pub fn add_installer(&self, size: usize) -> Vec<u8> {
        self.write("ks.cfg", "network --hostname={{ name }}\n");
        self.write("initrd.img", "the initrd");
        let kernel = self.write_random("installer", size);
        self.daemon.cli(
            "profile set alma --install --select all --kernel installer --initrd initrd.img \
             --template ks=ks.cfg --cmdline inst.ks={{documents.ks}}",
        );
        kernel
    }

    /// `n1` is armed for `alma`, whose kernel is returned. `n2` is not.
    pub fn armed() -> (Self, Vec<u8>) {
        let rack = Self::start(NETWORK);
        rack.add_nodes([2]);
        let kernel = rack.add_installer(20_000);
        rack.daemon.cli("node install n1");
        (rack, kernel)
    }

    #[track_caller]
    pub fn assert_does_not_install(&self, number: u8) {
        let node = self.n(number);
        node.assert_boots_its_disk();
        assert!(node.fetch(KERNEL).is_none(), "the installer's kernel was sent over HTTP");
        assert!(node.fetch_by_tftp(KERNEL).is_none(), "the installer's kernel was sent over TFTP");
    }
}

/// Null if there is none.
pub fn install_state(server: &Server, node: &str) -> Value {
    server.json(&format!("node list {node}"))[0]["install"]["state"].clone()
}

/// Those of `status`, as lines such as `armed n[1-2]`.
pub fn installs(server: &Server) -> Vec<String> {
    let line = |group: &Value| format!("{} {}", text(&group["state"]), text(&group["nodes"]));
    items(&server.json("status")["installs"]).iter().map(line).collect()
}

#[track_caller]
pub fn wait_for_state(server: &Server, node: &str, state: &str) {
    wait_for(&format!("{node} is {state}"), || install_state(server, node), |seen| seen == state);
}

#[track_caller]
fn assert_shown_as(rack: &Rack, state: &str) {
    wait_for_state(&rack.daemon, "n1", state);
    let install = &rack.listed("n1")["install"];
    assert!(install["profile"] == "alma" && install["unix_ms"].is_u64(), "{install}");
    for command in ["node list n1", "node show n1", "why n1"] {
        assert_says(&rack.daemon.cli(command), &[state]);
    }
}

#[test]
fn neither_a_selector_nor_a_pin_boots_an_installer() {
    let rack = Rack::start(NETWORK);
    rack.add_installer(20_000);
    rack.assert_does_not_install(1);
    rack.daemon.cli("node set n1 --profile alma");
    rack.assert_does_not_install(1);
    assert_eq!(rack.listed("n1").get("install"), None);
    assert_eq!(rack.n(1).fetch("/profiles/alma/1/documents/ks"), None);
}

#[test]
fn an_install_goes_from_armed_to_started_to_done() {
    let (rack, kernel) = Rack::armed();
    let n1 = rack.n(1);
    assert_shown_as(&rack, "armed");
    assert_eq!(rack.listed("n1")["next_boot"]["profile"], "alma");
    assert_eq!(rack.daemon.json("render n1")["script"], n1.text("/boot.ipxe"));

    // Firmware may ask for the script many times, and the system that is about to be replaced may call home.
    let (url, cmdline) = n1.kernel_line().unwrap();
    n1.call_home();
    rack.wait_until_up("n1");
    rack.assert_does_not_install(2);
    assert_eq!(install_state(&rack.daemon, "n1"), "armed");

    assert!(n1.fetch(&url) == Some(kernel));
    assert_shown_as(&rack, "started");
    assert_eq!(n1.text("/profiles/alma/1/initrd0"), "the initrd");
    assert_eq!(n1.text(cmdline.split_once("inst.ks=").unwrap().1), "network --hostname=n1\n");
    assert_eq!(n1.document("ks"), "network --hostname=n1\n");
    rack.assert_does_not_install(1);

    n1.call_home();
    assert_shown_as(&rack, "done");
    rack.assert_does_not_install(1);
}

#[test]
fn the_example_of_the_manual_arms_its_nodes() {
    let rack = Rack::start(NETWORK);
    for number in 1..=4 {
        let addresses = format!("--mac 02:00:00:00:03:0{number} --ip 192.0.2.3{number}");
        rack.daemon.cli(&format!("node add s0{number} {addresses} --label role=storage"));
    }
    for file in ["vmlinuz", "initrd.img", "ks.cfg"] {
        rack.write(file, file);
    }
    let script = format!(
        "rackboot() {{ \"$0\" --socket api.sock \"$@\"; }}\n{}",
        example("sh\nrackboot profile set alma")
    );
    let mut shell = rack.server.command("sh");
    stdout_of(shell.args(["-ec", &script]).arg(Daemon::binary()).current_dir(rack.daemon.path("")));
    assert_eq!(installs(&rack.daemon), ["armed s[01-04]"]);
    assert_says(
        &rack.machine("192.0.2.34").cmdline(),
        &["inst.ks=http://192.0.2.1/profiles/alma/1/documents/ks"],
    );
}

#[test]
fn an_install_that_never_reports_is_listed_and_runs_again_only_when_asked() {
    let (mut rack, kernel) = Rack::armed();
    rack.add_nodes([3]);
    rack.daemon.cli("node install n2,n3");
    for number in 1..=3 {
        rack.n(number).fetch(KERNEL).unwrap();
    }
    rack.n(3).call_home();
    wait_for_state(&rack.daemon, "n3", "done");
    rack.daemon.stop(Signal::SIGTERM);
    rack.daemon.launch();
    rack.daemon.cli("profile set alma --cmdline fixed");

    assert_eq!(installs(&rack.daemon), ["started n[1-2]", "done n3"]);
    assert_says(&rack.daemon.cli("status"), &["n[1-2]", "install"]);
    assert_eq!(install_state(&rack.daemon, "n3"), "done");
    rack.assert_does_not_install(1);
    assert_eq!(rack.n(1).fetch("/profiles/alma/2/kernel"), None);

    rack.daemon.cli("node install n1");
    assert!(rack.n(1).fetch(&rack.n(1).kernel_url()) == Some(kernel));
    rack.assert_does_not_install(1);
}

#[test]
fn cancel_disarms_and_forgets_any_state() {
    let (mut rack, _) = Rack::armed();
    rack.daemon.cli("node install n2");
    rack.n(2).fetch(KERNEL).unwrap();
    rack.daemon.cli("node install n1,n2 --cancel");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    for number in 1..=2 {
        assert_eq!(rack.listed(&format!("n{number}")).get("install"), None);
        rack.assert_does_not_install(number);
    }
}

#[test]
fn a_dry_run_arms_nothing() {
    let (rack, _) = Rack::armed();
    let before = rack.listed("n2");
    assert_says(&rack.daemon.cli("node install n2 --dry-run"), &["n2", "alma"]);
    assert_eq!(rack.listed("n2"), before);
    rack.daemon.cli("node install n1 --cancel --dry-run");
    assert_eq!(install_state(&rack.daemon, "n1"), "armed");
}

#[test]
fn the_installer_is_the_nodes_own_or_the_only_one_or_the_one_named() {
    let rack = Rack::start(NETWORK);
    rack.add_nodes(2..=4);
    rack.write("vmlinuz", "a kernel");
    let armed_for = |arguments: &str| {
        rack.daemon.cli(&format!("node install {arguments}"));
        text(&rack.listed(&arguments[..2])["install"]["profile"]).to_owned()
    };
    assert_says(&rack.daemon.refusal("node install n1"), &["install"]);
    rack.daemon.cli("profile set alma --install --kernel vmlinuz --select n2");
    assert_eq!(armed_for("n1"), "alma");

    rack.daemon.cli("profile set debian --install --kernel vmlinuz");
    rack.daemon.cli("profile set rescue --kernel vmlinuz");
    rack.daemon.cli("node set n3 --profile debian");
    assert_says(&rack.daemon.refusal("node install n2,n4"), &["n4", "--profile"]);
    assert_says(&rack.daemon.refusal("node install n2 --profile rescue"), &["rescue", "install"]);
    assert_says(&rack.daemon.refusal("node install n2,n9"), &["n9"]);
    assert_eq!(install_state(&rack.daemon, "n2"), Value::Null);

    // The pin that the first arming leaves does not hide the node's installer from the second.
    for arguments in ["n2", "n2"] {
        assert_eq!(armed_for(arguments), "alma");
    }
    assert_eq!(armed_for("n3"), "debian");
    assert_eq!(armed_for("n2 --profile debian"), "debian");
    assert_eq!(rack.n(2).fetch(KERNEL), None, "an arming is for one installer");
    assert_eq!(["n2", "n3"].map(|node| rack.listed(node)["profile"].clone()), ["local-disk", "debian"]);
}

#[test]
fn an_installed_node_does_not_go_back_to_the_profile_that_selects_it() {
    let rack = Rack::with_linux();
    rack.daemon.cli("profile set alma --install --kernel vmlinuz");
    rack.daemon.cli("node install n1");
    assert!(rack.n(1).fetch(&rack.n(1).kernel_url()).is_some());
    rack.assert_does_not_install(1);
    rack.daemon.cli("node set n1 --unset profile");
    assert_eq!(rack.n(1).cmdline(), "host=n1");
}

#[test]
fn a_node_is_not_armed_with_or_left_with_a_template_that_fails() {
    let rack = Rack::start(NETWORK);
    rack.write("ks.cfg", "ignoredisk --only-use={{ vars.disk }}\n");
    rack.daemon.cli("profile set alma --install --kernel ks.cfg --template ks=ks.cfg");
    assert_says(&rack.daemon.refusal("node install n1"), &["n1", "vars.disk"]);
    rack.assert_does_not_install(1);

    rack.daemon.cli("node set n1 --var disk=sda");
    rack.daemon.cli("node install n1");
    assert_says(&rack.daemon.refusal("node set n1 --unset vars.disk"), &["n1", "vars.disk"]);
    rack.write("ks.cfg", "{{ vars.other }}");
    assert_says(&rack.daemon.refusal("profile set alma --template ks=ks.cfg"), &["n1", "vars.other"]);
}

#[test]
fn the_mark_cannot_be_taken_off() {
    let rack = Rack::start(NETWORK);
    rack.add_installer(20_000);
    rack.write("all.yaml", "profiles: [{ name: alma, kernel: installer, select: all }]");
    rack.write("off.yaml", "profiles: [{ name: alma, kernel: installer, select: all, install: false }]");
    for edit in ["profile set alma --unset install", "apply all.yaml", "apply off.yaml"] {
        assert_says(&rack.daemon.refusal(edit), &["install"]);
    }
    rack.daemon.cli("profile set alma --cmdline other");
    rack.assert_does_not_install(1);
}

#[test]
fn an_export_carries_the_mark_and_no_arming() {
    let (first, _) = Rack::armed();
    let second = Rack::start(NETWORK);
    second.write("all.yaml", first.daemon.cli("export"));
    second.daemon.cli("apply all.yaml");
    assert_eq!(second.daemon.json("export")["profiles"][0]["install"], true);
    (1..=2).for_each(|number| second.assert_does_not_install(number));
}

#[test]
fn real_firmware_boots_the_installer_once_and_then_the_disk() {
    const MAC: &str = "52:54:00:12:34:56";
    let host = guest::rack();
    let mut daemon = Daemon::start(&host, "[[network]]\ninterface = 'prov0'");
    daemon.cli(&format!("node add n1 --mac {MAC} --ip 192.0.2.11"));
    std::fs::write(daemon.path("user-data"), "#cloud-config\n").unwrap();
    daemon.cli(&format!(
        "profile set alma --install --select all --template user-data=user-data --cmdline console=ttyS0 {}",
        guest::linux_files().join(" ")
    ));
    std::fs::write(daemon.path("disk"), disk_that_prints("OWN-DISK ran\n")).unwrap();
    let drive = format!("if=virtio,format=raw,file={}", daemon.path("disk").display());
    let power_on = || Guest::start(&host, Chain::Bios, MAC, &["-drive", &drive]);

    daemon.cli("node install n1");
    let (_, cmdline) = power_on().wait_for_linux();
    // iPXE must pass the semicolon on.
    assert_says(&cmdline, &["ds=nocloud-net;s=http://192.0.2.1/profiles/alma/1/documents/"]);
    daemon.stop(Signal::SIGKILL);
    daemon.launch();
    assert_eq!(power_on().wait_for("OWN-DISK"), "ran");
    assert_eq!(install_state(&daemon, "n1"), "started");
}

/// Its boot sector writes to the serial port: cli; mov dx,0x3f8; for each letter, mov al and out dx,al; hlt.
fn disk_that_prints(line: &str) -> Vec<u8> {
    let mut disk = vec![0xfa, 0xba, 0xf8, 0x03];
    disk.extend(line.bytes().flat_map(|letter| [0xb0, letter, 0xee]));
    disk.extend([0xf4, 0xeb, 0xfd]);
    disk.resize(510, 0);
    disk.extend([0x55, 0xaa]);
    disk.resize(1 << 20, 0);
    disk
}

#[test]
fn an_install_is_not_spent_while_its_initrd_is_missing() {
    let (rack, kernel) = Rack::armed();
    let sum = rack.daemon.json("profile show alma")["revisions"][0]["profile"]["initrds"][0]["sha256"].take();
    let (stored, aside) = (rack.daemon.path("state/artifacts").join(text(&sum)), rack.daemon.path("aside"));
    std::fs::rename(&stored, &aside).unwrap();
    assert_eq!(rack.n(1).fetch(KERNEL), None);
    assert_eq!(install_state(&rack.daemon, "n1"), "armed");
    std::fs::rename(&aside, &stored).unwrap();
    assert!(rack.n(1).fetch(KERNEL) == Some(kernel));
}

#[test]
fn a_call_from_another_profile_does_not_make_an_install_done() {
    let (rack, _) = Rack::armed();
    rack.n(1).fetch(KERNEL).unwrap();
    rack.daemon.cli("profile set rescue --kernel installer");
    rack.daemon.cli("node set n1 --profile rescue");
    rack.n(1).kernel_url();
    rack.n(1).call_home();
    rack.wait_until_up("n1");
    assert_eq!(install_state(&rack.daemon, "n1"), "started");
}
