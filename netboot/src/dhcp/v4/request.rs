//! A client's message, read in place. An option that is wrong counts as absent and never costs the others.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use dhcproto::v4::{MAGIC, MessageType, Opcode, borrowed};
use rackboot_contract::hardware::Sighting;
use rackboot_contract::model::{Mac, Name, SwitchPort};

use super::options::{code, walk};
use crate::config::Class;
use crate::dhcp::claims::Claims;
use crate::dhcp::sighting::text_of;
use crate::event::Ignored;

pub(super) const SNAME: std::ops::Range<usize> = 44..108;
pub(super) const FILE: std::ops::Range<usize> = 108..236;
pub(super) const OPTIONS_AT: usize = 240;

/// Sub-options of option 82 (RFC 3046, RFC 3527, RFC 5107, RFC 8357).
const CIRCUIT_ID: u8 = 1;
const REMOTE_ID: u8 = 2;
const LINK_SELECTION: u8 = 5;
const SERVER_ID_OVERRIDE: u8 = 11;
const RELAY_SOURCE_PORT: u8 = 19;

const INFINIBAND: u8 = 32;

/// The options that we read.
#[rustfmt::skip]
const KEPT: [u8; 15] = [
    code::HOST_NAME, code::REQUESTED_ADDRESS, code::OVERLOAD, code::MESSAGE_TYPE, code::SERVER_ID,
    code::PARAMETER_LIST, code::MAX_MESSAGE_SIZE, code::VENDOR_CLASS, code::CLIENT_ID, code::USER_CLASS,
    code::RELAY_AGENT, code::ARCHITECTURE, code::MACHINE_UUID, code::SUBNET_SELECTION, code::IPXE,
];

/// Each code's place in [`KEPT`], or a place past its end.
const SLOTS: [u8; 256] = {
    let (mut slots, mut slot) = ([u8::MAX; 256], 0);
    while slot < KEPT.len() {
        slots[KEPT[slot] as usize] = slot as u8;
        slot += 1;
    }
    slots
};

pub(super) struct Request<'a> {
    pub datagram: &'a [u8],
    pub mac: Mac,
    pub ciaddr: Option<Ipv4Addr>,
    pub giaddr: Option<Ipv4Addr>,
    pub wants_broadcast: bool,
    pub is_infiniband: bool,
    options: [Option<Cow<'a, [u8]>>; KEPT.len()],
}

fn address(bytes: &[u8]) -> Option<Ipv4Addr> {
    specified(<[u8; 4]>::try_from(bytes).ok()?.into())
}

fn specified(address: Ipv4Addr) -> Option<Ipv4Addr> {
    Some(address).filter(|address| !address.is_unspecified())
}

/// From the client identifiers that hold a port's GUID.
fn infiniband_port(id: &[u8]) -> Option<Mac> {
    let address = match *id {
        // The hardware type, and then the address or only the GUID.
        [INFINIBAND, ref address @ ..] if matches!(address.len(), 8 | 20) => address,
        // RFC 4361, with a DUID that is made of the address, with a time before it or without.
        [255, _, _, _, _, 0, 1, 0, INFINIBAND, _, _, _, _, ref address @ ..]
        | [255, _, _, _, _, 0, 3, 0, INFINIBAND, ref address @ ..] => address,
        // Mellanox's DUID, as FlexBoot, dracut and NetworkManager send it.
        [255, _, _, _, _, 0, 2, 0, 0, 2, 0xc9, 0, ref guid @ ..] => guid,
        _ => return None,
    };
    Mac::from_bytes(address).filter(|mac| mac.is_unicast())
}

impl<'a> Request<'a> {
    pub fn parse(datagram: &'a [u8]) -> Result<Self, Ignored> {
        let header = borrowed::Message::new(datagram).map_err(|_| Ignored::Malformed)?;
        if header.opcode() != Opcode::BootRequest {
            return Err(Ignored::NotARequest);
        }
        let is_infiniband = datagram[1] == INFINIBAND;
        let mut request = Self {
            datagram,
            mac: Mac([0; 6]),
            is_infiniband,
            ciaddr: specified(header.ciaddr()),
            giaddr: specified(header.giaddr()),
            // Its header has no room for the address that a frame would need (RFC 4390 §2.1).
            wants_broadcast: header.flags().broadcast() || is_infiniband,
            options: Default::default(),
        };
        if datagram[FILE.end..OPTIONS_AT] == MAGIC {
            request.read_options(&datagram[OPTIONS_AT..]);
            let overload = request.option(code::OVERLOAD).and_then(<[u8]>::first).copied().unwrap_or(0);
            for (bit, field) in [(1, FILE), (2, SNAME)] {
                if overload & bit != 0 {
                    request.read_options(&datagram[field]);
                }
            }
        }
        let in_header = datagram[28..SNAME.start]
            .get(..header.hlen().into())
            .filter(|_| header.hlen() == 6 || is_infiniband);
        let mac = in_header.and_then(Mac::from_bytes).filter(|mac| mac.is_unicast());
        let mac = mac.or_else(|| infiniband_port(request.option(code::CLIENT_ID).filter(|_| is_infiniband)?));
        request.mac = mac.ok_or(Ignored::NotEthernet)?;
        Ok(request)
    }

    /// The parts of a split option are joined, wherever they stand (RFC 3396).
    fn read_options(&mut self, bytes: &'a [u8]) {
        for (code, value) in walk(bytes) {
            match self.options.get_mut(usize::from(SLOTS[usize::from(code)])) {
                Some(Some(earlier)) => earlier.to_mut().extend_from_slice(value),
                Some(slot) => *slot = Some(Cow::Borrowed(value)),
                None => {}
            }
        }
    }

    pub fn option(&self, code: u8) -> Option<&[u8]> {
        self.options.get(usize::from(SLOTS[usize::from(code)]))?.as_deref()
    }

    pub fn claims(&self) -> Claims<'_> {
        Claims {
            vendor_class: self.option(code::VENDOR_CLASS),
            user_class: self.option(code::USER_CLASS),
            architectures: self.option(code::ARCHITECTURE),
            ipxe_features: self.option(code::IPXE),
            is_ipv6: false,
        }
    }

    pub fn is_of(&self, class: &Class) -> bool {
        let sent = || walk(&self.datagram[OPTIONS_AT..]);
        self.claims().fit(class)
            && class
                .asks_for
                .is_none_or(|code| self.option(code::PARAMETER_LIST).is_some_and(|list| list.contains(&code)))
            && class.sends.iter().all(|wanted| {
                sent().any(|(code, value)| wanted.code == u16::from(code) && value.starts_with(&wanted.value))
            })
    }

    /// Beyond its claims.
    pub fn describe(&self) -> Sighting {
        let numbers = |list: &[u8]| list.iter().take(64).map(u8::to_string).collect::<Vec<_>>().join(",");
        Sighting {
            fingerprint: self.option(code::PARAMETER_LIST).map(numbers),
            hostname: text_of(self.option(code::HOST_NAME)),
            uuid: self.option(code::MACHINE_UUID).filter(|id| id.len() == 17).map(|id| hex::encode(&id[1..])),
            switch_port: self.switch_port(),
            ..Sighting::default()
        }
    }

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

    pub fn kind(&self) -> Option<MessageType> {
        self.option(code::MESSAGE_TYPE)?.first().map(|&kind| kind.into())
    }

    pub fn requested_address(&self) -> Option<Ipv4Addr> {
        address(self.option(code::REQUESTED_ADDRESS)?)
    }

    pub fn server_id(&self) -> Option<Ipv4Addr> {
        address(self.option(code::SERVER_ID)?)
    }

    /// Only a relay is believed, since a client could otherwise pick its own subnet.
    fn relay_suboption(&self, wanted: u8) -> Option<&[u8]> {
        self.giaddr?;
        walk(self.option(code::RELAY_AGENT)?).find_map(|(code, value)| (code == wanted).then_some(value))
    }

    /// An address in the subnet of a relayed client.
    pub fn relayed_link(&self) -> Option<Ipv4Addr> {
        let selected = self.relay_suboption(LINK_SELECTION).or(self.option(code::SUBNET_SELECTION));
        self.giaddr.map(|giaddr| selected.and_then(address).unwrap_or(giaddr))
    }

    pub fn server_id_override(&self) -> Option<Ipv4Addr> {
        address(self.relay_suboption(SERVER_ID_OVERRIDE)?)
    }

    pub fn relay_keeps_its_port(&self) -> bool {
        self.relay_suboption(RELAY_SOURCE_PORT).is_some()
    }

    pub fn asks_for(&self, code: u8) -> bool {
        self.option(code::PARAMETER_LIST).is_none_or(|list| list.contains(&code))
    }

    /// The longest reply that the client takes. Option 57 counts the IP and UDP headers.
    pub fn max_reply_len(&self) -> usize {
        let stated = self
            .option(code::MAX_MESSAGE_SIZE)
            .and_then(|bytes| bytes.try_into().ok())
            .map(u16::from_be_bytes);
        usize::from(stated.unwrap_or(0).clamp(576, 1500)) - 28
    }

    /// The first label of the name that the client gives itself, if that is a valid name.
    pub fn hostname(&self) -> Option<Name> {
        let label = self.option(code::HOST_NAME)?.split(|byte| b".\0".contains(byte)).next()?;
        str::from_utf8(label).ok()?.parse().ok()
    }
}
