//! Machines to adopt, and scripts that keep a journal of what ran on them.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rackboot_lab::{Host, Process, Server, lab_file, stdout_of, wait_until};
use serde_json::Value;

use crate::common::Rack;
use crate::fixture::{items, text};

/// `machine.sh` says what it has. Its users are `root`, `admin` with sudo, `typist` whose sudo wants a password,
/// and `guest`.
pub struct Machine {
    sshd: Option<Process>,
    pub host: Host,
    pub ip: String,
    pub mac: [u8; 6],
    pub host_name: String,
    system: &'static str,
    folder: PathBuf,
    shared: PathBuf,
}

impl Machine {
    pub fn start(&mut self) {
        let mut command = self.host.command("unshare");
        // The PID namespace ends whatever a script left running.
        command.args(["--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]);
        command.args(["sh", "-c", include_str!("machine.sh"), "machine.sh"]);
        command.args([&lab_file(""), &self.folder, &self.shared]).args([&self.host_name, self.system]);
        let mut sshd = Process::spawn(&mut command);
        wait_until("sshd listens", || {
            assert!(sshd.exit_status().is_none(), "sshd ended at once");
            sshd.log().matches("Server listening").count() == 2
        });
        self.sshd = Some(sshd);
    }

    pub fn stop(&mut self) {
        self.sshd = None;
        let is_closed = |port| TcpStream::connect(("127.0.0.1", port)).is_err();
        wait_until("sshd has gone", || self.host.enter(|| is_closed(22) && is_closed(2222)));
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// It shows this key from its next start.
    pub fn make_key(&self) {
        let key = self.folder.join("host_key");
        let _ = fs::remove_file(&key);
        stdout_of(
            Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(key),
        );
    }

    pub fn key(&self) -> String {
        fs::read_to_string(self.folder.join("host_key.pub")).unwrap().trim().into()
    }

    /// Lets in these keys and no others.
    pub fn authorize(&self, keys: &str) {
        fs::write(self.folder.join("authorized_keys"), keys).unwrap();
    }

    /// Since its last start.
    pub fn logins(&self) -> usize {
        self.sshd.as_ref().unwrap().log().matches("Accepted publickey").count()
    }

    pub fn mac_text(&self) -> String {
        self.mac.map(|byte| format!("{byte:02x}")).join(":")
    }

    /// A path below its `/var/lib`, which is also its `%ProgramData%`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join("lib").join(name)
    }

    pub fn marker(&self) -> PathBuf {
        self.path("rackboot-host")
    }

    /// A file of its marker.
    pub fn held(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.marker().join(name)).ok().map(|text| text.trim().into())
    }

    /// All that lies in its `/var/lib`.
    pub fn traces(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }
}

impl Rack {
    /// A host on the served link, whose `lanNUMBER` has the addresses of the machine of this number.
    pub fn neighbour(&self, number: u8) -> Host {
        let (host, link) = (Host::new(), format!("lan{number}"));
        let mac = format!("02:00:00:00:0a:{number:02x}");
        self.client.run(&format!("ip link add {link} link eth0 address {mac} type macvlan mode bridge"));
        self.client.hand_over(&link, &host);
        host.add_address(&link, &format!("192.0.2.{}/24", 40 + number));
        host
    }

    /// `hNUMBER` at 192.0.2.(40 + NUMBER), which lets this rack's daemon in.
    pub fn machine(&self, number: u8, system: &'static str) -> Machine {
        let mut machine = Machine {
            sshd: None,
            host: self.neighbour(number),
            ip: format!("192.0.2.{}", 40 + number),
            mac: [2, 0, 0, 0, 0x0a, number],
            host_name: format!("h{number}"),
            system,
            folder: self.daemon.path(&format!("machine{number}")),
            shared: self.daemon.path("shared"),
        };
        for folder in [&machine.shared, &machine.folder, &machine.path("")] {
            fs::create_dir_all(folder).unwrap();
            fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
        }
        machine.make_key();
        machine.authorize(&self.daemon.cli("host key"));
        machine.start();
        machine
    }

    pub fn linux(&self, number: u8) -> Machine {
        self.machine(number, "linux")
    }

    /// Linux machines from `h1` on, which are adopted in that order.
    pub fn adopted<const COUNT: usize>(&self) -> [Machine; COUNT] {
        let machines: [Machine; COUNT] = std::array::from_fn(|index| self.linux(index as u8 + 1));
        let logins = machines.each_ref().map(|machine| format!("root@{}", machine.ip));
        self.daemon.cli(&format!("host adopt {}", logins.join(" ")));
        machines
    }

    /// The steps that have run on its machines since the last call, such as `h1 configure 2`.
    pub fn take_journal(&self) -> Vec<String> {
        let path = self.daemon.path("shared/journal");
        let journal = fs::read_to_string(&path).unwrap_or_default();
        fs::write(path, "").unwrap();
        journal.lines().map(String::from).collect()
    }

    /// Makes a step `fail` or `wait` for as long as the result is kept.
    pub fn make(&self, step: &str, behaviour: &str) -> Switch {
        let path = self.daemon.path(&format!("shared/{step}.{behaviour}"));
        fs::write(&path, "").unwrap();
        Switch(path)
    }

    #[track_caller]
    pub fn wait_for_step(&self, step: &str) {
        let journal = || fs::read_to_string(self.daemon.path("shared/journal")).unwrap_or_default();
        wait_until(&format!("{step} has begun"), || journal().lines().any(|line| line == step));
    }
}

pub struct Switch(PathBuf);

impl Drop for Switch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

const LINUX_STEP: &str = r#"step="$(hostname) STEP"
echo "$step" >>/srv/journal
while [ -e "/srv/$step.wait" ]; do sleep 0.05; done
if [ -e "/srv/$step.fail" ]; then echo "the disk is full" >&2; exit 3; fi
"#;

const WINDOWS_STEP: &str = r#"$step = "$([Net.Dns]::GetHostName()) STEP"
Add-Content /srv/journal $step
while (Test-Path "/srv/$step.wait") { Start-Sleep -Milliseconds 50 }
"#;

/// Writes a pair of scripts that keep the journal, and returns the command line that stores them.
pub fn scripts(server: &Server, system: &str, version: u8) -> String {
    let template = if system == "linux" { LINUX_STEP } else { WINDOWS_STEP };
    let [configure, deconfigure] =
        ["configure", "deconfigure"].map(|name| template.replace("STEP", &format!("{name} {version}")));
    own_scripts(server, system, version, &configure, &deconfigure)
}

pub fn own_scripts(server: &Server, system: &str, version: u8, configure: &str, deconfigure: &str) -> String {
    fs::write(server.path("setup"), configure).unwrap();
    fs::write(server.path("undo"), deconfigure).unwrap();
    format!("host scripts {system} --version {version} --configure setup --deconfigure undo")
}

/// `host list` as lines such as `h1 ready 2`. One without a name has its login, and one without a version none.
pub fn listed(server: &Server) -> Vec<String> {
    let line = |host: &Value| {
        let name = host["name"].as_str().unwrap_or(text(&host["login"]));
        format!("{name} {} {}", text(&host["state"]), host["version"].as_str().unwrap_or("")).trim().into()
    };
    items(&server.json("host list")).iter().map(line).collect()
}

pub fn in_background(server: &Server, line: &str) -> Process {
    Process::spawn(&mut server.cli_command(&line.split(' ').collect::<Vec<_>>()))
}

pub fn exit_code(process: &mut Process) -> Option<i32> {
    wait_until("the command ends", || process.exit_status().is_some());
    process.exit_status()?.code()
}

pub const NONE: [&str; 0] = [];
