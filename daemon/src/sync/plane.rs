//! The contract's operations as calls.

use std::time::Duration;

use rackboot_admin::tls::{self, Trust};
use rackboot_contract::api::Failure;
use rackboot_contract::model::Digest;
use rackboot_contract::sync::{
    Action, Generation, Join, Joined, Nonce, Notice, Offer, Receipt, Report, code,
};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::web::{PATIENCE, Peer, Reason, Trouble, client_builder};
use crate::store::Link;

/// The slowest uplink that a report is given time for.
const MIN_BYTES_PER_SECOND: u64 = 4096;

/// One of the plane's URLs, with connections of its own.
pub(super) struct Plane {
    client: Client,
    url: String,
    pub peer: Peer,
    credential: String,
}

impl Plane {
    pub fn at(link: &Link, position: usize) -> Self {
        let client = client_builder().tls_backend_preconfigured(tls::client_config(Trust::Pin(link.pin)));
        let url: String = link.urls[position % link.urls.len()].trim_end_matches('/').into();
        Self {
            client: client.redirect(redirect::Policy::none()).build().expect("the TLS settings are our own"),
            peer: Peer(format!("the plane at {url}")),
            url,
            credential: link.credential.clone(),
        }
    }

    fn request(&self, method: Method, operation: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/sync/v1/{operation}", self.url)).bearer_auth(&self.credential)
    }

    /// Passes a success on, and makes trouble of anything else.
    async fn successful(&self, response: Response) -> Result<Response, Trouble> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let failure = serde_json::from_slice::<Failure>(&self.peer.body_of(response).await?).ok();
        let reason = match failure.as_ref().map(|failure| failure.code.as_deref()) {
            Some(Some(code::UNKNOWN_CREDENTIAL | code::REVOKED | code::INVALID_TOKEN)) => Reason::Revoked,
            Some(Some(code::UNCONFIRMED)) => Reason::Unconfirmed,
            Some(Some(code::SUPERSEDED)) => Reason::Superseded,
            None if !status.is_server_error() => {
                return Err(self.peer.garbled(format!("it has status {status}")));
            }
            _ => Reason::PlaneFailing,
        };
        let verb = if reason == Reason::PlaneFailing { "fails" } else { "refuses this controller" };
        let cause = failure.map_or_else(|| status.to_string(), |failure| failure.error);
        Err(Trouble { reason, message: format!("the plane at {} {verb}: {cause:.300}", self.url) })
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Trouble> {
        let body = self.peer.body_of(self.successful(response).await?).await?;
        serde_json::from_slice(&body).map_err(|error| self.peer.garbled(error))
    }

    pub async fn join(&self, join: &Join) -> Result<Joined, Trouble> {
        let request = self.client.post(format!("{}/sync/v1/join", self.url)).json(join);
        self.read(self.peer.start(request, Duration::ZERO).await?).await
    }

    pub async fn leave(&self) -> Result<(), Trouble> {
        self.successful(self.peer.start(self.request(Method::POST, "leave"), Duration::ZERO).await?)
            .await
            .map(drop)
    }

    /// None if nothing changed in the time.
    pub async fn watch(&self, tag: Option<&str>, wait: Duration) -> Result<Option<Notice>, Trouble> {
        let Some(tag) = tag else {
            return self
                .read(self.peer.start(self.request(Method::GET, "watch"), Duration::ZERO).await?)
                .await
                .map(Some);
        };
        let request =
            self.request(Method::GET, "watch").query(&[("tag", tag), ("wait", &wait.as_secs().to_string())]);
        match self.peer.start(request, wait).await? {
            response if response.status() == StatusCode::NO_CONTENT => Ok(None),
            response => self.read(response).await.map(Some),
        }
    }

    pub async fn intent(&self, held: Option<Generation>) -> Result<Offer, Trouble> {
        let request = self.request(Method::GET, "intent").query(&[("held", held)]);
        self.read(self.peer.start(request, PATIENCE).await?).await
    }

    /// None if it is too late. An action of an unknown kind is Some(None).
    pub async fn claim(&self, id: Nonce) -> Result<Option<Option<Action>>, Trouble> {
        let claim = async {
            let response = self
                .peer
                .start(self.request(Method::POST, &format!("actions/{id}/claim")), Duration::ZERO)
                .await?;
            if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
                return Ok(None);
            }
            let claimed: serde_json::Value = self.read(response).await?;
            match claimed["id"] == id.to_string() {
                true => Ok(Some(serde_json::from_value(claimed).ok())),
                false => Err(self.peer.garbled("it answers another request")),
            }
        };
        // An answer that trickles in must not start the action late.
        timeout(PATIENCE, claim).await.map_err(|_| self.peer.unreachable("no answer"))?
    }

    pub async fn report(&self, report: &Report) -> Result<Receipt, Trouble> {
        let length: usize = report.observations.iter().map(|observation| observation.value_len()).sum();
        let sending = Duration::from_secs(length as u64 / MIN_BYTES_PER_SECOND);
        self.read(self.peer.start(self.request(Method::POST, "report").json(report), sending).await?).await
    }

    pub fn artifact_request(&self, digest: Digest) -> RequestBuilder {
        self.request(Method::GET, &format!("artifacts/{digest}"))
    }
}
