//! The decisions of RFC 2131 §4.3: first where a client is and who it is, then what it gets.

mod pool;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use dhcproto::v4::MessageType;
use rackboot_contract::inventory::PortRef;
use rackboot_contract::model::Firmware;

use super::allocator::{Allocator, Probe};
use super::leases::{Lease, Leases};
use super::reply::{Reply, Route};
use super::request::Request;
use super::sighting::{Heard, Sightings};
use crate::boot::Chainloads;
use crate::event::{Assignment, BootOffer, Event, Ignored, Nak, Protocol, Subject};
use crate::site::Network;
use crate::tables::Tables;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arrival {
    /// The index of the interface.
    pub link: u32,
    pub source: SocketAddrV4,
    pub destination: Ipv4Addr,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tables: &'a Tables,
    pub chainloads: &'a Chainloads,
    pub now: Duration,
}

/// What the caller owes a datagram.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Record the event, and send the reply if there is a route.
    Finish { subject: Subject, event: Event, route: Option<Route> },
    /// Do the same, but only once `lease` is on disk. If that fails the lease stands unannounced, since the
    /// write may have landed, or the client may hold an earlier promise of that address.
    Store { lease: Lease, subject: Subject, event: Event, route: Option<Route> },
    /// Hand in the same datagram again then, when an ARP probe has had its time.
    RetryAt(Duration),
}

pub struct Server {
    leases: Leases,
    allocator: Allocator,
    sightings: Sightings,
    /// While this is false, pools give out nothing.
    pub can_store: bool,
}

/// One request, with what is known of its sender.
struct Exchange<'a> {
    context: Context<'a>,
    request: &'a Request<'a>,
    arrival: Arrival,
    /// The first network where the client is. A link may carry more.
    network: &'a Network,
    is_on_link: bool,
    port: Option<PortRef<'a>>,
    subject: Subject,
    out: &'a mut Vec<u8>,
}

impl Server {
    pub fn new(leases: Leases) -> Self {
        Self { leases, allocator: Allocator::default(), sightings: Sightings::default(), can_store: true }
    }

    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// The ARP probes that handling has asked for.
    pub fn take_probes(&mut self) -> impl Iterator<Item = Probe> {
        self.allocator.probes.drain(..)
    }

    pub fn has_sightings(&self) -> bool {
        !self.sightings.is_empty()
    }

    /// What machines have shown of themselves since the last call.
    pub fn take_sightings(&mut self) -> impl Iterator<Item = Heard> + use<> {
        self.sightings.take()
    }

    /// Frees what has run out. Nothing depends on how often it is called.
    pub fn sweep(&mut self, now: Duration) {
        self.leases.sweep(now);
        self.allocator.sweep(now);
    }

    /// Decides on one datagram, and writes the reply, if there is one, to `out`.
    pub fn handle(
        &mut self,
        context: Context<'_>,
        datagram: &[u8],
        arrival: Arrival,
        out: &mut Vec<u8>,
    ) -> Action {
        let ignore = |subject, reason| Action::Finish {
            subject,
            event: Event::Ignored { protocol: Protocol::Dhcp, reason },
            route: None,
        };
        let request = match Request::parse(datagram) {
            Ok(request) => request,
            Err(reason) => return ignore(Subject::Address(*arrival.source.ip()), reason),
        };
        let port = context.tables.intent.inventory.by_mac(request.mac);
        let subject = port.map_or(Subject::Mac(request.mac.0), Subject::from);
        let decided = locate(context.tables, &request, arrival).and_then(|(network, is_on_link)| {
            let decided = self.decide(&mut Exchange {
                context,
                request: &request,
                arrival,
                network,
                is_on_link,
                port,
                subject,
                out,
            });
            let event = match &decided {
                Ok(Action::Finish { event, .. } | Action::Store { event, .. }) => Some(event),
                _ => None,
            };
            self.sightings.note_request(&request, network, port, event);
            decided
        });
        decided.unwrap_or_else(|reason| ignore(subject, reason))
    }

    fn decide(&mut self, exchange: &mut Exchange<'_>) -> Result<Action, Ignored> {
        use MessageType::{Decline, Discover, Inform, Release, Request};
        let request = exchange.request;
        let kind = request.kind().ok_or(Ignored::Bootp)?;
        if !matches!(kind, Discover | Request | Decline | Release | Inform) {
            return Err(Ignored::NotARequest);
        }
        if let Some(other) = request.server_id().filter(|&named| kind != Discover && !exchange.is_us(named)) {
            self.end_offer(exchange);
            return Err(Ignored::ChoseOtherServer(other));
        }
        let named = match kind {
            Discover => Ok(Ipv4Addr::UNSPECIFIED),
            Release | Inform => request.ciaddr.ok_or(Ignored::Malformed),
            _ => request.requested_address().or(request.ciaddr).ok_or(Ignored::Malformed),
        }?;
        let reservation = exchange.reservation()?;
        match (kind, reservation) {
            (Inform, _) => exchange.inform(named),
            (Discover, Some((network, address))) => {
                Ok(exchange.assign(MessageType::Offer, network, address, None))
            }
            (Request, Some((network, address))) if address == named => {
                Ok(exchange.assign(MessageType::Ack, network, address, None))
            }
            (Request, Some((_, address))) => Ok(exchange.nak(named, Nak::HasOtherAddress(address))),
            // There is no other address to give a node, so all that a DECLINE can do is raise the alarm.
            (Decline, Some((_, address))) if address == named => {
                Ok(exchange.finish(Event::Declined(named), None))
            }
            (Release, Some((_, address))) if address == named => {
                Ok(exchange.finish(Event::Released(named), None))
            }
            (Discover, None) => self.offer_from_pool(exchange),
            (Request, None) => self.grant_from_pool(exchange, named),
            _ => self.give_up(exchange, named, kind == Decline),
        }
    }
}

/// The client's network, and whether the client spoke to us on that network's own link.
fn locate<'a>(
    tables: &'a Tables,
    request: &Request<'_>,
    arrival: Arrival,
) -> Result<(&'a Network, bool), Ignored> {
    let site = &tables.site;
    if let Some(address) = request.relayed_link() {
        return site
            .network_of(address)
            .map(|network| (network, false))
            .ok_or(Ignored::UnknownRelay(address));
    }
    // A client behind a relay renews by unicast, straight to us. A DISCOVER's ciaddr means nothing.
    let renewing = request.ciaddr.filter(|_| request.kind() != Some(MessageType::Discover));
    let routed = renewing.filter(|_| site.addressing.own_addresses.contains(&arrival.destination));
    if let Some(network) =
        routed.and_then(|ciaddr| site.network_of(ciaddr)).filter(|network| network.link.is_none())
    {
        return Ok((network, false));
    }
    let on_link = site.networks.iter().find(|network| network.is_on(arrival.link));
    on_link.map(|network| (network, true)).ok_or(Ignored::UnservedInterface)
}

impl<'a> Exchange<'a> {
    /// Every network in which this client could have an address.
    fn networks(&self) -> impl Iterator<Item = &'a Network> + use<'a> {
        let (first, link) = (self.network, self.is_on_link.then_some(self.arrival.link));
        let all = self.context.tables.site.networks.iter();
        all.filter(move |network| {
            std::ptr::eq(*network, first) || link.is_some_and(|link| network.is_on(link))
        })
    }

    fn network_of(&self, address: Ipv4Addr) -> Option<&'a Network> {
        self.networks().find(|network| network.subnet.net.contains(&address))
    }

    fn is_us(&self, server_id: Ipv4Addr) -> bool {
        self.context.tables.site.addressing.own_addresses.contains(&server_id)
            || self.request.server_id_override() == Some(server_id)
    }

    /// The client's reserved address, if it lies where the client is.
    fn reservation(&self) -> Result<Option<(&'a Network, Ipv4Addr)>, Ignored> {
        let Some(address) = self.port.and_then(PortRef::ip) else { return Ok(None) };
        let Some(network) = self.network_of(address) else { return Ok(None) };
        match self.context.tables.site.addressing.unservable(address) {
            None => Ok(Some((network, address))),
            Some(_) => Err(Ignored::UnusableReservation(address)),
        }
    }

    /// Why a client that no pool serves gets nothing.
    fn unserved(&self) -> Ignored {
        match self.port.map(PortRef::ip) {
            _ if self.context.tables.intent_lost => Ignored::IntentLost,
            Some(Some(address)) => Ignored::WrongNetwork(address),
            Some(None) => Ignored::NoReservedAddress,
            None => Ignored::UnknownMachine,
        }
    }

    fn finish(&self, event: Event, route: Option<Route>) -> Action {
        Action::Finish { subject: self.subject, event, route }
    }

    fn write(&mut self, reply: &Reply<'_>) -> (Route, Option<u8>) {
        reply.write(self.request, self.arrival, &self.context.tables.site, self.out)
    }

    /// An OFFER or ACK. Both take their boot data from here, as some firmware picks an offer by it.
    fn assign(
        &mut self,
        kind: MessageType,
        network: &Network,
        address: Ipv4Addr,
        to_store: Option<Lease>,
    ) -> Action {
        let Context { tables, chainloads, now } = self.context;
        let reserved = self.port.filter(|port| port.ip() == Some(address));
        let boot = match reserved.filter(|port| !port.is_bmc()) {
            Some(port) if port.node().is_adopted() => BootOffer::NotAsked,
            Some(port) => self.request.boot_offer(
                port.node().firmware(),
                &tables.site.host.loaders,
                chainloads.count(address, now),
            ),
            None if network.probes
                && self.port.is_none()
                && matches!(self.request.architecture(), Ok((Firmware::Bios | Firmware::UefiX64, _))) =>
            {
                self.request.boot_offer(None, &tables.site.host.loaders, chainloads.count(address, now))
            }
            None if self.request.wants_to_boot() => BootOffer::NotReserved,
            None => BootOffer::NotAsked,
        };
        let hostname = reserved.map(|port| if port.is_bmc() { port.hostname() } else { port.node().name() });
        let (route, omitted_option) =
            self.write(&Reply { kind, address: Some(address), hostname, boot, network });
        let assignment = Assignment { address, boot, omitted_option };
        let event = match kind {
            MessageType::Offer => Event::Offered(assignment),
            _ if self.request.ciaddr == Some(address) => Event::Renewed(address),
            _ => Event::Acknowledged(assignment),
        };
        match to_store {
            Some(lease) => Action::Store { lease, subject: self.subject, event, route: Some(route) },
            None => self.finish(event, Some(route)),
        }
    }

    fn bare_reply(&mut self, kind: MessageType, network: &Network, event: Event) -> Action {
        let (route, _) =
            self.write(&Reply { kind, address: None, hostname: None, boot: BootOffer::NotAsked, network });
        self.finish(event, Some(route))
    }

    fn nak(&mut self, wanted: Ipv4Addr, reason: Nak) -> Action {
        self.bare_reply(MessageType::Nak, self.network, Event::Nak { wanted, reason })
    }

    fn inform(&mut self, address: Ipv4Addr) -> Result<Action, Ignored> {
        let network = self.network_of(address).ok_or(Ignored::WrongNetwork(address))?;
        if self.port.is_none() && network.subnet.pool.is_none() {
            return Err(self.unserved());
        }
        Ok(self.bare_reply(MessageType::Ack, network, Event::Informed(address)))
    }
}
