//! Choosing nodes by name, host range and label: `r[1-2]n[01-40]`, `rack=r1,cores>=64`, `all,!n007`.
//!
//! Names add up. Every label test and exclusion then narrows the choice.

mod fold;
mod pattern;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use hashbrown::HashSet;

pub use fold::{abridged, fold, natural_order};
use pattern::Pattern;

use crate::inventory::{Inventory, NodeRef};
use crate::model::{Invalid, Key};

#[derive(Debug, Clone, Default)]
pub struct Selector {
    text: String,
    included: Names,
    excluded: Names,
    tests: Vec<LabelTest>,
}

crate::serde_as_text!(Selector);
crate::schema_as_text!(
    Selector,
    "Names, host ranges and label tests, as in `r1n[01-40]`, `rack=r1` or `all`"
);

/// Plain names are kept apart so that a long list of them costs one lookup.
#[derive(Debug, Clone, Default)]
struct Names {
    plain: HashSet<String>,
    patterns: Vec<Pattern>,
}

#[derive(Debug, Clone)]
struct LabelTest {
    key: Key,
    test: Test,
}

#[derive(Debug, Clone)]
enum Test {
    Is(Pattern),
    IsNot(Pattern),
    Compare { bound: f64, wanted: Ordering, or_equal: bool },
}

impl Selector {
    pub fn matches(&self, node: NodeRef<'_>) -> bool {
        (self.included.is_empty() || self.included.contains(node))
            && !self.excluded.contains(node)
            && self.tests.iter().all(|test| test.holds(node))
    }

    /// For a node of which only the name is known.
    pub fn matches_bare_name(&self, name: &str) -> bool {
        self.tests.is_empty()
            && (self.included.is_empty() || self.included.has(name))
            && !self.excluded.has(name)
    }

    /// One of these starts the name or an alias of every match. There are none if that cannot be said.
    pub(crate) fn name_prefixes(&self) -> Vec<&str> {
        let patterns = self.included.patterns.iter().map(Pattern::prefix);
        let prefixes: Vec<&str> = self.included.plain.iter().map(String::as_str).chain(patterns).collect();
        if prefixes.contains(&"") { Vec::new() } else { prefixes }
    }

    /// Labels that every match has, each with how its value starts.
    pub(crate) fn label_prefixes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tests.iter().filter_map(|LabelTest { key, test }| match test {
            Test::Is(pattern) => Some((&**key, pattern.prefix())),
            _ => None,
        })
    }

    pub fn select<'a>(&self, inventory: &'a Inventory) -> impl Iterator<Item = NodeRef<'a>> {
        inventory.nodes().filter(|&node| self.matches(node))
    }

    /// The nodes for a command that changes them, unless the selector looks like a typing mistake.
    pub fn choose<'a>(&self, inventory: &'a Inventory) -> Result<Vec<NodeRef<'a>>, String> {
        let (unknown, nodes) = (self.unknown_names(inventory), self.select(inventory).collect::<Vec<_>>());
        match self.idle_exclusion(inventory) {
            _ if !unknown.is_empty() => {
                Err(format!("no node is named {}", fold(unknown.iter().map(String::as_str))))
            }
            Some(idle) => Err(idle),
            None if nodes.is_empty() => Err(format!("no node matches {self}")),
            None => Ok(nodes),
        }
    }

    /// Names that were spelled out, alone or in a range, and that no node has. Most are typing mistakes.
    pub fn unknown_names(&self, inventory: &Inventory) -> Vec<String> {
        let is_known = |name: &str| {
            let node = inventory.by_name(name.as_bytes()).map(|port| port.node());
            node.is_some_and(|node| node.name() == name || node.aliases().any(|alias| alias == name))
        };
        let excluded = self.excluded.plain.iter().cloned();
        let ranges = self.included.patterns.iter().flat_map(Pattern::expand);
        let included =
            self.included.plain.iter().cloned().chain(ranges).filter(|name| !self.excluded.has(name));
        included.chain(excluded).filter(|name| !is_known(name)).collect()
    }

    /// An exclusion that excludes no node. If it is a typing mistake, it leaves in what it was meant to protect.
    pub fn idle_exclusion(&self, inventory: &Inventory) -> Option<String> {
        let names = || inventory.nodes().flat_map(|node| [node.name()].into_iter().chain(node.aliases()));
        if self.excluded.patterns.iter().any(|pattern| !names().any(|name| pattern.matches(name))) {
            return Some(format!("an exclusion in {self} matches no node"));
        }
        let mut negated = self.tests.iter().filter(|test| matches!(test.test, Test::IsNot(_)));
        let unknown = negated.find(|test| inventory.nodes().all(|node| node.label(&test.key).is_none()))?;
        Some(format!("no node has the label {}", unknown.key))
    }

    fn add_term(&mut self, term: &str) -> Result<(), String> {
        if term.starts_with('@') {
            return Err("groups are not supported; select by name, host range or label".into());
        }
        let Some(operator_at) = term.find(['=', '<', '>']) else {
            return match term.strip_prefix('!') {
                Some(name) => self.excluded.add(name.trim()),
                None => self.included.add(term),
            };
        };
        let (key, rest) = term.split_at(operator_at);
        let (operator, value) = rest.split_at(if rest[1..].starts_with('=') { 2 } else { 1 });
        let value = value.trim();
        let compare = |wanted: Ordering| match value.parse::<f64>() {
            Ok(bound) if bound.is_finite() => {
                Ok(Test::Compare { bound, wanted, or_equal: operator.len() == 2 })
            }
            _ => Err(format!("{operator} needs a number, not {value:?}")),
        };
        let (key, test) = match (&operator[..1], key.strip_suffix('!')) {
            ("<", _) => (key, compare(Ordering::Less)?),
            (">", _) => (key, compare(Ordering::Greater)?),
            (_, Some(key)) => (key, Test::IsNot(value.parse()?)),
            (_, None) => (key, Test::Is(value.parse()?)),
        };
        let key = key.trim().parse().map_err(|error: Invalid| error.to_string())?;
        self.tests.push(LabelTest { key, test });
        Ok(())
    }
}

impl Names {
    fn add(&mut self, term: &str) -> Result<(), String> {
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

    fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.patterns.is_empty()
    }

    fn has(&self, name: &str) -> bool {
        self.plain.contains(name) || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    fn contains(&self, node: NodeRef<'_>) -> bool {
        !self.is_empty() && (self.has(node.name()) || node.aliases().any(|alias| self.has(alias)))
    }
}

impl LabelTest {
    fn holds(&self, node: NodeRef<'_>) -> bool {
        let value = node.label(&self.key);
        match &self.test {
            Test::Is(pattern) => value.is_some_and(|value| pattern.matches(value)),
            Test::IsNot(pattern) => !value.is_some_and(|value| pattern.matches(value)),
            Test::Compare { bound, wanted, or_equal } => value
                .and_then(|value| value.parse::<f64>().ok()?.partial_cmp(bound))
                .is_some_and(|order| order == *wanted || (*or_equal && order.is_eq())),
        }
    }
}

fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    text.split(move |letter: char| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        letter == ',' && !in_brackets
    })
}

/// All that a list of host ranges stands for, in its own order. The text need not make names.
pub fn expand(text: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for term in terms(text).map(str::trim) {
        let invalid = |cause: &str| Invalid::new(term, "a host range", cause).to_string();
        let expanded = term.parse::<Pattern>().map_err(|cause| invalid(&cause))?.expand();
        if expanded.is_empty() || term.is_empty() || all.len() + expanded.len() > Inventory::MAX_NODES {
            return Err(invalid("it must count out 1 to 250,000 items, as n[01-40] does"));
        }
        all.extend(expanded);
    }
    Ok(all)
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut selector = Self { text: text.trim().into(), ..Self::default() };
        for term in terms(text) {
            selector.add_term(term.trim()).map_err(|cause| Invalid::new(text, "a selector", cause))?;
        }
        Ok(selector)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
