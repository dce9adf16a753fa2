//! What the model needs to know of the networks that a controller serves.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Invalid, Ipv4};

/// A range of addresses for unknown machines, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pool {
    pub first: Ipv4Addr,
    pub last: Ipv4Addr,
}

crate::serde_as_text!(Pool);
crate::schema_as_text!(Pool, "A range of addresses, as in 192.0.2.200-192.0.2.250");

impl Pool {
    /// Clients can make us remember every address of a pool, so its size bounds that memory.
    pub const MAX_SIZE: u32 = 1 << 18;

    pub fn contains(self, address: Ipv4Addr) -> bool {
        (self.first.to_bits()..=self.last.to_bits()).contains(&address.to_bits())
    }

    pub fn size(self) -> u32 {
        (self.last.to_bits() - self.first.to_bits()).saturating_add(1)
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
    pub net: Ipv4Net,
    pub pool: Option<Pool>,
    #[schema(value_type = Option<Ipv4>)]
    pub router: Option<Ipv4Addr>,
    /// Our address as this subnet's nodes reach it. Unknown while the interface or route is missing.
    #[schema(value_type = Option<Ipv4>)]
    pub server: Option<Ipv4Addr>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Addressing {
    pub subnets: Vec<Subnet>,
    /// Every IPv4 address of this host.
    #[serde(skip)]
    pub own_addresses: Vec<Ipv4Addr>,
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
    Router(Ipv4Net),
    #[error("is the network or broadcast address of {0}")]
    NotAHost(Ipv4Net),
}

impl Addressing {
    /// For a plane, which knows no controller's networks: every address fits, and every value of a template is there.
    pub fn anywhere() -> Self {
        let subnet =
            Subnet { net: Ipv4Net::default(), pool: None, router: Some(Ipv4Addr::UNSPECIFIED), server: None };
        Self {
            subnets: vec![subnet],
            own_addresses: Vec::new(),
            domain: "cluster.internal".into(),
            http_port: 80,
        }
    }

    /// Whether a node reaches `host`, a name or an address, without leaving the served networks.
    pub fn is_near(&self, host: &str) -> bool {
        match host.parse() {
            Ok(address) => self.own_addresses.contains(&address) || self.subnet_of(address).is_some(),
            Err(_) => {
                !host.contains('.') || host.to_ascii_lowercase().ends_with(&format!(".{}", self.domain))
            }
        }
    }

    pub fn subnet_of(&self, address: Ipv4Addr) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.net.contains(&address))
    }

    /// The subnet in which `address` can be reserved.
    pub fn place(&self, address: Ipv4Addr) -> Result<&Subnet, Misplaced> {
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
    pub fn unservable(&self, address: Ipv4Addr) -> Option<Misplaced> {
        self.place(address).err().filter(|cause| !matches!(cause, Misplaced::InPool(_)))
    }

    /// The start of every URL that nodes are given, such as `http://192.0.2.1`.
    pub fn origin(&self, server: Ipv4Addr) -> String {
        match self.http_port {
            80 => format!("http://{server}"),
            port => format!("http://{server}:{port}"),
        }
    }
}

/// Whether a machine on `net` can have this address. A /31 has no network or broadcast address (RFC 3021).
pub fn is_host(net: Ipv4Net, address: Ipv4Addr) -> bool {
    net.contains(&address)
        && (net.prefix_len() >= 31 || (address != net.network() && address != net.broadcast()))
}
