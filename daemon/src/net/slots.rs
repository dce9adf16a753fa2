//! Places for connections and transfers, which are given back when they are dropped.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use rackboot_netboot::quota::Quota;
use rackboot_netboot::site::Site;

pub struct Slots(Mutex<Quota>);

pub struct Slot(Arc<Slots>, IpAddr);

impl Slots {
    pub fn new(limit: usize, limit_per_client: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Quota::new(limit, limit_per_client))))
    }

    pub fn in_use(&self) -> usize {
        self.0.lock().in_use()
    }

    pub fn is_full(&self) -> bool {
        self.0.lock().is_full()
    }

    /// All clients outside the served subnets count as one, so that they cannot crowd out the nodes.
    pub fn take(self: &Arc<Self>, client: IpAddr, site: &Site) -> Option<Slot> {
        let client = if site.serves(client) { client } else { Ipv4Addr::UNSPECIFIED.into() };
        self.0.lock().take(client).then(|| Slot(self.clone(), client))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.lock().give_back(self.1);
    }
}
