//! Writing OFFER, ACK and NAK, and choosing the way back.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::v4::{MAGIC, MessageType, Opcode};
use rackboot_contract::model::Mac;

use super::options::{code, put};
use super::request::{FILE, OPTIONS_AT, Request, SNAME};
use super::server::Arrival;
use super::{CLIENT_PORT, SERVER_PORT, frame};
use crate::boot::{LOADER_FOLDER, SCRIPT_PATH};
use crate::event::BootOffer;
use crate::site::{Network, Site};

/// Old relays and ROMs drop anything shorter (RFC 1542 §2.1).
const MIN_LEN: usize = 300;
/// Tells iPXE not to wait two seconds for a proxyDHCP server.
const IPXE_NO_PROXY: [u8; 3] = [176, 1, 1];

/// How the bytes of a reply leave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// They are a whole Ethernet frame.
    Frame { link: u32 },
    /// They are a UDP payload. `link` is zero to let the kernel route it.
    Datagram { link: u32, from: Ipv4Addr, to: SocketAddrV4 },
}

pub(super) struct Reply<'a> {
    pub kind: MessageType,
    /// None in a NAK, and in the answer to INFORM.
    pub address: Option<Ipv4Addr>,
    pub hostname: Option<&'a str>,
    pub boot: BootOffer,
    pub network: &'a Network,
}

enum Destination {
    Frame { from: Mac, to: (Mac, Ipv4Addr) },
    Datagram { link: u32, to: SocketAddrV4 },
}

impl Reply<'_> {
    /// Fills `out`, and returns its route and the first option that had no room.
    pub fn write(
        &self,
        request: &Request<'_>,
        arrival: Arrival,
        site: &Site,
        out: &mut Vec<u8>,
    ) -> (Route, Option<u8>) {
        let destination = self.destination(request, arrival);
        let start = if matches!(destination, Destination::Frame { .. }) { frame::HEADERS_LEN } else { 0 };
        out.clear();
        out.resize(start + OPTIONS_AT, 0);
        let file_len = self.write_header(request, site, &mut out[start..]);
        let omitted = self.write_options(request, start, file_len, out);
        out.resize(out.len().max(start + MIN_LEN), 0);
        let route = match destination {
            Destination::Frame { from, to } => {
                frame::wrap_reply(out, (from, self.network.server), to);
                Route::Frame { link: arrival.link }
            }
            Destination::Datagram { link, to } => Route::Datagram { link, from: self.network.server, to },
        };
        (route, omitted)
    }

    /// RFC 2131 §4.1.
    fn destination(&self, request: &Request<'_>, arrival: Arrival) -> Destination {
        let routed = |address, port| Destination::Datagram { link: 0, to: SocketAddrV4::new(address, port) };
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
            (Some(from), _) => Destination::Frame { from, to: (frame::BROADCAST, Ipv4Addr::BROADCAST) },
            (None, _) => Destination::Datagram {
                link: arrival.link,
                to: SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT),
            },
        }
    }

    /// Returns the length of the boot file's name.
    fn write_header(&self, request: &Request<'_>, site: &Site, header: &mut [u8]) -> usize {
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
        header[16..20].copy_from_slice(&self.address.unwrap_or(Ipv4Addr::UNSPECIFIED).octets());

        let origin = self.network.origin.as_str();
        let loader = |firmware| site.host.loaders.name_for(firmware).unwrap_or_default();
        let name: &[&str] = match self.boot {
            BootOffer::TftpLoader(firmware) => &[LOADER_FOLDER, loader(firmware)],
            BootOffer::HttpLoader(firmware) => &[origin, "/", LOADER_FOLDER, loader(firmware)],
            BootOffer::Script => &[origin, "/", SCRIPT_PATH],
            // By TFTP, so that a ROM which is not iPXE after all fetches it too, and thereby ends the count.
            BootOffer::ScriptAfterLoop => &[SCRIPT_PATH],
            _ => return 0,
        };
        // Some ROMs read only these two fields, and others only the option.
        header[20..24].copy_from_slice(&self.network.server.octets());
        name.iter().fold(0, |length, part| {
            header[FILE.start + length..][..part.len()].copy_from_slice(part.as_bytes());
            length + part.len()
        })
    }

    fn write_options(
        &self,
        request: &Request<'_>,
        start: usize,
        file_len: usize,
        out: &mut Vec<u8>,
    ) -> Option<u8> {
        let network = self.network;
        // Some BMCs look for the message type in the first place only.
        put(out, code::MESSAGE_TYPE, &[self.kind.into()]);
        put(out, code::SERVER_ID, &request.server_id_override().unwrap_or(network.server).octets());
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
        match self.boot {
            BootOffer::HttpLoader(_) => put(out, code::VENDOR_CLASS, b"HTTPClient"),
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
        let mut keep_if_it_fits = |out: &mut Vec<u8>, code: u8, before: usize| {
            if out.len() > limit {
                out.truncate(before);
                omitted = omitted.or(Some(code));
            }
        };
        let is_nak = self.kind == MessageType::Nak;
        for option in network
            .options
            .iter()
            .filter(|option| !is_nak && (option.forced || request.asks_for(option.code)))
        {
            let before = out.len();
            out.extend_from_slice(&option.encoded);
            keep_if_it_fits(out, option.code, before);
        }
        let echo = |code| (code, request.option(code).filter(|_| !is_nak || code == code::CLIENT_ID));
        let hostname = (code::HOST_NAME, self.hostname.map(str::as_bytes));
        for (code, value) in
            [echo(code::CLIENT_ID), hostname, echo(code::MACHINE_UUID), echo(code::SUBNET_SELECTION)]
        {
            if let Some(value) = value {
                let before = out.len();
                put(out, code, value);
                keep_if_it_fits(out, code, before);
            }
        }
        if let Some(value) = relay_agent {
            put(out, code::RELAY_AGENT, value);
        }
        out.push(code::END);
        omitted
    }
}
