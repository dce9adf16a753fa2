//! DHCPv4 (RFC 2131).

mod options;
mod proxy;
mod reply;
mod request;

use std::net::{IpAddr, Ipv4Addr};

use dhcproto::v4::MessageType;
pub use options::code;
pub(super) use options::{keyed_options, put, walk};

use self::reply::Reply;
use self::request::Request;
use super::client::Client;
use super::server::{Offer, Wish};
use super::{Action, Arrival, Context, Door, Lease, Server};
use crate::event::{Assignment, Event, Ignored, Subject};
use crate::site::{Network, Site};

pub const SERVER_PORT: u16 = 67;
pub const CLIENT_PORT: u16 = 68;
pub const PXE_PORT: u16 = 4011;

/// One request, with what is known of its sender.
struct Exchange<'a> {
    client: Client<'a>,
    request: &'a Request<'a>,
}

impl Server {
    pub(super) fn handle_v4(
        &mut self,
        context: Context<'_>,
        datagram: &[u8],
        arrival: Arrival,
        out: &mut Vec<u8>,
    ) -> Action {
        let request = match Request::parse(datagram) {
            Ok(request) => request,
            Err(reason) => return Action::ignore(Subject::Address(arrival.source.ip()), reason),
        };
        let (site, inventory, mac) = (&context.tables.site, &context.tables.intent.inventory, request.mac);
        let (network, is_on_link) = match locate(site, &request, arrival) {
            Ok(place) => place,
            Err(reason) => return Action::ignore(Subject::of_mac(mac, inventory), reason),
        };
        let (port, class) =
            (inventory.by_mac(mac), site.config.classes.iter().find(|class| request.is_of(class)));
        let client =
            Client { context, arrival, mac, port, claims: request.claims(), class, network, is_on_link };
        let is_discover = request.kind() == Some(MessageType::Discover);
        let is_to_any_server = is_discover
            || (request.server_id().is_none()
                && (request.giaddr.is_some() || arrival.destination == Ipv4Addr::BROADCAST));
        if let Some(action) = self.put_off(&client, is_to_any_server) {
            return action;
        }
        let exchange = Exchange { client, request: &request };
        let decided = match arrival.door {
            _ if network.subnet.proxy => self.decide_as_proxy(&exchange, out),
            Door::V4 => self.decide(&exchange, out),
            _ => Err(Ignored::UnservedInterface),
        };
        // Of a node, only its switch port is news.
        if port.is_none_or(|port| port.is_bmc())
            || (is_discover && request.option(code::RELAY_AGENT).is_some())
        {
            let event = decided.as_ref().ok().and_then(Action::event);
            self.sightings.note_request(&exchange.client, event, || request.describe());
        }
        decided.unwrap_or_else(|reason| Action::ignore(exchange.client.subject(), reason))
    }

    fn decide(&mut self, exchange: &Exchange<'_>, out: &mut Vec<u8>) -> Result<Action, Ignored> {
        use MessageType::{Ack, Decline, Discover, Inform, Nak, Release, Request};
        let Exchange { client, request } = exchange;
        let kind = request.kind().ok_or(Ignored::Bootp)?;
        if !matches!(kind, Discover | Request | Decline | Release | Inform) {
            return Err(Ignored::NotARequest);
        }
        if let Some(other) = request.server_id().filter(|&named| kind != Discover && !exchange.is_us(named)) {
            self.note_other_choice(client);
            return Err(Ignored::ChoseOtherServer(other.into()));
        }
        if kind == Discover {
            return Ok(match self.offer(client, request.requested_address().map(IpAddr::V4))? {
                Offer::Now(network, address) => {
                    exchange.assign(MessageType::Offer, network, address, None, out)
                }
                Offer::NotBefore(time) => Action::RetryAt(time),
            });
        }
        let named =
            request.requested_address().filter(|_| matches!(kind, Request | Decline)).or(request.ciaddr);
        let address = IpAddr::V4(named.ok_or(Ignored::Malformed)?);
        let bare_reply = |kind, network, event, out| {
            Action::new(client, event, Some(Reply::bare(kind, network).write(exchange, out).0), None)
        };
        Ok(match kind {
            Inform => {
                let network = client.network_of(address).ok_or(Ignored::WrongNetwork(address))?;
                bare_reply(Ack, client.may_be_informed(network)?, Event::Informed(address), out)
            }
            Request => {
                let (names_us, is_renewal) = (request.server_id().is_some(), request.ciaddr.is_some());
                let hostname =
                    client.reserved_address().ne(&Some(address)).then(|| request.hostname()).flatten();
                match self.grant(client, &Wish { address, names_us, is_renewal, hostname })? {
                    Ok((network, to_store)) => exchange.assign(Ack, network, address, to_store, out),
                    Err(reason) => {
                        bare_reply(Nak, client.network, Event::Nak { wanted: address, reason }, out)
                    }
                }
            }
            _ => {
                let (event, to_store) = self.give_up(client, address, kind == Decline)?;
                Action::new(client, event, None, to_store)
            }
        })
    }
}

/// The client's network, and whether the client spoke to us on that network's own link.
fn locate<'a>(
    site: &'a Site,
    request: &Request<'_>,
    arrival: Arrival,
) -> Result<(&'a Network, bool), Ignored> {
    if let Some(address) = request.relayed_link() {
        return site
            .network_of(address)
            .map(|network| (network, false))
            .ok_or(Ignored::UnknownRelay(address.into()));
    }
    // A client behind a relay renews by unicast, straight to us. A DISCOVER's ciaddr means nothing.
    let renewing = request.ciaddr.filter(|_| request.kind() != Some(MessageType::Discover));
    let routed = renewing.filter(|_| site.addressing.own_addresses.contains(&arrival.destination));
    if let Some(network) =
        routed.and_then(|ciaddr| site.network_of(ciaddr)).filter(|network| network.link.is_none())
    {
        return Ok((network, false));
    }
    let on_link = site.networks.iter().find(|network| network.is_ipv4() && network.is_on(arrival.link));
    on_link.map(|network| (network, true)).ok_or(Ignored::UnservedInterface)
}

impl Exchange<'_> {
    fn is_us(&self, server_id: Ipv4Addr) -> bool {
        self.client.context.tables.site.addressing.own_addresses.contains(&server_id.into())
            || self.request.server_id_override() == Some(server_id)
    }

    /// An OFFER or ACK.
    fn assign(
        &self,
        kind: MessageType,
        network: &Network,
        address: IpAddr,
        to_store: Option<Lease>,
        out: &mut Vec<u8>,
    ) -> Action {
        let boot = self.client.boot_file(network, Some(address));
        let (route, omitted_option) = Reply { kind, address: Some(address), boot, network }.write(self, out);
        let assignment = Assignment { address, boot: boot.offer, omitted_option };
        let event = match kind {
            MessageType::Offer => Event::Offered(assignment),
            _ if self.request.ciaddr.map(IpAddr::V4) == Some(address) => Event::Renewed(address),
            _ => Event::Acknowledged(assignment),
        };
        Action::new(&self.client, event, Some(route), to_store)
    }
}
