//! The admin API on its Unix socket. Whoever may open the socket may do everything.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::routing::get;
use rackboot_admin::routes::{answer, json, router};
use tokio::net::UnixListener;

use super::{Shared, metrics, status};

pub fn start(shared: Arc<Shared>, path: &Path) -> Result<()> {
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
        .route("/metrics", get(metrics::scrape));
    tokio::spawn(axum::serve(listener, routes.with_state(shared)).into_future());
    Ok(())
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
