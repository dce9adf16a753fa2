//! The NoCloud source, and real cloud-init reading it.

use serde_json::json;

use crate::common::Rack;
use crate::first_boot::run_cloud_init;
use crate::rack::*;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGxhYi1rZXktZm9yLXRlc3RzLW9ubHktMDAwMDAw admin: #1 'ops'";
const NOCLOUD: [&str; 4] = ["user-data", "meta-data", "vendor-data", "network-config"];

fn source_url(cmdline: &str) -> Option<&str> {
    cmdline.split(' ').find_map(|word| word.strip_prefix("ds=nocloud-net;s="))
}

#[test]
fn real_cloud_init_applies_the_example_of_the_manual_and_calls_home() {
    let rack = Rack::with_linux();
    rack.daemon.cli_args(&["node", "set", "n1", "--name", "n001", "--var", &format!("key={KEY}")]);
    rack.set_template("user-data", example("yaml\n#cloud-config"));

    let machine = run_cloud_init(&rack.client, &rack.n(1).cmdline());
    // Debian's cloud-init prefers the short name.
    assert_eq!(machine.hostname, "n001", "{machine:#?}");
    assert!(machine.authorized_keys.lines().any(|line| line == KEY), "{machine:#?}");
    rack.wait_until_up("n001");
    assert_says(&rack.n(1).document("meta-data"), &[&machine.instance_id]);
}

#[test]
fn real_cloud_init_takes_its_name_from_the_default_meta_data_and_runs_no_value_as_a_command() {
    let rack = Rack::with_linux();
    let note = "it's $(echo run); echo \"x\": [y] # z";
    rack.daemon.cli_args(&["node", "set", "n1", "--name", "007", "--var", &format!("note={note}")]);
    rack.set_template(
        "vendor-data",
        "#cloud-config\nbootcmd:\n  - printf 'line <%s>\\n' {{ vars.note | quote }}\n  \
         - [printf, 'list <%s>\\n', {{ vars.note }}]\n",
    );

    let machine = run_cloud_init(&rack.client, &rack.n(1).cmdline());
    assert_eq!(machine.hostname, "007", "{machine:#?}");
    assert_says(&machine.output, &[&format!("line <{note}>\n"), &format!("list <{note}>\n")]);
    assert_ne!(rack.listed("007")["last_event"]["kind"], "up");
}

#[test]
fn any_of_the_four_documents_makes_a_source_and_the_others_have_defaults() {
    let rack = Rack::with_linux();
    let n1 = rack.n(1);
    for given in NOCLOUD {
        rack.set_template(given, "given: {{ name }}\n");
        let cmdline = n1.cmdline();
        let folder = source_url(&cmdline).unwrap_or_else(|| panic!("{given} gives {cmdline}"));
        assert!(cmdline.contains("host=n1") && folder.starts_with(ORIGIN), "{cmdline}");
        for name in NOCLOUD {
            let content = n1.text(&format!("{folder}{name}"));
            assert_eq!(content, n1.document(name));
            match name {
                _ if name == given => assert_eq!(parse_yaml(&content)["given"], "n1"),
                "meta-data" => assert_eq!(parse_yaml(&content)["local-hostname"], "n1"),
                _ => assert!([json!(null), json!({})].contains(&parse_yaml(&content)), "{name}: {content}"),
            }
        }
        rack.daemon.cli(&format!("profile set linux --unset templates.{given}"));
    }
}

#[test]
fn the_instance_id_is_the_nodes_own_and_outlasts_a_new_name() {
    let rack = Rack::with_linux();
    rack.add_nodes([2]);
    rack.set_template("user-data", "#cloud-config\nid: {{ id }}\n");
    let instance_id = |number| parse_yaml(&rack.n(number).document("meta-data"))["instance-id"].clone();
    let first = instance_id(1);
    assert_eq!(first, parse_yaml(&rack.n(1).document("user-data"))["id"]);
    assert_ne!(first, instance_id(2));
    rack.daemon.cli("node set n1 --name renamed");
    assert_eq!(instance_id(1), first);
}

#[test]
fn other_documents_make_no_source() {
    let rack = Rack::with_linux();
    rack.set_template("ks", "text\n");
    assert_eq!(rack.n(1).cmdline(), "host=n1");
    for name in NOCLOUD {
        assert_eq!(rack.n(1).status("GET", &format!("/documents/{name}")), 404, "{name}");
    }
}

#[test]
fn a_command_line_keeps_a_source_of_its_own() {
    let rack = Rack::with_linux();
    rack.set_template("user-data", "#cloud-config\n");
    rack.daemon.cli("profile set linux --cmdline ds=nocloud;s={{documents_url}}");
    assert_eq!(rack.n(1).cmdline(), format!("ds=nocloud;s={ORIGIN}/profiles/linux/3/documents/"));

    rack.daemon.cli("profile set linux --cmdline threads=4");
    assert!(source_url(&rack.n(1).cmdline()).is_some(), "`threads=` was taken for `ds=`");
}
