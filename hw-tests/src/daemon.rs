//! The real `rackboot` binary on a test host.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use nix::sys::signal::Signal;

use crate::server::Kind;
use crate::{Host, Server, debug_build};

/// A daemon with a folder of its own, which holds `rackboot.toml`, `state/`, `files/` and `api.sock`.
pub struct Daemon {
    server: Server,
}

impl Daemon {
    /// `RACKBOOT_BIN`, or else the debug build.
    pub fn binary() -> PathBuf {
        std::env::var_os("RACKBOOT_BIN").map_or_else(|| debug_build("rackboot"), PathBuf::from)
    }

    /// Writes the configuration, to which the paths are added, and starts nothing yet.
    pub fn prepare(host: &Host, config: &str) -> Self {
        let daemon = Self { server: Server::new(host, Kind::Daemon) };
        std::fs::create_dir(daemon.path("files")).expect("a files folder");
        daemon.configure(config);
        daemon
    }

    pub fn start(host: &Host, config: &str) -> Self {
        let mut daemon = Self::prepare(host, config);
        daemon.launch();
        daemon
    }

    /// Rewrites the configuration file. Names are forwarded nowhere unless `config` says so.
    pub fn configure(&self, config: &str) {
        let [state, files, socket] = ["state", "files", "api.sock"].map(|name| self.path(name));
        let forwarders = if config.contains("dns_forwarders") { "" } else { "dns_forwarders = []\n" };
        let text = format!(
            "state_dir = {state:?}\nfiles_dir = {files:?}\nsocket = {socket:?}\n{forwarders}{config}"
        );
        std::fs::write(self.path("rackboot.toml"), text).expect("the configuration is written");
    }

    /// `rackboot serve` on the daemon's host, behind a wrapper such as `taskset -c 0` if one is given.
    pub fn serve_command(&self, wrapper: &[&str]) -> Command {
        let mut command = self.host().command("env");
        command
            .args(wrapper)
            .arg(Self::binary())
            .arg("--config")
            .arg(self.path("rackboot.toml"))
            .arg("serve");
        command
    }

    /// Starts the daemon and waits until it serves.
    pub fn launch(&mut self) {
        self.launch_with(&mut self.serve_command(&[]));
    }

    pub fn launch_with(&mut self, command: &mut Command) {
        self.server.launch_with(command);
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.server.stop(signal)
    }
}

impl Deref for Daemon {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
