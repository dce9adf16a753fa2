//! Which sockets the site calls for, and keeping exactly those open.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use nix::sys::socket::{setsockopt, sockopt};
use rackboot_netboot::dhcp::{Door, v4, v6};
use rackboot_netboot::site::{Network, Site};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};
use tokio::task::JoinHandle;

use super::socket::bind_to_link;
use super::{advertising, dhcp, dns, http, tftp};
use crate::serve::{Lanes, Shared, metrics};

/// Room for a whole rack's requests at once. The kernel caps it at `net.core.rmem_max` and `wmem_max`.
const SOCKET_BUFFER: usize = 8 << 20;
const BACKLOG: i32 = 8192;

/// Unicast services bind single addresses, so they sit beside a resolver or web server on the host's others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Listener {
    /// On these links, or on one if its name is given. A relay's packets can arrive anywhere.
    Dhcp(Door, Option<String>, Vec<u32>),
    DhcpFrames(u32, String),
    Advertising(u32, String),
    Arp(u32, String),
    DnsUdp(SocketAddr),
    DnsTcp(SocketAddr),
    Tftp(SocketAddr),
    Http(SocketAddr),
    Metrics(SocketAddr),
}

fn wanted_by(site: &Site) -> Vec<Listener> {
    let links = |is_wanted: &dyn Fn(&Network) -> bool| {
        let links = site
            .networks
            .iter()
            .filter(|network| is_wanted(network))
            .filter_map(|network| network.link.as_ref());
        links.map(|link| (link.index, link.name.clone())).collect::<BTreeMap<_, _>>()
    };
    let mut wanted = Vec::new();
    for door in [Door::V4, Door::Pxe, Door::V6] {
        let fits = |is_ipv4: bool, proxy: bool| is_ipv4 == (door != Door::V6) && (proxy || door != Door::Pxe);
        let own = links(&|network| fits(network.is_ipv4(), network.subnet.proxy));
        match site.config.networks.iter().any(|one| one.interface.is_none() && fits(one.is_ipv4(), one.proxy))
        {
            true => wanted.push(Listener::Dhcp(
                door,
                None,
                own.into_keys().filter(|_| door == Door::V6).collect(),
            )),
            false => wanted
                .extend(own.into_iter().map(|(index, name)| Listener::Dhcp(door, Some(name), vec![index]))),
        }
    }
    let is_ethernet = |network: &Network| network.link.as_ref().is_some_and(|link| link.mac.is_some());
    let mut add = |listener: fn(u32, String) -> Listener, is_wanted: &dyn Fn(&Network) -> bool| {
        wanted.extend(links(is_wanted).into_iter().map(|(index, name)| listener(index, name)));
    };
    add(Listener::Arp, &|network| is_ethernet(network) && network.is_ipv4());
    add(Listener::DhcpFrames, &|network| is_ethernet(network) && !network.is_ipv4());
    add(Listener::Advertising, &|network| network.advertises);
    for address in site.service_addresses() {
        let at = |port| SocketAddr::new(address, port);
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
            Listener::Dhcp(door, ref name, ref links) => {
                let any = if door == Door::V6 {
                    IpAddr::from(Ipv6Addr::UNSPECIFIED)
                } else {
                    Ipv4Addr::UNSPECIFIED.into()
                };
                let socket = udp((any, port_of(door)).into(), name.as_deref())?;
                if door == Door::V6 {
                    setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
                    for group in v6::GROUPS {
                        links.iter().try_for_each(|&link| socket.join_multicast_v6(&group, link))?;
                    }
                } else {
                    socket.set_broadcast(true)?;
                    setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
                }
                lanes.answers.spawn(dhcp::serve(
                    shared,
                    door,
                    None,
                    socket,
                    buffered(Domain::PACKET, Type::RAW)?,
                ))
            }
            Listener::DhcpFrames(link, _) => {
                let socket = buffered(Domain::PACKET, Type::RAW)?;
                socket.attach_filter(&dhcpv6_filter(link))?;
                bind_to_link(&socket, link, libc::ETH_P_IPV6 as u16)?;
                let raw = socket.try_clone()?;
                lanes.answers.spawn(dhcp::serve(shared, Door::V6Frames, Some(link), socket, raw))
            }
            Listener::Advertising(link, ref name) => {
                let socket = Socket::new(Domain::IPV6, Type::RAW.nonblocking(), Some(Protocol::ICMPV6))?;
                socket.bind_device(Some(name.as_bytes()))?;
                socket.join_multicast_v6(&v6::ALL_ROUTERS, link)?;
                // Nodes take an advertisement only with this, and we must not take our own.
                socket.set_multicast_hops_v6(255)?;
                socket.set_multicast_loop_v6(false)?;
                lanes.control.spawn(advertising::serve(shared, socket, link))
            }
            Listener::Arp(link, _) => {
                let socket = buffered(Domain::PACKET, Type::RAW)?;
                bind_to_link(&socket, link, libc::ETH_P_ARP as u16)?;
                lanes.answers.spawn(dhcp::watch_arp(shared, socket, link))
            }
            Listener::DnsUdp(address) => {
                lanes.answers.spawn(dns::serve_udp(shared, udp(address, None)?, address.ip()))
            }
            Listener::DnsTcp(address) => {
                lanes.control.spawn(dns::serve_tcp(shared, tcp(address)?, address.ip()))
            }
            Listener::Tftp(address) => {
                lanes.tftp.spawn(tftp::serve(shared, udp(address, None)?, address.ip()))
            }
            Listener::Http(address) => lanes.http.spawn(http::serve(shared, tcp(address)?)),
            Listener::Metrics(address) => lanes.control.spawn(metrics::serve(shared, tcp(address)?.into())),
        })
    }
}

fn port_of(door: Door) -> u16 {
    match door {
        Door::V4 => v4::SERVER_PORT,
        Door::Pxe => v4::PXE_PORT,
        Door::V6 | Door::V6Frames => v6::SERVER_PORT,
    }
}

/// Lets through only multicasts to our port on this very link. Those of its VLANs would show up too.
fn dhcpv6_filter(link: u32) -> Vec<SockFilter> {
    use libc::{BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SKF_AD_OFF};
    let checks = [
        (BPF_B, 14 + 6, libc::IPPROTO_UDP as u32),
        (BPF_H, 14 + 40 + 2, v6::SERVER_PORT.into()),
        (BPF_W, SKF_AD_OFF + libc::SKF_AD_PKTTYPE, libc::PACKET_MULTICAST.into()),
        (BPF_W, SKF_AD_OFF + libc::SKF_AD_IFINDEX, link),
    ];
    let step = |code: u32, skip_if_true, value| SockFilter::new(code as u16, skip_if_true, 0, value);
    let steps = checks.into_iter().flat_map(|(size, at, wanted)| {
        [step(BPF_LD | size | BPF_ABS, 0, at as u32), step(BPF_JMP | BPF_JEQ, 1, wanted), step(BPF_RET, 0, 0)]
    });
    steps.chain([step(BPF_RET, 0, u32::MAX)]).collect()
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

fn udp(address: SocketAddr, link: Option<&str>) -> io::Result<Socket> {
    let socket = buffered(Domain::for_address(address), Type::DGRAM)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
        // A new address cannot be bound until the kernel has found it to be unique.
        socket.set_freebind_v6(true)?;
    }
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
            Self::Dhcp(door, ..) => ("u", port_of(*door), ""),
            Self::Arp(..) | Self::DhcpFrames(..) | Self::Advertising(..) => ("u", v4::SERVER_PORT, ""),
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
            Self::Dhcp(door, Some(name), _) => write!(f, "DHCP on {name}, port {}", port_of(*door)),
            Self::Dhcp(door, None, _) => write!(f, "DHCP on port {}", port_of(*door)),
            Self::DhcpFrames(_, name) => write!(f, "DHCPv6 on {name}"),
            Self::Advertising(_, name) => write!(f, "router advertisements on {name}"),
            Self::Arp(_, name) => write!(f, "ARP on {name}"),
            Self::DnsUdp(address) | Self::DnsTcp(address) => write!(f, "DNS on {address}"),
            Self::Tftp(address) => write!(f, "TFTP on {address}"),
            Self::Http(address) => write!(f, "HTTP on {address}"),
            Self::Metrics(address) => write!(f, "metrics on {address}"),
        }
    }
}

/// Accepts the next connection. While `slots` are full, clients wait in the backlog and get no error.
pub(super) async fn accept(
    listener: &tokio::net::TcpListener,
    slots: &super::Slots,
) -> (tokio::net::TcpStream, IpAddr) {
    loop {
        if !slots.is_full()
            && let Ok((stream, client)) = listener.accept().await
        {
            return (stream, client.ip());
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
}
