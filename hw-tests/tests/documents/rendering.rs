//! What a template can use, and what `render` shows.

use serde_json::{Value, json};

use crate::common::{NETWORK, Rack};
use crate::rack::*;

#[test]
fn render_shows_what_the_node_gets() {
    let rack = Rack::with_linux();
    rack.daemon.cli("node set n1 --var key=größe:#1");
    rack.set_template("user-data", example("yaml\n#cloud-config"));
    rack.set_template("ks.cfg", "network --hostname={{ name }}");
    let n1 = rack.n(1);

    let boot = rack.daemon.json("render n1");
    assert_eq!([&boot["profile"], &boot["revision"]], [&json!("linux"), &json!(3)]);
    assert_eq!([&boot["script"], &boot["cmdline"]], [&n1.text("/boot.ipxe"), &n1.cmdline()]);
    let names: Vec<String> = serde_json::from_value(boot["documents"].clone()).unwrap();
    assert!(["ks.cfg", "user-data"].iter().all(|name| names.contains(&name.to_string())), "{names:?}");
    assert_says(&rack.daemon.cli("render n1"), &[&n1.text("/boot.ipxe"), "ks.cfg", "user-data"]);

    for name in names.iter().map(String::as_str).chain(["meta-data"]) {
        let served = n1.document(name);
        assert_eq!(rack.daemon.json(&format!("render n1 {name}"))["content"], served);
        assert_eq!(rack.daemon.cli(&format!("render n1 {name}")), served);
    }
}

#[test]
fn render_previews_another_profile_and_changes_nothing() {
    let rack = Rack::with_linux();
    rack.write("note", "{{ profile }} for {{ name }} in {{ labels.rack }}");
    rack.daemon.cli("profile set rescue --kernel vmlinuz --cmdline single --template note=note");
    assert_says(&rack.daemon.refusal("render n1 note --profile rescue"), &["labels.rack"]);

    rack.daemon.cli("node set n1 --label rack=r1");
    assert_eq!(rack.daemon.json("render n1 note --profile rescue")["content"], "rescue for n1 in r1");
    assert_eq!(rack.daemon.json("render n1 --profile rescue")["cmdline"], "single");
    assert_eq!(rack.n(1).cmdline(), "host=n1");
}

#[test]
fn render_names_what_it_cannot_find() {
    let rack = Rack::with_linux();
    rack.set_template("ks", "text");
    assert_says(&rack.daemon.refusal("render n9"), &["n9"]);
    assert_says(&rack.daemon.refusal("render n1 preseed"), &["preseed"]);
    assert_says(&rack.daemon.refusal("render n1 --profile absent"), &["absent"]);
    rack.daemon.cli("node set n1 --profile local-disk");
    assert_says(&rack.daemon.refusal("render n1 ks"), &["disk"]);
    assert_eq!(rack.daemon.json("render n1")["script"], rack.n(1).text("/boot.ipxe"));
}

#[test]
fn a_template_has_all_the_values_of_the_command_line() {
    let rack = Rack::start(&format!("dns_domain = 'lab.internal'\n{NETWORK}router = '192.0.2.254'"));
    rack.try_vars(json!({ "k": "v" })).unwrap();
    rack.daemon.cli("node set n1 --alias x1 --bmc-ip 192.0.2.51 --label a-b=c");
    rack.write_random("vmlinuz", 100);
    let folder = format!("{ORIGIN}/profiles/linux/1/documents/");
    let expected = json!({
        "name": "n1", "aliases": ["x1"], "bmc_ip": "192.0.2.51", "labels['a-b']": "c", "vars.k": "v",
        "mac": "02:00:00:00:00:11", "ip": "192.0.2.11", "interface": "eth0",
        "netmask": "255.255.255.0", "prefix": 24, "router": "192.0.2.254", "domain": "lab.internal",
        "server": "192.0.2.1", "server_url": ORIGIN, "profile": "linux", "revision": 1,
        "documents['all.json']": format!("{folder}all.json"), "documents_url": folder,
        "phone_home_url": format!("{ORIGIN}/phone-home"),
    });
    let fields = expected.as_object().unwrap().keys().map(|value| format!(r#""{value}": {{{{ {value} }}}}"#));
    rack.write("all", format!("{{ {} }}", fields.collect::<Vec<_>>().join(", ")));
    rack.write("url", "{{ files.rootfs }}");
    rack.daemon.cli(
        "profile set linux --select all --kernel vmlinuz --file rootfs=vmlinuz --template all.json=all \
         --template url=url",
    );
    let n1 = rack.n(1);
    assert_eq!(serde_json::from_str::<Value>(&n1.document("all.json")).unwrap(), expected);
    assert_eq!(n1.fetch(&n1.document("url")).unwrap().len(), 100);
}

#[test]
fn a_boot_that_is_under_way_keeps_the_documents_of_its_revision() {
    let rack = Rack::with_linux();
    rack.set_template("ks", "old");
    rack.daemon.cli_args(&[
        "profile",
        "set",
        "linux",
        "--cmdline",
        "{{ documents.ks }} {{ phone_home_url }}",
    ]);
    let n1 = rack.n(1);
    let url = format!("{ORIGIN}/profiles/linux/3/documents/ks");
    assert_eq!(n1.cmdline(), format!("{url} {ORIGIN}/phone-home"));

    rack.set_template("ks", "new");
    assert_eq!([n1.text(&url), n1.document("ks")], ["old", "new"]);
    assert_eq!(n1.status("GET", "/profiles/linux/9/documents/ks"), 404);
}

#[test]
fn a_node_edit_is_live_at_once() {
    let rack = Rack::with_linux();
    rack.set_template("note", "{{ vars.state | default('unset') }}\n");
    assert_eq!(rack.n(1).document("note"), "unset\n");
    rack.daemon.cli("node set n1 --var state=set");
    assert_eq!(rack.n(1).document("note"), "set\n");
}

#[test]
fn a_filter_on_a_block_works_or_is_refused() {
    let rack = Rack::with_linux();
    for (template, expected) in [
        ("{% filter upper %}a {{ name }}{% endfilter %}", "A N1"),
        ("{% set held %}a {{ name }}{% endset %}{{ held | upper }}", "A N1"),
        ("{% set held %}{{ name }}{% endset %}{{ 'same' if held == name else 'other' }}", "same"),
    ] {
        match rack.try_template("note", template) {
            Ok(()) => assert_eq!(rack.n(1).document("note"), expected, "{template}"),
            Err(message) => assert_says(&message, &["note", "block"]),
        }
    }
}

#[test]
fn a_cloud_config_whose_header_is_not_first_is_refused() {
    let rack = Rack::with_linux();
    for above in ["# made by hand\n", "---\n"] {
        let refusal =
            rack.try_template("user-data", format!("{above}#cloud-config\nhostname: a\n")).unwrap_err();
        assert_says(&refusal, &["user-data", "put that line first"]);
    }
    rack.set_template("user-data", "\n#cloud-config\n# made by hand\nhostname: a\n");
}

#[test]
fn a_value_that_looks_like_a_marker_stays_as_it_is() {
    let rack = Rack::with_linux();
    rack.daemon.cli("node set n1 --var v=\u{fdd0}0\u{fdd1}");
    rack.set_template(
        "note",
        "{{ name }} {{ vars.v }} {% set both %}{{ name }}{{ vars.v }}{% endset %}{{ both | upper }}",
    );
    assert_eq!(rack.n(1).document("note"), "n1 \u{fdd0}0\u{fdd1} N1\u{fdd0}0\u{fdd1}");
}
