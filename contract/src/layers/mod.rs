//! Local intent over upstream intent.
//!
//! A controller stores what it serves, and a [`Baseline`]: the last good version of each upstream record. An override
//! is a difference between the two, so a local edit needs no bookkeeping, and new intent is a three-way [`merge`].

mod baseline;
mod definitions;
mod fields;
mod guard;
mod merge;
mod nodes;
mod overrides;
mod profiles;

pub use baseline::Baseline;
pub use guard::{Loss, Losses};
pub use merge::{Merged, merge};
pub use overrides::{NONE_CHOSEN, ONLY_ADDED, accept, choose, droppable};
