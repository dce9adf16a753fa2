//! DHCPv4. [`Server::handle`] takes one datagram and says what to send and what to store.

mod allocator;
mod boot;
mod frame;
mod leases;
pub mod options;
mod reply;
mod request;
mod server;
mod sighting;

pub use allocator::Probe;
pub use frame::arp_sender;
pub use leases::{Lease, LeaseState, Leases};
pub use reply::Route;
pub use server::{Action, Arrival, Context, Server};
pub use sighting::Heard;

pub const SERVER_PORT: u16 = 67;
pub const CLIENT_PORT: u16 = 68;
