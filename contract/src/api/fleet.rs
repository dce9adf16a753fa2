//! What only the plane answers with. Ages are by the plane's clock.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Name;
use crate::selector::Selector;
use crate::sync::{Generation, Role, Standing};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FleetStatus {
    pub version: String,
    pub nodes: usize,
    pub profiles: usize,
    pub domains: usize,
    /// As the primaries that are in contact report it.
    pub nodes_bootable: usize,
    pub nodes_on_own_disk: usize,
    /// In domains whose primary is silent or missing.
    pub nodes_unknown: usize,
    /// As host ranges; empty if there are none.
    pub nodes_in_no_domain: String,
    pub nodes_moving: String,
    /// As controllers last reported them.
    pub installs: Vec<super::InstallGroup>,
    /// One sentence each.
    pub attention: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DomainView {
    pub name: Name,
    pub select: Selector,
    pub nodes: usize,
    pub generation: Generation,
    /// The primary first, and revoked ones last.
    pub controllers: Vec<ControllerView>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ControllerView {
    pub name: String,
    pub hostname: String,
    pub role: Role,
    pub state: ControllerState,
    pub seconds_since_contact: Option<u64>,
    /// How far its date was ahead of the plane's at its last report.
    pub clock_ahead_seconds: i64,
    /// As it last reported, however long ago that is.
    pub reported: Option<Standing>,
    pub overrides: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ControllerState {
    /// It serves the domain's generation.
    Current,
    Behind,
    Held,
    /// It has been silent. That says nothing about its nodes.
    Unknown,
    Unconfirmed,
    Revoked,
}

crate::text_as_in_serde!(ControllerState);

impl ControllerState {
    /// Whether its last report still describes it.
    pub fn is_heard(self) -> bool {
        matches!(self, Self::Current | Self::Behind | Self::Held)
    }
}

/// Where a node is in the fleet.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Placement {
    pub domain: Option<Name>,
    /// The domain that has yet to let go of it.
    pub moving_from: Option<Name>,
    /// The domain's primary.
    pub controller: Option<String>,
    pub seconds_since_contact: Option<u64>,
    /// Whether that controller is silent or missing, so that the node may have done more than is shown.
    pub is_unknown: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    pub role: Role,
    #[schema(minimum = 1, maximum = 3650)]
    pub days: u16,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAdminToken {
    pub name: Name,
    #[serde(default)]
    pub can_write: bool,
}

/// It is shown this once.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AdminTokenView {
    pub name: Name,
    pub can_write: bool,
    pub created_unix_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    /// None for all that wait.
    pub controllers: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DomainApproval {
    /// The number of the domain's present generation. With it, controllers need not have reported a hold yet.
    pub generation: Option<u64>,
}

/// One change of the plane's state.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Also the number of the generations that it made.
    pub number: u64,
    pub unix_ms: u64,
    /// Such as `token ops`, `user root` or `controller r1-1`.
    pub who: String,
    pub what: String,
}
