//! Mistakes, each of which is named and changes nothing.

use serde_json::json;

use crate::common::Rack;
use crate::nodes::*;
use crate::rack::attempt;

/// What is wrong with the refusal, if anything.
fn flaw(rack: &Rack, line: &str, cause: &str) -> Option<String> {
    let output = attempt(&rack.daemon, line);
    let message = String::from_utf8_lossy(&output.stderr);
    let is_right = matches!(output.status.code(), Some(1 | 2)) && message.contains(cause);
    (!is_right).then(|| format!("`{line}` should say {cause:?}: {}, {message}", output.status))
}

#[test]
fn a_bad_command_names_its_mistake() {
    let rack = Rack::of_nodes(1);
    rack.daemon.cli("group set gpu --select gpu.count>=1");
    set_profile(&rack.daemon, "cuda", "--select @gpu --priority 10");
    let before = rack.daemon.cli("export");
    let cases = [
        ("group set g", "--select"),
        ("group set g! --select all", "g!"),
        ("group set g --select @", "@"),
        ("group set g --select @nowhere", "no group nowhere"),
        ("group set gpu --select @gpu", "itself"),
        ("group set g --fact pci", "pci.device"),
        ("group set g --fact pci.device:vendor~(", "regular expression"),
        ("group set g --fact pci.device:count>=many", "not an integer"),
        ("group remove gpu", "profile cuda"),
        ("group remove nowhere", "no group nowhere"),
        ("group remove gpu --kind feature_rule", "there is no"),
        ("group show nowhere", "no group nowhere"),
        ("group explain nowhere n1", "no group nowhere"),
        ("group explain gpu n9", "n9"),
        ("group export csv", "slurm"),
        ("group export ranges @nowhere", "nowhere"),
        ("group export ranges n9", "n9"),
        ("node set @nowhere --label a=b", "nowhere"),
        ("node remove !@nowhere", "nowhere"),
        ("profile set cuda --select @nowhere", "no group nowhere"),
        ("device list @nowhere", "nowhere"),
        ("device maintain n9 01:00", "n9"),
        ("device profile set p gpu=0", "above zero"),
        ("device profile set p tpu=1", "tpu"),
        ("device profile set p gpu=many", "gpu=many"),
        ("device profile remove nowhere", "nowhere"),
    ];
    let flaws: Vec<_> = cases.into_iter().filter_map(|(line, cause)| flaw(&rack, line, cause)).collect();
    assert!(flaws.is_empty(), "{flaws:#?}");
    assert_eq!(rack.daemon.cli("export"), before);
}

#[test]
fn a_file_with_one_bad_object_is_refused_whole() {
    let rack = Rack::of_nodes(1);
    let object = |kind: &str, spec: &str| {
        format!("apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: {kind}\nmetadata: {{name: bad}}\nspec: {spec}")
    };
    let testing = |expressions: &str| {
        let term = format!("{{feature: pci.device, matchExpressions: {expressions}}}");
        object(
            "NodeFeatureGroup",
            &format!("{{featureGroupRules: [{{name: mine, matchFeatures: [{term}]}}]}}"),
        )
    };
    let cases = [
        (testing("{vendor: {op: Equals, value: [a]}}"), "Equals"),
        (testing("{vendor: {op: In}}"), "group bad: rule \"mine\": pci.device, vendor"),
        (testing("{vendor: {op: In, values: [a]}}"), "values"),
        (testing("{vendor: [10de]}"), "line 6"),
        (testing("{vendor: {op: Exists}, vendor: {op: DoesNotExist}}"), "vendor"),
        (object("NodeFeatureGroup", "{rules: []}"), "featureGroupRules"),
        (object("NodeFeatureGroup", "{featureGroupRules: [{matchFeature: []}]}"), "matchFeature"),
        (object("NodeFeatureGroup", "{featureGroupRules: [{labels: {a: b}}]}"), "gives no labels"),
        (object("NodeFeatureRule", "{rules: [{labels: {'a b': c}}]}"), "a b"),
        (object("NodeFeature", "{features: {attribute: {a.b: {elements: {c: d}}}}}"), "attribute"),
        (object("NodeFeatureRules", "{rules: []}"), "NodeFeatureRules"),
        (object("NodeFeatureRule", "{rules: []}").replace("name: bad", ""), "metadata"),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}}".into(), "ConfigMap"),
        ("groups: [{name: good, select: n1}]".into(), "good"),
        ("groups: [{name: a, select: '@b'}, {name: b, select: '@a'}]".into(), "itself"),
    ];
    let mut flaws = Vec::new();
    for (bad, cause) in cases {
        let apply = applying(&rack.daemon, format!("groups: [{{name: good, select: all}}]\n---\n{bad}\n"));
        flaws.extend(flaw(&rack, &apply, cause).map(|flaw| format!("{bad}: {flaw}")));
    }
    assert!(flaws.is_empty(), "{flaws:#?}");
    assert_eq!(rack.daemon.json("group list"), json!([]));
}
