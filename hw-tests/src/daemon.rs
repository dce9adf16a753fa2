//! The real `rackboot` binary on a test host.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{Host, Process, stdout_of, target_dir, wait_until};

/// A daemon with a folder of its own, which holds `rackboot.toml`, `state/`, `files/` and `api.sock`.
pub struct Daemon {
    process: Option<Process>,
    host: Host,
    folder: TempDir,
}

impl Daemon {
    /// `RACKBOOT_BIN`, or else the debug build.
    pub fn binary() -> PathBuf {
        std::env::var_os("RACKBOOT_BIN").map_or_else(|| target_dir().join("debug/rackboot"), PathBuf::from)
    }

    /// Writes the configuration, to which the paths are added, and starts nothing yet.
    pub fn prepare(host: &Host, config: &str) -> Self {
        // Unlike /tmp, this is on a real disk everywhere, so syncs cost what they should.
        let folder = TempDir::with_prefix_in("rackboot-", "/var/tmp").expect("a folder for the daemon");
        let daemon = Self { process: None, host: host.clone(), folder };
        std::fs::create_dir(daemon.path("files")).expect("a files folder");
        daemon.configure(config);
        daemon
    }

    pub fn start(host: &Host, config: &str) -> Self {
        let mut daemon = Self::prepare(host, config);
        daemon.launch();
        daemon
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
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
        let mut command = self.host.command("env");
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
        let mut process = Process::spawn(command);
        // The admin socket is the last thing that the daemon opens.
        wait_until("the daemon serves", || {
            assert!(process.exit_status().is_none(), "the daemon ended at once");
            UnixStream::connect(self.path("api.sock")).is_ok()
        });
        self.process = Some(process);
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("the daemon runs")
    }

    pub fn stop(&mut self, signal: Signal) -> std::process::ExitStatus {
        self.process.take().expect("the daemon runs").stop(signal)
    }

    /// The CLI, pointed at this daemon and working in its folder.
    pub fn cli_command(&self, args: &[&str]) -> Command {
        let mut command = self.host.command(Self::binary());
        command.current_dir(self.folder.path()).env("RACKBOOT_CONFIG", self.path("rackboot.toml")).args(args);
        command
    }

    /// Runs a command line that is split at spaces and must succeed.
    #[track_caller]
    pub fn cli(&self, line: &str) -> String {
        self.cli_args(&line.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn cli_args(&self, args: &[&str]) -> String {
        stdout_of(&mut self.cli_command(args))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.cli(&format!("{line} --json"))).expect("the CLI prints JSON")
    }

    /// Runs a command line that must fail, and returns its message.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        let args: Vec<&str> = line.split_whitespace().collect();
        let output = self.cli_command(&args).output().expect("the CLI starts");
        assert_eq!(output.status.code(), Some(1), "`{line}` was not refused: {output:?}");
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}
