use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// An Ethernet address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mac(pub [u8; 6]);

crate::serde_as_text!(Mac);
crate::schema_as_text!(
    Mac,
    "A unicast Ethernet address, as in 52:54:00:12:34:56; other usual spellings are read too"
);

impl Mac {
    /// Whether one interface can own this address.
    pub fn is_unicast(self) -> bool {
        self.0 != [0; 6] && self.0[0] & 1 == 0
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    /// Reads twelve digits in one, two, three or six groups, as servers, switches and labels print them.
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
        let digits_in = |count: usize| groups.iter().all(|group| group.len() == count);
        if !groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(invalid("only 0-9 and a-f can be digits"));
        }
        let digits = match groups.len() {
            6 if groups.iter().all(|group| matches!(group.len(), 1 | 2)) => {
                groups.iter().flat_map(|group| [&"0"[group.len() - 1..], group]).collect()
            }
            count @ 1..=3 if digits_in(12 / count) => groups.concat(),
            _ => return Err(invalid("it needs twelve digits, as in 52:54:00:12:34:56")),
        };
        let mut mac = Self([0; 6]);
        hex::decode_to_slice(digits, &mut mac.0).map_err(|error| invalid(&error.to_string()))?;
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
