//! A plane with two domains of three nodes, and the racks that join it.

use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Host, Plane, Server, Storage, stdout_of, wait_until};
use serde_json::Value;

use crate::common::{FAKETIME, NETWORK, Rack};
use crate::reading::{inside, named, names};

pub const ADDRESS: &str = "198.51.100.1";
pub const LISTEN: &str = "198.51.100.1:8443";

pub struct Site {
    pub plane: Plane,
    racks: AtomicU8,
}

impl Site {
    /// The plane is not started.
    pub fn prepare(storage: Storage) -> Self {
        let cloud = Host::new();
        cloud.add_address("lo", ADDRESS);
        Self { plane: Plane::prepare(&cloud, LISTEN, storage), racks: AtomicU8::new(0) }
    }

    pub fn empty(storage: Storage) -> Self {
        let mut site = Self::prepare(storage);
        site.plane.launch();
        site
    }

    pub fn start(storage: Storage) -> Self {
        let site = Self::empty(storage);
        site.populate();
        site
    }

    /// `n[1-3]` are in domain `r1` and `n[4-6]` in `r2`. All boot the profile `linux`.
    pub fn populate(&self) {
        let rows = (1..=6).map(|n| format!("n{n},02:00:00:00:00:1{n},192.0.2.1{n},r{}\n", (n + 2) / 3));
        self.write("nodes.csv", format!("name,mac,ip,rack\n{}", rows.collect::<String>()));
        self.write("vmlinuz", kernel());
        self.plane.cli("node import nodes.csv");
        self.plane.cli("profile set linux --select all --kernel vmlinuz --cmdline host={{name}}");
        self.plane.cli("domain add r1 --select rack=r1");
        self.plane.cli("domain add r2 --select rack=r2");
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.plane.path(name), content).unwrap();
    }

    /// A running daemon whose `up0` reaches the plane. It has not joined.
    pub fn rack(&self) -> Rack {
        let number = self.racks.fetch_add(1, Ordering::Relaxed);
        let (port, address) = (format!("rack{number}"), format!("198.51.100.{}", 10 + number));
        let mut rack = Rack::prepare(NETWORK);
        self.plane.host().cable(&port, &rack.server, "up0");
        self.plane.host().run(&format!("ip address add {ADDRESS} peer {address} dev {port}"));
        rack.server.run(&format!("ip address add {address} peer {ADDRESS} dev up0"));
        rack.daemon.launch();
        rack
    }

    /// A rack that has joined with a token of `domain token ARGUMENTS`, and has reported.
    #[track_caller]
    pub fn join(&self, arguments: &str) -> Rack {
        let rack = self.rack();
        rack.daemon.cli(&format!("join {}", self.join_token(arguments)));
        self.wait_for_state(rack.daemon.json("status")["sync"]["controller"].as_str().unwrap(), "current");
        rack
    }

    #[track_caller]
    pub fn join_token(&self, arguments: &str) -> String {
        self.plane.cli(&format!("domain token {arguments}")).trim().into()
    }

    #[track_caller]
    pub fn admin_token(&self, arguments: &str) -> String {
        self.plane.cli(&format!("token add {arguments}")).trim().into()
    }

    #[track_caller]
    pub fn domain(&self, name: &str) -> Value {
        named(&self.plane.json("domain list"), name)
    }

    #[track_caller]
    pub fn controller(&self, name: &str) -> Value {
        named(&self.domain(name.rsplit_once('-').unwrap().0)["controllers"], name)
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        named(&self.plane.json(&format!("node list {name}")), name)
    }

    #[track_caller]
    pub fn wait_for_state(&self, controller: &str, state: &str) {
        wait_until(&format!("{controller} is {state}"), || self.controller(controller)["state"] == state);
    }

    /// Starts the plane again with its date ahead by an offset such as `+2d`.
    pub fn restart_later(&mut self, offset: &str) {
        self.plane.stop(Signal::SIGTERM);
        let mut serve = self.plane.serve_command(&[]);
        serve.env("LD_PRELOAD", FAKETIME).env("FAKETIME", offset);
        self.plane.launch_with(serve.env("DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1"));
    }
}

pub fn kernel() -> Vec<u8> {
    random_bytes(300_000)
}

pub fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(size as u64).fill(&mut bytes);
    bytes
}

/// The CLI as an administrator elsewhere runs it. `line` is split at spaces.
pub fn remote(plane: &Plane, token: &str, line: &str) -> Command {
    let mut command = plane.host().command(Daemon::binary());
    command.current_dir(plane.path("")).env("RACKBOOT_TOKEN", token);
    command.args(["--server", &plane.url()]).args(line.split_whitespace());
    command
}

/// curl for one of the plane's paths. It checks no certificate.
pub fn curl(plane: &Plane, path: &str) -> Command {
    let mut curl = plane.host().command("curl");
    curl.args(["-q", "-sS", "--insecure", "--max-time", "60"]).arg(format!("{}{path}", plane.url()));
    curl
}

/// The pin in a token, as curl's `--pinnedpubkey` takes it.
pub fn curl_pin(token: &str) -> String {
    format!("sha256//{}", STANDARD.encode(hex::decode(inside(token)["pin"].as_str().unwrap()).unwrap()))
}

#[track_caller]
pub fn status_of(curl: &mut Command) -> u16 {
    stdout_of(curl.args(["--output", "/dev/null", "--write-out", "%{http_code}"])).parse().unwrap()
}

#[track_caller]
pub fn wait_for_nodes(server: &Server, expected: &[&str]) {
    wait_until(&format!("the nodes are {expected:?}"), || names(&server.json("node list")) == expected);
}

/// Waits until a controller has all that so many nodes need.
#[track_caller]
pub fn wait_for_bootable(rack: &Rack, nodes: usize) {
    wait_until(&format!("{nodes} nodes can boot"), || {
        let status = rack.daemon.json("status");
        status["nodes_bootable"] == nodes && status["sync"]["downloads"].as_array().unwrap().is_empty()
    });
}

/// Cuts a controller's wait between retries short. The first attempt may still meet the old connection.
#[track_caller]
pub fn reconnect(rack: &Rack) {
    wait_until("the controller makes contact", || {
        rack.daemon.cli_command(&["sync", "now"]).output().unwrap().status.success()
    });
}
