//! A client's message, read in place, and the relays that it came through.

use std::net::{IpAddr, Ipv6Addr};

use dhcproto::v6::MessageType;
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::Mac;
use sha2::{Digest, Sha256};

use super::options::{code, find, walk};
use crate::dhcp::claims::Claims;
use crate::event::Ignored;

/// RFC 8415 §7.6.
const MAX_RELAYS: usize = 8;
/// A type and up to 128 bytes (RFC 8415 §11.1).
const DUID_LEN: std::ops::RangeInclusive<usize> = 3..=130;

pub(super) struct Relay<'a> {
    /// The hop count, the link's address and the peer's.
    pub header: &'a [u8; 33],
    pub options: &'a [u8],
}

impl Relay<'_> {
    fn address_at(&self, at: usize) -> Ipv6Addr {
        std::array::from_fn::<u8, 16, _>(|step| self.header[at + step]).into()
    }
}

pub(super) struct Request<'a> {
    /// The one nearest to us first.
    pub relays: Vec<Relay<'a>>,
    pub kind: MessageType,
    pub transaction: &'a [u8; 3],
    options: &'a [u8],
}

/// An identity association: a slot of the client's for addresses or for prefixes.
#[derive(Clone, Copy)]
pub(super) struct Association<'a> {
    pub code: u16,
    pub id: &'a [u8; 4],
    options: &'a [u8],
}

impl Association<'_> {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let named = walk(self.options).filter(|(code, _)| *code == code::IA_ADDRESS);
        named.filter_map(|(_, value)| Some(IpAddr::from(*value.first_chunk::<16>()?)))
    }
}

impl<'a> Request<'a> {
    pub fn parse(mut message: &'a [u8]) -> Result<Self, Ignored> {
        let mut relays = Vec::new();
        loop {
            let (&kind, rest) = message.split_first().ok_or(Ignored::Malformed)?;
            if MessageType::from(kind) != MessageType::RelayForw {
                let (transaction, options) = rest.split_first_chunk().ok_or(Ignored::Malformed)?;
                return Ok(Self { relays, kind: kind.into(), transaction, options });
            }
            let (header, options) =
                rest.split_first_chunk().filter(|_| relays.len() < MAX_RELAYS).ok_or(Ignored::Malformed)?;
            message = find(options, code::RELAY_MESSAGE).ok_or(Ignored::Malformed)?;
            relays.push(Relay { header, options });
        }
    }

    pub fn option(&self, code: u16) -> Option<&'a [u8]> {
        find(self.options, code)
    }

    pub fn client_id(&self) -> Option<&'a [u8]> {
        self.option(code::CLIENT_ID).filter(|id| DUID_LEN.contains(&id.len()))
    }

    pub fn asks_for(&self, code: u16) -> bool {
        self.option(code::OPTION_REQUEST).is_some_and(|list| list.as_chunks().0.contains(&code.to_be_bytes()))
    }

    pub fn associations(&self) -> impl Iterator<Item = Association<'a>> + use<'a> {
        let all = walk(self.options).filter(|(code, _)| matches!(*code, code::IA_NA | code::IA_PD));
        all.filter_map(|(code, value)| {
            Some(Association { code, id: value.first_chunk()?, options: value.get(12..)? })
        })
    }

    /// The one that gets the client's address.
    pub fn main_association(&self) -> Option<Association<'a>> {
        self.associations().find(|one| one.code == code::IA_NA)
    }

    /// Each class is a list of texts with their lengths, the vendor's after an enterprise number. A user class
    /// that dhclient was given as text has no length.
    pub fn claims(&self) -> Claims<'a> {
        let first_text = |list: &'a [u8]| {
            let (length, rest) = list.split_first_chunk()?;
            rest.get(..u16::from_be_bytes(*length).into())
        };
        Claims {
            vendor_class: self.option(code::VENDOR_CLASS).and_then(|value| first_text(value.get(4..)?)),
            user_class: self.option(code::USER_CLASS).map(|value| first_text(value).unwrap_or(value)),
            architectures: self.option(code::ARCHITECTURE),
            ipxe_features: None,
            is_ipv6: true,
        }
    }

    /// An address in the subnet of a relayed client. A switch that relays within a link names none (RFC 6221).
    pub fn relayed_link(&self) -> Option<Ipv6Addr> {
        let mut links = self.relays.iter().rev().map(|relay| relay.address_at(1));
        links.find(|link| !link.is_unspecified() && !link.is_unicast_link_local())
    }

    /// By the surest sign that there is. The last is the DUID, which may be that of another interface or a cloned system.
    pub fn mac(&self, source: IpAddr, inventory: &Inventory) -> Option<Mac> {
        let nearest = self.relays.last();
        let told = nearest
            .and_then(|relay| Mac::from_bytes(find(relay.options, code::CLIENT_LINK_ADDRESS)?.get(2..)?));
        let in_address = match nearest.map_or(source, |relay| relay.address_at(17).into()) {
            IpAddr::V6(peer) => match peer.octets() {
                [0xfe, 0x80, .., a, b, c, 0xff, 0xfe, d, e, f] => Some(Mac([a ^ 2, b, c, d, e, f])),
                // On InfiniBand it holds the GUID, with nothing to tell that from a random number.
                [0xfe, 0x80, .., a, b, c, _, _, d, e, f] => {
                    Some(Mac([a ^ 2, b, c, d, e, f])).filter(|&mac| inventory.by_mac(mac).is_some())
                }
                _ => None,
            },
            IpAddr::V4(_) => None,
        };
        let in_duid = match self.client_id() {
            Some([0, 1, _, _, _, _, _, _, address @ ..] | [0, 3, _, _, address @ ..]) => {
                Mac::from_bytes(address)
            }
            _ => None,
        };
        [told, in_address, in_duid].into_iter().flatten().find(|mac| mac.is_unicast())
    }

    /// What a lease is kept under for a client that shows no MAC address. It is locally administered.
    pub fn stand_in_mac(&self) -> Option<Mac> {
        let [_, b, c, d, e, f] = *Sha256::digest(self.client_id()?).first_chunk()?;
        Some(Mac([0x06, b, c, d, e, f]))
    }
}
