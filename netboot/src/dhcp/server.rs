//! The server's state, and the decisions of RFC 2131 §4.3, which serve DHCPv6 as well.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hashbrown::HashMap;
use rackboot_contract::model::{Mac, Name};

use super::allocator::{Allocator, Probe};
use super::client::Client;
use super::leases::{Lease, Leases};
use super::sighting::{Heard, Sightings};
use crate::boot::Chainloads;
use crate::event::{Event, Ignored, Nak, Protocol, Subject};
use crate::site::Network;
use crate::tables::Tables;

/// Longer than any request waits.
const CHOICE_MEMORY: Duration = Duration::from_secs(15);

/// The kind of socket that a packet came in by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Door {
    V4,
    /// Where firmware asks a proxy for its boot file.
    Pxe,
    V6,
    /// DHCPv6 as whole Ethernet frames, since its messages need not show the client's MAC address.
    V6Frames,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arrival {
    pub door: Door,
    /// The index of the interface.
    pub link: u32,
    /// A frame has these two within it.
    pub source: SocketAddr,
    pub destination: IpAddr,
    pub time: Duration,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tables: &'a Tables,
    pub chainloads: &'a Chainloads,
    pub is_secondary: bool,
    pub now: Duration,
}

/// How the bytes of a reply leave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// They are a whole Ethernet frame.
    Frame { link: u32 },
    /// They are a UDP payload. `link` is zero to let the kernel route it, and `from` to let it choose the source.
    Datagram { link: u32, from: IpAddr, to: SocketAddr },
}

/// What the caller owes a datagram.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Record the event, and send the reply if there is a route.
    Finish { subject: Subject, event: Event, route: Option<Route> },
    /// Do the same, but only once `lease` is on disk. If that fails the lease stands unannounced, since the
    /// write may have landed, or the client may hold an earlier promise of that address.
    Store { lease: Lease, subject: Subject, event: Event, route: Option<Route> },
    /// Hand in the same datagram again then, when an ARP probe or a delay has had its time.
    RetryAt(Duration),
    /// It also comes in by another door, or its client has gone on without us.
    Nothing,
}

impl Action {
    pub(super) fn ignore(subject: Subject, reason: Ignored) -> Self {
        Self::Finish { subject, event: Event::Ignored { protocol: Protocol::Dhcp, reason }, route: None }
    }

    pub(super) fn new(
        client: &Client<'_>,
        event: Event,
        route: Option<Route>,
        to_store: Option<Lease>,
    ) -> Self {
        match to_store {
            Some(lease) => Self::Store { lease, subject: client.subject(), event, route },
            None => Self::Finish { subject: client.subject(), event, route },
        }
    }

    pub(super) fn event(&self) -> Option<&Event> {
        match self {
            Self::Finish { event, .. } | Self::Store { event, .. } => Some(event),
            Self::RetryAt(_) | Self::Nothing => None,
        }
    }
}

pub struct Server {
    pub(super) leases: Leases,
    pub(super) allocator: Allocator,
    pub(super) sightings: Sightings,
    /// On a secondary, when each node last chose another server. An offer that was waiting then is not made.
    last_choices: HashMap<Mac, Duration>,
    /// While this is false, pools give out nothing.
    pub can_store: bool,
}

/// A client's wish to have an address confirmed.
pub(super) struct Wish {
    pub address: IpAddr,
    /// It has chosen this server.
    pub names_us: bool,
    /// It says that it has the address already.
    pub is_renewal: bool,
    pub hostname: Option<Name>,
}

pub(super) enum Offer<'a> {
    Now(&'a Network, IpAddr),
    NotBefore(Duration),
}

/// With the lease that must be stored first, unless the address is reserved.
pub(super) type Grant<'a> = Result<(&'a Network, Option<Lease>), Nak>;

impl Server {
    pub fn new(leases: Leases) -> Self {
        Self {
            leases,
            allocator: Allocator::default(),
            sightings: Sightings::default(),
            last_choices: HashMap::new(),
            can_store: true,
        }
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
        self.last_choices.retain(|_, time| now < *time + CHOICE_MEMORY);
        self.last_choices.shrink_to_fit();
    }

    /// Decides on one packet, and writes the reply, if there is one, to `out`.
    pub fn handle(
        &mut self,
        context: Context<'_>,
        packet: &[u8],
        arrival: Arrival,
        out: &mut Vec<u8>,
    ) -> Action {
        match arrival.door {
            Door::V4 | Door::Pxe => self.handle_v4(context, packet, arrival, out),
            Door::V6 | Door::V6Frames => self.handle_v6(context, packet, arrival, out),
        }
    }

    /// What the caller owes a request that must wait, or that has waited in vain.
    pub(super) fn put_off(&self, client: &Client<'_>, is_to_any_server: bool) -> Option<Action> {
        let has_waited = client.arrival.time < client.context.now;
        let is_overtaken =
            || self.last_choices.get(&client.mac).is_some_and(|time| client.arrival.time <= *time);
        let retry = client.not_before(is_to_any_server).map(Action::RetryAt);
        retry.or_else(|| (is_to_any_server && has_waited && is_overtaken()).then_some(Action::Nothing))
    }

    pub(super) fn note_other_choice(&mut self, client: &Client<'_>) {
        self.end_offer(client);
        if client.context.is_secondary && client.port.is_some() {
            self.last_choices.insert(client.mac, client.context.now);
        }
    }

    pub(super) fn offer<'a>(
        &mut self,
        client: &Client<'a>,
        wanted: Option<IpAddr>,
    ) -> Result<Offer<'a>, Ignored> {
        match client.reservation()? {
            Some((network, address)) => Ok(Offer::Now(network, address)),
            None => self.offer_from_pool(client, wanted),
        }
    }

    pub(super) fn grant<'a>(&mut self, client: &Client<'a>, wish: &Wish) -> Result<Grant<'a>, Ignored> {
        match client.reservation()? {
            Some((network, address)) if address == wish.address => Ok(Ok((network, None))),
            Some((_, address)) => Ok(Err(Nak::HasOtherAddress(address))),
            None => self.grant_from_pool(client, wish),
        }
    }

    /// A DECLINE or a RELEASE. There is no other address to give a node, so all that its DECLINE can do is raise the
    /// alarm.
    pub(super) fn give_up(
        &mut self,
        client: &Client<'_>,
        address: IpAddr,
        is_declined: bool,
    ) -> Result<(Event, Option<Lease>), Ignored> {
        let to_store = match client.reservation()? {
            Some((_, reserved)) if reserved == address => None,
            _ => self.give_up_lease(client, address, is_declined)?,
        };
        Ok((if is_declined { Event::Declined(address) } else { Event::Released(address) }, to_store))
    }
}
