//! Each way to authenticate, its expiry and its recovery.

use nix::sys::signal::Signal;

use crate::fixture::*;
use crate::stand_in::{Authority, CLIENT_ID, CLIENT_SECRET, TLS_URL};

/// A site that checks tokens, and a daemon that has its CA and is not started.
fn guarded(settings: &str) -> (Site, Controller) {
    let site = Site::start(2);
    site.services().tokens.are_required = true;
    let controller =
        Controller::prepare(&site, &format!("url = '{TLS_URL}'\nca_cert = 'FOLDER/ca.pem'\n{settings}"));
    controller.write("ca.pem", site.authority.pem());
    (site, controller)
}

/// A change that only a token can read arrives.
#[track_caller]
fn assert_syncs(site: &Site, controller: &Controller) {
    let group = format!("g{}", site.services().smd.groups.len());
    site.services().smd.add_to_group(&group, [xname_of(1)]);
    controller.sync();
    assert_eq!(controller.names(&format!("group.{group}=true")), ["nid0001"]);
    controller.wait_until_untroubled();
}

/// Sync stops and says so, without showing a secret, and nodes go on booting.
#[track_caller]
fn assert_is_shut_out(site: &Site, controller: &Controller) -> String {
    let refusal = controller.daemon.refusal("sync now");
    let message = controller.wait_for_trouble("OpenchamiReached", "Unauthorized");
    for shown in [&refusal, &message, &controller.daemon.process().log()] {
        assert!(!shown.contains("5ec2e7"), "a secret is in:\n{shown}");
    }
    controller.assert_boots(&site.boot(&mac_of(1)));
    assert_eq!(controller.node("nid0001")["labels"]["group.compute"], "true");
    message
}

#[test]
fn with_no_credentials_what_is_open_suffices() {
    let (site, mut controller) = guarded("");
    controller.daemon.launch();
    controller.sync();
    controller.assert_boots(&site.boot(&mac_of(1)));
    assert!(controller.node("nid0001")["labels"]["group.compute"].is_null());
    assert!(!site.services().requests("/dumpstate").is_empty());
    controller.wait_until_untroubled();
}

#[test]
fn a_scope_that_needs_a_token_is_not_taken_for_the_whole_system() {
    let (_site, mut controller) = guarded("group = 'compute'");
    controller.daemon.launch();
    controller.wait_for_trouble("OpenchamiReached", "Unauthorized");
    assert_eq!(controller.daemon.json("status")["nodes"], 0);
}

#[test]
fn a_token_file_is_read_at_each_use() {
    let (site, mut controller) = guarded("token_file = 'FOLDER/token'");
    controller.daemon.launch();
    assert_says(&controller.wait_for_trouble("OpenchamiReached", "Unauthorized"), "token");
    controller.write("token", site.services().tokens.issue_access() + "\n");
    assert_syncs(&site, &controller);
    let images = site.services().requests("/images/");
    assert!(
        images.iter().all(|request| request.header("authorization").is_none()),
        "the token is not for them"
    );

    site.services().tokens.expire_access();
    assert_is_shut_out(&site, &controller);
    controller.crash_and_restart();
    assert_is_shut_out(&site, &controller);
    controller.write("token", "");
    assert_is_shut_out(&site, &controller);
    controller.write("token", site.services().tokens.issue_access());
    assert_syncs(&site, &controller);
}

#[test]
fn the_gateway_must_have_a_certificate_from_the_ca_in_the_file() {
    let (site, mut controller) = guarded("token_file = 'FOLDER/token'");
    controller.write("token", site.services().tokens.issue_access());
    controller.write("ca.pem", Authority::generate().pem());
    controller.daemon.launch();
    assert_says(&controller.daemon.refusal("sync now"), "certificate");
    assert!(site.services().log.is_empty());
    controller.write("ca.pem", site.authority.pem());
    assert_syncs(&site, &controller);

    controller.reconfigure(&format!("url = '{TLS_URL}'\ntoken_file = 'FOLDER/token'"));
    assert_says(&controller.daemon.refusal("sync now"), "certificate");
}

#[test]
fn oauth2_client_credentials_get_a_new_token_when_the_last_is_refused() {
    let (site, mut controller) = guarded(&format!(
        "oauth2.token_url = '{TLS_URL}/oauth2/token'\noauth2.client_id = '{CLIENT_ID}'\n\
        oauth2.client_secret_file = 'FOLDER/secret'"
    ));
    controller.write("secret", format!("{CLIENT_SECRET}\n"));
    controller.daemon.launch();
    assert_syncs(&site, &controller);
    assert_syncs(&site, &controller);
    let scopes: Vec<_> =
        site.services().requests("/oauth2/").iter().map(|request| request.field("scope")).collect();
    assert_eq!(scopes, ["openid smd.read"], "a token is used until it expires");

    site.services().tokens.expire_access();
    assert_syncs(&site, &controller);
    controller.write("secret", "wrong-5ec2e7");
    site.services().tokens.expire_access();
    assert_is_shut_out(&site, &controller);
    controller.write("secret", CLIENT_SECRET);
    assert_syncs(&site, &controller);
}

#[test]
fn tokensmiths_refresh_token_rotates_across_kill_9_and_a_new_bootstrap_token_starts_anew() {
    let (site, mut controller) = guarded("tokensmith.bootstrap_token_file = 'FOLDER/bootstrap'");
    controller.write("bootstrap", site.services().tokens.issue_bootstrap() + "\n");
    controller.daemon.launch();
    assert_syncs(&site, &controller);
    for _ in 0..3 {
        site.services().tokens.expire_access();
        assert_syncs(&site, &controller);
        controller.crash_and_restart();
        assert_syncs(&site, &controller);
    }
    let exchanges = || {
        let requests = site.services().requests("/tokensmith/");
        requests.iter().filter(|request| !request.field("subject_token").is_empty()).count()
    };
    assert_eq!(exchanges(), 1);
    assert!(site.services().log.iter().all(|(_, status)| *status != 400), "a spent token was used again");

    site.services().tokens.expire_all();
    assert_says(&assert_is_shut_out(&site, &controller), "bootstrap");
    controller.write("bootstrap", site.services().tokens.issue_bootstrap());
    assert_syncs(&site, &controller);
    assert_eq!(exchanges(), 2);
}

#[test]
fn an_outage_of_tokensmith_does_not_cost_the_refresh_token() {
    let (site, mut controller) = guarded("tokensmith.bootstrap_token_file = 'FOLDER/bootstrap'");
    controller.write("bootstrap", site.services().tokens.issue_bootstrap());
    site.services().break_route("/tokensmith/", 503, "");
    controller.daemon.launch();
    controller.daemon.refusal("sync now");
    site.services().repair();
    assert_syncs(&site, &controller);

    site.services().tokens.expire_access();
    site.services().break_route("/tokensmith/", 503, "");
    controller.daemon.refusal("sync now");
    controller.daemon.stop(Signal::SIGKILL);
    site.services().repair();
    controller.daemon.launch();
    assert_syncs(&site, &controller);
}

#[test]
fn a_client_certificate_recovers_by_itself_when_all_tokens_have_expired() {
    let (site, mut controller) = guarded(&format!(
        "tokensmith.url = '{TLS_URL}/tokensmith'\ntokensmith.client_cert = 'FOLDER/client.pem'\n\
        tokensmith.client_key = 'FOLDER/client.key'"
    ));
    let (certificate, key) = site.authority.client();
    controller.write("client.pem", &certificate);
    controller.write("client.key", key);
    controller.daemon.launch();
    assert_syncs(&site, &controller);
    site.services().tokens.expire_all();
    assert_syncs(&site, &controller);

    std::fs::remove_file(controller.daemon.path("client.pem")).unwrap();
    site.services().tokens.expire_all();
    assert_says(&assert_is_shut_out(&site, &controller), "client.pem");
    controller.write("client.pem", certificate);
    assert_syncs(&site, &controller);
}
