//! A client's message, read in place. An option that is wrong counts as absent and never costs the others.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use dhcproto::v4::{MAGIC, MessageType, Opcode, borrowed};
use rackboot_contract::model::{Mac, Name};

use super::options::{code, walk};
use crate::event::Ignored;

pub(super) const SNAME: std::ops::Range<usize> = 44..108;
pub(super) const FILE: std::ops::Range<usize> = 108..236;
pub(super) const OPTIONS_AT: usize = 240;

/// Sub-options of option 82 (RFC 3527, RFC 5107, RFC 8357).
const LINK_SELECTION: u8 = 5;
const SERVER_ID_OVERRIDE: u8 = 11;
const RELAY_SOURCE_PORT: u8 = 19;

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
    options: [Option<Cow<'a, [u8]>>; KEPT.len()],
}

fn address(bytes: &[u8]) -> Option<Ipv4Addr> {
    specified(<[u8; 4]>::try_from(bytes).ok()?.into())
}

fn specified(address: Ipv4Addr) -> Option<Ipv4Addr> {
    Some(address).filter(|address| !address.is_unspecified())
}

impl<'a> Request<'a> {
    pub fn parse(datagram: &'a [u8]) -> Result<Self, Ignored> {
        let header = borrowed::Message::new(datagram).map_err(|_| Ignored::Malformed)?;
        if header.opcode() != Opcode::BootRequest {
            return Err(Ignored::NotARequest);
        }
        let mac = (header.hlen() == 6).then(|| header.chaddr().try_into().ok().map(Mac)).flatten();
        let mut request = Self {
            datagram,
            mac: mac.filter(|mac| mac.is_unicast()).ok_or(Ignored::NotEthernet)?,
            ciaddr: specified(header.ciaddr()),
            giaddr: specified(header.giaddr()),
            wants_broadcast: header.flags().broadcast(),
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
