//! DISCOVER, OFFER, REQUEST and ACK, as UEFI firmware asks when it boots from the network.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::time::{Duration, Instant};

use socket2::SockRef;

use super::exchange::{self, Protocol};
use super::{Limit, Outcome, PATIENCE, steady};
use crate::site::{INTERFACE, NODE_SUBNET, Node, POOL_FIRST, POOL_LAST, POOL_SUBNET, SERVER, Subnet};

// RFC 2131, section 2.
const XID: Range<usize> = 4..8;
pub const YIADDR: Range<usize> = 16..20;
pub const SIADDR: Range<usize> = 20..24;
pub const GIADDR: Range<usize> = 24..28;
pub const CHADDR: Range<usize> = 28..34;
pub const FILE: usize = 108;
pub const OPTIONS: usize = 240;
pub const SMALLEST_PACKET: usize = 300;

// RFC 2132.
pub const MASK: u8 = 1;
pub const ROUTER: u8 = 3;
const REQUESTED_ADDRESS: u8 = 50;
pub const LEASE_TIME: u8 = 51;
pub const MESSAGE_TYPE: u8 = 53;
pub const SERVER_ID: u8 = 54;
const BOOT_FILE: u8 = 67;
pub const END: u8 = 255;

pub const DISCOVER: u8 = 1;
pub const OFFER: u8 = 2;
const REQUEST: u8 = 3;
pub const ACK: u8 = 5;
const NAK: u8 = 6;

/// Unknown machines are numbered from here, above every known node.
pub const FIRST_STRANGER: u32 = 1 << 31;

/// The low half of its number is its turn. The rest is scattered, because dnsmasq hashes consecutive hardware
/// addresses into one corner of the pool, and then all but stops.
pub(super) fn stranger(turn: u64) -> Node {
    Node(FIRST_STRANGER | fastrand::Rng::with_seed(turn).u32(..) << 16 | turn as u32)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clients {
    /// This many known nodes, behind a relay.
    Relayed(u32),
    /// This many known nodes, which broadcast and ask for broadcast answers.
    Direct(u32),
    /// Each is new, and behind a relay.
    Strangers,
}

pub fn run(clients: Clients, limit: Limit) -> Outcome {
    let dhcp = Dhcp::new(clients);
    let socket = dhcp.socket();
    exchange::run(dhcp, &socket, limit)
}

/// Times each DISCOVER and REQUEST of the first `nodes`, at a low rate, until `is_over`.
pub fn run_steadily(nodes: u32, is_over: impl Fn() -> bool) -> Vec<Duration> {
    let dhcp = Dhcp::new(Clients::Relayed(nodes));
    let socket = dhcp.socket();
    steady::run(dhcp, &socket, is_over)
}

/// Asks again and again until a known node gets an offer, and returns the offered address.
pub fn await_offer(node: Node) -> Ipv4Addr {
    let dhcp = Dhcp::new(Clients::Relayed(1));
    let socket = dhcp.socket();
    socket.set_nonblocking(true).expect("a non-blocking socket");
    let lease = Lease { node, xid: fastrand::u32(..).to_be_bytes(), offered: None };
    let (mut discover, mut answer) = (Vec::new(), [0; 1500]);
    dhcp.write(&lease, &mut discover);
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        socket.send_to(&discover, dhcp.server()).expect("a DISCOVER is sent");
        // A socket's own timeout would be rounded up to the kernel's tick.
        std::thread::sleep(Duration::from_micros(250));
        while let Ok(length) = socket.recv(&mut answer) {
            if answer[XID] == lease.xid {
                return dhcp.granted_address(&lease, &answer[..length]);
            }
        }
    }
    panic!("{node:?} got no offer");
}

pub fn push_option(packet: &mut Vec<u8>, code: u8, value: &[u8]) {
    packet.extend([code, value.len() as u8]);
    packet.extend(value);
}

pub fn option(packet: &[u8], wanted: u8) -> Option<&[u8]> {
    let mut rest = &packet[OPTIONS..];
    loop {
        rest = match rest {
            [] | [_] | [END, ..] => return None,
            [0, tail @ ..] => tail,
            [code, length, tail @ ..] if *code == wanted => return tail.get(..usize::from(*length)),
            [_, length, tail @ ..] => tail.get(usize::from(*length)..)?,
        };
    }
}

pub fn address_at(packet: &[u8], field: Range<usize>) -> Ipv4Addr {
    <[u8; 4]>::try_from(&packet[field]).expect("a field of four bytes").into()
}

struct Lease {
    node: Node,
    xid: [u8; 4],
    offered: Option<Ipv4Addr>,
}

struct Dhcp {
    clients: Clients,
    subnet: Subnet,
    relayed: bool,
    leased: HashSet<Ipv4Addr>,
}

impl Dhcp {
    fn new(clients: Clients) -> Self {
        let subnet = if clients == Clients::Strangers { POOL_SUBNET } else { NODE_SUBNET };
        Self { clients, subnet, relayed: !matches!(clients, Clients::Direct(_)), leased: HashSet::new() }
    }

    fn socket(&self) -> UdpSocket {
        let local = if self.relayed { (self.subnet.router, 67) } else { (Ipv4Addr::UNSPECIFIED, 68) };
        let socket = UdpSocket::bind(local).expect("a DHCP socket");
        socket.set_broadcast(true).expect("broadcasts are allowed");
        SockRef::from(&socket).bind_device(Some(INTERFACE.as_bytes())).expect("the interface exists");
        socket
    }

    /// Checks everything in an OFFER or ACK but the address, which it returns.
    fn granted_address(&self, lease: &Lease, answer: &[u8]) -> Ipv4Addr {
        let check = |holds: bool, what: &str| assert!(holds, "wrong {what} for {:?}: {answer:?}", lease.node);
        let has = |code, value: &[u8]| option(answer, code) == Some(value);
        check(answer[0] == 2 && answer[XID] == lease.xid && answer[CHADDR] == lease.node.mac(), "header");
        check(has(MESSAGE_TYPE, &[if lease.offered.is_some() { ACK } else { OFFER }]), "message type");
        check(has(SERVER_ID, &SERVER.octets()), "server");
        check(has(MASK, &self.subnet.mask().octets()), "mask");
        check(has(ROUTER, &self.subnet.router.octets()), "router");
        check(option(answer, LEASE_TIME).is_some(), "lease time");
        if self.clients != Clients::Strangers {
            check(answer[FILE] != 0 || option(answer, BOOT_FILE).is_some(), "boot file");
            check(address_at(answer, SIADDR) == SERVER, "boot server");
        }
        address_at(answer, YIADDR)
    }
}

impl Protocol for Dhcp {
    type Conversation = Lease;

    fn server(&self) -> SocketAddr {
        (if self.relayed { SERVER } else { Ipv4Addr::BROADCAST }, 67).into()
    }

    fn begin(&self, turn: u64, slot: u8) -> Lease {
        let node = match self.clients {
            Clients::Relayed(count) | Clients::Direct(count) => Node::in_turn(turn, count),
            Clients::Strangers => stranger(turn),
        };
        Lease { node, xid: ((turn as u32) << 8 | u32::from(slot)).to_be_bytes(), offered: None }
    }

    fn write(&self, lease: &Lease, packet: &mut Vec<u8>) {
        packet.extend([1, 1, 6, u8::from(self.relayed)]);
        packet.extend(lease.xid);
        packet.extend([0, 0, 0x80, 0]);
        packet.resize(OPTIONS - 4, 0);
        packet.extend([99, 130, 83, 99]);
        packet[CHADDR].copy_from_slice(&lease.node.mac());
        if self.relayed {
            packet[GIADDR].copy_from_slice(&self.subnet.router.octets());
        }
        push_option(packet, MESSAGE_TYPE, &[if lease.offered.is_some() { REQUEST } else { DISCOVER }]);
        if let Some(address) = lease.offered {
            push_option(packet, SERVER_ID, &SERVER.octets());
            push_option(packet, REQUESTED_ADDRESS, &address.octets());
        }
        // As EDK II sends them: largest message, wanted options, UUID, interface, architecture, vendor class.
        let mut uuid = [0; 17];
        uuid[11..].copy_from_slice(&lease.node.mac());
        push_option(packet, 57, &1472_u16.to_be_bytes());
        push_option(packet, 55, WANTED_OPTIONS);
        push_option(packet, 97, &uuid);
        push_option(packet, 94, &[1, 3, 16]);
        push_option(packet, 93, &[0, 7]);
        push_option(packet, 60, b"PXEClient:Arch:00007:UNDI:003016");
        packet.push(END);
    }

    fn slot_of(answer: &[u8]) -> u8 {
        answer[XID.end - 1]
    }

    fn accept(&mut self, lease: &mut Lease, answer: &[u8]) -> bool {
        // dnsmasq may offer one address to two machines. The loser starts again, at the server's cost.
        if self.clients == Clients::Strangers && option(answer, MESSAGE_TYPE) == Some(&[NAK]) {
            lease.offered.take().expect("only a REQUEST is refused");
            return false;
        }
        let address = self.granted_address(lease, answer);
        let acknowledged = lease.offered.replace(address).inspect(|&offered| assert_eq!(address, offered));
        if self.clients != Clients::Strangers {
            assert_eq!(address, lease.node.address(), "wrong address for {:?}", lease.node);
        } else if acknowledged.is_some() {
            assert!((POOL_FIRST..=POOL_LAST).contains(&address), "{address} is outside the pool");
            assert!(self.leased.insert(address), "{address} was leased twice");
        }
        acknowledged.is_some()
    }
}

const WANTED_OPTIONS: &[u8] = &[
    1, 2, 3, 4, 5, 6, 12, 13, 15, 17, 18, 22, 23, 28, 40, 41, 42, 43, 50, 51, 54, 58, 59, 60, 66, 67, 97,
    128, 129, 130, 131, 132, 133, 134, 135,
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::servers::bare::answer_dhcp;

    /// Takes two machines through their exchanges, and lets `spoil` change each answer.
    fn converse(clients: Clients, spoil: impl Fn(&mut [u8])) {
        let mut dhcp = Dhcp::new(clients);
        for turn in 0..2 {
            let mut lease = dhcp.begin(turn, 0);
            for is_last in [false, true] {
                let (mut request, mut answer) = (Vec::new(), Vec::new());
                dhcp.write(&lease, &mut request);
                answer_dhcp(&request, dhcp.server(), &mut answer);
                spoil(&mut answer);
                assert_eq!(dhcp.accept(&mut lease, &answer), is_last);
            }
        }
    }

    #[test]
    #[should_panic(expected = "wrong address")]
    fn another_nodes_address_fails_the_run() {
        converse(Clients::Relayed(10), |answer| answer[YIADDR.end - 1] += 1);
    }

    #[test]
    #[should_panic(expected = "leased twice")]
    fn an_address_leased_twice_fails_the_run() {
        converse(Clients::Strangers, |answer| answer[YIADDR].copy_from_slice(&POOL_FIRST.octets()));
    }
}
