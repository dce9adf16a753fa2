//! Clients that speak DHCPv6 to a [`Rack`]. dhcproto reads the replies.

use std::net::{Ipv6Addr, SocketAddr};

use dhcproto::v6::{DhcpOption, Message, MessageType, OptionCode, Status};
use dhcproto::{Decodable, Decoder};
use rackboot_contract::model::Mac;
use rackboot_netboot::dhcp::{Arrival, Door, Route};
use rackboot_netboot::event::Event;
use smoltcp::wire::{EthernetFrame, Ipv6Packet, UdpPacket};

use super::rack::{LINK, Packet, Rack, UPLINK};

pub const SERVER6: &str = "2001:db8::1";
pub const N1_IP6: &str = "2001:db8::111";
pub const RELAY6: &str = "2001:db8:f::1";
pub const POOL6: &str = "pool = '2001:db8::f000-2001:db8::f001'";
pub const OUR_DUID: [u8; 18] = [0, 4, 0x20, 1, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];
pub const FRAMED: Arrival = Arrival { door: Door::V6Frames, link: LINK, ..Packet::BROADCAST };

pub fn ip6(text: &str) -> Ipv6Addr {
    text.parse().unwrap()
}

pub fn option6(code: u16, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&code.to_be_bytes(), &(value.as_ref().len() as u16).to_be_bytes(), value.as_ref()].concat()
}

/// With a DUID that shows no MAC address, and one association.
pub fn message6(kind: MessageType, held: Option<&str>, more: &[Vec<u8>]) -> Vec<u8> {
    use MessageType::{Decline, Release, Renew, Request};
    let address =
        held.map(|held| option6(5, [&ip6(held).octets()[..], &[0; 8]].concat())).unwrap_or_default();
    let server =
        if matches!(kind, Request | Renew | Release | Decline) { option6(2, OUR_DUID) } else { Vec::new() };
    let association = option6(3, [&[0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0][..], &address].concat());
    [vec![kind.into(), 1, 2, 3], option6(1, b"\0\x02\0\0\xab\x11opaque"), more.concat(), server, association]
        .concat()
}

/// From a link-local address that shows no MAC address either.
pub fn frame6(mac: Mac, message: &[u8]) -> Vec<u8> {
    let length = (message.len() as u16 + 8).to_be_bytes();
    let (from, to) = (ip6("fe80::1234:5678").octets(), ip6("ff02::1:2").octets());
    let ip = [&[0x60, 0, 0, 0][..], &length, &[17, 1], &from, &to].concat();
    [
        &[0x33, 0x33, 0, 1, 0, 2][..],
        &mac.0,
        &[0x86, 0xdd],
        &ip,
        &[2, 0x22, 2, 0x23],
        &length,
        &[0, 0],
        message,
    ]
    .concat()
}

pub fn relayed6(link: &str, peer: &str, options: &[Vec<u8>], message: &[u8]) -> Vec<u8> {
    [&[12, 0][..], &ip6(link).octets(), &ip6(peer).octets(), &options.concat(), &option6(9, message)].concat()
}

pub fn from_relay(port: u16) -> Arrival {
    Arrival {
        door: Door::V6,
        link: UPLINK,
        source: (ip6(RELAY6), port).into(),
        destination: ip6(SERVER6).into(),
        ..FRAMED
    }
}

impl Rack {
    /// With 2001:db8::/64 on the link, `more` after its keys, and 2001:db8:f::/64 behind a relay.
    pub fn dual_stack(more: &str) -> Self {
        Self::new(&format!(
            "[[network]]\nsubnet = '2001:db8:f::/64'\npool = '2001:db8:f::f000-2001:db8:f::ffff'\n\
             [[network]]\ninterface = 'prov0'\nsubnet = '2001:db8::/64'\n{more}"
        ))
    }

    pub fn send6(&mut self, mac: Mac, message: &[u8]) -> (Event, Option<Reply6>) {
        let (event, route, bytes) = self.carry_out(&frame6(mac, message), FRAMED).unwrap();
        let unwrap = |route| {
            let frame = EthernetFrame::new_checked(&bytes[..]).unwrap();
            let packet = Ipv6Packet::new_checked(frame.payload()).unwrap();
            let udp = UdpPacket::new_checked(packet.payload()).unwrap();
            assert!(udp.verify_checksum(&packet.src_addr().into(), &packet.dst_addr().into()));
            assert_eq!(
                (route, frame.dst_addr().0, udp.src_port(), udp.dst_port()),
                (Route::Frame { link: LINK }, mac.0, 547, 546)
            );
            assert_eq!([packet.src_addr(), packet.dst_addr()], [ip6("fe80::2"), ip6("fe80::1234:5678")]);
            Reply6(udp.payload().into())
        };
        (event, route.map(unwrap))
    }

    #[track_caller]
    pub fn ask6(&mut self, mac: Mac, kind: MessageType, held: Option<&str>) -> Reply6 {
        let (event, reply) = self.send6(mac, &message6(kind, held, &[]));
        reply.unwrap_or_else(|| panic!("no reply: {event}"))
    }

    #[track_caller]
    pub fn ask_by_relay(&mut self, packet: &[u8], port: u16) -> (SocketAddr, Reply6) {
        match self.carry_out(packet, from_relay(port)).unwrap() {
            (_, Some(Route::Datagram { to, .. }), bytes) => (to, Reply6(bytes)),
            (event, ..) => panic!("no reply: {event}"),
        }
    }
}

pub struct Reply6(pub Vec<u8>);

impl Reply6 {
    pub fn option(&self, wanted: u16) -> Option<Vec<u8>> {
        let mut rest = &self.0[if self.0[0] == 13 { 34 } else { 4 }..];
        while let [a, b, c, d, tail @ ..] = rest {
            let value;
            (value, rest) = tail.split_at(u16::from_be_bytes([*c, *d]).into());
            if u16::from_be_bytes([*a, *b]) == wanted {
                return Some(value.into());
            }
        }
        None
    }

    pub fn inner(&self) -> Self {
        Self(self.option(9).unwrap())
    }

    pub fn url(&self) -> String {
        String::from_utf8(self.option(59).unwrap_or_default()).unwrap()
    }

    pub fn message(&self) -> Message {
        Message::decode(&mut Decoder::new(&self.0)).unwrap()
    }

    pub fn status(&self) -> Option<Status> {
        self.option(13).map(|value| u16::from_be_bytes([value[0], value[1]]).into())
    }

    /// Those of its first association, each with its lifetime.
    pub fn addresses(&self) -> Vec<(String, u32)> {
        let message = self.message();
        let Some(DhcpOption::IANA(association)) = message.opts().get(OptionCode::IANA) else {
            return Vec::new();
        };
        let mut given: Vec<_> = association
            .opts
            .iter()
            .filter_map(|option| match option {
                DhcpOption::IAAddr(given) => Some((given.addr.to_string(), given.valid_life)),
                _ => None,
            })
            .collect();
        given.sort_by_key(|(_, lifetime)| std::cmp::Reverse(*lifetime));
        given
    }

    pub fn address(&self) -> String {
        self.addresses()
            .into_iter()
            .find(|(_, lifetime)| *lifetime > 0)
            .map(|(address, _)| address)
            .unwrap_or_default()
    }
}
