//! Child processes that are ended when the test lets go of them.

use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().expect("the command starts");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed ({}):\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A background process. What it printed is shown if the test fails.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().expect("a log file");
        let sink = || log.as_file().try_clone().expect("a handle on the log");
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self { child: child.expect("the process starts"), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).expect("the log reads")).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal).expect("the process takes a signal");
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the process can be polled")
    }

    /// Sends a signal and waits for the end.
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.exit_status().is_none() {
            self.signal(signal);
        }
        self.child.wait().expect("the process ends")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(Signal::SIGKILL);
        if std::thread::panicking() {
            eprintln!("--- output of process {} ---\n{}", self.id(), self.log());
        }
    }
}
