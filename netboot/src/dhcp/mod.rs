//! DHCP. [`Server::handle`] takes one packet and says what to send and what to store.
//!
//! [`v4`] and [`v6`] read and write their own messages. Who gets which address and boot file is decided once, for both.

mod allocator;
mod claims;
mod client;
mod frame;
mod leases;
mod options;
mod pool;
mod server;
mod sighting;
pub mod v4;
pub mod v6;

pub use allocator::Probe;
pub use frame::arp_sender;
pub use leases::{Lease, LeaseState, Leases};
pub(crate) use options::{NetworkOption, addresses, network_options};
pub use server::{Action, Arrival, Context, Door, Route, Server};
pub use sighting::Heard;
