//! Reading this machine's own facts. Whatever cannot be read is unknown, and is left out.

mod cpu;
mod devices;
mod ipmi;
pub mod lldp;
mod memory;
mod system;
mod tree;

use std::path::Path;

use rackboot_contract::hardware::Features;

pub use self::tree::Listing;
use self::tree::Tree;

/// With a `root`, only the files below it are read, and not the processor or the BMC.
pub fn collect(root: Option<&Path>) -> Features {
    collect_in(&Tree::at(root.unwrap_or(Path::new("/"))), root.is_none())
}

pub fn collect_from(listing: &Listing) -> Features {
    collect_in(&Tree::of(listing), false)
}

fn collect_in(tree: &Tree, is_live: bool) -> Features {
    let mut features = Features::default();
    cpu::collect(tree, is_live, &mut features);
    memory::collect(tree, &mut features);
    devices::collect(tree, &mut features);
    system::collect(tree, &mut features);
    if is_live {
        ipmi::collect(&mut features);
    }
    features
}
