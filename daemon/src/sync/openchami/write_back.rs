//! Telling SMD how nodes boot.

use std::time::{Duration, Instant};

use hashbrown::HashMap;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_netboot::event::{Event, Subject};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::api::Api;
use crate::history::Entry;
use crate::serve::Shared;
use crate::sync::Sync;
use crate::sync::web::Trouble;
use crate::xname::Xname;

/// SMD answers some requests that can never work with status 500.
const MAX_ATTEMPTS: u8 = 3;
/// An older state is not forced on SMD, where someone may have set another since.
const FRESH: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub struct BootState {
    name: &'static str,
    since: Instant,
    attempts: u8,
}

/// The latest unwritten state of each node. None while writing back is off.
pub type BootStates = Option<HashMap<NodeId, BootState>>;

pub(super) fn set_enabled(sync: &Sync, is_enabled: bool) {
    let mut states = sync.boot_states.lock();
    *states = is_enabled.then(|| states.take().unwrap_or_default());
    if !is_enabled {
        sync.contact.lock().write_failures = Default::default();
    }
}

pub fn note_events(sync: &Sync, events: &[(Subject, Entry)]) {
    let mut states = sync.boot_states.lock();
    let Some(states) = states.as_mut() else { return };
    for (subject, entry) in events {
        let (id, name) = match (subject, &entry.event) {
            (Subject::Node(id), Event::Script { .. }) => (id, "On"),
            (Subject::Node(id), Event::Up) => (id, "Ready"),
            _ => continue,
        };
        states.insert(NodeId(*id), BootState { name, since: Instant::now(), attempts: 0 });
        sync.report_due.notify_one();
    }
}

/// The inner error is SMD's refusal of this one write. A conflict means that it is there already, and is left alone.
pub(super) async fn write(
    api: &Api<'_>,
    method: Method,
    path: &str,
    body: Value,
) -> Result<Result<StatusCode, String>, Trouble> {
    let url = api.smd(path);
    let answer = api.send(&url, api.request(method, &url).json(&body)).await?;
    match answer.check() {
        Err(trouble) if answer.status == StatusCode::UNAUTHORIZED => Err(trouble),
        Err(trouble) if answer.status != StatusCode::CONFLICT => Ok(Err(trouble.message)),
        _ => Ok(Ok(answer.status)),
    }
}

pub(super) async fn states(shared: &Shared, api: &Api<'_>) -> Result<(), Trouble> {
    let (sync, intent) = (&shared.sync, shared.tables.load().intent.clone());
    let (Some(view), Some(mut due)) = (sync.view(), sync.boot_states.lock().clone()) else { return Ok(()) };
    let is_in_smd = |node: &NodeRef<'_>| view.other_ids.get(&node.id()) != Some(&None);
    let (mut failure, has_any) = (None, !due.is_empty());
    for node in intent.inventory.nodes().filter(is_in_smd) {
        let Some((state, xname)) = due.remove(&node.id()).zip(node.label("xname").and_then(Xname::parse))
        else {
            continue;
        };
        let body = json!({"State": state.name, "Force": state.since.elapsed() < FRESH});
        let refusal =
            write(api, Method::PATCH, &format!("State/Components/{}/StateData", &*xname), body).await?.err();
        if let Some(states) =
            sync.boot_states.lock().as_mut().filter(|states| states.get(&node.id()) == Some(&state))
        {
            match refusal.is_some() && state.attempts + 1 < MAX_ATTEMPTS {
                true => states.insert(node.id(), BootState { attempts: state.attempts + 1, ..state }),
                false => states.remove(&node.id()),
            };
        }
        failure = refusal.or(failure);
    }
    // What is left is of nodes that SMD does not have.
    sync.boot_states.lock().iter_mut().for_each(|states| states.retain(|id, _| !due.contains_key(id)));
    if has_any {
        sync.contact.lock().write_failures[0] = failure;
    }
    Ok(())
}
