//! Real firmware boots Debian's kernel through the daemon. The tests whose names end in `_boots` can also drive a
//! real machine: see the README.

mod arm64;
mod failover;
mod ipv6;
mod ipxe;
mod loaders;
mod proxy;
mod rack;
mod secure;
