//! How following upstream goes, for the operator here and for the plane.

use rackboot_contract::api::{AllocationView, Condition, Download, SyncStatus};
use rackboot_contract::selector::abridged;
use rackboot_contract::sync::{SetAside, Standing};

use super::web::Reason;
use super::{Contact, View, fetch};
use crate::serve::{self, Shared};
use crate::store::Source;

const MAX_REPORTED: usize = 100;
pub const LACKS_DOCUMENTS: &str = "its cloud-init documents are not fetched yet";

/// Upstream's nodes that are served in no version, each with the reason.
pub fn missing_nodes(shared: &Shared) -> Vec<SetAside> {
    let view = shared.sync.view();
    let records = view.iter().flat_map(|view| &view.following.set_aside);
    records
        .filter(|one| one.kind == rackboot_contract::sync::Kind::Node && !one.has_earlier)
        .cloned()
        .collect()
}

fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::Revoked => ". To follow the plane again, use `rackboot join` with a new token",
        Reason::Superseded => {
            ". Stop that copy and restart this one, or let one of them join with a token of its own"
        }
        _ => "",
    }
}

fn reached(kind: &str, contact: &Contact, peer: &str) -> Condition {
    let reason = contact.trouble.as_ref().map(|trouble| format!("{:?}", trouble.reason));
    let trouble = match (&contact.trouble, contact.last) {
        (Some(trouble), _) => reason.as_deref().zip(Some(format!(
            "{}; nodes go on booting{}",
            trouble.message,
            advice(trouble.reason)
        ))),
        (None, None) => Some(("NotYet", format!("there has been no contact with {peer} yet"))),
        (None, Some(_)) => None,
    };
    Condition::new(kind, trouble)
}

fn not_configured(message: &str) -> Condition {
    Condition::new("OpenchamiReached", Some(("NotConfigured", message.into())))
}

fn plane_conditions(shared: &Shared, contact: &Contact, url: &str) -> Vec<Condition> {
    let failed_over = (!contact.passed_over.is_empty()).then(|| {
        ("FailedOver", format!("{}; the replica at {url} is in use", contact.passed_over.join("; ")))
    });
    let is_ignored = shared.tables.load().site.config.openchami.is_some();
    [
        reached("PlaneReached", contact, &format!("the plane at {url}")),
        Condition::new("ReplicasReached", failed_over),
    ]
    .into_iter()
    .chain(
        is_ignored.then(|| {
            not_configured("[openchami] is ignored while a plane is followed; see `rackboot leave`")
        }),
    )
    .collect()
}

fn openchami_conditions(shared: &Shared, contact: &Contact, url: &str) -> Vec<Condition> {
    let reached = match shared.tables.load().site.config.openchami {
        Some(_) => reached("OpenchamiReached", contact, &format!("OpenCHAMI at {url}")),
        None => {
            not_configured("[openchami] is gone from the configuration; put it back, or use `rackboot leave`")
        }
    };
    let fetching = || {
        let lacking = serve::readiness(shared)
            .obstacles
            .into_iter()
            .find(|obstacle| obstacle.reason == LACKS_DOCUMENTS)?;
        Some(("Fetching", format!("still fetching the cloud-init documents of {}", abridged(lacking.nodes))))
    };
    let documents =
        contact.documents_failure.clone().map(|message| ("FetchFailed", message)).or_else(fetching);
    let written =
        contact.write_failures.iter().flatten().next().map(|message| ("WriteFailed", message.clone()));
    vec![reached, Condition::new("DocumentsFetched", documents), Condition::new("WrittenBack", written)]
}

fn all_set_aside(view: &View) -> Vec<SetAside> {
    view.following
        .set_aside
        .iter()
        .chain(view.following.memory().into_iter().flat_map(|memory| &memory.dirt))
        .cloned()
        .collect()
}

fn intent_conditions(view: &View, contact: &Contact) -> [Condition; 2] {
    let (held, set_aside) = (view.following.held.as_ref(), all_set_aside(view));
    let reason = held.map(|hold| hold.reason.to_string());
    let hold = reason.as_deref().zip(held).map(|(reason, hold)| {
        let on_plane = view.following.joined().map(|joined| {
            format!(" on the controller, or `rackboot domain approve {}` on the plane", joined.domain)
        });
        (
            reason,
            format!(
                "a change is held: {}; see `rackboot sync held`{}",
                hold.message,
                on_plane.unwrap_or_default()
            ),
        )
    });
    let refusal = contact.refusal.as_ref().map(|(_, reason, message)| (*reason, message.clone()));
    let set_aside = set_aside.first().map(|SetAside { kind, name, reason, .. }| {
        let others = match set_aside.len() - 1 {
            0 => String::new(),
            count => format!("; and so are {count} more (see `rackboot sync status`)"),
        };
        ("SetAside", format!("{}'s {kind} {name} is set aside: {reason}{others}", view.following.upstream()))
    });
    [Condition::new("IntentCurrent", refusal.or(hold)), Condition::new("RecordsAccepted", set_aside)]
}

fn files_condition(downloads: &[Download], unchecked: Option<&String>) -> Condition {
    let needed = || downloads.iter().filter(|download| download.is_needed);
    let failed = downloads.iter().find_map(|Download { file, failure, .. }| {
        Some(("FetchFailed", format!("cannot fetch {file}: {}; rackboot keeps trying", failure.as_ref()?)))
    });
    let fetching =
        || needed().next().map(|download| ("Fetching", format!("still fetching {}", download.file)));
    let unchecked =
        unchecked.map(|cause| ("FetchFailed", format!("{cause}; nodes boot the files that are here")));
    Condition::new("FilesFetched", failed.or(unchecked).or_else(fetching))
}

/// Without an upstream, only linked files can need attention.
pub fn conditions_alone(shared: &Shared) -> Option<Condition> {
    Some(files_condition(&fetch::downloads(shared), None)).filter(|condition| !condition.status)
}

/// None unless anything is followed.
pub fn current(shared: &Shared) -> Option<SyncStatus> {
    let (view, contact) = (shared.sync.view()?, shared.sync.contact.lock().clone());
    let (following, downloads) = (&view.following, fetch::downloads(shared));
    let url = match &following.source {
        Source::Plane { link, .. } => link.urls[contact.position % link.urls.len()].clone(),
        Source::Openchami(memory) => memory.url.clone(),
    };
    let joined = following.joined();
    let conditions =
        if joined.is_some() { plane_conditions } else { openchami_conditions }(shared, &contact, &url)
            .into_iter();
    Some(SyncStatus {
        conditions: conditions
            .chain(intent_conditions(&view, &contact))
            .chain([files_condition(&downloads, contact.images_failure.as_ref())])
            .collect(),
        url,
        domain: joined.map(|joined| joined.domain.clone()),
        controller: joined.map(|joined| joined.controller.clone()),
        role: joined.map(|joined| joined.role),
        seconds_since_contact: contact.last.map(|last| last.elapsed().as_secs()),
        accepted: following.accepted,
        held: following.held.clone(),
        set_aside: all_set_aside(&view),
        overrides: view.overrides.len(),
        unreported: shared.sync.ledger.lock().as_ref().map_or(0, |ledger| ledger.unreported()),
        downloads,
    })
}

/// It leaves out the state of the link, which the plane sees for itself.
pub(super) fn standing(shared: &Shared, view: &View) -> Standing {
    let of_intent = intent_conditions(view, &shared.sync.contact.lock());
    let conditions = shared
        .conditions
        .all()
        .into_iter()
        .chain(of_intent)
        .chain([files_condition(&fetch::downloads(shared), None)]);
    let mut readiness = serve::readiness(shared);
    readiness.obstacles.truncate(MAX_REPORTED);
    Standing {
        version: env!("CARGO_PKG_VERSION").into(),
        accepted: view.following.accepted,
        held: view.following.held.clone(),
        readiness,
        addressing: Some(shared.tables.load().site.addressing.clone()),
        set_aside: view.following.set_aside.iter().take(MAX_REPORTED).cloned().collect(),
        conditions: conditions.filter(|condition| !condition.status).collect(),
        // A countdown would make every look a report.
        allocations: crate::allocations::views(shared)
            .into_iter()
            .flatten()
            .map(|view| AllocationView { seconds_left: None, ..view })
            .collect(),
        hosts: crate::hosts::views(shared).unwrap_or_default(),
    }
}
