//! Following a plane or OpenCHAMI. Nothing here is on the way of a boot: it only makes edits, and fetches files.
//!
//! [`rounds`] runs [`exchange`] with a plane, or polls [`openchami`]. [`follower`] stores what either says, [`reporting`]
//! gathers what goes back to a plane, and [`fetch`] brings the files.

mod actions;
mod exchange;
mod fetch;
mod follower;
mod membership;
mod openchami;
mod plane;
mod reporting;
mod rounds;
pub mod routes;
pub mod status;
pub mod web;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

pub use follower::Follower;
use parking_lot::Mutex;
use rackboot_admin::Error;
use rackboot_contract::allocation::Share;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{BootFile, Digest, Name, NodeId};
use rackboot_contract::sync::{Generation, Ledger, ObservationKey, Role};
use rackboot_netboot::event::Subject;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};

use self::web::Trouble;
use crate::history::Entry;
use crate::serve::{Check, Lanes, Shared};
use crate::store::Following;

/// Locks are taken in the order of the fields, and only `follower` is held across I/O.
#[derive(Default)]
pub struct Sync {
    /// Taken before the intent file.
    follower: Mutex<follower::Reviewed>,
    /// None unless anything is followed.
    view: Mutex<Option<Arc<View>>>,
    /// Those that upstream's profiles name.
    files: Mutex<HashSet<Digest>>,
    ledger: Mutex<Option<Ledger>>,
    hardware: Mutex<reporting::HardwareNews>,
    boot_states: Mutex<openchami::write_back::BootStates>,
    contact: Mutex<Contact>,
    fetch_failures: Mutex<HashMap<Digest, fetch::Failure>>,
    /// Those who wait for the next contact.
    waiters: Mutex<Vec<oneshot::Sender<Result<(), Trouble>>>>,
    contact_wanted: Notify,
    report_due: Notify,
    review_due: Notify,
    fetch_due: Notify,
}

/// What is stored about the plane, and how the served intent differs from the plane's.
struct View {
    following: Following,
    overrides: Vec<(ObservationKey, Box<RawValue>)>,
    /// The served nodes that the plane knows by another id, or not at all.
    other_ids: HashMap<NodeId, Option<NodeId>>,
    /// The nodes that were added here, or whose pin was changed here.
    local_pins: HashSet<Name>,
}

impl View {
    fn upstream_id(&self, local: NodeId) -> Option<NodeId> {
        self.other_ids.get(&local).copied().unwrap_or(Some(local))
    }
}

/// How talking to the plane has gone since the start.
#[derive(Default, Clone)]
struct Contact {
    last: Option<Instant>,
    /// Of the URL that last worked.
    position: usize,
    trouble: Option<Trouble>,
    /// Why the URLs before that one are not in use.
    passed_over: Vec<String>,
    /// A generation that can be neither served nor held, with a reason and a message.
    refusal: Option<(Generation, &'static str, String)>,
    is_superseded: bool,
    /// Of looking for new versions of the files that OpenCHAMI names.
    images_failure: Option<String>,
    /// Of OpenCHAMI's cloud-init server.
    documents_failure: Option<String>,
    /// Of writing boot states, local nodes and hardware to SMD.
    write_failures: [Option<String>; 3],
}

impl Sync {
    fn view(&self) -> Option<Arc<View>> {
        self.view.lock().clone()
    }

    pub fn is_following(&self) -> bool {
        self.view.lock().is_some()
    }

    pub fn follows_plane(&self) -> bool {
        self.view().is_some_and(|view| view.following.link().is_some())
    }

    pub fn is_secondary(&self) -> bool {
        self.view()
            .is_some_and(|view| view.following.joined().is_some_and(|joined| joined.role == Role::Secondary))
    }

    /// Tells whether a node has a pin that is not upstream's.
    pub fn local_pins(&self) -> impl Fn(NodeRef<'_>) -> bool + use<> {
        let view = self.view();
        move |node| {
            node.pinned_profile().is_some()
                && view.as_ref().is_none_or(|view| view.local_pins.contains(node.name()))
        }
    }

    /// None unless anything is followed. A secondary has none.
    pub fn shares(&self, shared: &Shared) -> Result<Option<Vec<Share>>, Error> {
        match (self.view(), shared.conditions.failure(Check::UpstreamRead)) {
            (_, Some(failure)) => Err(Error::Storage(failure)),
            (view, None) => {
                Ok(view
                    .map(|view| if self.is_secondary() { Vec::new() } else { view.following.shares.clone() }))
            }
        }
    }

    /// Has the hardware of these nodes reported again.
    pub fn forget_hardware(&self, nodes: impl Iterator<Item = NodeId>) {
        self.hardware.lock().forget(nodes);
    }

    pub fn expects_documents(&self) -> bool {
        self.view().is_some_and(|view| view.following.memory().is_some_and(|memory| memory.expects_documents))
    }

    pub fn note_events(&self, events: &[(Subject, Entry)]) {
        reporting::note_events(self, events);
        openchami::write_back::note_events(self, events);
    }

    /// Takes, for each node of whose hardware anything is known, a number that changes when that does.
    pub fn note_hardware(&self, marks: Vec<(NodeId, u64)>) {
        reporting::note_hardware(self, marks);
    }

    /// Call it when the configuration or the host's networks have changed.
    pub fn notice_site(&self) {
        self.notice_change();
        self.contact_wanted.notify_one();
    }

    /// Whether the file will come by itself if it is missing.
    pub fn can_fetch(&self, file: &BootFile) -> bool {
        file.link || self.files.lock().contains(&file.sha256)
    }

    pub fn upstream_files(&self) -> HashSet<Digest> {
        self.files.lock().clone()
    }

    /// Call it when the intent has changed.
    pub fn notice_change(&self) {
        self.review_due.notify_one();
        self.fetch_due.notify_one();
    }

    /// Has the exchange start anew, and waits until it has dealt with all that either side had.
    async fn contact_now(&self) -> Result<(), Trouble> {
        let (waiter, outcome) = oneshot::channel();
        self.waiters.lock().push(waiter);
        self.contact_wanted.notify_one();
        outcome.await.unwrap_or(Ok(()))
    }
}

pub fn start(shared: &Arc<Shared>, lanes: &Lanes) {
    lanes.sync.spawn(rounds::run(shared.clone()));
    lanes.sync.spawn(reporting::keep_current(shared.clone()));
    lanes.fetch.spawn(fetch::run(shared.clone()));
}
