//! Facts, in the form of Node Feature Discovery's `NodeFeature`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The features that more than one source gives, or that rackboot reads.
pub mod feature {
    pub const ACCELERATORS: &str = "accelerator.device";
    pub const BMC: &str = "bmc.controller";
    pub const BMC_INTERFACES: &str = "bmc.interface";
    pub const CPU_MODEL: &str = "cpu.model";
    pub const CPU_TOPOLOGY: &str = "cpu.topology";
    pub const DISKS: &str = "storage.block";
    pub const DMI: &str = "system.dmiid";
    pub const MEMORY: &str = "memory.size";
    pub const MEMORY_MODULES: &str = "memory.module";
    pub const NICS: &str = "network.device";
    pub const PCI: &str = "pci.device";

    /// All that a probe, a BMC, a host or DHCP gives.
    pub const REPORTED: &[&str] = &[
        ACCELERATORS,
        BMC,
        BMC_INTERFACES,
        CPU_MODEL,
        CPU_TOPOLOGY,
        DISKS,
        DMI,
        MEMORY,
        MEMORY_MODULES,
        NICS,
        PCI,
        "cpu.cpuid",
        "cpu.cstate",
        "cpu.pstate",
        "cpu.security",
        "kernel.enabledmodule",
        "kernel.kvm",
        "kernel.loadedmodule",
        "kernel.selinux",
        "kernel.version",
        "memory.hugepages",
        "memory.numa",
        "memory.nv",
        "memory.swap",
        "network.dhcp",
        "network.virtual",
        "system.name",
        "system.osrelease",
        "usb.device",
    ];
}

pub type Attributes = BTreeMap<String, String>;

/// Leaves out what is absent or blank, since that is unknown.
pub fn known(pairs: Vec<(&str, Option<String>)>) -> Attributes {
    let entry = |(key, value): (&str, Option<String>)| {
        let value = value?.split_whitespace().collect::<Vec<_>>().join(" ");
        (!value.is_empty()).then(|| (key.into(), value))
    };
    pairs.into_iter().filter_map(entry).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Features {
    pub flags: BTreeMap<String, FlagFeature>,
    pub attributes: BTreeMap<String, AttributeFeature>,
    pub instances: BTreeMap<String, InstanceFeature>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlagFeature {
    #[serde(deserialize_with = "crate::features::or_empty")]
    #[schema(nullable)]
    pub elements: BTreeMap<String, Flag>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flag {}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AttributeFeature {
    #[serde(deserialize_with = "crate::features::or_empty")]
    #[schema(nullable)]
    pub elements: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstanceFeature {
    #[serde(deserialize_with = "crate::features::or_empty")]
    #[schema(nullable)]
    pub elements: Vec<Instance>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Instance {
    pub attributes: BTreeMap<String, String>,
}

impl Features {
    /// Adds to the feature's attributes.
    pub fn set(&mut self, feature: &str, pairs: Vec<(&str, Option<String>)>) {
        let mut elements = known(pairs);
        if !elements.is_empty() {
            self.attributes.entry(feature.into()).or_default().elements.append(&mut elements);
        }
    }

    pub fn set_flags(&mut self, feature: &str, names: Vec<String>) {
        if !names.is_empty() {
            let elements = names.into_iter().map(|name| (name, Flag {})).collect();
            self.flags.insert(feature.into(), FlagFeature { elements });
        }
    }

    /// An empty list says that there are none. None says nothing.
    pub fn set_instances(&mut self, feature: &str, all: Option<Vec<Attributes>>) {
        if let Some(all) = all {
            let elements = all.into_iter().map(|attributes| Instance { attributes }).collect();
            self.instances.insert(feature.into(), InstanceFeature { elements });
        }
    }

    pub fn get(&self, feature: &str, key: &str) -> Option<&str> {
        self.attributes.get(feature)?.elements.get(key).map(String::as_str)
    }

    pub fn list(&self, feature: &str) -> Option<Vec<&Attributes>> {
        Some(self.instances.get(feature)?.elements.iter().map(|one| &one.attributes).collect())
    }

    /// As NFD joins the objects of one node: later attributes win, and flags and instances add up.
    pub fn extend(&mut self, more: Self) {
        more.flags
            .into_iter()
            .for_each(|(name, one)| self.flags.entry(name).or_default().elements.extend(one.elements));
        more.attributes
            .into_iter()
            .for_each(|(name, one)| self.attributes.entry(name).or_default().elements.extend(one.elements));
        more.instances
            .into_iter()
            .for_each(|(name, one)| self.instances.entry(name).or_default().elements.extend(one.elements));
    }

    /// The later source wins, except that a BMC sees only some of the devices that a kernel does.
    pub fn overlay(&mut self, later: Self, is_from_bmc: bool) {
        self.flags.extend(later.flags);
        for (name, mut one) in later.attributes {
            self.attributes.entry(name).or_default().elements.append(&mut one.elements);
        }
        for (name, list) in later.instances {
            let is_partial = is_from_bmc && [feature::PCI, feature::NICS, feature::DISKS].contains(&&*name);
            if !is_partial || !self.instances.contains_key(&name) {
                self.instances.insert(name, list);
            }
        }
    }
}

/// The whole Kubernetes object.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeFeature {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Spec {
    features: Features,
}

impl NodeFeature {
    pub fn new(node: &str, features: Features) -> Self {
        let labels = [("nfd.node.kubernetes.io/node-name".into(), node.into())].into();
        Self {
            api_version: "nfd.k8s-sigs.io/v1alpha1".into(),
            kind: "NodeFeature".into(),
            metadata: Metadata { name: node.into(), labels },
            spec: Spec { features },
        }
    }

    pub fn into_features(self) -> Features {
        self.spec.features
    }
}
