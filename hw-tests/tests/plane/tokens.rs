//! Admin tokens, and the record of who changed what.

use std::process::Command;

use rackboot_lab::{Plane, Storage, stdout_of};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_token_works_until_it_is_revoked,
    a_read_only_token_writes_by_no_route,
    only_an_admin_token_opens_the_admin_api,
    no_secret_is_stored_or_shown_again,
    each_change_is_recorded_with_who_made_it,
);

const CREDENTIAL: &str = "a-credential-of-a-controller-in-the-lab";

/// They are posted only because they have a body.
const POSTS_THAT_READ: [&str; 4] =
    ["/v1/nodes/search", "/v1/nodes/export", "/v1/devices/search", "/v1/hardware/compare"];

/// Each method and path of the published admin API, with the names of real objects in the paths.
fn admin_routes() -> Vec<(String, String)> {
    let document = concat!(env!("CARGO_MANIFEST_DIR"), "/../contract/admin-plane.yaml");
    let (mut routes, mut path) = (Vec::new(), String::new());
    for line in std::fs::read_to_string(document).unwrap().lines() {
        let key = line.trim().trim_end_matches(':').trim_matches(['"', '\'']);
        if line.starts_with("  ") && key.starts_with('/') {
            let example = |part| if str::starts_with(part, '{') { "r1" } else { part };
            path = key.split('/').map(example).collect::<Vec<_>>().join("/");
        } else if ["get", "post", "put", "patch", "delete"].contains(&key) && path != "/readyz" {
            routes.push((key.to_uppercase(), path.clone()));
        }
    }
    assert!(routes.contains(&("POST".into(), "/v1/edits".into())), "{document} was misread: {routes:?}");
    routes
}

fn request(plane: &Plane, method: &str, path: &str, bearer: &str) -> Command {
    let mut curl = curl(plane, path);
    curl.args(["--request", method, "--header", &format!("Authorization: Bearer {bearer}")]);
    if method != "GET" {
        curl.args(["--json", "{}"]);
    }
    curl
}

fn join_with_credential(site: &Site, token: &str) {
    let sum = hex::encode(Sha256::digest(CREDENTIAL));
    let body = json!({"secret": inside(token)["secret"], "credential_sha256": sum});
    assert_eq!(status_of(curl(&site.plane, "/sync/v1/join").args(["--json", &body.to_string()])), 200);
    assert_eq!(status_of(&mut request(&site.plane, "GET", "/sync/v1/intent", CREDENTIAL)), 200);
}

fn a_token_works_until_it_is_revoked(storage: Storage) {
    let site = Site::start(storage);
    let (ops, viewer) = (site.admin_token("ops --write"), site.admin_token("viewer"));
    assert_says(&site.plane.refusal("token add ops"), &["ops"]);
    let listed = site.plane.json("token list");
    assert_eq!([&named(&listed, "ops")["can_write"], &named(&listed, "viewer")["can_write"]], [true, false]);
    site.write("initrd", random_bytes(3_000_000));
    stdout_of(&mut remote(&site.plane, &ops, "profile set linux --initrd initrd"));
    assert_eq!(site.plane.json("profile show linux")["revision"], 2);
    assert_eq!(status_of(&mut request(&site.plane, "GET", "/v1/profiles", &ops)), 200);

    site.plane.cli("token revoke ops");
    assert_eq!(names(&site.plane.json("token list")), ["viewer"]);
    assert_says(&site.plane.refusal("token revoke ops"), &["ops"]);
    site.admin_token("ops --write");
    assert_says(&refusal_of(&mut remote(&site.plane, &ops, "status")), &["token"]);
    stdout_of(&mut remote(&site.plane, &viewer, "status"));
}

fn a_read_only_token_writes_by_no_route(storage: Storage) {
    let site = Site::start(storage);
    let token = site.admin_token("viewer");
    let state = || ["export", "audit", "token list", "domain list"].map(|line| site.plane.json(line));
    let before = state();
    for line in ["node list", "why n1", "profile list", "export", "domain list", "override list", "audit"] {
        let line = format!("{line} --json");
        assert_eq!(stdout_of(&mut remote(&site.plane, &token, &line)), site.plane.cli(&line));
    }
    for line in ["node remove n1", "domain token r1", "token add mine --write"] {
        assert_says(&refusal_of(&mut remote(&site.plane, &token, line)), &["read"]);
    }
    for (method, path) in admin_routes() {
        let status = status_of(&mut request(&site.plane, &method, &path, &token));
        let reads = method == "GET" || POSTS_THAT_READ.contains(&path.as_str());
        assert!(status != 401 && (status == 403) != reads, "{method} {path} gave {status}");
    }
    assert_eq!(state(), before);
}

fn only_an_admin_token_opens_the_admin_api(storage: Storage) {
    let site = Site::start(storage);
    join_with_credential(&site, &site.join_token("r1"));
    let join_token = site.join_token("r2");
    for (method, path) in admin_routes() {
        assert_eq!(status_of(curl(&site.plane, &path).args(["--request", &method])), 401, "{method} {path}");
        assert_eq!(status_of(&mut request(&site.plane, &method, &path, CREDENTIAL)), 401, "{method} {path}");
    }
    for bearer in [&join_token, inside(&join_token)["secret"].as_str().unwrap()] {
        assert_eq!(status_of(&mut request(&site.plane, "GET", "/v1/profiles", bearer)), 401);
    }
    assert_says(&refusal_of(&mut remote(&site.plane, &join_token, "status")), &["not an admin token"]);
    let admin_token = site.admin_token("ops --write");
    assert_eq!(status_of(&mut request(&site.plane, "GET", "/sync/v1/intent", &admin_token)), 401);
}

fn no_secret_is_stored_or_shown_again(storage: Storage) {
    let site = Site::start(storage);
    let tokens = [site.admin_token("night-shift --write"), site.join_token("r1"), site.join_token("r2")];
    stdout_of(&mut remote(&site.plane, &tokens[0], "node remove n6"));
    join_with_credential(&site, &tokens[1]);
    site.plane.backup(&site.plane.path("fleet.tar"));

    let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let database = match storage {
        Storage::Embedded => {
            site.plane.path("data").read_dir().unwrap().map(|file| read(file.unwrap().path())).collect()
        }
        Storage::Services => site.plane.postgres().dump(),
    };
    let shown =
        ["token list", "audit", "export", "domain list"].map(|line| site.plane.json(line).to_string());
    let mut secrets =
        Vec::from(tokens.each_ref().map(|token| inside(token)["secret"].as_str().unwrap().to_owned()));
    secrets.extend(tokens);
    secrets.push(CREDENTIAL.into());
    for (place, text) in [
        ("the database", database),
        ("the backup", read(site.plane.path("fleet.tar"))),
        ("the listings or the log", shown.concat() + &site.plane.process().log()),
    ] {
        // PostgreSQL dumps bytes in hexadecimal.
        let has = |words: &str| text.contains(words) || text.contains(&hex::encode(words));
        assert!(has("night-shift"), "{place} cannot be searched");
        assert!(!secrets.iter().any(|secret| has(secret)), "a secret is in {place}");
    }
}

fn each_change_is_recorded_with_who_made_it(storage: Storage) {
    let site = Site::start(storage);
    let entries = || {
        let mut entries = site.plane.json("audit").as_array().unwrap().clone();
        entries.sort_by_key(|entry| entry["number"].as_u64());
        entries
    };
    let earlier = entries().len();
    let token = site.admin_token("ops --write");
    stdout_of(&mut remote(&site.plane, &token, "node set n2 --var console=ttyS1"));
    let generation = site.domain("r1")["generation"].clone();
    site.plane.refusal("node set n2 --ip 192.0.2.11");
    site.join("r1").daemon.cli("leave");
    site.plane.cli("token revoke ops");

    let expected = [
        ("user root", "ops"),
        ("token ops", "n2"),
        ("user root", "r1"),
        ("controller r1-1", "join"),
        ("controller r1-1", "left"),
        ("user root", "ops"),
    ];
    let entries = entries().split_off(earlier);
    assert_eq!(column(&json!(entries), "who"), expected.map(|(who, _)| who));
    for (entry, (_, word)) in entries.iter().zip(expected) {
        assert_says(entry["what"].as_str().unwrap(), &[word]);
    }
    assert!(generation.as_str().unwrap().starts_with(&format!("{}-", entries[1]["number"])));
    assert_says(&site.plane.cli("audit"), &["token ops", "n2"]);
}
