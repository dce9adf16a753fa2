//! What is likely a slip in rules that an operator has just written, though NFD would take them.

use super::rule::BACK_REFERENCES;
use super::{Definition, Definitions, FeatureRule, Group};
use crate::hardware::feature;

impl Definitions {
    fn knows(&self, name: &str) -> bool {
        let supplied = self.iter().filter_map(|one| match one {
            Definition::NodeFeature(one) => Some(&one.features),
            _ => None,
        });
        let supplied = supplied
            .flat_map(|one| one.flags.keys().chain(one.attributes.keys()).chain(one.instances.keys()));
        let mut all =
            feature::REPORTED.iter().copied().chain([BACK_REFERENCES]).chain(supplied.map(String::as_str));
        all.any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Remarks on `definition`. An unknown feature that is negated would take in every node, so that is refused.
    pub(crate) fn slips(&self, definition: &Definition) -> Result<Vec<String>, String> {
        let (Definition::Group(Group { rules, .. }) | Definition::FeatureRule(FeatureRule { rules, .. })) =
            definition
        else {
            return Ok(Vec::new());
        };
        let ((kind, name), mut remarks) = (definition.key(), Vec::new());
        for (position, rule) in rules.iter().enumerate() {
            if rule.terms().next().is_none() && matches!(definition, Definition::Group(_)) {
                remarks.push(format!(
                    "{kind} {name}: {} has no terms, so every node passes it",
                    rule.title(position)
                ));
            }
            for term in rule.terms().filter(|term| !self.knows(&term.feature)) {
                let remark = format!(
                    "{kind} {name}: no source gives the feature {:.80}; see `rackboot node facts`",
                    term.feature
                );
                if term.negate {
                    return Err(remark);
                }
                remarks.extend((!remarks.contains(&remark)).then_some(remark));
            }
        }
        Ok(remarks)
    }
}
