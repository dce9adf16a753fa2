//! What a daemon and a plane have in common: a folder, a process, and an admin socket for the CLI.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{Daemon, Host, Process, stdout_of, wait_until};

/// How the CLI finds a server.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// By `rackboot.toml`, which names `api.sock`.
    Daemon,
    /// By `--socket data/api.sock`.
    Plane,
}

/// [`Daemon`] and [`Plane`](crate::Plane) both dereference to this.
pub struct Server {
    process: Option<Process>,
    kind: Kind,
    host: Host,
    folder: TempDir,
}

impl Server {
    pub(crate) fn new(host: &Host, kind: Kind) -> Self {
        // Unlike /tmp, this is on a real disk everywhere, so syncs cost what they should.
        let folder = TempDir::with_prefix_in("rackboot-", "/var/tmp").expect("a folder for the server");
        Self { process: None, kind, host: host.clone(), folder }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.path(match self.kind {
            Kind::Daemon => "api.sock",
            Kind::Plane => "data/api.sock",
        })
    }

    pub(crate) fn launch_with(&mut self, command: &mut Command) {
        let mut process = Process::spawn(command);
        // The admin socket is the last thing that a server opens.
        wait_until("the server serves", || {
            assert!(process.exit_status().is_none(), "the server ended at once");
            UnixStream::connect(self.socket()).is_ok()
        });
        self.process = Some(process);
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("the server runs")
    }

    pub(crate) fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.process.take().expect("the server runs").stop(signal)
    }

    /// The CLI, pointed at this server and working in its folder.
    pub fn cli_command(&self, args: &[&str]) -> Command {
        let mut command = self.host.command(Daemon::binary());
        match self.kind {
            Kind::Daemon => command.env("RACKBOOT_CONFIG", self.path("rackboot.toml")),
            Kind::Plane => command.arg("--socket").arg(self.socket()),
        };
        command.current_dir(self.folder.path()).args(args);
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
