//! Taking in what a controller has seen.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rackboot_admin::http::{answer, json};
use rackboot_admin::secret::digest_of;
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::api::{Hardware, TimelineEntry};
use rackboot_contract::features::TraitReport;
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::NodeId;
use rackboot_contract::sync::{
    Observation, ObservationKey, Outcome, Override, Receipt, Report, Role, Standing, Verdict, code,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::caller::Caller;
use super::{actions, moves};
use crate::fleet::Fleet;
use crate::plane::Plane;
use crate::sql::{Access, Value};
use crate::store::reports::{self, Content};

/// A timeline, hardware and an override for each node that a controller can have.
const MAX_OBSERVATIONS: u64 = 3 * Inventory::MAX_NODES as u64;
/// A report this short costs no more than its connection does, and so waits for no other.
const SHORT_LEN: u64 = 4 * 1024;
/// A sender that takes longer gives up its room and goes on without, so that a slow link holds up no one else.
const ROOM_PATIENCE: Duration = Duration::from_secs(2);

/// The bytes of reports that may be in memory. A whole fleet sends faster than a database stores, so the rest wait
/// unread.
static ROOM: Semaphore = Semaphore::const_new(2 * Report::MAX_LEN);

/// Keep the permit for as long as the body.
async fn read_in_turn(request: Request) -> Result<(Bytes, Option<SemaphorePermit<'static>>), BytesRejection> {
    let mut room = match request.body().size_hint().upper().unwrap_or(u64::MAX) {
        ..=SHORT_LEN => None,
        len => ROOM.acquire_many(len.min(Report::MAX_LEN as u64) as u32).await.ok(),
    };
    let mut reading = std::pin::pin!(Bytes::from_request(request, &()));
    let body = match timeout(ROOM_PATIENCE, &mut reading).await {
        Ok(body) => body,
        Err(_) => {
            room = None;
            reading.await
        }
    };
    Ok((body?, room))
}

/// None if it cannot be used.
fn content_of(key: &ObservationKey, json: &str) -> Option<Content> {
    let summary = match key {
        ObservationKey::Timeline(_) => match serde_json::from_str::<Vec<TimelineEntry>>(json).ok()?.last() {
            Some(last) => Some(Value::json_of(last)),
            None => return Some(None),
        },
        ObservationKey::Hardware(_) => {
            let hardware: Hardware = serde_json::from_str(json).ok()?;
            Some(Value::json_of(&(reports::date_of(&hardware), hardware.summary)))
        }
        ObservationKey::Traits => serde_json::from_str::<TraitReport>(json)
            .ok()
            .map(|_| Some(digest_of(json).to_string().into()))?,
        ObservationKey::Status => serde_json::from_str::<Standing>(json).ok().map(|_| None)?,
        ObservationKey::Action(_) => serde_json::from_str::<Outcome>(json).ok().map(|_| None)?,
        ObservationKey::Override { kind, name, .. } => serde_json::from_str::<Override>(json)
            .ok()
            .filter(|one| one.kind == *kind && one.name == *name)
            .map(|_| None)?,
    };
    Some(Some((json.into(), summary.unwrap_or(Value::Text(None)))))
}

/// Leaves out what cannot be read, and what concerns other domains' nodes.
fn usable(fleet: &Fleet, domain: &str, observations: &[Observation]) -> HashMap<ObservationKey, Content> {
    let own_nodes = std::cell::LazyCell::new(|| {
        let leaving = fleet.registry.moves.iter().filter(|(_, moving)| *moving.from == *domain);
        let leaving = leaving.filter_map(|(id, _)| id.parse().ok());
        fleet.members(domain).iter().map(|node| node.id()).chain(leaving).collect::<HashSet<NodeId>>()
    });
    let read = |observation: &Observation| match (observation.key.parse().ok()?, &observation.value) {
        (key, None) => Some((key, None)),
        (ObservationKey::Timeline(node) | ObservationKey::Hardware(node), _)
            if !own_nodes.contains(&node) =>
        {
            None
        }
        (key, Some(value)) => content_of(&key, value.get()).map(|content| (key, content)),
    };
    observations.iter().filter(|one| one.value_len() <= Observation::MAX_LEN).filter_map(read).collect()
}

fn take_in(plane: &Plane, caller: Caller, report: &Report) -> Result<Receipt, Error> {
    if report.since > report.through || report.through > Report::MAX_CHANGE {
        return Err(Error::BadRequest("since is above through, or through is out of range".into()));
    }
    let (fleet, now) = (plane.state.recent(), unix_ms());
    let (name, controller) = caller.within(&fleet)?;
    // Before the outcome shows, so that whoever waits for it finds the pins.
    actions::follow_up(plane, name, &report.observations)?;
    let mut observations = usable(&fleet, &controller.domain, &report.observations);
    let has_traits = observations.contains_key(&ObservationKey::Traits);
    let clock_ahead_ms = report.sent_unix_ms.checked_signed_diff(now).unwrap_or(i64::MAX);
    let (verdict, receipt) = plane.state.query(Access::Write, |transaction| {
        let mut cursor = reports::take_cursor(transaction, name, now, clock_ahead_ms)?;
        let verdict = cursor.advance(report);
        if let Verdict::Apply { completes_snapshot } = verdict {
            let is_unbounded = |key: &ObservationKey| {
                matches!(key, ObservationKey::Override { .. } | ObservationKey::Action(_))
            };
            if observations.keys().any(is_unbounded)
                && reports::count_of(transaction, name)? > MAX_OBSERVATIONS
            {
                observations.retain(|key, content| content.is_none() || !is_unbounded(key));
            }
            reports::store(transaction, (name, report.incarnation, &cursor), observations)?;
            if completes_snapshot {
                reports::drop_earlier_incarnations(transaction, name, report.incarnation)?;
            }
        }
        Ok((verdict, cursor.receipt()))
    })?;
    if verdict == Verdict::Superseded {
        let message = format!("another copy of controller {name} reports in its place");
        return Err(Error::Coded(StatusCode::CONFLICT, code::SUPERSEDED, message));
    }
    let has_secondary =
        || fleet.registry.active_of(&controller.domain).any(|(_, one)| one.role == Role::Secondary);
    if has_traits && controller.role == Role::Primary && has_secondary() {
        let mut change = plane.state.change()?;
        change.draft.touch(&controller.domain);
        change.commit(&format!("controller {name}"), "reported its nodes' traits, for its secondaries")?;
    }
    if fleet.registry.moves.values().any(|moving| moving.from == controller.domain) {
        moves::end_those_let_go(&plane.state)?;
    }
    Ok(receipt)
}

/// Report the observations that the plane lacks.
#[utoipa::path(
    post,
    path = "/sync/v1/report",
    request_body = Report,
    responses((status = 200, description = "How far the plane has come, with this report or without it", body = Receipt)),
)]
pub async fn report(State(plane): State<Arc<Plane>>, caller: Caller, request: Request) -> Response {
    let (body, room) = match read_in_turn(request).await {
        Ok(read) => read,
        Err(refusal) => return refusal.into_response(),
    };
    answer(move || {
        let _room = room;
        let report = serde_json::from_slice(&body)
            .map_err(|error| Error::BadRequest(format!("not a report: {error}")))?;
        json(&take_in(&plane, caller, &report)?)
    })
    .await
}
