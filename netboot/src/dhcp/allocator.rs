//! Choosing pool addresses, and checking with ARP that nobody uses them.
//!
//! Addresses are probed ahead of need. Each client that has to wait for a probe lengthens the queue by one, so
//! in a storm the waiting soon stops, and an idle server sends nothing.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use hashbrown::HashMap;
use rackboot_contract::addressing::Pool;
use rackboot_contract::model::Mac;

use super::frame;
use crate::site::Network;

/// How long a neighbour has to answer a probe.
const PROBE_WAIT: Duration = Duration::from_millis(100);
/// How long its silence is believed.
const PROBE_LIFE: Duration = Duration::from_secs(10);
const MAX_AHEAD: usize = 4096;
/// How long a full pool is not searched again.
const FULL_PAUSE: Duration = Duration::from_secs(1);

/// An ARP request that the caller must send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probe {
    pub link: u32,
    pub address: Ipv4Addr,
    from: Mac,
}

impl Probe {
    pub fn write_frame(self, out: &mut Vec<u8>) {
        out.clear();
        frame::arp_probe(out, self.from, self.address);
    }
}

#[derive(Default)]
pub(super) struct Allocator {
    cursors: HashMap<Pool, Cursor>,
    /// Offered addresses whose probe could still be answered, with the time when it no longer can.
    unproven: HashMap<IpAddr, Duration>,
    pub probes: Vec<Probe>,
}

/// Goes round the pool, so that the address that was given up longest ago is used again first.
struct Cursor {
    next: u32,
    /// Probed addresses, each with the end of its wait.
    ahead: VecDeque<(IpAddr, Duration)>,
    full_until: Duration,
}

impl Cursor {
    fn advance(&mut self, pool: Pool, is_free: impl Fn(IpAddr) -> bool, now: Duration) -> Option<IpAddr> {
        if now < self.full_until {
            return None;
        }
        let mut round = (0..pool.size()).map(|step| (self.next + step) % pool.size());
        let address_at = |offset| pool.address_at(offset);
        let found = round.find(|&offset| is_free(address_at(offset)));
        match found {
            Some(offset) => self.next = offset + 1,
            None => self.full_until = now + FULL_PAUSE,
        }
        found.map(address_at)
    }
}

impl Allocator {
    /// Picks an address for a new client. `highest_used` places the cursor after a restart.
    pub fn take(
        &mut self,
        network: &Network,
        is_free: impl Fn(IpAddr) -> bool,
        highest_used: impl FnOnce(Pool) -> Option<IpAddr>,
        now: Duration,
    ) -> Option<IpAddr> {
        let pool = network.subnet.pool?;
        let offset_of = |address| pool.offset_of(address);
        let cursor = self.cursors.entry(pool).or_insert_with(|| Cursor {
            next: highest_used(pool).map_or(0, |address| offset_of(address) + 1),
            ahead: VecDeque::new(),
            full_until: Duration::ZERO,
        });
        if network.probed_link().is_none() {
            return cursor.advance(pool, is_free, now);
        }
        if let Some(&(stale, _)) = cursor.ahead.front().filter(|(_, ready_at)| *ready_at + PROBE_LIFE < now) {
            cursor.next = offset_of(stale);
            cursor.ahead = VecDeque::new();
        }
        let probes = &mut self.probes;
        let mut probe_next = |cursor: &mut Cursor, taken: Option<IpAddr>| {
            let address = cursor.advance(pool, &is_free, now)?;
            // In a nearly full pool the cursor comes round to what is queued already.
            if Some(address) != taken && cursor.ahead.front().is_none_or(|(first, _)| *first != address) {
                probes.extend(probe(network, address));
                cursor.ahead.push_back((address, now + PROBE_WAIT));
            }
            Some(())
        };
        let (address, ready_at) = loop {
            match cursor.ahead.pop_front() {
                Some(candidate) if is_free(candidate.0) => break candidate,
                Some(_) => {}
                None => probe_next(cursor, None)?,
            }
        };
        let must_wait = now < ready_at;
        for _ in 0..=usize::from(must_wait && cursor.ahead.len() < MAX_AHEAD) {
            probe_next(cursor, Some(address));
        }
        if must_wait {
            self.unproven.insert(address, ready_at);
        }
        Some(address)
    }

    /// Checks an address that a client asked for by name, or had long ago.
    pub fn check(&mut self, network: &Network, address: IpAddr, now: Duration) {
        if let Some(probe) = probe(network, address) {
            self.probes.push(probe);
            self.unproven.insert(address, now + PROBE_WAIT);
        }
    }

    /// When `address` can be offered, if that is still to come.
    pub fn not_before(&self, address: IpAddr, now: Duration) -> Option<Duration> {
        self.unproven.get(&address).copied().filter(|ready_at| now < *ready_at)
    }

    pub fn address_freed(&mut self) {
        self.cursors.values_mut().for_each(|cursor| cursor.full_until = Duration::ZERO);
    }

    pub fn sweep(&mut self, now: Duration) {
        self.unproven.retain(|_, ready_at| now < *ready_at);
        self.unproven.shrink_to_fit();
    }
}

fn probe(network: &Network, address: IpAddr) -> Option<Probe> {
    let (link, IpAddr::V4(address)) = (network.probed_link()?, address) else { return None };
    Some(Probe { link: link.index, from: link.mac?, address })
}
