//! All that the plane knows but for reports, at one commit. It is never changed, only replaced whole.

mod consequences;
mod loading;
mod offer;
mod records;

use std::sync::Arc;

use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Digest, Name};
use rackboot_contract::sync::{Generation, Role};

pub use consequences::follow_edit;
pub use loading::intent_rows;
pub use records::{Access, AdminKey, Controller, Draft, Identity, Invitation, Move, Order, Registry};

#[derive(Clone, Default)]
pub struct Fleet {
    /// None before the first commit.
    pub head: Option<Generation>,
    pub intent: Arc<Intent>,
    pub registry: Registry,
}

impl Registry {
    /// The revoked ones too, by name.
    pub fn controllers_of<'a>(
        &'a self,
        domain: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Controller)> {
        let stem = format!("{domain}-");
        let named_alike =
            self.controllers.range(stem.clone()..).take_while(move |(name, _)| name.starts_with(&stem));
        named_alike.filter(move |(_, controller)| *controller.domain == *domain)
    }

    pub fn active_of<'a>(&'a self, domain: &'a str) -> impl Iterator<Item = (&'a String, &'a Controller)> {
        self.controllers_of(domain).filter(|(_, controller)| controller.is_active())
    }

    pub fn primary_of<'a>(&'a self, domain: &'a str) -> Option<&'a String> {
        self.active_of(domain).find(|(_, controller)| controller.role == Role::Primary).map(|(name, _)| name)
    }

    pub fn holder_of(&self, credential: Digest) -> Option<(&String, &Controller)> {
        self.controllers.get_key_value(self.by_credential.get(&credential)?)
    }

    pub fn move_of(&self, node: NodeRef<'_>) -> Option<&Move> {
        if self.moves.is_empty() { None } else { self.moves.get(&node.id().to_string()) }
    }

    /// The domain whose intent has `node`. A moving node is in none.
    pub fn home_of<'a>(&self, node: NodeRef<'_>, intent: &'a Intent) -> Option<&'a Name> {
        intent.domain_of(node).filter(|_| self.move_of(node).is_none()).map(|domain| &domain.name)
    }
}

impl Fleet {
    /// The nodes in a domain's intent.
    pub fn members(&self, domain: &str) -> Vec<NodeRef<'_>> {
        self.intent.nodes_in(domain).filter(|&node| self.registry.move_of(node).is_none()).collect()
    }
}
