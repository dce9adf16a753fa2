//! Which nodes have fetched a loader and not yet a script.

use std::time::Duration;

use hashbrown::HashMap;

use crate::event::Subject;

/// A loader asks for its script well within this, and a server takes longer to restart.
const MEMORY: Duration = Duration::from_secs(90);

/// Holds only nodes, and the addresses of pools with a probe, which bounds it.
#[derive(Default)]
pub struct Chainloads(HashMap<Subject, (u8, Duration)>);

impl Chainloads {
    pub fn loader_sent(&mut self, node: Subject, now: Duration) {
        self.0.insert(node, (self.count(node, now).saturating_add(1), now + MEMORY));
    }

    pub fn script_sent(&mut self, node: Subject) {
        self.0.remove(&node);
    }

    /// How many loaders in a row `node` has fetched.
    pub fn count(&self, node: Subject, now: Duration) -> u8 {
        self.0.get(&node).filter(|(_, until)| now < *until).map_or(0, |(count, _)| *count)
    }

    pub fn sweep(&mut self, now: Duration) {
        self.0.retain(|_, (_, until)| now < *until);
        self.0.shrink_to_fit();
    }
}
