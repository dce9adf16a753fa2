//! The admin routes for following a plane.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::openapi::routes;
use rackboot_admin::{Actor, Error};
use rackboot_contract::api::{
    Approve, Done, HeldChange, Issued, OverrideChoice, OverrideView, SyncStatus, Token,
};
use rackboot_contract::sync::JoinToken;
use utoipa_axum::router::OpenApiRouter;

use super::follower::not_joined;
use super::{Follower, membership, status};
use crate::serve::Shared;

type Server = State<Arc<Shared>>;

pub fn router() -> OpenApiRouter<Arc<Shared>> {
    OpenApiRouter::new()
        .routes(routes!(join))
        .routes(routes!(leave))
        .routes(routes!(sync_status))
        .routes(routes!(sync_now))
        .routes(routes!(show_held))
        .routes(routes!(approve_held))
        .routes(routes!(list_overrides))
        .routes(routes!(drop_overrides))
}

/// Follow a plane.
#[utoipa::path(
    post,
    path = "/v1/sync/join",
    request_body = Token,
    responses((status = 200, description = "It has joined, and has tried a first contact", body = SyncStatus)),
)]
async fn join(State(shared): Server, Json(Token { token }): Json<Token>) -> Result<Response, Error> {
    let token = token.parse::<JoinToken>().map_err(|error| Error::BadRequest(error.to_string()))?;
    // A caller who hangs up must not leave it half done.
    let own = shared.clone();
    let joining = tokio::spawn(async move { membership::join(&own, token).await });
    joining.await.map_err(|_| Error::Unavailable("the daemon is stopping".into()))??;
    // Its failure shows in the status.
    let _ = shared.sync.contact_now().await;
    Ok(sync_status(State(shared)).await)
}

/// Stop following the plane, and keep all nodes and profiles.
#[utoipa::path(post, path = "/v1/sync/leave", responses((status = 200, description = "It has left", body = Done)))]
async fn leave(State(shared): Server) -> Result<Json<Done>, Error> {
    membership::leave(&shared).await.map(|message| Json(Done { message }))
}

/// Show how following the plane goes.
#[utoipa::path(get, path = "/v1/sync", responses((status = 200, description = "As it stands", body = SyncStatus)))]
async fn sync_status(State(shared): Server) -> Response {
    answer(move || {
        Follower::of(&shared).review();
        json(&status::current(&shared).ok_or_else(not_joined)?)
    })
    .await
}

/// Make contact at once. If that fails, the status is 503.
#[utoipa::path(post, path = "/v1/sync/now", responses((status = 200, description = "After the contact", body = SyncStatus)))]
async fn sync_now(State(shared): Server) -> Result<Response, Error> {
    shared.sync.contact_now().await.map_err(|trouble| Error::Unavailable(trouble.message))?;
    Ok(sync_status(State(shared)).await)
}

/// Show the change that waits for approval.
#[utoipa::path(get, path = "/v1/sync/held", responses((status = 200, description = "And its effect", body = HeldChange)))]
async fn show_held(State(shared): Server) -> Response {
    answer(move || json(&Follower::of(&shared).held(None)?)).await
}

/// Apply the change that waits for approval.
#[utoipa::path(
    post,
    path = "/v1/sync/approve",
    request_body = Approve,
    responses((status = 200, description = "It is served", body = HeldChange)),
)]
async fn approve_held(State(shared): Server, Json(Approve { generation }): Json<Approve>) -> Response {
    answer(move || json(&Follower::of(&shared).held(Some(generation))?)).await
}

/// List how the served objects differ from the plane's.
#[utoipa::path(get, path = "/v1/overrides", responses((status = 200, description = "By name", body = Vec<OverrideView>)))]
async fn list_overrides(State(shared): Server) -> Response {
    answer(move || {
        let overrides = Follower::of(&shared).overrides()?.into_iter();
        json(&overrides.map(|of| OverrideView { controller: None, of }).collect::<Vec<_>>())
    })
    .await
}

/// Go back to what the plane says.
#[utoipa::path(
    post,
    path = "/v1/overrides/drop",
    request_body = OverrideChoice,
    responses((status = 200, description = "What the edit did", body = Issued)),
)]
async fn drop_overrides(
    State(shared): Server,
    Extension(who): Extension<Actor>,
    Json(choice): Json<OverrideChoice>,
) -> Response {
    answer(move || {
        let mut follower = Follower::of(&shared);
        let effect = follower.drop_overrides(&choice, &who)?;
        follower.review();
        json(&Issued { effect: Some(effect), actions: Vec::new() })
    })
    .await
}
