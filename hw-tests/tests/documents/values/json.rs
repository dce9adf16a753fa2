//! JSON, as serde_json reads it.

use serde_json::{Value, json};

use super::{assert_none, expected, outcomes};
use crate::common::Rack;

#[test]
fn in_strings_and_keys() {
    let positions = [
        (r#"{"k": {{ vars.v }}, "z": 1}"#, r#"{"k": "§", "z": 1}"#),
        (r#"{"k": "{{ vars.v }}", "z": 1}"#, r#"{"k": "§", "z": 1}"#),
        (r#"{"k": "a\"{{ vars.v }}\\", "z": {{ vars.v }}}"#, r#"{"k": "a\"§\\", "z": "§"}"#),
        (r#"{ {{ vars.v }}: 1, "x{{ vars.v }}": 2 }"#, r#"{"§": 1, "x§": 2}"#),
        ("[{{ vars.v }}, {{ [vars.v] }}, {{ vars }}, {{ prefix }}]", r#"["§", ["§"], {"v": "§"}, 24]"#),
        ("[{{ vars.v | tojson }}, {{ vars | tojson }}]", r#"["§", {"v": "§"}]"#),
    ];
    let mut faults = Vec::new();
    for (value, outcome) in outcomes("*.json", &positions.map(|(template, _)| template)) {
        let documents = outcome.unwrap_or_else(|message| panic!("{value:?} is refused: {message}"));
        for (text, (template, shape)) in documents.iter().zip(positions) {
            if serde_json::from_str(text).ok() != Some(expected(shape, value)) {
                faults.push(format!("{value:?} in {template:?} gives {text:?}"));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn json_is_known_by_its_name_or_its_first_character() {
    let rack = Rack::with_linux();
    let value = "a\", \"added\": \"b";
    rack.try_vars(json!({ "v": value })).unwrap();
    for (name, template, parsed) in [
        ("a.json", "[{{ vars.v }}]", json!([value])),
        ("a.ign", "[{{ vars.v }}]", json!([value])),
        ("user-data", r#"{"k": "{{ vars.v }}"}"#, json!({ "k": value })),
    ] {
        rack.set_template(name, template);
        assert_eq!(serde_json::from_str::<Value>(&rack.n(1).document(name)).unwrap(), parsed, "{name}");
    }
}

#[test]
fn a_template_that_begins_with_a_tag_is_not_thereby_json() {
    let rack = Rack::with_linux();
    rack.set_template("hosts", "{{ ip }} {{ name }}\n");
    assert_eq!(rack.n(1).document("hosts"), "192.0.2.11 n1\n");

    rack.try_vars(json!({ "v": "a: b" })).unwrap();
    rack.set_template("user-data", "{% set v = vars.v -%}\n#cloud-config\nk: {{ v }}\n");
    assert_eq!(crate::rack::parse_yaml(&rack.n(1).document("user-data")), json!({ "k": "a: b" }));
}
