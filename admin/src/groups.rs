//! The admin routes that tell what nodes there are: groups, capacity, exports and devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use rackboot_contract::api::{
    Capacity, DomainCapacity, Explanation, ExportRequest, Exported, GroupView, NodeDevices,
};
use rackboot_contract::export::export;
use rackboot_contract::features::{DeviceProfile, Group, Sheet, explain};
use rackboot_contract::inventory::{Inventory, NodeRef};
use rackboot_contract::model::Name;
use rackboot_contract::selector::{Selector, fold, natural_order};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

use crate::http::{answer, json};
use crate::openapi::routes;
use crate::routes::{Server, node_called, parse_selector};
use crate::{Backend, Error, views};

const NODE_EXPORTER_PORT: u16 = 9100;

pub fn router() -> OpenApiRouter<Arc<dyn Backend>> {
    OpenApiRouter::new()
        .routes(routes!(list_groups))
        .routes(routes!(explain_group))
        .routes(routes!(show_capacity))
        .routes(routes!(export_nodes))
        .routes(routes!(search_devices))
        .routes(routes!(list_device_profiles))
}

pub fn group_called<'a>(name: &str, inventory: &'a Inventory) -> Result<&'a Group, Error> {
    inventory.definitions.group(name).ok_or_else(|| Error::NotFound(format!("there is no group {name:.80}")))
}

/// By name. A selector that matches nothing is fine, but not one with a mistake in it.
fn listed<'a>(selector: &Selector, inventory: &'a Inventory) -> Result<Vec<NodeRef<'a>>, Error> {
    let is_sound = inventory.definitions.unknown_group(selector).is_none()
        && selector.unknown_names(inventory).is_empty();
    match selector.choose(inventory) {
        Err(_) if is_sound && selector.select(inventory).next().is_none() => Ok(Vec::new()),
        nodes => Ok(views::sorted_by_name(nodes.map_err(Error::NotFound)?.into_iter())),
    }
}

/// List groups, with their members.
#[utoipa::path(get, path = "/v1/groups", responses((status = 200, description = "By name", body = Vec<GroupView>)))]
async fn list_groups(State(backend): Server) -> Response {
    answer(move || {
        let inventory = backend.snapshot()?.intent.inventory.clone();
        let view = |group: &Group| {
            let names: Vec<&str> =
                inventory.nodes().filter(|node| node.is_in(&group.name)).map(NodeRef::name).collect();
            GroupView { group: group.clone(), count: names.len(), nodes: fold(names) }
        };
        json(&inventory.definitions.groups().map(view).collect::<Vec<_>>())
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whom {
    /// A node's name, or one of its addresses.
    node: String,
}

/// Show why a node is in a group, or is not.
#[utoipa::path(
    get,
    path = "/v1/groups/{name}/explanation",
    params(("name" = Name, Path), Whom),
    responses((status = 200, description = "Each term, and whether it holds", body = Explanation)),
)]
async fn explain_group(
    State(backend): Server,
    Path(name): Path<Name>,
    Query(Whom { node }): Query<Whom>,
) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        let (group, node) =
            (group_called(&name, &snapshot.intent.inventory)?, node_called(&node, &snapshot)?);
        let sheet = backend.hardware(&snapshot, node.id())?.map(|hardware| Sheet::pack(&hardware));
        json(&explain(group, node, &sheet.unwrap_or_default()))
    })
    .await
}

/// Show how many nodes each domain has, in all and free, by group.
#[utoipa::path(
    get,
    path = "/v1/capacity",
    responses((status = 200, description = "By domain. A controller has one entry", body = Vec<DomainCapacity>)),
)]
async fn show_capacity(State(backend): Server) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        let (intent, availability) = (&snapshot.intent, backend.availability(&snapshot)?);
        let mut domains = BTreeMap::<_, DomainCapacity>::from_iter(
            intent.domains.all().iter().map(|one| (Some(&one.name), DomainCapacity::default())),
        );
        for node in intent.inventory.nodes().filter(|node| !node.is_device()) {
            let own = domains.entry(intent.domain_of(node).map(|domain| &domain.name)).or_default();
            let count = |capacity: &mut Capacity| {
                capacity.total += 1;
                capacity.free += usize::from(availability.free.contains(&node.id()));
            };
            count(&mut own.all);
            node.groups().for_each(|name| count(own.groups.entry(name.clone()).or_default()));
            node.traits()
                .device_profiles
                .iter()
                .for_each(|name| count(own.device_profiles.entry(name.clone()).or_default()));
        }
        let named = domains.into_iter().map(|(name, capacity)| DomainCapacity {
            domain: name.cloned(),
            is_unknown: name.is_some_and(|name| availability.unknown.contains(name)),
            ..capacity
        });
        let mut all: Vec<_> = named.collect();
        all.sort_by(|a, b| {
            natural_order(a.domain.as_deref().unwrap_or_default(), b.domain.as_deref().unwrap_or_default())
        });
        json(&all)
    })
    .await
}

/// Write nodes and their groups for another tool.
#[utoipa::path(
    post,
    path = "/v1/nodes/export",
    request_body = ExportRequest,
    responses((status = 200, description = "The file", body = Exported)),
)]
async fn export_nodes(State(backend): Server, Json(request): Json<ExportRequest>) -> Response {
    answer(move || {
        let intent = backend.snapshot()?.intent;
        let nodes = listed(&request.nodes, &intent.inventory)?;
        json(&Exported {
            content: export(request.format, &nodes, request.port.unwrap_or(NODE_EXPORTER_PORT)),
        })
    })
    .await
}

/// List the accelerators, SmartNICs and NVMe drives of some nodes.
#[utoipa::path(
    post,
    path = "/v1/devices/search",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "The nodes that have any, by name", body = Vec<NodeDevices>)),
)]
async fn search_devices(State(backend): Server, selector: String) -> Response {
    answer(move || {
        let (intent, mut all) = (backend.snapshot()?.intent, Vec::new());
        for node in listed(&parse_selector(&selector)?, &intent.inventory)? {
            let (devices, faults) = (backend.devices(node.id())?, node.traits().faults.clone());
            all.extend((!devices.is_empty()).then(|| NodeDevices { node: node.to_name(), faults, devices }));
        }
        json(&all)
    })
    .await
}

/// List device profiles.
#[utoipa::path(get, path = "/v1/device-profiles", responses((status = 200, description = "By name", body = Vec<DeviceProfile>)))]
async fn list_device_profiles(State(backend): Server) -> Response {
    answer(move || {
        json(&backend.snapshot()?.intent.inventory.definitions.device_profiles().collect::<Vec<_>>())
    })
    .await
}
