//! Arming an install, spending it, and hearing that it worked.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::{Actor, Backend, Error, IntentStore, Snapshot, edit, unix_ms};
use rackboot_contract::api::{InstallOrder, Issued};
use rackboot_contract::edit::{InstallChange, Report};
use rackboot_contract::intent::{Arming, InstallState, Installs};
use rackboot_contract::model::NodeId;
use rackboot_netboot::event::{Event, Subject};

use super::{Editing, Shared};

impl Shared {
    /// The pins come first, so that no crash leaves a node armed that would boot something else afterwards.
    pub fn arm(&self, armings: &[Arming], who: &Actor) -> Result<Vec<InstallChange>, Error> {
        self.check_is_primary("installs")?;
        let armed = |current: &Snapshot| {
            current.intent.armed(armings, &current.addressing, unix_ms()).map_err(Error::Refused)
        };
        armed(&self.snapshot()?)?;
        edit::pin_to_disks(self, armings, who)?;
        let mut editing = self.editing();
        let current = editing.current(false)?;
        editing.store_installs(armed(&current)?)?;
        Ok(InstallChange::of(
            &current.intent,
            armings.iter().map(|arming| (arming.id, Some(&arming.profile))),
        ))
    }

    /// Whether the last thing that the node was sent to boot is its installer or its own disk.
    pub fn is_fresh_from_install(&self, node: NodeId, installer: &str) -> bool {
        let timeline = self.history.timeline(&[Subject::Node(node.0)]);
        let booted = timeline.iter().rev().find_map(|(_, entry)| match &entry.event {
            Event::Script { profile, .. } => {
                Some(profile.as_ref().is_none_or(|(name, _)| **name == *installer))
            }
            Event::InstallStarted => Some(true),
            _ => None,
        });
        booted.unwrap_or(true)
    }
}

impl Editing<'_> {
    /// For a controller that is no longer its domain's primary, whose armings the plane can neither see nor cancel.
    pub fn disarm_all(&mut self) -> Result<(), Error> {
        let mut installs = Installs::clone(&self.current(false)?.intent.installs);
        for install in installs.values_mut().filter(|install| install.state == InstallState::Armed) {
            *install = install.in_state(InstallState::Disarmed, unix_ms());
        }
        self.store_installs(installs)
    }

    pub fn cancel_installs(&mut self, nodes: &[NodeId], dry_run: bool) -> Result<Vec<InstallChange>, Error> {
        let intent = self.current(false)?.intent;
        let mut installs = Installs::clone(&intent.installs);
        let cancelled: Vec<_> =
            nodes.iter().filter(|id| installs.remove(id).is_some()).map(|&id| (id, None)).collect();
        if !dry_run {
            self.store_installs(installs)?;
        }
        Ok(InstallChange::of(&intent, cancelled.into_iter()))
    }

    /// Says whether the node's install was in the state `from`.
    pub fn advance_install(
        &mut self,
        node: NodeId,
        from: InstallState,
        to: InstallState,
    ) -> Result<bool, Error> {
        let mut installs = Installs::clone(&self.current(false)?.intent.installs);
        let Some(install) = installs.get_mut(&node).filter(|install| install.state == from) else {
            return Ok(false);
        };
        *install = install.in_state(to, unix_ms());
        self.store_installs(installs).map(|()| true)
    }
}

fn carry_out(shared: &Shared, order: &InstallOrder, who: &Actor) -> Result<Report, Error> {
    if !order.cancel {
        shared.check_is_primary("installs")?;
    }
    let (mut report, nodes, armings) = edit::prepare_install(shared, order)?;
    match order.cancel {
        true => report.installs = shared.editing().cancel_installs(&nodes, order.dry_run)?,
        false if order.dry_run => {}
        false => report.installs = shared.arm(&armings, who)?,
    }
    if !order.dry_run {
        tracing::info!("{}: {}", who.0, report.lines().join("; "));
    }
    Ok(report)
}

/// Arm one boot of an installer, or cancel that.
#[utoipa::path(
    post,
    path = "/v1/installs",
    request_body = InstallOrder,
    responses((status = 200, description = "What it did", body = Issued)),
)]
pub async fn install(
    State(shared): State<Arc<Shared>>,
    Extension(who): Extension<Actor>,
    Json(order): Json<InstallOrder>,
) -> Response {
    answer(move || json(&Issued { effect: Some(carry_out(&shared, &order, &who)?), actions: Vec::new() }))
        .await
}
