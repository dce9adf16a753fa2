//! Node Feature Discovery's own files, with the results that its end-to-end suite asserts.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::nodes::*;

struct Samples {
    rack: Rack,
    folder: PathBuf,
}

impl Samples {
    /// The daemon has the nodes that the files name.
    fn find() -> Option<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/nfd");
        if !folder.is_dir() {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "{} is missing", folder.display());
            eprintln!("skipped: {} is missing", folder.display());
            return None;
        }
        let rack = Rack::empty();
        rack.daemon.cli("node add fake-node --mac 02:00:00:00:00:11 --ip 192.0.2.11");
        rack.daemon.cli("node add example-node --mac 02:00:00:00:00:12 --ip 192.0.2.12");
        Some(Self { rack, folder })
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    #[track_caller]
    fn apply(&self, file: &str, flags: &str) -> String {
        self.rack.daemon.cli(&format!("{} {flags}", applying(&self.rack.daemon, self.read(file))))
    }

    /// Upstream's suite gives these objects their node's name too.
    #[track_caller]
    fn apply_to_fake_node(&self, file: &str) {
        let labelled = "metadata:\n  labels: {nfd.node.kubernetes.io/node-name: fake-node}\n";
        self.rack
            .daemon
            .cli(&applying(&self.rack.daemon, self.read(file).replacen("metadata:\n", labelled, 1)));
    }

    fn labels(&self) -> Value {
        derived_labels(&self.rack.daemon, "fake-node")
    }
}

#[test]
fn upstreams_rules_give_upstreams_labels() {
    let Some(samples) = Samples::find() else { return };
    samples.apply("fake-node.yaml", "");
    samples.apply("e2e/nodefeaturerule-1.yaml", "");
    let names = ["flag", "attribute", "instance"].map(|kind| [1, 2].map(|n| format!("e2e-{kind}-test-{n}")));
    let mut expected: Value = names.into_iter().flatten().map(|name| (name, "true")).collect();
    assert_eq!(samples.labels(), expected);

    assert_says(&samples.apply("e2e/nodefeaturerule-2.yaml", "--skip-unsupported"), "e2e-template-test-2");
    (expected["e2e-matchany-test-1"], expected["dynamic-label"]) = ("true".into(), "true".into());
    assert_eq!(samples.labels(), expected);
    assert_eq!(members(&samples.rack.daemon, "e2e-matchany-test-1=true"), "fake-node");
    for name in ["e2e-test-1", "e2e-test-2"] {
        samples.rack.daemon.cli(&format!("group remove {name} --kind feature_rule"));
    }
    assert_eq!(samples.labels(), Value::Null);
}

#[test]
fn upstreams_groups_hold_upstreams_nodes() {
    let Some(samples) = Samples::find() else { return };
    let daemon = &samples.rack.daemon;
    samples.apply("e2e/nodefeaturegroup-1.yaml", "");
    samples.apply("e2e/nodefeaturegroup-2.yaml", "--skip-unsupported");
    samples.apply("examples/nodefeature.yaml", "");
    samples.apply_to_fake_node("e2e/nodefeature-1.yaml");
    assert_eq!(["@e2e-test-1", "@e2e-test-2"].map(|one| members(daemon, one)), ["example-node", "fake-node"]);
    daemon.cli("group remove zzz-e2e-features-1 --kind node_feature");
    assert_eq!(members(daemon, "@e2e-test-2"), "");
}

#[test]
fn of_two_objects_for_one_node_the_later_name_wins() {
    let Some(samples) = Samples::find() else { return };
    samples.apply_to_fake_node("e2e/nodefeature-2.yaml");
    samples.apply_to_fake_node("e2e/nodefeature-1.yaml");
    let expected = json!({
        "e2e-nodefeature-test-1": "overridden-from-obj-2",
        "e2e-nodefeature-test-2": "obj-1",
        "e2e-nodefeature-test-3": "obj-2",
        "fake-fakefeature3": "overridden",
    });
    assert_eq!(samples.labels(), expected);
    samples.rack.daemon.cli("group remove zzz-e2e-features-2 --kind node_feature");
    assert_eq!(samples.labels()["e2e-nodefeature-test-1"], "obj-1");
}

#[test]
fn each_sample_is_accepted_or_refused_by_name() {
    let Some(samples) = Samples::find() else { return };
    let (daemon, mut counts, mut wrong) = (&samples.rack.daemon, [0, 0], Vec::new());
    let folders = ["e2e", "examples", "samples"].map(|name| samples.folder.join(name).read_dir().unwrap());
    for path in folders.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut fields = vec!["labelsTemplate", "varsTemplate", "taints", "annotations", "extendedResources"];
        fields.retain(|field| text.lines().any(|line| line.trim().starts_with(&format!("{field}:"))));
        counts[usize::from(fields.is_empty())] += 1;
        let apply = applying(daemon, text);
        for (flag, is_accepted) in [("", fields.is_empty()), ("--skip-unsupported", true)] {
            let output = crate::rack::attempt(daemon, &format!("{apply} {flag}"));
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            let is_named = |field: &&str| printed.contains(field);
            let is_clear =
                if is_accepted { fields.iter().all(is_named) } else { fields.iter().any(is_named) };
            if output.status.success() != is_accepted || !is_clear {
                wrong.push(format!("{} {flag}: {printed}", path.display()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(counts.iter().all(|&count| count >= 5), "{counts:?} were refused and accepted");
}

#[test]
fn objects_come_in_several_documents_or_as_the_list_that_kubectl_prints() {
    let rack = Rack::of_nodes(2);
    let object = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({
            "name": name, "namespace": "nfd", "uid": "1", "generation": 2, "annotations": {"a": "b"},
            "creationTimestamp": "2026-01-01T00:00:00Z",
        });
        json!({"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let cards = json!({"elements": [{"attributes": {"kind": "gpu", "address": "0000:01:00.0"}}]});
    let facts = object(
        "NodeFeature",
        "n2.example.org",
        json!({"features": {"instances": {"accelerator.device": cards}}}),
    );
    let rules = json!([{"matchFeatures": [{"feature": "accelerator.device"}]}]);
    let mut group = object("NodeFeatureGroup", "gpu.example.org", json!({"featureGroupRules": rules}));
    group["status"] = json!({"nodes": [{"name": "n1"}]});
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": [facts, group]});
    for text in [format!("---\n{facts}\n---\n# Nothing.\n---\n{group}\n---\n"), list.to_string()] {
        rack.daemon.cli(&applying(&rack.daemon, text));
        assert_eq!(members(&rack.daemon, "@gpu-example-org"), "n2");
        assert_eq!(
            json!([rack.daemon.json("device list"), derived_labels(&rack.daemon, "n2")]),
            json!([[], null])
        );
        rack.daemon.cli("group remove gpu-example-org");
        rack.daemon.cli("group remove n2-example-org --kind node_feature");
    }
}
