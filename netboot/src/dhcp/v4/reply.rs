//! Writing OFFER, ACK and NAK, and choosing the way back.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use dhcproto::v4::{MAGIC, MessageType, Opcode};
use rackboot_contract::addressing::ipv4;
use rackboot_contract::model::{Firmware, Mac};

use super::options::{code, put};
use super::request::{FILE, OPTIONS_AT, SNAME};
use super::{CLIENT_PORT, Exchange, SERVER_PORT};
use crate::dhcp::client::BootFile;
use crate::dhcp::{Door, Route, frame};
use crate::event::BootOffer;
use crate::site::Network;

/// Old relays and ROMs drop anything shorter (RFC 1542 §2.1).
const MIN_LEN: usize = 300;
/// Tells iPXE not to wait two seconds for a proxyDHCP server.
const IPXE_NO_PROXY: [u8; 3] = [176, 1, 1];

/// Tells a BIOS to load the file of this very offer, with no menu and no further request.
const PXE_NO_DISCOVERY: [u8; 4] = [6, 1, 8, code::END];

pub(super) struct Reply<'a> {
    pub kind: MessageType,
    /// None in a NAK, in the answer to INFORM, and from a proxy.
    pub address: Option<IpAddr>,
    pub boot: BootFile<'a>,
    pub network: &'a Network,
}

enum Destination {
    Frame { from: Mac, to: (Mac, IpAddr) },
    Datagram { link: u32, to: SocketAddr },
}

fn octets(address: impl Into<Option<IpAddr>>) -> [u8; 4] {
    address.into().and_then(ipv4).map_or([0; 4], |address| address.octets())
}

impl<'a> Reply<'a> {
    pub fn bare(kind: MessageType, network: &'a Network) -> Self {
        Self { kind, address: None, boot: BootFile::NONE, network }
    }

    /// Fills `out`, and returns its route and the first option that had no room.
    pub fn write(&self, exchange: &Exchange<'_>, out: &mut Vec<u8>) -> (Route, Option<u8>) {
        let (destination, server) = (self.destination(exchange), self.network.server);
        let start =
            if matches!(destination, Destination::Frame { .. }) { frame::headers_len(server) } else { 0 };
        out.clear();
        out.resize(start + OPTIONS_AT, 0);
        let file_len = self.write_header(exchange, &mut out[start..]);
        let omitted = self.write_options(exchange, start, file_len, out);
        out.resize(out.len().max(start + MIN_LEN), 0);
        let route = match destination {
            Destination::Frame { from, to: (mac, address) } => {
                frame::wrap_reply(
                    out,
                    (from, (server, SERVER_PORT).into()),
                    (mac, (address, CLIENT_PORT).into()),
                );
                Route::Frame { link: exchange.client.arrival.link }
            }
            Destination::Datagram { link, to } => Route::Datagram { link, from: server, to },
        };
        (route, omitted)
    }

    /// RFC 2131 §4.1.
    fn destination(&self, Exchange { client, request }: &Exchange<'_>) -> Destination {
        let arrival = client.arrival;
        // UEFI asks from port 4011, and iPXE from 68.
        if arrival.door == Door::Pxe {
            return Destination::Datagram { link: 0, to: arrival.source };
        }
        let routed = |address: Ipv4Addr, port| Destination::Datagram { link: 0, to: (address, port).into() };
        // A relay would send the answer to INFORM to its empty yiaddr, so that goes straight to the client (§4.3.5).
        let is_inform = self.kind == MessageType::Ack && self.address.is_none();
        if let Some(relay) = request.giaddr.filter(|_| !is_inform) {
            return routed(
                relay,
                if request.relay_keeps_its_port() { arrival.source.port() } else { SERVER_PORT },
            );
        }
        let link = self.network.link.as_ref();
        let has_address = match self.kind {
            MessageType::Offer => false,
            // A NAK is broadcast, unless the client renews from behind a router and would not hear that.
            MessageType::Nak => link.is_none(),
            _ => true,
        };
        if let Some(ciaddr) = request.ciaddr.filter(|_| has_address) {
            return routed(ciaddr, CLIENT_PORT);
        }
        match (link.and_then(|link| link.mac), self.address) {
            (Some(from), Some(address)) if !request.wants_broadcast => {
                Destination::Frame { from, to: (request.mac, address) }
            }
            (Some(from), _) => {
                Destination::Frame { from, to: (frame::BROADCAST, Ipv4Addr::BROADCAST.into()) }
            }
            (None, _) => {
                Destination::Datagram { link: arrival.link, to: (Ipv4Addr::BROADCAST, CLIENT_PORT).into() }
            }
        }
    }

    /// Returns the length of the boot file's name.
    fn write_header(&self, Exchange { request, .. }: &Exchange<'_>, header: &mut [u8]) -> usize {
        // Hardware type and length, transaction, flags, relay and hardware address are the client's own.
        for field in [1..3, 4..8, 10..12, 24..SNAME.start] {
            header[field.clone()].copy_from_slice(&request.datagram[field]);
        }
        header[0] = Opcode::BootReply.into();
        header[FILE.end..].copy_from_slice(&MAGIC);
        match self.kind {
            // The relay must broadcast it, as the client may have no usable address (RFC 2131 §4.3.2).
            MessageType::Nak if request.giaddr.is_some() => header[10] |= 0x80,
            MessageType::Ack => header[12..16].copy_from_slice(&request.datagram[12..16]),
            _ => {}
        }
        // So must it where the client has no address in the header, or gets none from us.
        if request.is_infiniband || (self.network.subnet.proxy && self.kind == MessageType::Offer) {
            header[10] |= 0x80;
        }
        header[16..20].copy_from_slice(&octets(self.address));
        if !self.boot.exists() {
            return 0;
        }
        // Some ROMs read only these two fields, and others only the option.
        header[20..24].copy_from_slice(&octets(self.network.server));
        let origin: &[&str] = if self.boot.is_over_http() { &[&self.network.origin, "/"] } else { &[] };
        origin.iter().chain(&self.boot.path).fold(0, |length, part| {
            header[FILE.start + length..][..part.len()].copy_from_slice(part.as_bytes());
            length + part.len()
        })
    }

    fn write_options(
        &self,
        Exchange { client, request }: &Exchange<'_>,
        start: usize,
        file_len: usize,
        out: &mut Vec<u8>,
    ) -> Option<u8> {
        let network = self.network;
        // Some BMCs look for the message type in the first place only.
        put(out, code::MESSAGE_TYPE, &[self.kind.into()]);
        put(out, code::SERVER_ID, &octets(request.server_id_override().map_or(network.server, IpAddr::V4)));
        if self.address.is_some() {
            let lease = network.lease_time;
            put(out, code::LEASE_TIME, &lease.to_be_bytes());
            put(out, code::RENEWAL_TIME, &(lease / 2).to_be_bytes());
            put(out, code::REBINDING_TIME, &(lease - lease.div_ceil(8)).to_be_bytes());
        }
        if file_len > 0 {
            // With its NUL, since ROMs read on until they find one and UEFI writes one past the end.
            out.extend_from_slice(&[code::BOOT_FILE, file_len as u8 + 1]);
            out.extend_from_within(start + FILE.start..=start + FILE.start + file_len);
        }
        match self.boot.offer {
            _ if self.boot.is_for_http_firmware() => put(out, code::VENDOR_CLASS, b"HTTPClient"),
            offer if network.subnet.proxy => {
                put(out, code::VENDOR_CLASS, b"PXEClient");
                // UEFI would take this for the start of a menu. Without it, it asks again on port 4011.
                if offer == BootOffer::TftpLoader(Firmware::Bios) {
                    put(out, code::VENDOR_OPTIONS, &PXE_NO_DISCOVERY);
                }
            }
            BootOffer::Script => {
                put(out, code::IPXE, &IPXE_NO_PROXY);
                network.root_path.iter().for_each(|server| put(out, code::ROOT_PATH, server.as_bytes()));
            }
            _ => {}
        }

        // A relay drops a reply that lacks its option 82, so that has room whatever else must go.
        let relay_agent = request.option(code::RELAY_AGENT);
        let limit = (start + request.max_reply_len() - 1)
            .saturating_sub(relay_agent.map_or(0, |value| value.len() + 2));
        let mut omitted = None;
        let mut add = |code: u8, write: &dyn Fn(&mut Vec<u8>)| {
            let before = out.len();
            write(out);
            if out.len() > limit {
                out.truncate(before);
                omitted = omitted.or(Some(code));
            }
        };
        let is_nak = self.kind == MessageType::Nak;
        let has_settings = !is_nak && !network.subnet.proxy;
        let echo = |code| (code, request.option(code).filter(|_| !is_nak || code == code::CLIENT_ID));
        let url = client.url(network).filter(|_| has_settings);
        let of_class = client.class.filter(|_| has_settings).map_or(&[][..], |class| &class.options);
        let wanted = of_class.iter().filter(|option| option.force || request.asks_for(option.code as u8));
        // An InfiniBand client knows its replies by its identifier alone.
        let (first, last) = match echo(code::CLIENT_ID) {
            id if request.is_infiniband => (Some(id), None),
            id => (None, Some(id)),
        };
        let own = url.iter().map(|(code, url)| (*code, Some(url.as_bytes())));
        for (code, value) in
            first.into_iter().chain(own).chain(wanted.map(|option| (option.code as u8, Some(&*option.value))))
        {
            value.inspect(|value| add(code, &|out| put(out, code, value)));
        }
        let is_replaced = |code: u16| {
            of_class.iter().any(|option| option.code == code)
                || url.as_ref().is_some_and(|(own, _)| code == u16::from(*own))
        };
        for option in network.options.iter().filter(|_| has_settings) {
            if (option.forced || request.asks_for(option.code as u8)) && !is_replaced(option.code) {
                add(option.code as u8, &|out| out.extend_from_slice(&option.encoded));
            }
        }
        let hostname =
            (code::HOST_NAME, self.address.and_then(|address| client.hostname(address)).map(str::as_bytes));
        for (code, value) in
            last.into_iter().chain([hostname, echo(code::MACHINE_UUID), echo(code::SUBNET_SELECTION)])
        {
            value.inspect(|value| add(code, &|out| put(out, code, value)));
        }
        if let Some(value) = relay_agent {
            put(out, code::RELAY_AGENT, value);
        }
        out.push(code::END);
        omitted
    }
}
