//! The plane's admin API: the routes that a controller has too, and those for the fleet.

mod actions;
mod backend;
mod controllers;
mod domains;
mod hosts;
mod networks;
mod overrides;
mod reported;
mod tokens;
mod views;

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::Response;
use axum::{Json, Router};
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Backend, Error};
use rackboot_contract::api::{AuditEntry, FleetStatus};
use serde::Deserialize;
pub use tokens::authorise;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
pub use views::{is_silent, seconds_since};

use crate::plane::Plane;
use crate::sql::Access;
use crate::store::commits;

type Server = State<Arc<Plane>>;

fn fleet_router() -> OpenApiRouter<Arc<Plane>> {
    OpenApiRouter::new()
        .routes(routes!(status))
        .routes(routes!(domains::list_domains))
        .routes(routes!(domains::invite))
        .routes(routes!(domains::approve))
        .routes(routes!(domains::force_move))
        .routes(routes!(controllers::revoke_controller))
        .routes(routes!(controllers::confirm_controllers))
        .routes(routes!(overrides::list_overrides))
        .routes(routes!(overrides::accept_overrides))
        .routes(routes!(overrides::drop_overrides))
        .routes(routes!(actions::install))
        .routes(routes!(actions::power))
        .routes(routes!(actions::command_devices))
        .routes(routes!(hosts::command_hosts))
        .routes(routes!(actions::show_action))
        .routes(routes!(tokens::list_tokens, tokens::add_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(audit))
}

/// Each request needs an [`rackboot_admin::Actor`].
pub fn router(plane: &Arc<Plane>) -> Router {
    let shared = Router::from(rackboot_admin::routes::router()).with_state(plane.clone() as Arc<dyn Backend>);
    Router::from(fleet_router()).with_state(plane.clone()).merge(shared)
}

/// What needs no token.
pub fn open_router() -> OpenApiRouter<Arc<Plane>> {
    OpenApiRouter::new().routes(routes!(readiness))
}

/// Ask whether this replica can serve. If not, the status is 503.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "It can", body = bool, content_type = "application/json")))]
async fn readiness(State(plane): Server) -> Result<Json<bool>, Error> {
    plane.check_ready().map(|()| Json(true))
}

/// Show how many nodes can boot, and what needs attention.
#[utoipa::path(get, path = "/v1/status", responses((status = 200, description = "The fleet", body = FleetStatus)))]
async fn status(State(plane): Server) -> Response {
    answer(move || json(&views::status(&plane.state)?)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// How many; 100 by default, and at most 10,000.
    last: Option<u32>,
    /// Only changes with a lower number.
    before: Option<u64>,
}

/// List the latest changes, and who made them.
#[utoipa::path(
    get,
    path = "/v1/audit",
    params(Page),
    responses((status = 200, description = "Oldest first", body = Vec<AuditEntry>)),
)]
async fn audit(State(plane): Server, Query(Page { last, before }): Query<Page>) -> Response {
    let (before, count) = (before.unwrap_or(u64::MAX), last.unwrap_or(100).min(10_000).into());
    answer(move || {
        json(&plane.state.query(Access::Glance, |reading| commits::audit(reading, before, count))?)
    })
    .await
}

#[cfg(test)]
mod tests {
    use rackboot_admin::openapi;

    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "a release build has no descriptions")]
    fn the_admin_api_is_published() {
        let api = rackboot_admin::routes::router().into_openapi();
        let api = api.merge_from(super::fleet_router().merge(super::open_router()).into_openapi());
        let about = "The admin API of rackboot-plane. On its Unix socket no token is needed.";
        let bearer = "A token from `rackboot token add`. A read-only one may GET, and search nodes.";
        let api = openapi::finish(api, "rackboot plane admin", about, Some(bearer));
        openapi::assert_published("admin-plane.yaml", &serde_saphyr::to_string(&api).unwrap());
    }
}
