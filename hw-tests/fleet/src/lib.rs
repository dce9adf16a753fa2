//! Thousands of simulated machines in one process, each with its own TCP/IP stack, on one end of a veth pair.
//!
//! Lay out a [`Site`], start a server on it, and power on a [`Fleet`]. Each machine boots as UEFI firmware and
//! then iPXE do, with no more patience than they have, and checks all that it is given.

mod cable;
mod firmware;
mod fleet;
mod frames;
mod machine;
mod nic;
mod probe;
mod report;
mod site;
mod usage;

pub use fleet::{Conditions, Fleet};
pub use machine::{Machine, Role, Stage, mac_text};
pub use probe::{time_dhcp, time_dns};
pub use report::Report;
pub use site::{BootFiles, Site};
pub use usage::Usage;
