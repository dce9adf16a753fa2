//! Values stay text: each of a table of awkward ones, in each kind of document, read back by a real parser.

mod json;
mod scripts;
mod yaml;

use serde_json::{Value, json};

use crate::common::Rack;

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "plain", "", "two words", "  leading", "trailing ",
    // What YAML takes for another type.
    "007", "42", "0x1f", "1e3", "1_000", ".inf", "no", "true", "null", "~", "2001-01-01", "52:54:00:12:34:56", "<<", "=",
    // What YAML and JSON take for structure.
    "a: b", "a:", "a #b", "#a", "a, b", "a]", "a}", "[a", "{a", "&a", "*a", "!!binary a", "- a", "-", "? a", "|", ">",
    "%a", "@a", "---", "it's", "'", "\"", "a\", \"added\": \"b", "a', added: 'b", "a\\", "\\n\\u0041",
    // What a shell, iPXE, GRUB or a template would act on.
    "${x}", "$(echo run)", "`echo run`", "a ; echo run", "a && echo run", "a || echo run", "*", "{{ name }}",
    // Line breaks, of which YAML knows five.
    "a\nadded: b", "a\n", "\n", "a\n\n  b", "a\n---\nb", "a\necho run\n", "a\radded: b", "a\r\nadded: b",
    "a\u{85}added: b", "a\u{2028}added: b", "a\u{2029}added: b",
    "a\tb", "\ta", "a\0b", "\u{1b}[2J", "\u{7f}", "\u{9b}",
    "größe", "🚀", "\u{a0}", "\u{feff}a", "\u{ffff}", "\u{e000}0\u{e001}", "\u{f8ff}\u{f0000}\u{10fffd}",
];

/// The documents that `n1` gets, or why it cannot be given the value.
type Outcome = Result<Vec<String>, String>;

/// Gives `n1` each value in turn as `vars.v`, under templates with names such as `0.yaml` and `1.yaml`.
fn outcomes(name: &str, templates: &[&str]) -> Vec<(&'static str, Outcome)> {
    let rack = Rack::with_linux();
    rack.try_vars(json!({ "v": "first" })).unwrap();
    let names: Vec<String> =
        (0..templates.len()).map(|index| name.replace('*', &index.to_string())).collect();
    for (name, template) in names.iter().zip(templates) {
        rack.set_template(name, template);
    }
    let n1 = rack.n(1);
    let outcome = |value| {
        rack.try_vars(json!({ "v": value })).map(|()| names.iter().map(|name| n1.document(name)).collect())
    };
    VALUES.iter().map(|&value| (value, outcome(value))).collect()
}

/// Parses `shape` as JSON in which `§` stands for the value.
fn expected(shape: &str, value: &str) -> Value {
    let quoted = json!(value).to_string();
    serde_json::from_str(&shape.replace('§', &quoted[1..quoted.len() - 1])).unwrap()
}

fn is_line_break_or_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{ffff}')
}

/// One run shows all that went wrong.
#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
