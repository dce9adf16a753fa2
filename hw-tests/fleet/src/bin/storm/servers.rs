//! The servers that are compared, each pinned to one core.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{setsockopt, sockopt};
use rackboot_fleet::{Site, Usage};
use rackboot_lab::{Daemon, Process, lab_file, wait_until};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Rackboot,
    /// dnsmasq and nginx
    Peers,
}

pub enum Server {
    Rackboot(Daemon),
    Peers([Process; 2]),
}

impl Server {
    /// Each also serves the kernel to anyone, at `/files/kernel`.
    pub fn start(kind: Kind, site: &Site, core: usize, has_loss: bool) -> Self {
        let core = core.to_string();
        match kind {
            Kind::Rackboot => {
                let daemon = site.start_rackboot(&["taskset", "-c", &core]);
                std::fs::copy(site.folder().join("kernel"), daemon.path("files/kernel")).expect("a copy");
                Self::Rackboot(daemon)
            }
            Kind::Peers => {
                let pinned = || {
                    let mut command = site.server_host.command("taskset");
                    command.args(["-c", &core]);
                    command
                };
                let dnsmasq = Process::spawn(pinned().args(["dnsmasq", "-C", &configure_dnsmasq(site)]));
                let nginx = Process::spawn(pinned().arg(lab_file("nginx/usr/sbin/nginx")).args([
                    "-e",
                    "stderr",
                    "-c",
                    &configure_nginx(site),
                ]));
                wait_until("the peers listen", || {
                    let sockets = site.server_host.run("ss -Hlnut");
                    [":53 ", ":67 ", ":69 ", ":80 "].iter().all(|port| sockets.contains(port))
                });
                // Loss keeps many transfers open, which slows dnsmasq so much that a deep queue goes stale.
                enlarge_receive_buffers(&dnsmasq, if has_loss { 1 << 20 } else { 8 << 20 });
                Self::Peers([dnsmasq, nginx])
            }
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Rackboot(_) => "rackboot",
            Self::Peers(_) => "dnsmasq + nginx",
        }
    }

    /// The sum of one figure over the server's processes.
    pub fn total<T: std::iter::Sum>(&self, figure: impl Fn(&Usage) -> T) -> T {
        let processes = match self {
            Self::Rackboot(daemon) => std::slice::from_ref(daemon.process()),
            Self::Peers(processes) => processes,
        };
        processes.iter().map(|process| figure(&Usage::of(process))).sum()
    }
}

fn write_settings(site: &Site, name: &str, text: &str) -> String {
    let path = site.folder().join(name);
    std::fs::write(&path, text).expect("the settings are written");
    path.display().to_string()
}

/// Leases stay in memory, and names come from a hosts file: names in leases would have it rebuild its DNS
/// cache for each ACK. Option 175.176 spares iPXE its wait for a proxy.
fn configure_dnsmasq(site: &Site) -> String {
    let (server, domain, folder) = (Site::SERVER, Site::DOMAIN, site.folder().display());
    let names =
        write_settings(site, "names", &site.list_known(|name, _, ip| format!("{ip} {name}.{domain}")));
    let reservations = site.list_known(|_, mac, ip| format!("dhcp-host={mac},{ip}"));
    let settings = format!(
        "keep-in-foreground\nuser=root\ngroup=root\npid-file=\nlog-facility=/dev/null\nquiet-dhcp\nquiet-tftp
        no-resolv\nno-hosts\nno-poll\naddn-hosts={names}
        dhcp-range={server},static\ndhcp-lease-max=65536\ndhcp-authoritative\nno-ping\nleasefile-ro
        dhcp-ignore-clid\ndhcp-ignore-names\ndhcp-userclass=set:ipxe,iPXE\ndhcp-option=encap:175,176,1b
        dhcp-boot=tag:!ipxe,snponly.efi\ndhcp-boot=tag:ipxe,http://{server}/boot.ipxe
        enable-tftp\ntftp-root={folder}\ntftp-max=65535
        {reservations}"
    );
    write_settings(site, "dnsmasq.conf", &settings)
}

/// One process, which also renders each node's script from a table in memory.
fn configure_nginx(site: &Site) -> String {
    let (server, folder) = (Site::SERVER, site.folder().display());
    let names = site.list_known(|name, _, ip| format!("{ip} {name};"));
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {folder};"));
    let script = format!(
        "#!ipxe\n\
         kernel --timeout=30000 --name kernel http://{server}/files/kernel initrd=initrd0 host=$name || goto retry\n\
         initrd --timeout=30000 --name initrd0 http://{server}/files/initrd || goto retry\n"
    );
    let settings = format!(
        "daemon off; master_process off; pid {folder}/nginx.pid;
        events {{ worker_connections {}; multi_accept on; }}
        http {{
            access_log off; sendfile on; tcp_nopush on; open_file_cache max=16; {}
            geo $name {{ {names} }}
            server {{
                listen {server}:80 backlog=4096;
                location /files/ {{ alias {folder}/; }}
                location = /boot.ipxe {{ return 200 '{script}'; }}
            }}
        }}",
        site.machines.len() + 2 * crate::downloads::CLIENTS,
        scratch.concat(),
    );
    write_settings(site, "nginx.conf", &settings)
}

/// dnsmasq has no setting for this. An operator would raise `net.core.rmem_default`, for the whole host.
#[allow(unsafe_code, reason = "nix has no pidfd calls")]
fn enlarge_receive_buffers(process: &Process, bytes: usize) {
    let descriptor_from = |call, first: libc::c_long, second: libc::c_long| {
        // SAFETY: both calls take only integers, and return a new descriptor or -1.
        unsafe {
            Errno::result(libc::syscall(call, first, second, 0)).map(|new| OwnedFd::from_raw_fd(new as i32))
        }
    };
    let handle = descriptor_from(libc::SYS_pidfd_open, process.id().into(), 0).expect("a process handle");
    let enlarge = |number| {
        let copy = descriptor_from(libc::SYS_pidfd_getfd, handle.as_raw_fd().into(), number)?;
        setsockopt(&copy, sockopt::RcvBufForce, &bytes)
    };
    // Its sockets are among its first descriptors; the others refuse the option.
    assert!(
        (0..32).filter_map(|number| enlarge(number).ok()).count() >= 3,
        "dnsmasq's sockets are out of reach"
    );
}
