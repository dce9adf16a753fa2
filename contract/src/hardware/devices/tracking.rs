//! What a new scan, or an operator, changes in a node's devices.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::scan::scan;
use super::{Device, DeviceEvent, DeviceKind, DeviceSource, DeviceState};
use crate::hardware::Features;
use crate::selector::natural_order;

const EVENTS_KEPT: usize = 16;
/// Of those that are replaced, and again of those that are missing.
const ABSENT_KEPT: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceCommand {
    Maintain,
    /// Ends maintenance or, for a degraded one, accepts its width.
    Enable,
    /// Drops the record of one that is missing or replaced.
    Forget,
}

crate::text_as_in_serde!(DeviceCommand);

impl Device {
    fn note(&mut self, unix_ms: u64, message: String) {
        self.history.push(DeviceEvent { unix_ms, message });
        self.history.drain(..self.history.len().saturating_sub(EVENTS_KEPT));
    }

    pub(super) fn is_present(&self) -> bool {
        !matches!(self.state, DeviceState::Missing | DeviceState::Replaced)
    }

    /// For one that is there.
    fn settle(&mut self, unix_ms: u64) {
        let narrow = self
            .link_width
            .zip(self.accepted_width.or(self.max_link_width))
            .filter(|(width, wanted)| width < wanted);
        let (state, message) = match narrow {
            _ if self.in_maintenance => (DeviceState::Maintenance, "in maintenance".into()),
            Some((width, wanted)) => (DeviceState::Degraded, format!("degraded: {width} of {wanted} lanes")),
            None => (DeviceState::Enabled, "enabled".into()),
        };
        if std::mem::replace(&mut self.state, state) != state {
            self.note(unix_ms, message);
        }
    }

    /// Whether nothing shows them to be two cards.
    fn may_be(&self, other: &Self) -> bool {
        let agree =
            |own: &Option<String>, other: &Option<String>| own.is_none() || other.is_none() || own == other;
        agree(&self.serial, &other.serial) && agree(&self.pci_ids, &other.pci_ids)
    }

    fn take_over(&mut self, seen: Self, unix_ms: u64) {
        if self.slot != seen.slot {
            self.note(unix_ms, format!("moved from {} to {}", self.slot, seen.slot));
        } else if self.state == DeviceState::Missing {
            self.note(unix_ms, "found again".into());
        }
        *self = Self {
            serial: seen.serial.or(self.serial.take()),
            state: self.state,
            in_maintenance: self.in_maintenance,
            accepted_width: self.accepted_width,
            history: std::mem::take(&mut self.history),
            ..seen
        };
        self.settle(unix_ms);
    }
}

fn track_kind(known: &mut Vec<Device>, mut unmatched: Vec<usize>, mut seen: Vec<Device>, unix_ms: u64) {
    // Last, a card without a serial number may have another address, since buses are numbered anew when one goes.
    let tests: [fn(&Device, &Device) -> bool; 4] = [
        |old, new| old.slot == new.slot && old.serial.is_some() && old.serial == new.serial,
        |old, new| old.serial.is_some() && old.serial == new.serial,
        |old, new| old.slot == new.slot && old.may_be(new),
        |old, new| old.source == DeviceSource::Probe && old.serial.is_none() && old.pci_ids == new.pci_ids,
    ];
    for is_same in tests {
        unmatched.retain(|&old| {
            let found = seen.iter().position(|new| is_same(&known[old], new));
            found.map(|new| known[old].take_over(seen.remove(new), unix_ms)).is_none()
        });
    }
    for old in unmatched {
        let old = &mut known[old];
        if let Some(new) = seen.iter().find(|new| new.slot == old.slot) {
            old.state = DeviceState::Replaced;
            old.note(
                unix_ms,
                format!(
                    "replaced by {}",
                    new.serial.as_ref().or(new.pci_ids.as_ref()).map_or("another", |id| id)
                ),
            );
        } else if old.state != DeviceState::Missing {
            old.state = DeviceState::Missing;
            old.note(unix_ms, "missing".into());
        }
    }
    for mut new in seen {
        new.note(unix_ms, "found".into());
        new.settle(unix_ms);
        known.push(new);
    }
}

/// Takes in one source's facts. A kind that they do not list in full stays as it is, and the same facts change nothing twice.
pub fn track(known: &mut Vec<Device>, source: DeviceSource, features: &Features, unix_ms: u64) {
    for (kind, seen) in
        DeviceKind::ALL.into_iter().filter_map(|kind| Some((kind, scan(kind, source, features)?)))
    {
        let is_own =
            |one: &Device| (one.kind, one.source) == (kind, source) && one.state != DeviceState::Replaced;
        track_kind(known, (0..known.len()).filter(|&at| is_own(&known[at])).collect(), seen, unix_ms);
    }
    known.sort_by_key(|one| std::cmp::Reverse(one.history.last().map(|event| event.unix_ms)));
    let mut absent = [0, 0];
    known.retain(|one| {
        let count = &mut absent[usize::from(one.state == DeviceState::Replaced)];
        *count += usize::from(!one.is_present());
        one.is_present() || *count <= ABSENT_KEPT
    });
    known.sort_by(|a, b| {
        (a.kind, a.source).cmp(&(b.kind, b.source)).then_with(|| natural_order(&a.slot, &b.slot))
    });
}

/// `which` is a slot, a PCI address or a serial number. Returns a word for what was done.
pub fn command(
    known: &mut Vec<Device>,
    command: DeviceCommand,
    which: &str,
    unix_ms: u64,
) -> Result<&'static str, String> {
    let is_called = |one: &Device| {
        let card = which.strip_suffix(".0").unwrap_or(which);
        [one.slot.as_str(), one.slot.trim_start_matches("0000:")]
            .iter()
            .any(|slot| slot.eq_ignore_ascii_case(card) || slot.eq_ignore_ascii_case(which))
            || one.serial.as_ref().is_some_and(|serial| serial.eq_ignore_ascii_case(which))
    };
    if !known.iter().any(is_called) {
        return Err(format!("it has no device {which:.100?}; see `rackboot device list`"));
    }
    if command == DeviceCommand::Forget {
        let is_gone = known.extract_if(.., |one| is_called(one) && !one.is_present()).count() > 0;
        return is_gone
            .then_some("forgotten")
            .ok_or("that device is there; only a missing or replaced one can be forgotten".into());
    }
    let mut chosen: Vec<_> = known.iter_mut().filter(|one| is_called(one) && one.is_present()).collect();
    if chosen.iter().any(|one| one.kind != chosen[0].kind) {
        return Err(format!("devices of several kinds are called {which:.100?}; give the serial number"));
    }
    for one in &mut chosen {
        if command == DeviceCommand::Enable && one.state == DeviceState::Degraded {
            one.accepted_width = one.link_width;
        }
        one.in_maintenance = command == DeviceCommand::Maintain;
        one.settle(unix_ms);
    }
    match chosen.first().map(|one| one.state) {
        None => Err("that device is missing or replaced".into()),
        Some(DeviceState::Maintenance) => Ok("in maintenance"),
        Some(DeviceState::Degraded) => Ok("out of maintenance, but degraded"),
        Some(_) => Ok("enabled"),
    }
}
