//! The `rackboot` program: the shell of sockets, disk and clocks around the protocol cores, and the CLI.

mod allocations;
mod bmc;
pub mod cli;
pub mod config;
mod hardware;
mod history;
mod hosts;
mod jobs;
mod net;
mod pace;
mod probe;
mod serve;
mod store;
mod sync;
pub mod text;
mod xname;
