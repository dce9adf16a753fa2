//! The one path of every change: validate, store, serve. A dry run stops after the first step.

use std::sync::Arc;
use std::time::Instant;

use rackboot_contract::edit::{self, Changes, Context, Edit, Plan, Problem, Report};
use rackboot_contract::model::{NodeId, ProfileHistory};

use crate::artifacts::Artifacts;
use crate::{Backend, Error, IntentStore, Snapshot, unix_ms};

pub fn perform(backend: &impl Backend, edit: Edit, dry_run: bool) -> Result<Report, Error> {
    let mut store = backend.lock_store();
    let Snapshot { intent, addressing } =
        store.current(matches!(edit, Edit::Apply(_) | Edit::ImportNodes(_)))?;
    let context = Context {
        addressing: &addressing,
        leases: &backend.leases_outside_pools(),
        now_unix_ms: unix_ms(),
        first_new_id: NodeId(fastrand::u64(..)),
    };
    let Plan { next, changes, report } = edit::plan(&intent, edit, context).map_err(Error::Refused)?;
    if dry_run || changes.is_empty() {
        return Ok(report);
    }
    check_files_are_here(&changes, backend.artifacts())?;
    let next = Arc::new(next);
    store.commit(&changes, next.clone())?;
    tracing::info!(
        added_nodes = report.added_nodes.len(),
        changed_nodes = report.changed_nodes.len(),
        removed_nodes = report.removed_nodes.len(),
        changed_profiles = report.profiles.len(),
        "stored an edit"
    );
    let retired: Vec<_> = intent.boot_files().map(|file| file.sha256).collect();
    backend.artifacts().clean_up(&next, &retired, Instant::now());
    Ok(report)
}

/// Removes the files whose time has come without an edit.
pub fn clean_up(backend: &impl Backend) -> Result<(), Error> {
    let mut store = backend.lock_store();
    backend.artifacts().clean_up(&store.current(false)?.intent, &[], Instant::now());
    Ok(())
}

/// A revision goes live only when every one of its files is local and verified.
fn check_files_are_here(changes: &Changes, artifacts: &Artifacts) -> Result<(), Error> {
    let profiles =
        changes.profiles.values().filter_map(ProfileHistory::live).map(|revision| &revision.profile);
    let files = profiles
        .flat_map(|profile| profile.boot_files().map(move |(role, file)| (&profile.name, role, file)));
    let problems: Vec<Problem> = files
        .filter_map(|(name, role, file)| {
            let fault = artifacts.verify(file.sha256).err()?;
            Some(Problem::general(format!("profile {name}: its {role} {fault}; give {} again", file.source)))
        })
        .collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Refused(problems)) }
}
