//! Runs `rackboot-conformance`, and stops and starts the plane when its driver asks.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Plane, Process};

pub fn contract_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../contract").join(path)
}

pub fn real_driver() -> PathBuf {
    contract_file("conformance/drivers/rackboot-plane")
}

pub struct Suite {
    pub command: Command,
}

pub struct Run {
    pub succeeded: bool,
    pub output: String,
}

impl Suite {
    fn new(plane: &Plane, url: &str) -> Self {
        let mut command = plane.host().command(rackboot_lab::debug_build("rackboot-conformance"));
        command.arg(url);
        Self { command }
    }

    pub fn with_token(plane: &Plane, token: &str) -> Self {
        let mut suite = Self::new(plane, &plane.url());
        suite.command.args(["--token", token]);
        suite
    }

    pub fn with_driver(plane: &Plane) -> Self {
        Self::at(plane, &plane.url(), &real_driver())
    }

    /// `driver` is the real one, or one that calls it.
    pub fn at(plane: &Plane, url: &str, driver: &Path) -> Self {
        let Self { mut command } = Self::new(plane, url);
        // The driver's backups and restores need the plane's database and bucket.
        for (name, value) in plane.command("backup").get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // The plane is the test's child, so the driver leaves a file and waits for the test to take it.
        let request =
            |name| format!("touch {0:?}; while [ -e {0:?} ]; do sleep 0.02; done", plane.path(name));
        command
            .arg("--driver")
            .arg(driver)
            .env("RACKBOOT_BIN", Daemon::binary())
            .env("RACKBOOT_PLANE_BIN", Plane::binary())
            .env_remove("PLANE_SERVER")
            .env_remove("PLANE_SOCKET")
            .env("PLANE_DATA", plane.path("data"))
            .env("PLANE_KILL", request("kill"))
            .env("PLANE_START", request("start"));
        Self { command }
    }

    /// The suite bounds each of its own steps, so it always ends.
    pub fn run(mut self, plane: &mut Plane) -> Run {
        let mut process = Process::spawn(&mut self.command);
        loop {
            if let Some(status) = process.exit_status() {
                return Run { succeeded: status.success(), output: process.log() };
            }
            if plane.path("kill").exists() {
                plane.stop(Signal::SIGKILL);
                std::fs::remove_file(plane.path("kill")).unwrap();
            } else if plane.path("start").exists() {
                plane.launch();
                std::fs::remove_file(plane.path("start")).unwrap();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Run {
    /// The numbers of the rules that ended so.
    pub fn rules(&self, verdict: &str) -> Vec<u8> {
        let number = |line: &str| {
            let mut words = line.split_whitespace();
            let number = words.next()?.strip_prefix('P')?.parse().ok()?;
            (words.next()? == verdict).then_some(number)
        };
        self.output.lines().filter_map(number).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the suite said:\n{}", self.output)
    }
}
