//! The plane as the shared admin routes see it.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::sync::Arc;

use rackboot_admin::artifacts::Fault;
use rackboot_admin::{Actor, Backend, Error, IntentStore, Machine, Snapshot, Viewer, edit, unix_ms, views};
use rackboot_contract::addressing::Addressing;
use rackboot_contract::api::{Artifact, NextBoot, NodeView, Placement, TimelineEntry};
use rackboot_contract::edit::Plan;
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Digest, NodeId};
use rackboot_contract::selector::Selector;
use rackboot_contract::sync::{Override, OverrideState};

use super::views::{is_silent, seconds_since};
use crate::fleet::{self, Fleet};
use crate::plane::{Change, Plane};
use crate::sql::Access;
use crate::store::reports;

struct Editing<'a>(&'a Plane, Change<'a>);

fn snapshot_of(fleet: &Fleet) -> Snapshot {
    Snapshot { intent: fleet.intent.clone(), addressing: Addressing::anywhere() }
}

impl IntentStore for Editing<'_> {
    fn current(&mut self, _: bool) -> Result<Snapshot, Error> {
        Ok(snapshot_of(&self.1.fleet))
    }

    fn review(&mut self, plan: &mut Plan) -> Result<(), Error> {
        fleet::follow_edit(&self.1.fleet, plan, &mut self.1.draft).map_err(Error::Refused)
    }

    fn commit(self: Box<Self>, plan: Plan, who: &Actor, what: String) -> Result<(), Error> {
        edit::check_files(self.0, &plan.changes, |file| file.link)?;
        self.1.commit_with(&plan.changes, Arc::new(plan.next), &who.0, &what)
    }
}

/// Where an override settles what a node boots, the plane's own intent does not.
fn overridden_boot(intent: &Intent, controller: &str, one: &Override) -> Option<NextBoot> {
    let (profile, reason) = match one.state {
        OverrideState::Removed => (None, format!("removed on {controller}")),
        _ => {
            let pin = one.fields.iter().find(|field| field.field == "profile")?.local.as_str()?;
            (
                Some(pin).filter(|&pin| pin != rackboot_contract::model::OWN_DISK),
                format!("pinned on {controller}"),
            )
        }
    };
    let revision = profile.and_then(|name| intent.live_profile(name)).map(|live| live.revision.number);
    Some(NextBoot {
        profile: profile.and_then(|name| name.parse().ok()),
        revision,
        reason,
        cmdline: None,
        obstacle: None,
    })
}

impl Backend for Plane {
    fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(snapshot_of(&*self.state.fresh()?))
    }

    fn lock_store(&self) -> Result<Box<dyn IntentStore + '_>, Error> {
        Ok(Box::new(Editing(self, self.state.change()?)))
    }

    fn add_artifact(&self, announced: u64, source: &mut dyn Read) -> io::Result<Artifact> {
        self.files.add(announced, source)
    }

    fn artifact_size(&self, digest: Digest) -> Result<u64, Fault> {
        self.files.size_of(digest)
    }

    fn viewer<'a>(
        &'a self,
        Snapshot { intent, .. }: &'a Snapshot,
        nodes: &[NodeRef<'_>],
    ) -> Result<Viewer<'a>, Error> {
        self.state.store_contacts()?;
        let (fleet, now) = (self.state.recent(), unix_ms());
        let domains: BTreeSet<&str> =
            nodes.iter().filter_map(|&node| Some(&*intent.domain_of(node)?.name)).collect();
        let primaries: HashMap<&str, String> = domains
            .into_iter()
            .filter_map(|name| Some((name, fleet.registry.primary_of(name)?.clone())))
            .collect();
        let (contacts, overrides, last_events) = self.state.query(Access::Read, |reading| {
            let names: Vec<&str> = primaries.values().map(String::as_str).collect();
            let last_events = reports::last_events(reading, nodes.iter().map(|node| node.id()))?;
            Ok((reports::contacts(reading, Some(&names))?, reports::overrides(reading)?, last_events))
        })?;
        let overridden: HashMap<(String, NodeId), NextBoot> = overrides
            .into_iter()
            .filter_map(|(name, one)| Some(((name.clone(), one.id?), overridden_boot(intent, &name, &one)?)))
            .collect();
        let mut obstacles = HashMap::<String, Vec<(Selector, String)>>::new();
        for (name, contact) in &contacts {
            let reported = contact.standing.iter().flat_map(|standing| &standing.readiness.obstacles);
            let reported = reported.filter_map(|one| Some((one.nodes.parse().ok()?, one.reason.clone())));
            obstacles.insert(name.clone(), reported.collect());
        }
        Ok(Box::new(move |node| {
            let domain = intent.domain_of(node).map(|domain| &domain.name);
            let controller = domain.and_then(|domain| primaries.get(&**domain));
            let seconds_since_contact =
                controller.and_then(|name| Some(seconds_since(contacts.get(name)?, now)));
            let placement = Placement {
                domain: domain.cloned(),
                moving_from: fleet.registry.move_of(node).map(|moving| moving.from.clone()),
                controller: controller.cloned(),
                seconds_since_contact,
                is_unknown: is_silent(seconds_since_contact),
            };
            let next_boot = controller.and_then(|name| overridden.get(&(name.clone(), node.id())).cloned());
            let mut obstacles = controller.and_then(|name| obstacles.get(name)).into_iter().flatten();
            let next_boot = NextBoot {
                obstacle: obstacles.find(|(nodes, _)| nodes.matches(node)).map(|(_, reason)| reason.clone()),
                ..next_boot.unwrap_or_else(|| views::next_boot(intent.resolve(node)))
            };
            let last_event = last_events.get(&node.id()).cloned();
            NodeView { last_event, placement: Some(placement), ..views::node(node, next_boot) }
        }))
    }

    fn timeline(&self, machine: Machine<'_>) -> Result<Vec<TimelineEntry>, Error> {
        let Machine::Node(node) = machine else {
            return Err(Error::NotFound(
                "no node has this address; only controllers see unknown machines".into(),
            ));
        };
        let timelines = self.state.query(Access::Glance, |reading| reports::timelines(reading, node.id()))?;
        let has_several = timelines.len() > 1;
        let signed = timelines.into_iter().map(|(controller, mut entries)| {
            for entry in entries.iter_mut().filter(|_| has_several) {
                entry.message += &format!(" [{controller}]");
            }
            entries
        });
        Ok(views::interleave(signed, |entry| entry.unix_ms))
    }
}
