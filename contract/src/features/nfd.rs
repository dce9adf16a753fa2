//! Node Feature Discovery's Kubernetes objects, as definitions.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::definition::strictly;
use super::rule::or_empty;
use super::{Definition, FeatureRule, Group, Rule, SuppliedFeatures};
use crate::hardware::Features;
use crate::model::{Invalid, Name};

const API_GROUP: &str = "nfd.k8s-sigs.io/";
const NODE_LABEL: &str = "nfd.node.kubernetes.io/node-name";

/// What else a cluster has added means nothing here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    name: String,
    #[serde(deserialize_with = "or_empty")]
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    feature_group_rules: Option<Vec<Rule>>,
    rules: Option<Vec<Rule>>,
    features: Option<WrittenFeatures>,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct WrittenFeatures(#[serde(deserialize_with = "strictly")] Features);

fn name_of(text: &str) -> Result<Name, String> {
    text.parse().map_err(|error: Invalid| format!("metadata: {error}"))
}

pub fn definition(
    api_version: &str,
    kind: &str,
    metadata: Metadata,
    spec: Spec,
) -> Result<Definition, String> {
    if !api_version.starts_with(API_GROUP) {
        return Err(format!("{kind:.40} of {api_version:.60?} is not an object of Node Feature Discovery"));
    }
    // Kubernetes allows dots in a name, and may know a node with its domain.
    let name = name_of(&metadata.name.replace('.', "-"))?;
    let node =
        metadata.labels.get(NODE_LABEL).unwrap_or(&metadata.name).split('.').next().unwrap_or_default();
    match (kind, spec) {
        (
            "NodeFeatureGroup",
            Spec { feature_group_rules: Some(rules), rules: None, features: None, labels: None },
        ) => Ok(Definition::Group(Group { name, select: None, rules })),
        (
            "NodeFeatureRule",
            Spec { feature_group_rules: None, rules: Some(rules), features: None, labels: None },
        ) => Ok(Definition::FeatureRule(FeatureRule { name, rules })),
        ("NodeFeature", Spec { feature_group_rules: None, rules: None, features, labels }) => {
            let (features, labels) = (features.unwrap_or_default().0, labels.unwrap_or_default());
            Ok(Definition::NodeFeature(SuppliedFeatures { name, node: name_of(node)?, features, labels }))
        }
        ("NodeFeatureGroup", _) => {
            Err(format!("the spec of {kind} {name} must have featureGroupRules alone"))
        }
        ("NodeFeatureRule", _) => Err(format!("the spec of {kind} {name} must have rules alone")),
        ("NodeFeature", _) => Err(format!("the spec of {kind} {name} may have only features and labels")),
        _ => Err(format!("the kind {kind:.40?} is not NodeFeatureGroup, NodeFeatureRule or NodeFeature")),
    }
}
