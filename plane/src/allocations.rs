//! Driving the plane's allocations: from what primaries report to shares, and to the actions that launch them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Availability, Error, unix_ms};
use rackboot_contract::allocation::{self, Allocation, Grant, LaunchState, Placed, Sites};
use rackboot_contract::api::{AllocationView, Phase};
use rackboot_contract::edit::Plan;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Name, NodeId};
use rackboot_contract::selector::{abridged, expand, fold};
use rackboot_contract::sync::{Action, Nonce, Standing};

use crate::admin::{is_silent, seconds_since};
use crate::fleet::{Draft, Fleet, Order};
use crate::plane::{State, unavailable};
use crate::sql::{Access, Transaction};
use crate::store::reports;

/// The domains' primaries, as they last reported.
pub struct Primaries<'a> {
    fleet: &'a Fleet,
    intent: Arc<Intent>,
    /// By domain, each with its name and whether it is in contact.
    pub standings: HashMap<&'a str, (&'a str, bool, Standing)>,
    free: HashSet<NodeId>,
    now: u64,
}

impl<'a> Primaries<'a> {
    fn read(state: &State, fleet: &'a Fleet, transaction: &mut Transaction<'_>) -> anyhow::Result<Self> {
        let (mut contacts, derived) =
            (reports::contacts(transaction, None)?, state.derived.current(fleet, transaction)?);
        let now = unix_ms();
        let standings = fleet.intent.domains.all().iter().filter_map(|domain| {
            let name = fleet.registry.primary_of(&domain.name)?;
            let contact = contacts.remove(name)?;
            let is_heard = !is_silent(Some(seconds_since(&contact, now)));
            Some((&*domain.name, (name.as_str(), is_heard, contact.standing?)))
        });
        let (intent, free) = (derived.laid_over(&fleet.intent), derived.free.clone());
        let mut own = Self { fleet, intent, standings: standings.collect(), free, now };
        fleet.registry.allocations.values().for_each(|placed| own.set_apart(placed));
        Ok(own)
    }

    pub fn of(state: &State, fleet: &'a Fleet) -> Result<Self, Error> {
        state.store_contacts()?;
        state.query(Access::Read, |reading| Self::read(state, fleet, reading))
    }

    /// Keeps the nodes that unanswered shares have in mind from other allocations.
    fn set_apart(&mut self, placed: &Placed) {
        let needs = placed.grants().filter(|grant| grant.is_unanswered(self)).flat_map(|grant| &grant.needs);
        let names: Vec<String> = needs.flat_map(|need| expand(&need.suggested).unwrap_or_default()).collect();
        for node in names.iter().filter_map(|name| self.intent.inventory.node(name)) {
            self.free.remove(&node.id());
        }
    }

    /// One that holds a change would not take up a share.
    fn takes_shares(&self, domain: &str) -> bool {
        self.standings.get(domain).is_some_and(|(_, is_heard, one)| *is_heard && one.held.is_none())
    }

    fn view(&self, placed: &Placed) -> AllocationView {
        let mut view = placed.view(self, self.now);
        if view.phase == Phase::Pending && !placed.is_whole() {
            let absent =
                abridged(fold(self.standings.keys().copied().filter(|domain| !self.takes_shares(domain))));
            if !absent.is_empty() {
                view.message += &format!("; left out, as silent or holding a change: {absent}");
            }
        }
        view
    }

    pub fn availability(&self) -> Availability {
        let domains = self.intent.domains.all().iter().map(|domain| &domain.name);
        Availability {
            free: self.free().into_iter().map(NodeRef::id).collect(),
            unknown: domains.filter(|name| !self.is_heard(name)).cloned().collect(),
        }
    }
}

impl Sites for Primaries<'_> {
    fn intent(&self) -> &Intent {
        &self.intent
    }

    fn free(&self) -> Vec<NodeRef<'_>> {
        let is_free = |&node: &NodeRef<'_>| {
            self.free.contains(&node.id())
                && allocation::is_free(node, &self.intent, false)
                && self
                    .fleet
                    .registry
                    .home_of(node, &self.intent)
                    .is_some_and(|domain| self.takes_shares(domain))
        };
        self.intent.inventory.nodes().filter(is_free).collect()
    }

    fn has_primary(&self, domain: &str) -> bool {
        self.fleet.registry.primary_of(domain).is_some()
    }

    fn is_heard(&self, domain: &str) -> bool {
        self.standings.get(domain).is_some_and(|(_, is_heard, _)| *is_heard)
    }

    fn accepted(&self, domain: &str) -> u64 {
        self.standings
            .get(domain)
            .and_then(|(.., standing)| standing.accepted)
            .map_or(0, |generation| generation.number)
    }

    fn report(&self, domain: &str, share: Nonce) -> Option<&AllocationView> {
        self.standings.get(domain)?.2.allocations.iter().find(|view| view.id == share)
    }

    fn launch_state(&self, action: Nonce) -> LaunchState {
        match self.fleet.registry.orders.get(&action.to_string()) {
            Some(order) if order.is_claimed => LaunchState::Claimed,
            Some(order) if order.is_waiting(self.now) => LaunchState::Waiting,
            _ => LaunchState::Expired,
        }
    }
}

/// Those that change, before and after. The oldest gets nodes first.
fn advanced<'a>(mut sites: Primaries<'a>, commit: u64) -> Vec<(&'a Placed, Placed)> {
    let mut all: Vec<&Placed> =
        sites.fleet.registry.allocations.values().filter(|one| !one.is_settled(sites.now)).collect();
    all.sort_by_key(|placed| placed.made_unix_ms);
    let step = |before: &'a Placed| {
        let mut after = before.clone();
        after.advance(&sites, sites.now, commit, &mut new_nonce);
        sites.set_apart(&after);
        (after != *before || after.is_over()).then_some((before, after))
    };
    all.into_iter().filter_map(step).collect()
}

/// So that no controller reboots nodes for an allocation that has ended.
fn call_off_launches(draft: &mut Draft, name: &str) {
    let grants = draft.allocations.get(name).into_iter().flat_map(|placed| placed.grants());
    for id in Vec::from_iter(grants.filter_map(|grant| grant.launch)) {
        draft.update(&id.to_string(), |order: &mut Order| {
            order.expires_unix_ms = order.expires_unix_ms.min(unix_ms())
        });
    }
}

/// Takes the next step of each allocation.
pub fn advance(state: &State) -> Result<(), Error> {
    let fleet = state.recent();
    if fleet.registry.allocations.values().all(|placed| placed.is_settled(unix_ms()))
        || advanced(Primaries::of(state, &fleet)?, 0).is_empty()
    {
        return Ok(());
    }
    let mut change = state.change()?;
    let (fleet, commit, mut lines) = (change.fleet.clone(), change.draft.commit.number, Vec::new());
    let sites = Primaries::read(state, &fleet, &mut change.transaction).map_err(unavailable)?;
    for (before, after) in advanced(sites, commit) {
        let name = &after.allocation.name;
        let lacks = |placed: &Placed, grant: &Grant| placed.grants().all(|other| other.id != grant.id);
        let given: Vec<&Grant> = after.grants().filter(|grant| lacks(before, grant)).collect();
        let taken: Vec<&Grant> = before.grants().filter(|grant| lacks(&after, grant)).collect();
        let is_new = |grant: &&Grant| {
            grant.launch.is_some() && before.grants().all(|other| other.launch != grant.launch)
        };
        let launched: Vec<&Grant> = after.grants().filter(is_new).collect();
        for grant in
            given.iter().chain(&taken).filter(|grant| fleet.intent.domains.get(&grant.domain).is_some())
        {
            change.draft.touch(&grant.domain);
        }
        for grant in &launched {
            let Some((id, controller)) = grant.launch.zip(fleet.registry.primary_of(&grant.domain)) else {
                continue;
            };
            let (action, what) = (Action::Launch { share: grant.id }, format!("launch allocation {name}"));
            change.draft.order(
                id,
                Order::new(controller.clone(), action, what, commit, unix_ms() + after.patience_ms()),
            );
        }
        let steps = [("withdrawn from", taken), ("placed in", given), ("launched in", launched)].into_iter();
        let steps = steps.filter(|(_, grants)| !grants.is_empty());
        let steps = steps.map(|(step, grants)| {
            format!("{step} {}", abridged(fold(grants.iter().map(|grant| &*grant.domain))))
        });
        let steps = Some(steps.collect::<Vec<_>>().join(", ")).filter(|steps| !steps.is_empty());
        lines.push(format!(
            "allocation {name}: {}",
            steps.as_deref().unwrap_or(if after.is_over() { "ended" } else { "answered" })
        ));
        if after.is_releasing {
            call_off_launches(&mut change.draft, name);
        }
        match after.is_over() {
            true => drop(change.draft.remove::<Placed>(name)),
            false => change.draft.put(name, after.clone()),
        }
    }
    if lines.is_empty() { Ok(()) } else { change.commit("the plane", &format!("{:.2000}", lines.join("; "))) }
}

pub fn add(state: &State, allocation: Allocation, who: &Actor) -> Result<(), Error> {
    let (mut change, name) = (state.change()?, allocation.name.clone());
    let namesake = change.draft.allocations.get(&*name);
    if namesake.is_some_and(|placed| placed.is_releasing) {
        return Err(Error::Conflict(format!("allocation {name} is still being released")));
    }
    let is_new = Allocation::is_new(
        namesake.map(|placed| placed.allocation == allocation),
        change.draft.allocations.len(),
    );
    if !is_new.map_err(|cause| Error::Conflict(format!("allocation {name}: {cause}")))? {
        return Ok(());
    }
    let what = format!("made allocation {name}, of {} nodes", allocation.size());
    change.draft.put(&name, Placed::new(new_nonce(), allocation, unix_ms()));
    change.commit(&who.0, &what)?;
    advance(state)
}

pub fn remove(state: &State, name: &Name, who: &Actor) -> Result<(), Error> {
    let mut change = state.change()?;
    if !change.draft.allocations.contains_key(&**name) {
        return Err(Error::NotFound(format!(
            "the plane has no allocation {name}; one that was made on a controller is removed there"
        )));
    }
    call_off_launches(&mut change.draft, name);
    change.draft.update(name, |placed: &mut Placed| placed.is_releasing = true);
    change.commit(&who.0, &format!("released allocation {name}"))?;
    advance(state)
}

/// The plane's, and then those that were made on controllers.
pub fn views(state: &State) -> Result<Vec<AllocationView>, Error> {
    let fleet = state.fresh()?;
    let sites = Primaries::of(state, &fleet)?;
    let mut standings: Vec<_> = sites.standings.values().collect();
    standings.sort_by_key(|(name, ..)| *name);
    let local = standings.into_iter().flat_map(|(name, _, standing)| {
        let own = standing.allocations.iter().filter(|view| !view.is_from_plane);
        own.map(|view| AllocationView { controller: Some(name.to_string()), ..view.clone() })
    });
    Ok(fleet.registry.allocations.values().map(|placed| sites.view(placed)).chain(local).collect())
}

/// Only a pin that is set on the controller wins over an allocation, so the plane's changes no bound node's next boot.
pub fn note_deferred_pins(plan: &mut Plan) {
    let inventory = &plan.next.inventory;
    let is_deferred = |name: &mut Name| {
        inventory.node(name).is_some_and(|node| {
            node.binding().is_some_and(|binding| {
                node.pinned_profile().is_some_and(|pin| Some(pin) != binding.over_pin.as_deref())
            })
        })
    };
    let deferred: Vec<Name> =
        plan.report.next_boots.iter_mut().flat_map(|boots| boots.nodes.extract_if(.., is_deferred)).collect();
    plan.report.next_boots.retain(|boots| !boots.nodes.is_empty());
    if !deferred.is_empty() {
        let nodes = abridged(fold(deferred.iter().map(|name| &**name)));
        plan.report
            .notes
            .push(format!("an allocation has {nodes}, so the pin counts only after its release"));
    }
}
