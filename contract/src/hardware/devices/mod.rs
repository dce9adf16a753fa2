//! Accelerators, SmartNICs and NVMe drives, each followed from scan to scan.
//!
//! A probe knows a card by its address and a BMC by its slot, and nothing ties the two. So each source has records of
//! its own, which only its own scans change, and a [`Census`] counts across them.

mod census;
mod scan;
mod tracking;

pub use census::{Census, USABLE, keep_usable};
use serde::{Deserialize, Serialize};
pub use tracking::{DeviceCommand, command, track};
use utoipa::ToSchema;

use super::feature;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Gpu,
    Fpga,
    Ai,
    Vector,
    Smartnic,
    Nvme,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceSource {
    Probe,
    Redfish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceState {
    Enabled,
    Maintenance,
    /// Its PCIe link is narrower than it can be.
    Degraded,
    Missing,
    /// Another card has taken its slot.
    Replaced,
}

crate::text_as_in_serde!(DeviceKind, DeviceSource, DeviceState);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Device {
    pub kind: DeviceKind,
    pub source: DeviceSource,
    /// A PCI address, or the BMC's name for the slot.
    pub slot: String,
    pub serial: Option<String>,
    /// In lower case, such as `nvidia`.
    pub vendor: Option<String>,
    pub model: Option<String>,
    /// Such as `10de:2330`.
    pub pci_ids: Option<String>,
    pub link_width: Option<u8>,
    pub max_link_width: Option<u8>,
    pub state: DeviceState,
    /// It outlasts the card's absence.
    pub in_maintenance: bool,
    /// The width at which an operator has enabled it, as in a slot that has no more.
    pub accepted_width: Option<u8>,
    /// The last ones, oldest first.
    pub history: Vec<DeviceEvent>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeviceEvent {
    pub unix_ms: u64,
    pub message: String,
}

impl DeviceKind {
    pub const ALL: [Self; 6] = [Self::Gpu, Self::Fpga, Self::Ai, Self::Vector, Self::Smartnic, Self::Nvme];

    pub fn is_accelerator(self) -> bool {
        !matches!(self, Self::Smartnic | Self::Nvme)
    }

    /// The feature that, if it is there, has all of this kind.
    pub fn listed_in(self) -> &'static str {
        if self.is_accelerator() { feature::ACCELERATORS } else { feature::PCI }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Gpu => "GPUs",
            Self::Fpga => "FPGAs",
            Self::Ai => "AI cards",
            Self::Vector => "vector cards",
            Self::Smartnic => "SmartNICs",
            Self::Nvme => "NVMe drives",
        }
    }
}
