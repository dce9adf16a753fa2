//! What a controller and a plane share: the edit path, the admin routes, the artifact folder, and the plumbing of a
//! server.
//!
//! A server implements [`Backend`] and serves [`routes::router`].

mod allocations;
pub mod artifacts;
mod conditions;
pub mod disk;
pub mod edit;
mod error;
mod groups;
pub mod http;
pub mod manuals;
pub mod openapi;
pub mod process;
pub mod routes;
pub mod s3;
pub mod secret;
pub mod tls;
pub mod views;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;

pub use error::Error;
use rackboot_contract::addressing::Addressing;
use rackboot_contract::allocation::Allocation;
use rackboot_contract::api::{
    AllocationView, Artifact, Condition, Hardware, HostView, NodeView, ObjectKind, Rendering, TimelineEntry,
};
use rackboot_contract::edit::Plan;
use rackboot_contract::features::SheetStore;
use rackboot_contract::hardware::Summary;
use rackboot_contract::hardware::devices::Device;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Digest, Mac, Name, NodeId};

/// The intent and the networks at one moment.
pub struct Snapshot {
    pub intent: Arc<Intent>,
    pub addressing: Addressing,
}

/// Who sent a request, such as `user root` or `token ops`. The server puts it among the request's extensions.
#[derive(Debug, Clone)]
pub struct Actor(pub String);

/// The sole right to change the intent, for as long as it is held.
pub trait IntentStore {
    /// What an edit starts from. If the stored intent is gone, only an edit that `may_rebuild` it gets an empty one.
    fn current(&mut self, may_rebuild: bool) -> Result<Snapshot, Error>;

    /// Addresses that are still leased although their pool has shrunk away from them.
    fn leases_outside_pools(&self) -> BTreeMap<IpAddr, Mac> {
        BTreeMap::new()
    }

    /// The checks and notes that are this server's own. A dry run gets them too.
    fn review(&mut self, plan: &mut Plan) -> Result<(), Error>;

    /// Makes the plan durable, and then serves it. `what` says in a line what it does.
    fn commit(self: Box<Self>, plan: Plan, who: &Actor, what: String) -> Result<(), Error>;
}

/// The owner of a timeline.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    Node(NodeRef<'a>),
    Mac(Mac),
    Address(IpAddr),
}

/// Which nodes an allocation could take now.
#[derive(Default)]
pub struct Availability {
    pub free: HashSet<NodeId>,
    /// The domains whose primaries are silent or missing.
    pub unknown: HashSet<Name>,
}

pub type Viewer<'a> = Box<dyn Fn(NodeRef<'_>) -> NodeView + 'a>;

/// The server behind the routes. Its methods may block.
pub trait Backend: Send + Sync + 'static {
    fn snapshot(&self) -> Result<Snapshot, Error>;

    /// Waits for other edits.
    fn lock_store(&self) -> Result<Box<dyn IntentStore + '_>, Error>;

    /// `announced` is its size, or less if that is not known.
    fn add_artifact(&self, announced: u64, source: &mut dyn Read) -> io::Result<Artifact>;

    /// The size of an intact copy.
    fn artifact_size(&self, digest: Digest) -> Result<u64, artifacts::Fault>;

    /// Gathers what is known of `nodes`, so that they can be shown one at a time.
    fn viewer<'a>(&'a self, snapshot: &'a Snapshot, nodes: &[NodeRef<'_>]) -> Result<Viewer<'a>, Error>;

    fn render(
        &self,
        snapshot: &Snapshot,
        node: NodeRef<'_>,
        wanted: &views::Wanted,
    ) -> Result<Rendering, Error>;

    /// None if nothing is known of it.
    fn hardware(&self, snapshot: &Snapshot, node: NodeId) -> Result<Option<Hardware>, Error>;

    /// Visits each position in `nodes`.
    fn summaries(
        &self,
        snapshot: &Snapshot,
        nodes: &[NodeRef<'_>],
        visit: &mut dyn FnMut(usize, Option<Summary>),
    ) -> Result<(), Error>;

    /// Oldest first.
    fn timeline(&self, machine: Machine<'_>) -> Result<Vec<TimelineEntry>, Error>;
    /// None where traits are derived elsewhere.
    fn sheet_store(&self) -> Option<&dyn SheetStore>;
    fn devices(&self, node: NodeId) -> Result<Vec<Device>, Error>;
    fn availability(&self, snapshot: &Snapshot) -> Result<Availability, Error>;
    fn allocations(&self) -> Result<Vec<AllocationView>, Error>;
    fn add_allocation(self: Arc<Self>, allocation: Allocation, who: &Actor) -> Result<(), Error>;
    fn remove_allocation(self: Arc<Self>, name: &Name, who: &Actor) -> Result<(), Error>;
    fn hosts(&self) -> Result<Vec<HostView>, Error>;
    /// Those of a domain or a controller.
    fn server_conditions(&self, kind: ObjectKind, name: &str) -> Result<Vec<Condition>, Error>;
}

/// The date and time. A controller decides nothing by it.
pub fn unix_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
