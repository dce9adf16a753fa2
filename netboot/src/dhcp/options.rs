//! Option codes, their encoding, and the options that a network gives all its clients.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::config::{NetworkConfig, Route};
use crate::dns::DomainName;

pub mod code {
    pub const PAD: u8 = 0;
    pub const SUBNET_MASK: u8 = 1;
    pub const ROUTER: u8 = 3;
    pub const DNS: u8 = 6;
    pub const HOST_NAME: u8 = 12;
    pub const DOMAIN_NAME: u8 = 15;
    pub const ROOT_PATH: u8 = 17;
    pub const MTU: u8 = 26;
    pub const BROADCAST: u8 = 28;
    pub const NTP: u8 = 42;
    pub const REQUESTED_ADDRESS: u8 = 50;
    pub const LEASE_TIME: u8 = 51;
    pub const OVERLOAD: u8 = 52;
    pub const MESSAGE_TYPE: u8 = 53;
    pub const SERVER_ID: u8 = 54;
    pub const PARAMETER_LIST: u8 = 55;
    pub const MAX_MESSAGE_SIZE: u8 = 57;
    pub const RENEWAL_TIME: u8 = 58;
    pub const REBINDING_TIME: u8 = 59;
    pub const VENDOR_CLASS: u8 = 60;
    pub const CLIENT_ID: u8 = 61;
    pub const BOOT_FILE: u8 = 67;
    pub const USER_CLASS: u8 = 77;
    pub const RELAY_AGENT: u8 = 82;
    pub const ARCHITECTURE: u8 = 93;
    pub const MACHINE_UUID: u8 = 97;
    pub const SUBNET_SELECTION: u8 = 118;
    pub const SEARCH: u8 = 119;
    pub const CLASSLESS_ROUTES: u8 = 121;
    pub const IPXE: u8 = 175;
    pub const END: u8 = 255;

    /// Those that the configuration cannot set.
    #[rustfmt::skip]
    pub const MANAGED: [u8; 20] = [
        PAD, SUBNET_MASK, HOST_NAME, REQUESTED_ADDRESS, LEASE_TIME, OVERLOAD, MESSAGE_TYPE, SERVER_ID,
        PARAMETER_LIST, MAX_MESSAGE_SIZE, RENEWAL_TIME, REBINDING_TIME, VENDOR_CLASS, CLIENT_ID, BOOT_FILE,
        RELAY_AGENT, MACHINE_UUID, SUBNET_SELECTION, IPXE, END,
    ];
}

/// What is left of a 1500-byte packet beside the header and the options that differ by client.
const MAX_NETWORK_OPTIONS_LEN: usize = 1000;

/// Encoded once, when the configuration is read.
pub struct NetworkOption {
    pub(super) code: u8,
    pub(super) forced: bool,
    pub(super) encoded: Vec<u8>,
}

/// Appends an option, in several parts if it is long (RFC 3396).
pub(super) fn put(out: &mut Vec<u8>, code: u8, value: &[u8]) {
    let mut rest = value;
    loop {
        let part;
        (part, rest) = rest.split_at(rest.len().min(255));
        out.extend_from_slice(&[code, part.len() as u8]);
        out.extend_from_slice(part);
        if rest.is_empty() {
            return;
        }
    }
}

/// Walks options or sub-options, and stops at End or at one that is cut short.
pub(super) fn walk(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        loop {
            match *bytes {
                [code::PAD, ref rest @ ..] => bytes = rest,
                [code, length, ref rest @ ..] if code != code::END => {
                    let value;
                    (value, bytes) = rest.split_at_checked(length.into())?;
                    return Some((code, value));
                }
                _ => return None,
            }
        }
    })
}

pub(crate) fn addresses(list: &[Ipv4Addr]) -> Vec<u8> {
    list.iter().flat_map(Ipv4Addr::octets).collect()
}

/// In order of importance, since a small reply leaves out the last.
pub(crate) fn for_network(
    network: &NetworkConfig,
    net: Ipv4Net,
    server: Ipv4Addr,
    domain: &DomainName,
) -> Result<Vec<NetworkOption>, String> {
    let search = network.search.as_deref().unwrap_or(std::slice::from_ref(domain));
    let free = &network.options;
    // The last column says whether the operator set it, or it is a default that a free-form option may replace.
    let keyed = [
        (code::SUBNET_MASK, addresses(&[net.netmask()]), true),
        (code::ROUTER, addresses(network.router.as_slice()), true),
        (code::DNS, addresses(network.dns.as_deref().unwrap_or(&[server])), network.dns.is_some()),
        (code::MTU, network.mtu.iter().flat_map(|mtu| mtu.to_be_bytes()).collect(), true),
        (code::DOMAIN_NAME, domain.to_string().into_bytes(), false),
        (code::NTP, addresses(&network.ntp), true),
        (code::CLASSLESS_ROUTES, classless_routes(network), true),
        (code::SEARCH, search.iter().flat_map(DomainName::wire).copied().collect(), network.search.is_some()),
        (code::BROADCAST, addresses(&[net.broadcast()]), false),
    ];
    let keyed = keyed.iter().filter(|(code, value, set)| {
        !value.is_empty() && (*set || free.iter().all(|other| other.code != *code))
    });
    // Some clients need the mask and the router and do not ask for them.
    let keyed =
        keyed.map(|(code, value, _)| (*code, value, matches!(*code, code::SUBNET_MASK | code::ROUTER)));
    let mut options: Vec<NetworkOption> = Vec::new();
    for (code, value, forced) in
        keyed.chain(free.iter().map(|option| (option.code, &option.value, option.force)))
    {
        if options.iter().any(|other| other.code == code) {
            return Err(format!("option {code} is set twice"));
        }
        let mut encoded = Vec::new();
        put(&mut encoded, code, value);
        options.push(NetworkOption { code, forced, encoded });
    }
    match options.iter().map(|option| option.encoded.len()).sum() {
        ..=MAX_NETWORK_OPTIONS_LEN => Ok(options),
        length => Err(format!(
            "its options take {length} bytes, and a reply has room for {MAX_NETWORK_OPTIONS_LEN}"
        )),
    }
}

/// A client that takes these routes ignores the router option, so the default route is repeated (RFC 3442).
fn classless_routes(network: &NetworkConfig) -> Vec<u8> {
    let lacks_default =
        !network.routes.is_empty() && network.routes.iter().all(|route| route.to.prefix_len() > 0);
    let default = network.router.filter(|_| lacks_default).map(|via| Route { to: Ipv4Net::default(), via });
    let encode = |Route { to, via }: &Route| {
        let significant = &to.network().octets()[..usize::from(to.prefix_len().div_ceil(8))];
        [&[to.prefix_len()], significant, &via.octets()].concat()
    };
    network.routes.iter().chain(&default).flat_map(encode).collect()
}
