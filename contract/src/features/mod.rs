//! Choosing nodes by their facts.
//!
//! Facts stay on disk, packed as a [`Sheet`] for each node. When a sheet or a [`Definition`] changes, the sheets are
//! streamed through the [`Rule`]s, which are Node Feature Discovery's. What comes out is each node's small set of
//! [`Traits`], and those are all that a selector reads.

mod definition;
mod definitions;
mod evaluation;
mod explanation;
mod expression;
pub mod nfd;
mod rule;
mod sheet;
mod slips;
mod summary;
mod traits;

pub use definition::{
    Definition, DeviceProfile, DeviceRequest, FeatureRule, Group, HostScripts, SuppliedFeatures,
};
pub use definitions::{DefinitionChanges, Definitions};
pub use evaluation::{Evaluator, SheetStore};
pub use explanation::explain;
pub use expression::{Expression, Operator};
pub(crate) use rule::or_empty;
pub use rule::{Rule, Term};
pub use sheet::Sheet;
pub use summary::{Gres, is_built_in_label};
pub use traits::{Binding, Bindings, Class, Table, TraitReport, TraitSet, Traits};
