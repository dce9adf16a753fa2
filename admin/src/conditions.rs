//! The conditions of any object, for those who wait on one. Each has `Ready`.

use axum::extract::{Query, State};
use axum::response::Response;
use rackboot_contract::api::{Condition, HostState, NodeView, ObjectKind, TimelineEntry};
use rackboot_contract::intent::InstallState;
use rackboot_contract::inventory::NodeRef;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::allocations::allocation_called;
use crate::groups::group_called;
use crate::http::{answer, json};
use crate::routes::{Server, node_called};
use crate::{Backend, Error, Machine, Snapshot};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Object {
    #[param(inline)]
    kind: ObjectKind,
    /// A controller needs none for itself.
    #[serde(default)]
    name: String,
}

fn unless(kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
    Condition::new(kind, (!holds).then(|| (reason, message.into())))
}

fn obstacle_of(view: &NodeView) -> Option<String> {
    let is_unknown = view.placement.as_ref().is_some_and(|placement| placement.is_unknown);
    view.next_boot
        .obstacle
        .clone()
        .or_else(|| is_unknown.then(|| "its controller is silent or missing".into()))
}

fn devices_healthy<'a>(mut nodes: impl Iterator<Item = NodeRef<'a>>) -> Condition {
    let fault = nodes.find_map(|node| Some(format!("{} has {}", node.name(), node.traits().faults.first()?)));
    Condition::new("DevicesHealthy", fault.map(|fault| ("DeviceFault", fault)))
}

fn of_node(backend: &dyn Backend, snapshot: &Snapshot, node: NodeRef<'_>) -> Result<Vec<Condition>, Error> {
    let (view, timeline) = (backend.viewer(snapshot, &[node])?(node), backend.timeline(Machine::Node(node))?);
    let last = |kinds: &[&str]| {
        timeline
            .iter()
            .filter(|entry| kinds.contains(&&*entry.kind))
            .map(|entry: &TimelineEntry| entry.unix_ms)
            .max()
    };
    let is_up = last(&["up"]).is_some() && last(&["up"]) >= last(&["script", "power"]);
    let is_installed = view.install.as_ref().is_some_and(|install| install.state == InstallState::Done);
    Ok(vec![
        unless("Ready", is_up, "NotUp", "it has not called home since it was last switched or booted"),
        Condition::new("Bootable", obstacle_of(&view).map(|obstacle| ("Obstacle", obstacle))),
        unless("Enrolled", view.mac.is_some(), "NotFound", "its machine has not been found"),
        unless("FactsKnown", node.traits().has_facts(), "NoFacts", "nothing is known of its hardware"),
        unless("Installed", is_installed, "NotInstalled", "no install of it has called home"),
        devices_healthy([node].into_iter()),
    ])
}

fn of_profile(backend: &dyn Backend, snapshot: &Snapshot, name: &str) -> Result<Vec<Condition>, Error> {
    let intent = &snapshot.intent;
    intent.live_profile(name).ok_or_else(|| Error::NotFound(format!("there is no profile {name:.80}")))?;
    let wants_it =
        |&node: &NodeRef<'_>| intent.wanted(node).profile().is_some_and(|live| live.name() == name);
    let nodes: Vec<_> = intent.inventory.nodes().filter(wants_it).collect();
    let viewer = backend.viewer(snapshot, &nodes)?;
    let hindered = nodes.iter().find_map(|&node| {
        let view = viewer(node);
        let is_served =
            view.next_boot.profile.as_ref().zip(view.next_boot.revision) == intent.wanted(node).target();
        let cause = obstacle_of(&view)
            .or_else(|| (!is_served).then(|| format!("it boots another, {}", view.next_boot.reason)))?;
        Some(("NotServed", format!("{}: {cause}", node.name())))
    });
    Ok(vec![Condition::new("Ready", hindered)])
}

fn conditions(backend: &dyn Backend, Object { kind, name }: Object) -> Result<Vec<Condition>, Error> {
    let (snapshot, name) = (backend.snapshot()?, name.to_lowercase());
    match kind {
        ObjectKind::Node => of_node(backend, &snapshot, node_called(&name, &snapshot)?),
        ObjectKind::Profile => of_profile(backend, &snapshot, &name),
        ObjectKind::Group => {
            let inventory = &snapshot.intent.inventory;
            let group = group_called(&name, inventory)?;
            let members = || inventory.nodes().filter(|node| node.is_in(&group.name));
            Ok(vec![
                unless("Ready", members().next().is_some(), "Empty", "it has no nodes"),
                devices_healthy(members()),
            ])
        }
        ObjectKind::Allocation => Ok(allocation_called(backend, &name)?.conditions()),
        ObjectKind::Host => {
            let host = backend.hosts()?.into_iter().find(|host| host.is_called(&name));
            let host = host.ok_or_else(|| Error::NotFound(format!("there is no host {name:.80}")))?;
            Ok(vec![unless(
                "Ready",
                host.state == HostState::Ready,
                &format!("{:?}", host.state),
                &host.message,
            )])
        }
        ObjectKind::Domain | ObjectKind::Controller => {
            let mut all = backend.server_conditions(kind, &name)?;
            let failing = all.iter().find(|one| !one.status).map(|one| (&*one.reason, one.message.clone()));
            all.insert(0, Condition::new("Ready", failing));
            Ok(all)
        }
    }
}

/// List an object's conditions.
#[utoipa::path(
    get,
    path = "/v1/conditions",
    params(Object),
    responses((status = 200, description = "All that it has", body = Vec<Condition>)),
)]
pub async fn list_conditions(State(backend): Server, Query(object): Query<Object>) -> Response {
    answer(move || json(&conditions(&*backend, object)?)).await
}
