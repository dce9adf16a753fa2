use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Ipv4, Ipv6, Key, Loader, Mac, Name, SwitchPort};

/// Stays with a node through every edit, a new name included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u64);

crate::serde_as_text!(NodeId);
crate::schema_as_text!(NodeId, "Stays with a node for its life", pattern = "^[0-9a-f]{16}$");

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for NodeId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<Name>,
    /// The first carries the node's name in DNS, and the others `NODE-INTERFACE`.
    pub interfaces: Vec<Interface>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bmc: Option<Bmc>,
    /// Where its first interface is plugged in. While that has no MAC, the machine found there is enrolled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch_port: Option<SwitchPort>,
    /// The serial number of the product or its board, by which it is enrolled likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// The pinned profile, which wins over every selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Name>,
    /// Replaces what the firmware says of itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firmware: Option<Firmware>,
    /// Wins over its profile's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loader: Option<Loader>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_boot: Option<LocalBoot>,
    /// A running machine that is not ours to boot, install or allocate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Key, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<Key, String>,
}

/// With both a MAC and an IP address it is a DHCP reservation; with only addresses, a DNS name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mac: Option<Mac>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Ipv6>)]
    pub ipv6: Option<Ipv6Addr>,
}

/// It is never offered a boot file. Without any interface beside it, it stands for a device such as a switch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bmc {
    /// Its DNS name. The default is `NODE-bmc`, or a device's own name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mac: Option<Mac>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch_port: Option<SwitchPort>,
    /// Its MAC address was enrolled with no operator, so it gets no password.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unapproved: bool,
}

/// What a node starts with.
// Stored by position, so variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Firmware {
    Bios,
    UefiIa32,
    UefiX64,
    UefiArm64,
}

/// How iPXE hands over to the node's own disk.
// Stored by position, so variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LocalBoot {
    /// Return to the firmware, which tries its next boot entry.
    Exit,
    /// Boot the first BIOS drive.
    Sanboot,
}

crate::text_as_in_serde!(Firmware, LocalBoot);

impl Node {
    /// The most aliases, interfaces, labels or variables that one node can have.
    pub const MAX_ITEMS: usize = 200;
    pub const MAX_LABEL_LEN: usize = 255;
    pub const MAX_VAR_LEN: usize = 4096;
    pub const MAX_SERIAL_LEN: usize = 100;

    pub fn named(name: Name) -> Self {
        Self {
            name,
            aliases: Vec::new(),
            interfaces: Vec::new(),
            bmc: None,
            switch_port: None,
            serial: None,
            profile: None,
            firmware: None,
            loader: None,
            local_boot: None,
            adopted: false,
            labels: BTreeMap::new(),
            vars: BTreeMap::new(),
        }
    }

    /// The first thing that is wrong with this node on its own.
    pub fn check(&self) -> Result<(), String> {
        let counts = [self.aliases.len(), self.interfaces.len(), self.labels.len(), self.vars.len()];
        if counts.iter().any(|&count| count > Self::MAX_ITEMS) {
            return Err(format!(
                "it has more than {} aliases, interfaces, labels or variables",
                Self::MAX_ITEMS
            ));
        }
        let is_blank = |port: &Interface| port.mac.is_none() && port.ip.is_none() && port.ipv6.is_none();
        let is_device = self
            .bmc
            .as_ref()
            .is_some_and(|bmc| bmc.name.is_none() && (bmc.mac.is_some() || bmc.ip.is_some()));
        if (self.interfaces.is_empty() && !is_device) || self.interfaces.iter().any(is_blank) {
            return Err("it needs an interface, and each interface needs a MAC or an IP address".into());
        }
        if self.interfaces.is_empty() && (self.switch_port.is_some() || self.serial.is_some()) {
            return Err("a switch port or a serial number needs an interface with an address".into());
        }
        if let Some(serial) = self
            .serial
            .as_ref()
            .filter(|serial| !crate::hardware::is_serial(serial) || serial.trim() != *serial)
        {
            return Err(format!("{serial:.100?} cannot be one machine's serial number"));
        }
        let mut suffixes = Vec::from_iter(self.bmc.as_ref().filter(|bmc| bmc.name.is_none()).map(|_| "bmc"));
        for interface in self.interfaces.iter().skip(1) {
            let name = interface.name.as_deref().ok_or("each interface after the first needs a name")?;
            if self.interfaces[0].name.as_deref() == Some(name) {
                return Err(format!("two interfaces are named {name}"));
            }
            suffixes.push(name);
        }
        if let Some(suffix) = suffixes.iter().find(|suffix| self.name.len() + suffix.len() >= Name::MAX_LEN) {
            return Err(format!("the DNS name {}-{suffix} is longer than 63 characters", self.name));
        }
        for (kind, pairs, limit) in
            [("label", &self.labels, Self::MAX_LABEL_LEN), ("variable", &self.vars, Self::MAX_VAR_LEN)]
        {
            if let Some((key, _)) = pairs.iter().find(|(_, value)| value.len() > limit) {
                return Err(format!("{kind} {key} is longer than {limit} bytes"));
            }
        }
        Ok(())
    }
}
