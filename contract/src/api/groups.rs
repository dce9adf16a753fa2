//! Groups, capacity and devices.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::export::ExportFormat;
use crate::features::Group;
use crate::hardware::devices::{Device, DeviceCommand};
use crate::model::Name;
use crate::selector::Selector;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GroupView {
    pub group: Group,
    pub count: usize,
    /// As host ranges.
    pub nodes: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub group: Name,
    pub node: Name,
    pub is_member: bool,
    pub terms: Vec<Verdict>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    /// `select`, or the rule.
    pub place: String,
    pub term: String,
    pub holds: bool,
    /// What the node has instead.
    pub found: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Capacity {
    pub total: usize,
    /// Those that an allocation could take now.
    pub free: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct DomainCapacity {
    /// None on a controller.
    pub domain: Option<Name>,
    /// Its primary is silent or missing, so these are its last figures, and none is free.
    pub is_unknown: bool,
    pub all: Capacity,
    /// Those that have any node here.
    pub groups: BTreeMap<Name, Capacity>,
    pub device_profiles: BTreeMap<Name, Capacity>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    pub nodes: Selector,
    pub format: ExportFormat,
    /// The one that Prometheus scrapes. The default is 9100.
    #[serde(default)]
    pub port: Option<u16>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Exported {
    pub content: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeDevices {
    pub node: Name,
    /// Such as `7 of 8 GPUs`.
    pub faults: Vec<String>,
    pub devices: Vec<Device>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceOrder {
    pub nodes: Selector,
    /// A slot, a PCI address or a serial number.
    pub device: String,
    pub command: DeviceCommand,
    /// Only on the plane: how long controllers have to claim it. The default is 30.
    #[schema(minimum = 1, maximum = 3600)]
    pub wait_seconds: Option<u16>,
}

/// What has conditions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    Node,
    Profile,
    Group,
    Allocation,
    Host,
    Domain,
    Controller,
}

crate::text_as_in_serde!(ObjectKind);
