//! What machines show of themselves in DHCP and ARP, gathered for the caller to store.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use hashbrown::HashMap;
use rackboot_contract::hardware::Sighting;
use rackboot_contract::inventory::PortRef;
use rackboot_contract::model::{Mac, SwitchPort};

use super::options::{code, walk};
use super::request::Request;
use crate::event::{BootOffer, Event};
use crate::site::Network;
use crate::tables::Tables;

/// A machine past this is noted when it next asks. Nodes may take only half, so that they hide no newcomer.
const MAX_WAITING: usize = 2048;

/// Sub-options of option 82 (RFC 3046).
const CIRCUIT_ID: u8 = 1;
const REMOTE_ID: u8 = 2;

#[derive(Default)]
pub struct Heard {
    pub sighting: Sighting,
    pub is_offered_probe: bool,
}

#[derive(Default)]
pub(super) struct Sightings(HashMap<Mac, Heard>);

impl Request<'_> {
    /// A switch that only snoops adds option 82 too, so no relay is needed.
    fn switch_port(&self) -> Option<SwitchPort> {
        let option = self.option(code::RELAY_AGENT)?;
        let find = |wanted| walk(option).find_map(|(code, value)| (code == wanted).then_some(value));
        // Cisco's default has a type and a length before the switch's MAC, and before the VLAN, module and port.
        let switch = match (find(REMOTE_ID), self.giaddr) {
            (Some([0 | 1, length, id @ ..]), _) if usize::from(*length) == id.len() => id.to_vec(),
            (Some(id @ [_, ..]), _) => id.to_vec(),
            (_, Some(relay)) => relay.to_string().into(),
            (_, None) => "local".into(),
        };
        match find(CIRCUIT_ID)? {
            [0, 4, _, _, module, port] => {
                SwitchPort::from_ids(&switch, format!("{module}/{port}").as_bytes())
            }
            [1, length, name @ ..] if usize::from(*length) == name.len() => {
                SwitchPort::from_ids(&switch, name)
            }
            circuit => SwitchPort::from_ids(&switch, circuit),
        }
    }

    fn describe(&self) -> Sighting {
        let text = |code| {
            self.option(code).map(|bytes| Event::printable(bytes.strip_suffix(&[0]).unwrap_or(bytes)).into())
        };
        let numbers = |list: &[u8]| list.iter().take(64).map(u8::to_string).collect::<Vec<_>>().join(",");
        let boots = self.wants_to_boot();
        Sighting {
            uses_dhcp: true,
            boots,
            firmware: self.architecture().ok().filter(|_| boots).map(|(firmware, _)| firmware),
            vendor_class: text(code::VENDOR_CLASS),
            user_class: text(code::USER_CLASS),
            fingerprint: self.option(code::PARAMETER_LIST).map(numbers),
            hostname: text(code::HOST_NAME),
            uuid: self.option(code::MACHINE_UUID).filter(|id| id.len() == 17).map(|id| hex::encode(&id[1..])),
            switch_port: self.switch_port(),
            ..Sighting::default()
        }
    }
}

impl Sightings {
    fn add(&mut self, mac: Mac, network: &Network, is_known: bool, make: impl FnOnce() -> Heard) {
        if self.0.len() < MAX_WAITING >> u8::from(is_known) || self.0.contains_key(&mac) {
            let (heard, later) = (self.0.entry(mac).or_default(), make());
            heard.sighting.mac = Some(mac);
            heard.sighting.absorb(Sighting { subnet: Some(network.subnet.net.network()), ..later.sighting });
            heard.is_offered_probe |= later.is_offered_probe;
        }
    }

    /// Of a node, only its switch port is news.
    pub fn note_request(
        &mut self,
        request: &Request<'_>,
        network: &Network,
        port: Option<PortRef<'_>>,
        event: Option<&Event>,
    ) {
        let is_node = port.is_some_and(|port| !port.is_bmc());
        if is_node
            && (request.option(code::RELAY_AGENT).is_none() || request.kind() != Some(MessageType::Discover))
        {
            return;
        }
        self.add(request.mac, network, port.is_some(), || {
            let (address, boot) = match event {
                Some(Event::Offered(offer)) => (None, offer.boot),
                Some(Event::Acknowledged(given)) => (Some(given.address), given.boot),
                Some(Event::Renewed(address)) => (Some(*address), BootOffer::NotAsked),
                _ => (None, BootOffer::NotAsked),
            };
            let is_offered =
                matches!(boot, BootOffer::TftpLoader(_) | BootOffer::HttpLoader(_) | BootOffer::Script);
            Heard {
                sighting: Sighting { address, ..request.describe() },
                is_offered_probe: is_offered && !is_node,
            }
        });
    }

    pub fn note_arp(&mut self, tables: &Tables, link: u32, (mac, address): (Mac, Ipv4Addr)) {
        let is_stranger = mac.is_unicast() && tables.intent.inventory.by_mac(mac).is_none();
        let is_its_own = |network: &&Network| {
            network.is_on(link) && ![network.subnet.router, Some(network.server)].contains(&Some(address))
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
