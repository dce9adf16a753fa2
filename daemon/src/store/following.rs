//! What is stored about the plane. It shares the intent's file, so that one commit covers both.
//!
//! These are JSON, as the contract's messages are, so a field can be added with a default.

use rackboot_contract::layers::Losses;
use rackboot_contract::model::Digest;
use rackboot_contract::sync::{Generation, Hold, Joined, Nonce, Outcome, SetAside};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// A secret from which credentials are made. It outlives every plane.
    Seed,
    Following,
    Baseline,
    /// The accepted intent, while some of its records are set aside.
    Unsettled,
    /// The intent that waits for approval.
    Held,
}

/// A part's new content. None removes it.
pub struct PartChange(pub(super) Part, pub(super) Option<Vec<u8>>);

impl Part {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Seed => "seed",
            Self::Following => "following",
            Self::Baseline => "baseline",
            Self::Unsettled => "unsettled",
            Self::Held => "held",
        }
    }

    pub fn set(self, value: &impl Serialize) -> PartChange {
        PartChange(self, Some(serde_json::to_vec(value).expect("our types have only text keys")))
    }

    pub fn clear(self) -> PartChange {
        PartChange(self, None)
    }
}

/// How to reach the plane.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub urls: Vec<String>,
    pub pin: Digest,
    pub credential: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Following {
    pub link: Link,
    pub joined: Joined,
    pub accepted: Option<Generation>,
    pub held: Option<Hold>,
    pub set_aside: Vec<SetAside>,
    pub losses: Losses,
    /// The clock of `losses` when they were stored.
    pub clock_seconds: u64,
    /// The latest that were claimed, oldest first.
    pub actions: Vec<(Nonce, Outcome)>,
}
