//! Join tokens, and the controllers of a domain.

use rackboot_lab::{Host, Plane, Storage, wait_until};
use serde_json::json;

use crate::reading::*;
use crate::site::*;

on_both_storages!(
    a_secondary_gets_the_same_intent_and_a_new_primary_revokes_only_the_old_one,
    a_join_token_lasts_its_days,
    a_held_change_is_shown_and_approved_for_the_whole_domain,
);

fn a_secondary_gets_the_same_intent_and_a_new_primary_revokes_only_the_old_one(storage: Storage) {
    let site = Site::start(storage);
    let (first, secondary) = (site.join("r1"), site.join("r1 --secondary"));
    wait_for_bootable(&secondary, 3);
    secondary.assert_n1_boots(&kernel());
    assert_eq!(secondary.daemon.json("export"), first.daemon.json("export"));

    let replacement = site.join("r1");
    let controllers = &site.domain("r1")["controllers"];
    assert_eq!(names(controllers), ["r1-3", "r1-2", "r1-1"]);
    assert_eq!(column(controllers, "role"), ["primary", "secondary", "primary"]);
    assert_eq!(column(controllers, "state"), ["current", "current", "revoked"]);
    assert_eq!(site.node("n1")["placement"]["controller"], "r1-3");

    site.plane.cli("node remove n3");
    wait_for_nodes(&replacement.daemon, &["n1", "n2"]);
    wait_for_nodes(&secondary.daemon, &["n1", "n2"]);
    first.daemon.refusal("sync now");
    assert_eq!(names(&first.daemon.json("node list")), ["n1", "n2", "n3"]);

    site.plane.cli("controller revoke r1-2");
    secondary.daemon.refusal("sync now");
    replacement.daemon.cli("sync now");
    assert_says(&site.plane.refusal("controller revoke r1-9"), &["r1-9"]);
}

fn a_join_token_lasts_its_days(storage: Storage) {
    let mut site = Site::start(storage);
    let [week, same_week, month] = ["r1", "r2", "r2 --days 30"].map(|arguments| site.join_token(arguments));
    let (early, late) = (site.rack(), site.rack());
    site.restart_later("+167h");
    early.daemon.cli(&format!("join {week}"));
    site.restart_later("+169h");
    assert_says(&late.daemon.refusal(&format!("join {same_week}")), &["expired"]);
    late.daemon.cli(&format!("join {month}"));
    assert_eq!(names(&late.daemon.json("node list")), ["n4", "n5", "n6"]);
}

fn a_held_change_is_shown_and_approved_for_the_whole_domain(storage: Storage) {
    let site = Site::start(storage);
    let racks = [site.join("r1"), site.join("r1 --secondary")];
    site.plane.cli("node remove rack=r1");
    for controller in ["r1-1", "r1-2"] {
        site.wait_for_state(controller, "held");
        assert_eq!(site.controller(controller)["reported"]["held"]["reason"], "Empty");
    }
    assert_says(&site.plane.json("status")["attention"].to_string(), &["r1", "approve"]);
    assert_says(&site.plane.cli("domain show r1"), &["r1-1", "r1-2", "held"]);

    site.plane.cli("domain approve r1");
    racks.iter().for_each(|rack| wait_for_nodes(&rack.daemon, &[]));
    wait_until("nothing is held", || column(&site.domain("r1")["controllers"], "state") == ["current"; 2]);
}

fn urls_in_a_token(listen: &str, arguments: &[&str]) -> serde_json::Value {
    let mut plane = Plane::prepare(&Host::new(), listen, Storage::Embedded);
    plane.arguments = arguments.iter().map(|&argument| argument.into()).collect();
    plane.launch();
    plane.cli("domain add r1 --select rack=r1");
    inside(plane.cli("domain token r1").trim())["urls"].clone()
}

#[test]
fn a_join_token_has_the_given_urls_or_else_the_address_or_the_host_name() {
    let given = ["--url", "https://b.example:8443", "--url", "https://a.example"];
    assert_eq!(urls_in_a_token("127.0.0.1:8443", &given), json!([given[1], given[3]]));
    assert_eq!(urls_in_a_token("127.0.0.1:8443", &[]), json!(["https://127.0.0.1:8443"]));
    let host_name = nix::unistd::gethostname().unwrap().into_string().unwrap();
    assert_eq!(urls_in_a_token("0.0.0.0:8443", &[]), json!([format!("https://{host_name}:8443")]));
}
