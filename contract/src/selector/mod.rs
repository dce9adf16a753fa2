//! Choosing nodes by name, host range, group and label: `r[1-2]n[01-40]`, `@gpu`, `rack=r1,gpu.count>=8`, `all,!n007`.
//!
//! Names and groups add up. Every label test and exclusion then narrows the choice.

mod fold;
mod pattern;
mod terms;

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

pub use fold::{abridged, fold, natural_order};
use pattern::Pattern;
use terms::{LabelTest, Names, Test, group_name};

use crate::api::Verdict;
use crate::features::is_built_in_label;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Invalid, Name};

#[derive(Debug, Clone, Default)]
pub struct Selector {
    text: String,
    included: Names,
    excluded: Names,
    /// The groups after an `&`.
    required: Vec<Name>,
    tests: Vec<LabelTest>,
}

crate::serde_as_text!(Selector);
crate::schema_as_text!(
    Selector,
    "Names, host ranges, groups and label tests, as in `r1n[01-40]`, `@gpu`, `rack=r1` or `all`"
);

impl Selector {
    fn matches_with<'a>(&self, node: NodeRef<'a>, label: fn(NodeRef<'a>, &str) -> Option<&'a str>) -> bool {
        (self.included.is_empty() || self.included.contains(node))
            && !self.excluded.contains(node)
            && self.required.iter().all(|group| node.is_in(group))
            && self.tests.iter().all(|test| test.holds(label(node, &test.key)))
    }

    pub fn matches(&self, node: NodeRef<'_>) -> bool {
        self.matches_with(node, NodeRef::any_label)
    }

    /// By the node's own labels alone, which no fact can change.
    pub(crate) fn matches_as_declared(&self, node: NodeRef<'_>) -> bool {
        self.matches_with(node, NodeRef::label)
    }

    /// Whether it would match under some facts.
    pub fn may_match(&self, node: NodeRef<'_>) -> bool {
        let may_hold = |test: &LabelTest| match node.label(&test.key) {
            None if node.definitions().can_derive(&test.key) => true,
            value => test.holds(value),
        };
        (self.included.is_empty() || !self.included.groups.is_empty() || self.included.names(node))
            && !self.excluded.names(node)
            && self.tests.iter().all(may_hold)
    }

    /// Whether it names a group, or a label that comes from facts.
    pub(crate) fn reads_facts(&self) -> bool {
        self.groups().next().is_some() || self.tests.iter().any(|test| is_built_in_label(&test.key))
    }

    pub fn groups(&self) -> impl Iterator<Item = &Name> {
        self.included.groups.iter().chain(&self.excluded.groups).chain(&self.required)
    }

    /// Whether the node is named by itself, and not by a range, a group or a label.
    pub fn spells_out(&self, node: NodeRef<'_>) -> bool {
        node.aliases().chain([node.name()]).any(|name| self.included.plain.contains(name))
    }

    /// Each term that decides about the node.
    pub(crate) fn verdicts(&self, node: NodeRef<'_>) -> Vec<Verdict> {
        let verdict = |term: String, holds, found| Verdict { place: "select".into(), term, holds, found };
        let listed = [
            ("it is among the names and groups", &self.included, true),
            ("it is not excluded", &self.excluded, false),
        ];
        let listed = listed.into_iter().filter(|(_, names, _)| !names.is_empty());
        let tests = self.tests.iter().map(|test| {
            let value = node.any_label(&test.key);
            let found =
                value.map_or(format!("it has no {}", test.key), |value| format!("{} is {value:?}", test.key));
            verdict(test.text.clone(), test.holds(value), found)
        });
        let listed = listed
            .map(|(term, names, wanted)| verdict(term.into(), names.contains(node) == wanted, String::new()));
        let required =
            self.required.iter().map(|group| verdict(format!("@{group}"), node.is_in(group), String::new()));
        listed.chain(required).chain(tests).collect()
    }

    /// For a node of which only the name is known.
    pub fn matches_bare_name(&self, name: &str) -> bool {
        self.tests.is_empty()
            && self.groups().next().is_none()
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
        self.tests.iter().filter_map(|LabelTest { key, test, .. }| match test {
            Test::Is(pattern) => Some((&**key, pattern.prefix())),
            _ => None,
        })
    }

    pub fn select<'a>(&self, inventory: &'a Inventory) -> impl Iterator<Item = NodeRef<'a>> {
        inventory.nodes().filter(|&node| self.matches(node))
    }

    /// The nodes for a command that changes them, unless the selector looks like a typing mistake.
    pub fn choose<'a>(&self, inventory: &'a Inventory) -> Result<Vec<NodeRef<'a>>, String> {
        if let Some(group) = inventory.definitions.unknown_group(self) {
            return Err(format!("there is no group {group}"));
        }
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
        let is_doubtful =
            |test: &&LabelTest| matches!(test.test, Test::IsNot(_)) && !test.key.starts_with("allocation");
        let mut negated = self.tests.iter().filter(is_doubtful);
        let unknown =
            negated.find(|test| inventory.nodes().all(|node| node.any_label(&test.key).is_none()))?;
        Some(format!("no node has the label {}", unknown.key))
    }

    fn add_term(&mut self, term: &str) -> Result<(), String> {
        if let Some((first, group)) = term.rsplit_once("&@") {
            self.required.push(group_name(group)?);
            return match first.trim() {
                "" => Ok(()),
                first if first.starts_with('!') => Err("an exclusion cannot have an & after it".into()),
                first => self.add_term(first),
            };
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
        self.tests.push(LabelTest { text: term.into(), key, test });
        Ok(())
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
