//! Adopted hosts, each of which is a real sshd in namespaces of its own.

#[path = "../common/mod.rs"]
mod common;
#[path = "../controller/fixture/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod fixture;
mod machine;
#[path = "../bmc/rack.rs"]
#[allow(dead_code, reason = "it is another suite's, and this one uses a part")]
mod rack;
#[path = "../bmc/stand_in/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod stand_in;

mod adopting;
mod crashes;
mod logins;
mod plane;
mod releasing;
mod scripts;
mod sparing;
mod windows;
