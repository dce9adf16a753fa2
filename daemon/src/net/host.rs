//! Reading the host's interfaces, routes and loaders, and hearing when they change.

use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::Context;
use ipnet::Ipv4Net;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::{self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType};
use rackboot_contract::model::Mac;
use rackboot_netboot::boot::{Loaders, PROBE_FILES};
use rackboot_netboot::config::Config;
use rackboot_netboot::site::{Host, Link, Site};
use tokio::io::unix::AsyncFd;

use super::batch::watch;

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
        loaders: Loaders::find(|name| config.loader_dir.join(name).is_file()),
        has_probe: PROBE_FILES.iter().all(|name| config.probe_dir.join(name).is_file()),
    })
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
        let ipv4 =
            |address: Option<socket::SockaddrStorage>| address?.as_sockaddr_in().map(|address| address.ip());
        if let Some(hardware) = entry.address.as_ref().and_then(|address| address.as_link_addr()) {
            links[position].mac =
                hardware.addr().filter(|_| hardware.hatype() == libc::ARPHRD_ETHER).map(Mac);
        } else if let Some((address, mask)) = ipv4(entry.address).zip(ipv4(entry.netmask)) {
            links[position].addresses.extend(Ipv4Net::with_netmask(address, mask));
        }
    }
    links.iter_mut().for_each(|link| link.addresses.sort_by_key(|address| address.addr().is_link_local()));
    Ok(links)
}

/// Connecting a UDP socket only looks up the route; nothing is sent.
fn source_toward(subnet: Ipv4Net) -> Option<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect((subnet.hosts().next()?, rackboot_netboot::dhcp::CLIENT_PORT)).ok()?;
    match socket.local_addr().ok()?.ip() {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    }
}

/// The kernel's limit on its table of neighbours. It cannot be read inside a network namespace.
pub fn neighbour_limit() -> Option<usize> {
    std::fs::read_to_string("/proc/sys/net/ipv4/neigh/default/gc_thresh3").ok()?.trim().parse().ok()
}

pub struct Watcher(AsyncFd<OwnedFd>);

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let netlink =
            socket::socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)?;
        let groups = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV4_ROUTE;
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
