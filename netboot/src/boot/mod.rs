//! The boot chains. Firmware loads iPXE, or shim and GRUB; that loads the node's script; and the script loads a
//! profile's files.

mod chainloads;
mod content;
mod grub;
mod ipxe;
mod loaders;
mod probe;
mod script;

pub use chainloads::Chainloads;
pub use content::{COPIES_FOLDER, Content, Path, lookup, revision_of_kernel};
pub use loaders::{Chain, Loaders, Signed, signed_loader_of};
pub(crate) use loaders::{LOADER_FOLDER, OPENCHAMI_LOADER, is_loader_path};
pub use probe::{Errand, FACTS_PATH, ORDERS_PATH, PROBE_FILES, ProbeCall, REBOOT_ORDER, WAIT_ORDER};
pub use script::{Detector, Dialect, Script};

pub(crate) const SCRIPT_PATH: &str = "boot.ipxe";
/// No such file exists, so firmware that is sent for it goes on to its next entry at once. With no file named, it would
/// wait a minute for a better offer, and take a secondary's.
pub(crate) const OWN_DISK_PATH: &str = "own-disk.efi";
/// A script asks for this, with its architecture after it, to tell us that it has no kernel for that.
const LACKING_FOLDER: &str = "no-kernel/";
