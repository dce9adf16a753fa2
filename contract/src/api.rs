//! What the admin API answers with, which is also what `--json` prints.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::addressing::Pool;
use crate::edit::Problem;
use crate::model::{Digest, Mac, Name, Node, NodeId, Revision};

/// The body of every answer with an error status.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeView {
    pub id: NodeId,
    /// The fields that `rackboot export` writes.
    #[serde(flatten)]
    pub node: Node,
    /// Of the first interface.
    pub mac: Option<Mac>,
    pub ip: Option<Ipv4Addr>,
    pub next_boot: NextBoot,
    pub last_event: Option<TimelineEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NextBoot {
    /// None for the node's own disk.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
    pub reason: String,
    pub cmdline: Option<String>,
    /// What keeps the node from booting this from local files.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProfileView {
    pub name: Name,
    pub revision: u32,
    /// How many nodes boot it next.
    pub nodes: usize,
    /// Those that are kept, newest first.
    pub revisions: Vec<Revision>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Artifact {
    pub sha256: Digest,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeaseView {
    pub ip: Ipv4Addr,
    pub mac: Mac,
    pub hostname: Option<String>,
    /// `bound`, or why the address is set aside: `declined` or `in-use`.
    pub state: String,
    pub seconds_left: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineEntry {
    /// The latest time that it happened.
    pub unix_ms: u64,
    pub first_unix_ms: u64,
    pub count: u32,
    pub protocol: String,
    /// A stable word for programs, such as `offered`.
    pub kind: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Timeline {
    /// None if the MAC or address belongs to no node.
    pub node: Option<NodeView>,
    /// Oldest first.
    pub events: Vec<TimelineEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub uptime_seconds: u64,
    pub nodes: usize,
    /// Nodes that have a profile, and a network, a loader and every file for it.
    pub nodes_bootable: usize,
    /// Nodes without a profile, which go on to their own disks.
    pub nodes_on_own_disk: usize,
    pub obstacles: Vec<Obstacle>,
    /// Nodes that stopped in the middle of a boot, as host ranges.
    pub quiet_nodes: Option<String>,
    pub profiles: usize,
    pub leases: usize,
    pub networks: Vec<NetworkView>,
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Obstacle {
    /// As host ranges.
    pub nodes: String,
    pub count: usize,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NetworkView {
    pub interface: Option<String>,
    pub subnet: Option<Ipv4Net>,
    pub pool: Option<Pool>,
    pub server: Option<Ipv4Addr>,
    /// Why it is not served at present.
    pub waiting: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// True is healthy.
    pub status: bool,
    pub reason: String,
    pub message: String,
}
