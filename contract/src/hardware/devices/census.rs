//! How many devices of a kind a node has, and which of them count.

use super::scan::slot_of;
use super::{Device, DeviceKind, DeviceSource, DeviceState};
use crate::hardware::{Features, feature, known};

/// The feature that lists the healthy devices, once for each source that sees them.
pub const USABLE: &str = "device.usable";

pub struct Census<'a> {
    /// The BMC's, then the probe's, without those that were replaced.
    lists: [Vec<&'a Device>; 2],
    pub total: usize,
    pub healthy: usize,
    /// Whether one is missing or degraded.
    pub has_fault: bool,
}

impl<'a> Census<'a> {
    /// Both sources may see the same fault, so the one that sees more decides. Maintenance is set on one record only.
    pub fn of(devices: &'a [Device], kind: DeviceKind) -> Self {
        let lists = [DeviceSource::Redfish, DeviceSource::Probe].map(|source| {
            let is_own = |one: &&Device| {
                (one.kind, one.source) == (kind, source) && one.state != DeviceState::Replaced
            };
            devices.iter().filter(is_own).collect::<Vec<_>>()
        });
        let most = |counts: &dyn Fn(&Device) -> bool| {
            lists.iter().map(|list| list.iter().filter(|one| counts(one)).count()).max().unwrap_or(0)
        };
        let (total, faults) =
            (most(&|_| true), most(&|one| matches!(one.state, DeviceState::Missing | DeviceState::Degraded)));
        let mut held: Vec<_> = lists
            .iter()
            .flatten()
            .filter(|one| one.state == DeviceState::Maintenance)
            .map(|one| one.serial.as_ref().unwrap_or(&one.slot))
            .collect();
        held.sort_unstable();
        held.dedup();
        Self { total, healthy: total.saturating_sub(faults + held.len()), has_fault: faults > 0, lists }
    }

    /// The list that has them all.
    pub fn leading(&self) -> &[&'a Device] {
        &self.lists[usize::from(self.lists[1].len() > self.lists[0].len())]
    }

    /// In the first list that has any. Of two that are as common, the earlier.
    fn commonest(&self, field: impl Fn(&'a Device) -> Option<&'a str>) -> Option<&'a str> {
        self.lists.iter().find_map(|list| {
            let values: Vec<&str> = list.iter().filter_map(|one| field(one)).collect();
            values
                .iter()
                .rev()
                .copied()
                .max_by_key(|value| values.iter().filter(|other| *other == value).count())
        })
    }

    pub fn vendor(&self) -> Option<&'a str> {
        self.commonest(|one| one.vendor.as_deref())
    }

    pub fn model(&self) -> Option<&'a str> {
        self.commonest(|one| one.model.as_deref()).or_else(|| self.commonest(|one| one.pci_ids.as_deref()))
    }

    /// A list that misses what the other source knows gives up its last ones in their place.
    fn usable(&self, list: &[&'a Device]) -> impl Iterator<Item = &'a Device> {
        list.iter().copied().filter(|one| one.state == DeviceState::Enabled).take(self.healthy)
    }

    /// Those that are present, each with its maker and whether it counts, by the list that knows of more trouble.
    pub fn present(&self) -> Vec<(Option<&'a str>, bool)> {
        let whole = self.lists.iter().filter(|list| list.len() == self.total);
        let list =
            whole.max_by_key(|list| list.iter().filter(|one| one.state != DeviceState::Enabled).count());
        let list = list.map_or(&[][..], Vec::as_slice);
        let usable: Vec<&Device> = self.usable(list).collect();
        let present = list.iter().filter(|one| one.is_present());
        present.map(|one| (one.vendor.as_deref().or_else(|| self.vendor()), usable.contains(one))).collect()
    }
}

/// Takes the devices that do not count out of the facts, and lists those that do.
pub fn keep_usable(devices: &[Device], features: &mut Features) {
    let (mut usable, mut unusable) = (Vec::new(), Vec::new());
    for census in DeviceKind::ALL.map(|kind| Census::of(devices, kind)) {
        for list in &census.lists {
            let own: Vec<&Device> = census.usable(list).collect();
            unusable.extend(
                list.iter()
                    .filter(|one| one.is_present() && !own.contains(one))
                    .map(|one| (one.kind, &*one.slot)),
            );
            usable.extend(own);
        }
    }
    for name in [feature::ACCELERATORS, feature::PCI, feature::DISKS] {
        let Some(list) = features.instances.get_mut(name).filter(|_| !unusable.is_empty()) else { continue };
        list.elements.retain(|one| {
            let of_disk =
                one.attributes.get("pci_address").and_then(|address| Some(address.rsplit_once('.')?.0));
            let slot = of_disk.or(slot_of(&one.attributes));
            !unusable
                .iter()
                .any(|&(kind, own)| Some(own) == slot && (name != feature::DISKS || kind == DeviceKind::Nvme))
        });
    }
    let described = usable.into_iter().map(|one| {
        let words =
            [&one.vendor, &one.model, &one.pci_ids].into_iter().flatten().map(|word| word.to_lowercase());
        known(vec![
            ("kind", Some(one.kind.to_string())),
            ("source", Some(one.source.to_string())),
            ("description", Some(words.collect::<Vec<_>>().join(" "))),
        ])
    });
    features.set_instances(USABLE, (!devices.is_empty()).then(|| described.collect()));
}
