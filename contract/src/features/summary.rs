//! The traits that every node gets from its facts, with no rule.

use std::collections::BTreeMap;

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

/// Drivers number the cards that are present, in the order of their addresses. NVIDIA's counts its own alone.
fn files_of_gpus(census: &Census<'_>) -> Option<BTreeMap<&'static str, Vec<String>>> {
    let (mut files, mut nvidias) = (BTreeMap::<_, Vec<_>>::new(), 0..);
    for (position, (vendor, is_usable)) in census.present().into_iter().enumerate() {
        let (stem, number) = match vendor? {
            "nvidia" => ("/dev/nvidia", nvidias.next()?),
            "amd" | "intel" => ("/dev/dri/renderD", 128 + position),
            _ => return None,
        };
        if is_usable {
            files.entry(stem).or_default().push(format!("{stem}{number}"));
        }
    }
    Some(files)
}

/// Slurm takes files for all of a kind, or for none.
fn gres_of(name: DeviceKind, census: &Census<'_>) -> Vec<Gres> {
    let line = |files: Vec<String>| Gres {
        name,
        count: files.len(),
        file: Some(fold(files.iter().map(String::as_str))),
    };
    match files_of_gpus(census).filter(|_| name == DeviceKind::Gpu) {
        Some(files) => files.into_values().map(line).collect(),
        None => vec![Gres { name, count: census.healthy, file: None }],
    }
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
        if census.healthy > 0 && kind.is_accelerator() {
            traits.gres.extend(gres_of(kind, &census));
        }
    }
    traits
}
