//! Sending boot files.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use rackboot_admin::Error;
use rackboot_admin::artifacts::Fault;
use rackboot_admin::http::blocking;
use rackboot_contract::model::Digest;

use super::caller::Caller;
use crate::plane::Plane;

/// Any other kind of range may be answered with the whole file (RFC 9110 §14.2).
fn start_of(headers: &HeaderMap) -> Option<u64> {
    headers.get(RANGE)?.to_str().ok()?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
}

/// Download a file of one of the domain's profiles.
#[utoipa::path(
    get,
    path = "/sync/v1/artifacts/{sha256}",
    params(
        ("sha256" = Digest, Path),
        ("Range" = Option<String>, Header, nullable = false, description = "`bytes=N-`, to resume at byte N"),
    ),
    responses(
        (status = 200, description = "The whole file", content_type = "application/octet-stream"),
        (
            status = 206,
            description = "The rest of the file",
            content_type = "application/octet-stream",
            headers(("Content-Range" = String, description = "`bytes N-LAST/SIZE`")),
        ),
    ),
)]
pub async fn artifact(
    State(plane): State<Arc<Plane>>,
    caller: Caller,
    Path(digest): Path<Digest>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    blocking(move || {
        let (fleet, start) = (plane.state.recent(), start_of(&headers));
        let file = fleet.file_for(&caller.within(&fleet)?.1.domain, digest);
        let size =
            file.ok_or_else(|| Error::NotFound(format!("no profile of this domain has {digest}")))?.size;
        if start.is_some_and(|start| start >= size) {
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response());
        }
        let body = plane.files.read(digest, start.unwrap_or(0)).map_err(|fault| {
            let kind = if fault == Fault::Missing { Error::NotFound } else { Error::Unavailable };
            kind(format!("on the plane, the file {fault}"))
        })?;
        let length = (size - start.unwrap_or(0)).to_string();
        let whole =
            ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_LENGTH, &length)], body).into_response();
        Ok(match start {
            Some(start) => {
                let range = [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", size - 1))];
                (StatusCode::PARTIAL_CONTENT, range, whole).into_response()
            }
            None => whole,
        })
    })
    .await
}
