//! The facts by which machines are compared, in few words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Attributes, Features, feature};

/// What is absent is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Summary {
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub cpu: Option<String>,
    pub sockets: Option<u32>,
    pub cores: Option<u32>,
    pub threads: Option<u32>,
    /// What is installed or, where that is unknown, what the kernel has.
    pub memory_gib: Option<u32>,
    /// Such as `16 x 32 GiB`.
    pub dimms: Option<String>,
    /// Those that are filled.
    pub dimm_slots: Vec<String>,
    /// Such as `8 x gpu`.
    pub accelerators: Option<String>,
    pub accelerator_models: Option<String>,
    pub accelerator_ids: Option<String>,
    /// Such as `1 x 8 of 16 lanes`, for accelerators and NICs.
    pub narrow_links: Option<String>,
    /// Only a probe sees the first two, and only a BMC the drives behind a RAID controller.
    pub disks: Option<String>,
    pub nics: Option<String>,
    pub drives: Option<String>,
    pub bios: Option<String>,
    pub bmc_firmware: Option<String>,
}

const MAX_TEXT_LEN: usize = 200;

fn short(text: &str) -> String {
    format!("{text:.MAX_TEXT_LEN$}")
}

fn tally(
    items: Option<Vec<&Attributes>>,
    describe: &dyn Fn(&Attributes) -> Option<String>,
) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    items?.into_iter().filter_map(describe).for_each(|text| *counts.entry(text).or_default() += 1);
    let parts: Vec<String> = counts.iter().map(|(text, count)| format!("{count} x {text}")).collect();
    Some(if parts.is_empty() { "none".into() } else { short(&parts.join(", ")) })
}

fn number(attributes: &Attributes, key: &str) -> Option<u64> {
    attributes.get(key)?.parse().ok()
}

impl Summary {
    pub fn of(features: &Features, is_from_bmc: bool) -> Self {
        let text = |feature, key| features.get(feature, key).map(short);
        let count = |feature, key| features.get(feature, key)?.parse::<u32>().ok();
        let pci_id = |one: &Attributes| Some(format!("{}:{}", one.get("vendor")?, one.get("device")?));
        let of_class =
            |one: &Attributes, class: &str| one.get("class").is_some_and(|own| own.starts_with(class));
        let narrow = |one: &Attributes| {
            let (width, most) = (number(one, "link_width")?, number(one, "max_link_width")?);
            let matters = ["02", "03", "12"].iter().any(|class| of_class(one, class));
            (matters && 0 < width && width < most).then(|| format!("{width} of {most} lanes"))
        };
        let nic = |one: &Attributes| {
            pci_id(one).filter(|_| of_class(one, "02") && !one.contains_key("physical_function"))
        };
        let disks = tally(features.list(feature::DISKS), &|one| {
            let is_fixed = one.get("removable").is_none_or(|removable| removable != "1");
            Some(format!(
                "{} GB",
                number(one, "size_bytes").filter(|_| is_fixed)?.saturating_add(500_000_000) / 1_000_000_000
            ))
        });
        let dimm = |one: &Attributes| Some(format!("{} GiB", number(one, "size_mib")? as f32 / 1024.0));
        let slots =
            features.list(feature::MEMORY_MODULES).into_iter().flatten().filter_map(|one| one.get("slot"));
        let (accelerators, pci) = (
            || features.list(feature::ACCELERATORS),
            || features.list(feature::PCI).filter(|_| !is_from_bmc),
        );
        let memory = count(feature::MEMORY, "installed_mib").or(count(feature::MEMORY, "usable_mib"));
        Self {
            vendor: text(feature::DMI, "sys_vendor"),
            model: text(feature::DMI, "product_name"),
            cpu: text(feature::CPU_MODEL, "name"),
            sockets: count(feature::CPU_TOPOLOGY, "socket_count"),
            cores: count(feature::CPU_TOPOLOGY, "core_count"),
            threads: count(feature::CPU_TOPOLOGY, "thread_count"),
            memory_gib: memory.map(|mib| mib.div_ceil(1024)),
            dimms: tally(features.list(feature::MEMORY_MODULES), &dimm),
            dimm_slots: slots.take(128).map(|slot| format!("{slot:.40}")).collect(),
            accelerators: tally(accelerators(), &|one| one.get("kind").cloned()),
            accelerator_models: tally(accelerators(), &|one| one.get("model").cloned())
                .filter(|text| text != "none"),
            accelerator_ids: tally(accelerators().filter(|_| !is_from_bmc), &pci_id)
                .filter(|text| text != "none"),
            narrow_links: tally(pci(), &narrow),
            nics: tally(pci(), &nic),
            disks: disks.clone().filter(|_| !is_from_bmc),
            drives: disks.filter(|_| is_from_bmc),
            bios: text(feature::DMI, "bios_version"),
            bmc_firmware: text(feature::BMC, "firmware"),
        }
    }

    /// What the later one knows wins.
    pub fn overlaid(self, later: Self) -> Self {
        Self {
            vendor: later.vendor.or(self.vendor),
            model: later.model.or(self.model),
            cpu: later.cpu.or(self.cpu),
            sockets: later.sockets.or(self.sockets),
            cores: later.cores.or(self.cores),
            threads: later.threads.or(self.threads),
            memory_gib: later.memory_gib.or(self.memory_gib),
            dimm_slots: if later.dimms.is_some() { later.dimm_slots } else { self.dimm_slots },
            dimms: later.dimms.or(self.dimms),
            accelerators: later.accelerators.or(self.accelerators),
            accelerator_models: later.accelerator_models.or(self.accelerator_models),
            accelerator_ids: later.accelerator_ids.or(self.accelerator_ids),
            narrow_links: later.narrow_links.or(self.narrow_links),
            disks: later.disks.or(self.disks),
            nics: later.nics.or(self.nics),
            drives: later.drives.or(self.drives),
            bios: later.bios.or(self.bios),
            bmc_firmware: later.bmc_firmware.or(self.bmc_firmware),
        }
    }

    /// The maker and the model.
    pub fn product(&self) -> Option<String> {
        match (&self.vendor, &self.model) {
            (Some(vendor), Some(model)) if !model.starts_with(vendor) => Some(format!("{vendor} {model}")),
            (vendor, model) => model.clone().or(vendor.clone()),
        }
    }

    /// Each with its name, as people read it.
    pub fn aspects(&self) -> [(&'static str, Option<String>); 15] {
        let text = |count: Option<u32>| count.map(|count| count.to_string());
        [
            ("CPU", self.cpu.clone()),
            ("sockets", text(self.sockets)),
            ("cores", text(self.cores)),
            ("threads", text(self.threads)),
            ("memory", self.memory_gib.map(|gib| format!("{gib} GiB"))),
            (Self::DIMMS, self.dimms.clone()),
            ("accelerators", self.accelerators.clone()),
            ("accelerator models", self.accelerator_models.clone()),
            ("accelerator ids", self.accelerator_ids.clone()),
            ("narrow links", self.narrow_links.clone()),
            ("disks", self.disks.clone()),
            ("drives", self.drives.clone()),
            ("NICs", self.nics.clone()),
            ("BIOS", self.bios.clone()),
            ("BMC firmware", self.bmc_firmware.clone()),
        ]
    }

    pub(super) const DIMMS: &str = "DIMMs";
}
