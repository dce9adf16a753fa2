//! One test of one value, with the operators of Node Feature Discovery.

use std::fmt;
use std::sync::OnceLock;

use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_PATTERN_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Operator {
    #[default]
    #[serde(rename = "")]
    Any,
    Exists,
    DoesNotExist,
    In,
    NotIn,
    InRegexp,
    Gt,
    Ge,
    Lt,
    Le,
    GtLt,
    GeLe,
    IsTrue,
    IsFalse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    #[serde(rename = "")]
    Integer,
    Version,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub op: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
    /// How the six comparisons read their values.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<ValueType>,
    #[serde(skip)]
    patterns: OnceLock<Result<Vec<Regex>, String>>,
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        (self.op, &self.value, self.kind) == (other.op, &other.value, other.kind)
    }
}

impl Expression {
    pub fn new(op: Operator, value: Vec<String>) -> Self {
        Self { op, value, kind: None, patterns: OnceLock::new() }
    }

    fn patterns(&self) -> Result<&[Regex], String> {
        let compile = |pattern: &String| {
            let built = RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
            built.map_err(|error| format!("{pattern:.80?} is not a regular expression: {error}"))
        };
        self.patterns
            .get_or_init(|| self.value.iter().map(compile).collect())
            .as_deref()
            .map_err(Clone::clone)
    }

    /// An integer is a version of one part.
    fn number(&self, text: &str) -> Result<[i64; 3], String> {
        if self.kind != Some(ValueType::Version) {
            return text
                .parse()
                .map(|number| [number, 0, 0])
                .map_err(|_| format!("{text:.80?} is not an integer"));
        }
        let (mut parts, mut numbers) = (text.split('-').next().unwrap_or(text).split('.'), [0; 3]);
        let is_read = numbers
            .iter_mut()
            .zip(&mut parts)
            .all(|(number, part)| part.parse().map(|read| *number = read).is_ok());
        (is_read && parts.next().is_none())
            .then_some(numbers)
            .ok_or_else(|| format!("{text:.80?} is not a version"))
    }

    /// NFD finds these faults only on the nodes that have the key.
    pub(super) fn check(&self) -> Result<(), String> {
        use Operator::*;
        let (counts, wanted) = match self.op {
            Any | Exists | DoesNotExist | IsTrue | IsFalse => (0..=0, "no value"),
            In | NotIn | InRegexp => (1..=usize::MAX, "one or more values"),
            Gt | Ge | Lt | Le => (1..=1, "one value"),
            GtLt | GeLe => (2..=2, "two values"),
        };
        if !counts.contains(&self.value.len()) {
            return Err(format!("{:?} takes {wanted}", self.op));
        }
        match self.op {
            InRegexp => self.patterns().map(drop),
            Gt | Ge | Lt | Le | GtLt | GeLe => {
                match self.value.iter().map(|text| self.number(text)).collect::<Result<Vec<_>, _>>()?[..] {
                    [low, high] if low >= high && self.kind != Some(ValueType::Version) => {
                        Err(format!("the first value of {:?} must be below the second", self.op))
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// For a flag, which has no value.
    pub(super) fn holds_of_flag(&self, is_set: bool) -> bool {
        matches!(
            (self.op, is_set),
            (Operator::Any, _) | (Operator::Exists, true) | (Operator::DoesNotExist, false)
        )
    }

    /// It must have passed [`Self::check`].
    pub(super) fn holds(&self, value: Option<&str>) -> Result<bool, String> {
        let Some(value) = value else { return Ok(self.holds_of_flag(false)) };
        let against =
            |bound: usize| Ok::<_, String>(self.number(value)?.cmp(&self.number(&self.value[bound])?));
        Ok(match self.op {
            Operator::Any | Operator::Exists | Operator::DoesNotExist => self.holds_of_flag(true),
            Operator::In => self.value.iter().any(|one| one == value),
            Operator::NotIn => self.value.iter().all(|one| one != value),
            Operator::InRegexp => self.patterns()?.iter().any(|pattern| pattern.is_match(value)),
            Operator::Gt => against(0)?.is_gt(),
            Operator::Ge => against(0)?.is_ge(),
            Operator::Lt => against(0)?.is_lt(),
            Operator::Le => against(0)?.is_le(),
            Operator::GtLt => against(0)?.is_gt() && against(1)?.is_lt(),
            Operator::GeLe => against(0)?.is_ge() && against(1)?.is_le(),
            Operator::IsTrue => value == "true",
            Operator::IsFalse => value == "false",
        })
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value[..] {
            [] => write!(f, "{:?}", self.op),
            values => write!(f, "{:?} [{}]", self.op, values.join(", ")),
        }
    }
}
