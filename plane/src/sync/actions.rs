//! Handing out an action, once.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::sync::{Claimed, Nonce};

use super::caller::Caller;
use crate::fleet::Order;
use crate::plane::Plane;

/// Claim an action that a notice lists.
#[utoipa::path(
    post,
    path = "/sync/v1/actions/{id}/claim",
    params(("id" = Nonce, Path)),
    responses((status = 200, description = "What to do, at once or not at all", body = Claimed)),
)]
pub async fn claim(State(plane): State<Arc<Plane>>, caller: Caller, Path(action): Path<Nonce>) -> Response {
    answer(move || {
        let (mut change, id) = (plane.state.change()?, action.to_string());
        let name = caller.within(&change.fleet)?.0.to_owned();
        let order = change.draft.orders.get(&id).filter(|order| order.controller == name).cloned();
        let order = order.ok_or_else(|| Error::NotFound(format!("this controller has no action {id}")))?;
        if !order.is_waiting(unix_ms()) {
            let (code, cause) =
                if order.is_claimed { ("claimed", "was claimed before") } else { ("expired", "has expired") };
            return Err(Error::Coded(StatusCode::GONE, code, format!("action {id} {cause}")));
        }
        change.draft.put(&id, Order { is_claimed: true, ..order.clone() });
        change.commit(&format!("controller {name}"), &format!("claimed the action to {}", order.what))?;
        json(&Claimed { id: action, action: order.action })
    })
    .await
}
