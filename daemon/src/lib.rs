//! The `rackboot` program: the shell of sockets, disk and clocks around the protocol cores, and the CLI.

mod bmc;
pub mod cli;
mod config;
mod hardware;
mod history;
mod net;
mod probe;
mod serve;
mod store;
mod sync;
mod text;
mod xname;
