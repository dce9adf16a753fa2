//! The admin API on its Unix socket. Whoever may open the socket may do everything.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Json;
use axum::extract::State;
use axum::routing::{get, post};
use rackboot_admin::Error;
use rackboot_admin::routes::{answer, json, router};
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot};

use super::{Shared, metrics, status};

/// Returns the requests to reload, each of which waits for the verdict.
pub fn start(shared: Arc<Shared>, path: &Path) -> Result<mpsc::Receiver<oneshot::Sender<Result<()>>>> {
    let (reloads, requests) = mpsc::channel(8);
    let reload = async move || {
        let (sender, verdict) = oneshot::channel::<Result<()>>();
        let _ = reloads.send(sender).await;
        let verdict = verdict.await.unwrap_or_else(|_| Err(anyhow!("the daemon is stopping")));
        verdict.map(Json).map_err(|error| {
            Error::BadRequest(format!("{error:#}; the previous configuration goes on serving"))
        })
    };
    let listener = bind(path).with_context(|| format!("cannot open the admin socket {}", path.display()))?;
    let routes = router()
        .route(
            "/v1/status",
            get(|State(shared): State<Arc<Shared>>| answer(move || json(&status::full(&shared)))),
        )
        .route(
            "/v1/leases",
            get(|State(shared): State<Arc<Shared>>| answer(move || json(&status::leases(&shared)))),
        )
        .route("/v1/reload", post(reload))
        .route("/metrics", get(metrics::scrape));
    tokio::spawn(axum::serve(listener, routes.with_state(shared)).into_future());
    Ok(requests)
}

fn bind(path: &Path) -> Result<UnixListener> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .context("run as root, or set socket to a path that you own")?;
    if let Ok(left_over) = fs::symlink_metadata(path) {
        ensure!(left_over.file_type().is_socket(), "another kind of file has that name");
        ensure!(
            UnixStream::connect(path).is_err(),
            "another rackboot is using it; stop that one, or set another socket"
        );
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}
