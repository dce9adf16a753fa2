//! DHCPv6 (RFC 8415), with boot URLs (RFC 5970). A client is known by its MAC address here too: its DUID changes
//! between firmware, loader and system.

mod advertisement;
mod options;
mod reply;
mod request;

use std::net::{IpAddr, Ipv6Addr};

pub use advertisement::{ALL_NODES, ALL_ROUTERS, advertisement, is_solicitation};
use dhcproto::v6::{MessageType, Status};
pub use options::code;
pub(super) use options::{keyed_options, put};
use rackboot_contract::hardware::Sighting;
use rackboot_contract::model::Mac;

use self::reply::{Body, Reply};
use self::request::Request;
use super::client::{BootFile, Client};
use super::server::{Offer, Wish};
use super::{Action, Arrival, Context, Door, Lease, Server, frame};
use crate::config::Class;
use crate::event::{Assignment, Event, Ignored, Nak, Protocol, Subject};
use crate::site::{Network, Site};

pub const SERVER_PORT: u16 = 547;
pub const CLIENT_PORT: u16 = 546;
/// All_DHCP_Relay_Agents_and_Servers, and All_DHCP_Servers.
pub const GROUPS: [Ipv6Addr; 2] =
    [Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 1, 2), Ipv6Addr::new(0xff05, 0, 0, 0, 0, 0, 1, 3)];
/// Our DUID is of this type, with our address as its 16 bytes. So it needs no stored state, and a spare has the same.
const UUID_DUID: [u8; 2] = [0, 4];

/// One request, with what is known of its sender.
struct Exchange<'a> {
    client: Client<'a>,
    request: &'a Request<'a>,
}

impl Server {
    pub(super) fn handle_v6(
        &mut self,
        context: Context<'_>,
        packet: &[u8],
        mut arrival: Arrival,
        out: &mut Vec<u8>,
    ) -> Action {
        let (site, inventory) = (&context.tables.site, &context.tables.intent.inventory);
        let (sender, message) = match arrival.door {
            Door::V6Frames => {
                let Some((sender, source, message)) = frame::unwrap_v6(packet) else {
                    return Action::Nothing;
                };
                arrival.source = source;
                (Some(sender), message)
            }
            _ => (None, packet),
        };
        let is_relayed = message.first() == Some(&MessageType::RelayForw.into());
        let on_link = site.networks.iter().find(|network| !network.is_ipv4() && network.is_on(arrival.link));
        let is_for_frames = !is_relayed
            && on_link.is_some_and(|network| network.link.as_ref().is_some_and(|link| link.mac.is_some()));
        if is_for_frames != sender.is_some() {
            return Action::Nothing;
        }
        let anyone =
            sender.map_or(Subject::Address(arrival.source.ip()), |mac| Subject::of_mac(mac, inventory));
        let request = match Request::parse(message) {
            Ok(request) => request,
            Err(reason) => return Action::ignore(anyone, reason),
        };
        let shown =
            sender.filter(|mac| mac.is_unicast()).or_else(|| request.mac(arrival.source.ip(), inventory));
        let subject = shown.map_or(anyone, |mac| Subject::of_mac(mac, inventory));
        let decided = locate(site, &request, on_link).and_then(|(network, is_on_link)| {
            let stand_in = || request.stand_in_mac().filter(|_| network.subnet.pool.is_some());
            let mac: Mac = shown.or_else(stand_in).ok_or(Ignored::NoIdentity)?;
            let (port, claims) = (inventory.by_mac(mac), request.claims());
            let is_of =
                |class: &&Class| class.sends.is_empty() && class.asks_for.is_none() && claims.fit(class);
            let class = site.config.classes.iter().find(is_of);
            let client = Client { context, arrival, mac, port, claims, class, network, is_on_link };
            if let Some(action) = self.put_off(&client, request.option(code::SERVER_ID).is_none()) {
                return Ok(action);
            }
            let exchange = Exchange { client, request: &request };
            let decided = self.decide_v6(&exchange, out);
            if port.is_none() && shown.is_some() {
                self.sightings.note_request(&exchange.client, None, Sighting::default);
            }
            decided
        });
        decided.unwrap_or_else(|reason| Action::ignore(subject, reason))
    }

    fn decide_v6(&mut self, exchange: &Exchange<'_>, out: &mut Vec<u8>) -> Result<Action, Ignored> {
        use MessageType::{Confirm, Decline, InformationRequest, Rebind, Release, Renew, Request, Solicit};
        let (Exchange { client, request }, kind) = (exchange, exchange.request.kind);
        let named = request.option(code::SERVER_ID);
        // RFC 8415 §16.
        let is_whole = match kind {
            InformationRequest => true,
            Solicit | Confirm | Rebind => named.is_none() && request.client_id().is_some(),
            Request | Renew | Release | Decline => named.is_some() && request.client_id().is_some(),
            _ => return Err(Ignored::NotARequest),
        };
        is_whole.then_some(()).ok_or(Ignored::Malformed)?;
        if let Some(id) = named {
            let address = id
                .strip_prefix(&UUID_DUID)
                .and_then(|rest| <[u8; 16]>::try_from(rest).ok())
                .map(IpAddr::from);
            if !address
                .is_some_and(|address| client.context.tables.site.addressing.own_addresses.contains(&address))
            {
                self.note_other_choice(client);
                return Err(Ignored::ChoseOtherServerV6);
            }
        }
        if kind == InformationRequest {
            let reply = Reply { network: client.may_be_informed(client.network)?, body: Body::Settings };
            return Ok(exchange.answer(&reply, Event::Informed(client.arrival.source.ip()), None, out));
        }
        let held = request.main_association().ok_or(Ignored::NoAddressAsked)?.addresses().next();
        let status = |status| Reply { network: client.network, body: Body::Status(status) };
        match (kind, held) {
            (Solicit | Request, _) | (Renew, None) => match self.offer(client, held)? {
                Offer::NotBefore(time) => Ok(Action::RetryAt(time)),
                Offer::Now(network, address) if kind == Solicit => {
                    Ok(exchange.assign(network, address, None, out))
                }
                Offer::Now(_, address) => self.confirm_v6(exchange, address, out),
            },
            (_, None) => Err(Ignored::NoAddressAsked),
            (Confirm, Some(held)) => {
                let refusal = match client.reservation()? {
                    Some((_, own)) => (own != held).then_some(Nak::HasOtherAddress(own)),
                    None if client.networks().all(|network| network.subnet.pool.is_none()) => {
                        return Err(client.unserved());
                    }
                    None => client.network_of(held).is_none().then_some(Nak::WrongNetwork),
                };
                Ok(match refusal {
                    None => exchange.answer(&status(Status::Success), Event::Renewed(held), None, out),
                    Some(reason) => exchange.answer(
                        &status(Status::NotOnLink),
                        Event::Nak { wanted: held, reason },
                        None,
                        out,
                    ),
                })
            }
            (Release | Decline, Some(held)) => {
                // It goes on asking until it hears that it is rid of the address.
                let unknown = |reason| (Event::Ignored { protocol: Protocol::Dhcp, reason }, None);
                let (event, to_store) = self.give_up(client, held, kind == Decline).unwrap_or_else(unknown);
                Ok(exchange.answer(&status(Status::Success), event, to_store, out))
            }
            (_, Some(held)) => self.confirm_v6(exchange, held, out),
        }
    }

    /// Unlike DHCPv4, a reply can take one address away and give another.
    fn confirm_v6(
        &mut self,
        exchange: &Exchange<'_>,
        address: IpAddr,
        out: &mut Vec<u8>,
    ) -> Result<Action, Ignored> {
        let (client, kind) = (&exchange.client, exchange.request.kind);
        let wish = |address| Wish {
            address,
            names_us: kind != MessageType::Rebind,
            is_renewal: kind != MessageType::Request,
            hostname: None,
        };
        let (address, grant) = match self.grant(client, &wish(address))? {
            Err(Nak::HasOtherAddress(own)) => (own, self.grant(client, &wish(own))?),
            grant => (address, grant),
        };
        Ok(match grant {
            Ok((network, to_store)) => exchange.assign(network, address, to_store, out),
            Err(reason) => {
                let reply = Reply { network: client.network, body: Body::Address(None, BootFile::NONE) };
                exchange.answer(&reply, Event::Nak { wanted: address, reason }, None, out)
            }
        })
    }
}

/// The client's network, and whether the client is on that network's own link.
fn locate<'a>(
    site: &'a Site,
    request: &Request<'_>,
    on_link: Option<&'a Network>,
) -> Result<(&'a Network, bool), Ignored> {
    match request.relayed_link() {
        Some(address) => site
            .network_of(address)
            .map(|network| (network, false))
            .ok_or(Ignored::UnknownRelay(address.into())),
        None => on_link.map(|network| (network, true)).ok_or(Ignored::UnservedInterface),
    }
}

impl Exchange<'_> {
    fn answer(&self, reply: &Reply<'_>, event: Event, to_store: Option<Lease>, out: &mut Vec<u8>) -> Action {
        Action::new(&self.client, event, Some(reply.write(self, out)), to_store)
    }

    fn assign(
        &self,
        network: &Network,
        address: IpAddr,
        to_store: Option<Lease>,
        out: &mut Vec<u8>,
    ) -> Action {
        let boot = self.client.boot_file(network, Some(address));
        let assignment = Assignment { address, boot: boot.offer, omitted_option: None };
        let is_held =
            self.request.main_association().is_some_and(|one| one.addresses().any(|held| held == address));
        let event = match self.request.kind {
            MessageType::Solicit => Event::Offered(assignment),
            MessageType::Renew | MessageType::Rebind if is_held => Event::Renewed(address),
            _ => Event::Acknowledged(assignment),
        };
        self.answer(&Reply { network, body: Body::Address(Some(address), boot) }, event, to_store, out)
    }
}
