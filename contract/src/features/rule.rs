//! Rules over a node's features: Node Feature Discovery's, with counts and negation.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::sheet::Feature;
use super::{Expression, Operator, Sheet};
use crate::hardware::Attributes;
use crate::model::Invalid;

/// The feature that holds the labels and variables of the earlier rules that matched.
pub(super) const BACK_REFERENCES: &str = "rule.matched";

/// A key with nothing after it is null in YAML.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// All of them must hold.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    #[schema(nullable)]
    pub match_features: Vec<Term>,
    /// And one of these, if there are any.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    #[schema(nullable)]
    pub match_any: Vec<Alternative>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(nullable)]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(nullable)]
    pub vars: BTreeMap<String, String>,
    // These five are read only to be refused by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    labels_template: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    vars_template: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    taints: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    annotations: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    extended_resources: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Alternative {
    #[serde(deserialize_with = "or_empty")]
    #[schema(nullable)]
    pub match_features: Vec<Term>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Term {
    pub feature: String,
    /// Of a list, one single instance must satisfy them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<BTreeMap<String, Expression>>,
    /// The name of one element must satisfy it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_name: Option<Expression>,
    /// The number of instances that satisfy the expressions must satisfy it, and may then be zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<Expression>,
    /// Turns the result round, for a node of which anything is known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub negate: bool,
}

/// What rules are matched against.
pub(super) struct Facts<'a> {
    pub sheet: &'a Sheet<'a>,
    /// It is there, though perhaps empty, once any rule has run.
    pub matched: Option<Attributes>,
}

impl Facts<'_> {
    pub fn feature(&self, name: &str) -> Option<Feature<'_>> {
        match name.eq_ignore_ascii_case(BACK_REFERENCES) {
            true => Some(Feature::new(None, Some(self.matched.as_ref()?), None)),
            false => self.sheet.feature(name),
        }
    }
}

/// An expression on one key of one feature. It judges each value once.
struct Test<'a> {
    values: Vec<Option<u32>>,
    expression: &'a Expression,
    verdicts: Vec<Option<bool>>,
}

impl Test<'_> {
    fn holds(&mut self, feature: &Feature<'_>, instance: usize) -> Result<bool, String> {
        match self.values[instance].and_then(|value| Some((value, self.verdicts.get_mut(value as usize)?))) {
            None => self.expression.holds(None),
            Some((_, Some(verdict))) => Ok(*verdict),
            Some((value, verdict)) => Ok(*verdict.insert(self.expression.holds(Some(feature.word(value)))?)),
        }
    }
}

impl Term {
    fn tests<'a>(&'a self, feature: &Feature<'_>) -> Vec<Test<'a>> {
        let test = |(key, expression): (&String, &'a Expression)| Test {
            values: feature.column(key),
            expression,
            verdicts: vec![None; feature.words.len()],
        };
        self.match_expressions.iter().flatten().map(test).collect()
    }

    pub(super) fn matching_instances(&self, feature: &Feature<'_>) -> Result<usize, String> {
        let (mut tests, mut count) = (self.tests(feature), 0);
        for instance in 0..feature.instance_count.unwrap_or(0) {
            let failure = tests
                .iter_mut()
                .map(|test| test.holds(feature, instance))
                .find(|verdict| *verdict != Ok(true));
            count += usize::from(failure.transpose()?.is_none());
        }
        Ok(count)
    }

    /// A flag or an attribute may satisfy an expression, but what does not exist must be neither.
    pub(super) fn holds_of_key(
        feature: &Feature<'_>,
        key: &str,
        expression: &Expression,
    ) -> Result<bool, String> {
        let is_flag = feature.flags.iter().flatten().any(|&flag| feature.word(flag) == key);
        match feature.attribute(key) {
            None => Ok(expression.holds_of_flag(is_flag)),
            value => expression.holds(value),
        }
    }

    pub(super) fn has_matching_name(feature: &Feature<'_>, expression: &Expression) -> Result<bool, String> {
        feature.names().try_fold(false, |found, name| Ok(expression.holds(Some(name))? || found))
    }

    fn holds_of(&self, feature: &Feature<'_>) -> Result<bool, String> {
        let mut is_matched = match (&self.count, &self.match_expressions) {
            (Some(count), _) => count.holds(Some(&self.matching_instances(feature)?.to_string()))?,
            (None, None) => true,
            (None, Some(expressions)) => {
                let has_elements = feature.flags.is_some() || feature.attributes.is_some();
                let mut verdicts = expressions.iter().map(|(key, one)| Self::holds_of_key(feature, key, one));
                let as_elements =
                    has_elements && verdicts.find(|verdict| *verdict != Ok(true)).transpose()?.is_none();
                self.matching_instances(feature)? > 0 || as_elements
            }
        };
        if let Some(expression) = self.match_name.as_ref().filter(|_| is_matched) {
            is_matched = Self::has_matching_name(feature, expression)?;
        }
        Ok(is_matched)
    }

    pub(super) fn holds(&self, facts: &Facts<'_>) -> Result<bool, String> {
        let is_matched = facts.feature(&self.feature).map_or(Ok(false), |feature| self.holds_of(&feature))?;
        Ok(if self.negate { !is_matched && !facts.sheet.is_empty() } else { is_matched })
    }

    fn check(&self) -> Result<(), String> {
        let is_word = |part: &str| {
            !part.is_empty() && part.chars().all(|letter| letter.is_alphanumeric() || "._-/".contains(letter))
        };
        if self.feature.split_once('.').is_none_or(|(domain, name)| !is_word(domain) || !is_word(name)) {
            return Err(format!("{:.80?} is not a feature's name, such as pci.device", self.feature));
        }
        let named = self.match_expressions.iter().flatten().map(|(key, expression)| (&**key, expression));
        let others = [("matchName", &self.match_name), ("count", &self.count)];
        let mut all = named.chain(others.into_iter().filter_map(|(key, one)| Some((key, one.as_ref()?))));
        all.try_for_each(|(key, one)| {
            one.check().map_err(|cause| format!("{}, {key:.80}: {cause}", self.feature))
        })
    }
}

impl Rule {
    pub fn of(terms: Vec<Term>) -> Self {
        Self { match_features: terms, ..Self::default() }
    }

    /// The rule that one of several lists of terms satisfies.
    pub(super) fn any_of(lists: impl IntoIterator<Item = Vec<Term>>) -> Self {
        let match_any = lists.into_iter().map(|match_features| Alternative { match_features }).collect();
        Self { match_any, ..Self::default() }
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.match_features.iter().chain(self.match_any.iter().flat_map(|one| &one.match_features))
    }

    /// Takes out what rackboot cannot do, and returns the names of those fields.
    pub fn take_unsupported(&mut self) -> Vec<&'static str> {
        let fields = [
            ("labelsTemplate (a Go template)", &mut self.labels_template),
            ("varsTemplate (a Go template)", &mut self.vars_template),
            ("taints", &mut self.taints),
            ("annotations", &mut self.annotations),
            ("extendedResources", &mut self.extended_resources),
        ];
        fields.into_iter().filter_map(|(name, field)| field.take().map(|_| name)).collect()
    }

    /// `position` counts from zero.
    pub fn title(&self, position: usize) -> String {
        if self.name.is_empty() {
            format!("rule {}", position + 1)
        } else {
            format!("rule {:.80?}", self.name)
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match &self.clone().take_unsupported()[..] {
            [] => self.terms().try_for_each(Term::check),
            fields => Err(format!(
                "rackboot does not support {}; `apply --skip-unsupported` leaves that out",
                fields.join(", ")
            )),
        }
    }

    pub(super) fn holds(&self, facts: &Facts<'_>) -> Result<bool, String> {
        let all_hold = |terms: &[Term]| {
            terms
                .iter()
                .map(|term| term.holds(facts))
                .find(|verdict| *verdict != Ok(true))
                .unwrap_or(Ok(true))
        };
        let mut alternatives = self.match_any.iter().map(|one| all_hold(&one.match_features));
        let has_any =
            alternatives.find(|verdict| *verdict != Ok(false)).unwrap_or(Ok(self.match_any.is_empty()))?;
        Ok(has_any && all_hold(&self.match_features)?)
    }

    /// If it holds, later rules see its outputs. One that fails on this node's values is passed over.
    pub(super) fn run(&self, facts: &mut Facts<'_>) -> bool {
        let Ok(holds) = self.holds(facts) else { return false };
        let outputs = self.labels.iter().chain(&self.vars).filter(|_| holds);
        facts
            .matched
            .get_or_insert_default()
            .extend(outputs.map(|(key, value)| (key.clone(), value.clone())));
        holds
    }
}

/// The short form, such as `pci.device:vendor=10de,class~^03,count>=8` or `!cpu.cpuid:AVX512F`.
impl FromStr for Term {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        use Operator::*;
        const SIGNS: [(&str, Operator); 7] =
            [("!=", NotIn), (">=", Ge), ("<=", Le), ("=", In), ("~", InRegexp), (">", Gt), ("<", Lt)];
        let (feature, tests) = text.split_once(':').unwrap_or((text, ""));
        let (feature, negate) =
            feature.trim().strip_prefix('!').map_or((feature, false), |name| (name, true));
        let mut term = Self { feature: feature.trim().into(), negate, ..Self::default() };
        for test in tests.split(',').map(str::trim).filter(|test| !test.is_empty()) {
            let signs = SIGNS.iter().filter_map(|&(sign, op)| Some((test.find(sign)?, sign, op)));
            let (key, expression) = match signs.min_by_key(|(at, ..)| *at) {
                Some((at, sign, op)) => {
                    let value = test[at + sign.len()..].split(|letter| letter == '|' && op != InRegexp);
                    (test[..at].trim(), Expression::new(op, value.map(|one| one.trim().into()).collect()))
                }
                None => test.strip_prefix('!').map_or_else(
                    || (test, Expression::new(Exists, Vec::new())),
                    |key| (key, Expression::new(DoesNotExist, Vec::new())),
                ),
            };
            let earlier = match key {
                "count" => term.count.replace(expression),
                _ => term.match_expressions.get_or_insert_default().insert(key.into(), expression),
            };
            if key.is_empty() {
                return Err(Invalid::new(text, "a test of facts", "one of its tests has no key"));
            }
            if earlier.is_some() {
                return Err(Invalid::new(text, "a test of facts", format!("it tests {key} twice")));
            }
        }
        term.check().map(|()| term).map_err(|cause| {
            Invalid::new(
                text,
                "a test of facts",
                cause + "; write FEATURE:TESTS, or use --select for a label",
            )
        })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.match_expressions.iter().flatten().map(|(key, one)| format!("{key} {one}"));
        let tests: Vec<String> = named
            .chain(self.match_name.iter().map(|one| format!("a name {one}")))
            .chain(self.count.iter().map(|one| format!("count {one}")))
            .collect();
        let colon = if tests.is_empty() { "" } else { ": " };
        write!(f, "{}{}{colon}{}", if self.negate { "not " } else { "" }, self.feature, tests.join(", "))
    }
}
