use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use super::Invalid;

/// One DNS label in lower case: the name of a node, an alias, an interface or a profile.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(pub(crate) String);

/// The key of a label, a variable or a profile's further file.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(pub(crate) String);

crate::serde_as_text!(Name, Key);
crate::schema_as_text!(
    Name,
    "One DNS label, other than `all`; it is kept in lower case",
    pattern = "^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$"
);
crate::schema_as_text!(Key, "Up to 63 bytes of letters, digits and _-./, starting with a letter or digit");

impl Name {
    /// The limit of a DNS label (RFC 1035 §2.3.4).
    pub const MAX_LEN: usize = 63;
}

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let cause = if text.is_empty() || text.len() > Self::MAX_LEN {
            "it needs 1 to 63 characters"
        } else if text.contains('.') {
            "give the short name, without dots or a domain"
        } else if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            "use only letters, digits and hyphens"
        } else if text.starts_with('-') || text.ends_with('-') {
            "it cannot start or end with a hyphen"
        } else if text.eq_ignore_ascii_case("all") {
            "that word selects every node"
        } else {
            return Ok(Self(text.to_ascii_lowercase()));
        };
        Err(Invalid::new(text, "a usable name", cause))
    }
}

impl FromStr for Key {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let usable = text.len() <= Name::MAX_LEN
            && text.starts_with(char::is_alphanumeric)
            && text.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter));
        let cause = "use up to 63 letters, digits and _-./, starting with a letter or digit";
        usable.then(|| Self(text.into())).ok_or_else(|| Invalid::new(text, "a usable key", cause))
    }
}

macro_rules! reads_as_str {
    ($($kind:ty),+) => {$(
        impl Deref for $kind {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $kind {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )+};
}

reads_as_str!(Name, Key);
