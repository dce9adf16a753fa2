//! The protocol cores, driven by packets and a made-up clock. A test named `d16_...` checks that row of
//! `docs/firmware.md`.

mod boot;
mod chains;
mod classes;
mod config;
mod dhcp;
mod dhcp6;
mod dns;
mod forwarding;
mod http;
mod infiniband;
mod pool;
mod proxy;
mod rack;
mod rack6;
mod replay;
mod tftp;
