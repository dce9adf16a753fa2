//! The admin API on its Unix socket.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use rackboot_admin::http::{answer, json, serve_socket};
use rackboot_admin::openapi::routes;
use rackboot_admin::{Backend, Error};
use rackboot_contract::api::{Done, LeaseView, Status};
use tokio::sync::{mpsc, oneshot};
use utoipa_axum::router::OpenApiRouter;

use super::{Shared, backup, installs, metrics, status};
use crate::hosts;

type Reloads = mpsc::Sender<oneshot::Sender<Result<()>>>;

fn own_router() -> OpenApiRouter<Arc<Shared>> {
    let router = OpenApiRouter::new().routes(routes!(show_status)).routes(routes!(list_leases));
    router
        .routes(routes!(reload))
        .routes(routes!(backup::backup))
        .routes(routes!(installs::install))
        .routes(routes!(hosts::command_hosts))
        .merge(crate::sync::routes::router())
        .merge(crate::hardware::routes::router())
        .merge(crate::bmc::routes::router())
}

/// Returns the requests to reload, each of which waits for the verdict.
pub fn start(
    shared: Arc<Shared>,
    path: &Path,
    config: PathBuf,
) -> Result<mpsc::Receiver<oneshot::Sender<Result<()>>>> {
    let (reloads, requests): (Reloads, _) = mpsc::channel(8);
    let common =
        Router::from(rackboot_admin::routes::router()).with_state(shared.clone() as Arc<dyn Backend>);
    let own = Router::from(own_router())
        .route("/metrics", get(metrics::scrape))
        .layer(Extension(reloads))
        .layer(Extension(backup::ConfigPath(config)));
    serve_socket(path, own.with_state(shared).merge(common))
        .with_context(|| format!("cannot open the admin socket {}", path.display()))?;
    Ok(requests)
}

/// Show how many nodes can boot, and what needs attention.
#[utoipa::path(get, path = "/v1/status", responses((status = 200, description = "This controller", body = Status)))]
async fn show_status(State(shared): State<Arc<Shared>>) -> Response {
    answer(move || json(&status::full(&shared))).await
}

/// List the pool addresses that are leased or set aside.
#[utoipa::path(get, path = "/v1/leases", responses((status = 200, description = "By address", body = Vec<LeaseView>)))]
async fn list_leases(State(shared): State<Arc<Shared>>) -> Response {
    answer(move || json(&status::leases(&shared))).await
}

/// Read the configuration again.
#[utoipa::path(post, path = "/v1/reload", responses((status = 200, description = "It is served", body = Done)))]
async fn reload(Extension(reloads): Extension<Reloads>) -> Result<Json<Done>, Error> {
    let (sender, verdict) = oneshot::channel();
    let _ = reloads.send(sender).await;
    let verdict = verdict.await.unwrap_or_else(|_| Err(anyhow!("the daemon is stopping")));
    verdict
        .map(|()| Json(Done { message: "reloaded the configuration".into() }))
        .map_err(|error| Error::BadRequest(format!("{error:#}; the previous configuration goes on serving")))
}

#[cfg(test)]
mod tests {
    use rackboot_admin::openapi;

    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "a release build has no descriptions")]
    fn the_admin_api_is_published() {
        let api =
            rackboot_admin::routes::router().into_openapi().merge_from(super::own_router().into_openapi());
        let about = "The admin API of the rackboot daemon, on its Unix socket.";
        let api = openapi::finish(api, "rackboot controller admin", about, None);
        openapi::assert_published("admin-controller.yaml", &serde_saphyr::to_string(&api).unwrap());
    }
}
