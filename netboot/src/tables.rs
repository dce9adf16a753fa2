//! All that the packet loops read. It is never changed, only replaced whole.

use std::net::IpAddr;
use std::sync::Arc;

use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::PortRef;
use rackboot_contract::model::Mac;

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

/// A client of TFTP or HTTP.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub address: IpAddr,
    /// The node's interface or the BMC that has this address.
    pub port: Option<PortRef<'a>>,
}

impl Tables {
    /// The node or BMC for which `address` is reserved.
    pub fn reserved_for(&self, address: IpAddr) -> Option<Subject> {
        self.intent.inventory.by_ip(address).map(Subject::from)
    }

    /// `holder` tells whom the address was seen to be given to. It is called only where another server gives them.
    pub fn asker(&self, address: IpAddr, holder: impl FnOnce() -> Option<Mac>) -> Asker<'_> {
        let inventory = &self.intent.inventory;
        let seen =
            self.site.network_of(address).filter(|network| network.subnet.proxy).and_then(|_| holder());
        Asker { address, port: seen.map_or_else(|| inventory.by_ip(address), |mac| inventory.by_mac(mac)) }
    }

    /// Whose timeline a request from `address` belongs to.
    pub fn subject_at(&self, address: IpAddr, leases: &Leases) -> Subject {
        let holder = || leases.get(address).map(|lease| lease.mac);
        let by_lease = || holder().map(|mac| Subject::of_mac(mac, &self.intent.inventory));
        self.asker(address, holder)
            .port
            .map(Subject::from)
            .or_else(by_lease)
            .unwrap_or(Subject::Address(address))
    }
}
