use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// An Ethernet address, or the short form of an InfiniBand port's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mac(pub [u8; 6]);

crate::serde_as_text!(Mac);
crate::schema_as_text!(
    Mac,
    "A unicast Ethernet address, as in 52:54:00:12:34:56; other usual spellings are read too, \
     and an InfiniBand port's 8 or 20 bytes"
);

impl Mac {
    /// From 6 bytes, from an InfiniBand GUID, or from the 20 bytes of an IPoIB address, which end in that GUID.
    /// Firmware makes 6 bytes of a GUID by leaving out the middle two, so only that form is common to all stages.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        match *bytes {
            [a, b, c, d, e, f] | [a, b, c, _, _, d, e, f] => Some(Self([a, b, c, d, e, f])),
            _ => Self::from_bytes(bytes.get(12..).filter(|guid| guid.len() == 8)?),
        }
    }

    /// Whether one interface can own this address.
    pub fn is_unicast(self) -> bool {
        self.0 != [0; 6] && self.0[0] & 1 == 0
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    /// Reads digits in groups of one size, as servers, switches and labels print them.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |cause: &str| Invalid::new(text, "a MAC address", cause);
        if text.contains("E+") || text.contains("e+") {
            return Err(invalid(
                "a spreadsheet turned it into a number; format the column as text and enter it again",
            ));
        }
        let bare = text.trim();
        let bare = bare.strip_prefix("0x").or_else(|| bare.strip_prefix("0X")).unwrap_or(bare);
        let groups: Vec<&str> = bare.split([':', '-', '.', ' ']).collect();
        if !groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(invalid("only 0-9 and a-f can be digits"));
        }
        let is_even = |group: &&str| group.len() == groups[0].len() && group.len().is_multiple_of(2);
        let digits: Option<String> = match groups.iter().all(|group| matches!(group.len(), 1 | 2)) {
            true => Some(groups.iter().flat_map(|group| [&"0"[group.len() - 1..], group]).collect()),
            false => groups.iter().all(is_even).then(|| groups.concat()),
        };
        let mac =
            digits.and_then(|digits| Self::from_bytes(&hex::decode(digits).ok()?)).ok_or_else(|| {
                invalid("it needs twelve digits, as in 52:54:00:12:34:56, or 16 or 40 for InfiniBand")
            })?;
        if mac.is_unicast() {
            Ok(mac)
        } else {
            Err(invalid("no interface has a zero, multicast or broadcast address"))
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(formatter, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_the_same_address() {
        for text in [
            "0c:c4:7a:01:0b:ff",
            "0C-C4-7A-01-0B-FF",
            "0cc4.7a01.0bff",
            "0cc4-7a01-0bff",
            "0cc47a-010bff",
            "0CC47A010BFF",
            "0x0cc47a010bff",
            "c:c4:7a:1:b:ff",
            " 0c c4 7a 01 0b ff ",
            "0c:c4:7a:03:00:01:0b:ff",
            "0x0cc47a0300010bff",
            "0cc4:7a03:0001:0bff",
            "80:00:02:08:fe:80:00:00:00:00:00:00:0c:c4:7a:03:00:01:0b:ff",
            "ff:00:00:00:00:00:02:00:00:02:c9:00:0c:c4:7a:03:00:01:0b:ff",
        ] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "0c:c4:7a:01:0b:ff", "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (text, cause) in [
            ("5.254E+11", "spreadsheet"),
            ("cc47a010bff", "twelve digits"),
            ("0c:c4:7a:01:0b", "twelve digits"),
            ("0c:c4:7a:01:0b:ff:01", "twelve digits"),
            ("0c:c4:7a::0b:ff", "twelve digits"),
            ("0c:c4:7a:O1:0b:ff", "0-9 and a-f"),
            ("00:00:00:00:00:00", "zero"),
            ("01:00:5e:00:00:01", "multicast"),
            ("", "twelve digits"),
        ] {
            assert!(text.parse::<Mac>().unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
