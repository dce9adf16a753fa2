//! The options that a network gives all its clients, in either version of DHCP.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{v4, v6};
use crate::config::NetworkConfig;
use crate::dns::DomainName;

/// What is left of a packet beside the header and the options that differ by client.
const MAX_LEN: usize = 1000;

/// Encoded once, when the configuration is read.
pub(crate) struct NetworkOption {
    pub(super) code: u16,
    pub(super) forced: bool,
    pub(super) encoded: Vec<u8>,
}

/// An option that has a key of its own. It is left out if its value is empty.
pub(super) struct Keyed {
    pub code: u16,
    pub value: Vec<u8>,
    /// Otherwise it is a default, which a free-form option may replace.
    pub is_set: bool,
    pub forced: bool,
}

pub(crate) fn addresses(list: &[IpAddr]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for address in list {
        match address {
            IpAddr::V4(address) => bytes.extend(address.octets()),
            IpAddr::V6(address) => bytes.extend(address.octets()),
        }
    }
    bytes
}

/// In order of importance, since a small reply leaves out the last.
pub(crate) fn network_options(
    network: &NetworkConfig,
    net: IpNet,
    server: IpAddr,
    domain: &DomainName,
) -> Result<Vec<NetworkOption>, String> {
    let (is_ipv4, free) = (network.is_ipv4(), &network.options);
    let is_managed = |code: u16| {
        if is_ipv4 { v4::code::MANAGED.contains(&(code as u8)) } else { v6::code::MANAGED.contains(&code) }
    };
    free.iter().try_for_each(|option| option.check(is_ipv4, is_managed))?;
    let dns = addresses(network.dns.as_deref().unwrap_or(&[server]));
    let search = network.search.as_deref().unwrap_or(std::slice::from_ref(domain));
    let search = search.iter().flat_map(DomainName::wire).copied().collect();
    let keyed = if is_ipv4 {
        v4::keyed_options(network, net, domain, dns, search)
    } else {
        v6::keyed_options(network, dns, search)
    };
    let keyed = keyed.iter().filter(|one| {
        !one.value.is_empty() && (one.is_set || free.iter().all(|other| other.code != one.code))
    });
    let keyed = keyed.map(|one| (one.code, &one.value, one.forced));
    let mut options: Vec<NetworkOption> = Vec::new();
    for (code, value, forced) in
        keyed.chain(free.iter().map(|option| (option.code, &option.value, option.force)))
    {
        if options.iter().any(|other| other.code == code) {
            return Err(format!("option {code} is set twice"));
        }
        let mut encoded = Vec::new();
        if is_ipv4 {
            v4::put(&mut encoded, code as u8, value)
        } else {
            v6::put(&mut encoded, code, value)
        }
        options.push(NetworkOption { code, forced, encoded });
    }
    match options.iter().map(|option| option.encoded.len()).sum() {
        ..=MAX_LEN => Ok(options),
        length => Err(format!("its options take {length} bytes, and a reply has room for {MAX_LEN}")),
    }
}
