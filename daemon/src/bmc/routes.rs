//! The admin routes for BMCs and power.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::openapi::routes;
use rackboot_admin::routes::parse_selector;
use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Backend, Error, edit, views};
use rackboot_contract::api::{
    ActionView, BmcLogin, BmcState, BmcView, Done, Issued, PowerCommand, PowerOrder, Scan,
};
use rackboot_contract::edit::{Edit, Rewrite};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::{Inventory, NodeRef};
use rackboot_contract::selector::{Selector, abridged, fold};
use rackboot_contract::sync::Nonce;
use utoipa_axum::router::OpenApiRouter;

use super::target::{Finder, record_of};
use super::{Work, console, logins, schedule, search, start_job};
use crate::serve::Shared;
use crate::store::hardware::{BMCS, BmcRecord};

type Server = State<Arc<Shared>>;

pub fn router() -> OpenApiRouter<Arc<Shared>> {
    OpenApiRouter::new()
        .routes(routes!(search_bmcs))
        .routes(routes!(log_in))
        .routes(routes!(log_out))
        .routes(routes!(approve_bmcs))
        .routes(routes!(refresh_bmcs))
        .routes(routes!(scan))
        .routes(routes!(power))
        .routes(routes!(show_action))
        .routes(routes!(console::open_console))
}

/// The chosen nodes that have a BMC, by name.
fn with_bmcs<'a>(selector: &str, inventory: &'a Inventory) -> Result<Vec<NodeRef<'a>>, Error> {
    let selector = parse_selector(selector)?;
    let nodes = selector.choose(inventory).map_err(Error::NotFound)?;
    let nodes =
        views::sorted_by_name(nodes.into_iter().filter(|node| node.bmc().is_some() && !node.is_device()));
    if nodes.is_empty() {
        Err(Error::NotFound(format!("no node of {selector} has a BMC")))
    } else {
        Ok(nodes)
    }
}

/// List the BMCs of some nodes.
#[utoipa::path(
    post,
    path = "/v1/bmcs/search",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "By node", body = Vec<BmcView>)),
)]
async fn search_bmcs(State(shared): Server, selector: String) -> Response {
    answer(move || {
        let (intent, finder) = (shared.snapshot()?.intent, Finder::new(&shared)?);
        let nodes = match with_bmcs(&selector, &intent.inventory) {
            Err(Error::NotFound(_)) if selector == "all" => Vec::new(),
            nodes => nodes?,
        };
        json(
            &nodes
                .into_iter()
                .filter_map(|node| Some(finder.view(node, node.bmc()?)))
                .collect::<Result<Vec<_>, _>>()?,
        )
    })
    .await
}

/// Store a login. Where several select a node, the newest counts.
#[utoipa::path(post, path = "/v1/bmcs/login", request_body = BmcLogin, responses((status = 200, description = "It is stored", body = Done)))]
async fn log_in(
    State(shared): Server,
    Extension(who): Extension<Actor>,
    Json(login): Json<BmcLogin>,
) -> Response {
    answer(move || {
        let nodes = abridged(login.nodes.to_string());
        let count = logins::set(&shared, login)?;
        tracing::info!("{} stored a BMC login for {nodes:?}", who.0);
        json(&Done {
            message: format!(
                "stored the login for {nodes}: {count} BMC{} at present",
                if count == 1 { "" } else { "s" }
            ),
        })
    })
    .await
}

/// Remove the login that was stored for this very selector.
#[utoipa::path(
    post,
    path = "/v1/bmcs/logout",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "It is removed", body = Done)),
)]
async fn log_out(State(shared): Server, selector: String) -> Response {
    answer(move || {
        logins::remove(&shared, &parse_selector(&selector)?)?;
        json(&Done { message: format!("removed the login for {}", abridged(selector)) })
    })
    .await
}

fn approve(shared: &Shared, selector: &str, who: &Actor) -> Result<String, Error> {
    let make_edit = |intent: &Intent| {
        let mut rewrite = Rewrite::default();
        for node in with_bmcs(selector, &intent.inventory)? {
            let mut record = node.to_node();
            if record.bmc.as_mut().is_some_and(|bmc| std::mem::take(&mut bmc.unapproved)) {
                rewrite.nodes.push((node.id(), Some(record)));
            }
        }
        Ok(Edit::Rewrite(rewrite))
    };
    let enrolled = edit::perform_with(shared, make_edit, false, who, false)?.changed_nodes;
    let intent = shared.snapshot()?.intent;
    let nodes = with_bmcs(selector, &intent.inventory)?;
    let rekeyed = shared.with_hardware(|file, writes| {
        let mut rekeyed = Vec::new();
        for node in nodes {
            let record = record_of(file, node.id(), node.bmc().and_then(|bmc| bmc.mac()))?;
            if let key @ Some(_) = record.new_key {
                writes.put(
                    BMCS,
                    node.id(),
                    &BmcRecord {
                        key,
                        new_key: None,
                        state: BmcState::Waiting,
                        message: String::new(),
                        ..record
                    },
                );
                rekeyed.push(node);
            }
        }
        Ok(rekeyed)
    })?;
    rekeyed.iter().for_each(|node| schedule::read_after(shared, node.id(), Duration::ZERO));
    let lists = [
        ("BMC", fold(enrolled.iter().map(|name| &**name))),
        ("new key", fold(rekeyed.iter().map(|node| node.name()))),
    ];
    let done: Vec<String> = lists
        .into_iter()
        .filter(|(_, nodes)| !nodes.is_empty())
        .map(|(what, nodes)| format!("approved the {what} of {}", abridged(nodes)))
        .collect();
    done.iter().for_each(|line| tracing::info!("{} {line}", who.0));
    Ok(if done.is_empty() { "none of these waits for approval".into() } else { done.join("; ") })
}

/// Let passwords go to BMCs that were enrolled by themselves, and pin the new keys that BMCs have shown.
#[utoipa::path(
    post,
    path = "/v1/bmcs/approve",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "Which were waiting", body = Done)),
)]
async fn approve_bmcs(State(shared): Server, Extension(who): Extension<Actor>, selector: String) -> Response {
    answer(move || json(&Done { message: approve(&shared, &selector, &who)? })).await
}

/// Read BMCs now, also those that refused their login.
#[utoipa::path(
    post,
    path = "/v1/bmcs/refresh",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "One action, which has begun", body = Issued)),
)]
async fn refresh_bmcs(State(shared): Server, selector: String) -> Response {
    answer(move || {
        let intent = shared.snapshot()?.intent;
        let nodes = with_bmcs(&selector, &intent.inventory)?;
        let job = start_job(&shared, (new_nonce(), Work::Read), (&intent.inventory, &nodes), None, false)?;
        json(&Issued { effect: None, actions: vec![job] })
    })
    .await
}

/// Look for BMCs by SSDP, among the pool's leases, and in a subnet.
#[utoipa::path(post, path = "/v1/discovery/scan", request_body = Scan, responses((status = 200, description = "How many answered", body = Done)))]
async fn scan(State(shared): Server, Json(Scan { subnet }): Json<Scan>) -> Result<Json<Done>, Error> {
    let scanning = shared.bmcs.lane().spawn(search::scan(shared.clone(), subnet));
    let count = scanning.await.map_err(|_| Error::Unavailable("the daemon is stopping".into()))??;
    Ok(Json(Done {
        message: format!("{count} Redfish service{} answered", if count == 1 { "" } else { "s" }),
    }))
}

/// Switch nodes, or read their power state.
#[utoipa::path(
    post,
    path = "/v1/power",
    request_body = PowerOrder,
    responses((status = 200, description = "One action, which has begun", body = Issued)),
)]
async fn power(
    State(shared): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<PowerOrder>,
) -> Response {
    answer(move || {
        let intent = shared.snapshot()?.intent;
        let nodes = order.choose(&intent.inventory).map_err(Error::BadRequest)?;
        let job = start_job(
            &shared,
            (new_nonce(), Work::Power(order.power)),
            (&intent.inventory, &nodes),
            None,
            order.dry_run,
        )?;
        if !order.dry_run && order.power.command != PowerCommand::Status {
            tracing::info!("{}: {}", who.0, job.what);
        }
        json(&Issued { effect: None, actions: vec![job] })
    })
    .await
}

/// Show how far an action has come. The last 32 that ended are kept until the daemon stops.
#[utoipa::path(
    get,
    path = "/v1/actions/{id}",
    params(("id" = Nonce, Path)),
    responses((status = 200, description = "Its outcome is `running` until it ends", body = ActionView)),
)]
async fn show_action(State(shared): Server, Path(id): Path<Nonce>) -> Result<Json<ActionView>, Error> {
    let unknown = || {
        Error::NotFound(format!("there is no action {id}; the daemon may have restarted in the middle of it"))
    };
    shared.jobs.get(id).map(Json).ok_or_else(unknown)
}
