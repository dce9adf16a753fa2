//! What the model needs to know of the networks that a controller serves.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::inventory::{NodeRef, PortRef};
use crate::model::{Invalid, Ip};

/// A range of addresses for unknown machines, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pool {
    pub first: IpAddr,
    pub last: IpAddr,
}

crate::serde_as_text!(Pool);
crate::schema_as_text!(Pool, "A range of addresses, as in 192.0.2.200-192.0.2.250");

impl Pool {
    /// Clients can make us remember every address of a pool, so its size bounds that memory.
    pub const MAX_SIZE: u32 = 1 << 18;

    pub fn contains(self, address: IpAddr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    pub fn size(self) -> u32 {
        self.offset_of(self.last).saturating_add(1)
    }

    /// `address` is in the pool.
    pub fn offset_of(self, address: IpAddr) -> u32 {
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        (bits(address) - bits(self.first)).try_into().unwrap_or(u32::MAX)
    }

    pub fn address_at(self, offset: u32) -> IpAddr {
        match self.first {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + offset).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() + u128::from(offset)).into(),
        }
    }
}

impl FromStr for Pool {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |cause: &str| Invalid::new(text, "a pool", cause);
        let ends = text
            .split_once('-')
            .and_then(|(first, last)| first.trim().parse().ok().zip(last.trim().parse().ok()));
        let (first, last) =
            ends.ok_or_else(|| invalid("write two whole addresses, as in 192.0.2.200-192.0.2.250"))?;
        match (Self { first, last }) {
            _ if first.is_ipv4() != last.is_ipv4() => Err(invalid("it mixes IPv4 and IPv6")),
            _ if first > last => Err(invalid("its first address is above its last")),
            pool if pool.size() > Self::MAX_SIZE => Err(invalid("it has more than 262,144 addresses")),
            pool => Ok(pool),
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Subnet {
    #[schema(value_type = String)]
    pub net: IpNet,
    pub pool: Option<Pool>,
    #[schema(value_type = Option<Ip>)]
    pub router: Option<IpAddr>,
    /// Our address as this subnet's nodes reach it. Unknown while the interface or route is missing.
    #[schema(value_type = Option<Ip>)]
    pub server: Option<IpAddr>,
    /// Another DHCP server gives out its addresses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proxy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Addressing {
    pub subnets: Vec<Subnet>,
    /// Every address of this host.
    #[serde(skip)]
    pub own_addresses: Vec<IpAddr>,
    pub domain: String,
    pub http_port: u16,
}

/// Why a node cannot have an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Misplaced {
    #[error("is in no subnet that this server is configured for")]
    NoSubnet,
    #[error("is in the pool {0}, which is for unknown machines")]
    InPool(Pool),
    #[error("is the server's own")]
    Server,
    #[error("is the router of {0}")]
    Router(IpNet),
    #[error("is the network or broadcast address of {0}")]
    NotAHost(IpNet),
}

impl Addressing {
    /// For a plane, which knows no controller's networks: every address fits, and every value of a template is there.
    pub fn anywhere() -> Self {
        let everything = |any: IpAddr| Subnet {
            net: IpNet::new_assert(any, 0),
            pool: None,
            router: Some(any),
            server: None,
            proxy: any.is_ipv4(),
        };
        Self {
            subnets: vec![everything(Ipv4Addr::UNSPECIFIED.into()), everything(Ipv6Addr::UNSPECIFIED.into())],
            own_addresses: Vec::new(),
            domain: "cluster.internal".into(),
            http_port: 80,
        }
    }

    /// Whether a node reaches `host`, a name or an address, without leaving the served networks.
    pub fn is_near(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse() {
            Ok::<IpAddr, _>(address) => {
                self.own_addresses.contains(&address) || self.subnet_of(address).is_some()
            }
            Err(_) => {
                !host.contains('.') || host.to_ascii_lowercase().ends_with(&format!(".{}", self.domain))
            }
        }
    }

    pub fn subnet_of(&self, address: impl Into<IpAddr>) -> Option<&Subnet> {
        let address = address.into();
        self.subnets.iter().find(|subnet| subnet.net.contains(&address))
    }

    /// The subnet in which `address` can be reserved.
    pub fn place(&self, address: IpAddr) -> Result<&Subnet, Misplaced> {
        if self.own_addresses.contains(&address) {
            return Err(Misplaced::Server);
        }
        let subnet = self.subnet_of(address).ok_or(Misplaced::NoSubnet)?;
        match subnet.pool {
            _ if subnet.server == Some(address) => Err(Misplaced::Server),
            _ if subnet.router == Some(address) => Err(Misplaced::Router(subnet.net)),
            _ if !is_host(subnet.net, address) => Err(Misplaced::NotAHost(subnet.net)),
            Some(pool) if pool.contains(address) => Err(Misplaced::InPool(pool)),
            _ => Ok(subnet),
        }
    }

    /// Why a reservation that is already stored cannot be served. One in a pool can, since pools skip it.
    pub fn unservable(&self, address: IpAddr) -> Option<Misplaced> {
        self.place(address).err().filter(|cause| !matches!(cause, Misplaced::InPool(_)))
    }

    /// The start of every URL that nodes are given, such as `http://192.0.2.1`.
    pub fn origin(&self, server: IpAddr) -> String {
        match self.http_port {
            80 => format!("http://{}", url_host(server)),
            port => format!("http://{}:{port}", url_host(server)),
        }
    }

    /// Each interface that `node` can boot through, with its subnet and its address there. A node that has no
    /// reservation can boot where another server gives it an address, for which the subnet's own stands in.
    pub fn ways_to_boot<'a>(
        &'a self,
        node: NodeRef<'a>,
    ) -> impl Iterator<Item = (PortRef<'a>, &'a Subnet, IpAddr)> {
        let reserved = node.boot_ports().flat_map(move |port| {
            port.addresses().filter_map(move |address| Some((port, self.subnet_of(address)?, address)))
        });
        let proxied = self.subnets.iter().find(|subnet| subnet.proxy).and_then(|subnet| {
            let port =
                node.host_port().filter(|port| port.mac().is_some() && node.boot_ports().next().is_none())?;
            Some((port, subnet, subnet.net.network()))
        });
        reserved.chain(proxied)
    }
}

pub fn ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    if let IpAddr::V4(address) = address { Some(address) } else { None }
}

/// An address as it stands in a URL.
pub fn url_host(address: IpAddr) -> String {
    if address.is_ipv4() { address.to_string() } else { format!("[{address}]") }
}

/// Whether a machine on `net` can have this address. A link of two has no network or broadcast address (RFC 3021).
pub fn is_host(net: IpNet, address: IpAddr) -> bool {
    let is_special = || address == net.network() || (address.is_ipv4() && address == net.broadcast());
    net.contains(&address) && (net.prefix_len() + 1 >= net.max_prefix_len() || !is_special())
}
