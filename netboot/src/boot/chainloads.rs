//! Which nodes have fetched a loader and not yet a script.

use std::net::Ipv4Addr;
use std::time::Duration;

use hashbrown::HashMap;

/// A loader asks for its script well within this, and a server takes longer to restart.
const MEMORY: Duration = Duration::from_secs(90);

/// Holds only reserved addresses and those of pools with a probe, which bounds it.
#[derive(Default)]
pub struct Chainloads(HashMap<Ipv4Addr, (u8, Duration)>);

impl Chainloads {
    pub fn loader_sent(&mut self, node: Ipv4Addr, now: Duration) {
        self.0.insert(node, (self.count(node, now).saturating_add(1), now + MEMORY));
    }

    pub fn script_sent(&mut self, node: Ipv4Addr) {
        self.0.remove(&node);
    }

    /// How many loaders in a row `node` has fetched.
    pub fn count(&self, node: Ipv4Addr, now: Duration) -> u8 {
        self.0.get(&node).filter(|(_, until)| now < *until).map_or(0, |(count, _)| *count)
    }

    pub fn sweep(&mut self, now: Duration) {
        self.0.retain(|_, (_, until)| now < *until);
        self.0.shrink_to_fit();
    }
}
