//! A node's serial console. ipmitool runs here and not in the CLI, so that the password never leaves the daemon.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rackboot_admin::http::blocking;
use rackboot_admin::{Actor, Backend, Error};
use rackboot_contract::model::Name;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use utoipa::IntoParams;

use super::target::Target;
use super::{Failure, ipmi, jobs};
use crate::serve::Shared;

/// ipmitool's own escape, by which it frees the console for the next user.
const HANG_UP: &[u8] = b"\r~.";
const HANG_UP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    node: Name,
    /// End the session that someone else has.
    #[serde(default)]
    force: bool,
}

fn target_of(shared: &Shared, name: &Name) -> Result<Result<Target, Failure>, Error> {
    let intent = shared.snapshot()?.intent;
    let node = intent
        .inventory
        .by_name(name.as_bytes())
        .ok_or_else(|| Error::NotFound(format!("no node is named {name}")))?
        .node();
    let manager = jobs::steps(shared, &intent.inventory, &[node])?.remove(0).manager;
    Ok(manager.and_then(|(id, name)| {
        if id != node.id() {
            return Err(Failure::new(
                "it shares its BMC with another node, and IPMI cannot choose between them",
            ));
        }
        let target = Target::current(shared, &name)?.unless_refused(shared)?;
        match target.record(shared)? {
            record if record.new_key.is_some() => Err(Failure::new(record.message)),
            _ => Ok(target),
        }
    }))
}

async fn bridge(upgrade: OnUpgrade, mut child: Child) -> Option<Failure> {
    let (mut input, mut output, errors) = (child.stdin.take()?, child.stdout.take()?, child.stderr.take()?);
    let (mut from_user, mut to_user) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
    let mut printed = Vec::new();
    let typing = async {
        let _ = tokio::io::copy(&mut from_user, &mut input).await;
        let _ = input.write_all(HANG_UP).await;
        tokio::time::sleep(HANG_UP_PATIENCE).await;
    };
    // It must be read, or ipmitool would stall once that pipe is full.
    let complaints = async {
        let mut errors = errors.take(64 << 10);
        let _ = errors.read_to_end(&mut printed).await;
        tokio::io::copy(errors.get_mut(), &mut tokio::io::sink()).await
    };
    let showing = async {
        if tokio::io::copy(&mut output, &mut to_user).await.is_err() {
            let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
        }
    };
    tokio::select! {
        () = typing => return None,
        _ = async { tokio::join!(showing, complaints) } => {}
    }
    let failure =
        child.wait().await.ok().filter(|status| !status.success()).map(|_| ipmi::failure_in(&printed))?;
    let _ = to_user
        .write_all(format!("\r\n{}{}\r\n", crate::cli::CONSOLE_FAILURE, failure.message).as_bytes())
        .await;
    Some(failure)
}

/// Open a node's serial console.
///
/// The request needs `Connection: upgrade` and `Upgrade: console`. The connection then carries the console's bytes.
#[utoipa::path(get, path = "/v1/console", params(Wanted), responses((status = 101, description = "It is open")))]
pub async fn open_console(
    State(shared): State<Arc<Shared>>,
    Query(Wanted { node, force }): Query<Wanted>,
    mut request: Request,
) -> Result<Response, Error> {
    let upgrade =
        request.extensions_mut().remove::<OnUpgrade>().filter(|_| request.headers().contains_key(UPGRADE));
    let upgrade = upgrade.ok_or_else(|| Error::BadRequest("the request must ask for an upgrade".into()))?;
    let (own, name) = (shared.clone(), node.clone());
    let unusable = |failure: Failure| Error::Conflict(format!("{node}: {}", failure.message));
    let target = blocking(move || target_of(&own, &name)).await?.map_err(unusable)?;
    if force {
        // It fails if there was no session.
        let _ = ipmi::run(&shared, &target, &["sol", "deactivate"]).await;
    }
    let mut command = ipmi::command(&target);
    let child = command
        .args(["sol", "activate"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let child = child.map_err(ipmi::not_started).map_err(unusable)?;
    request
        .extensions()
        .get::<Actor>()
        .iter()
        .for_each(|who| tracing::info!("{} opened the console of {node}", who.0));
    tokio::spawn(async move {
        if let Some(failure) = bridge(upgrade, child)
            .await
            .filter(|failure| failure.state == rackboot_contract::api::BmcState::Refused)
        {
            blocking(move || target.note_failure(&shared, &failure)).await;
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, "console")]).into_response())
}
