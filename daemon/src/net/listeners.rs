//! Which sockets the site calls for, and keeping exactly those open.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use nix::sys::socket::{setsockopt, sockopt};
use rackboot_netboot::site::Site;
use socket2::{Domain, Socket, Type};
use tokio::task::JoinHandle;

use super::{batch, dhcp, dns, http, tftp};
use crate::serve::{Lanes, Shared, metrics};

/// Room for a whole rack's requests at once. The kernel caps it at `net.core.rmem_max` and `wmem_max`.
const SOCKET_BUFFER: usize = 8 << 20;
const BACKLOG: i32 = 8192;

/// Unicast services bind single addresses, so they sit beside a resolver or web server on the host's others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Listener {
    /// On one link, by index and name; or on all, since a relay's packets can arrive anywhere.
    Dhcp(Option<(u32, String)>),
    Arp(u32, String),
    DnsUdp(SocketAddrV4),
    DnsTcp(SocketAddrV4),
    Tftp(SocketAddrV4),
    Http(SocketAddrV4),
    Metrics(SocketAddr),
}

fn wanted_by(site: &Site) -> Vec<Listener> {
    let mut wanted: Vec<Listener> =
        match site.config.networks.iter().any(|network| network.interface.is_none()) {
            true => vec![Listener::Dhcp(None)],
            false => {
                let links = site.networks.iter().filter_map(|network| network.link.as_ref());
                links.map(|link| Listener::Dhcp(Some((link.index, link.name.clone())))).collect()
            }
        };
    let ethernets =
        site.networks.iter().filter_map(|network| network.link.as_ref().filter(|link| link.mac.is_some()));
    wanted.extend(ethernets.map(|link| Listener::Arp(link.index, link.name.clone())));
    for address in site.service_addresses() {
        let at = |port| SocketAddrV4::new(address, port);
        let (dns, tftp) = (at(rackboot_netboot::dns::PORT), at(rackboot_netboot::tftp::PORT));
        wanted.extend([
            Listener::DnsUdp(dns),
            Listener::DnsTcp(dns),
            Listener::Tftp(tftp),
            Listener::Http(at(site.config.http_port)),
        ]);
    }
    wanted.extend(site.config.metrics_listen.map(Listener::Metrics));
    wanted
}

pub struct Listeners {
    shared: Arc<Shared>,
    lanes: Lanes,
    running: BTreeMap<Listener, JoinHandle<io::Result<()>>>,
}

impl Listeners {
    pub fn new(shared: Arc<Shared>, lanes: Lanes) -> Self {
        Self { shared, lanes, running: BTreeMap::new() }
    }

    /// Opens all that it can, and returns the first failure. Transfers outlive the listener that began them.
    pub async fn fit_to(&mut self, site: &Site) -> Result<()> {
        let wanted = wanted_by(site);
        for (_, task) in
            self.running.extract_if(.., |listener, task| !wanted.contains(listener) || task.is_finished())
        {
            task.abort();
            let _ = task.await;
        }
        let mut outcome = Ok(());
        for listener in wanted {
            if !self.running.contains_key(&listener) {
                match self.start(&listener) {
                    Ok(task) => drop(self.running.insert(listener, task)),
                    Err(error) => outcome = outcome.and(Err(listener.explain(&error))),
                }
            }
        }
        outcome
    }

    fn start(&self, listener: &Listener) -> io::Result<JoinHandle<io::Result<()>>> {
        let (shared, lanes) = (self.shared.clone(), &self.lanes);
        Ok(match *listener {
            Listener::Dhcp(ref link) => {
                let any = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, rackboot_netboot::dhcp::SERVER_PORT);
                let socket = udp(any, link.as_ref().map(|(_, name)| name.as_str()))?;
                socket.set_broadcast(true)?;
                setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
                lanes.answers.spawn(dhcp::serve(shared, socket, buffered(Domain::PACKET, Type::RAW)?))
            }
            Listener::Arp(link, _) => {
                let socket = buffered(Domain::PACKET, Type::RAW)?;
                batch::bind_to_link(&socket, link, libc::ETH_P_ARP as u16)?;
                lanes.answers.spawn(dhcp::watch_arp(shared, socket, link))
            }
            Listener::DnsUdp(address) => {
                lanes.answers.spawn(dns::serve_udp(shared, udp(address, None)?, *address.ip()))
            }
            Listener::DnsTcp(address) => {
                lanes.control.spawn(dns::serve_tcp(shared, tcp(address.into())?, *address.ip()))
            }
            Listener::Tftp(address) => {
                lanes.tftp.spawn(tftp::serve(shared, udp(address, None)?, *address.ip()))
            }
            Listener::Http(address) => lanes.http.spawn(http::serve(shared, tcp(address.into())?)),
            Listener::Metrics(address) => lanes.control.spawn(metrics::serve(shared, tcp(address)?.into())),
        })
    }
}

fn buffered(domain: Domain, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(domain, kind.nonblocking(), None)?;
    // Root may exceed the host's limits; the packaged unit may not, and raises them with a sysctl file.
    setsockopt(&socket, sockopt::RcvBufForce, &SOCKET_BUFFER)
        .or_else(|_| socket.set_recv_buffer_size(SOCKET_BUFFER))?;
    setsockopt(&socket, sockopt::SndBufForce, &SOCKET_BUFFER)
        .or_else(|_| socket.set_send_buffer_size(SOCKET_BUFFER))?;
    Ok(socket)
}

fn udp(address: SocketAddrV4, link: Option<&str>) -> io::Result<Socket> {
    let socket = buffered(Domain::IPV4, Type::DGRAM)?;
    if let Some(name) = link {
        socket.bind_device(Some(name.as_bytes()))?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

fn tcp(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    // A restart must not wait for the last run's connections to time out.
    socket.set_reuse_address(true)?;
    // The metrics address may be on an uplink that is not there yet.
    setsockopt(&socket, sockopt::IpFreebind, &true)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

impl Listener {
    fn explain(&self, error: &io::Error) -> anyhow::Error {
        let (flags, port, instead) = match self {
            Self::Dhcp(_) | Self::Arp(..) => ("u", rackboot_netboot::dhcp::SERVER_PORT, ""),
            Self::DnsUdp(address) | Self::Tftp(address) => ("u", address.port(), ""),
            Self::DnsTcp(address) => ("t", address.port(), ""),
            Self::Http(address) => ("t", address.port(), ", or set http_port"),
            Self::Metrics(address) => ("t", address.port(), ", or change metrics_listen"),
        };
        match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "cannot serve {self}: the port is in use. `ss -{flags}lpn sport = :{port}` names the program; \
                 stop it or keep it to other interfaces{instead}"
            ),
            ErrorKind::PermissionDenied => anyhow!(
                "cannot serve {self}: permission denied. Run rackboot as root, or with the capabilities \
                 CAP_NET_BIND_SERVICE and CAP_NET_RAW, as rackboot.service does"
            ),
            _ => anyhow!("cannot serve {self}: {error}"),
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dhcp(Some((_, name))) => write!(f, "DHCP on {name}, port 67"),
            Self::Dhcp(None) => f.write_str("DHCP on port 67"),
            Self::Arp(_, name) => write!(f, "ARP on {name}"),
            Self::DnsUdp(address) | Self::DnsTcp(address) => write!(f, "DNS on {address}"),
            Self::Tftp(address) => write!(f, "TFTP on {address}"),
            Self::Http(address) => write!(f, "HTTP on {address}"),
            Self::Metrics(address) => write!(f, "metrics on {address}"),
        }
    }
}

/// Accepts the next IPv4 connection. While `slots` are full, clients wait in the backlog and get no error.
pub(super) async fn accept(
    listener: &tokio::net::TcpListener,
    slots: &super::Slots,
) -> (tokio::net::TcpStream, Ipv4Addr) {
    loop {
        if !slots.is_full()
            && let Ok((stream, SocketAddr::V4(client))) = listener.accept().await
        {
            return (stream, *client.ip());
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}
