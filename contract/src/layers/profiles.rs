//! What an offer proposes for each profile, before the whole is checked.

use super::baseline::{BaseProfile, Baseline};
use super::fields::{differences, overridden};
use super::merge::unreadable;
use crate::intent::Intent;
use crate::model::{Name, Profile, ProfileHistory, Revision};
use crate::sync::{FieldOverride, OfferedProfile};

const MAX_REVISION: u32 = 1_000_000_000;

/// One offered profile.
pub(super) struct Proposal<'a> {
    pub name: &'a Name,
    pub base: Option<&'a BaseProfile>,
    pub is_served: bool,
    /// The record, and the history to serve if that changes; or why the record is set aside.
    pub outcome: Result<(Profile, Option<ProfileHistory>), String>,
}

/// The same content from another path is no difference.
fn with_files_of(upstream: &Profile, local: Profile) -> Profile {
    let same = |(role, file): (_, &crate::model::BootFile)| {
        upstream.boot_files().find(|(other, theirs)| *other == role && theirs.sha256 == file.sha256)
    };
    let mut files =
        local.boot_files().map(|own| same(own).unwrap_or(own).1.clone()).collect::<Vec<_>>().into_iter();
    local.map_files(|own| files.next().unwrap_or(own))
}

pub(super) fn profile_differences(upstream: &Profile, local: &Profile) -> Vec<FieldOverride> {
    differences(Some(upstream), &with_files_of(upstream, local.clone()))
}

pub(super) fn propose<'a>(
    served: &Intent,
    baseline: &'a Baseline,
    offered: &'a OfferedProfile,
    is_local: &dyn Fn(&Revision) -> bool,
) -> Proposal<'a> {
    let live = served.live_profile(&offered.name).map(|live| &live.revision.profile);
    let base = baseline.profiles.get(&offered.name).filter(|base| live.is_some() || !base.is_orphan);
    let outcome = || {
        let upstream: Profile = serde_json::from_str(offered.profile.get()).map_err(unreadable)?;
        if upstream.name != offered.name || offered.revision > MAX_REVISION {
            return Err("its record has another name, or a revision out of range".into());
        }
        upstream.check()?;
        let fields = match (base, live) {
            // It was removed locally, and stays so.
            (Some(_), None) => return Ok((upstream, None)),
            (Some(base), Some(live)) => profile_differences(&base.profile, live),
            // A local kernel with upstream's initrd would boot nothing, so a local profile of the name wins whole.
            (None, live) => live.map(|live| profile_differences(&upstream, live)).unwrap_or_default(),
        };
        let merged = overridden(&upstream, &fields).map_err(|cause| format!("with its override, {cause}"))?;
        let merged = with_files_of(&upstream, merged);
        // A new source of upstream's is a change, since a link may have moved.
        let is_new_record = base.is_some_and(|base| base.profile != upstream);
        if live.is_some_and(|live| {
            *live == merged || (!is_new_record && with_files_of(&upstream, live.clone()) == merged)
        }) {
            return Ok((upstream, None));
        }
        let mut history = served.profiles.get(&offered.name).cloned().unwrap_or_default();
        // A revision that never arrived must not push out one that nodes booted.
        history.revisions.retain(is_local);
        // The numbers agree with upstream's, unless local edits have used them up.
        history.last_number = history.last_number.max(offered.revision.saturating_sub(1));
        history.push(merged, offered.created_unix_ms);
        Ok((upstream, Some(history)))
    };
    Proposal { name: &offered.name, base, is_served: live.is_some(), outcome: outcome() }
}

impl Proposal<'_> {
    pub fn is_written(&self) -> bool {
        matches!(self.outcome, Ok((_, Some(_))))
    }

    /// The baseline's record afterwards.
    pub fn next_base(&self) -> Option<(Name, BaseProfile)> {
        let profile = self
            .outcome
            .as_ref()
            .map(|(upstream, _)| upstream)
            .ok()
            .or(self.base.map(|base| &base.profile))?;
        Some((self.name.clone(), BaseProfile { is_orphan: false, profile: profile.clone() }))
    }
}
