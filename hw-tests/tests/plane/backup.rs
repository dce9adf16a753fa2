//! Backup and restore.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use rackboot_lab::{Storage, stdout_of, wait_until};
use serde_json::json;

use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_backup_restores_into_the_other_kind_of_storage,
    a_restore_voids_tokens_and_shuts_controllers_out_until_they_are_confirmed,
    a_plane_that_has_data_is_replaced_only_on_request_and_only_while_stopped,
    a_damaged_backup_changes_nothing,
    a_backup_in_the_middle_of_edits_is_of_one_moment,
    there_is_no_backup_of_a_plane_that_never_ran,
);

fn back_up(site: &Site) -> PathBuf {
    let file = site.plane.path("fleet.tar");
    site.plane.backup(&file);
    file
}

fn a_backup_restores_into_the_other_kind_of_storage(storage: Storage) {
    let site = Site::start(storage);
    site.plane.cli("profile set linux --cmdline quiet");
    let rack = site.join("r1");
    rack.daemon.cli("node set n1 --var console=ttyS1");
    wait_until("the override is reported", || names(&site.plane.json("override list")) == ["n1"]);
    site.write("fleet.tar", "an older backup, which all could read");
    let file = back_up(&site);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut moved =
        Site::prepare(if storage == Storage::Embedded { Storage::Services } else { Storage::Embedded });
    stdout_of(moved.plane.command("restore").arg(&file));
    moved.plane.launch();
    for line in ["export", "profile list", "override list"] {
        assert_eq!(moved.plane.json(line), site.plane.json(line), "{line}");
    }
    assert_eq!(moved.node("n1")["id"], site.node("n1")["id"]);
    assert_eq!(moved.domain("r1")["generation"], site.domain("r1")["generation"]);
    assert_says(&moved.plane.cli("audit"), &["controller r1-1", "restore"]);
    assert_eq!(inside(&moved.join_token("r1"))["pin"], inside(&site.join_token("r1"))["pin"]);
    let newcomer = moved.join("r1");
    wait_for_bootable(&newcomer, 3);
    newcomer.assert_n1_boots(&kernel());
}

fn a_restore_voids_tokens_and_shuts_controllers_out_until_they_are_confirmed(storage: Storage) {
    let mut site = Site::start(storage);
    let (ahead, revoked, unchanged) = (site.join("r1"), site.join("r1 --secondary"), site.join("r2"));
    let (admin_token, join_token) = (site.admin_token("ops --write"), site.join_token("r2 --secondary"));
    let file = back_up(&site);
    site.plane.cli("controller revoke r1-2");
    site.plane.cli("node remove n3");
    wait_for_nodes(&ahead.daemon, &["n1", "n2"]);
    let latecomer = site.join("r2 --secondary");

    site.plane.stop(Signal::SIGTERM);
    site.plane.restore(&file);
    site.plane.launch();
    for controller in ["r1-1", "r1-2", "r2-1"] {
        assert_eq!(site.controller(controller)["state"], "unconfirmed");
    }
    assert_says(&site.plane.cli("status"), &["controller confirm"]);
    assert_eq!(site.plane.json("token list"), json!([]));
    assert_says(&refusal_of(&mut remote(&site.plane, &admin_token, "status")), &["token"]);
    assert_says(&latecomer.daemon.refusal(&format!("join {join_token}")), &["token"]);

    site.plane.cli("controller confirm r2-1");
    reconnect(&unchanged);
    site.wait_for_state("r2-1", "current");
    assert_eq!(site.controller("r1-1")["state"], "unconfirmed");
    site.plane.cli("controller revoke r1-2");
    site.plane.cli("controller confirm --all");
    revoked.daemon.refusal("sync now");
    assert_eq!(site.controller("r1-2")["state"], "revoked");

    reconnect(&ahead);
    site.wait_for_state("r1-1", "held");
    site.plane.cli("node remove n3");
    wait_until("the edit waits too", || {
        site.controller("r1-1")["reported"]["held"]["generation"] == site.domain("r1")["generation"]
    });
    site.plane.cli("domain approve r1");
    site.wait_for_state("r1-1", "current");

    latecomer.daemon.refusal("sync now");
    latecomer.daemon.cli(&format!("join {}", site.join_token("r2 --secondary")));
    reconnect(&latecomer);
}

fn a_plane_that_has_data_is_replaced_only_on_request_and_only_while_stopped(storage: Storage) {
    let mut site = Site::start(storage);
    let file = back_up(&site);
    site.plane.cli("node remove n6");
    assert_says(&refusal_of(site.plane.command("restore").arg("--replace").arg(&file)), &["stop"]);
    site.plane.stop(Signal::SIGTERM);
    assert_says(&refusal_of(site.plane.command("restore").arg(&file)), &["--replace"]);
    site.plane.launch();
    assert_eq!(site.plane.json("status")["nodes"], 5);
}

fn a_damaged_backup_changes_nothing(storage: Storage) {
    let mut site = Site::start(storage);
    let whole = std::fs::read(back_up(&site)).unwrap();
    site.plane.cli("node remove n6");
    site.admin_token("ops");
    let state = |site: &Site| ["export", "token list", "audit"].map(|line| site.plane.json(line));
    let before = state(&site);
    site.plane.stop(Signal::SIGTERM);

    let with_flipped_bit_in = |part: &[u8]| {
        let mut bytes = whole.clone();
        bytes[whole.windows(part.len()).position(|window| window == part).unwrap() + part.len() - 1] ^= 1;
        bytes
    };
    let in_kernel = with_flipped_bit_in(&kernel()[1000..1032]);
    let in_state = with_flipped_bit_in(b"192.0.2.16");
    // Cut at the start of a member, a tar file is still a good one.
    let members = (0..whole.len()).step_by(512).filter(|&start| whole[start + 257..].starts_with(b"ustar"));
    let cuts = members.chain([700, whole.len() / 2]).map(|length| &whole[..length]);
    for damaged in cuts.chain([&in_kernel[..], &in_state, b"no backup"]) {
        site.write("damaged.tar", damaged);
        let message =
            refusal_of(site.plane.command("restore").arg("--replace").arg(site.plane.path("damaged.tar")));
        assert_says(&message, &["damaged.tar"]);
    }
    site.plane.launch();
    assert_eq!(state(&site), before);
    wait_for_bootable(&site.join("r1"), 3);
}

fn a_backup_in_the_middle_of_edits_is_of_one_moment(storage: Storage) {
    let site = Site::start(storage);
    let edit = |step: usize| site.plane.cli(&format!("node set all --var step={step}"));
    edit(0);
    let file = std::thread::scope(|scope| {
        let backup = scope.spawn(|| back_up(&site));
        (1..).take_while(|_| !backup.is_finished()).for_each(|step| drop(edit(step)));
        backup.join().unwrap()
    });

    let mut restored = Site::prepare(Storage::Embedded);
    restored.plane.restore(&file);
    restored.plane.launch();
    let steps: Vec<_> = (1..=6).map(|n| restored.node(&format!("n{n}"))["vars"]["step"].clone()).collect();
    assert!(steps.iter().all(|step| step.is_string() && *step == steps[0]), "{steps:?}");
    // Each edit changed both domains.
    let generations = column(&restored.plane.json("domain list"), "generation");
    assert_eq!(generations[0].split('-').next(), generations[1].split('-').next());
}

/// A mistyped `--data` or `--database` must not replace the last good backup with an empty one.
fn there_is_no_backup_of_a_plane_that_never_ran(storage: Storage) {
    let site = Site::prepare(storage);
    site.write("fleet.tar", "the last backup");
    refusal_of(site.plane.command("backup").arg(site.plane.path("fleet.tar")));
    assert_eq!(std::fs::read(site.plane.path("fleet.tar")).unwrap(), b"the last backup");
}
