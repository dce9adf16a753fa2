//! Discovery, facts and BMCs.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::edit::Report;
use crate::hardware::devices::Device;
use crate::hardware::{Features, MachineKind, Summary};
use crate::model::{Bmc, Digest, Firmware, Ipv4, Key, Mac, Name, SwitchPort};
use crate::selector::Selector;

/// All that the sources say of one machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Hardware {
    pub serial: Option<String>,
    /// The one that it boots from first.
    pub macs: Vec<Mac>,
    pub switch_ports: Vec<SwitchPort>,
    pub summary: Summary,
    /// Oldest first.
    pub sources: Vec<FactSource>,
    /// What stood in the node's place before, oldest first.
    pub earlier_boards: Vec<Board>,
    /// A list of machines leaves them out.
    pub devices: Vec<Device>,
    /// As in Node Feature Discovery's `NodeFeature`. A list of machines leaves them empty.
    pub features: Features,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FactSource {
    /// `network`, `probe` or `redfish`.
    pub name: String,
    pub unix_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Board {
    pub serial: Option<String>,
    pub mac: Option<Mac>,
    pub until_unix_ms: u64,
}

/// Something that is no node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UnknownMachine {
    /// What commands call it: a MAC address or, where none is known, an address.
    pub id: String,
    pub kind: MachineKind,
    pub firmware: Option<Firmware>,
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    pub vendor_class: Option<String>,
    pub hostname: Option<String>,
    pub bmc_mac: Option<Mac>,
    pub state: MachineState,
    /// The one that it fits, replaces or may be.
    pub node: Option<Name>,
    pub last_seen_unix_ms: u64,
    pub hardware: Hardware,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MachineState {
    Seen,
    /// It was offered the probe, and has yet to report.
    Probing,
    /// Its probe has reported, and waits to be told to reboot.
    Waiting,
    /// Its probe ended unclaimed.
    Probed,
    Declared,
    Replacement,
    Doubtful,
}

/// Which unknown machines to make nodes of.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admission {
    /// Each by a MAC address, address, serial number or switch port.
    pub machines: Vec<String>,
    /// All of the kind, in the order of their switch ports, but for those that may replace a node.
    pub all: bool,
    /// With `all`, the default is `server`. For named machines it corrects what they were taken for.
    pub kind: Option<MachineKind>,
    /// A name or a host range, of which the unused names are taken in order.
    pub name: Option<String>,
    /// The node that the one machine is, or replaces.
    pub node: Option<Name>,
    /// Of the first machine. The others count up.
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    #[schema(value_type = Option<Ipv4>)]
    pub bmc_ip: Option<Ipv4Addr>,
    pub profile: Option<Name>,
    pub labels: BTreeMap<Key, String>,
    pub dry_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Admitted {
    pub machines: Vec<AdmittedMachine>,
    pub effect: Report,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AdmittedMachine {
    pub machine: String,
    pub node: Name,
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    pub bmc: Option<Bmc>,
    pub switch_port: Option<SwitchPort>,
    pub replaces: Option<Mac>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Forgetting {
    pub machines: Vec<String>,
    pub all: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scan {
    /// Each address of it is asked too. It must lie in a configured network.
    #[schema(value_type = Option<String>)]
    pub subnet: Option<Ipv4Net>,
}

/// One way in which what was found is not what is expected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub kind: FindingKind,
    /// A node's name, or an unknown machine's id.
    pub subject: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Missing,
    Miscabled,
    Replaced,
    Doubtful,
    Extra,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    /// The largest first.
    pub families: Vec<Family>,
    /// As host ranges, like all lists of nodes here.
    pub without_facts: String,
}

/// The nodes of one maker and model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Family {
    pub product: Option<String>,
    pub count: usize,
    /// What most of them have.
    pub usual: Vec<Aspect>,
    /// Those that have just that, as far as is known.
    pub alike: String,
    pub odd: Vec<Oddity>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Aspect {
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Oddity {
    pub nodes: String,
    pub count: usize,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub aspect: String,
    pub value: String,
    pub usual: String,
}

/// How to log in to some nodes' BMCs. No answer ever holds the password.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BmcLogin {
    pub nodes: Selector,
    pub user: String,
    #[schema(write_only)]
    pub password: String,
    /// Redfish's, if it is not 443.
    #[serde(default)]
    pub port: Option<u16>,
    /// For a BMC that has HTTP Basic authentication switched off.
    #[serde(default)]
    pub session: bool,
    /// Use only IPMI, as for a BMC whose Redfish needs a licence.
    #[serde(default)]
    pub ipmi: bool,
    /// IPMI's. By default ipmitool chooses.
    #[serde(default)]
    pub cipher_suite: Option<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BmcView {
    pub node: Name,
    pub mac: Option<Mac>,
    /// Where it is reached at present.
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    pub user: Option<String>,
    pub state: BmcState,
    pub message: String,
    /// The sum of the TLS key that is pinned.
    pub key: Option<Digest>,
    /// The one that it showed instead.
    pub new_key: Option<Digest>,
    /// When it was last read whole.
    pub read_unix_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BmcState {
    /// It has not been tried yet.
    #[default]
    Waiting,
    Ok,
    /// It has no Redfish, so there are no facts from it, and power goes by IPMI.
    Ipmi,
    Unapproved,
    NoAddress,
    NoLogin,
    /// It refused the login, which is not tried again unasked.
    Refused,
    KeyChanged,
    Failing,
}

crate::text_as_in_serde!(MachineState, FindingKind, BmcState);
