//! The admin API. Every handler does its work on a blocking thread.

use std::io::{self, Read};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http_body_util::BodyExt;
use rackboot_contract::api::{Artifact, Timeline};
use rackboot_contract::edit::Edit;
use rackboot_contract::inventory::{Inventory, NodeRef, PortRef};
use rackboot_contract::model::{Invalid, NodeId, ProfileHistory};
use rackboot_contract::selector::Selector;
use serde::{Deserialize, Serialize, Serializer};
use tokio::runtime::Handle;

use crate::views::{self, Viewer};
use crate::{Backend, Error, Machine, edit};

/// Room for the largest inventory, with many labels.
pub const MAX_EDIT_LEN: usize = 128 << 20;

pub fn router<B: Backend>() -> Router<Arc<B>> {
    Router::new()
        .route("/v1/nodes/search", post(list_nodes))
        .route("/v1/profiles", get(list_profiles))
        .route("/v1/objects", get(export))
        .route("/v1/timeline", get(timeline))
        .route("/v1/edits", post(submit_edit))
        .route("/v1/artifacts", post(upload))
        .route("/v1/artifacts/{sha256}", get(artifact))
}

/// Runs `work` off the runtime's thread, and answers with the JSON that it returns.
pub async fn answer(work: impl FnOnce() -> Result<Vec<u8>, Error> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await.expect("a panic ends the process") {
        Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
        Err(error) => error.into_response(),
    }
}

pub fn json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(value).expect("our types have only text keys"))
}

/// Serializes nodes one at a time, so that a long listing never holds them all unpacked.
struct Each<'a, F>(&'a [NodeRef<'a>], F);

impl<'a, T: Serialize, F: Fn(NodeRef<'a>) -> T> Serialize for Each<'a, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|&node| self.1(node)))
    }
}

fn parsed<T: std::str::FromStr<Err = Invalid>>(text: &str) -> Result<T, Error> {
    text.parse().map_err(|error: Invalid| Error::BadRequest(error.to_string()))
}

/// The selector is the body, since a list of names can be longer than any URL.
async fn list_nodes<B: Backend>(State(backend): State<Arc<B>>, selector: String) -> Response {
    answer(move || {
        let (snapshot, selector) = (backend.snapshot()?, parsed::<Selector>(&selector)?);
        let inventory = &snapshot.intent.inventory;
        let nodes = views::sorted_by_name(selector.select(inventory));
        if nodes.is_empty() && !selector.unknown_names(inventory).is_empty() {
            return Err(Error::NotFound(format!("no node matches {selector}")));
        }
        let last_events = backend.last_events(&nodes.iter().map(|node| node.id()).collect::<Vec<NodeId>>());
        let viewer = Viewer::new(&*backend, &snapshot);
        json(&Each(&nodes, |node: NodeRef<'_>| viewer.node(node, last_events.get(&node.id()).cloned())))
    })
    .await
}

async fn list_profiles<B: Backend>(State(backend): State<Arc<B>>) -> Response {
    answer(move || json(&views::profiles(&backend.snapshot()?.intent))).await
}

async fn export<B: Backend>(State(backend): State<Arc<B>>) -> Response {
    #[derive(Serialize)]
    struct Objects<P, N> {
        profiles: P,
        nodes: N,
    }
    answer(move || {
        let intent = backend.snapshot()?.intent;
        let profiles: Vec<_> =
            intent.profiles.values().filter_map(ProfileHistory::live).map(|live| &live.profile).collect();
        json(&Objects {
            profiles,
            nodes: Each(&views::sorted_by_name(intent.inventory.nodes()), NodeRef::to_node),
        })
    })
    .await
}

#[derive(Deserialize)]
struct Whose {
    of: String,
}

/// A name, with or without the domain, or any MAC or IP address.
fn machine_called<'a>(text: &str, inventory: &'a Inventory, domain: &str) -> Option<Machine<'a>> {
    let node = |port: PortRef<'a>| Machine::Node(port.node());
    let lowered = text.trim().to_ascii_lowercase();
    let name = lowered.strip_suffix(domain).and_then(|name| name.strip_suffix('.')).unwrap_or(&lowered);
    let by_mac = || name.parse().ok().map(|mac| inventory.by_mac(mac).map_or(Machine::Mac(mac), node));
    let by_address =
        || name.parse().ok().map(|address| inventory.by_ip(address).map_or(Machine::Address(address), node));
    inventory.by_name(name.as_bytes()).map(node).or_else(by_address).or_else(by_mac)
}

async fn timeline<B: Backend>(State(backend): State<Arc<B>>, Query(Whose { of }): Query<Whose>) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        let machine = machine_called(&of, &snapshot.intent.inventory, &snapshot.addressing.domain)
            .ok_or_else(|| {
                Error::NotFound(format!("{of:?} is not a node's name, a MAC address or an IP address"))
            })?;
        let node = match machine {
            Machine::Node(node) => {
                let last_event = backend.last_events(&[node.id()]).into_values().next();
                Some(Viewer::new(&*backend, &snapshot).node(node, last_event))
            }
            _ => None,
        };
        json(&Timeline { node, events: backend.timeline(machine) })
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditOptions {
    #[serde(default)]
    dry_run: bool,
}

async fn submit_edit<B: Backend>(
    State(backend): State<Arc<B>>,
    Query(options): Query<EditOptions>,
    body: Body,
) -> Response {
    let too_large =
        || Error::TooLarge(format!("an edit can be at most {} MiB", MAX_EDIT_LEN >> 20)).into_response();
    if body.size_hint().lower() > MAX_EDIT_LEN as u64 {
        return too_large();
    }
    let Ok(bytes) = axum::body::to_bytes(body, MAX_EDIT_LEN).await else { return too_large() };
    answer(move || {
        let edit: Edit = serde_json::from_slice(&bytes)
            .map_err(|error| Error::BadRequest(format!("not an edit: {error}")))?;
        drop(bytes);
        json(&edit::perform(&*backend, edit, options.dry_run)?)
    })
    .await
}

/// Reads a request's body from a blocking thread.
struct BodyReader {
    body: Body,
    rest: Bytes,
    runtime: Handle,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let Some(frame) = self.runtime.block_on(self.body.frame()) else { return Ok(0) };
            self.rest = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&self.rest.split_to(self.rest.len().min(buffer.len()))[..]).read(buffer)
    }
}

async fn upload<B: Backend>(State(backend): State<Arc<B>>, body: Body) -> Response {
    let (announced, runtime) = (body.size_hint().lower(), Handle::current());
    answer(move || {
        let artifacts = backend.artifacts();
        let stored = artifacts
            .check_room_for(announced)
            .and_then(|()| artifacts.add(BodyReader { body, rest: Bytes::new(), runtime }));
        json(&stored.map_err(|error| Error::Storage(format!("the server cannot store it: {error}")))?)
    })
    .await
}

async fn artifact<B: Backend>(State(backend): State<Arc<B>>, Path(sha256): Path<String>) -> Response {
    answer(move || {
        let sha256 = parsed(&sha256)?;
        let opened = backend
            .artifacts()
            .verify(sha256)
            .map_err(|fault| Error::NotFound(format!("{sha256} {fault}")))?;
        json(&Artifact { sha256, size: opened.size })
    })
    .await
}
