//! Clients without a reservation.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use rackboot_contract::addressing::{Misplaced, Pool};
use rackboot_contract::model::Mac;

use super::client::Client;
use super::server::{Grant, Offer, Wish};
use super::{Lease, LeaseState, Leases, Server};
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
fn is_leasable(tables: &Tables, address: IpAddr) -> bool {
    matches!(tables.site.addressing.place(address), Err(Misplaced::InPool(_)))
        && tables.reserved_for(address).is_none()
}

impl<'a> Client<'a> {
    fn pools(&self) -> impl Iterator<Item = (&'a Network, Pool)> + use<'a> {
        self.networks().filter_map(|network| Some((network, network.subnet.pool?)))
    }

    /// The network in which this client may have `address`.
    fn may_have(&self, leases: &Leases, address: IpAddr) -> Option<&'a Network> {
        let excludes_client = |lease: &Lease| lease.mac != self.mac || lease.state == LeaseState::Declined;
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
        self.pools().flat_map(|(_, pool)| leases.of_client(self.mac, pool))
    }
}

impl Server {
    fn check_can_lease(&self, client: &Client<'_>, own: Option<&Lease>) -> Result<(), Ignored> {
        // With the intent lost, a stranger may be a node, and a pool address would be the wrong answer.
        if client.pools().next().is_none() || (client.context.tables.intent_lost && own.is_none()) {
            return Err(client.unserved());
        }
        if self.can_store { Ok(()) } else { Err(Ignored::LeaseStoreFailing) }
    }

    pub(super) fn offer_from_pool<'a>(
        &mut self,
        client: &Client<'a>,
        wanted: Option<IpAddr>,
    ) -> Result<Offer<'a>, Ignored> {
        let (tables, now, mac) = (client.context.tables, client.context.now, client.mac);
        let own = client.own_lease(&self.leases).cloned();
        self.check_can_lease(client, own.as_ref())?;
        let Self { leases, allocator, .. } = self;
        let wanted = own.as_ref().map(|lease| lease.address).or(wanted);
        let is_free = |address| {
            leases.get(address).is_none_or(|lease| !lease.is_live(now)) && is_leasable(tables, address)
        };
        let (network, address) = match wanted
            .and_then(|address| Some((client.may_have(leases, address)?, address)))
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
                let mut taken = client.pools().filter_map(|(network, _)| {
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
        Ok(allocator.not_before(address, now).map_or(Offer::Now(network, address), Offer::NotBefore))
    }

    pub(super) fn grant_from_pool<'a>(
        &mut self,
        client: &Client<'a>,
        wish: &Wish,
    ) -> Result<Grant<'a>, Ignored> {
        let (tables, now, wanted, names_us) =
            (client.context.tables, client.context.now, wish.address, wish.names_us);
        let own = client.own_lease(&self.leases);
        let record = self.leases.get(wanted);
        let is_recorded = record.is_some_and(|lease| lease.mac == client.mac);
        let held = record.filter(|lease| is_recorded && lease.is_bound(now));
        // We refuse only what we are the authority for; another server may share the link (RFC 2131 §4.3.2).
        let refusal = match (
            own.filter(|lease| lease.is_live(now) && lease.address != wanted),
            client.may_have(&self.leases, wanted),
        ) {
            (Some(lease), _) if held.is_none() => Nak::HasOtherAddress(lease.address),
            // A renewal is honoured without a record, in case the lease file was lost.
            (_, Some(network)) if names_us || is_recorded || wish.is_renewal => {
                self.check_can_lease(client, own)?;
                let lease = self.lease_for(client, wish, network, held);
                self.leases.assign(lease.clone(), network.subnet.pool, now);
                return Ok(Ok((network, Some(lease))));
            }
            (_, Some(_)) => return Err(Ignored::NoRecord(wanted)),
            _ if is_recorded && client.network_of(wanted).is_none() => Nak::WrongNetwork,
            _ if client.reserved_address() == Some(wanted) => Nak::WrongNetwork,
            _ if tables.reserved_for(wanted).is_some() || record.is_some_and(|lease| lease.is_live(now)) => {
                Nak::Taken
            }
            _ if names_us && !tables.intent_lost => Nak::NotOffered,
            _ if client.pools().next().is_none() => return Err(client.unserved()),
            _ => return Err(Ignored::NoRecord(wanted)),
        };
        Ok(Err(refusal))
    }

    /// A new lease, or the renewal of one that is `held`.
    fn lease_for(&self, client: &Client<'_>, wish: &Wish, network: &Network, held: Option<&Lease>) -> Lease {
        let (tables, now, mac) = (client.context.tables, client.context.now, client.mac);
        let is_unclaimed = |name: &str| {
            self.leases.by_hostname(name).is_none_or(|other| other.mac == mac || !other.is_live(now))
        };
        let claimed =
            wish.hostname.as_deref().filter(|name| lease_may_be_named(tables, name) && is_unclaimed(name));
        let fresh = Lease::new(wish.address, mac, LeaseState::Bound, now, network.lease_time);
        Lease {
            // If the lease time was lowered and this ACK is lost, the client goes by the earlier promise.
            until: held.map_or(fresh.until, |held| held.until.max(fresh.until)),
            hostname: claimed.map(Box::from).or_else(|| held?.hostname.clone()),
            ..fresh
        }
    }

    /// Only the holder can. Returns what is to be stored.
    pub(super) fn give_up_lease(
        &mut self,
        client: &Client<'_>,
        address: IpAddr,
        declined: bool,
    ) -> Result<Option<Lease>, Ignored> {
        let (now, mac) = (client.context.now, client.mac);
        let is_own =
            |lease: &&Lease| lease.mac == mac && lease.is_live(now) && lease.state != LeaseState::Declined;
        let held = self.leases.get(address).filter(is_own).ok_or(Ignored::NoRecord(address))?;
        let is_quarantine = |lease: &&Lease| lease.state == LeaseState::Declined && lease.is_live(now);
        if declined && client.records(&self.leases).filter(is_quarantine).count() >= MAX_DECLINED {
            return Ok(None);
        }
        let lease = match declined {
            true => Lease::new(address, mac, LeaseState::Declined, now, DECLINED_HOLD),
            false => Lease { state: LeaseState::Bound, ..held.ended(now) },
        };
        self.leases.put(lease.clone());
        self.allocator.address_freed();
        Ok(Some(lease))
    }

    /// Frees what we offered to a client that chose another server.
    pub(super) fn end_offer(&mut self, client: &Client<'_>) {
        if let Some(offer) = client
            .own_lease(&self.leases)
            .filter(|lease| lease.state == LeaseState::Offered && lease.is_live(client.context.now))
        {
            self.leases.put(offer.ended(client.context.now));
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
        let address = IpAddr::V4(address);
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
