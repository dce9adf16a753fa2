//! Domain names in wire form: lower-case labels, each after its length, and a final zero.

use std::fmt;
use std::str::FromStr;

use rackboot_contract::model::Invalid;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DomainName(Vec<u8>);

rackboot_contract::serde_as_text!(DomainName);

impl DomainName {
    pub fn wire(&self) -> &[u8] {
        &self.0
    }

    /// If `name` is this name or lies below it, the labels in front.
    pub(crate) fn labels_before<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        labels_before(name, &self.0)
    }
}

pub(super) fn labels_before<'a>(name: &'a [u8], ancestor: &[u8]) -> Option<&'a [u8]> {
    let front = name.strip_suffix(ancestor)?;
    // The match must start at a label, not inside one that happens to hold the same bytes.
    (labels(front).map(|label| label.len() + 1).sum::<usize>() == front.len()).then_some(front)
}

pub(super) fn labels(mut name: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let (&length, rest) = name.split_first().filter(|(length, _)| **length > 0)?;
        let label;
        (label, name) = rest.split_at_checked(length.into())?;
        Some(label)
    })
}

pub(super) fn dotted(name: &[u8]) -> Vec<u8> {
    labels(name).collect::<Vec<_>>().join(&b'.')
}

impl FromStr for DomainName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut wire = Vec::new();
        for label in text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase().split('.') {
            if !(1..=63).contains(&label.len())
                || !label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            {
                return Err(Invalid::new(
                    text,
                    "a domain name",
                    "each part needs 1 to 63 letters, digits, - or _",
                ));
            }
            wire.push(label.len() as u8);
            wire.extend(label.as_bytes());
        }
        wire.push(0);
        if wire.len() > 255 {
            return Err(Invalid::new(text, "a domain name", "it is longer than 253 characters"));
        }
        Ok(Self(wire))
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", dotted(&self.0).escape_ascii())
    }
}
