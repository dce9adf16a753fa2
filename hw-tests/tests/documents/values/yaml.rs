//! YAML, as PyYAML reads it.

use serde_json::json;

use super::{assert_none, expected, outcomes};
use crate::common::Rack;
use crate::rack::*;

/// Each position is a template and the JSON that it must amount to.
#[track_caller]
fn assert_values_stay_text(positions: &[(&str, &str)]) {
    let templates: Vec<&str> = positions.iter().map(|&(template, _)| template).collect();
    let (mut faults, mut cases) = (Vec::new(), Vec::new());
    for (value, outcome) in outcomes("*.yaml", &templates) {
        match outcome {
            Ok(documents) => {
                cases.extend(documents.into_iter().zip(positions).map(|(text, &place)| (value, text, place)))
            }
            Err(message) => faults.push(format!("{value:?} is refused: {message}")),
        }
    }
    let parsed = parse_all_yaml(&cases.iter().map(|(_, text, _)| text.as_str()).collect::<Vec<_>>());
    for ((value, text, (template, shape)), parsed) in cases.iter().zip(parsed) {
        if parsed != expected(shape, value) {
            faults.push(format!("{value:?} in {template:?} gives {text:?}, which is {parsed}"));
        }
    }
    assert_none(&faults);
}

#[test]
fn in_scalars_and_keys() {
    assert_values_stay_text(&[
        ("k: {{ vars.v }}\nz: 1\n", r#"{"k": "§", "z": 1}"#),
        ("k: a {{ vars.v }} b # note\nz: 1\n", r#"{"k": "a § b", "z": 1}"#),
        ("k: {{ vars.v }}{{ vars.v }}", r#"{"k": "§§"}"#),
        ("k: it's {{ vars.v }} \"b\" \\n\n", r#"{"k": "it's § \"b\" \\n"}"#),
        ("k: a\n  {{ vars.v }}\n  b\nz: 1\n", r#"{"k": "a § b", "z": 1}"#),
        ("k: '{{ vars.v }}'\nz: 1\n", r#"{"k": "§", "z": 1}"#),
        ("k: 'it''s \\ \"{{ vars.v }}\"'\n", r#"{"k": "it's \\ \"§\""}"#),
        ("k: \"{{ vars.v }}\"\nz: 1\n", r#"{"k": "§", "z": 1}"#),
        ("k: \"a\\t\\\"{{ vars.v }}\\\\\"\n", r#"{"k": "a\t\"§\\"}"#),
        ("- {{ vars.v }}\n- - {{ vars.v }}\n", r#"["§", ["§"]]"#),
        ("k: [{{ vars.v }}, a{{ vars.v }}, '{{ vars.v }}']\n", r#"{"k": ["§", "a§", "§"]}"#),
        ("k: { a: {{ vars.v }}, {{ vars.v }}: b }\n", r#"{"k": {"a": "§", "§": "b"}}"#),
        ("{{ vars.v }}: 1\nz: 2\n", r#"{"§": 1, "z": 2}"#),
        ("- x{{ vars.v }}: {{ vars.v }}\n  z: 2\n", r#"[{"x§": "§", "z": 2}]"#),
        ("größe🚀: &a {{ vars.v }}\nz: *a\n", r#"{"größe🚀": "§", "z": "§"}"#),
        ("{{ vars.v }}\n", r#""§""#),
    ]);
}

#[test]
fn after_passing_through_expressions() {
    assert_values_stay_text(&[
        ("k: {{ 'a' ~ vars.v }}\n", r#"{"k": "a§"}"#),
        ("k: {{ vars.none | default(vars.v) }}\n", r#"{"k": "§"}"#),
        ("k: {{ [vars.v, vars.v] | join(',') }}\n", r#"{"k": "§,§"}"#),
        ("k: {{ [vars.v, 1] }}\n", r#"{"k": ["§", 1]}"#),
        ("k: {{ {vars.v: [vars.v]} }}\n", r#"{"k": {"§": ["§"]}}"#),
        ("k: {{ vars }}\n", r#"{"k": {"v": "§"}}"#),
        ("k: {{ vars.v | tojson }}\n", r#"{"k": "§"}"#),
        ("{% for k, v in vars | items %}{{ k }}: {{ v }}\n{% endfor %}", r#"{"v": "§"}"#),
        ("{% set held %}{{ vars.v }}{% endset %}k: {{ held }}\n", r#"{"k": "§"}"#),
    ]);
}

#[test]
fn in_blocks_and_comments() {
    assert_values_stay_text(&[
        ("k: |\n  a {{ vars.v }} b\nz: 1\n", r#"{"k": "a § b\n", "z": 1}"#),
        ("k: |\n  a\n  {{ vars.v }}\n  b\nz: 1\n", r#"{"k": "a\n§\nb\n", "z": 1}"#),
        ("- k: |-\n      a\n        {{ vars.v }}.\n  z: 1\n", r#"[{"k": "a\n  §.", "z": 1}]"#),
        ("k: |\n  {{ vars.v }}\n  b\nz: 1\n", r#"{"k": "§\nb\n", "z": 1}"#),
        ("k: |+ # a | b\n  {{ vars.v }}\n\nz: 1\n", r#"{"k": "§\n\n", "z": 1}"#),
        ("k: &a !!str |2\n   a {{ vars.v }}\n# note\nz: *a\n", r#"{"k": " a §\n", "z": " a §\n"}"#),
        ("k: >\n  a\n  b {{ vars.v }} c\nz: 1\n", r#"{"k": "a b § c\n", "z": 1}"#),
        ("# {{ vars.v }}\nk: 1 # {{ vars.v }}\nz: 2\n", r#"{"k": 1, "z": 2}"#),
        ("k: {{ vars.v }} # {{ vars.v }}\nz: 2\n", r#"{"k": "§", "z": 2}"#),
    ]);
}

#[test]
fn yaml_is_known_by_its_name_or_its_first_line() {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "a: b\nadded: c" })).unwrap();
    for (name, first_line) in [
        ("meta-data", ""),
        ("network-config", ""),
        ("a.yaml", ""),
        ("a.yml", ""),
        ("user-data", "#cloud-config\n"),
        ("other", "---\n"),
    ] {
        rack.set_template(name, format!("{first_line}k: {{{{ vars.v }}}}\n"));
        let document = rack.n(1).document(name);
        assert!(document.starts_with(first_line), "{document}");
        assert_eq!(parse_yaml(&document), json!({ "k": "a: b\nadded: c" }), "{name}");
    }
}

#[test]
fn numbers_lists_and_encodings_are_asked_for() {
    let rack = Rack::with_linux();
    rack.daemon.cli("node set n1 --alias x1 --label rack=01 --var mtu=9000");
    rack.set_template(
        "network-config",
        "text: {{ vars.mtu }}\nnumber: {{ vars.mtu | int }}\nquoted: '{{ vars.mtu | int }}'\n\
         address: {{ ip }}/{{ prefix }}\nlist: {{ aliases }}\ntable: {{ labels }}\ntruth: {{ name == 'n1' }}\n\
         encoded: {{ 'größe?>' | b64encode }}\n",
    );
    assert_eq!(
        parse_yaml(&rack.n(1).document("network-config")),
        json!({
            "text": "9000", "number": 9000, "quoted": "9000", "address": "192.0.2.11/24", "list": ["x1"],
            "table": { "rack": "01" }, "truth": true, "encoded": "Z3LDtsOfZT8+",
        })
    );
}
