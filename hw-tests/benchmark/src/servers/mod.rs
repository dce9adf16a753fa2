//! Starts a server on a link of its own, pinned and metered.

pub mod bare;
pub mod joined;
mod peers;
pub mod plane;
pub mod rackboot;

use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use rackboot_lab::{Daemon, Process, wait_until};
use tempfile::TempDir;

use self::plane::PlaneServer;
use crate::meter::Meter;
use crate::site::{Link, scratch_folder};
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    Rackboot,
    /// rackboot, with its nodes and profile from a plane
    Joined,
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
            Self::Joined => "rackboot, joined",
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
        !matches!(self, Self::Rackboot | Self::Joined | Self::Bare)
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
    plane: Option<PlaneServer>,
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
            if kind == Kind::Joined {
                server.plane = Some(joined::join_new_plane(daemon, &server.link.server));
            } else {
                rackboot::add_profile(daemon);
                rackboot::import_nodes(daemon);
            }
        }
        server.meter.wait_until_idle();
        server
    }

    /// rackboot starts empty, with a list of `nodes` to import.
    pub fn spawn(kind: Kind, workload: Workload, root: &Path, nodes: u32) -> Self {
        let (link, meter, folder) =
            (Link::new(), Meter::new(&format!("{kind:?}{}", workload.port())), scratch_folder());
        if workload.is_ipv6() {
            link.add_ipv6();
        }
        let wrapper = meter.wrapper();
        let mut command = link.server.command("env");
        let peer = peers::Peer { command: command.args(&wrapper), folder: folder.path(), root };
        let mut daemon = None;
        match kind {
            Kind::Dnsmasq => peer.dnsmasq(),
            Kind::Kea if workload.is_ipv6() => peer.kea6(workload),
            Kind::Kea => peer.kea(workload),
            Kind::TftpdHpa => peer.tftpd_hpa(),
            Kind::Nsd => peer.nsd(),
            Kind::Knot => peer.knot(),
            Kind::Nginx => peer.nginx(),
            Kind::Bare => _ = command.arg(std::env::current_exe().expect("our own path")).arg("--serve-bare"),
            Kind::Rackboot | Kind::Joined => {
                let daemon = daemon.insert(rackboot::prepare(&link.server, root, nodes));
                if workload.is_ipv6() {
                    rackboot::move_to_ipv6(daemon, nodes);
                }
                // Two daemons that ran one file would each be charged half of its code.
                let binary =
                    if kind == Kind::Joined { joined::copy_binary(daemon) } else { Daemon::binary() };
                command.arg(binary).arg("--config").arg(daemon.path("rackboot.toml")).arg("serve");
            }
        }
        Self { process: Process::spawn(&mut command), meter, daemon, link, plane: None, _folder: folder }
    }

    /// Waits until the server has done all that a load has caused.
    pub fn settle(&self) {
        if self.daemon.is_some() {
            std::thread::sleep(TIMELINE_DELAY);
        }
        if let Some((daemon, _)) = self.daemon.as_ref().zip(self.plane.as_ref()) {
            joined::await_sync(daemon);
        }
        self.meter.wait_until_idle();
    }
}
