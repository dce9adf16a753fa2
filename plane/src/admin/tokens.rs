//! Admin tokens: making them, and asking for one on TCP.

use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, blocking, json};
use rackboot_admin::secret::{digest_of, new_secret};
use rackboot_admin::{Actor, Error, unix_ms};
use rackboot_contract::api::{AdminTokenView, Done, NewAdminToken, Token};
use rackboot_contract::model::Name;
use rackboot_contract::sync::AdminToken;

use super::Server;
use super::domains::conclude;
use crate::fleet::AdminKey;
use crate::sync::bearer;

pub async fn authorise(State(plane): Server, mut request: Request) -> Result<Request, Error> {
    let refusal = || {
        let message = "the admin token is missing, unknown or revoked".into();
        Error::Coded(StatusCode::UNAUTHORIZED, "unknown_token", message)
    };
    let token: AdminToken =
        bearer(request.headers()).and_then(|text| text.parse().ok()).ok_or_else(refusal)?;
    let (fleet, secret) = (blocking(move || plane.state.fresh()).await?, digest_of(token.secret));
    let (name, key) =
        fleet.registry.admin_keys.iter().find(|(_, key)| key.secret == secret).ok_or_else(refusal)?;
    if !key.can_write
        && request.method() != Method::GET
        && !["/v1/nodes/search", "/v1/nodes/export", "/v1/devices/search", "/v1/hardware/compare"]
            .contains(&request.uri().path())
    {
        return Err(Error::Coded(
            StatusCode::FORBIDDEN,
            "read_only",
            format!("the token {name} is read-only"),
        ));
    }
    request.extensions_mut().insert(Actor(format!("token {name}")));
    Ok(request)
}

/// List admin tokens.
#[utoipa::path(get, path = "/v1/tokens", responses((status = 200, description = "By name", body = Vec<AdminTokenView>)))]
pub async fn list_tokens(State(plane): Server) -> Response {
    answer(move || {
        let fleet = plane.state.fresh()?;
        let views = fleet.registry.admin_keys.iter().filter_map(|(name, key)| {
            Some(AdminTokenView {
                name: name.parse().ok()?,
                can_write: key.can_write,
                created_unix_ms: key.created_unix_ms,
            })
        });
        json(&views.collect::<Vec<_>>())
    })
    .await
}

/// Make an admin token.
#[utoipa::path(
    post,
    path = "/v1/tokens",
    request_body = NewAdminToken,
    responses((status = 200, description = "Only its hash is kept", body = Token)),
)]
pub async fn add_token(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(NewAdminToken { name, can_write }): Json<NewAdminToken>,
) -> Response {
    answer(move || {
        let (mut change, secret) = (plane.state.change()?, new_secret());
        if change.draft.admin_keys.contains_key(&*name) {
            return Err(Error::Conflict(format!("a token {name} exists already; revoke it first")));
        }
        change
            .draft
            .put(&name, AdminKey { secret: digest_of(&secret), can_write, created_unix_ms: unix_ms() });
        change.commit(
            &who.0,
            &format!("made the {} token {name}", if can_write { "read-write" } else { "read-only" }),
        )?;
        json(&Token { token: AdminToken { pin: plane.pin, secret }.to_string() })
    })
    .await
}

/// Revoke an admin token.
#[utoipa::path(
    post,
    path = "/v1/tokens/{name}/revoke",
    params(("name" = Name, Path)),
    responses((status = 200, description = "It is revoked", body = Done)),
)]
pub async fn revoke_token(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Path(name): Path<Name>,
) -> Response {
    answer(move || {
        let mut change = plane.state.change()?;
        change
            .draft
            .remove::<AdminKey>(&name)
            .ok_or_else(|| Error::NotFound(format!("there is no token {name}")))?;
        conclude(change, &who, format!("revoked the token {name}"))
    })
    .await
}
