//! QEMU machines that boot from the network with real firmware.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::{Daemon, Host, Process, lab_file, stdout_of};

/// Software emulation on a busy machine is slow.
const PATIENCE: Duration = Duration::from_secs(300);
const MARKER: &str = "NETBOOT-OK";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chain {
    /// SeaBIOS, with the iPXE that QEMU has as its NIC's ROM.
    Bios,
    /// OVMF's own PXE stack.
    Uefi,
    /// OVMF's own HTTP boot.
    UefiHttp,
}

/// How a machine is set to boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Setup {
    pub chain: Chain,
    pub is_arm64: bool,
    /// Secure Boot is on, with Microsoft's keys.
    pub is_secure: bool,
    pub is_ipv6: bool,
}

impl From<Chain> for Setup {
    fn from(chain: Chain) -> Self {
        Self { chain, is_arm64: false, is_secure: false, is_ipv6: false }
    }
}

impl Setup {
    /// The firmware's code, and the first state of its variables.
    fn flash(self) -> [String; 2] {
        let (stem, secure_code) =
            if self.is_arm64 { ("AAVMF/AAVMF_?", ".ms") } else { ("OVMF/OVMF_?_4M", ".secboot") };
        [("CODE", secure_code), ("VARS", ".ms")].map(|(part, suffix)| {
            format!("/usr/share/{}{}.fd", stem.replace('?', part), if self.is_secure { suffix } else { "" })
        })
    }
}

/// A host with the bridge `prov0` at 192.0.2.1/24, for guests to plug into.
pub fn rack() -> Host {
    let host = Host::new();
    host.run("ip link add name prov0 address 02:00:00:00:00:01 type bridge");
    host.add_address("prov0", "192.0.2.1/24");
    host.run("ip tuntap add tap0 mode tap");
    host.run("ip link set tap0 master prov0 up");
    host.run("ip link set prov0 up");
    host
}

/// The arguments of `rackboot profile set` for Debian's kernel and the ramdisk that reports its command line.
pub fn linux_files() -> [String; 4] {
    let path = |name| lab_file(name).display().to_string();
    ["--kernel".into(), path("guest/vmlinuz"), "--initrd".into(), path("guest/initrd")]
}

/// The folder of a probe that holds [`Daemon::binary`]. It is built again when that or its sources have changed.
pub fn probe() -> PathBuf {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../image/probe");
    let folder = lab_file("guest").with_file_name("probe");
    let lock = File::create(folder.with_extension("lock")).expect("the lab's folder takes a file");
    lock.lock().expect("the probe's lock is taken");

    let entries = std::fs::read_dir(&sources).expect("the probe's sources are there");
    let mut inputs: Vec<PathBuf> = entries.map(|entry| entry.expect("a source").path()).collect();
    inputs.sort();
    inputs.push(Daemon::binary());
    let mut hasher = DefaultHasher::new();
    inputs.iter().for_each(|input| std::fs::read(input).expect("an input reads").hash(&mut hasher));
    let (stamp, sum) = (folder.join("inputs"), hasher.finish().to_string());
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&sum) {
        stdout_of(Command::new(sources.join("build")).arg("--binary").arg(Daemon::binary()).arg(&folder));
        std::fs::write(stamp, sum).expect("the stamp is written");
    }
    folder
}

/// An `extra_loader_dir` that `rackboot loader fetch` has filled, with this host's own Debian release as `shim-host`.
pub fn loaders() -> PathBuf {
    let folder = lab_file("guest").with_file_name("loaders");
    let lock = File::create(folder.with_extension("lock")).expect("the lab's folder takes a file");
    lock.lock().expect("the loaders' lock is taken");
    let of_host = folder.join("shim-host");
    if !of_host.exists() {
        let config = folder.with_extension("toml");
        std::fs::write(&config, format!("extra_loader_dir = {folder:?}")).expect("a configuration");
        stdout_of(Command::new(Daemon::binary()).arg("--config").arg(config).args(["loader", "fetch"]));
        std::fs::create_dir(&of_host).expect("a folder");
        for (file, name) in [
            ("shim-signed/usr/lib/shim/shimx64.efi.signed", "shimx64.efi"),
            ("grub-efi-amd64-signed/usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed", "grubx64.efi"),
        ] {
            std::fs::copy(lab_file(file), of_host.join(name)).expect("a loader is copied");
        }
    }
    folder
}

impl Daemon {
    /// Makes a profile of [`linux_files`] that selects every node.
    pub fn boot_linux_with(&self, cmdline: &str) -> String {
        let files = linux_files();
        let files = files.each_ref().map(String::as_str);
        self.cli_args(
            &[&["profile", "set", "linux", "--select", "all", "--cmdline", cmdline], &files[..]].concat(),
        )
    }
}

pub struct Guest {
    process: Process,
    variables: Option<tempfile::TempPath>,
}

impl Guest {
    /// Powers on a machine that is plugged into a [`rack`]. `more` are further arguments for QEMU.
    pub fn start(rack: &Host, setup: impl Into<Setup>, mac: &str, more: &[&str]) -> Self {
        let setup @ Setup { chain, is_arm64, is_secure, is_ipv6 } = setup.into();
        let variables = tempfile::NamedTempFile::new().expect("a file for UEFI variables").into_temp_path();
        let mut qemu = rack.command(if is_arm64 { "qemu-system-aarch64" } else { "qemu-system-x86_64" });
        let machine = match (is_arm64, is_secure) {
            (true, _) => "-machine virt -cpu cortex-a57 -m 1024",
            (false, true) => {
                "-machine q35,smm=on -m 512 -global driver=cfi.pflash01,property=secure,value=on"
            }
            (false, false) => "-machine q35 -m 512",
        };
        qemu.args(machine.split(' ')).args("-accel tcg -nographic -no-reboot -monitor none".split(' '));
        qemu.args(["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"]);
        let mut nic = format!("virtio-net-pci,netdev=net,mac={mac},bootindex=1");
        if chain != Chain::Bios {
            let [code, first_variables] = setup.flash();
            std::fs::copy(first_variables, &variables).expect("the firmware's package is installed");
            qemu.args(["-drive", &format!("if=pflash,format=raw,readonly=on,file={code}")]);
            qemu.args(["-drive", &format!("if=pflash,format=raw,file={}", variables.display())]);
            // Newer OVMF offers no network boot without a source of randomness.
            qemu.args(["-device", "virtio-rng-pci"]);
            for (version, is_wanted) in [("IPv4", !is_ipv6), ("IPv6", is_ipv6)] {
                if !is_wanted || chain == Chain::UefiHttp {
                    qemu.args(["-fw_cfg", &format!("name=opt/org.tianocore/{version}PXESupport,string=n")]);
                }
            }
            // Without this, the ROM's iPXE would ask in place of the firmware.
            nic += ",romfile=";
        }
        Self { process: Process::spawn(qemu.args(["-device", &nic]).args(more)), variables: Some(variables) }
    }

    /// A machine whose serial console `command` prints.
    pub fn behind(command: &mut Command) -> Self {
        Self { process: Process::spawn(command), variables: None }
    }

    /// All that the serial console has shown.
    pub fn console(&self) -> String {
        self.process.log()
    }

    /// Waits for `text` on the serial console, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        // A real server tests its memory first.
        let deadline = Instant::now() + PATIENCE * if self.variables.is_some() { 1 } else { 4 };
        loop {
            let has_ended = self.process.exit_status().is_some();
            if let Some((line, _)) =
                self.process.log().split_once(text).and_then(|(_, rest)| rest.split_once('\n'))
            {
                return line.trim().into();
            }
            assert!(!has_ended && Instant::now() < deadline, "the guest never printed {text:?}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Waits until Linux runs, and returns its version and its command line.
    #[track_caller]
    pub fn wait_for_linux(&mut self) -> (String, String) {
        let line = self.wait_for(MARKER);
        let (version, cmdline) = line.split_once(" [").expect("the ramdisk prints its command line");
        (version.into(), cmdline.trim_end_matches(']').into())
    }
}
