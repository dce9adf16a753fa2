//! What an operator does with a node's devices.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use rackboot_admin::http::{answer, json};
use rackboot_admin::secret::new_nonce;
use rackboot_admin::{Actor, Backend, Error, unix_ms};
use rackboot_contract::api::{DeviceOrder, Issued};
use rackboot_contract::hardware::devices::{self, DeviceCommand};
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::selector::{abridged, fold};
use rackboot_contract::sync::Outcome;

use super::deriving;
use super::routes::Server;
use crate::jobs::{Results, job};
use crate::serve::Shared;
use crate::store::hardware::{DEVICES, MARKS};

/// Selectors see the change by the time it returns.
pub fn command(
    shared: &Shared,
    nodes: &[NodeRef<'_>],
    command: DeviceCommand,
    device: &str,
) -> Result<Outcome, Error> {
    shared.check_is_primary("keeps devices")?;
    let (observed, intent, mut results) =
        (shared.observed()?, shared.snapshot()?.intent, Results::of(nodes.len()));
    deriving::refresh(shared, &observed, &intent.inventory)?;
    let turn = shared.hardware.deriving.lock();
    shared.with_hardware(|file, writes| {
        for node in nodes {
            let mut known = file.get_packed(DEVICES, node.id())?.unwrap_or_default();
            let result = devices::command(&mut known, command, device, unix_ms());
            if result.is_ok() {
                writes.put_packed(DEVICES, node.id(), &known);
                writes.put(MARKS, node.id(), &0);
            }
            results.add(node.name(), result.map(Into::into));
        }
        Ok(())
    })?;
    drop(turn);
    deriving::refresh(shared, &observed, &intent.inventory)?;
    deriving::report_conditions(shared);
    shared.sync.forget_hardware(nodes.iter().map(|node| node.id()));
    shared.hardware.notice_change();
    Ok(results.finish())
}

/// Put devices into maintenance, enable them or forget them.
#[utoipa::path(
    post,
    path = "/v1/devices",
    request_body = DeviceOrder,
    responses((status = 200, description = "One action, which has ended", body = Issued)),
)]
pub async fn command_devices(
    State(shared): Server,
    Extension(who): Extension<Actor>,
    Json(order): Json<DeviceOrder>,
) -> Response {
    answer(move || {
        let intent = shared.snapshot()?.intent;
        let nodes = order.nodes.choose(&intent.inventory).map_err(Error::BadRequest)?;
        let outcome = command(&shared, &nodes, order.command, &order.device)?;
        let what = format!(
            "{} device {:.100?} of {}",
            order.command,
            order.device,
            abridged(fold(nodes.iter().map(|node| node.name())))
        );
        tracing::info!("{}: {what}", who.0);
        json(&Issued { effect: None, actions: vec![job(new_nonce(), what, outcome)] })
    })
    .await
}
