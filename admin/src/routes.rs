//! The admin routes that a controller and a plane both have. Every handler does its work on a blocking thread.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use rackboot_contract::api::{Artifact, Comparison, Hardware, NodeView, ProfileView, Rendering, Timeline};
use rackboot_contract::edit::{Edit, Objects, Report};
use rackboot_contract::hardware::Comparer;
use rackboot_contract::inventory::{Inventory, NodeRef, PortRef};
use rackboot_contract::model::{Digest, Invalid, ProfileHistory};
use rackboot_contract::selector::Selector;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

use crate::http::{BodyReader, answer, answer_in_parts, json};
use crate::openapi::routes;
use crate::{Actor, Backend, Error, Machine, Snapshot, conditions, edit, views};

/// Room for the largest inventory, with many labels.
pub const MAX_EDIT_LEN: usize = 128 << 20;

/// Of a listing. Each part takes a pass over the timelines.
const NODES_PER_PART: usize = 10_000;

pub(crate) type Server = State<Arc<dyn Backend>>;

pub fn router() -> OpenApiRouter<Arc<dyn Backend>> {
    OpenApiRouter::new()
        .routes(routes!(search_nodes))
        .routes(routes!(list_profiles))
        .routes(routes!(export))
        .routes(routes!(timeline))
        .routes(routes!(render))
        .routes(routes!(show_hardware))
        .routes(routes!(compare_hardware))
        .routes(routes!(submit_edit))
        .routes(routes!(upload))
        .routes(routes!(artifact))
        .merge(crate::groups::router())
        .merge(crate::allocations::router())
        .routes(routes!(conditions::list_conditions))
}

/// Serializes nodes one at a time, so that a long listing never holds them all unpacked.
struct Each<'a, F>(&'a [NodeRef<'a>], F);

impl<'a, T: Serialize, F: Fn(NodeRef<'a>) -> T> Serialize for Each<'a, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|&node| self.1(node)))
    }
}

pub fn parse_selector(text: &str) -> Result<Selector, Error> {
    text.parse().map_err(|error: Invalid| Error::BadRequest(error.to_string()))
}

/// List nodes.
///
/// The selector is the body, since a list of names can be longer than any URL.
#[utoipa::path(
    post,
    path = "/v1/nodes/search",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "By name", body = Vec<NodeView>)),
)]
async fn search_nodes(State(backend): Server, selector: String) -> Response {
    answer_in_parts(move || {
        let (snapshot, selector) = (backend.snapshot()?, parse_selector(&selector)?);
        let inventory = &snapshot.intent.inventory;
        if let Some(group) = inventory.definitions.unknown_group(&selector) {
            return Err(Error::NotFound(format!("there is no group {group}")));
        }
        let positions: Vec<usize> =
            views::sorted_by_name(selector.select(inventory)).iter().map(|node| node.position()).collect();
        if positions.is_empty() && !selector.unknown_names(inventory).is_empty() {
            return Err(Error::NotFound(format!("no node matches {selector}")));
        }
        let count = positions.len().div_ceil(NODES_PER_PART).max(1);
        Ok(Box::new((0..count).map(move |part| {
            let positions = positions.iter().skip(part * NODES_PER_PART).take(NODES_PER_PART);
            let nodes: Vec<_> = positions.map(|&position| snapshot.intent.inventory.at(position)).collect();
            let mut array = json(&Each(&nodes, backend.viewer(&snapshot, &nodes)?))?;
            // Each part is written as an array of its own, and together they must make one.
            array[0] = if part == 0 { b'[' } else { b',' };
            array.truncate(array.len() - usize::from(part + 1 < count));
            Ok(array)
        })))
    })
    .await
}

/// List profiles, with their revisions.
#[utoipa::path(
    get,
    path = "/v1/profiles",
    responses((status = 200, description = "By name", body = Vec<ProfileView>)),
)]
async fn list_profiles(State(backend): Server) -> Response {
    answer(move || json(&views::profiles(&backend.snapshot()?.intent))).await
}

/// Export all objects, in the form that an edit applies.
#[utoipa::path(get, path = "/v1/objects", responses((status = 200, description = "By name", body = Objects)))]
async fn export(State(backend): Server) -> Response {
    #[derive(Serialize)]
    struct Streamed<D, P, N> {
        #[serde(skip_serializing_if = "Option::is_none")]
        domains: Option<D>,
        profiles: P,
        nodes: N,
        #[serde(flatten)]
        definitions: serde_json::Map<String, Value>,
    }
    answer(move || {
        let intent = backend.snapshot()?.intent;
        let profiles: Vec<_> =
            intent.profiles.values().filter_map(ProfileHistory::live).map(|live| &live.profile).collect();
        let mut definitions =
            serde_json::json!(Objects::defining(intent.inventory.definitions.iter().cloned()))
                .as_object()
                .cloned()
                .unwrap_or_default();
        definitions.retain(|_, list| *list != Value::Array(Vec::new()));
        json(&Streamed {
            definitions,
            domains: Some(intent.domains.all()).filter(|domains| !domains.is_empty()),
            profiles,
            nodes: Each(&views::sorted_by_name(intent.inventory.nodes()), NodeRef::to_node),
        })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// A node's name, or any MAC or IP address.
    of: String,
}

/// A name, with or without the domain, or any MAC or IP address.
fn machine_called<'a>(text: &str, inventory: &'a Inventory, domain: &str) -> Option<Machine<'a>> {
    let node = |port: PortRef<'a>| Machine::Node(port.node());
    let lowered = text.trim().to_ascii_lowercase();
    let name = lowered.strip_suffix(domain).and_then(|name| name.strip_suffix('.')).unwrap_or(&lowered);
    let by_mac = || name.parse().ok().map(|mac| inventory.by_mac(mac).map_or(Machine::Mac(mac), node));
    let by_address = || {
        name.parse()
            .ok()
            .map(|address: IpAddr| inventory.by_ip(address).map_or(Machine::Address(address), node))
    };
    inventory.by_name(name.as_bytes()).map(node).or_else(by_address).or_else(by_mac)
}

pub(crate) fn node_called<'a>(text: &str, snapshot: &'a Snapshot) -> Result<NodeRef<'a>, Error> {
    match machine_called(text, &snapshot.intent.inventory, &snapshot.addressing.domain) {
        Some(Machine::Node(node)) => Ok(node),
        _ => Err(Error::NotFound(format!("there is no node {text:?}"))),
    }
}

/// Show all that is known of a node's hardware.
#[utoipa::path(
    get,
    path = "/v1/hardware",
    params(Whose),
    responses((status = 200, description = "It has no `sources` if nothing is known", body = Hardware)),
)]
async fn show_hardware(State(backend): Server, Query(Whose { of }): Query<Whose>) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        json(&backend.hardware(&snapshot, node_called(&of, &snapshot)?.id())?.unwrap_or_default())
    })
    .await
}

/// Group nodes by their hardware.
#[utoipa::path(
    post,
    path = "/v1/hardware/compare",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "With the odd ones out", body = Comparison)),
)]
async fn compare_hardware(State(backend): Server, selector: String) -> Response {
    answer(move || {
        let (snapshot, mut comparer) = (backend.snapshot()?, Comparer::default());
        let mut nodes =
            parse_selector(&selector)?.choose(&snapshot.intent.inventory).map_err(Error::NotFound)?;
        nodes.retain(|node| !node.is_device());
        backend.summaries(&snapshot, &nodes, &mut |position, summary| {
            comparer.add(nodes[position].name(), summary)
        })?;
        json(&comparer.finish())
    })
    .await
}

/// Show a machine, and what it has asked for.
#[utoipa::path(
    get,
    path = "/v1/timeline",
    params(Whose),
    responses((status = 200, description = "The node, if it is one, and its events", body = Timeline)),
)]
async fn timeline(State(backend): Server, Query(Whose { of }): Query<Whose>) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        let machine = machine_called(&of, &snapshot.intent.inventory, &snapshot.addressing.domain)
            .ok_or_else(|| {
                Error::NotFound(format!("{of:?} is not a node's name, a MAC address or an IP address"))
            })?;
        let node = match machine {
            Machine::Node(node) => Some(backend.viewer(&snapshot, &[node])?(node)),
            _ => None,
        };
        json(&Timeline { node, events: backend.timeline(machine)? })
    })
    .await
}

/// Show what a node's next boot gets.
#[utoipa::path(
    get,
    path = "/v1/render",
    params(views::Wanted),
    responses((status = 200, description = "As the node would get it", body = Rendering)),
)]
async fn render(State(backend): Server, Query(wanted): Query<views::Wanted>) -> Response {
    answer(move || {
        let snapshot = backend.snapshot()?;
        let node = node_called(&wanted.of, &snapshot)?;
        match backend.render(&snapshot, node, &wanted)? {
            Rendering { profile: None, content: None, .. } if wanted.document.is_some() => {
                let (name, document) = (node.name(), wanted.document.unwrap_or_default());
                Err(Error::NotFound(format!(
                    "{name} boots its own disk, and so has no document {document:?}"
                )))
            }
            Rendering { content: None, documents, .. } if wanted.document.is_some() => {
                Err(wanted.missing(&documents))
            }
            rendering => json(&rendering),
        }
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EditOptions {
    /// Check the edit and report its effect, but change nothing.
    #[serde(default)]
    dry_run: bool,
}

/// Make an edit, all or nothing.
#[utoipa::path(
    post,
    path = "/v1/edits",
    params(EditOptions),
    request_body = Edit,
    responses((status = 200, description = "What it did. A refusal has status 422 and `problems`", body = Report)),
)]
async fn submit_edit(
    State(backend): Server,
    Extension(who): Extension<Actor>,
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
        json(&edit::perform(&*backend, edit, &who, options.dry_run)?)
    })
    .await
}

/// Store a file, for an edit to name.
#[utoipa::path(
    post,
    path = "/v1/artifacts",
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "Its sum and size", body = Artifact)),
)]
async fn upload(State(backend): Server, body: Body) -> Response {
    let announced = body.size_hint().lower();
    answer(move || {
        let stored = backend.add_artifact(announced, &mut BodyReader::new(body));
        json(&stored.map_err(|error| Error::Storage(format!("the server cannot store it: {error}")))?)
    })
    .await
}

/// Ask whether the server has a file.
#[utoipa::path(
    get,
    path = "/v1/artifacts/{sha256}",
    params(("sha256" = Digest, Path)),
    responses((status = 200, description = "It has an intact copy", body = Artifact)),
)]
async fn artifact(State(backend): Server, Path(sha256): Path<Digest>) -> Response {
    answer(move || {
        let size =
            backend.artifact_size(sha256).map_err(|fault| Error::NotFound(format!("{sha256} {fault}")))?;
        json(&Artifact { sha256, size })
    })
    .await
}
