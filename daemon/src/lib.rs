//! The `rackboot` program: the shell of sockets, disk and clocks around the protocol cores, and the CLI.

pub mod cli;
mod config;
mod history;
mod net;
mod serve;
mod store;
mod sync;
mod text;
mod xname;
