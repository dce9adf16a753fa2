//! Scripts and other text, where a value that could do harm is refused.

use rackboot_lab::Host;
use serde_json::json;

use super::{assert_none, is_line_break_or_control, outcomes};
use crate::common::Rack;
use crate::rack::*;

fn is_plain(value: &str) -> bool {
    value.chars().all(|letter| letter.is_ascii_alphanumeric() || " _-.:/=,+@%".contains(letter))
}

/// Each value is put in as it is, or refused. `is_allowed` gives no verdict where the manual leaves it open.
#[track_caller]
fn assert_verbatim_or_refused(name: &str, template: &str, is_allowed: fn(&str) -> Option<bool>) {
    let mut faults = Vec::new();
    for (value, outcome) in outcomes(name, &[template]) {
        let is_right = match &outcome {
            Ok(documents) => {
                is_allowed(value) != Some(false) && documents[0] == template.replace("{{ vars.v }}", value)
            }
            Err(message) => {
                is_allowed(value) != Some(true) && message.contains(name) && message.contains("n1")
            }
        };
        if !is_right {
            faults.push(format!("{value:?} gives {outcome:?}"));
        }
    }
    assert_none(&faults);
}

#[test]
fn a_script_takes_only_plain_values() {
    assert_verbatim_or_refused("menu.ipxe", "#!ipxe\necho {{ vars.v }}\nboot\n", |value| {
        (value != "größe").then(|| is_plain(value))
    });
}

#[test]
fn other_text_takes_any_value_that_stays_on_its_line() {
    assert_verbatim_or_refused("ks.cfg", "network --hostname={{ vars.v }}\nreboot\n", |value| {
        let is_harmless = !value.contains(is_line_break_or_control) && !value.ends_with('\\');
        (!value.contains('\t')).then_some(is_harmless)
    });
}

#[test]
fn a_shell_reads_a_quoted_value_as_one_word() {
    let template =
        "#!/bin/sh\n# {{ vars.v | quote }}\nprintf '<%s>' {{ vars.v | quote }} a{{ vars.v | quote }}\n";
    let (host, folder) = (Host::new(), tempfile::tempdir().unwrap());
    let mut faults = Vec::new();
    for (value, outcome) in outcomes("run", &[template]) {
        match outcome {
            Ok(documents) => {
                std::fs::write(folder.path().join("run"), &documents[0]).unwrap();
                let output = host.command("sh").arg("run").current_dir(&folder).output().unwrap();
                if output.stdout != format!("<{value}><a{value}>").as_bytes() || !output.stderr.is_empty() {
                    faults.push(format!("{value:?} gives {:?}, and so {output:?}", documents[0]));
                }
            }
            Err(_) if value.contains(is_line_break_or_control) => {}
            Err(message) => faults.push(format!("{value:?} is refused: {message}")),
        }
    }
    assert_none(&faults);
}

#[test]
fn even_quoted_a_value_adds_no_line_to_a_boot_loaders_script() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "it's $x; {y}" })).unwrap();
    rack.set_template("grub.cfg", "set note={{ vars.v | quote }}\n");
    assert_eq!(rack.n(1).document("grub.cfg"), "set note='it'\\''s $x; {y}'\n");
    for value in ["a\nreboot", "a\rreboot"] {
        assert_says(&rack.try_vars(json!({ "v": value })).unwrap_err(), &["grub.cfg"]);
    }

    // iPXE has no quotes.
    for value in ["a ; reboot ", "a && reboot ", "${mac}"] {
        rack.try_vars(json!({ "v": value })).unwrap();
        for (name, first_line) in [("menu.ipxe", ""), ("menu", "#!ipxe\n")] {
            let template = format!("{first_line}echo {{{{ vars.v | quote }}}}\n");
            assert_says(&rack.try_template(name, template).expect_err(value), &[name]);
        }
    }
}

#[test]
fn a_script_is_known_by_its_name_or_its_first_line() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "a; b" })).unwrap();
    rack.set_template("text", "echo {{ vars.v }}\n");
    for (name, first_line) in [
        ("user-data", "#!/bin/sh\n"),
        ("user-data", "## template: jinja\n#cloud-config\n"),
        ("a.sh", ""),
        ("a.ipxe", ""),
        ("grub.cfg", ""),
        ("grub", ""),
    ] {
        let refusal = rack.try_template(name, format!("{first_line}echo {{{{ vars.v }}}}\n"));
        assert_says(&refusal.expect_err(name), &[name, "n1"]);
    }
}

#[test]
fn a_list_or_a_table_is_held_to_the_same_rules() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "$(echo run)" })).unwrap();
    for expression in ["vars", "[vars.v]", "vars.v | tojson", "vars.v | safe"] {
        let refusal = rack.try_template("a.sh", format!("echo {{{{ {expression} }}}}\n"));
        assert_says(&refusal.expect_err(expression), &["a.sh"]);
    }
}

#[test]
fn no_value_adds_a_line_or_a_command_to_the_boot_script() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "first" })).unwrap();
    rack.daemon.cli_args(&["profile", "set", "linux", "--cmdline", "a {{ vars.v }} b"]);
    let n1 = rack.n(1);
    let lines = n1.text("/boot.ipxe").lines().count();
    for value in super::VALUES.iter().filter(|value| !is_plain(value)) {
        match rack.try_vars(json!({ "v": value })) {
            Ok(()) => {
                let cmdline = n1.cmdline();
                let acts = |word: &str| {
                    word.starts_with('#') || word.contains("${") || [";", "&&", "||"].contains(&word)
                };
                assert!(
                    cmdline.ends_with(" b") && !cmdline.split(' ').any(acts),
                    "{value:?} gives {cmdline:?}"
                );
                assert!(!cmdline.contains(is_line_break_or_control), "{value:?} gives {cmdline:?}");
                assert_eq!(n1.text("/boot.ipxe").lines().count(), lines, "{value:?}");
            }
            Err(message) => assert_says(&message, &["n1", "command line"]),
        }
    }
}

#[test]
fn quoting_inside_quotes_is_refused_where_it_would_not_protect() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({"v": "word"})).unwrap();
    rack.set_template("run.sh", "echo \"{{ vars.v | quote }}\"\n");
    assert_says(&rack.try_vars(json!({"v": "$(echo run)"})).unwrap_err(), &["run.sh", "inside quotes"]);
}

#[test]
fn xml_is_escaped_and_a_list_is_json() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({"v": "</a><b x=\"1\">&"})).unwrap();
    rack.set_template("autoyast", "<a>{{ vars.v }}</a>");
    assert_eq!(rack.n(1).document("autoyast"), "<a>&lt;/a&gt;&lt;b x=&quot;1&quot;&gt;&amp;</a>");
    assert_says(&rack.try_template("more.xml", "<a><![CDATA[{{ vars.v }}]]></a>").unwrap_err(), &["CDATA"]);
    rack.set_template("list", "[{\"a\": \"{{ vars.v }}\"}]");
    assert_eq!(parse_yaml(&rack.n(1).document("list")), json!([{"a": "</a><b x=\"1\">&"}]));
}
