//! rackboot's model, and every rule about it. Nothing here does I/O or reads a clock.
//!
//! An [`intent::Intent`] is all that an operator wants: an [`inventory::Inventory`] of nodes, and profiles.
//! [`edit::plan`] turns an intent and an [`edit::Edit`] into the next intent, or into a list of problems.

pub mod addressing;
pub mod api;
pub mod cmdline;
pub mod edit;
pub mod intent;
pub mod inventory;
pub mod model;
pub mod selector;
