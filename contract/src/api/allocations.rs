//! How allocations stand.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Condition;
use crate::allocation::Allocation;
use crate::model::Name;
use crate::sync::Nonce;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum Phase {
    Failed,
    Releasing,
    Bound,
    Booting,
    Ready,
    /// Also stands for any phase that a later version adds.
    #[serde(other)]
    Pending,
}

crate::text_as_in_serde!(Phase);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AllocationView {
    /// On a controller, a share of the plane's has that share's.
    pub id: Nonce,
    pub allocation: Allocation,
    /// Whether the plane made it.
    pub is_from_plane: bool,
    /// On the plane, for one that was made on a controller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    pub phase: Phase,
    /// What it lacks, what it waits for, or what failed.
    pub message: String,
    /// Whether it is bound, and the files of its profiles are on its controllers.
    pub is_launchable: bool,
    pub members: Vec<Members>,
    /// Nodes of shares that were placed elsewhere or given back, which their controllers may still hold.
    #[serde(default)]
    pub surplus: Vec<Surplus>,
    /// A controller does not report it.
    pub seconds_left: Option<u64>,
}

/// The nodes of one part of one replica, in one domain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Members {
    /// From 1.
    pub replica: u16,
    pub part: Name,
    /// Only on the plane.
    pub domain: Option<Name>,
    /// As host ranges.
    pub nodes: String,
    pub count: usize,
    /// How many have called home.
    pub up: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Surplus {
    pub domain: Name,
    pub count: usize,
}

impl AllocationView {
    pub fn conditions(&self) -> Vec<Condition> {
        let (phase, is_bound) =
            (self.phase.to_string(), matches!(self.phase, Phase::Bound | Phase::Booting | Phase::Ready));
        let unless =
            |kind, holds: bool| Condition::new(kind, (!holds).then(|| (&*phase, self.message.clone())));
        vec![unless("Bound", is_bound), unless("Ready", self.phase == Phase::Ready)]
    }
}
