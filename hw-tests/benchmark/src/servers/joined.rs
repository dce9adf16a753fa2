//! rackboot as a controller, which has its nodes and its profile from a plane.

use std::path::PathBuf;

use rackboot_lab::{Daemon, Host, Storage, wait_until};
use serde_json::Value;

use super::plane::PlaneServer;
use super::rackboot::{cli, profile_command};
use crate::site::LOADER;

pub fn copy_binary(daemon: &Daemon) -> PathBuf {
    let copy = daemon.path("rackboot");
    std::fs::copy(Daemon::binary(), &copy).expect("the binary is copied");
    copy
}

/// Gives a new plane what the daemon would have imported itself. It runs unmetered, on the load's core.
pub fn join_new_plane(daemon: &Daemon, host: &Host) -> PlaneServer {
    let mut plane = PlaneServer::prepare(Storage::Embedded);
    plane.launch(&[]);
    plane.connect(host);
    plane.cli(&profile_command(&daemon.path("files").join(LOADER.name).display().to_string()));
    plane.cli(&format!("node import {}", daemon.path("nodes.csv").display()));
    plane.cli("domain add site --select all");
    cli(daemon, &format!("join {}", plane.join_token("site")));
    await_sync(daemon);
    plane
}

/// Waits until the controller is in contact, has every file, and has nothing left to report.
pub fn await_sync(daemon: &Daemon) {
    wait_until("the controller is in step with its plane", || {
        let status: Value = serde_json::from_str(&cli(daemon, "sync status --json")).expect("JSON");
        let is_healthy = |condition: &Value| condition["status"] == true;
        status["unreported"] == 0
            && status["downloads"][0].is_null()
            && status["conditions"].as_array().expect("conditions").iter().all(is_healthy)
    });
}
