//! `rackboot serve`: starts the threads, then follows signals and the host until it is told to stop.

mod api;
mod backend;
mod backup;
mod conditions;
mod editing;
mod installs;
mod lanes;
mod memory;
pub mod metrics;
mod shared;
mod status;
mod supervisor;
mod viewer;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
pub use conditions::Check;
pub use editing::Editing;
pub use lanes::Lanes;
use rackboot_admin::process;
use rackboot_netboot::site::Site;
use sd_notify::NotifyState;
pub use shared::Shared;
use tokio::signal::unix::{SignalKind, signal};
pub use viewer::readiness;

use self::supervisor::Supervisor;
use crate::config::Source;
use crate::net::{host, lease_writer};
use crate::store::StateDir;

/// How often the chores are done that no event announces.
const CHORE_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(source: Source) -> Result<()> {
    let site = host::fit(source.load()?)?;
    process::prepare();
    let lanes = Lanes::start()?;
    // An upload or a long check need not finish before the process ends.
    lanes.control.block_on(lanes.control.spawn(serve(source, site, lanes.clone())))?
}

async fn serve(source: Source, site: Site, lanes: Lanes) -> Result<()> {
    let (mut hangup, mut terminate, mut interrupt) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let watcher = host::Watcher::new().context("cannot watch the host's interfaces")?;
    let (state, socket_path) = (StateDir::open(&site.config.state_dir)?, site.config.socket.clone());
    let (shared, lease_writer) = open(&state, site)?;
    let config_path = source.path().to_owned();
    let mut supervisor = Supervisor::start(source, shared.clone(), lanes.clone()).await?;
    let mut reload_requests = api::start(shared.clone(), &socket_path, config_path)?;
    crate::sync::start(&shared, &lanes);
    crate::hardware::start(&shared, &lanes);
    crate::allocations::start_keeping(&shared, &lanes);
    lanes.feed_watchdog();
    process::notify(&[NotifyState::Ready]);
    tracing::info!(
        nodes = shared.tables.load().intent.inventory.len(),
        "rackboot {} is ready",
        env!("CARGO_PKG_VERSION")
    );

    let mut chores = tokio::time::interval(CHORE_INTERVAL);
    chores.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = hangup.recv() => drop(supervisor.reload().await),
            Some(verdict) = reload_requests.recv() => drop(verdict.send(supervisor.reload().await)),
            () = watcher.changed() => supervisor.follow_host().await,
            _ = chores.tick() => supervisor.do_chores().await,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    process::notify(&[NotifyState::Stopping]);
    let _ = std::fs::remove_file(socket_path);
    shared.bmcs.stop().await;
    let _ = shared.lease_writer.send(lease_writer::Job::Stop);
    let _ = lease_writer.map(JoinHandle::join);
    shared.flush_history(true);
    shared.history.close();
    shared.copies.close();
    shared.hardware.file.lock().close();
    shared.intent_file.lock().file.close();
    tracing::info!("stopped");
    Ok(())
}

/// Reads the store, and starts the threads that write it. A damaged file stops only what needs it.
fn open(state: &StateDir, site: Site) -> Result<(Arc<Shared>, Option<JoinHandle<()>>)> {
    let started = Instant::now();
    let mut lease_file = state.leases();
    let (leases, loaded) = match lease_file.load() {
        Ok(leases) => (leases, Ok(())),
        Err(error) => (Default::default(), Err(error)),
    };
    let (sender, jobs) = lease_writer::channel();
    let shared = Arc::new(Shared::new(state, site, leases, sender, started)?);
    shared.dhcp.lock().can_store = loaded.is_ok();
    shared.conditions.report(Check::LeasesRead, &loaded);

    let writer = shared.clone();
    let lease_writer = loaded
        .is_ok()
        .then(|| lanes::thread("leases", move || lease_writer::run(&writer, lease_file, &jobs)));
    let writer = shared.clone();
    lanes::thread("history", move || {
        writer.flush_history(false);
        writer.history.pace_flushes(|durable| writer.flush_history(durable))
    })?;
    Ok((shared, lease_writer.transpose()?))
}
