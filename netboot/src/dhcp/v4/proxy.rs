//! proxyDHCP (PXE 2.1): another server gives out the addresses, and we only tell nodes their boot files.
//!
//! Everything else knows a node by its source address, so we note which address each one takes.

use std::net::IpAddr;

use dhcproto::v4::MessageType;
use rackboot_contract::addressing::Pool;

use super::Exchange;
use super::reply::Reply;
use crate::dhcp::{Action, Door, Lease, LeaseState, Server};
use crate::event::{BootOffer, Event, Ignored};

impl Server {
    pub(super) fn decide_as_proxy(
        &mut self,
        exchange: &Exchange<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Action, Ignored> {
        let Exchange { client, request } = exchange;
        let (kind, network) = match (request.kind().ok_or(Ignored::Bootp)?, client.arrival.door) {
            (MessageType::Discover, Door::V4) => {
                let own = client.reserved_address().and_then(|address| client.network_of(address));
                (MessageType::Offer, own.unwrap_or(client.network))
            }
            (MessageType::Request | MessageType::Inform, Door::Pxe) => {
                let address = request.ciaddr.map_or(client.arrival.source.ip(), IpAddr::V4);
                self.note_address(exchange, address);
                (MessageType::Ack, client.network_of(address).ok_or(Ignored::WrongNetwork(address))?)
            }
            (MessageType::Request, _) => {
                let address =
                    request.requested_address().or(request.ciaddr).ok_or(Ignored::Malformed)?.into();
                self.note_address(exchange, address);
                self.note_other_choice(client);
                let event =
                    client.port.map(|_| Event::TookAddress(address)).ok_or(Ignored::UnknownToProxy)?;
                return Ok(Action::new(client, event, None, None));
            }
            _ => return Err(Ignored::NotBooting),
        };
        let boot = client.boot_file(network, None);
        match boot.offer {
            BootOffer::NotAsked | BootOffer::OfClass { .. } => Err(Ignored::NotBooting),
            BootOffer::NotReserved if client.context.tables.intent_lost => Err(Ignored::IntentLost),
            BootOffer::NotReserved => Err(Ignored::UnknownToProxy),
            offer => {
                let route = boot
                    .exists()
                    .then(|| Reply { kind, address: None, boot, network }.write(exchange, out).0);
                Ok(Action::new(client, Event::Proxied(offer), route, None))
            }
        }
    }

    /// A stranger is noted only on an address that would otherwise pass for a node's.
    fn note_address(&mut self, Exchange { client, request }: &Exchange<'_>, address: IpAddr) {
        let (tables, now, mac) = (client.context.tables, client.context.now, client.mac);
        let Some(network) = client.network_of(address) else { return };
        let seen = self.leases.get(address).filter(|lease| lease.is_live(now)).map(|lease| lease.mac);
        let holder = seen.or_else(|| tables.intent.inventory.by_ip(address)?.mac());
        // Such a client only hopes for its old address, and the other server may well refuse it.
        let is_hope =
            request.server_id().is_none() && request.ciaddr.is_none() && client.arrival.door == Door::V4;
        let is_of_interest = client.port.is_some() || holder.is_some();
        if !is_of_interest || (is_hope && holder.is_some_and(|holder| holder != mac)) {
            return;
        }
        let subnet = Pool { first: network.subnet.net.network(), last: network.subnet.net.broadcast() };
        let earlier: Vec<Lease> = self.leases.of_client(mac, subnet).map(|lease| lease.ended(now)).collect();
        earlier.into_iter().for_each(|lease| self.leases.put(lease));
        self.leases.assign(
            Lease::new(address, mac, LeaseState::Foreign, now, network.lease_time),
            Some(subnet),
            now,
        );
    }
}
