//! How an administrator knows that it is the plane that answers.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use rackboot_lab::{Storage, stdout_of, wait_until};

use crate::authority::Authority;
use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_token_trusts_its_own_plane_and_no_other,
    administrators_get_the_site_certificate_and_controllers_the_pinned_key,
    a_renewal_is_read_on_sighup_and_a_broken_one_is_ignored,
);

fn certificate_and_key(site: &Site) -> [PathBuf; 2] {
    ["site.pem", "site.key"].map(|name| site.plane.path(name))
}

fn prepare_with_certificate(storage: Storage) -> (Site, Authority) {
    let (mut site, authority) = (Site::prepare(storage), Authority::new());
    authority.issue("first-issue", ADDRESS, &certificate_and_key(&site));
    let [certificate, key] = certificate_and_key(&site).map(|path| path.display().to_string());
    site.plane.arguments = vec!["--tls-cert".into(), certificate, "--tls-key".into(), key];
    (site, authority)
}

fn shows_certificate(site: &Site, common_name: &str) -> bool {
    stdout_of(curl(&site.plane, "/readyz").args(["--write-out", "%{certs}"])).contains(common_name)
}

fn a_token_trusts_its_own_plane_and_no_other(storage: Storage) {
    let (site, other) = (Site::start(storage), Site::empty(Storage::Embedded));
    let token = site.admin_token("ops");
    assert_says(&stdout_of(&mut remote(&site.plane, &token, "domain list")), &["r1", "r2"]);
    assert_eq!(status_of(curl(&site.plane, "/readyz").args(["--pinnedpubkey", &curl_pin(&token)])), 200);
    assert_says(&refusal_of(&mut remote(&other.plane, &token, "domain list")), &["certificate"]);
    let mut without_token = remote(&site.plane, "", "domain list");
    assert_says(&refusal_of(without_token.env_remove("RACKBOOT_TOKEN")), &["RACKBOOT_TOKEN"]);
}

fn administrators_get_the_site_certificate_and_controllers_the_pinned_key(storage: Storage) {
    let (mut site, authority) = prepare_with_certificate(storage);
    site.plane.launch();
    site.populate();
    let token = site.admin_token("ops");
    let list_trusting = |authority: &Authority| {
        let mut command = remote(&site.plane, &token, "domain list");
        command.env("SSL_CERT_FILE", authority.root());
        command
    };
    assert!(shows_certificate(&site, "first-issue"));
    assert_says(&stdout_of(&mut list_trusting(&authority)), &["r1", "r2"]);
    assert_says(&refusal_of(&mut list_trusting(&Authority::new())), &["certificate"]);

    authority.issue("for-another-host", "198.51.100.99", &certificate_and_key(&site));
    site.plane.process().signal(Signal::SIGHUP);
    wait_until("the certificate has changed", || shows_certificate(&site, "for-another-host"));
    assert_says(&refusal_of(&mut list_trusting(&authority)), &["certificate"]);
    wait_for_bootable(&site.join("r1"), 3);
}

fn a_renewal_is_read_on_sighup_and_a_broken_one_is_ignored(storage: Storage) {
    let (mut site, authority) = prepare_with_certificate(storage);
    site.plane.launch();
    site.populate();
    let mut rack = site.join("r1");

    // A renewal that has written its key, but not yet its certificate.
    authority.issue("unfinished", ADDRESS, &["unused.pem", "site.key"].map(|name| site.plane.path(name)));
    site.plane.process().signal(Signal::SIGHUP);
    wait_until("the log names the file", || site.plane.process().log().contains("site.key"));
    assert!(shows_certificate(&site, "first-issue"));

    authority.issue("second-issue", ADDRESS, &certificate_and_key(&site));
    site.plane.process().signal(Signal::SIGHUP);
    wait_until("the certificate is renewed", || shows_certificate(&site, "second-issue"));
    rack.daemon.stop(Signal::SIGTERM);
    site.plane.cli("node remove n3");
    rack.daemon.launch();
    wait_for_nodes(&rack.daemon, &["n1", "n2"]);
}

#[test]
fn a_certificate_that_cannot_be_read_stops_the_start() {
    let (site, _) = prepare_with_certificate(Storage::Embedded);
    site.write("site.pem", "no certificate");
    assert_says(&refusal_of(&mut site.plane.serve_command(&[])), &["site.pem"]);
}
