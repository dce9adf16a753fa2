//! Grouping nodes by their hardware, and finding the odd ones out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::Summary;
use crate::api::{Aspect, Comparison, Difference, Family, Oddity};
use crate::selector::{fold, natural_order};

/// With more than these missing, the two sources only name the slots differently.
const MAX_NAMED_SLOTS: usize = 4;

/// Nodes of equal hardware share one entry, so a large fleet takes little memory.
#[derive(Default)]
pub struct Comparer<'a> {
    groups: HashMap<Summary, Vec<&'a str>>,
    without_facts: Vec<&'a str>,
}

impl<'a> Comparer<'a> {
    pub fn add(&mut self, node: &'a str, summary: Option<Summary>) {
        match summary.filter(|summary| *summary != Summary::default()) {
            Some(summary) => self.groups.entry(summary).or_default().push(node),
            None => self.without_facts.push(node),
        }
    }

    pub fn finish(self) -> Comparison {
        let mut by_product = BTreeMap::<Option<String>, Vec<(Summary, Vec<&str>)>>::new();
        for group in self.groups {
            by_product.entry(group.0.product()).or_default().push(group);
        }
        let mut families: Vec<Family> =
            by_product.into_iter().map(|(product, groups)| family(product, groups)).collect();
        families.sort_by_key(|family| Reverse(family.count));
        Comparison { families, without_facts: fold(self.without_facts) }
    }
}

/// The value that most nodes have. Of two as common the greater counts, since a fault takes things away.
fn usual(groups: &[(Summary, Vec<&str>)], position: usize) -> Option<String> {
    let mut counts = HashMap::<String, usize>::new();
    for (summary, nodes) in groups {
        if let Some(value) = summary.aspects()[position].1.take() {
            *counts.entry(value).or_default() += nodes.len();
        }
    }
    let (value, _) =
        counts.into_iter().max_by(|(a, x), (b, y)| x.cmp(y).then_with(|| natural_order(a, b)))?;
    Some(value)
}

fn family(product: Option<String>, mut groups: Vec<(Summary, Vec<&str>)>) -> Family {
    groups.sort_by(|(_, a), (_, b)| (b.len(), a[0]).cmp(&(a.len(), b[0])));
    let names = Summary::default().aspects().map(|(name, _)| name);
    let norm: Vec<Option<String>> = (0..names.len()).map(|position| usual(&groups, position)).collect();
    let empty_slots = |odd: &Summary, usual: &String| {
        let (full, _) = groups.iter().find(|(other, _)| other.dimms.as_ref() == Some(usual))?;
        let empty: Vec<&str> = full
            .dimm_slots
            .iter()
            .filter(|slot| !odd.dimm_slots.contains(slot))
            .map(String::as_str)
            .collect();
        (1..=MAX_NAMED_SLOTS).contains(&empty.len()).then(|| format!(", with none in {}", empty.join(", ")))
    };
    let mut by_differences = BTreeMap::<Vec<Difference>, Vec<&str>>::new();
    for (summary, nodes) in &groups {
        let differences = summary.aspects().into_iter().zip(&norm).filter_map(|((aspect, value), usual)| {
            let (value, usual) = value.zip(usual.clone()).filter(|(value, usual)| value != usual)?;
            let detail = (aspect == Summary::DIMMS).then(|| empty_slots(summary, &usual)).flatten();
            Some(Difference { aspect: aspect.into(), value: value + &detail.unwrap_or_default(), usual })
        });
        by_differences.entry(differences.collect()).or_default().extend(nodes);
    }
    let alike = by_differences.remove(&Vec::new()).unwrap_or_default();
    let odd = by_differences.into_iter().map(|(differences, nodes)| Oddity {
        count: nodes.len(),
        nodes: fold(nodes),
        differences,
    });
    let mut odd: Vec<Oddity> = odd.collect();
    odd.sort_by(|a, b| natural_order(&a.nodes, &b.nodes));
    let aspects = names
        .into_iter()
        .zip(norm)
        .filter_map(|(name, value)| Some(Aspect { name: name.into(), value: value? }));
    Family {
        product,
        count: groups.iter().map(|(_, nodes)| nodes.len()).sum(),
        alike: fold(alike),
        usual: aspects.collect(),
        odd,
    }
}
