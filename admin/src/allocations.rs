//! The admin routes for allocations, and the list of adopted hosts.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_contract::allocation::Allocation;
use rackboot_contract::api::{AllocationView, Done, HostView};
use rackboot_contract::edit::Problem;
use rackboot_contract::model::Name;
use utoipa_axum::router::OpenApiRouter;

use crate::http::{answer, json};
use crate::openapi::routes;
use crate::routes::Server;
use crate::{Actor, Backend, Error};

pub fn router() -> OpenApiRouter<Arc<dyn Backend>> {
    OpenApiRouter::new()
        .routes(routes!(list_allocations))
        .routes(routes!(add_allocation))
        .routes(routes!(check_allocations))
        .routes(routes!(remove_allocation))
        .routes(routes!(list_hosts))
}

/// The server's own comes before one of that name from the other end.
pub fn allocation_called(backend: &dyn Backend, name: &str) -> Result<AllocationView, Error> {
    let found = backend.allocations()?.into_iter().find(|view| *view.allocation.name == *name);
    found.ok_or_else(|| Error::NotFound(format!("there is no allocation {name:.80}")))
}

/// List allocations.
#[utoipa::path(
    get,
    path = "/v1/allocations",
    responses((status = 200, description = "The server's own first", body = Vec<AllocationView>)),
)]
async fn list_allocations(State(backend): Server) -> Response {
    answer(move || json(&backend.allocations()?)).await
}

/// Make an allocation. The same one again changes nothing.
#[utoipa::path(
    post,
    path = "/v1/allocations",
    request_body = Allocation,
    responses((status = 200, description = "How it stands at first", body = AllocationView)),
)]
async fn add_allocation(
    State(backend): Server,
    Extension(who): Extension<Actor>,
    Json(allocation): Json<Allocation>,
) -> Response {
    answer(move || {
        let name = allocation.name.clone();
        let refusal = |cause| Error::Refused(vec![Problem::general(format!("allocation {name}: {cause}"))]);
        allocation.check_new(&backend.snapshot()?.intent).map_err(refusal)?;
        backend.clone().add_allocation(allocation, &who)?;
        json(&allocation_called(&*backend, &name)?)
    })
    .await
}

/// Ask whether all of several allocations could be made. None is.
#[utoipa::path(
    post,
    path = "/v1/allocations/check",
    request_body = Vec<Allocation>,
    responses((status = 200, description = "Each would be taken, though perhaps as pending", body = Done)),
)]
async fn check_allocations(State(backend): Server, Json(all): Json<Vec<Allocation>>) -> Response {
    answer(move || {
        let (intent, views) = (backend.snapshot()?.intent, backend.allocations()?);
        let own = views.iter().filter(|view| view.controller.is_none());
        let mut named: HashMap<&Name, &Allocation> =
            own.map(|view| (&view.allocation.name, &view.allocation)).collect();
        for allocation in &all {
            let is_new = Allocation::is_new(
                named.get(&allocation.name).map(|other| *other == allocation),
                named.len(),
            );
            named.insert(&allocation.name, allocation);
            let checked = is_new.and_then(|_| allocation.check_new(&intent));
            checked.map_err(|cause| Error::Conflict(format!("allocation {}: {cause}", allocation.name)))?;
        }
        json(&Done { message: "each can be made".into() })
    })
    .await
}

/// Give an allocation's nodes back.
#[utoipa::path(
    post,
    path = "/v1/allocations/{name}/remove",
    params(("name" = Name, Path)),
    responses((status = 200, description = "It is gone, or releasing", body = Done)),
)]
async fn remove_allocation(
    State(backend): Server,
    Extension(who): Extension<Actor>,
    Path(name): Path<Name>,
) -> Response {
    answer(move || {
        backend.remove_allocation(&name, &who)?;
        json(&Done { message: format!("released allocation {name}; no more of its nodes are rebooted") })
    })
    .await
}

/// List adopted hosts.
#[utoipa::path(get, path = "/v1/hosts", responses((status = 200, description = "In the order of their adoption", body = Vec<HostView>)))]
async fn list_hosts(State(backend): Server) -> Response {
    answer(move || json(&backend.hosts()?)).await
}
