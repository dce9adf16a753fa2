//! The boot chain: firmware loads iPXE, iPXE loads the node's script, and the script loads a profile's files.

mod chainloads;
mod content;
mod probe;
mod script;

use std::collections::BTreeMap;

use rackboot_contract::model::Firmware;

pub use chainloads::Chainloads;
pub use content::{COPIES_FOLDER, Content, Path, lookup, revision_of_kernel};
pub use probe::{Errand, FACTS_PATH, ORDERS_PATH, PROBE_FILES, ProbeCall, REBOOT_ORDER, WAIT_ORDER};
pub use script::Script;

pub(crate) const SCRIPT_PATH: &str = "boot.ipxe";
pub(crate) const LOADER_FOLDER: &str = "ipxe/";
pub(crate) const OPENCHAMI_LOADER: &str = "ipxe-x86_64.efi";

/// File names in `loader_dir`, best first. The builds that use the firmware's own driver come first, because a
/// native driver resets the NIC, and a switch may then block the port for a minute.
const LOADER_NAMES: [(Firmware, &[&str]); 4] = [
    (Firmware::Bios, &["undionly.kpxe", "ipxe.pxe"]),
    (Firmware::UefiX64, &["snponly.efi", "ipxe-amd64.efi", OPENCHAMI_LOADER, "ipxe.efi"]),
    (Firmware::UefiIa32, &["snponly-i386.efi", "ipxe-i386.efi"]),
    (Firmware::UefiArm64, &["snponly-arm64.efi", "ipxe-arm64.efi"]),
];

/// The iPXE builds that are installed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Loaders(BTreeMap<Firmware, &'static str>);

impl Loaders {
    pub fn find(exists: impl Fn(&str) -> bool) -> Self {
        let best = |(firmware, names): (Firmware, &[&'static str])| {
            Some((firmware, *names.iter().find(|name| exists(name))?))
        };
        Self(LOADER_NAMES.into_iter().filter_map(best).collect())
    }

    pub fn name_for(&self, firmware: Firmware) -> Option<&'static str> {
        self.0.get(&firmware).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Firmware, &'static str)> {
        self.0.iter().map(|(firmware, name)| (*firmware, *name))
    }
}
