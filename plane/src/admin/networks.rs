//! Checking an edit against the networks that controllers have reported.

use std::collections::HashSet;

use rackboot_admin::Error;
use rackboot_contract::edit::{Plan, Problem};
use rackboot_contract::intent::LiveProfile;
use rackboot_contract::model::NodeId;
use rackboot_contract::template::Checker;

use crate::plane::{Change, unavailable};
use crate::store::reports;

/// Of the values that depend on a network, only the router can be absent.
fn may_need_router(live: &LiveProfile) -> bool {
    let profile = &live.revision.profile;
    profile.templates.values().chain([&profile.cmdline]).any(|source| source.contains("router"))
}

/// Refuses what a controller would set aside for a value that its network lacks.
pub(super) fn check_templates(
    change: &mut Change<'_>,
    Plan { next, changes, .. }: &Plan,
) -> Result<(), Error> {
    let doubtful: Vec<&str> =
        next.live_profiles().iter().filter(|live| may_need_router(live)).map(LiveProfile::name).collect();
    let written: HashSet<NodeId> =
        changes.nodes.iter().take_while(|_| !doubtful.is_empty()).map(|(id, _)| *id).collect();
    let touched = next.inventory.nodes().take_while(|_| !doubtful.is_empty()).filter_map(|node| {
        let live = next.wanted(node).assigned().filter(|live| doubtful.contains(&live.name()))?;
        let primary = change.fleet.registry.primary_of(&next.domain_of(node)?.name)?;
        (written.contains(&node.id()) || changes.profiles.contains_key(live.name())).then_some((
            node,
            live,
            primary.as_str(),
        ))
    });
    let touched: Vec<_> = touched.collect();
    let primaries = Vec::from_iter(touched.iter().map(|(.., primary)| *primary).collect::<HashSet<_>>());
    let contacts = reports::contacts(&mut change.transaction, Some(&primaries)).map_err(unavailable)?;
    let mut checker = Checker::default();
    let problems = touched.into_iter().filter_map(|(node, live, primary)| {
        let fault =
            checker.fault(live, node, contacts.get(primary)?.standing.as_ref()?.addressing.as_ref()?)?;
        Some(Problem::of_node(node.to_name(), format!("with the networks of its controller, {fault}")))
    });
    let problems: Vec<Problem> = problems.collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Refused(problems)) }
}
