//! What a probe or a BMC said of one machine, and the marks by which that machine is known again.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{Features, feature};
use crate::model::{Mac, Node, NodeId, SwitchPort};

/// A machine reports these of itself, so their number is bounded here.
const MAX_MARKS: usize = 64;

/// What makers leave in a field that they never filled in, as letters and digits in lower case.
const PLACEHOLDERS: [&str; 18] = [
    "none",
    "na",
    "null",
    "empty",
    "unknown",
    "invalid",
    "default",
    "defaultstring",
    "notspecified",
    "notavailable",
    "notapplicable",
    "tobefilledbyoem",
    "oem",
    "serialnumber",
    "systemserialnumber",
    "chassisserialnumber",
    "baseboardserialnumber",
    "undefined",
];

/// Whether it can be one machine's own.
pub fn is_serial(text: &str) -> bool {
    let bare: String = text.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect();
    let is_counting = bare.len() > 5 && "01234567890123456789".contains(&bare);
    let is_filler = ['0', 'f', 'x'].iter().any(|filler| bare.chars().all(|letter| letter == *filler));
    text.len() <= Node::MAX_SERIAL_LEN && !is_counting && !is_filler && !PLACEHOLDERS.contains(&&*bare)
}

/// The same for either byte order, since firmware and BMCs disagree on that. None for a placeholder.
pub(super) fn comparable_uuid(text: &str) -> Option<[u8; 16]> {
    const AMI_DEFAULT: [u8; 16] = [0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9];
    let mut bytes = [0; 16];
    hex::decode_to_slice(text.replace('-', ""), &mut bytes).ok()?;
    let mut swapped = bytes;
    [0..4, 4..6, 6..8].into_iter().for_each(|field| swapped[field].reverse());
    Some(bytes.min(swapped)).filter(|uuid| *uuid != AMI_DEFAULT && uuid.iter().any(|byte| *byte != uuid[0]))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The interface that reported.
    Probe(Mac),
    /// One system of this node's BMC, by its path.
    Redfish { node: NodeId, system: String },
}

/// What its survey is stored under.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Probe(mac) => write!(f, "probe/{mac}"),
            Self::Redfish { node, system } => write!(f, "redfish/{node}{system}"),
        }
    }
}

impl Origin {
    pub fn is_bmc(&self) -> bool {
        matches!(self, Self::Redfish { .. })
    }
}

/// Stored as JSON, apart from its facts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub origin: Origin,
    pub unix_ms: u64,
    pub identity: Identity,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// Those that have a link first.
    pub macs: Vec<Mac>,
    /// The product's, then the board's. That of the chassis may be several machines'.
    pub serials: Vec<String>,
    pub uuid: Option<String>,
    pub bmc_macs: Vec<Mac>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc_ip: Option<Ipv4Addr>,
    /// From LLDP, each with the interface that is plugged into it.
    pub switch_ports: Vec<(SwitchPort, Option<Mac>)>,
}

impl Identity {
    pub fn of(features: &Features) -> Self {
        let mac_of = |nic: &&super::Attributes| nic.get("mac")?.parse::<Mac>().ok();
        let list = |name| features.list(name).unwrap_or_default();
        let mut nics = list(feature::NICS);
        nics.sort_by_key(|nic| nic.get("operstate").is_none_or(|state| state != "up"));
        let serials = ["product_serial", "board_serial"].map(|key| features.get(feature::DMI, key));
        let mut serials: Vec<String> =
            serials.into_iter().flatten().filter(|serial| is_serial(serial)).map(Into::into).collect();
        serials.dedup();
        let ports = nics.iter().filter_map(|nic| Some((nic.get("switch_port")?.parse().ok()?, mac_of(nic))));
        let uuid = features.get(feature::DMI, "product_uuid").filter(|uuid| uuid.len() <= 36);
        Self {
            macs: nics.iter().filter_map(mac_of).take(MAX_MARKS).collect(),
            serials,
            uuid: uuid.filter(|uuid| comparable_uuid(uuid).is_some()).map(Into::into),
            bmc_macs: list(feature::BMC_INTERFACES).iter().filter_map(mac_of).take(MAX_MARKS).collect(),
            bmc_ip: list(feature::BMC_INTERFACES).iter().find_map(|nic| nic.get("ip")?.parse().ok()),
            switch_ports: ports.take(MAX_MARKS).collect(),
        }
    }

    pub fn has_serial(&self, serial: &str) -> bool {
        self.serials.iter().any(|own| own.eq_ignore_ascii_case(serial))
    }

    /// Whether both have serial numbers, and none in common.
    pub fn contradicts(&self, other: &Self) -> bool {
        !self.serials.is_empty()
            && !other.serials.is_empty()
            && !other.serials.iter().any(|serial| self.has_serial(serial))
    }
}
