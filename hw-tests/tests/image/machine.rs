//! A virtual management node at 192.0.2.2, which is reached by SSH and watched on its serial port.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Host, Process, assert_says, stdout_of};
use tempfile::TempDir;

/// Software emulation on a busy machine is slow.
const PATIENCE: Duration = Duration::from_secs(600);
pub const MAC: &str = "52:54:00:00:00:01";
pub const NODE_MAC: &str = "02:00:00:00:00:11";

pub fn make_key(path: &Path) -> String {
    stdout_of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path));
    std::fs::read_to_string(path.with_extension("pub")).unwrap().trim().into()
}

pub fn script(path: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path))
}

pub struct Machine {
    qemu: Option<Process>,
    /// The machine's first port is `tap1` on its bridge, and a node's is `tap0`.
    pub rack: Host,
    pub public_key: String,
    folder: TempDir,
}

impl Machine {
    pub fn new() -> Self {
        let (rack, folder) = (guest::rack(), TempDir::with_prefix_in("rackboot-", "/var/tmp").unwrap());
        rack.run("ip tuntap add tap1 mode tap");
        rack.run("ip link set tap1 master prov0 up");
        Self { qemu: None, rack, public_key: make_key(&folder.path().join("key")), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn power_on(&mut self, arguments: &[&str]) {
        let common = format!(
            "-machine q35 -accel tcg -m 1024 -nographic -monitor none -device virtio-rng-pci \
             -netdev tap,id=rack,ifname=tap1,script=no,downscript=no -device virtio-net-pci,netdev=rack,mac={MAC},romfile="
        );
        self.qemu = Some(Process::spawn(
            self.rack.command("qemu-system-x86_64").args(common.split(' ')).args(arguments),
        ));
    }

    pub fn cut_power(&mut self) {
        self.qemu = None;
    }

    /// All that the serial port has shown since the power came.
    pub fn console(&self) -> String {
        self.qemu.as_ref().expect("the machine is on").log()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut is_ready: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_ready() {
            let journal = || self.try_run("journalctl --boot --lines 60").unwrap_or_else(|error| error);
            assert!(Instant::now() < deadline, "gave up waiting until {what}:\n{}", journal());
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    #[track_caller]
    pub fn wait_for_console(&self, words: &str) {
        self.wait_until(&format!("the console says {words:?}"), || self.console().contains(words));
    }

    #[track_caller]
    pub fn wait_for_output(&self, line: &str, words: &str) {
        let says_so = || self.try_run(line).is_ok_and(|output| output.contains(words));
        self.wait_until(&format!("`{line}` says {words:?}"), says_so);
    }

    /// The first host key that it sees is the only one that it takes.
    pub fn ssh(&self, line: &str) -> Command {
        let mut ssh = self.rack.command("ssh");
        let options = [
            "BatchMode=yes",
            "ConnectTimeout=10",
            "ServerAliveInterval=10",
            "StrictHostKeyChecking=accept-new",
            "LogLevel=error",
        ];
        ssh.args(["-F", "none", "-i"])
            .arg(self.path("key"))
            .args(options.map(|option| format!("-o{option}")));
        ssh.arg(format!("-oUserKnownHostsFile={}", self.path("known").display()))
            .args(["root@192.0.2.2", line]);
        ssh.stdin(Stdio::null());
        ssh
    }

    fn outcome(command: &mut Command) -> Result<String, String> {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).trim().to_owned();
        if status.success() { Ok(printed) } else { Err(printed) }
    }

    pub fn try_run(&self, line: &str) -> Result<String, String> {
        Self::outcome(&mut self.ssh(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.try_run(line).expect(line)
    }

    pub fn feed(&self, line: &str, file: &Path) -> Result<String, String> {
        Self::outcome(self.ssh(line).stdin(File::open(file).unwrap()))
    }

    #[track_caller]
    pub fn upload(&self, file: &Path, to: &str) {
        self.feed(&format!("cat >{to}"), file).unwrap();
    }

    /// A second guest goes from its firmware's PXE into Linux.
    #[track_caller]
    pub fn assert_boots_a_node(&self) {
        let (_, cmdline) = Guest::start(&self.rack, Chain::Uefi, NODE_MAC, &[]).wait_for_linux();
        assert_says(&cmdline, "host=n1");
    }
}
