//! What the plane does by the clock.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rackboot_admin::http::blocking;
use rackboot_admin::process;

use crate::allocations;
use crate::fleet::Fleet;
use crate::plane::Plane;
use crate::sync::moves;

/// Asking, rather than being notified, also works through a connection pooler, and doubles as the health check.
const REPLICA_INTERVAL: Duration = Duration::from_millis(50);
const ALLOCATION_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(1);
const TIDY_INTERVAL: Duration = Duration::from_secs(2);
const FILE_INTERVAL: Duration = Duration::from_secs(3600);

pub fn start(plane: &Arc<Plane>) {
    every(if plane.state.has_replicas() { REPLICA_INTERVAL } else { TIDY_INTERVAL }, plane, follow_database);
    every(TIDY_INTERVAL, plane, tidy);
    every(FILE_INTERVAL, plane, remove_unnamed_files);
    every(ALLOCATION_INTERVAL, plane, |plane| Ok(allocations::advance(&plane.state)?));
}

fn every(interval: Duration, plane: &Arc<Plane>, chore: fn(&Plane) -> Result<()>) {
    let plane = plane.clone();
    tokio::spawn(async move {
        loop {
            let (own, began) = (plane.clone(), Instant::now());
            if let Err(error) = blocking(move || chore(&own)).await
                && plane.check_ready().is_ok()
            {
                tracing::warn!("{error:#}");
            }
            // However large the fleet, no chore takes much of the processor.
            tokio::time::sleep(interval.max(LONGEST_REST.min(began.elapsed() * 4))).await;
        }
    });
}

fn follow_database(plane: &Plane) -> Result<()> {
    let trouble = plane.state.fresh().err().map(|error| error.to_string());
    let before = std::mem::replace(&mut *plane.trouble.lock(), trouble.clone());
    match (before, trouble) {
        (None, Some(trouble)) => {
            tracing::warn!("{trouble}");
            // This ends the waiting watches, so that their controllers try another replica.
            plane.state.fleet.send_modify(|_| {});
        }
        (Some(_), None) => tracing::info!("the database works again"),
        _ => {}
    }
    Ok(())
}

fn tidy(plane: &Plane) -> Result<()> {
    process::return_free_memory();
    plane.state.store_contacts()?;
    Ok(moves::end_those_let_go(&plane.state)?)
}

fn remove_unnamed_files(plane: &Plane) -> Result<()> {
    let named = |fleet: &Fleet| fleet.intent.boot_files().map(|file| file.sha256).collect::<HashSet<_>>();
    for digest in plane.files.expired(&named(&*plane.state.fresh()?), Instant::now())? {
        // No edit can come to name it meanwhile.
        let change = plane.state.change()?;
        if !named(&change.fleet).contains(&digest) {
            plane.files.remove(digest)?;
        }
    }
    Ok(())
}
