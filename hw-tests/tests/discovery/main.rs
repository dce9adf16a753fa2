//! Finding machines and making nodes of them. The tests follow `docs/discovery.md`.

#[path = "../common/mod.rs"]
mod common;
mod floor;
mod frames;
mod machine;

mod approving;
mod bad_input;
mod checking;
mod declaring;
mod durability;
mod guests;
mod listing;
mod merging;
mod plane;
mod probing;
mod replacing;
mod trees;
