//! The daemon as the admin routes see it.

use std::io::{self, Read};
use std::sync::Arc;

use rackboot_admin::artifacts::Fault;
use rackboot_admin::{Actor, Availability, Backend, Error, IntentStore, Machine, Snapshot, views};
use rackboot_contract::allocation::Allocation;
use rackboot_contract::api::{
    AllocationView, Artifact, Condition, Hardware, HostView, InstallView, NodeView, ObjectKind, Rendering,
    TimelineEntry,
};
use rackboot_contract::features::SheetStore;
use rackboot_contract::hardware::Summary;
use rackboot_contract::hardware::devices::Device;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Digest, Name, NodeId};
use rackboot_netboot::boot::{Dialect, Script, signed_loader_of};
use rackboot_netboot::event::Subject;
use rackboot_netboot::tables::Asker;
use rackboot_netboot::tables::Tables;

use super::viewer::Viewer;
use super::{Check, Shared};
use crate::hardware::views::outlines;
use crate::store::hardware::DEVICES;
use crate::sync::Follower;
use crate::{allocations, history, hosts};

pub(super) fn snapshot_of(tables: &Tables) -> Snapshot {
    Snapshot { intent: tables.intent.clone(), addressing: tables.site.addressing.clone() }
}

impl Backend for Shared {
    fn snapshot(&self) -> Result<Snapshot, Error> {
        let tables = self.tables.load();
        if tables.intent_lost {
            return Err(self.failure_of(Check::IntentRead));
        }
        Ok(snapshot_of(&tables))
    }

    fn lock_store(&self) -> Result<Box<dyn IntentStore + '_>, Error> {
        Ok(Box::new(self.editing()))
    }

    fn add_artifact(&self, announced: u64, source: &mut dyn Read) -> io::Result<Artifact> {
        self.artifacts.add(announced, source)
    }

    fn artifact_size(&self, digest: Digest) -> Result<u64, Fault> {
        self.artifacts.verify(digest).map(|opened| opened.size)
    }

    fn viewer<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        nodes: &[NodeRef<'_>],
    ) -> Result<rackboot_admin::Viewer<'a>, Error> {
        let subject_of = |node: NodeRef<'_>| Subject::Node(node.id().0);
        let (viewer, latest) =
            (Viewer::new(self, snapshot), self.history.latest(nodes.iter().copied().map(subject_of)));
        Ok(Box::new(move |node| NodeView {
            last_event: latest.get(&subject_of(node)).map(|entry| entry.view(subject_of(node))),
            install: snapshot.intent.installs.get(&node.id()).map(|one| InstallView {
                profile: one.profile.clone(),
                state: one.state,
                unix_ms: one.unix_ms,
            }),
            ..views::node(node, viewer.next_boot(node))
        }))
    }

    fn render(
        &self,
        snapshot: &Snapshot,
        node: NodeRef<'_>,
        wanted: &views::Wanted,
    ) -> Result<Rendering, Error> {
        let (mut rendering, tables) =
            (views::rendering(&snapshot.intent, &snapshot.addressing, node, wanted)?, self.tables.load());
        let way = snapshot
            .addressing
            .ways_to_boot(node)
            .find(|(.., address)| tables.site.network_of(*address).is_some());
        if let Some((port, _, address)) = way.filter(|_| wanted.profile.is_none()) {
            let dialect = signed_loader_of(&tables.intent, node).map_or(Dialect::Ipxe, |_| Dialect::Grub);
            let (asker, detect) =
                (Asker { address, port: Some(port) }, |kernel: &_| self.artifacts.architecture_of(kernel));
            rendering.script = Script::for_node(&tables, asker, dialect, &detect).map(|script| script.text);
            if let Some(copies) = node.xname().map(|xname| self.copies.read(xname)).transpose()?.flatten() {
                let content = || copies.served(wanted.document.as_deref()?, &tables.site, address);
                rendering.content = rendering.content.or_else(content);
                rendering.documents.extend(copies.documents.into_keys());
            }
        }
        Ok(rendering)
    }

    fn hardware(&self, snapshot: &Snapshot, node: NodeId) -> Result<Option<Hardware>, Error> {
        outlines(self, &snapshot.intent.inventory, &|id| id == node)?
            .get(&node)
            .map(|outline| outline.whole(self))
            .transpose()
    }

    fn summaries(
        &self,
        snapshot: &Snapshot,
        nodes: &[NodeRef<'_>],
        visit: &mut dyn FnMut(usize, Option<Summary>),
    ) -> Result<(), Error> {
        let outlines = outlines(self, &snapshot.intent.inventory, &|_| true)?;
        for (position, node) in nodes.iter().enumerate() {
            visit(
                position,
                outlines
                    .get(&node.id())
                    .map(|outline| outline.brief(self))
                    .transpose()?
                    .map(|brief| brief.summary),
            );
        }
        Ok(())
    }

    fn sheet_store(&self) -> Option<&dyn SheetStore> {
        (!self.sync.is_secondary()).then_some(self)
    }

    fn devices(&self, node: NodeId) -> Result<Vec<Device>, Error> {
        Ok(self.with_hardware(|file, _| file.get_packed(DEVICES, node))?.unwrap_or_default())
    }

    fn availability(&self, snapshot: &Snapshot) -> Result<Availability, Error> {
        Follower::of(self).review();
        let free = allocations::free_nodes(self, &snapshot.intent).into_iter().map(NodeRef::id);
        Ok(Availability { free: free.collect(), ..Availability::default() })
    }

    fn allocations(&self) -> Result<Vec<AllocationView>, Error> {
        allocations::views(self)
    }

    fn add_allocation(self: Arc<Self>, allocation: Allocation, who: &Actor) -> Result<(), Error> {
        allocations::add(&self, allocation, who)
    }

    fn remove_allocation(self: Arc<Self>, name: &Name, who: &Actor) -> Result<(), Error> {
        allocations::remove(&self, name, who)
    }

    fn hosts(&self) -> Result<Vec<HostView>, Error> {
        hosts::views(self)
    }

    fn server_conditions(&self, kind: ObjectKind, _: &str) -> Result<Vec<Condition>, Error> {
        match kind {
            ObjectKind::Domain => Err(Error::BadRequest("only a plane has domains".into())),
            _ => Ok(super::status::summary(self).conditions),
        }
    }

    fn timeline(&self, machine: Machine<'_>) -> Result<Vec<TimelineEntry>, Error> {
        let subjects: Vec<Subject> = match machine {
            Machine::Node(node) => history::subjects_of(node),
            Machine::Mac(mac) => vec![Subject::Mac(mac.0)],
            Machine::Address(address) => vec![
                Subject::Address(address),
                self.tables.load().subject_at(address, self.dhcp.lock().leases()),
            ],
        };
        Ok(self.history.timeline(&subjects).iter().map(|(subject, entry)| entry.view(*subject)).collect())
    }
}
