//! Rules over facts, and devices from scan to scan. The tests follow `docs/groups.md`.

use rackboot_contract::addressing::Addressing;
use rackboot_contract::api::Hardware;
use rackboot_contract::edit::{self, Context};
use rackboot_contract::features::{Evaluator, Sheet, SheetStore, Term, TraitSet, explain};
use rackboot_contract::hardware::Features;
use rackboot_contract::hardware::devices::DeviceCommand::{Enable, Forget, Maintain};
use rackboot_contract::hardware::devices::DeviceSource::{Probe, Redfish};
use rackboot_contract::hardware::devices::{self, DeviceCommand, DeviceSource};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::NodeId;
use rackboot_contract::selector::{Selector, fold};
use serde_json::{Value, json};

#[derive(Default)]
struct Sheets(Vec<(NodeId, Vec<u8>)>);

impl SheetStore for Sheets {
    fn each_sheet(&self, visit: &mut dyn FnMut(NodeId, &[u8])) -> Result<(), String> {
        self.0.iter().for_each(|(node, sheet)| visit(*node, sheet));
        Ok(())
    }
}

#[derive(Default)]
struct Site {
    intent: Intent,
    sheets: Sheets,
    edits: u64,
}

impl Site {
    /// Nodes from `n1` on, and `blank`, of which nothing is known.
    fn of(machines: &[Hardware]) -> Self {
        let mut site = Self::default();
        site.add_node("blank");
        for (number, machine) in (1..).zip(machines) {
            let id = site.add_node(&format!("n{number}"));
            site.sheets.0.push((id, Sheet::pack(machine)));
        }
        // Any feature rule has the nodes evaluated in full.
        site.apply(json!({"feature_rules": [{"name": "start", "rules": []}]})).unwrap();
        // Only a feature that something gives can be negated.
        let empty = json!({"elements": {}});
        let features =
            json!({"flags": {"one.map": empty, "one.list": empty, "a.map": empty, "no.such": empty}});
        site.apply(
            json!({"node_features": [{"name": "made-up", "node": "elsewhere", "features": features}]}),
        )
        .unwrap();
        site
    }

    fn add_node(&mut self, name: &str) -> NodeId {
        let interface = json!({"mac": format!("2:0:0:0:0:{:x}", self.edits + 1)});
        self.apply(json!({"nodes": [{"name": name, "interfaces": [interface]}]})).unwrap();
        self.node(name).id()
    }

    fn edit(&mut self, edit: Value) -> Result<(), String> {
        self.edits += 1;
        let addressing =
            Addressing { subnets: vec![], own_addresses: vec![], domain: "internal".into(), http_port: 80 };
        let context = Context {
            addressing: &addressing,
            leases: &[].into(),
            now_unix_ms: 0,
            first_new_id: NodeId(self.edits << 32),
            sheets: Some(&self.sheets),
        };
        let edit = serde_json::from_value(edit).map_err(|error| error.to_string())?;
        let plan = edit::plan(&self.intent, edit, context)
            .map_err(|problems| problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))?;
        self.intent = plan.next;
        Ok(())
    }

    fn apply(&mut self, objects: Value) -> Result<(), String> {
        self.edit(json!({"apply": objects}))
    }

    fn node(&self, name: &str) -> NodeRef<'_> {
        self.intent.inventory.node(name).unwrap()
    }

    fn select(&self, selector: &str) -> String {
        fold(selector.parse::<Selector>().unwrap().select(&self.intent.inventory).map(NodeRef::name))
    }

    /// Makes them the rules of the group `g`.
    fn members(&mut self, rules: Value) -> Result<String, String> {
        self.apply(json!({"groups": [{"name": "g", "rules": rules}]})).map(|()| self.select("@g"))
    }

    #[track_caller]
    fn matching(&mut self, term: Value) -> String {
        self.members(json!([{"matchFeatures": [term]}])).unwrap()
    }

    /// Those of `n1`, with these as the feature rules.
    #[track_caller]
    fn labels(&mut self, objects: Value) -> Value {
        self.apply(json!({"feature_rules": objects})).unwrap();
        let is_given = |(key, _): &(&str, &str)| !key.contains('.') || key.contains('/');
        self.node("n1").derived_labels().filter(is_given).collect()
    }
}

fn machine(features: Value) -> Hardware {
    Hardware { features: serde_json::from_value(features).unwrap(), ..Hardware::default() }
}

fn listing(instances: &[Value]) -> Value {
    json!({"elements": instances.iter().map(|one| json!({"attributes": one})).collect::<Vec<_>>()})
}

fn sample() -> Hardware {
    let cards = [
        json!({"vendor": "10de", "class": "0302", "lanes": "16", "numa": "0"}),
        json!({"vendor": "10de", "class": "0302", "lanes": "8", "numa": "none"}),
        json!({"vendor": "15b3", "class": "0207", "lanes": "16", "vfs": "8"}),
    ];
    machine(json!({
        "flags": {"cpu.cpuid": {"elements": {"AVX2": {}, "AVX512F": {}}}, "kernel.module": {"elements": {"kvm": {}}}},
        "attributes": {
            "cpu.cpuid": {"elements": {"AVX10_VERSION": "1"}},
            "kernel.version": {"elements": {"major": "6", "full": "6.8.0-rc1"}},
        },
        "instances": {"pci.device": listing(&cards), "usb.device": listing(&[])},
    }))
}

/// From `OP VALUE VALUE`, in which `Any` is the empty operator and `OP/version` compares versions.
fn expression(text: &str) -> Value {
    let mut words = text.split(' ');
    let first = words.next().unwrap();
    let (op, kind) = first.split_once('/').map_or((first, None), |(op, kind)| (op, Some(kind)));
    json!({"op": op.replace("Any", ""), "type": kind, "value": words.collect::<Vec<_>>()})
}

/// From `KEY OP VALUE...`. The keys `count` and `matchName` are the term's own fields.
fn term(feature: &str, tests: &[&str]) -> Value {
    let mut term = json!({"feature": feature});
    for (key, test) in tests.iter().map(|test| test.split_once(' ').unwrap()) {
        match key {
            "count" | "matchName" => term[key] = expression(test),
            _ => term["matchExpressions"][key] = expression(test),
        }
    }
    term
}

fn negated(mut term: Value) -> Value {
    term["negate"] = true.into();
    term
}

fn short(text: &str) -> Value {
    serde_json::to_value(text.parse::<Term>().unwrap()).unwrap()
}

#[track_caller]
fn assert_terms(cases: &[(&str, &[&str], bool)]) {
    let mut site = Site::of(&[sample()]);
    for (feature, tests, holds) in cases {
        assert_eq!(
            site.matching(term(feature, tests)),
            if *holds { "n1" } else { "" },
            "{feature} {tests:?}"
        );
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, cause: &str) {
    let problems = outcome.expect_err(cause);
    assert!(problems.contains(cause), "expected {cause:?} in: {problems}");
}

#[test]
fn each_operator_judges_attributes_and_instances_as_in_nfd() {
    // The values for which it holds, fails, and cannot be judged. `-` is an absent key.
    type Values = &'static [&'static str];
    let cases: &[(&str, Values, Values, Values)] = &[
        ("Any", &["x", "", "-"], &[], &[]),
        ("Exists", &["x", "", "false"], &["-"], &[]),
        ("DoesNotExist", &["-"], &["x", ""], &[]),
        ("In a b", &["a", "b"], &["A", "ab", " a", "", "-"], &[]),
        ("In 1", &["1"], &["01", "1.0"], &[]),
        ("NotIn a b", &["c", "A", ""], &["a", "b", "-"], &[]),
        ("InRegexp bc ^x$", &["abcd", "x"], &["BC", "xx", "", "-"], &[]),
        ("InRegexp (?i)^h\\d+$", &["H100", "h2"], &["H100x"], &[]),
        ("InRegexp .*", &["", "x"], &["-"], &[]),
        ("Gt 9", &["10", "+10", "010"], &["9", "-10", "-"], &["x", "", "10.0", "0x10", " 10"]),
        ("Gt -2", &["-1", "0", "9223372036854775807"], &["-2", "-3"], &["9223372036854775808"]),
        ("Ge 9", &["9", "10"], &["8", "-"], &["nine"]),
        ("Lt 10", &["9", "-11"], &["10", "100", "-"], &["1e0"]),
        ("Le 10", &["10", "9"], &["11", "-"], &["x"]),
        ("GtLt -1 10", &["0", "9"], &["-1", "10", "-"], &["x"]),
        ("GtLt 1 2", &[], &["1", "2"], &[]),
        ("GeLe -1 10", &["-1", "10"], &["-2", "11", "-"], &["x"]),
        ("IsTrue", &["true"], &["True", "1", "false", "", "-"], &[]),
        ("IsFalse", &["false"], &["False", "0", "true", "", "-"], &[]),
        ("Gt/version 5.9", &["5.10", "5.9.1", "6"], &["5.9.0", "5.9.0-rc1", "5", "-"], &["v6", "", "6.x"]),
        ("Ge/version 5.9.0-generic", &["5.9", "5.9.0-1.el9"], &["5.8.99"], &[]),
        ("Lt/version 5.10", &["5.9.99", "5"], &["5.10.0"], &[]),
        ("Le/version 5", &["5.0.0", "4.99"], &["5.0.1"], &[]),
        ("GtLt/version 1.2 1.10", &["1.9", "1.2.1"], &["1.2", "1.10"], &[]),
        ("GeLe/version 1.2 1.2", &["1.2.0"], &["1.2.1"], &[]),
        ("GeLe/version 2 1", &[], &["1", "1.5", "2"], &[]),
    ];
    for &(test, holding, failing, unreadable) in cases {
        for (values, expected) in [(holding, ["n1", ""]), (failing, ["", "n1"]), (unreadable, ["", ""])] {
            for &value in values {
                let elements = if value == "-" { json!({"other": "1"}) } else { json!({"key": value}) };
                let mut site = Site::of(&[machine(json!({
                    "attributes": {"one.map": {"elements": elements}},
                    "instances": {"one.list": listing(std::slice::from_ref(&elements))},
                }))]);
                for feature in ["one.map", "one.list"] {
                    // Only an error fails both a term and its negation.
                    let term = term(feature, &[&format!("key {test}")]);
                    let found = [site.matching(term.clone()), site.matching(negated(term))];
                    assert_eq!(found, expected, "{test} of {value:?} in {feature}");
                }
            }
        }
    }
}

#[test]
fn a_flag_has_no_value_and_may_share_its_feature_with_attributes() {
    assert_terms(&[
        ("kernel.module", &["kvm Exists"], true),
        ("kernel.module", &["kvm Any", "xen Any", "xen2 DoesNotExist"], true),
        ("kernel.module", &["kvm DoesNotExist"], false),
        ("kernel.module", &["kvm Exists", "xen Exists"], false),
        ("kernel.module", &["kvm IsTrue"], false),
        ("kernel.module", &["kvm NotIn x"], false),
        ("kernel.module", &["kvm InRegexp .*"], false),
        ("cpu.cpuid", &["AVX2 Exists", "AVX10_VERSION Ge 1"], true),
        ("cpu.cpuid", &["AVX2 DoesNotExist"], false),
        ("cpu.cpuid", &["AVX10_VERSION DoesNotExist"], false),
        ("cpu.cpuid", &["SVE DoesNotExist"], true),
    ]);
}

#[test]
fn a_feature_must_exist_and_only_its_name_ignores_case() {
    assert_terms(&[
        ("kernel.version", &[], true),
        ("Kernel.VERSION", &["major In 6"], true),
        ("kernel.version", &["Major Exists"], false),
        ("cpu.cpuid", &["avx2 Exists"], false),
        ("no.such", &[], false),
        ("no.such", &["key DoesNotExist"], false),
        ("no.such", &["key Any"], false),
    ]);
}

#[test]
fn one_single_instance_must_pass_all_tests() {
    assert_terms(&[
        ("pci.device", &["vendor In 10de", "class In 0302"], true),
        ("pci.device", &["vendor In 10de", "class In 0207"], false),
        ("pci.device", &["vendor NotIn 10de"], true),
        ("pci.device", &["vendor In 15b3", "vfs DoesNotExist"], false),
        ("pci.device", &["vfs Gt 0"], true),
        // The first card would do, but the second one's value is a word.
        ("pci.device", &["numa Ge 0"], false),
        ("usb.device", &["vendor Any"], false),
        ("usb.device", &["vendor DoesNotExist"], false),
    ]);
}

#[test]
fn match_name_needs_one_name_and_the_expressions_too() {
    assert_terms(&[
        ("cpu.cpuid", &["matchName InRegexp ^AVX512"], true),
        ("cpu.cpuid", &["matchName In AVX10_VERSION"], true),
        ("cpu.cpuid", &["matchName InRegexp ^SVE"], false),
        ("kernel.module", &["matchName NotIn kvm"], false),
        ("kernel.version", &["matchName In 6"], false),
        ("kernel.version", &["matchName In full", "major In 6"], true),
        ("kernel.version", &["matchName In full", "major In 5"], false),
        ("kernel.version", &["matchName In minor", "major In 6"], false),
        ("pci.device", &["matchName In vfs"], true),
        ("pci.device", &["matchName In 10de"], false),
        ("usb.device", &["matchName Exists"], false),
    ]);
}

#[test]
fn count_is_of_the_instances_that_pass_and_may_be_zero() {
    assert_terms(&[
        ("pci.device", &["count In 3"], true),
        ("pci.device", &["vendor In 10de", "count Ge 2"], true),
        ("pci.device", &["vendor In 10de", "count Ge 3"], false),
        ("pci.device", &["vendor In 10de", "lanes Ge 16", "count In 1"], true),
        ("pci.device", &["vendor In 10de", "count GtLt 1 3"], true),
        ("pci.device", &["vendor In 1002", "count In 0"], true),
        ("pci.device", &["vendor In 10de", "count Lt 1"], false),
        ("usb.device", &["count In 0"], true),
        ("no.such", &["count In 0"], false),
    ]);
}

#[test]
fn negation_leaves_out_a_node_of_which_nothing_is_known() {
    let plain = machine(json!({"instances": {"pci.device": listing(&[json!({"vendor": "8086"})])}}));
    let mut site = Site::of(&[sample(), plain]);
    assert_eq!(site.matching(short("!pci.device:vendor=10de")), "n2");
    assert_eq!(site.select("!@g"), "blank,n1");
    assert_eq!(site.matching(short("!no.such")), "n[1-2]");
    assert_eq!(site.matching(short("!pci.device:count>=2")), "n2");
}

#[test]
fn the_short_form_says_what_the_long_one_does() {
    for (text, tests) in [
        ("a.b", &[][..]),
        ("a.b:x,!y", &["x Exists", "y DoesNotExist"]),
        ("a.b:x=1|2, y != 3|4", &["x In 1 2", "y NotIn 3 4"]),
        ("a.b:x~^(a|b)=c>d", &["x InRegexp ^(a|b)=c>d"]),
        ("a.b:w>1,x>=2,y<3,z<=-4", &["w Gt 1", "x Ge 2", "y Lt 3", "z Le -4"]),
        ("a.b:address=0000:3b:00.0,count>=8", &["address In 0000:3b:00.0", "count Ge 8"]),
    ] {
        assert_eq!(text.parse::<Term>().unwrap(), serde_json::from_value(term("a.b", tests)).unwrap());
    }
    for text in ["", "gpu", "a.:x", "a.b:x>y", "a.b:x>", "a.b:x~(", "a.b:x>1,x<3", "a.b:count>=1|2"] {
        assert!(text.parse::<Term>().is_err(), "{text:?} was taken");
    }
}

#[test]
fn a_short_form_that_could_never_match_is_refused() {
    let slips = ["gpu.count>=8", "pci.device=10de", "pci.device vendor=10de", "pci.device:=10de"];
    let taken: Vec<_> = slips.into_iter().filter(|text| text.parse::<Term>().is_ok()).collect();
    assert!(taken.is_empty(), "{taken:?}");
}

#[test]
fn a_rule_needs_all_its_terms_and_one_alternative_and_a_group_one_rule() {
    let (yes, no, error) = (short("cpu.cpuid:AVX2"), short("cpu.cpuid:SVE"), short("kernel.version:full>1"));
    let mut site = Site::of(&[sample()]);
    for (rules, members) in [
        (json!([{}]), "blank,n1"),
        (json!([{"matchFeatures": null, "matchAny": []}]), "blank,n1"),
        (json!([{"matchFeatures": [yes, no]}]), ""),
        (json!([{"matchFeatures": [short("pci.device:vendor=10de"), short("pci.device:class=0207")]}]), "n1"),
        (json!([{"matchAny": [{"matchFeatures": [no]}, {"matchFeatures": [yes]}]}]), "n1"),
        (json!([{"matchAny": [{"matchFeatures": [yes, no]}, {"matchFeatures": [no]}]}]), ""),
        (json!([{"matchFeatures": [no], "matchAny": [{"matchFeatures": [yes]}]}]), ""),
        (json!([{"matchFeatures": [yes], "matchAny": [{"matchFeatures": [no]}]}]), ""),
        (json!([{"matchFeatures": [no]}, {"matchFeatures": [yes]}]), "n1"),
        (json!([{"matchFeatures": [yes], "vars": {"only": "a var"}}, {"matchFeatures": [no]}]), "n1"),
        (json!([{"matchAny": [{"matchFeatures": [error]}, {"matchFeatures": [yes]}]}]), ""),
        (json!([{"matchFeatures": [error]}, {"matchFeatures": [yes]}]), "n1"),
    ] {
        assert_eq!(site.members(rules.clone()).unwrap(), members, "{rules}");
    }
}

#[test]
fn back_references_go_by_the_objects_names_and_then_by_position() {
    let after = |tests: &str, label: &str| json!({"matchFeatures": [short(&format!("rule.matched:{tests}"))], "labels": {label: "true"}});
    let source =
        json!({"matchFeatures": [short("cpu.cpuid:AVX2")], "vars": {"var": "7"}, "labels": {"label": "x"}});
    let unmatched = json!({"matchFeatures": [short("cpu.cpuid:SVE")], "vars": {"sve": "true"}});
    let labels = Site::of(&[sample()]).labels(json!([
        {"name": "c", "rules": [after("var>6,label=x", "later-object"), after("sve", "of-unmatched")]},
        {"name": "b", "rules": [after("var", "earlier-rule"), source, unmatched, after("var", "later-rule")]},
        {"name": "a", "rules": [after("var", "earlier-object")]},
    ]));
    assert_eq!(labels, json!({"label": "x", "later-rule": "true", "later-object": "true"}));
}

#[test]
fn a_back_reference_can_ask_that_an_earlier_rule_did_not_match() {
    let labels = Site::of(&[sample()]).labels(json!([{"name": "a", "rules": [
        {"matchFeatures": [short("cpu.cpuid:SVE")], "vars": {"sve": "true"}},
        {"matchFeatures": [short("rule.matched:!sve")], "labels": {"no-sve": "true"}},
    ]}]));
    assert_eq!(labels, json!({"no-sve": "true"}));
}

#[test]
fn labels_lose_the_default_prefix_and_may_take_an_attributes_value() {
    let mut site = Site::of(&[sample()]);
    let given = json!({
        "feature.node.kubernetes.io/short": "wins",
        "short": "loses",
        "example.com/long": "kept",
        "major": "@kernel.version.major",
        "absent": "@kernel.version.minor",
        "twice": "first",
    });
    let labels =
        site.labels(json!([{"name": "a", "rules": [{"labels": given}, {"labels": {"twice": "last"}}]}]));
    assert_eq!(labels, json!({"short": "wins", "example.com/long": "kept", "major": "6", "twice": "last"}));
    assert_eq!(site.select("major>=6"), "n1");
    site.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"labels": {"major": "5"}}}})).unwrap();
    assert_eq!([site.select("major>=6"), site.select("major=5")], ["", "n1"]);
}

#[test]
fn supplied_facts_are_laid_over_the_found_ones_and_follow_the_name() {
    let mut site = Site::of(&[sample()]);
    let supplied = |name: &str, node: &str, major: &str| {
        json!({"name": name, "node": node, "features": {
            "flags": {"cpu.cpuid": {"elements": {"SVE": {}}}},
            "attributes": {"kernel.version": {"elements": {"major": major}}},
            "instances": {"pci.device": listing(&[json!({"vendor": "10de"})])},
        }})
    };
    let all = [supplied("b", "n1", "8"), supplied("a", "n1", "7"), supplied("c", "late", "9")];
    site.apply(json!({"node_features": all})).unwrap();
    for text in ["cpu.cpuid:SVE,AVX2", "kernel.version:major=8,full", "pci.device:vendor=10de,count=4"] {
        assert_eq!(site.matching(short(text)), "n1", "{text}");
    }
    assert_eq!(site.matching(short("kernel.version:major=9")), "");
    site.add_node("late");
    assert_eq!(site.select("@g"), "late");
    site.edit(json!({"set_nodes": {"nodes": "late", "patch": {"name": "other"}}})).unwrap();
    assert_eq!(site.select("@g"), "");
}

#[test]
fn a_broken_rule_is_refused_though_no_node_has_its_key() {
    let mut site = Site::of(&[]);
    for (test, cause) in [
        ("key Equals 1", "Equals"),
        ("key in 1", "unknown variant"),
        ("key Any 1", "takes no value"),
        ("key Exists 1", "takes no value"),
        ("key DoesNotExist 1", "takes no value"),
        ("key IsTrue true", "takes no value"),
        ("key IsFalse false", "takes no value"),
        ("key In", "one or more values"),
        ("key NotIn", "one or more values"),
        ("key InRegexp", "one or more values"),
        ("key InRegexp a (", "not a regular expression"),
        ("key InRegexp (?=a)", "not a regular expression"),
        ("key InRegexp ((a{99}){99}){99}", "not a regular expression"),
        ("key Gt", "one value"),
        ("key Le 1 2", "one value"),
        ("key Ge 1.5", "not an integer"),
        ("key GtLt 1", "two values"),
        ("key GeLe 1 2 3", "two values"),
        ("key GtLt 1 x", "not an integer"),
        ("key GtLt 2 1", "below the second"),
        ("key GeLe 2 2", "below the second"),
        ("key Gt/version one", "not a version"),
        ("key Gt/float 1", "float"),
        ("matchName In", "matchName"),
        ("count Ge many", "count"),
    ] {
        let terms = json!([term("a.b", &[test])]);
        assert_refused(site.members(json!([{"matchFeatures": terms}])), cause);
        assert_refused(site.members(json!([{"matchAny": [{"matchFeatures": terms}]}])), cause);
    }
    for field in ["labelsTemplate", "varsTemplate", "taints", "annotations", "extendedResources", "matchAll"]
    {
        assert_refused(site.members(json!([{field: "x"}])), field);
    }
    assert_refused(site.members(json!([{}, {"matchFeatures": [{"feature": "pci"}]}])), "group g: rule 2");
    assert_refused(site.members(json!([{"name": "mine", "labels": {"a": "b"}}])), "rule \"mine\"");
    assert_refused(site.members(json!([])), "a selector or a rule");
    assert_refused(site.members(vec![json!({}); 201].into()), "more than 200");
    assert_eq!(site.members(vec![json!({}); 200].into()).unwrap(), "blank");
}

#[test]
fn groups_nest_within_bounds_and_stay_while_they_are_used() {
    let mut site = Site::of(&[sample(), sample()]);
    let group = |name: &str, select: &str| json!({"groups": [{"name": name, "select": select}]});
    site.matching(short("cpu.cpuid:AVX2"));
    site.apply(group("h", "blank,n1")).unwrap();
    assert_eq!(["@g,@h", "@g&@h", "@g,!@h"].map(|one| site.select(one)), ["blank,n[1-2]", "n1", "n2"]);
    site.apply(group("level1", "@g")).unwrap();
    for level in 2..=63 {
        site.apply(group(&format!("level{level}"), &format!("@level{}", level - 1))).unwrap();
    }
    assert_eq!(site.select("@level63"), "n[1-2]");
    assert_refused(site.apply(group("level64", "@level63")), "too many other groups");
    assert_refused(site.apply(group("g", "@level2")), "would contain itself");
    assert_refused(site.apply(group("h", "@h")), "would contain itself");
    assert_refused(site.apply(group("h", "@nowhere")), "there is no group nowhere");
    let removal = json!({"remove_definition": {"kind": "group", "name": "g"}});
    assert_refused(site.edit(removal), "level1 selects group g");
}

#[test]
fn an_explanation_has_each_term_and_what_the_node_has_instead() {
    let mut site = Site::of(&[sample()]);
    let cases = [
        ("cpu.cpuid:AVX2", true, ""),
        ("cpu.cpuid:AVX2,SVE", false, "it has no SVE"),
        ("cpu.cpuid:!AVX2", false, "it has AVX2"),
        ("kernel.version:major>6", false, "major is \"6\""),
        ("!kernel.version:major=6", false, "major is \"6\""),
        ("pci.device:vendor=10de,count>=8", false, "2 of its 3 match"),
        ("pci.device:numa>=0", false, "\"none\" is not an integer, so the rule is passed over"),
        ("no.such", false, "it has no no.such"),
    ];
    site.members(json!([{"matchFeatures": cases.map(|(text, ..)| short(text))}])).unwrap();
    let group = site.intent.inventory.definitions.group("g").unwrap();
    let explanation = explain(group, site.node("n1"), &site.sheets.0[0].1);
    let verdicts: Vec<_> = explanation.terms.iter().map(|one| (one.holds, &*one.found)).collect();
    assert_eq!(verdicts, cases.map(|(_, holds, found)| (holds, found)));
    assert!(!explanation.is_member);
    assert_eq!(explain(group, site.node("blank"), &[]).terms[0].found, "nothing is known of its hardware");
}

fn random_rules(random: &mut fastrand::Rng) -> Vec<Value> {
    let rule = |_| {
        let (not, bound) = (if random.bool() { "!" } else { "" }, random.u8(..4));
        let terms = [
            format!("{not}a.map:size>{bound}"),
            format!("{not}accelerator.device:count>={bound}"),
            format!("{not}rule.matched:seen"),
        ];
        let chosen: Vec<_> = terms.iter().filter(|_| random.bool()).map(|text| short(text)).collect();
        json!({"matchFeatures": chosen, "vars": {"seen": "true"}})
    };
    (0..2).map(rule).collect()
}

fn random_map(random: &mut fastrand::Rng) -> Value {
    json!({"attributes": {"a.map": {"elements": {"size": random.choice(["0", "1", "2", "3", "big"])}}}})
}

fn random_edit(random: &mut fastrand::Rng) -> Value {
    let kinds = ["group", "group", "device_profile", "feature_rule", "node_feature"];
    let (kind, name) = (random.choice(kinds).unwrap(), format!("d{}", random.u8(..3)));
    let node = random.choice(["blank", "n1", "n2", "spare"]);
    let mut object = match (random.u8(..8), kind) {
        (0 | 1, _) => return json!({"remove_definition": {"kind": kind, "name": name}}),
        (2, _) => {
            return json!({"set_nodes": {"nodes": node, "patch": {"name": random.choice(["n1", "spare"])}}});
        }
        (3, "group") => json!({"select": "n[1-3]"}),
        (_, "group") => json!({"rules": random_rules(random)}),
        (_, "device_profile") => json!({"devices": [{"kind": "gpu", "count": random.u8(1..4)}]}),
        (_, "feature_rule") => {
            let mut rules = random_rules(random);
            rules[1]["labels"] = json!({&name: "@a.map.size"});
            json!({"rules": rules})
        }
        _ => json!({"node": node, "features": random_map(random)}),
    };
    object["name"] = name.into();
    json!({"apply": {format!("{kind}s"): [object]}})
}

#[test]
fn evaluating_what_has_changed_equals_evaluating_everything() {
    let mut memberships = 0;
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let machines = [(); 6].map(|()| {
            let mut machine = Tracked(machine(random_map(random)));
            machine.scan(Probe, &(0..random.u8(..4)).map(gpu).collect::<Vec<_>>());
            machine.0
        });
        let mut site = Site::of(&machines);
        for _ in 0..60 {
            let edit = random_edit(random);
            if let Err(problem) = site.edit(edit.clone()) {
                assert!(edit["apply"].is_null(), "{edit}: {problem}");
            }
            let inventory = &site.intent.inventory;
            let whole = Evaluator::run(inventory, None, &site.sheets).unwrap();
            for node in inventory.nodes() {
                assert_eq!(node.traits(), whole.of(node.id()), "seed {seed}, {} after {edit}", node.name());
                memberships += node.traits().groups.len();
            }
        }
    }
    assert!(memberships > 5000, "only {memberships} memberships were compared");
}

/// A machine whose devices are followed.
#[derive(Default)]
struct Tracked(Hardware);

/// As a probe sees one, which is without a serial number.
fn gpu(bus: u8) -> Value {
    json!({
        "kind": "gpu", "address": format!("0000:{bus:02x}:00.0"), "class": "0302", "vendor": "10de", "device": "2330",
        "link_width": "16", "max_link_width": "16",
    })
}

fn narrow(bus: u8, width: u8) -> Value {
    let mut card = gpu(bus);
    card["link_width"] = width.to_string().into();
    card
}

/// As a BMC sees one.
fn slotted(slot: u8, serial: u8) -> Value {
    json!({
        "kind": "gpu", "slot": format!("GPU{slot}"), "serial": format!("SERIAL{serial:04}"),
        "maker": "NVIDIA Corporation", "model": "H100 SXM",
    })
}

impl Tracked {
    fn take(&mut self, source: DeviceSource, instances: Value) {
        let features: Features = serde_json::from_value(json!({"instances": instances})).unwrap();
        devices::track(&mut self.0.devices, source, &features, 0);
        self.0.features.overlay(features, source == Redfish);
    }

    fn scan(&mut self, source: DeviceSource, cards: &[Value]) {
        self.take(source, json!({"accelerator.device": listing(cards)}));
    }

    fn order(&mut self, command: DeviceCommand, which: &str) -> Result<&'static str, String> {
        devices::command(&mut self.0.devices, command, which, 0)
    }

    fn states(&self) -> Vec<String> {
        self.0.devices.iter().map(|one| format!("{} {}", one.slot.replace("0000:", ""), one.state)).collect()
    }

    fn history(&self, position: usize) -> Vec<&str> {
        self.0.devices[position].history.iter().map(|event| &*event.message).collect()
    }

    fn site(&self) -> Site {
        Site::of(std::slice::from_ref(&self.0))
    }

    fn traits(&self) -> TraitSet {
        self.site().node("n1").traits().clone()
    }

    /// Labels, rules and device profiles must all give this count.
    #[track_caller]
    fn assert_gpus(&self, healthy: usize, total: usize, is_fault: bool) {
        let (mut site, traits) = (self.site(), self.traits());
        assert_eq!(site.select(&format!("gpu.count={healthy},gpu.total={total}")), "n1", "{traits:?}");
        assert_eq!(traits.faults, Vec::from_iter(is_fault.then(|| format!("{healthy} of {total} GPUs"))));
        assert_eq!(site.matching(short(&format!("accelerator.device:count={healthy}"))), "n1");
        let asking =
            |count| json!({"name": format!("p{count}"), "devices": [{"kind": "gpu", "count": count}]});
        site.apply(json!({"device_profiles": (1..=total + 1).map(asking).collect::<Vec<_>>()})).unwrap();
        assert_eq!(site.node("n1").traits().device_profiles.len(), healthy);
    }

    fn files(&self) -> String {
        self.traits().gres[0].file.clone().unwrap()
    }
}

#[test]
fn a_card_that_vanishes_is_missing_until_it_is_found_or_forgotten() {
    let mut node = Tracked::default();
    node.scan(Probe, &[1, 2, 3].map(gpu));
    node.assert_gpus(3, 3, false);
    for _ in 0..2 {
        node.scan(Probe, &[1, 3].map(gpu));
    }
    assert_eq!(node.states(), ["01:00 enabled", "02:00 missing", "03:00 enabled"]);
    node.assert_gpus(2, 3, true);
    assert_eq!(node.files(), "/dev/nvidia[0-1]");
    assert_refused(node.order(Enable, "02:00"), "missing or replaced");
    assert_refused(node.order(Forget, "01:00"), "is there");

    node.scan(Probe, &[1, 2, 3].map(gpu));
    node.assert_gpus(3, 3, false);
    assert_eq!(node.history(1), ["found", "missing", "found again", "enabled"]);
    node.scan(Probe, &[]);
    node.assert_gpus(0, 3, true);
    for slot in ["01:00", "0000:02:00", "0000:03:00.0"] {
        node.order(Forget, slot).unwrap();
    }
    node.assert_gpus(0, 0, false);
}

#[test]
fn another_card_in_the_slot_replaces_the_first_and_a_moved_one_does_not() {
    let mut node = Tracked::default();
    node.scan(Redfish, &[slotted(1, 1), slotted(2, 2)]);
    node.order(Maintain, "serial0001").unwrap();
    node.scan(Redfish, &[slotted(1, 2), slotted(2, 1)]);
    assert_eq!(node.states(), ["GPU1 enabled", "GPU2 maintenance"]);
    assert_eq!(node.history(0), ["found", "moved from GPU2 to GPU1"]);

    node.scan(Redfish, &[slotted(1, 2), slotted(2, 3)]);
    assert_eq!(node.states(), ["GPU1 enabled", "GPU2 replaced", "GPU2 enabled"]);
    assert_eq!(node.history(1).last(), Some(&"replaced by SERIAL0003"));
    node.assert_gpus(2, 2, false);
    node.order(Forget, "GPU2").unwrap();
    assert_eq!(node.states(), ["GPU1 enabled", "GPU2 enabled"]);
}

#[test]
fn a_spare_that_fills_the_slot_of_a_missing_card_ends_the_fault() {
    let mut node = Tracked::default();
    node.scan(Redfish, &[slotted(1, 1), slotted(2, 2)]);
    node.scan(Redfish, &[slotted(1, 1)]);
    node.assert_gpus(1, 2, true);
    node.scan(Redfish, &[slotted(1, 1), slotted(2, 3)]);
    node.assert_gpus(2, 2, false);
}

#[test]
fn buses_that_are_numbered_anew_lose_only_the_card_that_went() {
    let mut node = Tracked::default();
    node.scan(Probe, &[0x10, 0x20, 0x30, 0x40].map(gpu));
    node.scan(Probe, &[0x11, 0x21, 0x31, 0x41].map(gpu));
    node.assert_gpus(4, 4, false);
    node.scan(Probe, &[0x11, 0x2f, 0x3f].map(gpu));
    node.assert_gpus(3, 4, true);
    node.scan(Probe, &[0x11, 0x21, 0x31, 0x41].map(gpu));
    node.assert_gpus(4, 4, false);
}

#[test]
fn a_narrow_link_is_a_fault_until_it_is_wide_or_accepted() {
    let mut node = Tracked::default();
    node.scan(Probe, &[gpu(1), narrow(2, 8), gpu(3)]);
    assert_eq!(node.history(1), ["found", "degraded: 8 of 16 lanes"]);
    node.assert_gpus(2, 3, true);
    assert_eq!(node.files(), "/dev/nvidia[0,2]");
    node.scan(Probe, &[1, 2, 3].map(gpu));
    node.assert_gpus(3, 3, false);

    node.scan(Probe, &[gpu(1), narrow(2, 8), gpu(3)]);
    assert_eq!(node.order(Enable, "02:00").unwrap(), "enabled");
    // A card that sleeps has no lanes, which says nothing of its link.
    node.scan(Probe, &[narrow(1, 0), narrow(2, 8), gpu(3)]);
    node.assert_gpus(3, 3, false);
    node.scan(Probe, &[gpu(1), narrow(2, 4), gpu(3)]);
    node.assert_gpus(2, 3, true);
}

#[test]
fn maintenance_is_no_fault_and_outlasts_scans_and_absence() {
    let mut node = Tracked::default();
    node.scan(Probe, &[1, 2, 3].map(gpu));
    assert_refused(node.order(Maintain, "04:00"), "no device");
    node.order(Maintain, "01:00.0").unwrap();
    node.scan(Probe, &[2, 3].map(gpu));
    node.scan(Probe, &[narrow(1, 8), gpu(2), gpu(3)]);
    node.assert_gpus(2, 3, false);
    assert_eq!(node.files(), "/dev/nvidia[1-2]");
    assert_eq!(node.order(Enable, "01:00").unwrap(), "out of maintenance, but degraded");
    node.assert_gpus(2, 3, true);
}

#[test]
fn only_a_complete_scan_by_the_same_source_misses_a_card() {
    let mut node = Tracked::default();
    node.scan(Probe, &[1, 2].map(gpu));
    let before = node.0.devices.clone();
    node.take(Probe, json!({"memory.module": listing(&[])}));
    node.scan(Redfish, &[]);
    assert_eq!(node.0.devices, before);
    assert_eq!(node.traits().labels["gpu.count"], "2");
}

#[test]
fn two_sources_count_each_card_once_and_the_one_that_sees_more_trouble_decides() {
    let (mut node, slots) = (Tracked::default(), [1, 2, 3].map(|slot| slotted(slot, slot)));
    node.scan(Probe, &[1, 2, 3].map(gpu));
    node.scan(Redfish, &slots);
    node.assert_gpus(3, 3, false);
    node.scan(Probe, &[1, 3].map(gpu));
    node.scan(Redfish, &slots);
    node.assert_gpus(2, 3, true);
    node.scan(Redfish, &slots[..2]);
    node.assert_gpus(2, 3, true);
    node.scan(Probe, &[1, 2, 3].map(gpu));
    node.assert_gpus(2, 3, true);
    node.scan(Redfish, &slots);
    node.order(Maintain, "GPU2").unwrap();
    node.assert_gpus(2, 3, false);
    assert_eq!(node.files(), "/dev/nvidia[0,2]");
}

#[test]
fn a_device_profile_takes_any_part_of_the_maker_the_model_or_the_ids() {
    let mut node = Tracked::default();
    node.scan(Probe, &[1, 2].map(gpu));
    node.scan(Redfish, &[slotted(1, 1), slotted(2, 2)]);
    let mut site = node.site();
    for (count, model, fits) in [
        (2, "h100 s", true),
        (2, "NVIDIA", true),
        (2, "10de:2330", true),
        (3, "nvidia", false),
        (1, "h.00", false),
    ] {
        let devices = json!([{"kind": "gpu", "count": count, "model": model}]);
        site.apply(json!({"device_profiles": [{"name": "p", "devices": devices}]})).unwrap();
        assert_eq!(site.node("n1").traits().device_profiles.len(), usize::from(fits), "{count} of {model}");
    }
}

#[test]
fn drives_and_smart_nics_are_found_on_the_bus_and_count_once() {
    let function = |address: &str, class: &str, vendor: &str, device: &str| json!({"address": address, "class": class, "vendor": vendor, "device": device});
    let mut virtual_one = function("0000:02:01.0", "0200", "15b3", "a2dc");
    virtual_one["physical_function"] = "0000:02:00.0".into();
    let bus = [
        function("0000:01:00.0", "0108", "144d", "a80a"),
        function("0000:02:00.0", "0200", "15b3", "a2dc"),
        function("0000:02:00.1", "0200", "15b3", "a2dc"),
        virtual_one,
        function("0000:03:00.0", "0200", "15b3", "101b"),
    ];
    let disk = json!({"name": "nvme0n1", "pci_address": "0000:01:00.0", "serial": "DRIVE0001"});
    let mut node = Tracked::default();
    node.take(Probe, json!({"pci.device": listing(&bus), "storage.block": listing(&[disk])}));
    assert_eq!(node.site().select("nvme.count=1,smartnic.count=1,nvme.vendor=samsung"), "n1");
    node.order(Maintain, "DRIVE0001").unwrap();
    let mut site = node.site();
    assert_eq!(site.select("nvme.count=0,nvme.total=1"), "n1");
    assert_eq!(site.matching(short("storage.block:count=0")), "n1");
    assert_eq!(site.select("gpu.count=0"), "", "no scan has listed accelerators");
}

#[test]
fn a_node_keeps_128_devices_of_a_kind_and_16_events_of_each() {
    let mut node = Tracked::default();
    node.scan(Probe, &(0..200).map(gpu).collect::<Vec<_>>());
    for command in [Maintain, Enable].repeat(20) {
        node.order(command, "00:00").unwrap();
    }
    assert_eq!([node.0.devices.len(), node.history(0).len()], [128, 16]);
}
