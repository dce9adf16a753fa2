//! One check for each of the plane's rules, under the name that `behaviour.md` gives it.
//!
//! A check ends as skipped at the first verb that the driver lacks. So each takes the steps that need the
//! least first, and a plane that is wrong in those still fails.

mod actions;
mod credentials;
mod files;
mod generations;
mod moves;
mod notices;
mod reports;
mod restores;
mod versions;

use anyhow::{Context, Result};

use self::{
    actions::*, credentials::*, files::*, generations::*, moves::*, notices::*, reports::*, restores::*,
    versions::*,
};
use crate::site::Site;

/// For an action that is not meant to expire during its check.
const AMPLE_SECONDS: u64 = 60;

pub struct Rule {
    pub name: &'static str,
    pub check: fn(&Site) -> Result<()>,
}

impl Rule {
    /// Such as `P7`.
    pub fn number(&self) -> String {
        self.name.split('_').next().unwrap_or_default().to_uppercase()
    }

    pub fn named(text: &str) -> Result<&'static Self> {
        let rule = RULES.iter().find(|rule| rule.name == text || rule.number().eq_ignore_ascii_case(text));
        rule.with_context(|| format!("the rules are P1 to P{}", RULES.len()))
    }
}

macro_rules! rules {
    ($($check:ident,)+) => { &[$(Rule { name: stringify!($check), check: $check }),+] };
}

/// P26 comes last, since it judges every answer that the others got.
pub const RULES: &[Rule] = rules![
    p1_proves_the_pinned_key,
    p2_a_secret_joins_once_and_a_repeat_is_harmless,
    p3_only_a_joined_credential_is_admitted,
    p4_a_revoked_credential_is_refused,
    p5_a_domain_has_one_primary,
    p6_a_controller_reaches_only_its_own_domain,
    p7_the_intent_is_whole,
    p8_a_generation_names_one_content,
    p9_descent_is_by_number_and_id,
    p10_ids_stay_and_revisions_rise,
    p11_watch_waits_for_a_change,
    p12_an_approval_names_one_step,
    p13_a_node_moves_only_when_it_was_let_go,
    p14_files_are_served_and_resume,
    p15_the_cursor_moves_only_forward_and_without_gaps,
    p16_a_new_incarnation_names_the_one_it_replaces,
    p17_a_replaced_incarnation_is_fenced,
    p18_a_snapshot_replaces_all_that_was_reported,
    p19_one_bad_observation_blocks_nothing,
    p20_observations_do_not_change_intent,
    p21_an_action_is_claimed_once,
    p22_an_action_expires,
    p23_a_restore_voids_and_needs_confirmation,
    p24_a_wrong_clock_changes_nothing,
    p25_unknown_fields_are_ignored,
    p26_messages_follow_the_published_schema,
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checks_are_those_that_the_contract_names() {
        let rows = include_str!("../../../behaviour.md").lines().filter(|line| line.starts_with("| P"));
        let named = rows.map(|row| {
            let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
            (cells[0].to_owned(), cells[cells.len() - 1].trim_matches('`'))
        });
        let checks = RULES.iter().map(|rule| (rule.number(), rule.name));
        assert_eq!(Vec::from_iter(checks), Vec::from_iter(named));
    }
}
