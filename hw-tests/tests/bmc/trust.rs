//! Which servers get a password.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::common::Rack;
use crate::fixture::{assert_says, wait_for};
use crate::rack::*;
use crate::stand_in::*;

#[test]
fn a_changed_key_gets_no_password_until_it_is_approved() {
    let mut rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    assert_eq!(rack.settled_bmcs()[0]["key"], bmc.pin());
    let before = bmc.secrets_received();

    rack.daemon.stop(Signal::SIGKILL);
    bmc.change_key();
    rack.daemon.launch();
    assert_says(&failure(&rack.daemon, "power off n1"), "bmc approve");
    rack.give_login("--session", PASSWORD);
    assert_says(&failure(&rack.daemon, "bmc refresh"), "bmc approve");
    assert_eq!(rack.settled_states(), ["key_changed"]);
    assert_says(&rack.daemon.cli("bmc list"), &bmc.pin());
    assert_eq!(bmc.secrets_received(), before);

    rack.daemon.cli("bmc approve n1");
    wait_for("it is read", || rack.settled_states(), |states| states == &["ok"]);
    assert_eq!(rack.settled_bmcs()[0]["key"], bmc.pin());
    assert_eq!(rack.power("off n1"), ["n1 off"]);
}

#[test]
fn an_approval_is_for_the_key_that_was_listed() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    let before = bmc.secrets_received();
    bmc.change_key();
    failure(&rack.daemon, "bmc refresh");
    bmc.change_key();
    rack.daemon.cli("bmc approve n1");
    assert_eq!(rack.settled_states(), ["key_changed"]);
    assert_eq!(bmc.secrets_received(), before);
}

#[test]
fn another_mac_address_is_another_bmc_with_a_key_of_its_own() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.daemon.cli(&format!("node set n1 --bmc-mac {}", bmc_mac(9)));
    rack.log_in("");
    bmc.change_key();
    rack.daemon.cli(&format!("node set n1 --bmc-mac {}", bmc_mac(1)));
    assert_eq!(rack.settled_states(), ["ok"]);
    assert_eq!(rack.settled_bmcs()[0]["key"], bmc.pin());
}

#[test]
fn links_and_redirects_lead_to_no_other_server() {
    let rack = Rack::empty();
    let other = rack.plug_in_bmc(2, Tree::of_node(1));
    let (mut tree, elsewhere) = (Tree::of_node(1), format!("https://{}", bmc_ip(2)));
    tree[ROOT]["Links"]["Sessions"] = link(&format!("{elsewhere}{SESSIONS}"));
    tree[SYSTEM]["Memory"] = link(&format!("//{}{SYSTEM}/Memory", bmc_ip(2)));
    tree[SYSTEM]["Actions"]["#ComputerSystem.Reset"]["target"] = json!(format!("{elsewhere}{RESET}"));
    let nics = format!("{SYSTEM}/EthernetInterfaces");
    tree[&nics]["Members@odata.nextLink"] = json!(format!("{elsewhere}{nics}?$skip=1"));
    tree.remove_field(&nics, "Members@odata.count");
    let bmc = rack.node_with(1, tree);
    let neighbour = Bmc::start(&bmc.host, 8443, Tree::of_node(1));
    // With the same key, only the refusal to follow keeps the password from them.
    other.share_key_of(&bmc);
    neighbour.share_key_of(&bmc);
    rack.log_in("");

    for options in ["", "--session"] {
        rack.give_login(options, PASSWORD);
        bmc.habit(|_, _| None);
        attempt(&rack.daemon, "power off n1");
        for origin in [elsewhere.clone(), format!("https://{}:8443", bmc_ip(1))] {
            for path in [ROOT, SESSIONS, SYSTEMS] {
                let location = format!("{origin}{path}");
                bmc.habit(move |request, _| {
                    (request.path == path).then(|| Response::new(307, "").with("location", &location))
                });
                attempt(&rack.daemon, "bmc refresh");
            }
        }
    }
    assert_eq!([other.requests().len(), neighbour.requests().len()], [0, 0]);
    assert_eq!(each(&rack.facts("n1"), "memory.module", "slot").len(), 4);
}

#[test]
fn a_redirect_within_the_bmc_is_followed() {
    let rack = Rack::empty();
    let mut tree = Tree::of_node(1);
    tree[ROOT]["Systems"] = link("/redfish/v1/Moved");
    let bmc = rack.node_with(1, tree);
    bmc.answer_next("GET", "/redfish/v1/Moved", [Response::new(308, "").with("location", SYSTEMS)]);
    rack.log_in("");
    assert_eq!(rack.facts("n1")["serial"], "SERIAL0001");
}
