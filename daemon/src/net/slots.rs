//! Bounds on connections and transfers, in all and for each client.

use std::net::Ipv4Addr;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use rackboot_netboot::site::Site;

pub struct Slots {
    limit: usize,
    limit_per_client: usize,
    /// The total, and each client's share.
    taken: Mutex<(usize, HashMap<Ipv4Addr, usize>)>,
}

/// Gives its place back when dropped.
pub struct Slot(Arc<Slots>, Ipv4Addr);

impl Slots {
    pub fn new(limit: usize, limit_per_client: usize) -> Arc<Self> {
        Arc::new(Self { limit, limit_per_client: limit_per_client.min(limit / 2), taken: Mutex::default() })
    }

    pub fn in_use(&self) -> usize {
        self.taken.lock().0
    }

    pub fn is_full(&self) -> bool {
        self.in_use() >= self.limit
    }

    /// All clients outside the served subnets count as one, so that they cannot crowd out the nodes.
    pub fn take(self: &Arc<Self>, client: Ipv4Addr, site: &Site) -> Option<Slot> {
        let client = if site.serves(client) { client } else { Ipv4Addr::UNSPECIFIED };
        let (total, shares) = &mut *self.taken.lock();
        if *total >= self.limit || shares.get(&client).is_some_and(|share| *share >= self.limit_per_client) {
            return None;
        }
        *total += 1;
        *shares.entry(client).or_default() += 1;
        Some(Slot(self.clone(), client))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let (total, shares) = &mut *self.0.taken.lock();
        *total -= 1;
        shares.entry(self.1).and_replace_entry_with(|_, share| (share > 1).then_some(share - 1));
        if *total == 0 {
            shares.shrink_to(16);
        }
    }
}
