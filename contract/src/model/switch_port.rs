use std::fmt;
use std::str::FromStr;

use super::Invalid;

const MAX_PART_LEN: usize = 128;

/// Where a cable ends, as `SWITCH:PORT` in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SwitchPort(pub(crate) String);

crate::serde_as_text!(SwitchPort);
crate::schema_as_text!(SwitchPort, "A switch and its port, as in sw1:ethernet1/7; it is kept in lower case");

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| matches!(byte, b' '..=b'~'))
}

impl SwitchPort {
    /// From the identifiers in option 82 or LLDP, which may be text or binary.
    pub fn from_ids(switch: &[u8], port: &[u8]) -> Option<Self> {
        let shown = |id: &[u8]| {
            let text = id.strip_suffix(&[0]).filter(|text| text.len() > 1).unwrap_or(id);
            if is_text(text) { String::from_utf8_lossy(text).into_owned() } else { hex::encode(id) }
        };
        format!("{}:{}", shown(switch).replace(':', "-"), shown(port)).parse().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SwitchPort {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fits = |part: &str| (1..=MAX_PART_LEN).contains(&part.len()) && is_text(part.as_bytes());
        match text.split_once(':').map(|(switch, port)| (switch.trim(), port.trim())) {
            Some((switch, port)) if fits(switch) && fits(port) => {
                Ok(Self(format!("{switch}:{port}").to_ascii_lowercase()))
            }
            _ => Err(Invalid::new(
                text,
                "a switch port",
                "write SWITCH:PORT, as `rackboot discover list` shows it, in up to 128 ASCII characters each",
            )),
        }
    }
}

impl fmt::Display for SwitchPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
