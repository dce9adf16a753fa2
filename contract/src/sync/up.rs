//! What a controller reports.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Generation, Nonce};
use crate::addressing::Addressing;
use crate::api::{AllocationView, Condition, HostView, Readiness};
use crate::model::{Invalid, Name, NodeId};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub incarnation: Nonce,
    /// The incarnation of the last receipt, while that is another one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Nonce>,
    /// The report has every observation whose last change has a number above `since` and up to `through`.
    #[schema(maximum = 9_007_199_254_740_991u64)]
    pub since: u64,
    #[schema(maximum = 9_007_199_254_740_991u64)]
    pub through: u64,
    /// Whether later changes are waiting for another report.
    #[serde(default)]
    #[schema(default = false)]
    pub more: bool,
    /// The controller's date, which may be wrong.
    #[serde(default)]
    pub sent_unix_ms: u64,
    pub observations: Vec<Observation>,
}

impl Report {
    pub const MAX_LEN: usize = 4 << 20;
    /// What every JSON reader holds exactly.
    pub const MAX_CHANGE: u64 = (1 << 53) - 1;
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    /// `status`, `traits`, `timeline/NODE_ID`, `hardware/NODE_ID`, `override/KIND/NAME` or `action/ID`.
    /// An override of state `removed` has `/removed` at the end, since another object may have taken its name.
    pub key: String,
    /// By the key: a `Standing`; a `TraitReport`; an array of `TimelineEntry`, oldest first; `Hardware`; an `Override`; an `Outcome`.
    /// Null deletes the observation.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Value, required)]
    pub value: Option<Box<RawValue>>,
}

impl Observation {
    pub const MAX_LEN: usize = 1 << 20;

    pub fn value_len(&self) -> usize {
        self.value.as_ref().map_or(0, |value| value.get().len())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    /// The one that the plane follows. If it is not the report's, nothing was applied.
    #[schema(required)]
    pub incarnation: Option<Nonce>,
    /// The plane has stored every change of that incarnation up to this number.
    pub cursor: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ObservationKey {
    Status,
    Traits,
    Timeline(NodeId),
    Hardware(NodeId),
    Override { kind: Kind, name: Name, is_removal: bool },
    Action(Nonce),
}

impl fmt::Display for ObservationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status => f.write_str("status"),
            Self::Traits => f.write_str("traits"),
            Self::Timeline(node) => write!(f, "timeline/{node}"),
            Self::Hardware(node) => write!(f, "hardware/{node}"),
            Self::Override { kind, name, is_removal } => {
                write!(f, "override/{kind}/{name}{}", if *is_removal { "/removed" } else { "" })
            }
            Self::Action(id) => write!(f, "action/{id}"),
        }
    }
}

impl FromStr for ObservationKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let known = || match text.split('/').collect::<Vec<_>>()[..] {
            ["status"] => Some(Self::Status),
            ["traits"] => Some(Self::Traits),
            ["timeline", node] => node.parse().ok().map(Self::Timeline),
            ["hardware", node] => node.parse().ok().map(Self::Hardware),
            ["override", kind, name, ref rest @ ..] if matches!(rest, [] | ["removed"]) => {
                Some(Self::Override {
                    kind: kind.parse().ok()?,
                    name: name.parse().ok()?,
                    is_removal: !rest.is_empty(),
                })
            }
            ["action", id] => id.parse().ok().map(Self::Action),
            _ => None,
        };
        known().ok_or_else(|| Invalid::new(text, "an observation's key", "it is of no known form"))
    }
}

/// How a controller stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Standing {
    /// Of the controller's software.
    pub version: String,
    /// The generation that it has stored and serves, but for what is set aside or waits for files.
    pub accepted: Option<Generation>,
    pub held: Option<Hold>,
    pub readiness: Readiness,
    /// Its networks, with which a plane can render what a node gets.
    pub addressing: Option<Addressing>,
    /// The first 100.
    pub set_aside: Vec<SetAside>,
    /// Those that need attention.
    pub conditions: Vec<Condition>,
    /// Its shares, and its own allocations.
    pub allocations: Vec<AllocationView>,
    pub hosts: Vec<HostView>,
}

/// A generation that waits for approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub generation: Generation,
    pub reason: HoldReason,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum HoldReason {
    Empty,
    MassRemoval,
    NotDescended,
    /// Stands for any reason that a later version adds.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Node,
    Profile,
    /// A record of no kind that is known here. It is only ever set aside.
    Record,
    Group,
    FeatureRule,
    NodeFeature,
    DeviceProfile,
    HostScripts,
}

/// A record of the intent that the controller cannot use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SetAside {
    pub kind: Kind,
    /// A node's id, if its name cannot be read.
    pub name: String,
    pub reason: String,
    /// Whether an earlier version is served in its place.
    pub has_earlier: bool,
}

/// How one of a controller's objects differs from the intent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Override {
    pub kind: Kind,
    /// On the controller, unless it was removed there.
    pub name: Name,
    /// The node's id in the intent, unless it was added locally.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<NodeId>,
    pub state: OverrideState,
    /// Of a changed object or an orphan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldOverride>,
    /// The whole `Node`, `Profile` or `Definition`, if it was added or is an orphan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
}

impl Override {
    pub fn key(&self) -> ObservationKey {
        ObservationKey::Override {
            kind: self.kind,
            name: self.name.clone(),
            is_removal: self.state == OverrideState::Removed,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OverrideState {
    Changed,
    Removed,
    Added,
    Orphan,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldOverride {
    /// A field of the object; `labels.KEY`, `vars.KEY`, `files.KEY`, `templates.KEY`, `bmc.FIELD` or `interfaces.NAME.FIELD`; or
    /// `mac`, `ip` or `ipv6` for the first interface.
    pub field: String,
    /// Null if it is unset.
    pub local: Value,
    pub upstream: Value,
}

/// What became of an action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub state: OutcomeState,
    #[serde(default)]
    pub message: String,
    /// Of an action on many nodes: on how many it has ended, and of how many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Tally>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<NodeResult>,
}

impl Outcome {
    pub fn new(state: OutcomeState, message: &str) -> Self {
        Self { state, message: format!("{message:.1000}"), progress: None, results: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub done: usize,
    pub total: usize,
}

/// What came of an action for some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeResult {
    /// As host ranges.
    pub nodes: String,
    pub count: usize,
    pub is_failure: bool,
    /// Such as `on`.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeState {
    /// Another outcome will follow.
    Running,
    Done,
    Failed,
    /// Also stands for any state that a later version adds.
    #[serde(other)]
    Unknown,
}

crate::text_as_in_serde!(Kind, OverrideState, OutcomeState, HoldReason, super::Role);
