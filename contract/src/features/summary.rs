//! The traits that every node gets from its facts, with no rule.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::TraitSet;
use crate::api::Hardware;
use crate::hardware::devices::{Census, DeviceKind};
use crate::hardware::{feature, known};
use crate::selector::fold;

/// The first part of each built-in label's key.
const FAMILIES: [&str; 5] = ["cpu", "memory", "system", "os", "allocation"];

pub fn is_built_in_label(key: &str) -> bool {
    let family = key.split_once('.').map(|(family, _)| family);
    key == "allocation"
        || family.is_some_and(|family| FAMILIES.contains(&family) || family.parse::<DeviceKind>().is_ok())
}

/// One line of Slurm's `gres.conf`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Gres {
    pub name: DeviceKind,
    pub count: usize,
    /// The healthy ones' device files, where their driver's naming is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

fn gres_of(kind: DeviceKind, census: &Census<'_>) -> Gres {
    // Drivers number the cards that are present, in the order of their addresses.
    let (stem, first) = match (kind, census.vendor()) {
        (DeviceKind::Gpu, Some("nvidia")) => ("/dev/nvidia", 0),
        (DeviceKind::Gpu, Some("amd" | "intel")) => ("/dev/dri/renderD", 128),
        _ => return Gres { name: kind, count: census.healthy, file: None },
    };
    let files: Vec<String> =
        census.healthy_positions().map(|position| format!("{stem}{}", first + position)).collect();
    Gres { name: kind, count: census.healthy, file: Some(fold(files.iter().map(String::as_str))) }
}

pub(super) fn traits_of(Hardware { summary, features, devices, .. }: &Hardware) -> TraitSet {
    let number = |value: Option<u32>| value.map(|value| value.to_string());
    let text = |feature, key| features.get(feature, key).map(|text| format!("{text:.100}"));
    let usable_mib = features.get(feature::MEMORY, "usable_mib").and_then(|mib| mib.parse::<u32>().ok());
    let labels = known(vec![
        ("cpu.sockets", number(summary.sockets)),
        ("cpu.cores", number(summary.cores)),
        ("cpu.threads", number(summary.threads)),
        ("cpu.vendor", text(feature::CPU_MODEL, "vendor_id").map(|vendor| vendor.to_lowercase())),
        ("cpu.model", summary.cpu.clone()),
        ("memory.gib", number(summary.memory_gib)),
        ("memory.usable_gib", number(usable_mib.map(|mib| mib / 1024))),
        ("system.vendor", summary.vendor.clone()),
        ("system.model", summary.model.clone()),
        ("os.id", text("system.osrelease", "ID")),
    ]);
    let mut traits = TraitSet { labels, ..TraitSet::default() };
    for kind in DeviceKind::ALL {
        let census = Census::of(devices, kind);
        if census.total == 0 && features.list(kind.listed_in()).is_none() {
            continue;
        }
        let values = [
            ("count", Some(census.healthy.to_string())),
            ("total", Some(census.total.to_string())),
            ("vendor", census.vendor().map(Into::into)),
            ("model", census.model().map(Into::into)),
        ];
        traits
            .labels
            .extend(values.into_iter().filter_map(|(key, value)| Some((format!("{kind}.{key}"), value?))));
        traits.faults.extend(
            census.has_fault.then(|| format!("{} of {} {}", census.healthy, census.total, kind.plural())),
        );
        traits.gres.extend((census.healthy > 0 && kind.is_accelerator()).then(|| gres_of(kind, &census)));
    }
    traits
}
