//! Why a node is in a group, or is not.

use super::evaluation::with_facts;
use super::rule::Facts;
use super::{Group, Term};
use crate::api::{Explanation, Verdict};

use crate::inventory::NodeRef;

/// What the node has of what the term asks about.
fn finding(term: &Term, facts: &Facts<'_>) -> String {
    let Some(feature) = facts.feature(&term.feature) else {
        return if facts.sheet.is_empty() {
            "nothing is known of its hardware".into()
        } else {
            format!("it has no {}", term.feature)
        };
    };
    let mut parts = Vec::new();
    if let Some(count) = feature.instance_count {
        parts.push(format!("{} of its {count} match", term.matching_instances(&feature).unwrap_or(0)));
    } else {
        let expressions = term.match_expressions.iter().flatten();
        let failing =
            expressions.filter(|(key, one)| Term::holds_of_key(&feature, key, one) == Ok(term.negate));
        parts.extend(failing.map(|(key, _)| match feature.attribute(key) {
            Some(value) => format!("{key} is {value:.80?}"),
            None if feature.flags.iter().flatten().any(|&flag| feature.word(flag) == key) => {
                format!("it has {key}")
            }
            None => format!("it has no {key}"),
        }));
    }
    let lacks_name =
        term.match_name.as_ref().is_some_and(|one| Term::has_matching_name(&feature, one) == Ok(false));
    parts.extend(lacks_name.then(|| "no name matches".into()));
    parts.join("; ")
}

fn verdict_on(place: String, term: &Term, facts: &Facts<'_>) -> Verdict {
    let outcome = term.holds(facts);
    let found = outcome
        .as_ref()
        .map_or_else(|cause| format!("{cause}, so the rule is passed over"), |_| finding(term, facts));
    Verdict { place, term: term.to_string(), holds: outcome == Ok(true), found }
}

pub fn explain(group: &Group, node: NodeRef<'_>, sheet: &[u8]) -> Explanation {
    let mut terms: Vec<Verdict> = group.select.iter().flat_map(|select| select.verdicts(node)).collect();
    with_facts(node.definitions(), node.name(), sheet, |sheet| {
        let mut facts = Facts { sheet, matched: None };
        for (position, rule) in group.rules.iter().enumerate() {
            let title = rule.title(position);
            terms.extend(rule.match_features.iter().map(|term| verdict_on(title.clone(), term, &facts)));
            for (number, one) in (1..).zip(&rule.match_any) {
                terms.extend(
                    one.match_features
                        .iter()
                        .map(|term| verdict_on(format!("{title}, matchAny {number}"), term, &facts)),
                );
            }
            rule.run(&mut facts);
        }
    });
    Explanation { group: group.name.clone(), node: node.to_name(), is_member: node.is_in(&group.name), terms }
}
