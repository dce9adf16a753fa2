//! The plane as the shared admin routes see it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Read};
use std::sync::Arc;

use rackboot_admin::artifacts::Fault;
use rackboot_admin::{
    Actor, Availability, Backend, Error, IntentStore, Machine, Snapshot, Viewer, edit, unix_ms, views,
};
use rackboot_contract::addressing::Addressing;
use rackboot_contract::allocation::Allocation;
use rackboot_contract::api::{
    AllocationView, Artifact, Boots, Condition, Hardware, HostView, NextBoot, NodeView, ObjectKind,
    Placement, Rendering, TimelineEntry,
};
use rackboot_contract::edit::Plan;
use rackboot_contract::features::SheetStore;
use rackboot_contract::hardware::Summary;
use rackboot_contract::hardware::devices::Device;
use rackboot_contract::intent::{InstallState, Intent};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Digest, Name, NodeId};
use rackboot_contract::selector::natural_order;
use rackboot_contract::sync::{Kind, Override, Standing};

use super::reported::Reported;
use super::views::{is_silent, seconds_since};
use crate::allocations::{self, Primaries};
use crate::fleet;
use crate::plane::{Change, Plane, unavailable};
use crate::sql::Access;
use crate::store::reports;

struct Editing<'a>(&'a Plane, Change<'a>);

fn snapshot_of(intent: Arc<Intent>) -> Snapshot {
    Snapshot { intent, addressing: Addressing::anywhere() }
}

impl IntentStore for Editing<'_> {
    fn current(&mut self, _: bool) -> Result<Snapshot, Error> {
        let Change { fleet, transaction, .. } = &mut self.1;
        Ok(snapshot_of(
            self.0.state.derived.current(fleet, transaction).map_err(unavailable)?.laid_over(&fleet.intent),
        ))
    }

    fn review(&mut self, plan: &mut Plan) -> Result<(), Error> {
        fleet::follow_edit(&self.1.fleet, plan, &mut self.1.draft).map_err(Error::Refused)?;
        allocations::note_deferred_pins(plan);
        super::networks::check_templates(&mut self.1, plan)
    }

    fn commit(self: Box<Self>, plan: Plan, who: &Actor, what: String) -> Result<(), Error> {
        edit::check_files(self.0, &plan.changes, |file| file.link)?;
        self.1.commit_with(&plan.changes, Arc::new(plan.next), &who.0, &what)
    }
}

/// What the controller serves, where an override, a held change or a missing file makes that differ from the intent.
fn as_reported(intended: NextBoot, boots: &Boots, controller: &str) -> NextBoot {
    if (&boots.profile, boots.revision) == (&intended.profile, intended.revision) {
        return intended;
    }
    let own = intended.profile.as_ref().zip(intended.revision);
    let own = own.map_or("its own disk".into(), |(name, revision)| format!("{name}, revision {revision}"));
    let reason = format!("as {controller} reports; the plane has {own}");
    NextBoot { profile: boots.profile.clone(), revision: boots.revision, reason, ..intended }
}

impl Backend for Plane {
    fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(snapshot_of(self.state.informed(&*self.state.fresh()?)?))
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
        let (contacts, last_events) = self.state.query(Access::Read, |reading| {
            let names: Vec<&str> = primaries.values().map(String::as_str).collect();
            let last_events = reports::last_events(reading, nodes.iter().map(|node| node.id()))?;
            Ok((reports::contacts(reading, Some(&names))?, last_events))
        })?;
        let reported = contacts.iter().filter_map(|(name, contact)| {
            Some((name.clone(), Reported::new(&contact.standing.as_ref()?.readiness)))
        });
        let reported: HashMap<String, Reported> = reported.collect();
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
            let mut next_boot = views::next_boot(intent.resolve(node));
            if let Some((name, reported)) = controller.and_then(|name| reported.get_key_value(name)) {
                next_boot = reported
                    .boots(node)
                    .into_iter()
                    .fold(next_boot, |own, boots| as_reported(own, boots, name));
                let is_unserved = reported.boots(node).is_none() && !node.is_device();
                let absence = || {
                    is_unserved.then(|| {
                        format!(
                            "{name} does not serve it: it is still on its way there, or was removed there"
                        )
                    })
                };
                next_boot.obstacle = reported.obstacle(node).cloned().or_else(absence);
            }
            let last_event = last_events.get(&node.id()).cloned();
            let install = controller.and_then(|name| reported.get(name)?.install(node).cloned());
            NodeView { last_event, install, placement: Some(placement), ..views::node(node, next_boot) }
        }))
    }

    fn render(
        &self,
        Snapshot { intent, .. }: &Snapshot,
        node: NodeRef<'_>,
        wanted: &views::Wanted,
    ) -> Result<Rendering, Error> {
        let fleet = self.state.recent();
        let primary = intent.domain_of(node).and_then(|domain| fleet.registry.primary_of(&domain.name));
        let names = Vec::from_iter(primary.map(String::as_str));
        let contacts =
            self.state.query(Access::Glance, |reading| reports::contacts(reading, Some(&names)))?;
        let standing = contacts.into_iter().find_map(|(name, contact)| Some((name, contact.standing?)));
        let Some((controller, Standing { addressing: Some(addressing), readiness, .. })) = standing else {
            return Err(Error::Conflict(format!(
                "no controller has reported the networks of {}",
                node.name()
            )));
        };
        let reported = Reported::new(&readiness);
        let armed = reported
            .install(node)
            .filter(|one| one.state == InstallState::Armed)
            .map(|one| one.profile.clone());
        let own = views::Wanted {
            of: String::new(),
            arch: wanted.arch,
            document: wanted.document.clone(),
            profile: wanted.profile.clone().or(armed),
        };
        let rendering = views::rendering(intent, &addressing, node, &own)?;
        let concerns_it = |(name, one): &(String, Override)| {
            *name == controller
                && (one.id == Some(node.id())
                    || (one.kind == Kind::Profile && Some(&one.name) == rendering.profile.as_ref()))
        };
        match self.state.query(Access::Glance, reports::overrides)?.iter().any(concerns_it) {
            true => Err(Error::Conflict(format!(
                "{controller} overrides {} or its profile, so only `rackboot render` there shows what it gets",
                node.name()
            ))),
            false => Ok(rendering),
        }
    }

    fn hardware(&self, _: &Snapshot, node: NodeId) -> Result<Option<Hardware>, Error> {
        self.state.query(Access::Glance, |reading| reports::hardware(reading, node))
    }

    fn summaries(
        &self,
        _: &Snapshot,
        nodes: &[NodeRef<'_>],
        visit: &mut dyn FnMut(usize, Option<Summary>),
    ) -> Result<(), Error> {
        const NODES_AT_ONCE: usize = 1000;
        for (first, part) in (0..).step_by(NODES_AT_ONCE).zip(nodes.chunks(NODES_AT_ONCE)) {
            let mut found = self.state.query(Access::Read, |reading| {
                reports::summaries(reading, part.iter().map(|node| node.id()))
            })?;
            (first..).zip(part).for_each(|(position, node)| {
                visit(position, found.remove(&node.id()).map(|(_, summary)| summary))
            });
        }
        Ok(())
    }

    fn sheet_store(&self) -> Option<&dyn SheetStore> {
        None
    }

    fn devices(&self, node: NodeId) -> Result<Vec<Device>, Error> {
        self.state.query(Access::Glance, |reading| reports::devices(reading, node))
    }

    fn availability(&self, _: &Snapshot) -> Result<Availability, Error> {
        Ok(Primaries::of(&self.state, &self.state.recent())?.availability())
    }

    fn allocations(&self) -> Result<Vec<AllocationView>, Error> {
        allocations::views(&self.state)
    }

    fn add_allocation(self: Arc<Self>, allocation: Allocation, who: &Actor) -> Result<(), Error> {
        allocations::add(&self.state, allocation, who)
    }

    fn remove_allocation(self: Arc<Self>, name: &Name, who: &Actor) -> Result<(), Error> {
        allocations::remove(&self.state, name, who)
    }

    fn hosts(&self) -> Result<Vec<HostView>, Error> {
        super::hosts::reported(&self.state, &*self.state.fresh()?)
    }

    fn server_conditions(&self, kind: ObjectKind, name: &str) -> Result<Vec<Condition>, Error> {
        super::views::conditions(&self.state, kind, name)
    }

    fn timeline(&self, machine: Machine<'_>) -> Result<Vec<TimelineEntry>, Error> {
        let Machine::Node(node) = machine else {
            return Err(Error::NotFound(
                "no node has this address; only controllers see unknown machines".into(),
            ));
        };
        let mut timelines =
            self.state.query(Access::Glance, |reading| reports::timelines(reading, node.id()))?;
        // A controller that joined again has reported its history under both names.
        let mut seen = HashSet::new();
        timelines.sort_by(|(a, _), (b, _)| natural_order(b, a));
        for (_, entries) in &mut timelines {
            let known = seen.clone();
            entries.retain(|entry| !known.contains(&(entry.first_unix_ms, entry.message.clone())));
            seen.extend(entries.iter().map(|entry| (entry.first_unix_ms, entry.message.clone())));
        }
        timelines.retain(|(_, entries)| !entries.is_empty());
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
