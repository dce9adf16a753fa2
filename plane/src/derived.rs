//! What primaries have derived for their nodes, gathered from their reports so that selectors can read it here too.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rackboot_contract::features::{Bindings, TraitReport, Traits};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{expand, natural_order};
use rackboot_contract::sync::Role;

use crate::fleet::Fleet;
use crate::sql::Transaction;
use crate::store::reports;

#[derive(Default)]
pub struct Derived {
    /// The reports that it was made of, and the number of nodes. An edit that changes neither leaves it good.
    made_of: (Vec<(String, String)>, usize),
    traits: Arc<Traits>,
    bindings: Arc<Bindings>,
    pub free: HashSet<NodeId>,
}

#[derive(Default)]
pub struct Cache(Mutex<Arc<Derived>>);

impl Cache {
    pub fn current(&self, fleet: &Fleet, transaction: &mut Transaction<'_>) -> Result<Arc<Derived>> {
        let (controllers, inventory) = (&fleet.registry.controllers, &fleet.intent.inventory);
        let mut sums = reports::trait_sums(transaction)?;
        sums.retain(|(name, _)| {
            controllers.get(name).is_some_and(|one| one.is_active() && one.role == Role::Primary)
        });
        let (made_of, known) = ((sums, inventory.len()), self.0.lock().clone());
        if known.made_of == made_of {
            return Ok(known);
        }
        let (mut traits, mut bindings, mut free) = (Traits::default(), Bindings::default(), HashSet::new());
        let names: Vec<&str> = made_of.0.iter().map(|(name, _)| name.as_str()).collect();
        reports::each_trait_report(transaction, &names, |name, report| {
            let domain = &controllers[name].domain;
            let is_own = |node: NodeRef<'_>| fleet.registry.home_of(node, &fleet.intent) == Some(domain);
            traits.table.add_classes(report.traits, inventory, &is_own);
            bindings.add_classes(report.bindings, inventory, &is_own);
            let names = expand(&report.free).unwrap_or_default();
            free.extend(
                names
                    .iter()
                    .filter_map(|name| inventory.node(name))
                    .filter(|&node| is_own(node))
                    .map(NodeRef::id),
            );
        })?;
        let derived =
            Arc::new(Derived { made_of, traits: Arc::new(traits), bindings: Arc::new(bindings), free });
        *self.0.lock() = derived.clone();
        Ok(derived)
    }
}

impl Derived {
    pub fn laid_over(&self, intent: &Arc<Intent>) -> Arc<Intent> {
        let mut next = Intent::clone(intent);
        next.inventory =
            Arc::new(intent.inventory.with_traits(self.traits.clone()).with_bindings(self.bindings.clone()));
        Arc::new(next)
    }
}

/// The report of the domain's last primary, even one that is revoked, since its secondaries go on serving.
pub fn of_primary(
    fleet: &Fleet,
    domain: &str,
    transaction: &mut Transaction<'_>,
) -> Result<Option<TraitReport>> {
    let primaries = fleet.registry.controllers_of(domain).filter(|(_, one)| one.role == Role::Primary);
    let (last, mut found) =
        (primaries.map(|(name, _)| name.as_str()).max_by(|a, b| natural_order(a, b)), None);
    reports::each_trait_report(transaction, last.as_slice(), |_, report| found = Some(report))?;
    Ok(found)
}
