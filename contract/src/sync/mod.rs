//! What a controller and a plane say to each other. `behaviour.md`, beside this crate's manifest, has the rules.

mod cursor;
mod down;
mod ledger;
mod token;
mod up;

pub use cursor::{Cursor, Verdict};
pub use down::{
    Action, Approval, Claimed, Dropped, Generation, Join, Joined, Nonce, Notice, Offer, OfferedDefinition,
    OfferedNode, OfferedProfile, Role,
};
pub use ledger::{Batch, Ledger, Progress};
pub use token::{AdminToken, JoinToken};
pub use up::{
    FieldOverride, Hold, HoldReason, Kind, NodeResult, Observation, ObservationKey, Outcome, OutcomeState,
    Override, OverrideState, Receipt, Report, SetAside, Standing, Tally,
};

/// The ALPN name with which a client asks for the pinned key. It is offered, and never negotiated.
pub const PINNED_ALPN: &[u8] = b"rackboot-pinned";

/// The `code` of a failure, where a controller has to tell it from others.
pub mod code {
    pub const UNKNOWN_CREDENTIAL: &str = "unknown_credential";
    pub const REVOKED: &str = "revoked";
    pub const INVALID_TOKEN: &str = "invalid_token";
    pub const UNCONFIRMED: &str = "unconfirmed";
    pub const SUPERSEDED: &str = "superseded";
}
