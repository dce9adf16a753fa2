//! What each controller is sent.

use rackboot_admin::secret::digest_of;
use rackboot_contract::allocation::Share;
use rackboot_contract::features::Definition;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{BootFile, Digest, Name, Profile};
use rackboot_contract::sync::{Generation, Notice, Offer, OfferedDefinition, OfferedNode, OfferedProfile};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Controller, Fleet, Order};

/// Whether `node` gives its domain a need for `profile`.
pub(super) fn concerns(profile: &Profile, node: NodeRef<'_>) -> bool {
    node.pinned_profile() == Some(&*profile.name)
        || profile.select.as_ref().is_some_and(|select| select.may_match(node))
}

/// So that one without a selector can be pinned during an outage, and an installer armed for any node.
pub(super) fn goes_everywhere(profile: &Profile) -> bool {
    profile.select.is_none() || profile.install
}

fn is_sent(profile: &Profile, members: &[NodeRef<'_>], shares: &[Share]) -> bool {
    let mut parts = shares.iter().flat_map(|share| &share.allocation.parts);
    goes_everywhere(profile)
        || parts.any(|part| part.launch.profile == profile.name)
        || members.iter().any(|&node| concerns(profile, node))
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our types have only text keys")
}

impl Fleet {
    /// Oldest first, which is the order in which they get nodes.
    fn shares_of(&self, domain: &str) -> Vec<Share> {
        let mut placed: Vec<_> = self.registry.allocations.values().collect();
        placed.sort_by_key(|placed| placed.made_unix_ms);
        placed.into_iter().flat_map(|placed| placed.shares_of(domain)).collect()
    }

    /// With their ids.
    pub fn waiting_orders(
        &self,
        controller: &str,
        now_unix_ms: u64,
    ) -> impl Iterator<Item = (&String, &Order)> {
        self.registry
            .orders
            .iter()
            .filter(move |(_, order)| order.controller == controller && order.is_waiting(now_unix_ms))
    }

    /// None if the domain is gone.
    pub fn notice(&self, name: &str, controller: &Controller, now_unix_ms: u64) -> Option<Notice> {
        let generation = *self.registry.generations.get(&*controller.domain)?;
        let mut waiting: Vec<_> = self.waiting_orders(name, now_unix_ms).collect();
        waiting.sort_by_key(|(_, order)| order.commit);
        let notice = Notice {
            tag: String::new(),
            generation,
            approval: controller.approval.filter(|approval| approval.to == generation),
            actions: waiting.iter().filter_map(|(id, _)| id.parse().ok()).collect(),
        };
        Some(Notice { tag: format!("{:.16}", digest_of(raw(&notice).get())), ..notice })
    }

    /// `held`, `descends` and `traits` are left to the caller, who has the database.
    pub fn offer(&self, domain: &Name, generation: Generation) -> Offer {
        let (mut members, shares) = (self.members(domain), self.shares_of(domain));
        members.sort_unstable_by_key(|node| node.id());
        let live = self.intent.profiles.values().filter_map(|history| history.live());
        let profiles =
            live.filter(|live| is_sent(&live.profile, &members, &shares)).map(|live| OfferedProfile {
                name: live.profile.name.clone(),
                revision: live.number,
                created_unix_ms: live.created_unix_ms,
                profile: raw(&live.profile),
            });
        let is_needed = |definition: &&Definition| match definition {
            Definition::NodeFeature(one) => self
                .intent
                .inventory
                .node(&one.node)
                .is_some_and(|node| self.registry.home_of(node, &self.intent) == Some(domain)),
            _ => true,
        };
        let definitions = self.intent.inventory.definitions.iter().filter(is_needed).map(|definition| {
            let (kind, name) = definition.key();
            OfferedDefinition { kind: kind.to_string(), name, definition: raw(definition) }
        });
        Offer {
            definitions: definitions.collect(),
            traits: None,
            domain: domain.clone(),
            generation,
            held: None,
            descends: false,
            requires: Vec::new(),
            profiles: profiles.collect(),
            nodes: members
                .iter()
                .map(|node| OfferedNode { id: node.id(), node: raw(&node.to_node()), fault: None })
                .collect(),
            shares,
        }
    }

    /// Earlier revisions count, since a controller that is behind or holds a change may still need them.
    pub fn file_for(&self, domain: &str, digest: Digest) -> Option<&BootFile> {
        let (members, shares) = (self.members(domain), self.shares_of(domain));
        self.intent.revisions().find_map(|revision| {
            let (_, file) = revision.profile.boot_files().find(|(_, file)| file.sha256 == digest)?;
            is_sent(&revision.profile, &members, &shares).then_some(file)
        })
    }
}
