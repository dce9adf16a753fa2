//! All that the packet loops read. It is never changed, only replaced whole.

use std::net::Ipv4Addr;
use std::sync::Arc;

use rackboot_contract::intent::Intent;

use crate::dhcp::Leases;
use crate::event::Subject;
use crate::site::Site;

#[derive(Clone)]
pub struct Tables {
    pub site: Arc<Site>,
    pub intent: Arc<Intent>,
    /// The stored intent could not be read. An unknown machine may then be a node, and is not told otherwise.
    pub intent_lost: bool,
}

impl Tables {
    /// The node or BMC for which `address` is reserved.
    pub fn reserved_for(&self, address: Ipv4Addr) -> Option<Subject> {
        self.intent.inventory.by_ip(address).map(Subject::from)
    }

    /// Whose timeline a request from `address` belongs to.
    pub fn subject_at(&self, address: Ipv4Addr, leases: &Leases) -> Subject {
        let by_lease = || leases.get(address).map(|lease| Subject::of_mac(lease.mac, &self.intent.inventory));
        self.reserved_for(address).or_else(by_lease).unwrap_or(Subject::Address(address))
    }
}
