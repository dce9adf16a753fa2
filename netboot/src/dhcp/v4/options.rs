//! Option codes, and their encoding.

use ipnet::{IpNet, Ipv4Net};
use rackboot_contract::addressing::ipv4;

use crate::config::{NetworkConfig, Route};
use crate::dhcp::options::{Keyed, addresses};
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
    pub const VENDOR_OPTIONS: u8 = 43;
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

/// Appends an option, in several parts if it is long (RFC 3396).
pub(crate) fn put(out: &mut Vec<u8>, code: u8, value: &[u8]) {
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
pub(crate) fn walk(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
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

pub(in crate::dhcp) fn keyed_options(
    network: &NetworkConfig,
    net: IpNet,
    domain: &DomainName,
    dns: Vec<u8>,
    search: Vec<u8>,
) -> Vec<Keyed> {
    let keyed = [
        (code::SUBNET_MASK, addresses(&[net.netmask()]), true),
        (code::ROUTER, addresses(network.router.as_slice()), true),
        (code::DNS, dns, network.dns.is_some()),
        (code::MTU, network.mtu.iter().flat_map(|mtu| mtu.to_be_bytes()).collect(), true),
        (code::DOMAIN_NAME, domain.to_string().into_bytes(), false),
        (code::NTP, addresses(&network.ntp), true),
        (code::CLASSLESS_ROUTES, classless_routes(network), true),
        (code::SEARCH, search, network.search.is_some()),
        (code::BROADCAST, addresses(&[net.broadcast()]), false),
    ];
    // Some clients need the mask and the router and do not ask for them.
    let is_forced = |code| matches!(code, code::SUBNET_MASK | code::ROUTER);
    keyed
        .map(|(code, value, is_set)| Keyed { code: code.into(), value, is_set, forced: is_forced(code) })
        .into()
}

/// A client that takes these routes ignores the router option, so the default route is repeated (RFC 3442).
fn classless_routes(network: &NetworkConfig) -> Vec<u8> {
    let lacks_default =
        !network.routes.is_empty() && network.routes.iter().all(|route| route.to.prefix_len() > 0);
    let default = network
        .router
        .and_then(ipv4)
        .filter(|_| lacks_default)
        .map(|via| Route { to: Ipv4Net::default(), via });
    let encode = |Route { to, via }: &Route| {
        let significant = &to.network().octets()[..usize::from(to.prefix_len().div_ceil(8))];
        [&[to.prefix_len()], significant, &via.octets()].concat()
    };
    network.routes.iter().chain(&default).flat_map(encode).collect()
}
