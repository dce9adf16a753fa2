//! Writing ADVERTISE and REPLY, back through each relay.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use dhcproto::v6::{MessageType, Status};
use rackboot_contract::addressing::url_host;

use super::options::{code, find, nest, put};
use super::request::{Association, Relay};
use super::{CLIENT_PORT, Exchange, SERVER_PORT, UUID_DUID};
use crate::dhcp::client::BootFile;
use crate::dhcp::{Door, Route, addresses, frame};
use crate::site::Network;

/// With Intel's enterprise number, which UEFI uses.
const HTTP_CLASS: &[u8] = b"\0\0\x01\x57\0\x0aHTTPClient";
/// A client takes an offer of this preference without waiting for others.
const HIGHEST_PREFERENCE: u8 = 255;
/// In the FQDN option: the server keeps the AAAA record, whatever the client asked (RFC 4704 §4.1).
const SERVER_KEEPS_NAME: u8 = 0b11;
/// Bounds a reply, whatever a request lists.
const MAX_ITEMS: usize = 4;

pub(super) struct Reply<'a> {
    pub network: &'a Network,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    /// For each association, an address or why it gets none.
    Address(Option<IpAddr>, BootFile<'a>),
    Settings,
    Status(Status),
}

fn put_status(out: &mut Vec<u8>, status: Status) {
    put(out, code::STATUS, &u16::from(status).to_be_bytes());
}

impl Reply<'_> {
    pub fn write(&self, exchange: &Exchange<'_>, out: &mut Vec<u8>) -> Route {
        let (arrival, relays) = (exchange.client.arrival, &exchange.request.relays);
        let link = self.network.link.as_ref().filter(|_| arrival.door == Door::V6Frames);
        let framed = link.and_then(|link| Some((link.mac?, link)));
        out.clear();
        out.resize(framed.map_or(0, |_| frame::headers_len(self.network.server)), 0);
        self.write_through(relays, exchange, out);
        let to = |port| SocketAddr::new(arrival.source.ip(), port);
        if let Some((mac, link)) = framed {
            let is_link_local = |own: &IpAddr| matches!(own, IpAddr::V6(own) if own.is_unicast_link_local());
            let from = link
                .addresses
                .iter()
                .map(|own| own.addr())
                .find(is_link_local)
                .unwrap_or(self.network.server);
            frame::wrap_reply(out, (mac, (from, SERVER_PORT).into()), (exchange.client.mac, to(CLIENT_PORT)));
            return Route::Frame { link: arrival.link };
        }
        let port = match relays.first() {
            None => CLIENT_PORT,
            Some(relay) => {
                find(relay.options, code::RELAY_SOURCE_PORT).map_or(SERVER_PORT, |_| arrival.source.port())
            }
        };
        let is_near = matches!(arrival.source.ip(), IpAddr::V6(source) if source.is_unicast_link_local());
        let from = if arrival.destination.is_multicast() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            arrival.destination
        };
        Route::Datagram { link: if is_near { arrival.link } else { 0 }, from, to: to(port) }
    }

    fn write_through(&self, relays: &[Relay<'_>], exchange: &Exchange<'_>, out: &mut Vec<u8>) {
        let Some((relay, further)) = relays.split_first() else { return self.write_message(exchange, out) };
        out.push(MessageType::RelayRepl.into());
        out.extend_from_slice(relay.header);
        for code in [code::INTERFACE_ID, code::RELAY_SOURCE_PORT] {
            find(relay.options, code).inspect(|value| put(out, code, value));
        }
        nest(out, code::RELAY_MESSAGE, |out| self.write_through(further, exchange, out));
    }

    fn write_message(&self, exchange: &Exchange<'_>, out: &mut Vec<u8>) {
        let (Exchange { client, request }, network) = (exchange, self.network);
        let is_offer = request.kind == MessageType::Solicit;
        out.push(if is_offer { MessageType::Advertise } else { MessageType::Reply }.into());
        out.extend_from_slice(request.transaction);
        request.client_id().inspect(|id| put(out, code::CLIENT_ID, id));
        nest(out, code::SERVER_ID, |out| {
            out.extend(UUID_DUID.into_iter().chain(addresses(&[network.server])))
        });
        match self.body {
            Body::Status(status) => return put_status(out, status),
            Body::Settings => {}
            Body::Address(address, boot) => {
                let main = request.associations().position(|one| one.code == code::IA_NA);
                for (position, association) in
                    request.associations().enumerate().filter(|(at, _)| *at < MAX_ITEMS || main == Some(*at))
                {
                    self.write_association(
                        association,
                        address.filter(|_| main == Some(position)),
                        exchange,
                        out,
                    );
                }
                let Some(address) = address else { return };
                if is_offer && !client.context.is_secondary {
                    put(out, code::PREFERENCE, &[HIGHEST_PREFERENCE]);
                }
                self.write_boot_file(boot, out);
                if let Some(name) = client
                    .hostname(address)
                    .filter(|_| request.asks_for(code::FQDN) || request.option(code::FQDN).is_some())
                {
                    let domain = client.context.tables.site.config.dns_domain.wire();
                    put(
                        out,
                        code::FQDN,
                        &[&[SERVER_KEEPS_NAME, name.len() as u8], name.as_bytes(), domain].concat(),
                    );
                }
            }
        }
        if let Some((_, url)) = client.url(network).filter(|_| client.class.is_some_and(|class| !class.boots))
        {
            put(out, code::BOOT_URL, url.as_bytes());
        }
        let wanted = network.options.iter().filter(|option| option.forced || request.asks_for(option.code));
        wanted.for_each(|option| out.extend_from_slice(&option.encoded));
    }

    /// A client that renews learns by a lifetime of zero that an address is not its own (RFC 8415 §18.3.4).
    fn write_association(
        &self,
        association: Association<'_>,
        given: Option<IpAddr>,
        exchange: &Exchange<'_>,
        out: &mut Vec<u8>,
    ) {
        let lease = given.map_or(0, |_| self.network.lease_time);
        let is_renewal = matches!(exchange.request.kind, MessageType::Renew | MessageType::Rebind);
        let withdrawn =
            association.addresses().filter(|&held| is_renewal && Some(held) != given).take(MAX_ITEMS);
        nest(out, association.code, |out| {
            out.extend_from_slice(association.id);
            out.extend([lease / 2, lease - lease.div_ceil(5)].map(u32::to_be_bytes).as_flattened());
            for (address, lifetime) in
                given.map(|given| (given, lease)).into_iter().chain(withdrawn.map(|held| (held, 0)))
            {
                nest(out, code::IA_ADDRESS, |out| {
                    out.extend(addresses(&[address]));
                    out.extend([lifetime.to_be_bytes(); 2].as_flattened());
                });
            }
            match given {
                Some(_) => {}
                None if association.code == code::IA_PD => put_status(out, Status::NoPrefixAvail),
                None => put_status(out, Status::NoAddrsAvail),
            }
        });
    }

    fn write_boot_file(&self, boot: BootFile<'_>, out: &mut Vec<u8>) {
        if boot.is_for_http_firmware() {
            put(out, code::VENDOR_CLASS, HTTP_CLASS);
        }
        if boot.exists() {
            let origin = if boot.is_over_http() {
                &self.network.origin
            } else {
                &format!("tftp://{}", url_host(self.network.server))
            };
            nest(out, code::BOOT_URL, |out| {
                out.extend([&**origin, "/"].iter().chain(&boot.path).flat_map(|part| part.bytes()))
            });
        }
    }
}
