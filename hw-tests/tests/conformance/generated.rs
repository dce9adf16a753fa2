//! schemathesis makes requests from the two API documents, and holds the plane's answers against them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rackboot_lab::{Plane, Storage, lab_file, stdout_of};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::front::Message;
use crate::suite::contract_file;
use crate::{add_site, start_plane};

const CREDENTIAL: &str = "0123456789abcdef0123456789abcdef";

fn join(plane: &Plane) {
    let token = plane.cli("domain token r1");
    let token = URL_SAFE_NO_PAD.decode(token.trim().strip_prefix("rackboot1.").unwrap()).unwrap();
    let secret = serde_json::from_slice::<Value>(&token).unwrap()["secret"].take();
    let body = json!({"secret": secret, "credential_sha256": hex::encode(Sha256::digest(CREDENTIAL))});
    let request = Message { line: "POST /sync/v1/join".into(), ..Message::answer(0, body) };
    assert!(request.send(plane.host(), &plane.url()).has_status(200));
}

/// Has schemathesis take `statuses` for fair answers to a request that fits the schema.
fn may_refuse(paths: &[&str], statuses: &[&str]) -> String {
    let statuses = [&["2xx", "401", "403", "404", "409"], statuses].concat();
    format!(
        "[[operations]]\ninclude-path = {paths:?}\nchecks.positive_data_acceptance.expected-statuses = {statuses:?}\n"
    )
}

/// Runs all its checks. `settings` is a `schemathesis.toml`.
fn schemathesis(plane: &Plane, document: &str, bearer: &str, settings: &str, arguments: &str) {
    std::fs::write(plane.path("schemathesis.toml"), settings).unwrap();
    let mut command = plane.host().command(lab_file("schemathesis/bin/schemathesis"));
    command
        // It reads its settings from the working folder, and leaves its caches there.
        .current_dir(plane.path(""))
        .env("PYTHONHASHSEED", "1")
        .arg("run")
        .arg(contract_file(document))
        .args(["--url", &plane.url(), "--header", &format!("Authorization: Bearer {bearer}")])
        .args("--tls-verify false --max-redirects 0 --request-timeout 20 --no-color --no-shrink".split(' '))
        // That health check times the making of requests, which says only how busy the machine is.
        .args("--checks all --generation-deterministic --suppress-health-check too_slow".split(' '))
        .args(arguments.split_whitespace());
    println!("{}", stdout_of(&mut command));
}

fn sync_api_matches_its_document(storage: Storage) {
    let plane = start_plane(storage);
    add_site(&plane);
    join(&plane);
    let run = |settings: &str, arguments: &str| {
        schemathesis(&plane, "openapi.yaml", CREDENTIAL, settings, arguments)
    };

    // No schema can say that `since` is at most `through`. A watch never waits here, for lack of the present tag.
    run(&may_refuse(&["/sync/v1/report"], &["400"]), "--exclude-path /sync/v1/leave --max-examples 50");

    // Only a file that exists has its Range header read.
    let sum = hex::encode(Sha256::digest(std::fs::read(plane.path("vmlinuz")).unwrap()));
    let path = "/sync/v1/artifacts/{sha256}";
    let settings = format!("{}parameters.sha256 = {sum:?}", may_refuse(&[path], &["416"]));
    run(&settings, &format!("--include-path {path} --max-examples 50"));

    // Leaving comes last, since all after it is refused.
    let state = || plane.json("domain list")[0]["controllers"][0]["state"].take();
    assert_ne!(state(), "revoked");
    run("", "--include-path /sync/v1/leave --max-examples 5");
    assert_eq!(state(), "revoked");
}

fn admin_api_matches_its_document(storage: Storage) {
    let plane = start_plane(storage);
    add_site(&plane);
    join(&plane);
    let token = plane.cli("token add schemathesis --write");
    // These take selectors or logins, whose grammar no schema states, and refuse edits that break the inventory's rules.
    let with_selectors = [
        "/v1/edits",
        "/v1/nodes/search",
        "/v1/moves/force",
        "/v1/overrides/accept",
        "/v1/overrides/drop",
        "/v1/installs",
        "/v1/power",
        "/v1/hardware/compare",
        "/v1/nodes/export",
        "/v1/devices",
        "/v1/devices/search",
        "/v1/allocations",
        "/v1/allocations/check",
        "/v1/hosts",
    ];
    // It tries the names that it has seen, and would otherwise revoke its own token.
    let spared = "[[operations]]\ninclude-path = \"/v1/tokens/{name}/revoke\"\nparameters.name = \"spare\"\n";
    plane.cli("token add spare");
    // JSON Schema takes 7.0 for an integer, and serde does not.
    let with_integers = ["/v1/domains/{name}/tokens", "/v1/domains/{name}/approve"];
    let settings =
        may_refuse(&with_selectors, &["400", "422"]) + &may_refuse(&with_integers, &["400"]) + spared;
    schemathesis(&plane, "admin-plane.yaml", token.trim(), &settings, "--max-examples 15");
    assert!(plane.cli("token list").contains("schemathesis"), "the run revoked its own token");
}

#[test]
fn the_sync_api_matches_its_document_on_sqlite() {
    sync_api_matches_its_document(Storage::Embedded);
}

#[test]
fn the_sync_api_matches_its_document_on_postgresql_and_s3() {
    sync_api_matches_its_document(Storage::Services);
}

#[test]
fn the_admin_api_matches_its_document_on_sqlite() {
    admin_api_matches_its_document(Storage::Embedded);
}

#[test]
fn the_admin_api_matches_its_document_on_postgresql_and_s3() {
    admin_api_matches_its_document(Storage::Services);
}
