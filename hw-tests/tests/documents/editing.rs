//! Writing templates, and the edits that are refused because one would fail.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::common::Rack;
use crate::fleet::add_node;
use crate::rack::*;

fn revision(rack: &Rack) -> Value {
    rack.listed("n1")["next_boot"]["revision"].clone()
}

#[test]
fn each_change_of_a_template_makes_a_revision_that_outlives_its_file_and_a_crash() {
    let mut rack = Rack::with_linux();
    rack.set_template("first", "one");
    rack.set_template("second", "two");
    rack.set_template("second", "two");
    assert_eq!(revision(&rack), 3);
    rack.daemon.cli("profile set linux --cmdline quiet");
    std::fs::remove_file(rack.daemon.path("template")).unwrap();
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    assert_eq!(["first", "second"].map(|name| rack.n(1).document(name)), ["one", "two"]);

    rack.daemon.cli("profile set linux --unset templates.first");
    assert_eq!(revision(&rack), 5);
    assert_eq!(rack.n(1).status("GET", "/documents/first"), 404);
    assert_eq!(rack.daemon.json("export")["profiles"][0]["templates"], json!({ "second": "two" }));
}

#[test]
fn apply_takes_the_text_or_a_file_beside_it_and_replaces_all_templates() {
    let rack = Rack::with_linux();
    rack.set_template("earlier", "text");
    std::fs::create_dir(rack.daemon.path("site")).unwrap();
    rack.write("site/ks.cfg", "network --hostname={{ name }}\n");
    rack.write(
        "site/all.yaml",
        "profiles:\n- name: linux\n  kernel: ../vmlinuz\n  select: all\n  templates:\n    \
         ks: { file: ks.cfg }\n    word: ks.cfg\n    user-data: |\n      #cloud-config\n      hostname: {{ name }}\n",
    );
    rack.daemon.cli("apply site/all.yaml");
    let n1 = rack.n(1);
    assert_eq!([n1.document("ks"), n1.document("word")], ["network --hostname=n1\n", "ks.cfg"]);
    assert_eq!(parse_yaml(&n1.document("user-data")), json!({ "hostname": "n1" }));
    assert_eq!(n1.status("GET", "/documents/earlier"), 404);

    std::fs::remove_file(rack.daemon.path("site/ks.cfg")).unwrap();
    assert_says(&rack.daemon.refusal("apply site/all.yaml"), &["ks.cfg", "No such file"]);
}

#[test]
fn an_export_carries_each_template_exactly() {
    let first = Rack::with_linux();
    let templates = json!({
        "user-data": "#cloud-config\nhostname: {{ name }}\n",
        "indented": "  leading\n\ttab\ntrailing  \n\n\n",
        "unended": "größe 🚀\nno line end",
        "blank": "\n",
        "empty": "",
        "number": "007",
        "mapping": "file: vmlinuz",
        "markers": "a\n---\n...\n# b\n\u{1b}[0m\n",
    });
    for (name, text) in templates.as_object().unwrap() {
        first.set_template(name, text.as_str().unwrap());
    }
    assert_eq!(parse_yaml(&first.daemon.cli("export"))["profiles"][0]["templates"], templates);
    for export in ["export", "export --json"] {
        let second = Rack::with_linux();
        second.write("all", first.daemon.cli(export));
        second.daemon.cli("apply all");
        assert_eq!(second.daemon.json("export")["profiles"][0]["templates"], templates);
        assert_says(&second.daemon.cli("apply all"), &["nothing to change"]);
    }
}

#[test]
fn a_template_may_be_saved_as_windows_saves_it() {
    let rack = Rack::with_linux();
    rack.write(
        "all.yaml",
        "profiles: [{ name: linux, kernel: vmlinuz, select: all, templates: { run: { file: template } } }]",
    );
    let unix = "#!/bin/sh\necho größe {{ name }}\n";
    let windows = unix.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let forms: [Vec<u8>; 5] = [
        windows.into(),
        format!("\u{feff}{unix}").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ];
    for form in forms {
        rack.write("template", &form);
        for edit in ["profile set linux --template run=template", "apply all.yaml"] {
            rack.daemon.cli(edit);
            assert_eq!(rack.n(1).document("run"), "#!/bin/sh\necho größe n1\n", "`{edit}` with {form:x?}");
            rack.daemon.cli("profile set linux --unset templates.run");
        }
    }
    assert_says(&rack.try_template("run", b"\x1f\x8b\x08\0\xff\xfe").unwrap_err(), &["template"]);
}

#[test]
fn a_name_that_is_no_part_of_a_url_is_refused() {
    let rack = Rack::with_linux();
    for name in ["..", "a/b", "a b", "a?b", "a#b", "a%2f"] {
        rack.write("template", "text");
        let template = format!("{name}=template");
        let output = rack.daemon.cli_command(&["profile", "set", "linux", "--template", &template]).output();
        assert_says(&String::from_utf8_lossy(&output.unwrap().stderr), &[name]);
    }
    assert_eq!(revision(&rack), 1);
}

#[test]
fn a_template_that_fails_for_any_node_is_refused_with_the_cause() {
    let rack = Rack::with_linux();
    rack.add_nodes(2..=3);
    rack.daemon.cli("node set n1,n3 --var key=k --var mtu=9000");
    rack.daemon.cli("node set n2 --var mtu=jumbo");
    let before = rack.daemon.json("export");
    for (name, text, words) in [
        ("user-data", "#cloud-config\n\nkey: {{ vars.key }}\n", &["n2", "vars.key"][..]),
        ("ks", "{{ hostname }}", &["hostname"]),
        ("ks", "{{ documents.absent }}", &["absent"]),
        ("ks", "{{ vars.mtu | int }}", &["n2"]),
        ("ks", "a\nb\n{% if %}", &["line 3"]),
        ("ks", "{{ name | shout }}", &["shout"]),
        ("ks", "{% include 'rackboot.toml' %}", &["include"]),
        ("user-data", "#cloud-config\na: [{{ name }}\n", &["YAML"]),
        ("a.yml", "a: 1\n{% if name == 'n3' %} b: c: d{% endif %}\n", &["n3", "YAML"]),
        ("a.ign", r#"{"a": {{ name }},}"#, &["JSON"]),
    ] {
        let message = rack.try_template(name, text).expect_err(text);
        assert_says(&message, &[&[name], words].concat());
    }
    assert_eq!(rack.daemon.json("export"), before);
}

#[test]
fn a_dry_run_checks_a_template_and_keeps_nothing() {
    let rack = Rack::with_linux();
    let edit = "profile set linux --template ks=ks --dry-run";
    rack.write("ks", "{{ vars.key }}");
    assert_says(&rack.daemon.refusal(edit), &["vars.key"]);
    rack.write("ks", "{{ name }}");
    rack.daemon.cli(edit);
    assert_eq!(rack.n(1).status("GET", "/documents/ks"), 404);
}

#[test]
fn a_template_that_the_command_line_names_cannot_be_removed() {
    let rack = Rack::with_linux();
    rack.set_template("ks", "text");
    rack.daemon.cli("profile set linux --cmdline inst.ks={{documents.ks}}");
    assert_says(&rack.daemon.refusal("profile set linux --unset templates.ks"), &["documents.ks"]);
}

#[test]
fn any_edit_that_would_give_a_node_a_failing_template_is_refused() {
    let rack = Rack::with_linux();
    rack.add_nodes(2..=3);
    rack.daemon.cli("node set n1 --label role=keyed --var key=k");
    rack.daemon.cli("node set n3 --label role=keyed --profile linux");
    rack.write("ks", "key {{ vars.key }}\n");
    rack.daemon.cli("profile set keyed --kernel vmlinuz --select role=keyed --priority 5 --template ks=ks");
    rack.write("nodes.csv", "name,mac,ip,role\nn4,02:00:00:00:00:14,192.0.2.14,keyed\n");
    rack.write(
        "n1.yaml",
        "nodes: [{ name: n1, labels: { role: keyed }, \
         interfaces: [{ name: eth0, mac: '02:00:00:00:00:11', ip: 192.0.2.11 }] }]",
    );
    let before = rack.daemon.json("export");
    for (edit, node) in [
        ("node set n1 --unset vars.key", "n1"),
        ("apply n1.yaml", "n1"),
        ("node set n2 --label role=keyed", "n2"),
        ("node set n2 --profile keyed", "n2"),
        ("node set n3 --unset profile", "n3"),
        (&format!("{} --label role=keyed", add_node(4)), "n4"),
        ("node import nodes.csv", "n4"),
        ("profile set keyed --select all", "n2"),
    ] {
        assert_says(&rack.daemon.refusal(edit), &[node, "ks", "vars.key"]);
    }
    assert_eq!(rack.daemon.json("export"), before);
}

#[test]
fn removing_a_profile_is_refused_if_the_one_behind_it_fails() {
    let rack = Rack::with_linux();
    rack.daemon.cli("profile set front --kernel vmlinuz --select all --priority 5");
    rack.set_template("ks", "{{ vars.key }}");
    assert_says(&rack.daemon.refusal("profile remove front"), &["n1", "vars.key"]);
}
