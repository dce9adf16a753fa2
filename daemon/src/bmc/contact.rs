//! The first word with a BMC, which carries no password: whether it speaks Redfish, and under which key.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use rackboot_admin::http::blocking;
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::api::BmcState;
use rackboot_contract::model::Digest;
use reqwest::StatusCode;
use reqwest::tls::TlsInfo;
use serde_json::Value;

use super::Failure;
use super::redfish::{self, Client, ROOT, Reply};
use super::target::Target;
use crate::serve::Shared;
use crate::store::hardware::{BmcRecord, SIGHTINGS};
use crate::sync::web::cause_of;

pub(super) const HTTPS_PORT: u16 = 443;

pub(super) enum Greeting {
    /// With the service's root, unless that needs a login.
    Redfish { key: Digest, root: Option<Value> },
    /// Something is there, or may be, but it has no Redfish that we can speak to.
    Other { cause: String, has_answered: bool },
}

pub(super) async fn greet(address: SocketAddrV4, patience: Duration) -> Result<Greeting, Failure> {
    let other = |cause: String, has_answered| Ok(Greeting::Other { cause, has_answered });
    let http = redfish::http_client(Trust::Anyone, patience);
    let ask = || http.get(format!("https://{address}{ROOT}")).send();
    // Some reset the first connection after a change of power.
    let mut sent = ask().await;
    if sent.as_ref().is_err_and(|error| !error.is_timeout() && !error.is_connect()) {
        sent = ask().await;
    }
    let response = match sent {
        Ok(response) => response,
        Err(error) if error.is_connect() => {
            let cause = cause_of(error);
            let is_silent =
                cause == "no answer" || cause.contains("unreachable") || cause.contains("No route");
            return other(cause, !is_silent);
        }
        Err(error) => return Err(redfish::unanswered(error)),
    };
    let certificate = response.extensions().get::<TlsInfo>().and_then(TlsInfo::peer_certificate);
    let key = certificate
        .and_then(|der| tls::pin_of(&der.into()).ok())
        .ok_or_else(|| Failure::new("its BMC showed no key"))?;
    let reply = Reply::read(response).await?;
    match reply.status {
        StatusCode::OK if reply.body["RedfishVersion"].is_string() || reply.body["Systems"].is_object() => {
            Ok(Greeting::Redfish { key, root: Some(reply.body) })
        }
        StatusCode::OK | StatusCode::NOT_FOUND => other(format!("there is no {ROOT}"), true),
        _ => Ok(Greeting::Redfish { key, root: None }),
    }
}

/// The inner error says why it has no Redfish. One that ever had it is never taken to lack it, so that its pinned key
/// cannot be got round by IPMI.
pub(super) async fn connect(
    shared: &Arc<Shared>,
    target: &Target,
) -> Result<Result<Client, Failure>, Failure> {
    if target.login.ipmi {
        return Ok(Err(Failure::of(BmcState::Ipmi, "its login is for IPMI alone")));
    }
    let (own, asked) = (shared.clone(), target.clone());
    let announced = blocking(move || {
        let key = asked.mac.map_or(asked.address.to_string(), |mac| mac.to_string());
        own.with_hardware(|file, _| Ok(file.get(SIGHTINGS, key)?.and_then(|seen| seen.redfish_port)))
    });
    let address =
        SocketAddrV4::new(target.address, target.login.port.or(announced.await?).unwrap_or(HTTPS_PORT));
    let greeting = greet(address, redfish::CONNECT_PATIENCE).await?;
    let shown = if let Greeting::Redfish { key, .. } = greeting { Some(key) } else { None };
    // The key is on disk before any password is sent under it.
    let (own, asked) = (shared.clone(), target.clone());
    let pin = move |record: &mut BmcRecord| {
        record.key = record.key.or(shown);
        if record.key == shown && record.new_key.take().is_some() {
            (record.state, record.message) = Default::default();
        }
    };
    let pinned = blocking(move || asked.update(&own, &pin)).await?.key;
    match greeting {
        Greeting::Redfish { key, root } if pinned == Some(key) => {
            Ok(Ok(Client::open(address, key, &target.login, root).await?))
        }
        Greeting::Redfish { key, .. } => Err(Failure {
            new_key: Some(key),
            ..Failure::of(
                BmcState::KeyChanged,
                "its BMC shows another TLS key; if that is expected, use `rackboot bmc approve`",
            )
        }),
        Greeting::Other { cause, has_answered } => {
            let unreached = Failure::new(format!("cannot reach its BMC: {cause}"));
            match (pinned, has_answered) {
                (Some(_), _) => Err(unreached),
                (None, false) => Ok(Err(unreached)),
                (None, true) => {
                    Ok(Err(Failure::of(BmcState::Ipmi, format!("no Redfish answers on its BMC ({cause})"))))
                }
            }
        }
    }
}
