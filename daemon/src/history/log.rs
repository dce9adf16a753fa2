//! Events in the log. They are written from the history's thread, so a slow log never holds up a packet.

use hashbrown::HashMap;
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::Mac;
use rackboot_netboot::event::Subject;

use super::Entry;

const WARNINGS_PER_MINUTE: u32 = 20;

#[derive(Default)]
pub(super) struct Log {
    minute: u64,
    warnings: u32,
}

impl Log {
    pub fn write(&mut self, entries: &[(Subject, Entry)], inventory: Option<&Inventory>) {
        let is_verbose = tracing::enabled!(tracing::Level::DEBUG);
        let mut names: Option<HashMap<u64, &str>> = None;
        for (subject, entry) in entries {
            let is_warning = entry.event.is_alarming() && self.may_warn(entry.unix_ms / 60_000);
            if !is_warning && !is_verbose {
                continue;
            }
            let nodes = || {
                inventory
                    .into_iter()
                    .flat_map(Inventory::nodes)
                    .map(|node| (node.id().0, node.name()))
                    .collect()
            };
            let machine = match *subject {
                Subject::Node(id) | Subject::Bmc(id) => {
                    names.get_or_insert_with(nodes).get(&id).unwrap_or(&"a removed node").to_string()
                }
                Subject::Mac(mac) => Mac(mac).to_string(),
                Subject::Address(address) => address.to_string(),
            };
            let view = entry.view(*subject);
            match is_warning {
                true => tracing::warn!(%machine, protocol = %view.protocol, "{}", view.message),
                false => tracing::debug!(%machine, protocol = %view.protocol, "{}", view.message),
            }
        }
    }

    fn may_warn(&mut self, minute: u64) -> bool {
        *self = Self {
            minute,
            warnings: if minute == self.minute { self.warnings.saturating_add(1) } else { 1 },
        };
        if self.warnings == WARNINGS_PER_MINUTE + 1 {
            tracing::warn!(
                "further warnings about clients are left out for this minute; timelines have them"
            );
        }
        self.warnings <= WARNINGS_PER_MINUTE
    }
}
