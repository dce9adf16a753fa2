//! Taking a backup while serving.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use rackboot_admin::http::{blocking, written_body};
use rackboot_admin::{Error, IntentStore};

use super::Shared;
use crate::net::lease_writer::Job;
use crate::store::backup::{Snapshot, Store};

#[derive(Clone)]
pub struct ConfigPath(pub PathBuf);

/// Each file is held only while it is copied. The intent comes last, since the others may lag behind it but not lead.
fn snapshot(shared: &Shared, config: &Path) -> Result<Snapshot, Error> {
    let failed = |error: io::Error| {
        Error::Storage(format!("cannot copy the store to {}: {error}", std::env::temp_dir().display()))
    };
    let mut snapshot = Snapshot::of(&shared.tables.load().site.config.state_dir, config).map_err(failed)?;
    shared.flush_history(true);
    shared.history.while_still(|| snapshot.copy(Store::History)).map_err(failed)?;
    // There is no writer if the file is damaged.
    let ((arrival, has_arrived), (release, is_released)) = (mpsc::channel(), mpsc::channel());
    if shared.lease_writer.send(Job::Pause(arrival, is_released)).is_ok() && has_arrived.recv().is_ok() {
        snapshot.copy(Store::Leases).map_err(failed)?;
    }
    drop(release);
    shared.copies.while_still(|| snapshot.copy(Store::Copies)).map_err(failed)?;
    let hardware = shared.hardware.file.lock();
    snapshot.copy(Store::Hardware).map_err(failed)?;
    drop(hardware);

    let mut editing = shared.editing();
    let mut files: HashSet<_> = shared.sync.upstream_files();
    files.extend(editing.current(false)?.intent.boot_files().map(|file| file.sha256));
    snapshot.copy(Store::Intent).and_then(|()| snapshot.add_folders(files)).map_err(failed)?;
    Ok(snapshot)
}

/// Download the configuration and a consistent copy of all state, secrets included.
#[utoipa::path(get, path = "/v1/backup", responses((status = 200, description = "What `rackboot restore` reads", content_type = "application/x-tar")))]
pub async fn backup(
    State(shared): State<Arc<Shared>>,
    Extension(ConfigPath(config)): Extension<ConfigPath>,
) -> Result<Response, Error> {
    let snapshot = blocking(move || snapshot(&shared, &config)).await?;
    Ok(([(CONTENT_TYPE, "application/x-tar")], written_body(|out| snapshot.write(out))).into_response())
}
