//! A real PostgreSQL server on the loopback of a test host.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::{Host, Process, lab_file, service_port, stdout_of, wait_until};

/// PostgreSQL refuses root. The capability lets it read its own files below a private home folder.
const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups --securebits=+no_setuid_fixup \
    --inh-caps=+dac_read_search --ambient-caps=+dac_read_search --pdeathsig=KILL";

/// All shared memory is System V's, in a namespace of its own, so a killed server leaves none behind.
/// No test cuts the host's power, so none needs `fsync`.
const SETTINGS: [&str; 5] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "dynamic_shared_memory_type=sysv",
    "shared_buffers=16MB",
    "fsync=off",
];

/// A server with one empty database, which asks for a password.
pub struct Postgres {
    process: Mutex<Option<Process>>,
    host: Host,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    /// As `hw-tests/lib/services.sh` sets it.
    pub const PASSWORD: &str = "lab-password";

    pub fn start(host: &Host) -> Self {
        let folder = TempDir::with_prefix_in("rackboot-postgres-", "/var/tmp").expect("a folder");
        stdout_of(Command::new("cp").arg("-aT").arg(lab_file("postgresql/empty-cluster")).arg(folder.path()));
        let postgres = Self { process: Mutex::default(), host: host.clone(), port: service_port(), folder };
        postgres.launch(&[]);
        postgres
    }

    /// A file in the cluster's folder, from which settings such as `ssl_cert_file` start.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("postgres://rackboot:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    /// Starts the server again after [`Postgres::stop`], with further settings such as `ssl=on`.
    pub fn launch(&self, settings: &[&str]) {
        stdout_of(Command::new("chown").args(["-R", "nobody"]).arg(self.folder.path()));
        let mut command = self.host.command("unshare");
        command.arg("--ipc").args(AS_NOBODY.split_whitespace()).arg(lab_file("postgresql/bin/postgres"));
        command.arg("-D").arg(self.folder.path()).arg(format!("--port={}", self.port));
        command.args(SETTINGS.iter().chain(settings).map(|setting| format!("--{setting}")));
        let mut process = Process::spawn(&mut command);
        wait_until("PostgreSQL serves", || {
            assert!(process.exit_status().is_none(), "PostgreSQL ended at once");
            process.log().contains("ready to accept connections")
        });
        *self.process.lock().expect("the process") = Some(process);
    }

    /// A fast shutdown, which closes all connections.
    pub fn stop(&self) {
        self.process.lock().expect("the process").take().expect("PostgreSQL runs").stop(Signal::SIGINT);
    }

    /// Runs statements that must succeed, and returns their rows, with `|` between columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let mut psql = self.host.command(lab_file("postgresql/bin/psql"));
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command", statements]);
        stdout_of(psql.arg(self.url())).trim().into()
    }

    /// All tables and their rows, as SQL.
    pub fn dump(&self) -> String {
        stdout_of(self.host.command(lab_file("postgresql/bin/pg_dump")).arg(self.url()))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike SIGKILL, this ends the server's children before their folder is removed.
        if let Ok(Some(process)) = self.process.get_mut() {
            process.stop(Signal::SIGQUIT);
        }
    }
}
