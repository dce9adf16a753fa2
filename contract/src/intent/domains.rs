//! A plane's domains, and which one each node is in.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::inventory::NodeRef;
use crate::model::Name;
use crate::selector::Selector;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    pub name: Name,
    pub select: Selector,
}

/// Indexed, so that placing a node tries the few selectors that could match it and not a thousand.
#[derive(Default)]
pub struct Domains {
    /// By name.
    all: Vec<Domain>,
    by_name: Prefixes,
    by_label: HashMap<String, Prefixes>,
    unindexed: Vec<u16>,
}

/// The domains that need some text to start in a certain way.
#[derive(Default)]
struct Prefixes {
    lengths: BTreeSet<usize>,
    domains: HashMap<String, Vec<u16>>,
}

impl Prefixes {
    fn add(&mut self, prefix: &str, domain: u16) {
        self.lengths.insert(prefix.len());
        self.domains.entry(prefix.into()).or_default().push(domain);
    }

    fn of<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a u16> {
        self.lengths.iter().filter_map(|&length| self.domains.get(text.get(..length)?)).flatten()
    }
}

impl Domains {
    pub const MAX: usize = 10_000;

    fn new(all: Vec<Domain>) -> Self {
        let mut index = Self::default();
        let mut uses = HashMap::<(&str, &str), usize>::new();
        all.iter().flat_map(|domain| domain.select.label_prefixes()).for_each(|test| {
            *uses.entry(test).or_default() += 1;
        });
        for (position, Domain { select, .. }) in (0..).zip(&all) {
            let rarest = select.label_prefixes().min_by_key(|test| uses[test]);
            match (select.name_prefixes(), rarest) {
                (names, Some(test @ (key, prefix))) if names.is_empty() || uses[&test] == 1 => {
                    index.by_label.entry(key.into()).or_default().add(prefix, position)
                }
                (names, _) if names.is_empty() => index.unindexed.push(position),
                (names, _) => names.iter().for_each(|prefix| index.by_name.add(prefix, position)),
            }
        }
        drop(uses);
        Self { all, ..index }
    }

    /// None removes a domain.
    pub(crate) fn with(&self, changes: &BTreeMap<Name, Option<Selector>>) -> Self {
        let mut all = self.all.clone();
        all.retain(|domain| !changes.contains_key(&domain.name));
        let written = changes.iter().filter_map(|(name, select)| Some((name.clone(), select.clone()?)));
        all.extend(written.map(|(name, select)| Domain { name, select }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Self::new(all)
    }

    pub fn all(&self) -> &[Domain] {
        &self.all
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.all.binary_search_by(|domain| (*domain.name).cmp(name)).ok()
    }

    pub fn get(&self, name: &str) -> Option<&Domain> {
        Some(&self.all[self.position(name)?])
    }

    /// The positions of the domains that select `node`. Any but one is a fault.
    pub(crate) fn selecting(&self, node: NodeRef<'_>) -> Vec<u16> {
        let by_name = [node.name()].into_iter().chain(node.aliases()).flat_map(|name| self.by_name.of(name));
        let by_label = node.labels().filter_map(|(key, value)| Some(self.by_label.get(key)?.of(value)));
        let candidates = by_name.chain(by_label.flatten()).chain(&self.unindexed).copied();
        let mut found: Vec<u16> = candidates
            .filter(|&position| self.all[usize::from(position)].select.matches_as_declared(node))
            .collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}
