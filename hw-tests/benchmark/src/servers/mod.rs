//! Starts a server on a link of its own, pinned and metered.

pub mod bare;
mod peers;
pub mod rackboot;

use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use rackboot_lab::{Daemon, Process, wait_until};
use tempfile::TempDir;

use crate::meter::Meter;
use crate::site::{Link, scratch_folder};
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    Rackboot,
    Dnsmasq,
    Kea,
    TftpdHpa,
    Nsd,
    Knot,
    Nginx,
    Bare,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rackboot => "rackboot",
            Self::Dnsmasq => "dnsmasq",
            Self::Kea => "Kea",
            Self::TftpdHpa => "tftpd-hpa",
            Self::Nsd => "NSD",
            Self::Knot => "Knot",
            Self::Nginx => "nginx",
            Self::Bare => "bare loop",
        }
    }

    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Rackboot | Self::Bare)
    }
}

/// rackboot writes timelines up to a second after it has answered, and that work belongs to the load too.
const TIMELINE_DELAY: Duration = Duration::from_millis(1500);

/// The fields are dropped in this order: the processes go before their folders.
pub struct Server {
    pub process: Process,
    pub meter: Meter,
    pub daemon: Option<Daemon>,
    pub link: Link,
    _folder: TempDir,
}

impl Server {
    /// Starts a server that knows the usual nodes, and waits until it is ready for `workload`.
    pub fn start(kind: Kind, workload: Workload, root: &Path) -> Self {
        let mut server = Self::spawn(kind, workload, root, crate::site::KNOWN_NODES);
        wait_until("the server listens", || {
            assert!(server.process.exit_status().is_none(), "{} ended at once", kind.name());
            !server.link.server.run(&format!("ss -Hlnut sport = :{}", workload.port())).is_empty()
        });
        if let Some(daemon) = &server.daemon {
            rackboot::await_admin_socket(daemon);
            rackboot::add_profile(daemon);
            rackboot::import_nodes(daemon);
        }
        server.meter.wait_until_idle();
        server
    }

    /// rackboot starts empty, with a list of `nodes` to import.
    pub fn spawn(kind: Kind, workload: Workload, root: &Path, nodes: u32) -> Self {
        let (link, meter, folder) = (Link::new(), Meter::new(&format!("{kind:?}")), scratch_folder());
        let wrapper = meter.wrapper();
        let mut command = link.server.command("env");
        let peer = peers::Peer { command: command.args(&wrapper), folder: folder.path(), root };
        let mut daemon = None;
        match kind {
            Kind::Dnsmasq => peer.dnsmasq(),
            Kind::Kea => peer.kea(workload),
            Kind::TftpdHpa => peer.tftpd_hpa(),
            Kind::Nsd => peer.nsd(),
            Kind::Knot => peer.knot(),
            Kind::Nginx => peer.nginx(),
            Kind::Bare => _ = command.arg(std::env::current_exe().expect("our own path")).arg("--serve-bare"),
            Kind::Rackboot => {
                let daemon = daemon.insert(rackboot::prepare(&link.server, root, nodes));
                command = daemon.serve_command(&wrapper.each_ref().map(String::as_str));
            }
        }
        Self { process: Process::spawn(&mut command), meter, daemon, link, _folder: folder }
    }

    /// Waits until the server has done all that a load has caused.
    pub fn settle(&self) {
        if self.daemon.is_some() {
            std::thread::sleep(TIMELINE_DELAY);
        }
        self.meter.wait_until_idle();
    }
}
