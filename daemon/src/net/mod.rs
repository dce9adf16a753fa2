//! The sockets, and the loops that carry packets between them and the protocol cores.

mod advertising;
mod batch;
mod content;
mod dhcp;
mod dns;
pub mod host;
mod http;
pub mod lease_writer;
pub mod listeners;
mod slots;
mod socket;
mod tftp;
mod upstream;

pub use dns::DnsState;
pub use slots::{Slot, Slots};
pub use socket::join_link_group;
