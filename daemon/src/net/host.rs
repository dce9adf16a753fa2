//! Reading the host's interfaces, routes and loaders, and hearing when they change.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::Context;
use ipnet::IpNet;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::{self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType};
use rackboot_contract::model::Mac;
use rackboot_netboot::boot::{Loaders, PROBE_FILES};
use rackboot_netboot::config::Config;
use rackboot_netboot::site::{Host, Link, Site};
use tokio::io::unix::AsyncFd;

use super::socket::watch;

/// Fits a configuration to the host as it is now.
pub fn fit(config: Config) -> anyhow::Result<Site> {
    let host = survey(&config).context("cannot read the host's interfaces")?;
    Site::compile(config, host).map_err(anyhow::Error::msg)
}

fn survey(config: &Config) -> io::Result<Host> {
    let relayed = config
        .networks
        .iter()
        .filter(|network| network.interface.is_none())
        .filter_map(|network| network.subnet);
    Ok(Host {
        links: links()?,
        routes: relayed.filter_map(|subnet| Some((subnet, source_toward(subnet)?))).collect(),
        loaders: loaders(config),
        has_probe: PROBE_FILES.iter().all(|name| config.probe_dir.join(name).is_file()),
    })
}

pub fn loaders(config: &Config) -> Loaders {
    let entries = std::fs::read_dir(&config.extra_loader_dir).into_iter().flatten().flatten();
    Loaders::find(
        config,
        entries.filter_map(|entry| entry.file_name().into_string().ok()),
        std::path::Path::is_file,
    )
}

fn links() -> io::Result<Vec<Link>> {
    let mut links: Vec<Link> = Vec::new();
    for entry in getifaddrs()? {
        // An address may carry a label, such as eth0:1.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let position = links.iter().position(|link| link.name == name).unwrap_or_else(|| {
            let has_carrier = entry.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_LOWER_UP);
            let index = nix::net::if_::if_nametoindex(name).unwrap_or(0);
            links.push(Link { name: name.into(), index, has_carrier, ..Link::default() });
            links.len() - 1
        });
        let ip = |address: Option<socket::SockaddrStorage>| {
            let of_ipv4 = address?.as_sockaddr_in().map(|address| IpAddr::V4(address.ip()));
            of_ipv4.or(address?.as_sockaddr_in6().map(|address| address.ip().into()))
        };
        if let Some(hardware) = entry.address.as_ref().and_then(|address| address.as_link_addr()) {
            links[position].mac =
                hardware.addr().filter(|_| hardware.hatype() == libc::ARPHRD_ETHER).map(Mac);
        } else if let Some((address, mask)) = ip(entry.address).zip(ip(entry.netmask)) {
            links[position].addresses.extend(IpNet::with_netmask(address, mask));
        }
    }
    // The kernel has no primary IPv6 address, and lists the newest first.
    let rank = |address: &IpNet| match address.addr() {
        IpAddr::V4(address) => (address.is_link_local(), None),
        IpAddr::V6(address) => (address.is_unicast_link_local(), Some(address)),
    };
    links.iter_mut().for_each(|link| link.addresses.sort_by_key(rank));
    Ok(links)
}

/// Connecting a UDP socket only looks up the route; nothing is sent.
fn source_toward(subnet: IpNet) -> Option<IpAddr> {
    let any = if subnet.addr().is_ipv4() {
        IpAddr::from(Ipv4Addr::UNSPECIFIED)
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((subnet.hosts().next()?, rackboot_netboot::dhcp::v4::CLIENT_PORT)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// The kernel's limit on its table of neighbours. It cannot be read inside a network namespace.
pub fn neighbour_limit(version: &str) -> Option<usize> {
    std::fs::read_to_string(format!("/proc/sys/net/{version}/neigh/default/gc_thresh3"))
        .ok()?
        .trim()
        .parse()
        .ok()
}

pub struct Watcher(AsyncFd<OwnedFd>);

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let netlink =
            socket::socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)?;
        let groups = libc::RTMGRP_LINK
            | libc::RTMGRP_IPV4_IFADDR
            | libc::RTMGRP_IPV4_ROUTE
            | libc::RTMGRP_IPV6_IFADDR
            | libc::RTMGRP_IPV6_ROUTE;
        socket::bind(netlink.as_raw_fd(), &NetlinkAddr::new(0, groups as u32))?;
        watch(netlink).map(Self)
    }

    /// Returns when a link, address or route has changed. What changed is not read: the caller surveys anew.
    pub async fn changed(&self) {
        let Ok(mut readiness) = self.0.readable().await else { return std::future::pending().await };
        while socket::recv(self.0.as_raw_fd(), &mut [0; 64], MsgFlags::empty())
            != Err(nix::errno::Errno::EAGAIN)
        {}
        readiness.clear_ready();
    }
}
