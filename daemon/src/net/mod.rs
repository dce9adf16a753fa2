//! The sockets, and the loops that carry packets between them and the protocol cores.

mod batch;
mod content;
mod dhcp;
mod dns;
pub mod host;
mod http;
pub mod lease_writer;
pub mod listeners;
mod slots;
mod tftp;
mod upstream;

pub use batch::join_link_group;
pub use dns::DnsState;
pub use slots::{Slot, Slots};
