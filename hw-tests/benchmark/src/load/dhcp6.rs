//! SOLICIT, ADVERTISE, REQUEST and REPLY, as UEFI firmware asks through a relay that tells its MAC address.

use std::collections::HashSet;
use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

use super::dhcp::stranger;
use super::exchange::{self, Protocol};
use super::{Limit, Outcome};
use crate::site::{Node, ipv6};

// RFC 8415, RFC 5970 and RFC 6939.
const PORT: u16 = 547;
const SOLICIT: u8 = 1;
const ADVERTISE: u8 = 2;
const REQUEST: u8 = 3;
const REPLY: u8 = 7;
const RELAY_FORWARD: u8 = 12;
const RELAY_REPLY: u8 = 13;
const RELAY_HEADER_LEN: usize = 34;
const CLIENT_ID: u16 = 1;
const SERVER_ID: u16 = 2;
const IA_NA: u16 = 3;
const IA_ADDRESS: u16 = 5;
const RELAY_MESSAGE: u16 = 9;
const DNS: u16 = 23;
const BOOT_URL: u16 = 59;
const CLIENT_LINK_ADDRESS: u16 = 79;
const ASSOCIATION: [u8; 12] = [0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0];

/// For so many known nodes, or for machines that are each new.
pub fn run(known: Option<u32>, limit: Limit) -> Outcome {
    let socket = UdpSocket::bind((ipv6::RELAY, PORT)).expect("a DHCPv6 socket");
    exchange::run(Dhcp6 { known, leased: HashSet::new() }, &socket, limit)
}

fn push_option(packet: &mut Vec<u8>, code: u16, parts: &[&[u8]]) {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    packet.extend([code, length as u16].map(u16::to_be_bytes).as_flattened());
    parts.iter().for_each(|part| packet.extend_from_slice(part));
}

fn option(mut options: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let (&[code_high, code_low, high, low], rest) = options.split_first_chunk()?;
        let value;
        (value, options) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        if [code_high, code_low] == wanted.to_be_bytes() {
            return Some(value);
        }
    }
}

fn inner(answer: &[u8]) -> &[u8] {
    option(&answer[RELAY_HEADER_LEN..], RELAY_MESSAGE).expect("a relay's reply holds a message")
}

struct Lease {
    node: Node,
    transaction: [u8; 3],
    /// With the server's identifier.
    offered: Option<(Ipv6Addr, Vec<u8>)>,
}

impl Lease {
    fn duid(&self) -> [u8; 10] {
        let [a, b, c, d, e, f] = self.node.mac();
        [0, 3, 0, 1, a, b, c, d, e, f]
    }
}

struct Dhcp6 {
    known: Option<u32>,
    leased: HashSet<Ipv6Addr>,
}

impl Protocol for Dhcp6 {
    type Conversation = Lease;

    fn server(&self) -> SocketAddr {
        (ipv6::SERVER, PORT).into()
    }

    fn begin(&self, turn: u64, slot: u8) -> Lease {
        let node = self.known.map_or_else(|| stranger(turn), |count| Node::in_turn(turn, count));
        Lease { node, transaction: [(turn >> 8) as u8, turn as u8, slot], offered: None }
    }

    fn write(&self, lease: &Lease, packet: &mut Vec<u8>) {
        let mut message = vec![if lease.offered.is_some() { REQUEST } else { SOLICIT }];
        message.extend(lease.transaction);
        push_option(&mut message, CLIENT_ID, &[&lease.duid()]);
        let mut wanted = Vec::new();
        if let Some((address, server)) = &lease.offered {
            push_option(&mut message, SERVER_ID, &[server]);
            push_option(&mut wanted, IA_ADDRESS, &[&address.octets(), &[0; 8]]);
        }
        push_option(&mut message, IA_NA, &[&ASSOCIATION, &wanted]);
        // As EDK II sends them: time taken, wanted options, interface, architecture, vendor class.
        push_option(&mut message, 8, &[&[0, 0]]);
        push_option(&mut message, 6, &[&[0, 59, 0, 60, 0, 23, 0, 16]]);
        push_option(&mut message, 62, &[&[1, 3, 0]]);
        push_option(&mut message, 61, &[&[0, 7]]);
        push_option(&mut message, 16, &[&[0, 0, 1, 0x57, 0, 32], b"PXEClient:Arch:00007:UNDI:003000"]);

        let link = if self.known.is_some() { ipv6::RELAY } else { ipv6::POOL_RELAY };
        let [a, b, c, d, e, f] = lease.node.mac();
        packet.extend([RELAY_FORWARD, 0].into_iter().chain(link.octets()));
        packet.extend([0xfe, 0x80, 0, 0, 0, 0, 0, 0, a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
        push_option(packet, CLIENT_LINK_ADDRESS, &[&[0, 1], &lease.node.mac()]);
        push_option(packet, RELAY_MESSAGE, &[&message]);
    }

    fn slot_of(answer: &[u8]) -> u8 {
        inner(answer)[3]
    }

    fn accept(&mut self, lease: &mut Lease, answer: &[u8]) -> bool {
        let (node, (header, options)) = (lease.node, inner(answer).split_at(4));
        let check = |holds: bool, what: &str| assert!(holds, "wrong {what} for {node:?}: {answer:?}");
        let kind = if lease.offered.is_some() { REPLY } else { ADVERTISE };
        check(answer[0] == RELAY_REPLY && header[0] == kind && header[1..] == lease.transaction, "header");
        check(option(options, CLIENT_ID) == Some(&lease.duid()), "client");
        check(option(options, DNS) == Some(&ipv6::SERVER.octets()), "DNS server");
        check(
            self.known.is_none() || option(options, BOOT_URL).is_some_and(|url| url.starts_with(b"tftp://[")),
            "boot URL",
        );
        let given = option(options, IA_NA)
            .and_then(|association| option(association.get(12..)?, IA_ADDRESS)?.first_chunk());
        let address = Ipv6Addr::from(*given.unwrap_or_else(|| panic!("no address for {node:?}: {answer:?}")));
        let server = option(options, SERVER_ID).expect("a server's identifier").into();
        let confirmed =
            lease.offered.replace((address, server)).inspect(|(offered, _)| assert_eq!(address, *offered));
        if self.known.is_some() {
            check(address == node.ipv6(), "address");
        } else if confirmed.is_some() {
            check((ipv6::POOL_FIRST..=ipv6::POOL_LAST).contains(&address), "pool");
            assert!(self.leased.insert(address), "{address} was leased twice");
        }
        confirmed.is_some()
    }
}
