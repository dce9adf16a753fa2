//! Allocations, on a lone controller and through a plane. Tests named `cN_` check the rules in `contract/behaviour.md`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../controller/fixture/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod fixture;
#[path = "../bmc/rack.rs"]
#[allow(dead_code, reason = "it is another suite's, and this one uses a part")]
mod rack;
mod rig;
#[path = "../bmc/stand_in/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod stand_in;

mod asking;
mod competing;
mod guests;
mod holding;
mod outages;
mod phases;
mod plane;
