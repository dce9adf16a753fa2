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

use self::tree::Tree;

/// With a `root`, only the files below it are read, and not the processor or the BMC.
pub fn collect(root: Option<&Path>) -> Features {
    let (tree, mut features) = (Tree::at(root.unwrap_or(Path::new("/"))), Features::default());
    cpu::collect(&tree, root.is_none(), &mut features);
    memory::collect(&tree, &mut features);
    devices::collect(&tree, &mut features);
    system::collect(&tree, &mut features);
    if root.is_none() {
        ipmi::collect(&mut features);
    }
    features
}
