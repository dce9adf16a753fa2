//! The small named objects of the intent. Each is stored, sent and overridden whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Expression, Operator, Rule, Term, or_empty};
use crate::api::System;
use crate::hardware::devices::{self, DeviceKind, DeviceSource};
use crate::hardware::{AttributeFeature, Features, FlagFeature, InstanceFeature};
use crate::model::{Key, Name, Node};
use crate::selector::Selector;
use crate::sync::Kind;

const MAX_TERMS: usize = 200;
/// NFD puts it before each label that has no prefix of its own.
const DEFAULT_PREFIX: &str = "feature.node.kubernetes.io/";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Group(Group),
    FeatureRule(FeatureRule),
    NodeFeature(SuppliedFeatures),
    DeviceProfile(DeviceProfile),
    HostScripts(HostScripts),
}

/// The nodes that `select` matches, and one of the `rules` too if there are any.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<Selector>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
}

/// Rules that give labels. They run in the order of these objects' names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FeatureRule {
    pub name: Name,
    pub rules: Vec<Rule>,
}

/// What a site knows of one node beyond what was found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SuppliedFeatures {
    pub name: Name,
    pub node: Name,
    #[serde(default, deserialize_with = "strictly")]
    #[schema(nullable)]
    pub features: Features,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// The healthy devices that a node must have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceProfile {
    pub name: Name,
    pub devices: Vec<DeviceRequest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceRequest {
    pub kind: DeviceKind,
    /// At least so many.
    #[schema(minimum = 1)]
    pub count: u16,
    /// A part of the maker's name, the model or the PCI ids, in any case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// What is run on adopted hosts, as their administrator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostScripts {
    /// `linux` or `windows`.
    pub name: Name,
    pub version: String,
    pub configure: String,
    pub deconfigure: String,
}

/// In a report an unknown field is ignored. In what people write it is a mistake.
pub(super) fn strictly<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Features, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Written {
        flags: BTreeMap<String, FlagFeature>,
        attributes: BTreeMap<String, AttributeFeature>,
        instances: BTreeMap<String, InstanceFeature>,
    }
    let Written { flags, attributes, instances } = or_empty(deserializer)?;
    Ok(Features { flags, attributes, instances })
}

/// A label as selectors name it.
pub(super) fn label_key(written: &str) -> &str {
    written.strip_prefix(DEFAULT_PREFIX).unwrap_or(written)
}

fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), String> {
    labels.iter().try_for_each(|(key, value)| {
        label_key(key).parse::<Key>().map_err(|error| error.to_string())?;
        let fits = value.len() <= Node::MAX_LABEL_LEN;
        fits.then_some(()).ok_or_else(|| format!("label {key} is longer than {} bytes", Node::MAX_LABEL_LEN))
    })
}

fn check_rules(rules: &[Rule], gives_labels: bool) -> Result<(), String> {
    if rules.len().max(rules.iter().flat_map(Rule::terms).count()) > MAX_TERMS {
        return Err(format!("it has more than {MAX_TERMS} rules or terms"));
    }
    rules.iter().enumerate().try_for_each(|(position, rule)| {
        let labels = match gives_labels || rule.labels.is_empty() {
            true => check_labels(&rule.labels),
            false => Err("a group's rule gives no labels; use vars, or a feature rule".into()),
        };
        rule.check().and(labels).map_err(|cause| format!("{}: {cause}", rule.title(position)))
    })
}

impl DeviceRequest {
    /// The probe and the BMC name one card differently, so each one's list is counted by itself.
    pub(super) fn to_rule(&self) -> Rule {
        let is = |value: String| Expression::new(Operator::In, vec![value]);
        Rule::any_of([DeviceSource::Probe, DeviceSource::Redfish].map(|source| {
            let mut tests = BTreeMap::from([
                ("kind".into(), is(self.kind.to_string())),
                ("source".into(), is(source.to_string())),
            ]);
            tests.extend(self.model.iter().map(|model| {
                (
                    "description".into(),
                    Expression::new(Operator::InRegexp, vec![regex_lite::escape(&model.to_lowercase())]),
                )
            }));
            let count = Some(Expression::new(Operator::Ge, vec![self.count.to_string()]));
            vec![Term {
                feature: devices::USABLE.into(),
                match_expressions: Some(tests),
                count,
                ..Term::default()
            }]
        }))
    }
}

impl HostScripts {
    const MAX_LEN: usize = 64 << 10;

    fn check(&self) -> Result<(), String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte);
        if self.name.parse::<System>().is_err() {
            Err("the name must be linux or windows".into())
        } else if !(1..=40).contains(&self.version.len()) || !self.version.bytes().all(is_plain) {
            Err("the version needs 1 to 40 letters, digits and ._-+".into())
        } else if self.configure.len().max(self.deconfigure.len()) > Self::MAX_LEN {
            Err(format!("a script can have at most {} KiB", Self::MAX_LEN >> 10))
        } else {
            Ok(())
        }
    }
}

impl Definition {
    pub fn key(&self) -> (Kind, Name) {
        let (kind, name) = match self {
            Self::Group(one) => (Kind::Group, &one.name),
            Self::FeatureRule(one) => (Kind::FeatureRule, &one.name),
            Self::NodeFeature(one) => (Kind::NodeFeature, &one.name),
            Self::DeviceProfile(one) => (Kind::DeviceProfile, &one.name),
            Self::HostScripts(one) => (Kind::HostScripts, &one.name),
        };
        (kind, name.clone())
    }

    /// Whether it is evaluated on facts, which only a primary has.
    pub fn needs_facts(&self) -> bool {
        match self {
            Self::Group(group) => !group.rules.is_empty(),
            Self::FeatureRule(_) | Self::NodeFeature(_) | Self::DeviceProfile(_) => true,
            Self::HostScripts(_) => false,
        }
    }

    pub fn rules_mut(&mut self) -> &mut [Rule] {
        match self {
            Self::Group(Group { rules, .. }) | Self::FeatureRule(FeatureRule { rules, .. }) => rules,
            _ => &mut [],
        }
    }

    /// The first thing that is wrong with it on its own.
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Group(Group { select: None, rules, .. }) if rules.is_empty() => {
                Err("it needs a selector or a rule".into())
            }
            Self::Group(group) => check_rules(&group.rules, false),
            Self::FeatureRule(one) => check_rules(&one.rules, true),
            Self::NodeFeature(one) => check_labels(&one.labels),
            Self::DeviceProfile(DeviceProfile { devices, .. }) => {
                let is_usable = |one: &DeviceRequest| {
                    one.count > 0 && one.model.as_ref().is_none_or(|model| model.len() <= 100)
                };
                let is_usable = (1..=16).contains(&devices.len()) && devices.iter().all(is_usable);
                is_usable
                    .then_some(())
                    .ok_or("it needs 1 to 16 devices, each with a count above zero and a short model".into())
            }
            Self::HostScripts(one) => one.check(),
        }
    }
}
