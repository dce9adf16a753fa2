//! BMCs: reading them, switching power and opening consoles, against emulators, recorded trees and a stand-in.

#[path = "../common/mod.rs"]
mod common;
#[path = "../controller/fixture/mod.rs"]
#[allow(dead_code, unused_imports, reason = "it is another suite's, and this one uses a part")]
mod fixture;
mod rack;
mod stand_in;

mod booting;
mod busy;
mod enrolling;
mod ipmi;
mod logins;
mod plane;
mod power;
mod reading;
mod recordings;
mod scanning;
mod sushy;
mod trust;
mod vendors;
