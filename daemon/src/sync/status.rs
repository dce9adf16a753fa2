//! How following the plane goes, for the operator here and for the plane.

use rackboot_contract::api::{Condition, Download, SyncStatus};
use rackboot_contract::selector::{abridged, fold};
use rackboot_contract::sync::{SetAside, Standing};

use super::plane::Reason;
use super::{Contact, View, fetch};
use crate::serve::{self, Shared};

const MAX_REPORTED: usize = 100;

/// The plane's nodes that are served in no version, each with the reason.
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

fn contact_conditions(contact: &Contact, url: &str) -> [Condition; 2] {
    let reason = contact.trouble.as_ref().map(|trouble| format!("{:?}", trouble.reason));
    let trouble = match (&contact.trouble, contact.last) {
        (Some(trouble), _) => reason.as_deref().zip(Some(format!(
            "{}; nodes go on booting{}",
            trouble.message,
            advice(trouble.reason)
        ))),
        (None, None) => Some(("NotYet", format!("there has been no contact with the plane at {url} yet"))),
        (None, Some(_)) => None,
    };
    let failed_over = (!contact.passed_over.is_empty()).then(|| {
        ("FailedOver", format!("{}; the replica at {url} is in use", contact.passed_over.join("; ")))
    });
    [Condition::new("PlaneReached", trouble), Condition::new("ReplicasReached", failed_over)]
}

fn intent_conditions(view: &View, contact: &Contact) -> [Condition; 2] {
    let (held, set_aside) = (view.following.held.as_ref(), &view.following.set_aside);
    let reason = held.map(|hold| hold.reason.to_string());
    let hold = reason.as_deref().zip(held).map(|(reason, hold)| {
        let (message, domain) = (&hold.message, &view.following.joined.domain);
        let advice = format!(
            "see `rackboot sync held` on the controller, or `rackboot domain approve {domain}` on the plane"
        );
        (reason, format!("a change is held: {message}; {advice}"))
    });
    let refusal = contact.refusal.as_ref().map(|(_, reason, message)| (*reason, message.clone()));
    let set_aside = set_aside.first().map(|SetAside { kind, name, reason, .. }| {
        let others = abridged(fold(set_aside[1..].iter().map(|one| &*one.name)));
        let others = if others.is_empty() {
            others
        } else {
            format!("; and so are {others} (see `rackboot sync status`)")
        };
        ("SetAside", format!("the plane's {kind} {name} is set aside: {reason}{others}"))
    });
    [Condition::new("IntentCurrent", refusal.or(hold)), Condition::new("RecordsAccepted", set_aside)]
}

fn files_condition(downloads: &[Download]) -> Condition {
    let needed = || downloads.iter().filter(|download| download.is_needed);
    let failed = downloads.iter().find_map(|Download { file, failure, .. }| {
        Some(("FetchFailed", format!("cannot fetch {file}: {}; rackboot keeps trying", failure.as_ref()?)))
    });
    let fetching =
        || needed().next().map(|download| ("Fetching", format!("still fetching {}", download.file)));
    Condition::new("FilesFetched", failed.or_else(fetching))
}

/// Without a plane, only linked files can need attention.
pub fn conditions_alone(shared: &Shared) -> Option<Condition> {
    Some(files_condition(&fetch::downloads(shared))).filter(|condition| !condition.status)
}

/// None unless a plane is followed.
pub fn current(shared: &Shared) -> Option<SyncStatus> {
    let (view, contact) = (shared.sync.view()?, shared.sync.contact.lock().clone());
    let (following, downloads) = (&view.following, fetch::downloads(shared));
    let plane = following.link.urls[contact.position % following.link.urls.len()].clone();
    let conditions =
        contact_conditions(&contact, &plane).into_iter().chain(intent_conditions(&view, &contact));
    Some(SyncStatus {
        conditions: conditions.chain([files_condition(&downloads)]).collect(),
        plane,
        domain: following.joined.domain.clone(),
        controller: following.joined.controller.clone(),
        role: following.joined.role,
        seconds_since_contact: contact.last.map(|last| last.elapsed().as_secs()),
        accepted: following.accepted,
        held: following.held.clone(),
        set_aside: following.set_aside.clone(),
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
        .chain([files_condition(&fetch::downloads(shared))]);
    let mut readiness = serve::readiness(shared);
    readiness.obstacles.truncate(MAX_REPORTED);
    Standing {
        version: env!("CARGO_PKG_VERSION").into(),
        accepted: view.following.accepted,
        held: view.following.held.clone(),
        readiness,
        set_aside: view.following.set_aside.iter().take(MAX_REPORTED).cloned().collect(),
        conditions: conditions.filter(|condition| !condition.status).collect(),
    }
}
