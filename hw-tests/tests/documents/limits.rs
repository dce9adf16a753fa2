//! Templates are bounded in number, size and work.

use crate::common::{NETWORK, Rack};
use crate::rack::*;

/// Were a limit missing, the kernel would end the daemon, and the test with it.
fn confined_rack() -> (Rack, Vec<u8>) {
    let mut rack = Rack::prepare(NETWORK);
    rack.daemon.launch_with(&mut rack.daemon.serve_command(&["prlimit", "--cpu=15", "--data=1000000000"]));
    rack.add_n1();
    let kernel = rack.add_profile();
    (rack, kernel)
}

#[track_caller]
fn assert_all_refused(name: &str, templates: &[&str]) {
    let (rack, kernel) = confined_rack();
    for template in templates {
        let beginning: String = template.chars().take(200).collect();
        let message = rack.try_template(name, template).expect_err(&beginning);
        assert!(message.contains(name) && message.len() < 4096, "{beginning} gives {message:.4096}");
        assert_eq!(rack.n(1).cmdline(), "host=n1", "after {beginning}");
    }
    rack.assert_n1_boots(&kernel);
}

/// For templates of which the manual does not say whether they are too much.
#[track_caller]
fn assert_none_harms(templates: impl IntoIterator<Item = (&'static str, String)>) {
    let (rack, kernel) = confined_rack();
    for (name, template) in templates {
        match rack.try_template(name, &template) {
            Ok(()) => {
                rack.n(1).document(name);
                rack.daemon.cli(&format!("profile set linux --unset templates.{name}"));
            }
            Err(message) => assert!(message.contains(name), "{template:.200} gives {message:.4096}"),
        }
    }
    rack.assert_n1_boots(&kernel);
}

/// Applies `step` to `held.x` many times over.
fn repeating(start: &str, step: &str, times: u32) -> String {
    format!(
        "{{% set held = namespace(x={start}) %}}{{% for i in range({times}) %}}{{% set held.x = {step} %}}\
         {{% endfor %}}{{{{ held.x }}}}"
    )
}

#[test]
fn endless_work_is_refused() {
    assert_all_refused(
        "busy",
        &[
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "{% for a in range(9999999999) %}{% endfor %}",
            "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
            "{% set s = 'x' * 500000 %}{% for a in range(9999) %}{% if 'y' in s %}{% endif %}{% endfor %}",
            "{% set s = 'x' * 500000 %}{% for a in range(9999) %}{% set t = s | upper %}{% endfor %}",
            "{% for a in range(9999) %}{% set t = range(99999) | sort %}{% endfor %}",
            "{{ ([1] * 99999999999) | sum }}",
            "{{ 2 in [1] * 99999999999 }}",
        ],
    );
}

#[test]
fn huge_values_are_refused_before_they_are_made() {
    assert_all_refused(
        "huge",
        &[
            "{{ 'x' * 99999999999 }}",
            "{{ name * 9999999999 }}",
            "{{ ('x' * 99999999) | length }}",
            "{{ ([name] * 9999999999) | join }}",
            "{{ range(99999) | join('x' * 99999) }}",
            "{{ ('x' * 99999) | replace('x', 'y' * 99999) }}",
            "{{ 'a\nb' | indent(99999999999) }}",
            "{{ '%99999999999s' | format(name) }}",
            "{{ [1] | batch(99999999999, 0) }}",
            "{{ [1] | slice(99999999999) }}",
        ],
    );
}

#[test]
fn doubling_a_string_is_refused() {
    let templates = [
        repeating("'x'", "held.x ~ held.x", 64),
        repeating("'x'", "held.x + held.x", 64),
        repeating("'x'", "[held.x, held.x] | join", 64),
        repeating("'x'", "held.x | tojson", 64),
        repeating("'x'", "held.x | b64encode", 200),
        repeating("\"'\"", "held.x | quote", 64),
        format!("{{% set x = 'x' %}}{}", "{% set x %}{{ x }}{{ x }}{% endset %}".repeat(64)),
    ];
    assert_all_refused("doubled", &templates.each_ref().map(String::as_str));
}

#[test]
fn doubling_a_list_is_refused() {
    let templates = [
        repeating("[1]", "held.x + held.x", 64),
        repeating("[1]", "[held.x, held.x]", 64),
        repeating("1", "{'a': held.x, 'b': held.x}", 64),
        repeating("[1]", "held.x * 2", 64),
        repeating("[1]", "held.x | chain(held.x)", 64),
        repeating("[1]", "[held.x, held.x]", 64).replace("{{ held.x }}", "{{ held.x ~ '' }}"),
        format!("{{% set x = [1] %}}{}{{{{ x }}}}", "{% set x = x + x %}".repeat(64)),
    ];
    assert_all_refused("doubled", &templates.each_ref().map(String::as_str));
}

#[test]
fn lists_built_on_lists_harm_nothing() {
    let steps = ["held.x[:]", "held.x + [1]", "held.x | reverse", "[held.x]", "held"];
    assert_none_harms(steps.map(|step| ("lists", repeating("[1]", step, 5_000))));
}

#[test]
fn deep_nesting_harms_nothing() {
    let nested = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    assert_none_harms([
        ("deep", format!("{{{{ {} }}}}", nested("(", ")", 30_000))),
        ("deep", format!("{{{{ {} }}}}", nested("[", "]", 30_000))),
        ("deep", format!("{{{{ {} }}}}", nested("-", "", 60_000))),
        ("deep", format!("{{{{ {} }}}}", nested("not ", "", 15_000))),
        ("deep", format!("{{{{ {} }}}}", nested("prefix+", "", 9_000))),
        ("deep", format!("{{{{ {} }}}}", nested("", "+1", 30_000))),
        ("deep", format!("{{{{ {} }}}}", nested("", "|int", 15_000))),
        ("deep", format!("{{{{ vars{} }}}}", ".a".repeat(30_000))),
        ("deep", format!("{{{{ {} }}}}", nested("-", "", 4_000))),
        ("deep", format!("{{{{ {} }}}}", nested("", "+1", 2_000))),
        ("deep", format!("{{{{ {} }}}}", nested("[", "]", 2_000))),
        ("deep", nested("{%if 1%}", "{%endif%}", 3_500)),
        ("deep", format!("{{%if 0%}}{}{{%endif%}}", "{%elif 0%}".repeat(6_000))),
        ("deep.json", nested("[", "]", 30_000)),
        ("deep.yaml", nested("[", "]", 30_000)),
        ("deep.yaml", nested("- ", "", 30_000)),
        // These hide where the tag ends.
        ("deep", "{{ {1:{1:1}} ~ ".to_owned() + &nested("-", "", 60_000) + " }}"),
        ("deep", "{# {{ ' #}{{ '}}' ~ ".to_owned() + &nested("-", "", 60_000) + " }}"),
    ]);
}

#[test]
fn yaml_aliases_are_not_expanded_without_bound() {
    let (rack, kernel) = confined_rack();
    let levels = (1..64).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let text = format!("a0: &a0 [1]\n{}", levels.collect::<String>());
    match rack.try_template("aliases.yaml", &text) {
        Ok(()) => assert_eq!(rack.n(1).document("aliases.yaml"), text),
        Err(message) => assert_says(&message, &["aliases.yaml"]),
    }
    rack.assert_n1_boots(&kernel);
}

#[test]
fn a_node_cannot_be_given_a_value_that_passes_a_limit() {
    let (rack, _) = confined_rack();
    rack.daemon.cli("node set n1 --var size=3");
    rack.set_template("sized", "{{ 'x' * (vars.size | int) }}");
    assert_says(&rack.daemon.refusal("node set n1 --var size=99999999999"), &["n1", "sized"]);
    assert_eq!(rack.n(1).document("sized"), "xxx");
}

#[test]
fn the_limits_on_number_and_size_are_those_of_the_manual() {
    let (rack, _) = confined_rack();
    rack.set_template("largest", "x".repeat(64 << 10));
    assert_eq!(rack.n(1).document("largest").len(), 64 << 10);
    assert_says(&rack.try_template("largest", "x".repeat((64 << 10) + 1)).unwrap_err(), &["64 KiB"]);

    let mebibyte = format!("{{% for i in range(1024) %}}{}{{% endfor %}}", "x".repeat(1024));
    rack.set_template("longest", &mebibyte);
    assert_eq!(rack.n(1).document("longest").len(), 1 << 20);
    assert_says(&rack.try_template("longest", mebibyte + "x").unwrap_err(), &["1 MiB"]);

    let tag = |length: usize| format!("{{{{ '{}' }}}}", "x".repeat(length - 8));
    rack.set_template("largest", tag(4096));
    rack.try_template("largest", tag(4200)).unwrap_err();

    rack.write("template", "text");
    let more: String = (3..=32).map(|number| format!(" --template t{number}=template")).collect();
    rack.daemon.cli(&format!("profile set linux{more}"));
    assert_says(&rack.try_template("another", "text").unwrap_err(), &["32"]);
}

#[test]
fn a_hosts_file_of_a_thousand_lines_is_within_the_limit_on_work() {
    let (rack, _) = confined_rack();
    rack.set_template(
        "hosts",
        "{% for i in range(1000) %}10.0.{{ i // 250 }}.{{ i % 250 }} n{{ i }}\n{% endfor %}",
    );
    assert_eq!(rack.n(1).document("hosts").lines().nth(999), Some("10.0.3.249 n999"));
}
