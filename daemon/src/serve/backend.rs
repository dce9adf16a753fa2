//! The daemon as the admin routes see it.

use std::io::{self, Read};

use rackboot_admin::artifacts::Fault;
use rackboot_admin::{Backend, Error, IntentStore, Machine, Snapshot, views};
use rackboot_contract::api::{Artifact, NodeView, TimelineEntry};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::Digest;
use rackboot_netboot::event::Subject;
use rackboot_netboot::tables::Tables;

use super::viewer::Viewer;
use super::{Check, Shared};
use crate::history;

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
            ..views::node(node, viewer.next_boot(node))
        }))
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
