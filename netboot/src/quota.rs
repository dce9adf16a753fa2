//! A bound on something that clients hold, in all and for each of them.

use std::net::IpAddr;

use hashbrown::HashMap;

pub struct Quota {
    limit: usize,
    limit_per_client: usize,
    in_use: usize,
    shares: HashMap<IpAddr, usize>,
}

impl Quota {
    /// No client gets more than half.
    pub fn new(limit: usize, limit_per_client: usize) -> Self {
        Self { limit, limit_per_client: limit_per_client.min(limit / 2), in_use: 0, shares: HashMap::new() }
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    pub fn is_full(&self) -> bool {
        self.in_use >= self.limit
    }

    /// Whether `client` got one.
    pub fn take(&mut self, client: IpAddr) -> bool {
        if self.is_full() || self.shares.get(&client).is_some_and(|share| *share >= self.limit_per_client) {
            return false;
        }
        self.in_use += 1;
        *self.shares.entry(client).or_default() += 1;
        true
    }

    pub fn give_back(&mut self, client: IpAddr) {
        self.in_use -= 1;
        self.shares.entry(client).and_replace_entry_with(|_, share| (share > 1).then_some(share - 1));
        if self.in_use == 0 {
            self.shares.shrink_to(16);
        }
    }
}
