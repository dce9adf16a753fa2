//! The protocol cores, driven by packets and a made-up clock. A test named `d16_...` checks that row of
//! `docs/firmware.md`.

mod boot;
mod config;
mod dhcp;
mod dns;
mod forwarding;
mod http;
mod pool;
mod rack;
mod replay;
mod tftp;
