//! The daemon with OpenCHAMI as its upstream, against a stand-in. The tests follow `docs/openchami.md`.

#[path = "../common/mod.rs"]
mod common;
mod fixture;
mod stand_in;

mod bad_data;
mod boot_parameters;
mod credentials;
mod documents;
mod following;
mod guests;
mod hardware;
mod images;
mod import;
mod nodes;
mod recordings;
mod scale;
mod write_back;
