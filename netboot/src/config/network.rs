//! A `[[network]]` table.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;
use rackboot_contract::addressing::{Pool, is_host};
use rackboot_contract::model::Invalid;
use serde::Deserialize;

use crate::dhcp::options::{self, code};
use crate::dns::DomainName;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkConfig {
    /// None for a subnet behind a relay.
    pub interface: Option<String>,
    /// None takes the subnet of the interface's first address.
    pub subnet: Option<Ipv4Net>,
    pub server_address: Option<Ipv4Addr>,
    pub pool: Option<Pool>,
    pub conflict_check: bool,
    /// Unknown machines boot the probe.
    pub probe: bool,
    pub lease_time: Span,
    pub router: Option<Ipv4Addr>,
    /// None is this server.
    pub dns: Option<Vec<Ipv4Addr>>,
    /// None is `dns_domain`.
    pub search: Option<Vec<DomainName>>,
    pub ntp: Vec<Ipv4Addr>,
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

/// Any DHCP option, by number.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenOption")]
pub struct FreeOption {
    pub code: u8,
    pub value: Vec<u8>,
    /// Sent even to clients that do not ask for it.
    pub force: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenOption {
    code: u8,
    text: Option<String>,
    ips: Option<Vec<Ipv4Addr>>,
    hex: Option<String>,
    u8: Option<u8>,
    u16: Option<u16>,
    u32: Option<u32>,
    #[serde(default)]
    force: bool,
}

impl TryFrom<WrittenOption> for FreeOption {
    type Error = String;

    fn try_from(written: WrittenOption) -> Result<Self, String> {
        let WrittenOption { code, force, .. } = written;
        if code::MANAGED.contains(&code) {
            return Err(format!("option {code} is one that rackboot works out for each client"));
        }
        let from_hex = |digits: String| {
            hex::decode(digits.replace([':', ' '], "")).map_err(|error| format!("option {code}: {error}"))
        };
        let values = [
            written.text.map(String::into_bytes),
            written.ips.as_deref().map(options::addresses),
            written.hex.map(from_hex).transpose()?,
            written.u8.map(|number| vec![number]),
            written.u16.map(|number| number.to_be_bytes().into()),
            written.u32.map(|number| number.to_be_bytes().into()),
        ];
        match <[Vec<u8>; 1]>::try_from(Vec::from_iter(values.into_iter().flatten())) {
            Ok([value]) => Ok(Self { code, value, force }),
            Err(_) => Err(format!("option {code} needs exactly one of text, ips, hex, u8, u16 and u32")),
        }
    }
}

impl NetworkConfig {
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match (self.subnet, other.subnet) {
            (Some(a), Some(b)) => a.contains(&b) || b.contains(&a),
            _ => self.interface == other.interface,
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
        if self.mtu.is_some_and(|mtu| mtu < 576) {
            return Err("mtu must be at least 576".into());
        }
        if self.probe && self.pool.is_none() {
            return Err("probe needs a pool, from which unknown machines get their addresses".into());
        }
        let Some(net) = self.subnet else {
            let needs_subnet = self.pool.is_some() || self.router.is_some() || !self.routes.is_empty();
            return match (&self.interface, needs_subnet) {
                (None, _) => Err("it needs a subnet, an interface or both".into()),
                (_, true) => Err("pool, router and routes need a subnet".into()),
                _ => options::for_network(self, Ipv4Net::default(), Ipv4Addr::UNSPECIFIED, domain).map(drop),
            };
        };
        if net != net.trunc() {
            return Err(format!("{net} is an address in a subnet; write subnet = \"{}\"", net.trunc()));
        }
        if !(8..=31).contains(&net.prefix_len()) {
            return Err("the subnet's prefix must be from /8 to /31".into());
        }
        let pool_ends = self.pool.iter().flat_map(|pool| [("pool", pool.first), ("pool", pool.last)]);
        let gateways =
            self.routes.iter().filter(|route| !route.via.is_unspecified()).map(|route| ("routes", route.via));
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
        options::for_network(self, net, Ipv4Addr::UNSPECIFIED, domain).map(drop)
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
