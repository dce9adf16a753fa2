//! The credential, from its making to its end.

use crate::fixture::*;

fn bearer(relay: &Relay) -> String {
    let request = relay.requests("report").pop().unwrap();
    request.headers["authorization"].strip_prefix("Bearer ").unwrap().into()
}

#[test]
fn c5_a_join_whose_reply_was_lost_can_be_repeated() {
    let (site, kernel) = Site::start(1);
    let (mut controller, relay) = (Controller::start(&site), Relay::start(&site));
    let token = relay.token(&site.token("r1"));
    relay.alter("join", |_, _| Reply::Lost);
    controller.daemon.refusal(&format!("join {token}"));
    assert_eq!(relay.answers("join")[0].status, 200, "the secret is spent");
    controller.crash_and_restart();
    relay.pass("join");
    controller.join(&token);
    controller.assert_boots(&kernel);
    assert_eq!(names(&site.domain("r1")["controllers"]), ["r1-1"]);

    let credential = bearer(&relay);
    assert!(credential.len() >= 22, "128 bits take 22 characters of base64");
    for join in relay.requests("join") {
        assert_eq!(join.json()["credential_sha256"], sha256(&credential));
        assert!(!String::from_utf8_lossy(&join.to_bytes()).contains(&credential));
    }
    let printed = ["status --json", "sync status --json", "export"].map(|line| controller.daemon.cli(line));
    let secret = token::read(&token)["secret"].clone();
    for output in printed.into_iter().chain([controller.daemon.process().log()]) {
        assert!(!output.contains(&credential) && !output.contains(text(&secret)), "a secret is in {output}");
    }

    // The token alone does not give the credential.
    let other = Controller::start(&site);
    other.daemon.refusal(&format!("join {token}"));
    assert_ne!(relay.requests("join").pop().unwrap().json()["credential_sha256"], sha256(&credential));
}

#[test]
fn c6_a_revoked_controller_goes_on_serving() {
    let (site, kernel) = Site::start(2);
    let mut controller = site.joined_controller();
    site.plane.cli("controller revoke r1-1");
    let next_kernel = site.set_profile("linux");
    for _ in ["before a restart", "after it"] {
        assert_says(&controller.wait_for_trouble("PlaneReached", "Revoked"), "join");
        controller.daemon.refusal("sync now");
        controller.assert_boots(&kernel);
        controller.crash_and_restart();
    }
    controller.daemon.cli("node set n2 --label mine=yes");

    controller.join(&site.token("r1"));
    controller.wait_until_untroubled();
    controller.assert_boots(&next_kernel);
    assert_eq!(controller.sync_status()["controller"], "r1-2");
    site.wait_for_overrides(&["node n2 changed labels.mine"]);

    controller.daemon.cli("leave");
    controller.assert_boots(&next_kernel);
    assert!(controller.daemon.json("status")["sync"].is_null());
}

#[test]
fn a_new_primary_shuts_out_the_old_one_and_a_secondary_nobody() {
    let (site, kernel) = Site::start(1);
    let (old, secondary) = (site.joined_controller(), Controller::start(&site));
    secondary.join(&site.token("r1 --secondary"));
    assert_eq!(secondary.sync_status()["role"], "secondary");
    old.sync();

    let new = site.joined_controller();
    old.wait_for_trouble("PlaneReached", "Revoked");
    let next_kernel = site.set_profile("linux");
    for controller in [new, secondary] {
        controller.sync();
        controller.assert_boots(&next_kernel);
    }
    old.assert_boots(&kernel);
}

#[test]
fn a_spare_restored_from_a_backup_follows_the_plane_in_the_old_ones_place() {
    let (site, _) = Site::start(1);
    let (old, mut spare) = (site.joined_controller(), Controller::start(&site));
    old.daemon.cli("node set n1 --label mine=yes");
    old.daemon.cli("backup saved");
    spare.daemon.stop(nix::sys::signal::Signal::SIGTERM);
    spare.daemon.cli(&format!("restore {}", old.daemon.path("saved").display()));
    spare.daemon.launch();
    let next_kernel = site.set_profile("linux");
    spare.sync();
    spare.assert_boots(&next_kernel);
    site.wait_for_overrides(&["node n1 changed labels.mine"]);
    assert_eq!(names(&site.domain("r1")["controllers"]), ["r1-1"]);
}
