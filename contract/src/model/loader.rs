use std::fmt;
use std::str::FromStr;

use super::{Invalid, Name};

/// What UEFI firmware is sent first: `ipxe`, or the folder of a signed shim and GRUB.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loader(pub(crate) String);

crate::serde_as_text!(Loader);
crate::schema_as_text!(
    Loader,
    "`ipxe`, or for Secure Boot `shim` or `shim-NAME`",
    pattern = "^(ipxe|shim(-[0-9a-z-]{0,57}[0-9a-z])?)$"
);

impl Loader {
    pub const IPXE: &str = "ipxe";
    /// The signed loaders that Debian's packages stand in for.
    pub const SHIM: &str = "shim";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_signed(&self) -> bool {
        self.0 != Self::IPXE
    }
}

impl FromStr for Loader {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_known = |name: &Name| matches!(&**name, Self::IPXE | Self::SHIM) || name.starts_with("shim-");
        let cause = "write ipxe, or for Secure Boot shim or shim-NAME";
        let name = text.parse().ok().filter(is_known);
        name.map(|Name(name)| Self(name)).ok_or_else(|| Invalid::new(text, "a loader", cause))
    }
}

impl fmt::Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
