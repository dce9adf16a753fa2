//! rackboot's model, and every rule about it. Nothing here does I/O or reads a clock.
//!
//! An [`intent::Intent`] is all that an operator wants: an [`inventory::Inventory`] of nodes, and profiles.
//! [`edit::plan`] turns an intent and an [`edit::Edit`] into the next intent, or into a list of problems.
//! [`sync`] has the messages between a controller and a plane, and [`layers`] lays local intent over the plane's.

pub mod addressing;
pub mod allocation;
pub mod api;
pub mod edit;
pub mod export;
pub mod features;
pub mod hardware;
pub mod intent;
pub mod inventory;
pub mod layers;
pub mod model;
pub mod selector;
pub mod sync;
pub mod template;

use model::{schema_as_text, text_as_in_serde};
