//! A controller's view of its upstream, and the overrides that both ends list.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Condition;
use crate::edit::Report;
use crate::model::{Digest, Name};
use crate::selector::Selector;
use crate::sync::{Generation, Hold, Nonce, Outcome, Override, Role, SetAside};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SyncStatus {
    /// That of the plane's which is in use, or OpenCHAMI's.
    pub url: String,
    /// These three are None with OpenCHAMI.
    pub domain: Option<Name>,
    pub controller: Option<String>,
    pub role: Option<Role>,
    /// None if there was none since the start.
    pub seconds_since_contact: Option<u64>,
    pub accepted: Option<Generation>,
    pub held: Option<Hold>,
    pub set_aside: Vec<SetAside>,
    pub overrides: usize,
    /// Observations that the plane has yet to store.
    pub unreported: usize,
    pub downloads: Vec<Download>,
    /// They describe `accepted`.
    pub conditions: Vec<Condition>,
}

/// A file that is not here yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Download {
    /// Such as `the kernel of profile compute, revision 3`.
    pub file: String,
    pub sha256: Digest,
    pub size: u64,
    pub fetched: u64,
    /// Whether any node is to boot it.
    pub is_needed: bool,
    /// Of the last attempt.
    pub failure: Option<String>,
}

/// A held generation, and what applying it would do.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HeldChange {
    pub hold: Hold,
    pub effect: Report,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The one that is held.
    pub generation: Generation,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OverrideView {
    /// Only on the plane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    #[serde(flatten)]
    pub of: Override,
}

/// Which overrides to drop or accept.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OverrideChoice {
    pub nodes: Option<Selector>,
    pub profiles: Vec<Name>,
    /// Groups and the like.
    pub definitions: Vec<Name>,
    /// With none, all fields.
    pub fields: Vec<String>,
    /// Only on the plane. With none, all controllers.
    pub controller: Option<String>,
    /// Only for a drop on the plane: how long controllers have to claim it. The default is 30.
    #[schema(minimum = 1, maximum = 3600)]
    pub wait_seconds: Option<u16>,
    pub dry_run: bool,
}

/// What a command did at once, and on the plane the actions that carry out the rest.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Issued {
    pub effect: Option<Report>,
    pub actions: Vec<ActionView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ActionView {
    pub id: Nonce,
    /// Empty on the controller itself.
    pub controller: String,
    /// Such as `drop the overrides of n[1-4]`.
    pub what: String,
    pub state: ActionState,
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionState {
    Waiting,
    /// It was not claimed in time, and will never run.
    Expired,
    Claimed,
}
