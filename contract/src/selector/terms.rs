//! The terms of a selector.

use std::cmp::Ordering;

use hashbrown::HashSet;

use super::pattern::Pattern;
use crate::inventory::NodeRef;
use crate::model::{Invalid, Key, Name};

/// Plain names are kept apart so that a long list of them costs one lookup.
#[derive(Debug, Clone, Default)]
pub(super) struct Names {
    pub plain: HashSet<String>,
    pub patterns: Vec<Pattern>,
    pub groups: Vec<Name>,
}

#[derive(Debug, Clone)]
pub(super) struct LabelTest {
    pub text: String,
    pub key: Key,
    pub test: Test,
}

#[derive(Debug, Clone)]
pub(super) enum Test {
    Is(Pattern),
    IsNot(Pattern),
    Compare { bound: f64, wanted: Ordering, or_equal: bool },
}

pub(super) fn group_name(text: &str) -> Result<Name, String> {
    text.trim().parse().map_err(|error: Invalid| error.to_string())
}

impl Names {
    pub fn add(&mut self, term: &str) -> Result<(), String> {
        if let Some(group) = term.strip_prefix('@') {
            return group_name(group).map(|group| self.groups.push(group));
        }
        let term = term.to_ascii_lowercase();
        if term.is_empty() {
            return Err("it has an empty term".into());
        }
        let (mut outside, is_name_part) =
            (true, |letter: char| letter.is_ascii_alphanumeric() || "-*".contains(letter));
        for letter in term.chars() {
            match letter {
                '[' | ']' => outside = letter == ']',
                _ if outside && !is_name_part(letter) => {
                    return Err(format!("no name has {letter:?} in it; separate names with commas"));
                }
                _ => {}
            }
        }
        match term.as_str() {
            "all" => self.patterns.push("*".parse()?),
            _ if term.contains(['[', ']', '*']) => self.patterns.push(term.parse()?),
            _ => drop(self.plain.insert(term)),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.patterns.is_empty() && self.groups.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.plain.contains(name) || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    pub fn contains(&self, node: NodeRef<'_>) -> bool {
        self.names(node) || self.groups.iter().any(|group| node.is_in(group))
    }

    pub(super) fn names(&self, node: NodeRef<'_>) -> bool {
        !self.is_empty() && (self.has(node.name()) || node.aliases().any(|alias| self.has(alias)))
    }
}

impl LabelTest {
    pub fn holds(&self, value: Option<&str>) -> bool {
        match &self.test {
            Test::Is(pattern) => value.is_some_and(|value| pattern.matches(value)),
            Test::IsNot(pattern) => !value.is_some_and(|value| pattern.matches(value)),
            Test::Compare { bound, wanted, or_equal } => value
                .and_then(|value| value.parse::<f64>().ok()?.partial_cmp(bound))
                .is_some_and(|order| order == *wanted || (*or_equal && order.is_eq())),
        }
    }
}
