//! Who holds which pool address.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::time::Duration;

use hashbrown::{DefaultHashBuilder, HashSet, HashTable};
use rackboot_contract::addressing::Pool;
use rackboot_contract::model::Mac;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseState {
    /// Held for a client that has yet to ask for it. Never stored.
    Offered,
    Bound,
    /// The client found another machine on it.
    Declined,
    /// The machine answered ARP for it. Never stored.
    InUse,
    /// Another server gave it, on a network where we are its proxy. Never stored.
    Foreign,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub address: IpAddr,
    pub mac: Mac,
    pub state: LeaseState,
    /// In seconds on the service clock, so that no change of date can end it.
    pub until: u32,
    pub hostname: Option<Box<str>>,
}

impl Lease {
    /// Rounds up, so that the lease ends no sooner here than at the client.
    pub(super) fn new(address: IpAddr, mac: Mac, state: LeaseState, now: Duration, seconds: u32) -> Self {
        Self {
            address,
            mac,
            state,
            until: (now.as_secs() as u32).saturating_add(seconds + 1),
            hostname: None,
        }
    }

    pub(super) fn ended(&self, now: Duration) -> Self {
        Self { until: now.as_secs() as u32, hostname: None, ..*self }
    }

    pub fn is_live(&self, now: Duration) -> bool {
        now.as_secs() < self.until.into()
    }

    pub fn is_bound(&self, now: Duration) -> bool {
        self.state == LeaseState::Bound && self.is_live(now)
    }

    /// One machine can be seen using any number of addresses, so those are not indexed by MAC.
    fn owner(&self) -> Option<Mac> {
        (self.state != LeaseState::InUse).then_some(self.mac)
    }
}

/// One record for each address. A lease that has ended stays, so that its client gets the same address again.
#[derive(Default)]
pub struct Leases {
    records: Vec<Lease>,
    by_address: HashTable<u32>,
    by_owner: HashTable<u32>,
    by_hostname: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl FromIterator<Lease> for Leases {
    fn from_iter<I: IntoIterator<Item = Lease>>(records: I) -> Self {
        let mut leases = Self::default();
        records.into_iter().for_each(|lease| leases.put(lease));
        leases
    }
}

impl Leases {
    /// From stored records. Of those that have ended, one is kept for each client.
    pub fn restore(records: Vec<Lease>, now: Duration) -> Self {
        let mut remembered = HashSet::new();
        records.into_iter().filter(|lease| lease.is_live(now) || remembered.insert(lease.mac)).collect()
    }

    pub fn records(&self) -> &[Lease] {
        &self.records
    }

    fn slot_of(&self, address: IpAddr) -> Option<u32> {
        self.by_address
            .find(self.hasher.hash_one(address), |&slot| self.records[slot as usize].address == address)
            .copied()
    }

    pub fn get(&self, address: IpAddr) -> Option<&Lease> {
        self.slot_of(address).map(|slot| &self.records[slot as usize])
    }

    /// A client's records in `pool`. There are only a few.
    pub(super) fn of_client(&self, mac: Mac, pool: Pool) -> impl Iterator<Item = &Lease> {
        let candidates = self
            .by_owner
            .iter_hash(self.hasher.hash_one(Some(mac)))
            .map(|&slot| &self.records[slot as usize]);
        candidates.filter(move |lease| lease.mac == mac && pool.contains(lease.address))
    }

    /// Records an offer or a lease. Its client's ended ones in `pool` are forgotten, so they cannot pile up.
    pub(super) fn assign(&mut self, lease: Lease, pool: Option<Pool>, now: Duration) {
        let own = pool.into_iter().flat_map(|pool| self.of_client(lease.mac, pool));
        let forgotten = |old: &Lease| Lease { state: LeaseState::InUse, hostname: None, ..*old };
        let ended: Vec<Lease> =
            own.filter(|old| !old.is_live(now) && old.address != lease.address).map(forgotten).collect();
        ended.into_iter().chain([lease]).for_each(|lease| self.put(lease));
    }

    pub fn by_hostname(&self, name: &str) -> Option<&Lease> {
        let is_named = |&slot: &u32| self.records[slot as usize].hostname.as_deref() == Some(name);
        self.by_hostname
            .find(self.hasher.hash_one(Some(name)), is_named)
            .map(|&slot| &self.records[slot as usize])
    }

    /// Replaces the record of that address. Of two leases with one host name, the longer-lived keeps it.
    pub(super) fn put(&mut self, mut lease: Lease) {
        let namesake = lease.hostname.as_deref().and_then(|name| self.by_hostname(name));
        match namesake.filter(|other| other.address != lease.address) {
            Some(other) if other.until > lease.until => lease.hostname = None,
            Some(other) => self.put(Lease { hostname: None, ..other.clone() }),
            None => {}
        }
        let known = self.slot_of(lease.address);
        let Self { records, by_address, by_owner, by_hostname, hasher } = self;
        let slot = known.unwrap_or(records.len() as u32);
        let old = match records.get_mut(slot as usize) {
            Some(record) => Some(std::mem::replace(record, lease)),
            None => {
                records.push(lease);
                None
            }
        };
        let record = |slot: &u32| &records[*slot as usize];
        if old.is_none() {
            let hash = |slot: &u32| hasher.hash_one(record(slot).address);
            by_address.insert_unique(hash(&slot), slot, hash);
        }
        reindex(by_owner, hasher, slot, old.as_ref().and_then(Lease::owner), |slot| record(slot).owner());
        let old_name = old.as_ref().and_then(|old| old.hostname.as_deref());
        reindex(by_hostname, hasher, slot, old_name, |slot| record(slot).hostname.as_deref());
    }

    /// Forgets offers and quarantines that have run out.
    pub(super) fn sweep(&mut self, now: Duration) {
        let is_kept = |lease: &Lease| lease.state == LeaseState::Bound || lease.is_live(now);
        // Rebuilding takes time from the packet loop, so it waits until it frees a good part.
        if self.records.iter().filter(|lease| !is_kept(lease)).count() * 4 > self.records.len() {
            *self = std::mem::take(&mut self.records).into_iter().filter(is_kept).collect();
        }
    }
}

/// Moves `slot` from its old key to its present one. A slot without a key is not in the index.
fn reindex<K: std::hash::Hash + PartialEq>(
    index: &mut HashTable<u32>,
    hasher: &DefaultHashBuilder,
    slot: u32,
    old: Option<K>,
    key_of: impl Fn(&u32) -> Option<K>,
) {
    let new = key_of(&slot);
    if new == old {
        return;
    }
    if let Ok(entry) = index.find_entry(hasher.hash_one(&old), |&other| other == slot) {
        entry.remove();
    }
    if new.is_some() {
        index.insert_unique(hasher.hash_one(&new), slot, |slot| hasher.hash_one(key_of(slot)));
    }
}
