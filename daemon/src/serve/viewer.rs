//! What nodes boot next, and whether they can with the uplink cut.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use rackboot_admin::artifacts::Fault;
use rackboot_admin::{Backend, Snapshot, views};
use rackboot_contract::api::{Boots, InstallGroup, InstallView, NextBoot, Obstacle, Readiness};
use rackboot_contract::intent::Resolution;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Architecture, BootFile, Digest, FileRole, Revision};
use rackboot_contract::selector::fold;
use rackboot_contract::template::root_hosts;
use rackboot_netboot::boot::{COPIES_FOLDER, signed_loader_of};

use super::Shared;
use crate::sync;

/// Larger files are left to the check that runs in the background, so that no answer waits long.
const VERIFY_AT_ONCE: u64 = 128 << 20;

pub(super) struct Viewer<'a> {
    shared: &'a Shared,
    snapshot: &'a Snapshot,
    /// By profile name and revision.
    file_faults: HashMap<(&'a str, u32), String>,
    /// What the kernels that are served say that they run on.
    kernels: HashMap<Digest, Option<Architecture>>,
    expects_documents: bool,
}

/// The first of a revision's files that cannot be served.
fn file_fault(revision: &Revision, shared: &Shared) -> Option<String> {
    revision.profile.boot_files().find_map(|(role, file)| {
        let artifacts = &shared.artifacts;
        let opened = if file.size <= VERIFY_AT_ONCE {
            artifacts.verify(file.sha256)
        } else {
            artifacts.read(file.sha256)
        };
        let fault =
            opened.map_or_else(Some, |opened| (opened.size != file.size).then_some(Fault::Damaged))?;
        let state = match (shared.sync.can_fetch(file), fault) {
            (true, Fault::Missing) => "is not fetched yet".into(),
            (true, _) => format!("{fault}, and will be fetched again"),
            (false, _) => format!("{fault}; give {} again", file.source),
        };
        Some(format!("the {role} of profile {} {state}", revision.profile.name))
    })
}

impl<'a> Viewer<'a> {
    pub fn new(shared: &'a Shared, snapshot: &'a Snapshot) -> Self {
        let fault_of = |revision: &'a Revision| {
            Some(((&*revision.profile.name, revision.number), file_fault(revision, shared)?))
        };
        let files = snapshot.intent.served_revisions().flat_map(|revision| revision.profile.boot_files());
        let kernels = files.filter(|(place, _)| place.role == FileRole::Kernel);
        Self {
            shared,
            snapshot,
            expects_documents: shared.sync.expects_documents(),
            kernels: kernels.map(|(_, file)| (file.sha256, shared.artifacts.architecture_of(file))).collect(),
            file_faults: snapshot.intent.served_revisions().filter_map(fault_of).collect(),
        }
    }

    /// What on the server's side keeps `node` from reaching its boot script.
    fn network_obstacle(&self, node: NodeRef<'_>) -> Option<String> {
        let site = &self.shared.tables.load().site;
        let waiting = |address: IpAddr| {
            site.views
                .iter()
                .find(|view| view.subnet.is_some_and(|subnet| subnet.contains(&address)))?
                .waiting
                .clone()
        };
        let obstacle_of = |address| match site.addressing.unservable(address) {
            Some(cause) => Some(format!("the address {cause}")),
            None => waiting(address),
        };
        let reserved = node.boot_ports().flat_map(|port| port.addresses()).map(obstacle_of);
        let by_proxy = || site.addressing.ways_to_boot(node).next().map(|(.., address)| waiting(address));
        // One address that works is enough.
        match reserved.min().or_else(by_proxy) {
            None if node.is_declared() => {
                Some("its machine has not been found yet; see `rackboot discover check`".into())
            }
            None => Some("no interface has both a MAC and an address, and no network has `proxy`".into()),
            Some(obstacle) => obstacle.or_else(|| {
                site.host.loaders.check(node.firmware(), signed_loader_of(&self.snapshot.intent, node)).err()
            }),
        }
    }

    /// A kernel for another architecture than it is said to be for, or none for the node's, as far as that is known.
    fn kernel_fault(&self, node: NodeRef<'_>, Revision { profile, .. }: &Revision) -> Option<String> {
        let detect = |kernel: &BootFile| self.kernels.get(&kernel.sha256).copied().flatten();
        let own = node
            .firmware()
            .map(Architecture::from)
            .or_else(|| self.shared.without_kernel.lock().get(&node.id()).copied());
        let mut needed = own
            .into_iter()
            .chain(profile.sets().filter(|_| own.is_none()).filter_map(|set| profile.architecture_of(set)));
        let lacking = needed.find(|&architecture| !profile.runs_on(architecture, &detect))?;
        Some(format!(
            "profile {name} has no kernel for {lacking}; give one with `rackboot profile set {name} --arch {lacking} --kernel ...`",
            name = profile.name
        ))
    }

    pub fn next_boot(&self, node: NodeRef<'_>) -> NextBoot {
        let (resolution, addressing) = (self.snapshot.intent.resolve(node), &self.snapshot.addressing);
        let Some(live) = resolution.profile() else { return views::next_boot(resolution) };
        let cmdline = live.cmdlines(node, addressing).next();
        let file_fault = || self.file_faults.get(&(live.name(), live.revision.number)).cloned();
        let cmdline_fault = || match cmdline.as_ref()? {
            Err(fault) => Some(fault.clone()),
            Ok(line) => root_hosts(line).find(|host| !addressing.is_near(host)).map(|host| {
                format!(
                    "it needs the uplink, to reach {host}; give that file to profile {} with --file",
                    live.name()
                )
            }),
        };
        let documents_fault = || {
            let is_reader = self.expects_documents
                && cmdline.as_ref()?.as_ref().is_ok_and(|line| line.contains(&format!("/{COPIES_FOLDER}")));
            (is_reader && self.shared.copies.fingerprint(node.xname()?).is_none())
                .then(|| sync::status::LACKS_DOCUMENTS.into())
        };
        let obstacle = self
            .network_obstacle(node)
            .or_else(file_fault)
            .or_else(|| self.kernel_fault(node, &live.revision))
            .or_else(cmdline_fault)
            .or_else(documents_fault);
        NextBoot { cmdline: cmdline.and_then(Result::ok), obstacle, ..views::next_boot(resolution) }
    }
}

pub fn readiness(shared: &Shared) -> Readiness {
    let mut readiness = Readiness::default();
    let Ok(snapshot) = shared.snapshot() else { return readiness };
    let (viewer, missing) = (Viewer::new(shared, &snapshot), sync::status::missing_nodes(shared));
    let (mut hindered, mut boots) = (BTreeMap::<String, Vec<&str>>::new(), BTreeMap::<_, Vec<&str>>::new());
    let mut installs = BTreeMap::<_, (Vec<&str>, u64)>::new();
    for node in snapshot.intent.inventory.nodes().filter(|node| !node.is_device()) {
        readiness.nodes += 1;
        if let Some(install) = snapshot.intent.installs.get(&node.id()) {
            let (nodes, latest) = installs.entry((install.state, &install.profile)).or_default();
            nodes.push(node.name());
            *latest = install.unix_ms.max(*latest);
        }
        let next_boot = viewer.next_boot(node);
        readiness.nodes_waiting +=
            usize::from(matches!(snapshot.intent.resolve(node), Resolution::Interim(_)));
        boots.entry((next_boot.profile.clone(), next_boot.revision)).or_default().push(node.name());
        match (next_boot.profile, next_boot.obstacle) {
            (None, _) if snapshot.intent.resolve(node).means_own_disk() => readiness.nodes_bootable += 1,
            (None, _) => readiness.nodes_on_own_disk += 1,
            (_, None) => readiness.nodes_bootable += 1,
            (_, Some(reason)) => hindered.entry(reason).or_default().push(node.name()),
        }
    }
    for record in &missing {
        hindered.entry(format!("it is set aside: {}", record.reason)).or_default().push(&record.name);
    }
    let obstacles = hindered.into_iter().map(|(reason, nodes)| Obstacle {
        count: nodes.len(),
        nodes: fold(nodes),
        reason,
    });
    Readiness {
        nodes: readiness.nodes + missing.len(),
        installs: installs
            .into_iter()
            .map(|((state, profile), (nodes, unix_ms))| InstallGroup {
                nodes: fold(nodes),
                install: InstallView { profile: profile.clone(), state, unix_ms },
            })
            .collect(),
        obstacles: obstacles.collect(),
        boots: boots
            .into_iter()
            .map(|((profile, revision), nodes)| Boots { nodes: fold(nodes), profile, revision })
            .collect(),
        ..readiness
    }
}
