//! The appliance image and the Debian packages, built by their own scripts and run in QEMU.

mod appliance;
mod machine;
mod packages;
mod releases;
