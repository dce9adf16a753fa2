//! What is known of machines, and which node each one is.
//!
//! A [`Sighting`] is what one interface showed on the network. A [`Survey`] is what a probe or a BMC said of a whole
//! machine. Both are stored as they came, and [`Observed::machines`] merges them anew each time, so a merge that later
//! evidence refutes leaves nothing behind.

pub mod accelerator;
mod approval;
mod check;
mod comparison;
pub mod devices;
mod facts;
mod fit;
mod machines;
mod sighting;
mod summary;
mod survey;

pub use approval::{Admissions, Position, admit};
pub use check::check;
pub use comparison::Comparer;
pub use facts::{
    AttributeFeature, Attributes, Features, FlagFeature, InstanceFeature, NodeFeature, feature, known,
};
pub use fit::{Fit, enrolments, fits};
pub use machines::{Machine, Observed};
pub use sighting::{MachineKind, Sighting};
pub use summary::Summary;
pub use survey::{Identity, Origin, Survey, is_serial};
