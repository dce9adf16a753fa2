//! Times single answers through kernel sockets. The fleet's host needs an address of its own for this.

use std::net::{Ipv4Addr, UdpSocket};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use nix::sys::socket::{setsockopt, sockopt};
use smoltcp::wire::{DHCP_CLIENT_PORT, DHCP_SERVER_PORT, DhcpMessageType};

use crate::firmware::{dhcp, dns};
use crate::{Machine, Site};

const REQUESTS: u16 = 2000;
const INTERVAL: Duration = Duration::from_millis(5);
/// A request that waits longer than this after the last answer counts as lost.
const PATIENCE: Duration = Duration::from_secs(4);

/// Known machines in turn send a DISCOVER and then a REQUEST. Each is timed by itself.
pub fn time_dhcp(site: &Site) -> Vec<Option<Duration>> {
    let is_request = |id: u16| id % 2 == 1;
    let request = |id| {
        let (machine, address) = in_turn(site, id / 2);
        let chosen = is_request(id).then_some((Site::SERVER, address));
        dhcp::UEFI.message(machine.mac(), id.into(), Duration::ZERO, chosen)
    };
    time(site, DHCP_CLIENT_PORT, (Ipv4Addr::BROADCAST, DHCP_SERVER_PORT), request, |datagram| {
        let reply = dhcp::Reply::parse(datagram)?;
        let id = reply.transaction.try_into().ok()?;
        let kind = if is_request(id) { DhcpMessageType::Ack } else { DhcpMessageType::Offer };
        (reply.kind == kind && reply.address == in_turn(site, id / 2).1).then_some(id)
    })
}

pub fn time_dns(site: &Site) -> Vec<Option<Duration>> {
    let request = |id| dns::query(id, in_turn(site, id).0);
    time(site, 0, (Site::SERVER, 53), request, |datagram| {
        let (id, address) = dns::parse_reply(datagram)?;
        (address == in_turn(site, id).1).then_some(id)
    })
}

fn in_turn(site: &Site, turn: u16) -> (&Machine, Ipv4Addr) {
    let machine = &site.machines[usize::from(turn) % site.machines.len()];
    (machine, machine.reserved_ip().expect("a known machine"))
}

/// Requests go out at a steady pace, answered or not, so that a stall weighs as much as it lasts.
fn time(
    site: &Site,
    port: u16,
    server: (Ipv4Addr, u16),
    request: impl Fn(u16) -> Vec<u8> + Sync,
    id_of_right_answer: impl Fn(&[u8]) -> Option<u16>,
) -> Vec<Option<Duration>> {
    let socket = site.fleet_host.enter(|| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))).expect("a socket");
    setsockopt(&socket, sockopt::BindToDevice, &Site::INTERFACE.into()).expect("the cable exists");
    socket.set_broadcast(true).and(socket.set_read_timeout(Some(PATIENCE))).expect("the socket's options");
    let send = |id| {
        sleep(INTERVAL);
        let (datagram, sent) = (request(id), Instant::now());
        socket.send_to(&datagram, server).expect("a request is sent");
        sent
    };
    scope(|scope| {
        let sender = scope.spawn(|| (0..REQUESTS).map(send).collect::<Vec<_>>());
        let (mut arrivals, mut buffer) = (vec![None; REQUESTS.into()], [0; 1500]);
        for _ in 0..REQUESTS {
            let Ok(length) = socket.recv(&mut buffer) else { break };
            let (answer, arrived) = (&buffer[..length], Instant::now());
            let id = id_of_right_answer(answer).unwrap_or_else(|| panic!("a wrong answer: {answer:?}"));
            arrivals[usize::from(id)].get_or_insert(arrived);
        }
        let departures = sender.join().expect("all requests are sent");
        departures.into_iter().zip(arrivals).map(|(sent, arrived)| Some(arrived? - sent)).collect()
    })
}
