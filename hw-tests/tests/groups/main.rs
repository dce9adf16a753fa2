//! Groups, devices and `rackboot wait`. The tests follow `docs/groups.md`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../controller/fixture/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod fixture;
#[path = "../discovery/machine.rs"]
#[allow(dead_code, reason = "it is another suite's, and this one uses a part")]
mod machine;
mod nodes;
#[path = "../bmc/rack.rs"]
#[allow(dead_code, reason = "it is another suite's, and this one uses a part")]
mod rack;
#[path = "../bmc/stand_in/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod stand_in;

mod bad_input;
mod devices;
mod durability;
mod exporting;
mod membership;
mod nfd;
mod plane;
mod waiting;
