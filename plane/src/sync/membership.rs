//! Joining and leaving.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use rackboot_admin::http::{answer, blocking, json};
use rackboot_admin::secret::digest_of;
use rackboot_admin::{Error, unix_ms};
use rackboot_contract::sync::{Join, Joined, Role, code};

use super::caller::Caller;
use crate::fleet::{Access, Controller, Invitation, Registry};
use crate::plane::Plane;

enum Admission {
    Repeated(Joined),
    New(Invitation),
}

fn admission(registry: &Registry, join: &Join) -> Result<Admission, Error> {
    let secret = digest_of(&join.secret);
    let invitation =
        registry.invitations.get(&secret.to_string()).filter(|one| unix_ms() < one.expires_unix_ms);
    match (registry.holder_of(join.credential_sha256), invitation) {
        (Some((name, known)), _) if known.joined_with == secret && known.access == Access::Admitted => {
            Ok(Admission::Repeated(Joined {
                controller: name.clone(),
                domain: known.domain.clone(),
                role: known.role,
            }))
        }
        (None, Some(invitation)) => Ok(Admission::New(invitation.clone())),
        (Some(_), Some(_)) => {
            Err(Error::BadRequest("that credential was used before; make a new one".into()))
        }
        (_, None) => Err(Error::Coded(
            StatusCode::UNAUTHORIZED,
            code::INVALID_TOKEN,
            "the token is used, expired or unknown; make another with `rackboot domain token NAME`".into(),
        )),
    }
}

fn admit(plane: &Plane, join: &Join) -> Result<Joined, Error> {
    // A stranger's guess must not hold up edits.
    admission(&plane.state.fresh()?.registry, join)?;
    let mut change = plane.state.change()?;
    let Invitation { domain, role, .. } = match admission(&change.draft, join)? {
        Admission::Repeated(joined) => return Ok(joined),
        Admission::New(invitation) => invitation,
    };
    let (draft, secret) = (&mut change.draft, digest_of(&join.secret));
    let name = format!("{domain}-{}", draft.controllers_of(&domain).count() + 1);
    let hostname: String = join.hostname.chars().filter(|letter| !letter.is_control()).take(255).collect();
    let mut what = format!("joined domain {domain} as {role}, from the host {hostname}");
    if let Some(old) = draft.primary_of(&domain).filter(|_| role == Role::Primary).cloned() {
        draft.update(&old, |old: &mut Controller| {
            old.access = Access::Revoked(format!("was replaced by {name}"))
        });
        what += &format!(", in place of {old}");
    }
    draft.remove::<Invitation>(&secret.to_string());
    let controller = Controller {
        domain: domain.clone(),
        role,
        hostname,
        credential: join.credential_sha256,
        joined_with: secret,
        access: Access::Admitted,
        approval: None,
    };
    draft.put(&name, controller);
    change.commit(&format!("controller {name}"), &what)?;
    plane.state.note_contact(&name);
    Ok(Joined { controller: name, domain, role })
}

/// Trade a join token's secret for a place in a domain.
#[utoipa::path(
    post,
    path = "/sync/v1/join",
    security(()),
    request_body = Join,
    responses((status = 200, description = "The credential is good from now on", body = Joined)),
)]
pub async fn join(State(plane): State<Arc<Plane>>, Json(join): Json<Join>) -> Response {
    answer(move || json(&admit(&plane, &join)?)).await
}

/// Give up the credential.
#[utoipa::path(post, path = "/sync/v1/leave", responses((status = 204, description = "It is revoked")))]
pub async fn leave(State(plane): State<Arc<Plane>>, caller: Caller) -> Result<StatusCode, Error> {
    blocking(move || {
        let mut change = plane.state.change()?;
        let name = caller.within(&change.fleet)?.0.to_owned();
        change.draft.update(&name, |own: &mut Controller| own.access = Access::Revoked("has left".into()));
        change.commit(&format!("controller {name}"), "left").map(|()| StatusCode::NO_CONTENT)
    })
    .await
}
