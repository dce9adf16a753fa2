//! Clients without a reservation.

use std::net::Ipv4Addr;
use std::time::Duration;

use dhcproto::v4::MessageType;
use rackboot_contract::addressing::{Misplaced, Pool};
use rackboot_contract::model::Mac;

use super::{Action, Exchange, Server};
use crate::dhcp::{Lease, LeaseState, Leases};
use crate::dns::lease_may_be_named;
use crate::event::{Event, Ignored, Nak, Subject};
use crate::site::Network;
use crate::tables::Tables;

/// In seconds. An offer outlasts a PXE ROM's whole series of retries.
const OFFER_HOLD: u32 = 64;
const DECLINED_HOLD: u32 = 3600;
const IN_USE_HOLD: u32 = 600;
/// A client that declines more is itself at fault, and must not empty the pool.
const MAX_DECLINED: usize = 4;

/// Whether a pool may give out `address` at all: it is not a node's, the router's or our own.
fn is_leasable(tables: &Tables, address: Ipv4Addr) -> bool {
    matches!(tables.site.addressing.place(address), Err(Misplaced::InPool(_)))
        && tables.reserved_for(address).is_none()
}

impl<'a> Exchange<'a> {
    fn pools(&self) -> impl Iterator<Item = (&'a Network, Pool)> + use<'a> {
        self.networks().filter_map(|network| Some((network, network.subnet.pool?)))
    }

    /// The network in which this client may have `address`.
    fn may_have(&self, leases: &Leases, address: Ipv4Addr) -> Option<&'a Network> {
        let excludes_client =
            |lease: &Lease| lease.mac != self.request.mac || lease.state == LeaseState::Declined;
        let is_taken = leases
            .get(address)
            .is_some_and(|lease| lease.is_live(self.context.now) && excludes_client(lease));
        self.network_of(address).filter(|_| !is_taken && is_leasable(self.context.tables, address))
    }

    /// The client's latest lease or offer here, live or not.
    fn own_lease<'l>(&self, leases: &'l Leases) -> Option<&'l Lease> {
        let is_usable = |lease: &&Lease| {
            lease.state != LeaseState::Declined && is_leasable(self.context.tables, lease.address)
        };
        self.records(leases).filter(is_usable).max_by_key(|lease| lease.until)
    }

    fn records<'l>(&self, leases: &'l Leases) -> impl Iterator<Item = &'l Lease> {
        self.pools().flat_map(|(_, pool)| leases.of_client(self.request.mac, pool))
    }
}

impl Server {
    fn check_can_lease(&self, exchange: &Exchange<'_>, own: Option<&Lease>) -> Result<(), Ignored> {
        // With the intent lost, a stranger may be a node, and a pool address would be the wrong answer.
        if exchange.pools().next().is_none() || (exchange.context.tables.intent_lost && own.is_none()) {
            return Err(exchange.unserved());
        }
        if self.can_store { Ok(()) } else { Err(Ignored::LeaseStoreFailing) }
    }

    pub(super) fn offer_from_pool(&mut self, exchange: &mut Exchange<'_>) -> Result<Action, Ignored> {
        let (tables, now, mac) = (exchange.context.tables, exchange.context.now, exchange.request.mac);
        let own = exchange.own_lease(&self.leases).cloned();
        self.check_can_lease(exchange, own.as_ref())?;
        let Self { leases, allocator, .. } = self;
        let wanted = own.as_ref().map(|lease| lease.address).or(exchange.request.requested_address());
        let is_free = |address| {
            leases.get(address).is_none_or(|lease| !lease.is_live(now)) && is_leasable(tables, address)
        };
        let (network, address) = match wanted
            .and_then(|address| Some((exchange.may_have(leases, address)?, address)))
        {
            Some((network, address)) => {
                if is_free(address) {
                    allocator.check(network, address, now);
                }
                (network, address)
            }
            None => {
                let used = leases.records().iter().map(|lease| lease.address);
                let highest_used = |pool: Pool| used.clone().filter(|&address| pool.contains(address)).max();
                let mut taken = exchange.pools().filter_map(|(network, _)| {
                    Some((network, allocator.take(network, is_free, highest_used, now)?))
                });
                taken.next().ok_or(Ignored::PoolExhausted)?
            }
        };
        let offer = Lease::new(address, mac, LeaseState::Offered, now, OFFER_HOLD);
        let held = match own.filter(|lease| lease.is_bound(now)) {
            Some(bound) => Lease { until: bound.until.max(offer.until), ..bound },
            None => offer,
        };
        leases.assign(held, network.subnet.pool, now);
        Ok(match allocator.not_before(address, now) {
            Some(time) => Action::RetryAt(time),
            None => exchange.assign(MessageType::Offer, network, address, None),
        })
    }

    pub(super) fn grant_from_pool(
        &mut self,
        exchange: &mut Exchange<'_>,
        wanted: Ipv4Addr,
    ) -> Result<Action, Ignored> {
        let (tables, now, request) = (exchange.context.tables, exchange.context.now, exchange.request);
        let own = exchange.own_lease(&self.leases);
        let names_us = request.server_id().is_some();
        let record = self.leases.get(wanted);
        let is_recorded = record.is_some_and(|lease| lease.mac == request.mac);
        let held = record.filter(|lease| is_recorded && lease.is_bound(now));
        // We refuse only what we are the authority for; another server may share the link (RFC 2131 §4.3.2).
        let refusal = match (
            own.filter(|lease| lease.is_live(now) && lease.address != wanted),
            exchange.may_have(&self.leases, wanted),
        ) {
            (Some(lease), _) if held.is_none() => Nak::HasOtherAddress(lease.address),
            // A renewal is honoured without a record, in case the lease file was lost.
            (_, Some(network)) if names_us || is_recorded || request.ciaddr.is_some() => {
                self.check_can_lease(exchange, own)?;
                let lease = self.lease_for(exchange, wanted, network, held);
                self.leases.assign(lease.clone(), network.subnet.pool, now);
                return Ok(exchange.assign(MessageType::Ack, network, wanted, Some(lease)));
            }
            (_, Some(_)) => return Err(Ignored::NoRecord(wanted)),
            _ if is_recorded && exchange.network_of(wanted).is_none() => Nak::WrongNetwork,
            _ if exchange.port.is_some_and(|port| port.ip() == Some(wanted)) => Nak::WrongNetwork,
            _ if tables.reserved_for(wanted).is_some() || record.is_some_and(|lease| lease.is_live(now)) => {
                Nak::Taken
            }
            _ if names_us && !tables.intent_lost => Nak::NotOffered,
            _ if exchange.pools().next().is_none() => return Err(exchange.unserved()),
            _ => return Err(Ignored::NoRecord(wanted)),
        };
        Ok(exchange.nak(wanted, refusal))
    }

    /// A new lease, or the renewal of one that is `held`.
    fn lease_for(
        &self,
        exchange: &Exchange<'_>,
        address: Ipv4Addr,
        network: &Network,
        held: Option<&Lease>,
    ) -> Lease {
        let (tables, now, mac) = (exchange.context.tables, exchange.context.now, exchange.request.mac);
        let is_unclaimed = |name: &str| {
            self.leases.by_hostname(name).is_none_or(|other| other.mac == mac || !other.is_live(now))
        };
        let claimed =
            exchange.request.hostname().filter(|name| lease_may_be_named(tables, name) && is_unclaimed(name));
        let fresh = Lease::new(address, mac, LeaseState::Bound, now, network.lease_time);
        Lease {
            // If the lease time was lowered and this ACK is lost, the client goes by the earlier promise.
            until: held.map_or(fresh.until, |held| held.until.max(fresh.until)),
            hostname: claimed.map(|name| Box::from(&*name)).or_else(|| held?.hostname.clone()),
            ..fresh
        }
    }

    /// DECLINE and RELEASE, which only the holder can send.
    pub(super) fn give_up(
        &mut self,
        exchange: &Exchange<'_>,
        address: Ipv4Addr,
        declined: bool,
    ) -> Result<Action, Ignored> {
        let (now, mac) = (exchange.context.now, exchange.request.mac);
        let is_own =
            |lease: &&Lease| lease.mac == mac && lease.is_live(now) && lease.state != LeaseState::Declined;
        let held = self.leases.get(address).filter(is_own).ok_or(Ignored::NoRecord(address))?;
        let is_quarantine = |lease: &&Lease| lease.state == LeaseState::Declined && lease.is_live(now);
        if declined && exchange.records(&self.leases).filter(is_quarantine).count() >= MAX_DECLINED {
            return Ok(exchange.finish(Event::Declined(address), None));
        }
        let (lease, event) = match declined {
            true => {
                (Lease::new(address, mac, LeaseState::Declined, now, DECLINED_HOLD), Event::Declined(address))
            }
            false => (Lease { state: LeaseState::Bound, ..ended(held, now) }, Event::Released(address)),
        };
        self.leases.put(lease.clone());
        self.allocator.address_freed();
        Ok(Action::Store { lease, subject: exchange.subject, event, route: None })
    }

    /// Frees what we offered to a client that chose another server.
    pub(super) fn end_offer(&mut self, exchange: &Exchange<'_>) {
        if let Some(offer) = exchange
            .own_lease(&self.leases)
            .filter(|lease| lease.state == LeaseState::Offered && lease.is_live(exchange.context.now))
        {
            self.leases.put(ended(offer, exchange.context.now));
            self.allocator.address_freed();
        }
    }

    /// Notes that `mac` used `address` in an ARP packet on `link`, and keeps that address out of offers.
    pub fn saw_arp(
        &mut self,
        tables: &Tables,
        link: u32,
        (mac, address): (Mac, Ipv4Addr),
        now: Duration,
    ) -> Option<(Subject, Event)> {
        self.sightings.note_arp(tables, link, (mac, address));
        let is_watched = tables.site.network_of(address)?.probed_link()?.index == link;
        if !is_watched || !is_leasable(tables, address) {
            return None;
        }
        match self.leases.get(address).filter(|lease| lease.is_live(now)) {
            Some(lease)
                if lease.mac == mac || matches!(lease.state, LeaseState::Declined | LeaseState::InUse) =>
            {
                return None;
            }
            // The lease stands; the operator hears of the intruder.
            Some(lease) if lease.state == LeaseState::Bound => {}
            _ => self.leases.put(Lease::new(address, mac, LeaseState::InUse, now, IN_USE_HOLD)),
        }
        Some((Subject::of_mac(mac, &tables.intent.inventory), Event::AddressInUse(address)))
    }
}

fn ended(lease: &Lease, now: Duration) -> Lease {
    Lease { until: now.as_secs() as u32, hostname: None, ..*lease }
}
