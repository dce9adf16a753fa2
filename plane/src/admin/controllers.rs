//! Shutting controllers out, and letting them in again.

use axum::extract::{Path, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::answer;
use rackboot_admin::{Actor, Error};
use rackboot_contract::api::{Confirmation, Done};
use rackboot_contract::selector::{abridged, fold};

use super::Server;
use super::domains::conclude;
use crate::fleet::{Access, Controller, Registry};
use crate::sync::moves;

pub(super) fn check_active(registry: &Registry, name: &str) -> Result<(), Error> {
    match registry.controllers.get(name).map(|controller| &controller.access) {
        None => Err(Error::NotFound(format!("there is no controller {name:?}; see `rackboot domain list`"))),
        Some(Access::Revoked(reason)) => Err(Error::Conflict(format!("controller {name} {reason}"))),
        Some(_) => Ok(()),
    }
}

/// Revoke a controller's credential, for good.
#[utoipa::path(
    post,
    path = "/v1/controllers/{name}/revoke",
    params(("name" = String, Path)),
    responses((status = 200, description = "It is revoked", body = Done)),
)]
pub async fn revoke_controller(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Path(name): Path<String>,
) -> Response {
    answer(move || {
        let mut change = plane.state.change()?;
        check_active(&change.draft, &name)?;
        change.draft.update(&name, |one: &mut Controller| one.access = Access::Revoked("was revoked".into()));
        let done = conclude(change, &who, format!("revoked controller {name}"))?;
        moves::end_those_let_go(&plane.state).map(|()| done)
    })
    .await
}

/// Let controllers in again after a restore.
#[utoipa::path(
    post,
    path = "/v1/controllers/confirm",
    request_body = Confirmation,
    responses((status = 200, description = "Which were waiting", body = Done)),
)]
pub async fn confirm_controllers(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(Confirmation { controllers }): Json<Confirmation>,
) -> Response {
    answer(move || {
        let mut change = plane.state.change()?;
        controllers.iter().flatten().try_for_each(|name| check_active(&change.draft, name))?;
        let fleet = change.fleet.clone();
        let waiting = fleet.registry.controllers.iter().filter(|(_, one)| one.access == Access::Unconfirmed);
        let names: Vec<&String> = waiting
            .map(|(name, _)| name)
            .filter(|name| controllers.as_ref().is_none_or(|chosen| chosen.contains(name)))
            .collect();
        if names.is_empty() {
            return rackboot_admin::http::json(&Done {
                message: "no controller was waiting for that".into(),
            });
        }
        for name in &names {
            change.draft.update(name, |controller: &mut Controller| controller.access = Access::Admitted);
        }
        conclude(
            change,
            &who,
            format!("confirmed {}", abridged(fold(names.iter().map(|name| name.as_str())))),
        )
    })
    .await
}
