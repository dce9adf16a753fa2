//! `--boot`: where the override is written, and under which ETag.

use serde_json::json;

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::rack::*;
use crate::stand_in::*;

const SETTINGS: &str = "/redfish/v1/Systems/1/Pending";

#[test]
fn the_override_is_sent_with_the_tag_that_the_bmc_takes() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    // The ETag that it gives, the only If-Match that it takes, and its status for any other.
    let cases = [
        (Some("\"a\""), Some("\"a\""), 412),
        (Some("W/\"a\""), Some("W/\"a\""), 412),
        (Some("W/\"a\""), Some("\"a\""), 412),
        (Some("W/\"a\""), None, 412),
        (Some("\"a\""), Some("*"), 412),
        (None, Some("*"), 428),
        (Some(""), None, 400),
    ];
    for (given, taken, status) in cases {
        bmc.habit(move |request, service| match request.method.as_str() {
            "GET" => Some(service.answer(request).with("etag", given?)),
            _ => (request.header("if-match") != taken).then(|| error(status, "Base.1.8.PreconditionFailed")),
        });
        let output = attempt(&rack.daemon, "power on n1 --boot network");
        assert!(output.status.success(), "{given:?} and {taken:?}: {output:?}");
    }
    assert_eq!(bmc.commands(), vec!["Pxe"; cases.len()]);
}

#[test]
fn a_tag_in_the_body_serves_as_well() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.with(|service| service.tree[SYSTEM]["@odata.etag"] = json!("\"b\""));
    rack.log_in("");
    rack.power("on n1 --boot disk");
    assert_eq!(bmc.count(|request| request.header("if-match") == Some("\"b\"")), 1);
}

#[test]
fn the_settings_object_is_used_only_if_it_has_the_override() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.with(|service| service.tree[SYSTEM]["@Redfish.Settings"] = json!({"SettingsObject": link(SETTINGS)}));
    rack.log_in("");
    rack.power("on n1 --boot network");
    for boot in [json!({"BootOrder": []}), json!({"BootSourceOverrideTarget": "None"})] {
        bmc.with(|service| service.tree.put(SETTINGS, json!({"Boot": boot})));
        rack.power("on n1 --boot network");
    }
    let paths: Vec<_> = bmc.with(|service| service.commands.iter().map(|one| one.path.clone()).collect());
    assert_eq!(paths, [SYSTEM, SYSTEM, SETTINGS]);
}

#[test]
fn a_node_whose_next_boot_cannot_be_chosen_is_not_switched() {
    let rack = Rack::empty();
    let [lacking, refusing] = [1, 2].map(|number| rack.plain_node(number));
    lacking.with(|service| service.tree[SYSTEM]["Boot"] = json!({"BootOrder": ["Boot0001"]}));
    refusing
        .habit(|request, _| (request.method == "PATCH").then(|| error(412, "Base.1.8.PreconditionFailed")));
    rack.log_in("");
    assert_says(&failure(&rack.daemon, "power cycle n1 --boot network"), "leave out --boot");
    assert_says(&failure(&rack.daemon, "power cycle n2 --boot network"), "412");
    assert_eq!([lacking.commands().len(), refusing.commands().len()], [0, 0]);
    assert_eq!(rack.power("cycle all"), ["n[1-2] cycled"]);
}
