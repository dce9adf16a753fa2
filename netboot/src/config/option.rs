//! A DHCP option that is given by its number.

use std::net::IpAddr;

use serde::Deserialize;

use crate::dhcp::addresses;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenOption")]
pub struct FreeOption {
    pub code: u16,
    pub value: Vec<u8>,
    /// Sent even to clients that do not ask for it.
    pub force: bool,
    ips: Vec<IpAddr>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenOption {
    code: u16,
    text: Option<String>,
    ips: Option<Vec<IpAddr>>,
    hex: Option<String>,
    u8: Option<u8>,
    u16: Option<u16>,
    u32: Option<u32>,
    #[serde(default)]
    force: bool,
}

impl TryFrom<WrittenOption> for FreeOption {
    type Error = String;

    fn try_from(written: WrittenOption) -> Result<Self, String> {
        let WrittenOption { code, force, .. } = written;
        let from_hex = |digits: String| {
            hex::decode(digits.replace([':', ' '], "")).map_err(|error| format!("option {code}: {error}"))
        };
        let values = [
            written.text.map(String::into_bytes),
            written.ips.as_deref().map(addresses),
            written.hex.map(from_hex).transpose()?,
            written.u8.map(|number| vec![number]),
            written.u16.map(|number| number.to_be_bytes().into()),
            written.u32.map(|number| number.to_be_bytes().into()),
        ];
        match <[Vec<u8>; 1]>::try_from(Vec::from_iter(values.into_iter().flatten())) {
            Ok([value]) => Ok(Self { code, value, force, ips: written.ips.unwrap_or_default() }),
            Err(_) => Err(format!("option {code} needs exactly one of text, ips, hex, u8, u16 and u32")),
        }
    }
}

impl FreeOption {
    /// Whether DHCP of this version can send it. `managed` are the codes that cannot be set.
    pub(crate) fn check(&self, is_ipv4: bool, managed: impl Fn(u16) -> bool) -> Result<(), String> {
        let code = self.code;
        match self.ips.iter().find(|address| address.is_ipv4() != is_ipv4) {
            _ if is_ipv4 && code > 255 => Err(format!("option {code} is past 255, the last of DHCPv4")),
            _ if managed(code) => {
                Err(format!("option {code} is one that rackboot works out for each client"))
            }
            Some(address) => Err(format!("option {code}: {address} is of the other IP version")),
            None => Ok(()),
        }
    }
}
