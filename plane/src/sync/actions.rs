//! Handing out an action, once, and doing what follows from its outcome.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Actor, Error, edit, unix_ms};
use rackboot_contract::sync::{Action, Claimed, Nonce, Observation, ObservationKey, Outcome, OutcomeState};

use super::caller::Caller;
use crate::fleet::Order;
use crate::plane::Plane;

/// Takes over the pins of each install that a controller reports as done, once. Until then they are its overrides.
pub(super) fn follow_up(plane: &Plane, controller: &str, observations: &[Observation]) -> Result<(), Error> {
    for observation in observations {
        let (Ok(ObservationKey::Action(id)), Some(value)) = (observation.key.parse(), &observation.value)
        else {
            continue;
        };
        let is_due =
            |order: &Order| order.controller == controller && order.is_claimed && !order.is_followed_up;
        if !serde_json::from_str(value.get())
            .is_ok_and(|outcome: Outcome| outcome.state == OutcomeState::Done)
        {
            continue;
        }
        let (fleet, id) = (plane.state.fresh()?, id.to_string());
        if let Some(Order { action: Action::Install { armings }, what, .. }) =
            fleet.registry.orders.get(&id).filter(|order| is_due(order))
        {
            let who = Actor(format!("controller {controller}"));
            match edit::pin_to_disks(plane, armings, &who) {
                Ok(()) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
            let mut change = plane.state.change()?;
            change.draft.update(&id, |order: &mut Order| order.is_followed_up = true);
            change.commit(&who.0, &format!("did the action to {what}"))?;
        }
    }
    Ok(())
}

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
