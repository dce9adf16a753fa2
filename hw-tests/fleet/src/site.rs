//! The two hosts, the cable between them, and what the server is to serve.

use std::fmt::Write;
use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use rackboot_lab::{Daemon, Host};
use tempfile::TempDir;

use crate::usage::number_after;
use crate::{Machine, mac_text};

/// Random bytes, so that a block in the wrong place cannot pass for the right one.
pub struct BootFiles {
    pub(crate) loader: Vec<u8>,
    pub(crate) kernel: Vec<u8>,
    pub(crate) initrd: Vec<u8>,
}

impl BootFiles {
    /// That of Debian 12's snponly.efi.
    const LOADER_SIZE: usize = 173_792;

    pub fn new(kernel_size: usize, initrd_size: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let [loader, kernel, initrd] = [Self::LOADER_SIZE, kernel_size, initrd_size].map(|size| {
            let mut bytes = vec![0; size];
            random.fill(&mut bytes);
            bytes
        });
        Self { loader, kernel, initrd }
    }
}

pub struct Site {
    pub server_host: Host,
    pub fleet_host: Host,
    pub machines: Vec<Machine>,
    pub(crate) files: Arc<BootFiles>,
    folder: TempDir,
}

impl Site {
    /// The cable's name on both hosts.
    pub const INTERFACE: &str = "prov0";
    pub const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
    pub const DOMAIN: &str = "fleet.internal";

    pub fn new(machines: Vec<Machine>, files: BootFiles) -> Self {
        let (server_host, fleet_host) = (Host::new(), Host::new());
        require_room_for_neighbours(&server_host, machines.len());
        server_host.cable(Self::INTERFACE, &fleet_host, Self::INTERFACE);
        server_host.add_address(Self::INTERFACE, &format!("{}/15", Self::SERVER));

        let folder = TempDir::with_prefix("rackboot-fleet-").expect("a folder for boot files");
        // Some servers read it after they have dropped root.
        std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("the folder opens to all");
        for (name, bytes) in
            [("snponly.efi", &files.loader), ("kernel", &files.kernel), ("initrd", &files.initrd)]
        {
            std::fs::write(folder.path().join(name), bytes).expect("a boot file is written");
        }
        Self { server_host, fleet_host, machines, files: Arc::new(files), folder }
    }

    /// Holds `snponly.efi`, `kernel` and `initrd`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A line for each known machine, made from its name, hardware address and IP address.
    pub fn list_known(&self, line: impl Fn(&str, &str, Ipv4Addr) -> String) -> String {
        let mut list = String::new();
        for machine in &self.machines {
            if let Some(ip) = machine.reserved_ip() {
                let _ = writeln!(list, "{}", line(&machine.name(), &mac_text(machine.mac()), ip));
            }
        }
        list
    }

    /// Starts rackboot behind `wrapper`, with the known machines and one profile for them all.
    pub fn start_rackboot(&self, wrapper: &[&str]) -> Daemon {
        let config = format!(
            r#"
            dns_domain = "{}"
            loader_dir = {:?}
            [[network]]
            interface = "{}"
            subnet = "198.18.0.0/15"
            pool = "198.19.128.1-198.19.159.254"
            "#,
            Self::DOMAIN,
            self.folder(),
            Self::INTERFACE
        );
        let mut daemon = Daemon::prepare(&self.server_host, &config);
        daemon.launch_with(&mut daemon.serve_command(wrapper));
        let rows = self.list_known(|name, mac, ip| format!("{name},{mac},{ip}"));
        std::fs::write(daemon.path("nodes.csv"), format!("name,mac,ip\n{rows}")).expect("a list of nodes");
        daemon.cli("node import nodes.csv");
        let folder = self.folder().display();
        daemon.cli(&format!(
            "profile set storm --kernel {folder}/kernel --initrd {folder}/initrd \
             --cmdline host={{{{name}}}} --select all"
        ));
        daemon
    }
}

/// With its neighbour table full, the kernel drops replies, and the server would get the blame.
fn require_room_for_neighbours(host: &Host, machines: usize) {
    let table = host.run("ip ntable show name arp_cache");
    let limit = number_after(&table, "thresh3", 1);
    // All namespaces share the table, and tests run side by side.
    let needed = 4 * machines;
    assert!(
        limit >= needed,
        "the kernel keeps at most {limit} neighbours, too few for fleets of {machines} machines; \
         raise that with `sysctl net.ipv4.neigh.default.gc_thresh2={needed} \
         net.ipv4.neigh.default.gc_thresh3={needed}`"
    );
}
