//! The real `rackboot-plane` binary on a test host.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use nix::sys::signal::Signal;

use crate::server::Kind;
use crate::{Host, Postgres, S3, Server, debug_build, service_port, stdout_of};

/// Where a plane keeps its state and its boot files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// SQLite and a folder.
    Embedded,
    /// PostgreSQL and S3, on the loopback of the plane's host. They end with its last replica.
    Services,
}

struct Services {
    postgres: Postgres,
    s3: S3,
}

/// A plane with a folder of its own, which holds `data/` and `data/api.sock`.
pub struct Plane {
    /// Further arguments of `serve`, such as `--url`.
    pub arguments: Vec<String>,
    server: Server,
    listen: String,
    services: Option<Arc<Services>>,
}

impl Plane {
    /// `RACKBOOT_PLANE_BIN`, or else the debug build.
    pub fn binary() -> PathBuf {
        std::env::var_os("RACKBOOT_PLANE_BIN").map_or_else(|| debug_build("rackboot-plane"), PathBuf::from)
    }

    /// Starts the storage, but not yet the plane. `listen` is such as `198.51.100.1:8443`.
    pub fn prepare(host: &Host, listen: &str, storage: Storage) -> Self {
        let services = (storage == Storage::Services).then(|| {
            let s3 = S3::start(host, &format!("127.0.0.1:{}", service_port()));
            Arc::new(Services { postgres: Postgres::start(host), s3 })
        });
        Self::with_services(host, listen, services)
    }

    pub fn start(host: &Host, listen: &str, storage: Storage) -> Self {
        let mut plane = Self::prepare(host, listen, storage);
        plane.launch();
        plane
    }

    /// Prepares another plane on the same host, database and bucket. It has no `arguments` yet.
    pub fn replica(&self, listen: &str) -> Self {
        assert!(self.services.is_some(), "replicas need Storage::Services");
        Self::with_services(self.host(), listen, self.services.clone())
    }

    fn with_services(host: &Host, listen: &str, services: Option<Arc<Services>>) -> Self {
        Self {
            arguments: Vec::new(),
            server: Server::new(host, Kind::Plane),
            listen: listen.into(),
            services,
        }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.listen)
    }

    pub fn postgres(&self) -> &Postgres {
        &self.services.as_ref().expect("the plane has Storage::Services").postgres
    }

    pub fn s3(&self) -> &S3 {
        &self.services.as_ref().expect("the plane has Storage::Services").s3
    }

    /// `rackboot-plane SUBCOMMAND` with `--data`, and with the database and the bucket in its environment.
    pub fn command(&self, subcommand: &str) -> Command {
        self.wrapped_command(&[], subcommand)
    }

    fn wrapped_command(&self, wrapper: &[&str], subcommand: &str) -> Command {
        let mut command = self.host().command("env");
        command.args(wrapper).arg(Self::binary()).args([subcommand, "--data"]).arg(self.path("data"));
        // Those of whoever runs the tests are for another plane.
        command.env_remove("RACKBOOT_DATABASE").env_remove("RACKBOOT_BUCKET").env_remove("AWS_SESSION_TOKEN");
        if let Some(services) = &self.services {
            command
                .env("RACKBOOT_DATABASE", services.postgres.url())
                .env("RACKBOOT_BUCKET", format!("s3://{}/plane", S3::BUCKET))
                .envs(services.s3.environment());
        }
        command
    }

    /// `rackboot-plane serve`, behind a wrapper such as `taskset -c 0` if one is given.
    pub fn serve_command(&self, wrapper: &[&str]) -> Command {
        let mut command = self.wrapped_command(wrapper, "serve");
        command.args(["--listen", &self.listen]).args(&self.arguments);
        command
    }

    /// Starts the plane and waits until it serves.
    pub fn launch(&mut self) {
        self.launch_with(&mut self.serve_command(&[]));
    }

    pub fn launch_with(&mut self, command: &mut Command) {
        self.server.launch_with(command);
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.server.stop(signal)
    }

    #[track_caller]
    pub fn backup(&self, file: &Path) {
        stdout_of(self.command("backup").arg(file));
    }

    /// Replaces all that the plane has. It must be stopped.
    #[track_caller]
    pub fn restore(&self, file: &Path) {
        stdout_of(self.command("restore").arg("--replace").arg(file));
    }
}

impl Deref for Plane {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
