//! A test host: one network namespace.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::Arc;

use nix::sched::{CloneFlags, setns, unshare};

use crate::stdout_of;

/// A network namespace with only loopback, until it is given a cable. Clones are the same host.
#[derive(Clone)]
pub struct Host {
    namespace: Arc<File>,
}

impl Default for Host {
    fn default() -> Self {
        Self::new()
    }
}

impl Host {
    pub fn new() -> Self {
        let create = || {
            unshare(CloneFlags::CLONE_NEWNET).expect("making a network namespace needs root");
            File::open("/proc/thread-self/ns/net").expect("the new namespace opens")
        };
        let host = Self { namespace: Arc::new(std::thread::spawn(create).join().expect("a namespace")) };
        host.run("ip link set lo up");
        host
    }

    /// By which `ip` can name it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.namespace.as_raw_fd())
    }

    /// A command that runs on this host under its own process id, and dies with the calling thread.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).args(["setpriv", "--pdeathsig", "KILL"]).arg(program);
        // A proxy of the real host cannot be reached from here.
        command.env("no_proxy", "*").env("NO_PROXY", "*");
        command
    }

    /// Runs a command line that is split at spaces, and returns what it printed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        stdout_of(self.command(words.next().expect("a program")).args(words))
    }

    /// Runs `work` on a thread inside this host. Sockets made there stay on this host.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET).expect("entering the namespace");
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Joins `interface` here to `peer_interface` on `peer`, and brings both up.
    pub fn cable(&self, interface: &str, peer: &Host, peer_interface: &str) {
        self.run(&format!(
            "ip link add {interface} type veth peer name {peer_interface} netns {}",
            peer.path()
        ));
        self.run(&format!("ip link set {interface} up"));
        peer.run(&format!("ip link set {peer_interface} up"));
        for (host, name) in [(self, interface), (peer, peer_interface)] {
            // The kernel drops frames until it has noticed the carrier.
            crate::wait_until("the link is up", || {
                host.run(&format!("ip link show {name}")).contains("state UP")
            });
        }
    }

    /// Moves an interface to `other`, and brings it up there.
    pub fn hand_over(&self, interface: &str, other: &Host) {
        self.run(&format!("ip link set {interface} netns {}", other.path()));
        other.run(&format!("ip link set {interface} up"));
    }

    /// Silently drops every IP packet that enters or leaves by `interface`. The link stays up, and ARP works.
    pub fn cut(&self, interface: &str) {
        let rules = format!(
            "table inet cut-{interface} {{
                chain entering {{ type filter hook prerouting priority 0; iifname \"{interface}\" drop; }}
                chain leaving {{ type filter hook postrouting priority 0; oifname \"{interface}\" drop; }}
            }}"
        );
        stdout_of(self.command("nft").arg(rules));
    }

    /// Undoes [`Host::cut`].
    pub fn mend(&self, interface: &str) {
        self.run(&format!("nft delete table inet cut-{interface}"));
    }

    /// Adds an address such as `192.0.2.1/24`.
    pub fn add_address(&self, interface: &str, address: &str) {
        self.run(&format!("ip address add {address} dev {interface}"));
    }
}
