//! What one interface showed of itself on the network.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Features;
use crate::model::{Firmware, Mac, SwitchPort};

/// Stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sighting {
    /// None for a BMC that a scan found behind a router.
    pub mac: Option<Mac>,
    /// The last that it was given or seen to use.
    pub address: Option<Ipv4Addr>,
    /// The network address of the subnet where it was.
    pub subnet: Option<Ipv4Addr>,
    pub switch_port: Option<SwitchPort>,
    pub uses_dhcp: bool,
    /// It asked for something to boot.
    pub boots: bool,
    pub firmware: Option<Firmware>,
    pub vendor_class: Option<String>,
    pub user_class: Option<String>,
    /// The options that it asks for, in its order.
    pub fingerprint: Option<String>,
    pub hostname: Option<String>,
    pub uuid: Option<String>,
    pub redfish_port: Option<u16>,
    /// How often it was sent to the probe.
    pub probe_attempts: u8,
    pub first_unix_ms: u64,
    pub unix_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MachineKind {
    Server,
    Bmc,
    Switch,
    Other,
}

crate::text_as_in_serde!(MachineKind);

/// In a vendor class or a user class, in lower case.
const SWITCH_WORDS: [&str; 11] = [
    "onie",
    "sonic-ztp",
    "arista",
    "cisco",
    "juniper",
    "cumulus",
    "mellanox",
    "aruba",
    "procurve",
    "os10",
    "extreme",
];
const BMC_WORDS: [&str; 8] = ["bmc", "cimc", "idrac", "cpqrib", "ilo", "irmc", "xcc", "xclarity"];
/// How the host names start that BMCs have from the factory.
const BMC_NAMES: [&str; 6] = ["bmc", "idrac", "ilo", "irmc", "xcc-", "imm2-"];

impl Sighting {
    /// What it is stored under, and how operators name it.
    pub fn key(&self) -> String {
        let address = || self.address.unwrap_or(Ipv4Addr::UNSPECIFIED).to_string();
        self.mac.map_or_else(address, |mac| mac.to_string())
    }

    pub fn kind(&self) -> MachineKind {
        let lowered = |text: &Option<String>| text.as_deref().unwrap_or_default().to_ascii_lowercase();
        let (classes, name) =
            (lowered(&self.vendor_class) + " " + &lowered(&self.user_class), lowered(&self.hostname));
        let words: Vec<&str> = classes.split([' ', '/', ':', ';', ',', '.']).collect();
        let has =
            |wanted: &[&str]| words.iter().any(|word| wanted.iter().any(|start| word.starts_with(start)));
        match self {
            _ if has(&SWITCH_WORDS) && !classes.starts_with("pxeclient") && !has(&BMC_WORDS) => {
                MachineKind::Switch
            }
            Self { boots: true, .. } => MachineKind::Server,
            Self { redfish_port: Some(_), .. } => MachineKind::Bmc,
            _ if has(&BMC_WORDS) || BMC_NAMES.iter().any(|start| name.starts_with(start)) => MachineKind::Bmc,
            _ => MachineKind::Other,
        }
    }

    /// What its firmware said outlasts what an operating system says afterwards.
    pub fn absorb(&mut self, later: Self) {
        if later.uses_dhcp && later.boots >= self.boots {
            (self.vendor_class, self.user_class) = (later.vendor_class, later.user_class);
            self.fingerprint = later.fingerprint;
        }
        self.address = later.address.or(self.address);
        self.subnet = later.subnet.or(self.subnet);
        self.switch_port = later.switch_port.or(self.switch_port.take());
        self.uses_dhcp |= later.uses_dhcp;
        self.boots |= later.boots;
        self.firmware = later.firmware.or(self.firmware);
        self.hostname = later.hostname.or(self.hostname.take());
        self.uuid = later.uuid.or(self.uuid.take());
        self.redfish_port = later.redfish_port.or(self.redfish_port);
        self.probe_attempts = self.probe_attempts.saturating_add(later.probe_attempts);
    }

    pub fn features(&self) -> Features {
        let mut features = Features::default();
        features.set(
            "network.dhcp",
            vec![
                ("mac", self.mac.filter(|_| self.uses_dhcp).map(|mac| mac.to_string())),
                ("firmware", self.firmware.map(|firmware| firmware.to_string())),
                ("vendor_class", self.vendor_class.clone()),
                ("user_class", self.user_class.clone()),
                ("fingerprint", self.fingerprint.clone()),
                ("hostname", self.hostname.clone()),
                ("switch_port", self.switch_port.as_ref().map(ToString::to_string)),
            ],
        );
        features
    }
}
