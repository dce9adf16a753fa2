//! Which controller a request comes from.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use rackboot_admin::Error;
use rackboot_admin::http::blocking;
use rackboot_admin::secret::digest_of;
use rackboot_contract::model::Digest;
use rackboot_contract::sync::code;

use crate::fleet::{Access, Controller, Fleet};
use crate::plane::Plane;

/// A credential that was good when the request came. Ask again of each later fleet.
#[derive(Clone, Copy)]
pub struct Caller(Digest);

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn unknown() -> Error {
    Error::Coded(
        StatusCode::UNAUTHORIZED,
        code::UNKNOWN_CREDENTIAL,
        "the plane does not know this credential".into(),
    )
}

impl Caller {
    pub fn within(self, fleet: &Fleet) -> Result<(&str, &Controller), Error> {
        let (name, controller) = fleet.registry.holder_of(self.0).ok_or_else(unknown)?;
        match &controller.access {
            Access::Admitted => Ok((name, controller)),
            Access::Revoked(reason) => Err(Error::Coded(
                StatusCode::UNAUTHORIZED,
                code::REVOKED,
                format!("controller {name} {reason}"),
            )),
            Access::Unconfirmed => Err(Error::Coded(
                StatusCode::FORBIDDEN,
                code::UNCONFIRMED,
                format!(
                    "the plane was restored from a backup; there, use `rackboot controller confirm {name}`"
                ),
            )),
        }
    }
}

impl FromRequestParts<Arc<Plane>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, plane: &Arc<Plane>) -> Result<Self, Error> {
        let caller = Self(digest_of(bearer(&parts.headers).ok_or_else(unknown)?));
        let fleet = match plane.clone() {
            // It may have joined, or been revoked, on another replica a moment ago.
            plane if plane.state.has_replicas() => blocking(move || plane.state.fresh()).await?,
            plane => plane.state.recent(),
        };
        plane.state.note_contact(caller.within(&fleet)?.0);
        Ok(caller)
    }
}
