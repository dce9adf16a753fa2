//! Domains and their controllers as operators see them.

use std::collections::{BTreeMap, HashMap};

use rackboot_admin::{Error, unix_ms};
use rackboot_contract::addressing::Pool;
use rackboot_contract::api::{
    Condition, ControllerState, ControllerView, DomainView, FleetStatus, ObjectKind,
};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::Name;
use rackboot_contract::selector::{fold, natural_order};
use rackboot_contract::sync::{Generation, Role};

use super::reported::Reported;
use crate::fleet::{Access, Controller, Fleet};
use crate::plane::State;
use crate::sql;
use crate::store::reports::{self, Contact};

/// An idle controller asks again every 50 seconds.
const SILENT_AFTER_SECONDS: u64 = 90;

pub fn seconds_since(contact: &Contact, now_unix_ms: u64) -> u64 {
    now_unix_ms.saturating_sub(contact.seen_unix_ms) / 1000
}

pub fn is_silent(seconds_since_contact: Option<u64>) -> bool {
    seconds_since_contact.is_none_or(|seconds| seconds > SILENT_AFTER_SECONDS)
}

fn controller_view(
    name: &str,
    controller: &Controller,
    contact: Option<Contact>,
    wanted: Generation,
) -> ControllerView {
    let seconds_since_contact = contact.as_ref().map(|contact| seconds_since(contact, unix_ms()));
    let Contact { standing, clock_ahead_ms, overrides, .. } = contact.unwrap_or_default();
    let state = match (&controller.access, &standing) {
        (Access::Revoked(_), _) => ControllerState::Revoked,
        (Access::Unconfirmed, _) => ControllerState::Unconfirmed,
        _ if is_silent(seconds_since_contact) => ControllerState::Unknown,
        (_, Some(standing)) if standing.held.is_some() => ControllerState::Held,
        (_, Some(standing)) if standing.accepted == Some(wanted) => ControllerState::Current,
        _ => ControllerState::Behind,
    };
    ControllerView {
        name: name.into(),
        hostname: controller.hostname.clone(),
        role: controller.role,
        state,
        seconds_since_contact,
        clock_ahead_seconds: clock_ahead_ms / 1000,
        reported: standing,
        overrides,
    }
}

/// Neither controller can see the other's leases, so both could give out one address.
fn note_shared_pools(controllers: &mut [ControllerView]) {
    let mut earlier: Vec<(&str, Pool)> = Vec::new();
    for controller in controllers.iter_mut().filter(|one| one.state != ControllerState::Revoked) {
        let Some(standing) = &mut controller.reported else { continue };
        let subnets = standing.addressing.iter().flat_map(|addressing| &addressing.subnets);
        let pools: Vec<Pool> = subnets.filter_map(|subnet| subnet.pool).collect();
        let overlaps =
            |other: &Pool| pools.iter().any(|own| own.first <= other.last && other.first <= own.last);
        if let Some((name, pool)) = earlier.iter().find(|(_, pool)| overlaps(pool)) {
            let message = format!("its pool overlaps that of {name}, {pool}; give each controller its own");
            standing.conditions.push(Condition::new("PoolsDistinct", Some(("Overlap", message))));
        }
        earlier.extend(pools.into_iter().map(|pool| (&*controller.name, pool)));
    }
}

pub(super) fn domains(state: &State, fleet: &Fleet) -> Result<Vec<DomainView>, Error> {
    state.store_contacts()?;
    let mut contacts = state.query(sql::Access::Glance, |reading| reports::contacts(reading, None))?;
    let sizes: HashMap<&Name, usize> = fleet.intent.domain_sizes().collect();
    let views = fleet.intent.domains.all().iter().filter_map(|domain| {
        let generation = *fleet.registry.generations.get(&*domain.name)?;
        let controllers = fleet.registry.controllers_of(&domain.name);
        let mut controllers: Vec<_> = controllers
            .map(|(name, one)| controller_view(name, one, contacts.remove(name), generation))
            .collect();
        controllers.sort_by_key(|one| (one.state == ControllerState::Revoked, one.role != Role::Primary));
        note_shared_pools(&mut controllers);
        let (name, select) = (domain.name.clone(), domain.select.clone());
        Some(DomainView { nodes: sizes[&name], name, select, generation, controllers })
    });
    let mut views: Vec<DomainView> = views.collect();
    views.sort_by(|a, b| natural_order(&a.name, &b.name));
    Ok(views)
}

/// What is wrong, worded so that it can be said of many controllers at once.
fn concerns(controller: &ControllerView) -> Vec<String> {
    let Some(standing) = &controller.reported else { return Vec::new() };
    let obstacles =
        standing.readiness.obstacles.iter().map(|one| format!("{} cannot boot: {}", one.nodes, one.reason));
    standing
        .conditions
        .iter()
        .filter(|one| !one.status)
        .map(|one| one.message.clone())
        .chain(obstacles)
        .collect()
}

/// A domain's are those of all its controllers.
pub(super) fn conditions(state: &State, kind: ObjectKind, name: &str) -> Result<Vec<Condition>, Error> {
    let domains = domains(state, &*state.fresh()?)?;
    let domain = domains.iter().find(|one| match kind {
        ObjectKind::Domain => *one.name == *name,
        _ => one.controllers.iter().any(|controller| controller.name == name),
    });
    let domain = domain.ok_or_else(|| Error::NotFound(format!("there is no {kind} {name:.80}")))?;
    let is_meant = |one: &&ControllerView| {
        if kind == ObjectKind::Domain { one.state != ControllerState::Revoked } else { one.name == name }
    };
    let meant = || domain.controllers.iter().filter(is_meant);
    let lag = match meant().find(|one| one.state != ControllerState::Current) {
        Some(one) => Some(("NotCurrent", format!("{} is {}", one.name, one.state))),
        None => meant().next().is_none().then(|| ("NoController", "no controller has joined".into())),
    };
    let concern =
        meant().find_map(|one| Some(("NeedsAttention", format!("{}: {}", one.name, concerns(one).first()?))));
    Ok(vec![Condition::new("Current", lag), Condition::new("Healthy", concern)])
}

pub(super) fn status(state: &State) -> Result<FleetStatus, Error> {
    let fleet = state.fresh()?;
    let (intent, domains) = (&fleet.intent, domains(state, &fleet)?);
    let names = |is_listed: &dyn Fn(NodeRef<'_>) -> bool| {
        fold(intent.inventory.nodes().filter(|&node| is_listed(node)).map(NodeRef::name))
    };
    let mut status = FleetStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        nodes: intent.inventory.nodes().filter(|node| !node.is_device()).count(),
        profiles: intent.live_profiles().len(),
        domains: domains.len(),
        nodes_bootable: 0,
        nodes_on_own_disk: 0,
        nodes_unknown: 0,
        nodes_in_no_domain: names(&|node| intent.domain_of(node).is_none()),
        nodes_moving: names(&|node| {
            fleet.registry.move_of(node).is_some() && intent.domain_of(node).is_some()
        }),
        installs: Vec::new(),
        attention: Vec::new(),
    };
    let mut attention = BTreeMap::<String, Vec<&str>>::new();
    let mut reported = HashMap::new();
    for domain in &domains {
        let active = || domain.controllers.iter().filter(|one| one.state != ControllerState::Revoked);
        let primary = active().find(|one| one.role == Role::Primary);
        let standing = primary.filter(|one| one.state.is_heard()).and_then(|one| one.reported.as_ref());
        reported.extend(standing.map(|standing| (&domain.name, Reported::new(&standing.readiness))));
        status.installs.extend(
            primary
                .and_then(|one| one.reported.as_ref())
                .into_iter()
                .flat_map(|one| one.readiness.installs.clone()),
        );
        if primary.is_none() {
            let concern = "no primary controller has joined; see `rackboot domain token`";
            attention.entry(concern.into()).or_default().push(&domain.name);
        }
        for controller in active() {
            let concerns = match controller.state {
                ControllerState::Unknown => vec!["silent, so how its nodes stand is unknown".into()],
                ControllerState::Unconfirmed => {
                    vec!["shut out since a restore; see `rackboot controller confirm`".into()]
                }
                _ => concerns(controller),
            };
            concerns
                .into_iter()
                .for_each(|concern| attention.entry(concern).or_default().push(&controller.name));
        }
    }
    for (node, domain) in intent
        .inventory
        .nodes()
        .filter_map(|node| Some((node, intent.domain_of(node).filter(|_| !node.is_device())?)))
    {
        match reported.get(&domain.name).map(|one| (one.obstacle(node), one.boots(node))) {
            Some((Some(_), _)) => {}
            Some((None, Some(boots))) if boots.profile.is_some() || intent.wanted(node).means_own_disk() => {
                status.nodes_bootable += 1
            }
            Some((None, Some(_))) => status.nodes_on_own_disk += 1,
            _ => status.nodes_unknown += 1,
        }
    }
    let overrides =
        if fleet.registry.moves.is_empty() { Vec::new() } else { super::overrides::reported(state, &fleet)? };
    for (_, one) in overrides
        .iter()
        .filter(|(_, one)| one.id.is_some_and(|id| fleet.registry.moves.contains_key(&id.to_string())))
    {
        let concern = "an override keeps it on its old controller; see `rackboot override drop`";
        attention.entry(concern.into()).or_default().push(&one.name);
    }
    status.attention =
        attention.into_iter().map(|(concern, names)| format!("{}: {concern}", fold(names))).collect();
    Ok(status)
}
