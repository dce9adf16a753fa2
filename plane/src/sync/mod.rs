//! The plane's end of the sync contract.

mod actions;
mod artifact;
mod caller;
mod intent;
mod membership;
pub mod moves;
mod report;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use rackboot_contract::api::TimelineEntry;
use rackboot_contract::sync::{Outcome, Override, Report, Standing};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use caller::bearer;

use crate::plane::Plane;

/// Anyone can send a join.
const MAX_JOIN_LEN: usize = 16 * 1024;

/// What the values of observations are made of.
#[derive(OpenApi)]
#[openapi(components(schemas(Standing, TimelineEntry, Override, Outcome)))]
struct Observed;

pub fn router() -> OpenApiRouter<Arc<Plane>> {
    OpenApiRouter::with_openapi(Observed::openapi())
        .routes(routes!(membership::join))
        .layer(DefaultBodyLimit::max(MAX_JOIN_LEN))
        .routes(routes!(intent::watch))
        .routes(routes!(intent::intent))
        .routes(routes!(artifact::artifact))
        .routes(routes!(actions::claim))
        .routes(routes!(report::report))
        .routes(routes!(membership::leave))
        .layer(DefaultBodyLimit::max(Report::MAX_LEN))
}

#[cfg(test)]
mod tests {
    use rackboot_admin::openapi;

    /// By a word of the operation's path, or with none for all but join.
    const FAILURES: [(&str, &str, &str); 9] = [
        ("join", "401", "`invalid_token`"),
        ("", "401", "`unknown_credential` or `revoked`"),
        ("", "403", "`unconfirmed`"),
        ("artifacts", "404", "No profile of the domain has it, or it is a link"),
        ("artifacts", "416", "The range starts past the end"),
        ("claim", "404", "This controller has no such action"),
        ("claim", "410", "It was claimed before, or has expired"),
        ("report", "409", "`superseded`"),
        ("report", "413", "It is longer than the plane takes"),
    ];

    #[test]
    fn the_sync_contract_is_published() {
        let about = "What a controller asks of a plane. behaviour.md, beside this file, has the rules that go with it.";
        let bearer = "The credential whose SHA-256 sum the controller sent when it joined.";
        let mut api = openapi::finish(super::router().into_openapi(), "rackboot sync", about, Some(bearer));
        for (path, item) in &mut api.paths.paths {
            let responses = &mut item.get.as_mut().or(item.post.as_mut()).unwrap().responses.responses;
            let failures = FAILURES.iter().filter(|(operation, ..)| match *operation {
                "" => !path.ends_with("/join"),
                operation => path.contains(operation),
            });
            responses
                .extend(failures.map(|(_, status, meaning)| ((*status).into(), openapi::failure(meaning))));
        }
        openapi::assert_published("openapi.yaml", &serde_saphyr::to_string(&api).unwrap());
    }
}
