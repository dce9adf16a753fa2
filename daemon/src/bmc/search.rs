//! Looking for BMCs when an operator asks. No password is involved.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use ipnet::Ipv4Net;
use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_contract::addressing::ipv4;
use rackboot_contract::hardware::Sighting;
use rackboot_contract::model::Mac;
use reqwest::Url;
use socket2::SockRef;
use tokio::net::UdpSocket;

use super::contact::{Greeting, HTTPS_PORT, greet};
use crate::serve::Shared;

const SSDP_GROUP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 255, 255, 250), 1900);
const REDFISH_SERVICE: &str = "urn:dmtf-org:service:redfish-rest:1";
const SSDP_WAIT: Duration = Duration::from_millis(2500);
/// Each address that is asked takes a place in the kernel's table of neighbours.
const LARGEST_SCAN: u8 = 20;
const MAX_ANNOUNCED: usize = 4096;
const ASKED_AT_ONCE: usize = 256;
const PATIENCE: Duration = Duration::from_secs(3);

/// Anyone can answer, so a reply counts only for its own sender.
fn announced(reply: &[u8], sender: Ipv4Addr) -> Option<SocketAddrV4> {
    let header = |wanted: &str| {
        let mut pairs = str::from_utf8(reply).ok()?.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    let root = Url::parse(
        header("AL").filter(|_| header("ST").is_some_and(|service| service.starts_with(REDFISH_SERVICE)))?,
    )
    .ok()?;
    let is_own = root.scheme() == "https" && root.host() == Some(url::Host::Ipv4(sender));
    is_own.then(|| SocketAddrV4::new(sender, root.port().unwrap_or(HTTPS_PORT)))
}

async fn call_on_link(own: Ipv4Addr) -> io::Result<BTreeSet<SocketAddrV4>> {
    let socket = UdpSocket::bind((own, 0)).await?;
    SockRef::from(&socket).set_multicast_if_v4(&own)?;
    let search = format!(
        "M-SEARCH * HTTP/1.1\r\nHOST: {SSDP_GROUP}\r\nMAN: \"ssdp:discover\"\r\nMX: 2\r\nST: {REDFISH_SERVICE}\r\n\r\n"
    );
    socket.send_to(search.as_bytes(), SSDP_GROUP).await?;
    let (end, mut found, mut reply) = (tokio::time::Instant::now() + SSDP_WAIT, BTreeSet::new(), [0; 1500]);
    while let Ok(Ok((length, SocketAddr::V4(sender)))) =
        tokio::time::timeout_at(end, socket.recv_from(&mut reply)).await
    {
        found.extend(announced(&reply[..length], *sender.ip()).filter(|_| found.len() < MAX_ANNOUNCED));
    }
    Ok(found)
}

/// Of a neighbour that was just spoken to.
fn mac_at(address: Ipv4Addr) -> Option<Mac> {
    let (table, start) = (std::fs::read_to_string("/proc/net/arp").ok()?, format!("{address} "));
    table
        .lines()
        .filter(|line| line.starts_with(&start))
        .find_map(|line| line.split_whitespace().nth(3)?.parse().ok())
}

/// Asks those that answer SSDP, those with a pool lease, and all of `subnet`. Returns how many speak Redfish.
pub(super) async fn scan(shared: Arc<Shared>, subnet: Option<Ipv4Net>) -> Result<usize, Error> {
    let (site, now) = (shared.tables.load().site.clone(), shared.clock.now());
    match subnet {
        Some(net) if !site.may_search(net) => {
            return Err(Error::BadRequest(format!(
                "{net} lies in no [[network]], and in none of bmc_subnets"
            )));
        }
        Some(net) if net.prefix_len() < LARGEST_SCAN => {
            return Err(Error::BadRequest(format!(
                "one scan covers at most a /{LARGEST_SCAN}; scan {net} in parts"
            )));
        }
        _ => {}
    }
    let on_links = site
        .networks
        .iter()
        .filter(|network| network.link.is_some())
        .filter_map(|network| ipv4(network.server).map(call_on_link));
    let mut candidates: BTreeSet<SocketAddrV4> =
        join_all(on_links).await.into_iter().flatten().flatten().collect();
    let leases: Vec<_> = shared
        .dhcp
        .lock()
        .leases()
        .records()
        .iter()
        .filter(|lease| lease.is_bound(now))
        .filter_map(|lease| Some((ipv4(lease.address)?, lease.mac)))
        .collect();
    let plain = leases.iter().map(|(address, _)| *address).chain(subnet.iter().flat_map(Ipv4Net::hosts));
    candidates.extend(plain.map(|address| SocketAddrV4::new(address, HTTPS_PORT)));
    candidates.retain(|one| {
        site.may_search((*one.ip()).into()) && !site.addressing.own_addresses.contains(&(*one.ip()).into())
    });
    let (site, leases) = (&site, &leases);
    let ask = move |address: SocketAddrV4| async move {
        let Ok(Greeting::Redfish { root: Some(_), .. }) = Box::pin(greet(address, PATIENCE)).await else {
            return None;
        };
        let ip = *address.ip();
        Some(Sighting {
            mac: leases.iter().find(|(leased, _)| *leased == ip).map(|(_, mac)| *mac).or_else(|| mac_at(ip)),
            address: Some(ip),
            subnet: site.addressing.subnet_of(ip).and_then(|subnet| ipv4(subnet.net.network())),
            redfish_port: Some(address.port()),
            ..Sighting::default()
        })
    };
    let found: Vec<Option<Sighting>> =
        futures_util::stream::iter(candidates).map(ask).buffer_unordered(ASKED_AT_ONCE).collect().await;
    let found: Vec<Sighting> = found.into_iter().flatten().collect();
    let count = found.len();
    blocking(move || crate::hardware::store_sightings(&shared, found)).await.map(|()| count)
}
