//! What an operator talks to: the edit path, the admin routes and the artifact store.
//!
//! A server implements [`Backend`] and serves [`routes::router`].

pub mod artifacts;
mod edit;
mod error;
pub mod routes;
pub mod views;

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use rackboot_contract::addressing::Addressing;
use rackboot_contract::api::TimelineEntry;
use rackboot_contract::edit::Changes;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Mac, NodeId};

pub use edit::clean_up;
pub use error::Error;

/// The intent and the networks at one moment.
pub struct Snapshot {
    pub intent: Arc<Intent>,
    pub addressing: Addressing,
}

/// The sole right to change the intent, for as long as it is held.
pub trait IntentStore {
    /// What an edit starts from. If the stored intent is gone, only an edit that `may_rebuild` it gets an empty one.
    fn current(&mut self, may_rebuild: bool) -> Result<Snapshot, Error>;

    /// Makes `changes` durable, and then serves `next`.
    fn commit(&mut self, changes: &Changes, next: Arc<Intent>) -> Result<(), Error>;
}

/// The owner of a timeline.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    Node(NodeRef<'a>),
    Mac(Mac),
    Address(Ipv4Addr),
}

/// The server behind the routes. Its methods may block.
pub trait Backend: Send + Sync + 'static {
    fn snapshot(&self) -> Result<Snapshot, Error>;

    /// Waits for other edits.
    fn lock_store(&self) -> impl IntentStore + '_;

    /// Addresses that are still leased although their pool has shrunk away from them.
    fn leases_outside_pools(&self) -> BTreeMap<Ipv4Addr, Mac>;

    fn artifacts(&self) -> &artifacts::Artifacts;

    /// What on the server's side keeps `node` from reaching its boot script.
    fn network_obstacle(&self, node: NodeRef<'_>) -> Option<String>;

    /// Oldest first.
    fn timeline(&self, machine: Machine<'_>) -> Vec<TimelineEntry>;

    fn last_events(&self, nodes: &[NodeId]) -> HashMap<NodeId, TimelineEntry>;
}

/// The date and time, for people to read. Nothing is decided by it.
pub fn unix_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
