//! Waiting for a new generation, and fetching it.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::sync::{Generation, Notice, Offer, Role};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use super::caller::Caller;
use crate::derived;
use crate::fleet::Controller;
use crate::plane::Plane;
use crate::sql::Access;
use crate::store::commits;

const MAX_WAIT_SECONDS: u64 = 300;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Watch {
    /// The tag of the last notice that the controller has dealt with.
    tag: Option<String>,
    /// How many seconds to wait for a change; 0 by default. A plane may cap it, at no less than 30.
    #[serde(default)]
    wait: u32,
}

fn no_domain() -> Error {
    Error::Unavailable("the controller's domain is missing".into())
}

/// Wait until there is something new for this controller.
#[utoipa::path(
    get,
    path = "/sync/v1/watch",
    params(Watch),
    responses(
        (status = 200, description = "The notice, whose tag is not the one given", body = Notice),
        (status = 204, description = "Nothing changed in the time"),
    ),
)]
pub async fn watch(
    State(plane): State<Arc<Plane>>,
    caller: Caller,
    Query(Watch { tag, wait }): Query<Watch>,
) -> Result<Response, Error> {
    let deadline = Instant::now() + Duration::from_secs(MAX_WAIT_SECONDS.min(wait.into()));
    let mut fleets = plane.state.fleet.subscribe();
    loop {
        let (notice, next_expiry) = {
            let (fleet, now) = (fleets.borrow_and_update(), unix_ms());
            let (name, controller) = caller.within(&fleet)?;
            let expiries = fleet.waiting_orders(name, now).map(|(_, order)| order.expires_unix_ms - now);
            (fleet.notice(name, controller, now).ok_or_else(no_domain)?, expiries.min())
        };
        if tag.as_ref() != Some(&notice.tag) {
            return Ok(Json(notice).into_response());
        }
        // A replica that has lost its database cannot know that nothing changed.
        plane.check_ready()?;
        let until =
            next_expiry.map_or(deadline, |ms| deadline.min(Instant::now() + Duration::from_millis(ms)));
        if timeout_at(until, fleets.changed()).await.is_err() && until == deadline {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Held {
    /// The generation that the controller last accepted, if any.
    held: Option<Generation>,
}

/// Fetch the domain's whole intent.
#[utoipa::path(
    get,
    path = "/sync/v1/intent",
    params(Held),
    responses((status = 200, description = "The present generation", body = Offer)),
)]
pub async fn intent(
    State(plane): State<Arc<Plane>>,
    caller: Caller,
    Query(Held { held }): Query<Held>,
) -> Response {
    answer(move || {
        let fleet = plane.state.recent();
        let Controller { domain, role, .. } = caller.within(&fleet)?.1;
        let generation = *fleet.registry.generations.get(&**domain).ok_or_else(no_domain)?;
        let descends = match held.filter(|held| held.number <= generation.number) {
            Some(held) => {
                plane.state.query(Access::Glance, |transaction| commits::is_in_history(transaction, held))?
            }
            None => false,
        };
        let of_primary =
            || plane.state.query(Access::Glance, |reading| derived::of_primary(&fleet, domain, reading));
        let traits = (*role == Role::Secondary).then(of_primary).transpose()?.flatten();
        json(&Offer { held, descends, traits, ..fleet.offer(domain, generation) })
    })
    .await
}
