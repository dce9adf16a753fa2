//! The overrides that controllers have reported: accepting them here, or dropping them there.

use std::collections::HashMap;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Actor, Error, edit};
use rackboot_contract::api::{ActionView, Issued, OverrideChoice, OverrideView};
use rackboot_contract::edit::{Changes, Edit, Problem, Report, Rewrite};
use rackboot_contract::intent::Intent;
use rackboot_contract::layers;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{abridged, fold, natural_order};
use rackboot_contract::sync::{Action, Kind, Override};

use super::Server;
use super::actions::{self, MAX_WAIT_SECONDS, Wish};
use super::controllers::check_active;
use crate::fleet::Fleet;
use crate::plane::State as PlaneState;
use crate::sql::Access;
use crate::store::reports;

/// Those of controllers that are not revoked, by controller and name.
pub(super) fn reported(state: &PlaneState, fleet: &Fleet) -> Result<Vec<(String, Override)>, Error> {
    let mut all = state.query(Access::Glance, reports::overrides)?;
    all.retain(|(name, _)| fleet.registry.controllers.get(name).is_some_and(|one| one.is_active()));
    all.sort_by(|(a, x), (b, y)| {
        natural_order(a, b).then(y.kind.cmp(&x.kind)).then_with(|| natural_order(&x.name, &y.name))
    });
    Ok(all)
}

fn chosen(
    state: &PlaneState,
    fleet: &Fleet,
    choice: &OverrideChoice,
) -> Result<Vec<(String, Override)>, Error> {
    choice.controller.iter().try_for_each(|name| check_active(&fleet.registry, name))?;
    let (mut all, intent) = (reported(state, fleet)?, state.informed(fleet)?);
    all.retain(|(name, one)| {
        choice.controller.as_ref().is_none_or(|chosen| chosen == name) && layers::choose(choice, one, &intent)
    });
    if all.is_empty() { Err(Error::NotFound(layers::NONE_CHOSEN.into())) } else { Ok(all) }
}

/// List the overrides that controllers have reported.
#[utoipa::path(
    get,
    path = "/v1/overrides",
    responses((status = 200, description = "By controller and name", body = Vec<OverrideView>)),
)]
pub async fn list_overrides(State(plane): Server) -> Response {
    answer(move || {
        let all = reported(&plane.state, &*plane.state.fresh()?)?.into_iter();
        json(&all.map(|(name, of)| OverrideView { controller: Some(name), of }).collect::<Vec<_>>())
    })
    .await
}

/// One for each object. A controller's word counts only for nodes of its own domain, or of none.
fn acceptable<'a>(
    fleet: &Fleet,
    intent: &Intent,
    all: &'a [(String, Override)],
) -> Result<Vec<&'a Override>, Vec<Problem>> {
    let domains: HashMap<NodeId, _> = intent
        .inventory
        .nodes()
        .filter_map(|node| Some((node.id(), &intent.domain_of(node)?.name)))
        .collect();
    let (mut first_of, mut distinct, mut problems) = (HashMap::new(), Vec::new(), Vec::new());
    for (controller, one) in all {
        let mut refuse =
            |cause: String| problems.push(Problem::general(format!("{} {}: {cause}", one.kind, one.name)));
        let own_domain = fleet.registry.controllers.get(controller).map(|controller| &controller.domain);
        if let Some(domain) =
            one.id.and_then(|id| domains.get(&id)).filter(|domain| Some(**domain) != own_domain)
        {
            refuse(format!("it is in domain {domain}, and the override is on {controller}; drop it instead"));
        }
        match first_of.insert(one.id.ok_or((one.kind, &one.name)), (controller, one)) {
            None => distinct.push(one),
            Some((_, other)) if other == one => {}
            Some((other, _)) => {
                refuse(format!("{other} and {controller} differ; choose one with --controller"))
            }
        }
    }
    if problems.is_empty() { Ok(distinct) } else { Err(problems) }
}

/// A node that the plane lacks must land in the domain of the controller that serves it, or two would, or none.
fn staying_home(
    fleet: &Fleet,
    intent: &Intent,
    all: &[(String, Override)],
    rewrite: Rewrite,
) -> Result<Rewrite, Vec<Problem>> {
    let new = rewrite
        .nodes
        .iter()
        .filter_map(|(id, node)| Some((*id, node.clone().filter(|node| node.check().is_ok())?)));
    let (next, _) = Changes { nodes: new.collect(), ..Changes::default() }.applied_to(intent);
    let strays = all.iter().filter(|(_, one)| one.kind == Kind::Node && one.object.is_some()).filter_map(
        |(name, one)| {
            let (node, own) =
                (next.inventory.node(&one.name)?, &fleet.registry.controllers.get(name)?.domain);
            let message =
                format!("domain {own} would not select it; change it on {name}, or the domain, first");
            next.domain_of(node)
                .is_none_or(|domain| domain.name != *own)
                .then(|| Problem::of_node(one.name.clone(), message))
        },
    );
    let problems: Vec<Problem> = strays.collect();
    if problems.is_empty() { Ok(rewrite) } else { Err(problems) }
}

/// Make overrides the plane's own intent.
#[utoipa::path(
    post,
    path = "/v1/overrides/accept",
    request_body = OverrideChoice,
    responses((status = 200, description = "What the edit did", body = Report)),
)]
pub async fn accept_overrides(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(choice): Json<OverrideChoice>,
) -> Response {
    answer(move || {
        let fleet = plane.state.fresh()?;
        let all = chosen(&plane.state, &fleet, &choice)?;
        let make_edit = |intent: &Intent| {
            let rewrite = acceptable(&fleet, intent, &all).and_then(|overrides| {
                layers::accept(intent, &overrides, &choice.fields, NodeId(fastrand::u64(..)))
            });
            rewrite
                .and_then(|rewrite| staying_home(&fleet, intent, &all, rewrite))
                .map(Edit::Rewrite)
                .map_err(Error::Refused)
        };
        let report = edit::perform_with(&*plane, make_edit, false, &who, choice.dry_run)?;
        // The old controller of a node that moves by this never sees the plane agree, and would keep it as an orphan.
        let after = plane.state.recent();
        let moves_now = |id: NodeId| {
            [&fleet, &after].map(|fleet| fleet.registry.moves.contains_key(&id.to_string())) == [false, true]
        };
        let moved: Vec<_> = all.into_iter().filter(|(_, one)| one.id.is_some_and(moves_now)).collect();
        if !moved.is_empty() && choice.fields.is_empty() {
            order_drops(
                &plane.state,
                &moved,
                &OverrideChoice { wait_seconds: Some(MAX_WAIT_SECONDS), ..choice },
                &who,
            )?;
        }
        json(&report)
    })
    .await
}

fn order_drops(
    state: &PlaneState,
    all: &[(String, Override)],
    choice: &OverrideChoice,
    who: &Actor,
) -> Result<Vec<ActionView>, Error> {
    let wishes = all.chunk_by(|a, b| a.0 == b.0).filter_map(|same| {
        let overrides = layers::droppable(same.iter().map(|(_, one)| one), choice).ok()?;
        let what =
            format!("drop the overrides of {}", abridged(fold(overrides.iter().map(|one| &*one.name))));
        Some(Wish { controller: same[0].0.clone(), what, action: Action::DropOverrides { overrides } })
    });
    match (wishes.collect::<Vec<_>>(), actions::patience_ms(choice.wait_seconds)?) {
        (wishes, _) if wishes.is_empty() => Err(Error::Conflict(layers::ONLY_ADDED.into())),
        (wishes, patience_ms) => actions::issue(state, wishes, patience_ms, who, choice.dry_run),
    }
}

/// Have controllers drop overrides.
#[utoipa::path(
    post,
    path = "/v1/overrides/drop",
    request_body = OverrideChoice,
    responses((status = 200, description = "An action for each controller", body = Issued)),
)]
pub async fn drop_overrides(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Json(choice): Json<OverrideChoice>,
) -> Response {
    answer(move || {
        let all = chosen(&plane.state, &*plane.state.fresh()?, &choice)?;
        json(&Issued { effect: None, actions: order_drops(&plane.state, &all, &choice, &who)? })
    })
    .await
}
