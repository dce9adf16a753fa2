//! What is done with domains, apart from editing them.

use axum::extract::{Path, State};
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::routes::parse_selector;
use rackboot_admin::secret::{digest_of, new_secret};
use rackboot_admin::{Actor, Error, unix_ms};
use rackboot_contract::api::{DomainApproval, DomainView, Done, NewJoinToken, Token};
use rackboot_contract::model::Name;
use rackboot_contract::selector::Selector;
use rackboot_contract::sync::{Approval, Generation, JoinToken};

use super::{Server, views};
use crate::fleet::{Controller, Invitation, Registry};
use crate::plane::{Change, unavailable};
use crate::store::reports;
use crate::sync::moves;

fn generation_of(registry: &Registry, domain: &str) -> Result<Generation, Error> {
    registry
        .generations
        .get(domain)
        .copied()
        .ok_or_else(|| Error::NotFound(format!("there is no domain {domain}")))
}

/// Commits, and answers with the words that the audit trail gets.
pub(super) fn conclude(change: Change<'_>, who: &Actor, message: String) -> Result<Vec<u8>, Error> {
    change.commit(&who.0, &message)?;
    json(&Done { message })
}

/// List domains, with their controllers.
#[utoipa::path(get, path = "/v1/domains", responses((status = 200, description = "By name", body = Vec<DomainView>)))]
pub async fn list_domains(State(plane): Server) -> Response {
    answer(move || json(&views::domains(&plane.state, &*plane.state.fresh()?)?)).await
}

/// Make a join token.
#[utoipa::path(
    post,
    path = "/v1/domains/{name}/tokens",
    params(("name" = Name, Path)),
    request_body = NewJoinToken,
    responses((status = 200, description = "It is good for one join", body = Token)),
)]
pub async fn invite(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Path(domain): Path<Name>,
    Json(NewJoinToken { role, days }): Json<NewJoinToken>,
) -> Response {
    answer(move || {
        if !(1..=3650).contains(&days) {
            return Err(Error::BadRequest("a token can be good for 1 to 3650 days".into()));
        }
        let (mut change, now, secret) = (plane.state.change()?, unix_ms(), new_secret());
        generation_of(&change.draft, &domain)?;
        let what = format!("made a join token for a {role} of domain {domain}");
        change.draft.remove_where(|old: &Invitation| old.expires_unix_ms <= now);
        let invitation =
            Invitation { domain: domain.clone(), role, expires_unix_ms: now + u64::from(days) * 86_400_000 };
        change.draft.put(&digest_of(&secret).to_string(), invitation);
        change.commit(&who.0, &what)?;
        json(&Token {
            token: JoinToken { urls: plane.urls.clone(), pin: plane.pin, secret, domain: Some(domain) }
                .to_string(),
        })
    })
    .await
}

/// Let a domain's controllers go from the generation that each has reported to the present one.
#[utoipa::path(
    post,
    path = "/v1/domains/{name}/approve",
    params(("name" = Name, Path)),
    request_body = DomainApproval,
    responses((status = 200, description = "What was approved", body = Done)),
)]
pub async fn approve(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    Path(domain): Path<Name>,
    Json(DomainApproval { generation }): Json<DomainApproval>,
) -> Response {
    answer(move || {
        let mut change = plane.state.change()?;
        let (fleet, to) = (change.fleet.clone(), generation_of(&change.draft, &domain)?);
        if generation.is_some_and(|number| number != to.number) {
            return Err(Error::Conflict(format!("domain {domain} is at generation {}", to.number)));
        }
        let names: Vec<&str> = fleet.registry.active_of(&domain).map(|(name, _)| name.as_str()).collect();
        let contacts = reports::contacts(&mut change.transaction, Some(&names)).map_err(unavailable)?;
        let mut approved = Vec::new();
        for name in names {
            let standing = contacts.get(name).and_then(|contact| contact.standing.clone()).unwrap_or_default();
            match standing.held.filter(|hold| hold.generation == to) {
                Some(hold) => approved.push(format!("{name}, where {}", hold.message)),
                None if generation.is_some() && standing.accepted != Some(to) => approved.push(name.into()),
                None => continue,
            }
            let approval = Some(Approval { from: standing.accepted, to });
            change.draft.update(name, |controller: &mut Controller| controller.approval = approval);
        }
        if approved.is_empty() {
            let number = to.number;
            return Err(Error::Conflict(format!(
                "no controller of {domain} has reported that generation {number} is held; to approve it for one that \
                 is behind, use `rackboot domain approve {domain} {number}`"
            )));
        }
        conclude(change, &who, format!("approved generation {} for {:.2000}", to.number, approved.join("; ")))
    })
    .await
}

/// End the moves of some nodes, although their old controllers may still serve them.
#[utoipa::path(
    post,
    path = "/v1/moves/force",
    request_body(content = Selector, content_type = "text/plain"),
    responses((status = 200, description = "Which moved", body = Done)),
)]
pub async fn force_move(
    State(plane): Server,
    Extension(who): Extension<Actor>,
    selector: String,
) -> Response {
    answer(move || {
        let (selector, mut change) = (parse_selector(&selector)?, plane.state.change()?);
        match moves::end(&mut change, |node| selector.matches(node)) {
            names if names.is_empty() => {
                Err(Error::Conflict(format!("no node that matches {selector} is moving")))
            }
            names => conclude(change, &who, format!("forced the move of {names}")),
        }
    })
    .await
}
