//! Giving controllers things to do once, and seeing what became of them.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Error, edit, unix_ms};
use rackboot_contract::api::{ActionState, ActionView, DeviceOrder, InstallOrder, Issued, PowerOrder};
use rackboot_contract::edit::{Problem, Report};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{abridged, fold};
use rackboot_contract::sync::{Action, Nonce, Outcome};

use super::Server;
use crate::fleet::{Fleet, Order};
use crate::plane::{Plane, State as PlaneState};
use crate::sql::Access;
use crate::store::reports;

const DEFAULT_WAIT_SECONDS: u16 = 30;
pub(super) const MAX_WAIT_SECONDS: u16 = 3600;

/// An action, with its controller and the words for it.
pub(super) struct Wish {
    pub controller: String,
    pub what: String,
    pub action: Action,
}

fn view(id: Nonce, order: &Order, outcome: Option<Outcome>) -> ActionView {
    let state = match order.is_claimed {
        true => ActionState::Claimed,
        false if order.is_waiting(unix_ms()) => ActionState::Waiting,
        false => ActionState::Expired,
    };
    ActionView { id, controller: order.controller.clone(), what: order.what.clone(), state, outcome }
}

pub(super) fn patience_ms(wait_seconds: Option<u16>) -> Result<u64, Error> {
    match wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS) {
        seconds @ 1..=MAX_WAIT_SECONDS => Ok(1000 * u64::from(seconds)),
        _ => Err(Error::BadRequest(format!("an action can wait for 1 to {MAX_WAIT_SECONDS} seconds"))),
    }
}

pub(super) fn issue(
    state: &PlaneState,
    wishes: Vec<Wish>,
    patience_ms: u64,
    who: &Actor,
    dry_run: bool,
) -> Result<Vec<ActionView>, Error> {
    let (mut change, now, mut views) = (state.change()?, unix_ms(), Vec::new());

    for Wish { controller, what, action } in wishes {
        let (id, commit) = (new_nonce(), change.draft.commit.number);
        let order = Order::new(controller, action, what, commit, now + patience_ms);
        views.push(view(id, &order, None));
        change.draft.order(id, order);
    }
    if !dry_run {
        let orders: Vec<_> =
            views.iter().map(|one| format!("told {} to {}", one.controller, one.what)).collect();
        change.commit(&who.0, &format!("{:.2000}", orders.join("; ")))?;
    }
    Ok(views)
}

/// Show what became of an action.
#[utoipa::path(
    get,
    path = "/v1/actions/{id}",
    params(("id" = Nonce, Path)),
    responses((status = 200, description = "A claimed action without an outcome may or may not have run", body = ActionView)),
)]
pub async fn show_action(State(plane): Server, Path(id): Path<Nonce>) -> Response {
    answer(move || {
        let fleet = plane.state.fresh()?;
        let order = fleet.registry.orders.get(&id.to_string());
        let order = order.ok_or_else(|| Error::NotFound(format!("there is no action {id}")))?;
        let outcome =
            plane.state.query(Access::Glance, |reading| reports::outcome(reading, &order.controller, id))?;
        json(&view(id, order, outcome))
    })
    .await
}

fn by_primary<'a>(
    fleet: &'a Fleet,
    nodes: Result<Vec<NodeRef<'a>>, String>,
) -> Result<BTreeMap<&'a String, Vec<NodeRef<'a>>>, Error> {
    let (mut groups, mut problems) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for node in nodes.map_err(|cause| Error::Refused(vec![Problem::general(cause)]))? {
        match fleet.registry.home_of(node, &fleet.intent).and_then(|domain| fleet.registry.primary_of(domain))
        {
            Some(primary) => groups.entry(primary).or_default().push(node),
            None => problems.push(Problem::of_node(node.to_name(), "no primary controller serves it")),
        }
    }
    if problems.is_empty() { Ok(groups) } else { Err(Error::Refused(problems)) }
}

fn order_installs(plane: &Plane, order: &InstallOrder, who: &Actor) -> Result<Issued, Error> {
    let (fleet, patience_ms) = (plane.state.fresh()?, patience_ms(order.wait_seconds)?);
    let intent = plane.state.informed(&fleet)?;
    let groups = by_primary(&fleet, order.nodes.choose(&intent.inventory))?;
    let (report, _, armings) = edit::prepare_install(plane, order)?;
    let armings: BTreeMap<NodeId, _> = armings.into_iter().map(|arming| (arming.id, arming)).collect();
    let wishes = groups.into_iter().map(|(controller, nodes)| {
        let (names, ids) =
            (abridged(fold(nodes.iter().map(|node| node.name()))), nodes.iter().map(|node| node.id()));
        let (what, action) = match order.cancel {
            true => {
                (format!("cancel the install of {names}"), Action::CancelInstalls { nodes: ids.collect() })
            }
            false => (
                format!("arm an install of {names}"),
                Action::Install { armings: ids.filter_map(|id| armings.get(&id).cloned()).collect() },
            ),
        };
        Wish { controller: controller.clone(), what, action }
    });
    Ok(Issued {
        effect: Some(Report { notes: report.notes, ..Report::default() }),
        actions: issue(&plane.state, wishes.collect(), patience_ms, who, order.dry_run)?,
    })
}

/// Have primaries arm one boot of an installer, or cancel that.
#[utoipa::path(
    post,
    path = "/v1/installs",
    request_body = InstallOrder,
    responses((status = 200, description = "An action for each controller", body = Issued)),
)]
pub async fn install(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<InstallOrder>,
) -> Response {
    answer(move || json(&order_installs(&plane, &order, &who)?)).await
}

/// Have primaries switch nodes, or read their power state.
#[utoipa::path(
    post,
    path = "/v1/power",
    request_body = PowerOrder,
    responses((status = 200, description = "An action for each controller", body = Issued)),
)]
pub async fn power(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<PowerOrder>,
) -> Response {
    answer(move || {
        let (fleet, patience_ms) = (plane.state.fresh()?, patience_ms(order.wait_seconds)?);
        let intent = plane.state.informed(&fleet)?;
        let wishes =
            by_primary(&fleet, order.choose(&intent.inventory))?.into_iter().map(|(controller, nodes)| {
                Wish {
                    controller: controller.clone(),
                    what: order.power.describe(&abridged(fold(nodes.iter().map(|node| node.name())))),
                    action: Action::Power {
                        nodes: nodes.iter().map(|node| node.id()).collect(),
                        power: order.power,
                    },
                }
            });
        json(&Issued {
            effect: None,
            actions: issue(&plane.state, wishes.collect(), patience_ms, &who, order.dry_run)?,
        })
    })
    .await
}

/// Have primaries put devices into maintenance, enable them or forget them.
#[utoipa::path(
    post,
    path = "/v1/devices",
    request_body = DeviceOrder,
    responses((status = 200, description = "An action for each controller", body = Issued)),
)]
pub async fn command_devices(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<DeviceOrder>,
) -> Response {
    answer(move || {
        let (fleet, patience_ms) = (plane.state.fresh()?, patience_ms(order.wait_seconds)?);
        let (intent, DeviceOrder { nodes, device, command, .. }) = (plane.state.informed(&fleet)?, order);
        let wishes =
            by_primary(&fleet, nodes.choose(&intent.inventory))?.into_iter().map(|(controller, nodes)| {
                Wish {
                    controller: controller.clone(),
                    what: format!(
                        "{command} device {device:.100} of {}",
                        abridged(fold(nodes.iter().map(|node| node.name())))
                    ),
                    action: Action::Device {
                        nodes: nodes.iter().map(|node| node.id()).collect(),
                        device: format!("{device:.200}"),
                        command,
                    },
                }
            });
        json(&Issued {
            effect: None,
            actions: issue(&plane.state, wishes.collect(), patience_ms, &who, false)?,
        })
    })
    .await
}
