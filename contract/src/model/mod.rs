//! The objects that operators write, made of types that cannot hold a wrong value.

mod digest;
mod mac;
mod name;
mod node;
mod profile;

pub use digest::Digest;
pub use mac::Mac;
pub use name::{Key, Name};
pub use node::{Bmc, Firmware, Interface, LocalBoot, Node, NodeId};
pub use profile::{BootFile, FileRole, OWN_DISK, Profile, ProfileHistory, Revision};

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

/// Makes serde read and write a type through its `FromStr` and `Display`.
#[macro_export]
macro_rules! serde_as_text {
    ($($kind:ty),+) => {$(
        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
