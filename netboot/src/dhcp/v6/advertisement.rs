//! Router advertisements (RFC 4861), for links that have no router to send them. DHCPv6 gives no prefix, so without
//! one a node could not even reach its neighbours. They never make this host anyone's default router.

use std::net::Ipv6Addr;

use crate::dhcp::addresses;
use crate::site::Site;

pub const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
pub const ALL_ROUTERS: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2);

const SOLICITATION: u8 = 133;
const ADVERTISEMENT: u8 = 134;
/// Addresses and other settings come from DHCPv6.
const MANAGED_AND_OTHER: u8 = 0xc0;
/// Without the flag by which nodes would make up addresses of their own.
const ON_LINK: u8 = 0x80;
const PREFIX_OPTION: [u8; 2] = [3, 4];
const MTU_OPTION: [u8; 2] = [5, 1];
/// In seconds. Running nodes must keep their route through any outage of this host.
const PREFIX_LIFETIME: u32 = 30 * 86_400;

pub fn is_solicitation(message: &[u8]) -> bool {
    matches!(message, [SOLICITATION, 0, _, _, _, _, _, _, ..])
}

/// The ICMPv6 message for a link. The kernel fills in its checksum.
pub fn advertisement(site: &Site, link: u32) -> Vec<u8> {
    let networks = || site.networks.iter().filter(|network| network.advertises && network.is_on(link));
    // No hop limit, and zero for the router's lifetime and for the two timers.
    let mut message = vec![ADVERTISEMENT, 0, 0, 0, 0, MANAGED_AND_OTHER];
    message.resize(16, 0);
    for net in networks().map(|network| network.subnet.net) {
        message.extend(PREFIX_OPTION.into_iter().chain([net.prefix_len(), ON_LINK]));
        message.extend([PREFIX_LIFETIME, PREFIX_LIFETIME, 0].map(u32::to_be_bytes).as_flattened());
        message.extend(addresses(&[net.network()]));
    }
    if let Some(mtu) = networks().filter_map(|network| network.mtu).min() {
        message.extend(MTU_OPTION.into_iter().chain([0, 0]).chain(u32::from(mtu).to_be_bytes()));
    }
    message
}
