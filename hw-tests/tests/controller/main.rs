//! The controller's side of sync, against a real plane. Tests named `cN_` check the rules in `contract/behaviour.md`.

#[path = "../common/mod.rs"]
mod common;
mod fixture;

mod actions;
mod artifacts;
mod credentials;
mod holds;
mod joining;
mod linked_files;
mod outages;
mod overrides;
mod proxy;
mod records;
mod replies;
mod reports;
mod simulation;
