use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// A SHA-256 sum, which is also the name of the artifact that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 32]);

crate::serde_as_text!(Digest);
crate::schema_as_text!(Digest, "A SHA-256 sum", pattern = "^[0-9a-f]{64}$");

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| Invalid::new(text, "a SHA-256 sum", "it needs 64 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}
