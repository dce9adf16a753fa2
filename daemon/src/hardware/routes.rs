//! The admin routes for discovery.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::openapi::routes;
use rackboot_admin::{Actor, Error};
use rackboot_contract::api::{Admission, Admitted, Done, Finding, Forgetting, UnknownMachine};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

use super::{approving, devices, views};
use crate::serve::Shared;

pub(super) type Server = State<Arc<Shared>>;

pub fn router() -> OpenApiRouter<Arc<Shared>> {
    OpenApiRouter::new()
        .routes(routes!(list_unknown))
        .routes(routes!(approve_unknown))
        .routes(routes!(forget_unknown))
        .routes(routes!(check_expected))
        .routes(routes!(devices::command_devices))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// A MAC address, address, serial number or switch port. Only those machines are listed, and with their features.
    of: Option<String>,
}

/// List the machines that are no node.
#[utoipa::path(
    get,
    path = "/v1/discovery",
    params(Which),
    responses((status = 200, description = "By kind and switch port", body = Vec<UnknownMachine>)),
)]
async fn list_unknown(State(shared): Server, Query(Which { of }): Query<Which>) -> Response {
    answer(move || match (views::unknown(&shared, of.as_deref())?, of) {
        (machines, Some(of)) if machines.is_empty() => Err(Error::NotFound(format!(
            "no unknown machine is {of:?}; for a node, use `rackboot node facts`"
        ))),
        (machines, _) => json(&machines),
    })
    .await
}

/// Make nodes of unknown machines, all or none.
#[utoipa::path(
    post,
    path = "/v1/discovery/approve",
    request_body = Admission,
    responses((status = 200, description = "Which became which", body = Admitted)),
)]
async fn approve_unknown(
    State(shared): Server,
    Extension(who): Extension<Actor>,
    Json(request): Json<Admission>,
) -> Response {
    answer(move || json(&approving::approve(&shared, &request, &who)?)).await
}

/// Forget unknown machines, until they are seen again.
#[utoipa::path(
    post,
    path = "/v1/discovery/forget",
    request_body = Forgetting,
    responses((status = 200, description = "How many", body = Done)),
)]
async fn forget_unknown(State(shared): Server, Json(request): Json<Forgetting>) -> Response {
    answer(move || {
        let count = approving::forget(&shared, &request)?;
        json(&Done {
            message: format!("forgot {count} unknown machine{}", if count == 1 { "" } else { "s" }),
        })
    })
    .await
}

/// List the machines that are missing, miscabled, replaced or not expected.
#[utoipa::path(get, path = "/v1/discovery/findings", responses((status = 200, description = "By kind", body = Vec<Finding>)))]
async fn check_expected(State(shared): Server) -> Response {
    answer(move || json(&views::findings(&shared)?)).await
}
