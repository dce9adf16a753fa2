//! What the admin API answers with, which is also what `--json` prints.

mod allocations;
mod fleet;
mod following;
mod groups;
mod hardware;
mod hosts;
mod power;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::allocations::*;
pub use self::fleet::*;
pub use self::following::*;
pub use self::groups::*;
pub use self::hardware::*;
pub use self::hosts::*;
pub use self::power::*;
use crate::addressing::Pool;
use crate::edit::Problem;
use crate::intent::InstallState;
use crate::model::{Digest, Ip, Ipv4, Mac, Name, Node, NodeId, Revision};
use crate::selector::Selector;

/// The answer to a command that has no other.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Done {
    pub message: String,
}

/// The body of every answer with an error status.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// For people.
    pub error: String,
    /// For programs, where they have to tell failures apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub id: NodeId,
    /// The fields that `rackboot export` writes.
    #[serde(flatten)]
    pub node: Node,
    /// Of the first interface.
    pub mac: Option<Mac>,
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Name>,
    /// The labels that it has from its facts, from rules and from its allocation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub derived_labels: BTreeMap<String, String>,
    pub next_boot: NextBoot,
    pub last_event: Option<TimelineEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallView>,
    /// Only on the plane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NextBoot {
    /// None for the node's own disk.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
    pub reason: String,
    /// Only a controller can render it.
    pub cmdline: Option<String>,
    /// What keeps the node from booting this with the uplink cut.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProfileView {
    pub name: Name,
    pub revision: u32,
    /// How many nodes boot it next.
    pub nodes: usize,
    /// Those that are kept, newest first.
    pub revisions: Vec<Revision>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub sha256: Digest,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LeaseView {
    #[schema(value_type = Ip)]
    pub ip: IpAddr,
    pub mac: Mac,
    pub hostname: Option<String>,
    /// `bound`; why the address is set aside: `declined` or `in-use`; or `foreign`, for one from another server.
    pub state: String,
    pub seconds_left: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    /// None if the MAC or address belongs to no node.
    pub node: Option<NodeView>,
    /// Oldest first.
    pub events: Vec<TimelineEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub uptime_seconds: u64,
    #[serde(flatten)]
    pub readiness: Readiness,
    /// Nodes that stopped in the middle of a boot, as host ranges.
    pub quiet_nodes: Option<String>,
    pub profiles: usize,
    pub leases: usize,
    pub networks: Vec<NetworkView>,
    pub conditions: Vec<Condition>,
    /// None unless a plane is followed.
    pub sync: Option<SyncStatus>,
}

/// Which nodes can boot with the uplink cut.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Readiness {
    /// With those of the plane's that are set aside.
    pub nodes: usize,
    /// Nodes that have a profile, and a network, a loader and every file for it; and those that are pinned to their
    /// own disks or to an installer.
    pub nodes_bootable: usize,
    /// Nodes without a profile, which go on to their own disks.
    pub nodes_on_own_disk: usize,
    /// Nodes that boot an earlier revision until the files of the new one are here.
    pub nodes_waiting: usize,
    pub obstacles: Vec<Obstacle>,
    /// What every node that is served boots next.
    pub boots: Vec<Boots>,
    pub installs: Vec<InstallGroup>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstallView {
    pub profile: Name,
    pub state: InstallState,
    /// When it came to this state. For several nodes, the last of them.
    pub unix_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstallGroup {
    /// As host ranges.
    pub nodes: String,
    #[serde(flatten)]
    pub install: InstallView,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InstallOrder {
    pub nodes: Selector,
    /// The installer. The default is each node's own.
    pub profile: Option<Name>,
    #[serde(default)]
    pub cancel: bool,
    /// Only on the plane: how long controllers have to claim it. The default is 30.
    #[schema(minimum = 1, maximum = 3600)]
    pub wait_seconds: Option<u16>,
    #[serde(default)]
    pub dry_run: bool,
}

/// What a node's next boot gets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Rendering {
    /// None for the node's own disk.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
    pub cmdline: Option<String>,
    /// Only from a controller, and only for what the node does boot next.
    pub script: Option<String>,
    /// Their names.
    pub documents: Vec<String>,
    /// Of the document that was asked for.
    pub content: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Boots {
    /// As host ranges.
    pub nodes: String,
    /// None for the nodes' own disks.
    pub profile: Option<Name>,
    pub revision: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Obstacle {
    /// As host ranges.
    pub nodes: String,
    pub count: usize,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NetworkView {
    pub interface: Option<String>,
    #[schema(value_type = Option<String>)]
    pub subnet: Option<IpNet>,
    pub pool: Option<Pool>,
    /// Another DHCP server gives out its addresses.
    pub proxy: bool,
    #[schema(value_type = Option<Ip>)]
    pub server: Option<IpAddr>,
    /// Why it is not served at present.
    pub waiting: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// True is healthy.
    pub status: bool,
    pub reason: String,
    pub message: String,
}

impl Condition {
    /// `failure` is the reason and the message, if it needs attention.
    pub fn new(kind: &str, failure: Option<(&str, String)>) -> Self {
        let status = failure.is_none();
        let (reason, message) = failure.unwrap_or(("Ok", String::new()));
        Self { kind: kind.into(), status, reason: reason.into(), message }
    }
}
