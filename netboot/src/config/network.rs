//! A `[[network]]` table.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use rackboot_contract::addressing::{Pool, is_host};
use rackboot_contract::model::Invalid;
use serde::Deserialize;

use super::FreeOption;
use crate::dhcp::network_options;
use crate::dns::DomainName;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkConfig {
    /// None for a subnet behind a relay.
    pub interface: Option<String>,
    /// None takes the subnet of the interface's first IPv4 address.
    pub subnet: Option<IpNet>,
    pub server_address: Option<IpAddr>,
    pub pool: Option<Pool>,
    pub conflict_check: bool,
    /// Unknown machines boot the probe.
    pub probe: bool,
    /// Another server gives out the addresses, and we only the boot files.
    pub proxy: bool,
    pub router_advertisements: bool,
    pub lease_time: Span,
    pub router: Option<IpAddr>,
    /// None is this server.
    pub dns: Option<Vec<IpAddr>>,
    /// None is `dns_domain`.
    pub search: Option<Vec<DomainName>>,
    pub ntp: Vec<IpAddr>,
    pub mtu: Option<u16>,
    pub routes: Vec<Route>,
    pub options: Vec<FreeOption>,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        Self {
            interface: None,
            subnet: None,
            server_address: None,
            pool: None,
            conflict_check: true,
            probe: false,
            proxy: false,
            router_advertisements: false,
            lease_time: Span(12 * 3600),
            router: None,
            dns: None,
            search: None,
            ntp: Vec::new(),
            mtu: None,
            routes: Vec::new(),
            options: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub to: Ipv4Net,
    pub via: Ipv4Addr,
}

/// In seconds.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Span(pub u32);

impl TryFrom<toml::Value> for Span {
    type Error = Invalid;

    fn try_from(value: toml::Value) -> Result<Self, Invalid> {
        match value {
            toml::Value::String(text) => text.parse(),
            toml::Value::Integer(seconds) => seconds.to_string().parse(),
            other => other.type_str().parse(),
        }
    }
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.trim_end_matches(char::is_alphabetic);
        let unit = [("", 1), ("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]
            .into_iter()
            .find(|(name, _)| *name == &text[digits.len()..]);
        let seconds = unit
            .zip(digits.trim().parse::<u32>().ok())
            .and_then(|((_, unit), count)| count.checked_mul(unit));
        let cause = "write a time from 10 seconds to 365 days, such as \"90s\", \"30m\", \"12h\" or \"7d\"";
        seconds
            .filter(|seconds| (10..=365 * 86_400).contains(seconds))
            .map(Self)
            .ok_or_else(|| Invalid::new(text, "a length of time", cause))
    }
}

impl NetworkConfig {
    pub fn is_ipv4(&self) -> bool {
        self.subnet.is_none_or(|net| net.addr().is_ipv4())
    }

    /// With the same version of IP.
    pub(super) fn shares_link_with(&self, other: &Self) -> bool {
        self.interface.is_some() && self.interface == other.interface && self.is_ipv4() == other.is_ipv4()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match (self.subnet, other.subnet) {
            (Some(a), Some(b)) => a.contains(&b) || b.contains(&a),
            _ => self.shares_link_with(other),
        }
    }

    /// Refuses a key that would have no effect.
    fn check_kind(&self) -> Result<(), String> {
        let first =
            |keys: &[(&'static str, bool)]| keys.iter().find_map(|(key, is_set)| is_set.then_some(*key));
        let of_ipv4 = [
            ("proxy", self.proxy),
            ("probe", self.probe),
            ("router", self.router.is_some()),
            ("routes", !self.routes.is_empty()),
        ];
        let of_leases = [
            ("pool", self.pool.is_some()),
            ("dns", self.dns.is_some()),
            ("search", self.search.is_some()),
            ("ntp", !self.ntp.is_empty()),
            ("routes", !self.routes.is_empty()),
            ("options", !self.options.is_empty()),
        ];
        if let Some(key) = first(&of_ipv4).filter(|_| !self.is_ipv4()) {
            return Err(format!("{key} is only for IPv4"));
        }
        if let Some(key) = first(&of_leases).filter(|_| self.proxy) {
            return Err(format!("with proxy, {key} is for the other DHCP server to give"));
        }
        if self.router_advertisements && (self.is_ipv4() || self.interface.is_none()) {
            return Err("router_advertisements needs an interface and an IPv6 subnet".into());
        }
        let mut servers = self.dns.iter().flatten().chain(&self.ntp).chain(&self.server_address);
        match servers.find(|address| address.is_ipv4() != self.is_ipv4()) {
            Some(address) => {
                Err(format!("{address} is of the other IP version; give each version a [[network]]"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check(&self, domain: &DomainName) -> Result<(), String> {
        if self
            .interface
            .as_ref()
            .is_some_and(|name| !(1..16).contains(&name.len()) || name.contains([' ', '/', ':']))
        {
            return Err("that cannot be the name of an interface".into());
        }
        self.check_kind()?;
        let (least_mtu, prefixes) = if self.is_ipv4() { (576, 8..=31) } else { (1280, 32..=127) };
        if self.mtu.is_some_and(|mtu| mtu < least_mtu) {
            return Err(format!("mtu must be at least {least_mtu}"));
        }
        if self.probe && self.pool.is_none() {
            return Err("probe needs a pool, from which unknown machines get their addresses".into());
        }
        let Some(net) = self.subnet else {
            let needs_subnet = self.pool.is_some() || self.router.is_some() || !self.routes.is_empty();
            return match (&self.interface, needs_subnet) {
                (None, _) => Err("it needs a subnet, an interface or both".into()),
                (_, true) => Err("pool, router and routes need a subnet".into()),
                _ => network_options(self, IpNet::default(), IpNet::default().addr(), domain).map(drop),
            };
        };
        if net != net.trunc() {
            return Err(format!("{net} is an address in a subnet; write subnet = \"{}\"", net.trunc()));
        }
        if !prefixes.contains(&net.prefix_len()) {
            return Err(format!(
                "the subnet's prefix must be from /{} to /{}",
                prefixes.start(),
                prefixes.end()
            ));
        }
        if matches!(net.addr(), IpAddr::V6(first) if first.is_unicast_link_local() || first.is_multicast()) {
            return Err("the subnet must be a global or a unique local one, such as fd00:1::/64".into());
        }
        let pool_ends = self.pool.iter().flat_map(|pool| [("pool", pool.first), ("pool", pool.last)]);
        let gateways = self
            .routes
            .iter()
            .filter(|route| !route.via.is_unspecified())
            .map(|route| ("routes", route.via.into()));
        let server = self
            .server_address
            .filter(|_| self.interface.is_some())
            .map(|address| ("server_address", address));
        let mut inside =
            pool_ends.chain(gateways).chain(server).chain(self.router.map(|address| ("router", address)));
        if let Some((key, address)) = inside.find(|(_, address)| !is_host(net, *address)) {
            return Err(format!("{key}: {address} is not a host address in {net}"));
        }
        if let Some(route) = self.routes.iter().find(|route| route.to != route.to.trunc()) {
            return Err(format!("routes: write {}, not {}", route.to.trunc(), route.to));
        }
        network_options(self, net, net.addr(), domain).map(drop)
    }
}

impl fmt::Display for NetworkConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.subnet, &self.interface) {
            (Some(subnet), Some(interface)) => write!(f, "{subnet} on {interface}"),
            (Some(subnet), None) => write!(f, "{subnet}"),
            (None, interface) => write!(f, "on {}", interface.as_deref().unwrap_or("no interface")),
        }
    }
}
