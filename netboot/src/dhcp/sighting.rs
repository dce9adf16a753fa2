//! What machines show of themselves in DHCP and ARP, gathered for the caller to store.

use std::net::Ipv4Addr;

use hashbrown::HashMap;
use rackboot_contract::addressing::ipv4;
use rackboot_contract::hardware::Sighting;
use rackboot_contract::model::Mac;

use super::client::Client;
use crate::event::{BootOffer, Event};
use crate::site::Network;
use crate::tables::Tables;

/// A machine past this is noted when it next asks. Nodes may take only half, so that they hide no newcomer.
const MAX_WAITING: usize = 2048;

#[derive(Default)]
pub struct Heard {
    pub sighting: Sighting,
    pub is_offered_probe: bool,
}

#[derive(Default)]
pub(super) struct Sightings(HashMap<Mac, Heard>);

pub(super) fn text_of(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| Event::printable(bytes.strip_suffix(&[0]).unwrap_or(bytes)).into())
}

impl Sightings {
    fn add(&mut self, mac: Mac, network: &Network, is_known: bool, make: impl FnOnce() -> Heard) {
        if self.0.len() < MAX_WAITING >> u8::from(is_known) || self.0.contains_key(&mac) {
            let (heard, later) = (self.0.entry(mac).or_default(), make());
            heard.sighting.mac = Some(mac);
            heard.sighting.absorb(Sighting { subnet: ipv4(network.subnet.net.network()), ..later.sighting });
            heard.is_offered_probe |= later.is_offered_probe;
        }
    }

    /// `more` is what only this version of DHCP shows.
    pub fn note_request(
        &mut self,
        client: &Client<'_>,
        event: Option<&Event>,
        more: impl FnOnce() -> Sighting,
    ) {
        let (claims, is_node) = (&client.claims, client.port.is_some_and(|port| !port.is_bmc()));
        self.add(client.mac, client.network, client.port.is_some(), || {
            let (address, boot) = match event {
                Some(Event::Offered(offer)) => (None, offer.boot),
                Some(Event::Acknowledged(given)) => (Some(given.address), given.boot),
                Some(Event::Renewed(address)) => (Some(*address), BootOffer::NotAsked),
                _ => (None, BootOffer::NotAsked),
            };
            let is_offered =
                matches!(boot, BootOffer::TftpLoader(_) | BootOffer::HttpLoader(_) | BootOffer::Script);
            let boots = claims.wants_to_boot() && client.class.is_none_or(|class| class.boots);
            let sighting = Sighting {
                address: address.and_then(ipv4),
                uses_dhcp: true,
                boots,
                firmware: claims.architecture().ok().filter(|_| boots).map(|(firmware, _)| firmware),
                vendor_class: text_of(claims.vendor_class),
                user_class: text_of(claims.user_class),
                ..more()
            };
            Heard { sighting, is_offered_probe: is_offered && !is_node }
        });
    }

    pub fn note_arp(&mut self, tables: &Tables, link: u32, (mac, address): (Mac, Ipv4Addr)) {
        let is_stranger = mac.is_unicast() && tables.intent.inventory.by_mac(mac).is_none();
        let is_its_own = |network: &&Network| {
            network.is_on(link)
                && ![network.subnet.router, Some(network.server)].contains(&Some(address.into()))
        };
        if let Some(network) = tables.site.network_of(address).filter(|_| is_stranger).filter(is_its_own) {
            let sighting = Sighting { address: Some(address), ..Sighting::default() };
            self.add(mac, network, false, || Heard { sighting, is_offered_probe: false });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> impl Iterator<Item = Heard> + use<> {
        std::mem::take(&mut self.0).into_values()
    }
}
