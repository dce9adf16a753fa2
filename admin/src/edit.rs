//! The one path of every change: validate, store, serve. A dry run stops after the first step.

use rackboot_contract::api::InstallOrder;
use rackboot_contract::edit::{self, Changes, Context, Edit, InstallChange, Problem, Report};
use rackboot_contract::intent::{Arming, Intent};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{BootFile, Name, NodeId, OWN_DISK, ProfileHistory};
use rackboot_contract::selector::{abridged, fold};
use serde::Serialize;

use crate::{Actor, Backend, Error, Snapshot, unix_ms};

/// What the report leaves out: which fields were set, and to what.
fn settings(edit: &Edit) -> Option<String> {
    fn shown(value: &impl Serialize) -> Option<String> {
        let mut value = serde_json::to_value(value).ok()?;
        // These may hold a password's hash or a key, which must not reach a log.
        for table in ["vars", "templates"] {
            if let Some(table) = value.get_mut(table) {
                *table = table.as_object()?.keys().cloned().collect();
            }
        }
        Some(format!("{:.1000}", value.to_string()))
    }
    match edit {
        Edit::AddNode { patch, .. } | Edit::SetNodes { patch, .. } => shown(patch),
        Edit::AddProfile { patch, .. } | Edit::SetProfile { patch, .. } => shown(patch),
        Edit::AddDomain(domain) | Edit::SetDomain(domain) => shown(domain),
        Edit::Apply(_) => Some("from a file".into()),
        Edit::ImportNodes(_) => Some("imported".into()),
        _ => None,
    }
}

pub fn perform(backend: &dyn Backend, edit: Edit, who: &Actor, dry_run: bool) -> Result<Report, Error> {
    let may_rebuild = matches!(edit, Edit::Apply(_) | Edit::ImportNodes(_));
    perform_with(backend, |_| Ok(edit), may_rebuild, who, dry_run)
}

/// For an edit that is worked out from the intent, which cannot change in between.
pub fn perform_with(
    backend: &dyn Backend,
    make_edit: impl FnOnce(&Intent) -> Result<Edit, Error>,
    may_rebuild: bool,
    who: &Actor,
    dry_run: bool,
) -> Result<Report, Error> {
    let mut store = backend.lock_store()?;
    let Snapshot { intent, addressing } = store.current(may_rebuild)?;
    let context = Context {
        addressing: &addressing,
        leases: &store.leases_outside_pools(),
        now_unix_ms: unix_ms(),
        first_new_id: NodeId(fastrand::u64(..)),
        sheets: backend.sheet_store(),
    };
    let edit = make_edit(&intent)?;
    let settings = settings(&edit).map(|settings| format!(" ({settings})")).unwrap_or_default();
    let mut plan = edit::plan(&intent, edit, context).map_err(Error::Refused)?;
    store.review(&mut plan)?;
    let report = plan.report.clone();
    if !dry_run && !plan.changes.is_empty() {
        store.commit(plan, who, format!("{:.2000}{settings}", report.lines().join("; ")))?;
    }
    Ok(report)
}

/// Checks an order to install. Returns what to say of it, its nodes, and what to arm.
pub fn prepare_install(
    backend: &dyn Backend,
    order: &InstallOrder,
) -> Result<(Report, Vec<NodeId>, Vec<Arming>), Error> {
    let Snapshot { intent, addressing } = backend.snapshot()?;
    let nodes = order
        .nodes
        .choose(&intent.inventory)
        .map_err(|cause| Error::Refused(vec![Problem::general(cause)]))?;
    let to_arm = if order.cancel { &[] } else { &nodes[..] };
    let armings =
        intent.plan_installs(to_arm, order.profile.as_deref(), &addressing).map_err(Error::Refused)?;
    let pinned: Vec<Name> =
        intent.pins_for(&armings).nodes.into_iter().filter_map(|(_, node)| Some(node?.name)).collect();
    let is_on_disk = |node: &&NodeRef<'_>| order.cancel && node.pinned_profile() == Some(OWN_DISK);
    let on_disk = abridged(fold(nodes.iter().filter(is_on_disk).map(|node| node.name())));
    let notes = [
        (!pinned.is_empty()).then(|| {
            format!(
                "pinned to {OWN_DISK}, for the boots after that: {}",
                abridged(fold(pinned.iter().map(|name| &**name)))
            )
        }),
        (!on_disk.is_empty()).then(|| {
            format!("{on_disk} stays pinned to {OWN_DISK}; `rackboot node set --unset profile` ends that")
        }),
    ];
    let report = Report {
        installs: InstallChange::of(&intent, armings.iter().map(|arming| (arming.id, Some(&arming.profile)))),
        changed_nodes: pinned,
        notes: notes.into_iter().flatten().collect(),
        ..Report::default()
    };
    Ok((report, nodes.iter().map(|node| node.id()).collect(), armings))
}

/// Keeps these nodes on their disks after their installs.
pub fn pin_to_disks(backend: &dyn Backend, armings: &[Arming], who: &Actor) -> Result<(), Error> {
    perform_with(backend, |intent| Ok(Edit::Rewrite(intent.pins_for(armings))), false, who, false).map(drop)
}

/// Refuses a new revision with a file that the server lacks, unless that file `will_come`.
pub fn check_files(
    backend: &dyn Backend,
    changes: &Changes,
    will_come: impl Fn(&BootFile) -> bool,
) -> Result<(), Error> {
    let profiles =
        changes.profiles.values().filter_map(ProfileHistory::live).map(|revision| &revision.profile);
    let files = profiles
        .flat_map(|profile| profile.boot_files().map(move |(role, file)| (&profile.name, role, file)));
    let problems: Vec<Problem> = files
        .filter(|(.., file)| !will_come(file))
        .filter_map(|(name, role, file)| {
            let fault = match backend.artifact_size(file.sha256) {
                Ok(size) if size == file.size => return None,
                Ok(size) => format!("has {size} bytes, not {}", file.size),
                Err(fault) => fault.to_string(),
            };
            Some(Problem::general(format!("profile {name}: its {role} {fault}; give {} again", file.source)))
        })
        .collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Refused(problems)) }
}
