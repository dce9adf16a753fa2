//! Who a simulated machine is, and what it sets out to do.

use std::net::Ipv4Addr;

use smoltcp::wire::EthernetAddress;

use crate::Site;

/// A point at which a server holds something for its client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    MidTftp,
    /// Connected to the HTTP server, with no request sent.
    Connected,
    MidHttp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Boots,
    /// Hangs, while its stack goes on answering ARP and TCP probes.
    Stalls(Stage),
    /// Loses power.
    Vanishes(Stage),
    /// Is unknown to the server, and takes a pool address. Then it falls silent, so that only the
    /// server's own records can keep that address from being given again.
    TakesLease,
}

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub number: u16,
    pub role: Role,
}

impl Machine {
    /// One machine for each role, numbered from zero.
    pub fn numbered(roles: impl IntoIterator<Item = Role>) -> Vec<Self> {
        roles.into_iter().zip(0..).map(|(role, number)| Self { number, role }).collect()
    }

    pub fn name(&self) -> String {
        format!("node{:05}", self.number)
    }

    pub fn mac(&self) -> EthernetAddress {
        let [high, low] = self.number.to_be_bytes();
        EthernetAddress([2, 0, 0, 0, high, low])
    }

    pub fn reserved_ip(&self) -> Option<Ipv4Addr> {
        let ip = Ipv4Addr::from_bits(Site::SERVER.to_bits() + 1 + u32::from(self.number));
        (self.role != Role::TakesLease).then_some(ip)
    }
}

/// With colons, as servers write it; smoltcp uses hyphens.
pub fn mac_text(mac: EthernetAddress) -> String {
    mac.to_string().replace('-', ":")
}
