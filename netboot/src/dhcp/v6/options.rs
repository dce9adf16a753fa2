//! Option codes, and their encoding.

use crate::config::NetworkConfig;
use crate::dhcp::options::{Keyed, addresses};

pub mod code {
    pub const CLIENT_ID: u16 = 1;
    pub const SERVER_ID: u16 = 2;
    pub const IA_NA: u16 = 3;
    pub const IA_ADDRESS: u16 = 5;
    pub const OPTION_REQUEST: u16 = 6;
    pub const PREFERENCE: u16 = 7;
    pub const RELAY_MESSAGE: u16 = 9;
    pub const STATUS: u16 = 13;
    pub const USER_CLASS: u16 = 15;
    pub const VENDOR_CLASS: u16 = 16;
    pub const INTERFACE_ID: u16 = 18;
    pub const DNS: u16 = 23;
    pub const SEARCH: u16 = 24;
    pub const IA_PD: u16 = 25;
    pub const SNTP: u16 = 31;
    pub const FQDN: u16 = 39;
    pub const NTP: u16 = 56;
    pub const BOOT_URL: u16 = 59;
    pub const ARCHITECTURE: u16 = 61;
    pub const CLIENT_LINK_ADDRESS: u16 = 79;
    pub const RELAY_SOURCE_PORT: u16 = 135;

    /// Those that the configuration cannot set.
    #[rustfmt::skip]
    pub const MANAGED: [u16; 13] = [
        0, CLIENT_ID, SERVER_ID, IA_NA, IA_ADDRESS, OPTION_REQUEST, PREFERENCE, RELAY_MESSAGE, STATUS, VENDOR_CLASS,
        IA_PD, FQDN, BOOT_URL,
    ];
}

/// A sub-option of the NTP option (RFC 5908).
const NTP_ADDRESS: u16 = 1;

/// Appends an option whose value `write` appends.
pub(super) fn nest(out: &mut Vec<u8>, code: u16, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend(code.to_be_bytes().into_iter().chain([0, 0]));
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u16;
    out[start - 2..start].copy_from_slice(&length.to_be_bytes());
}

pub(crate) fn put(out: &mut Vec<u8>, code: u16, value: &[u8]) {
    nest(out, code, |out| out.extend_from_slice(value));
}

/// Walks options, and stops at one that is cut short.
pub(super) fn walk(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (&[code_high, code_low, high, low], rest) = bytes.split_first_chunk()?;
        let value;
        (value, bytes) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        Some((u16::from_be_bytes([code_high, code_low]), value))
    })
}

pub(super) fn find(options: &[u8], wanted: u16) -> Option<&[u8]> {
    walk(options).find_map(|(code, value)| (code == wanted).then_some(value))
}

pub(in crate::dhcp) fn keyed_options(network: &NetworkConfig, dns: Vec<u8>, search: Vec<u8>) -> Vec<Keyed> {
    let mut ntp = Vec::new();
    network.ntp.iter().for_each(|&server| put(&mut ntp, NTP_ADDRESS, &addresses(&[server])));
    let keyed = [
        (code::DNS, dns, network.dns.is_some()),
        (code::SEARCH, search, network.search.is_some()),
        (code::NTP, ntp, true),
        (code::SNTP, addresses(&network.ntp), false),
    ];
    keyed.map(|(code, value, is_set)| Keyed { code, value, is_set, forced: false }).into()
}
