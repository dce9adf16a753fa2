//! The objects that operators write, made of types that cannot hold a wrong value.

mod architecture;
mod digest;
mod loader;
mod mac;
mod name;
mod node;
mod profile;
mod switch_port;
mod text;

pub use architecture::Architecture;
pub use digest::Digest;
pub use loader::Loader;
pub use mac::Mac;
pub use name::{Key, Name};
pub use node::{Bmc, Firmware, Interface, LocalBoot, Node, NodeId};
pub use profile::{BootFile, FilePlace, FileRole, FileSet, OWN_DISK, Profile, ProfileHistory, Revision};
pub use switch_port::SwitchPort;
pub(crate) use text::{Ip, Ipv4, Ipv6, schema_as_text, text_as_in_serde};

/// Text that is not what it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}: {cause}")]
pub struct Invalid {
    text: String,
    expected: &'static str,
    cause: String,
}

impl Invalid {
    pub fn new(text: &str, expected: &'static str, cause: impl Into<String>) -> Self {
        Self { text: text.chars().take(80).collect(), expected, cause: cause.into() }
    }
}
