//! The contract's operations as calls, and every way in which one can fail.

use std::error::Error as _;
use std::io::{self, ErrorKind::UnexpectedEof};
use std::time::Duration;

use rackboot_admin::tls::{self, Trust};
use rackboot_contract::api::Failure;
use rackboot_contract::model::Digest;
use rackboot_contract::sync::{
    Action, Generation, Join, Joined, Nonce, Notice, Offer, Receipt, Report, code,
};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::store::Link;

const CONNECT_PATIENCE: Duration = Duration::from_secs(8);
/// For an answer to begin, and for each further piece of it.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
/// The slowest uplink that a report is given time for.
const MIN_BYTES_PER_SECOND: u64 = 4096;
const MAX_ANSWER_LEN: usize = rackboot_admin::routes::MAX_EDIT_LEN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Unreachable,
    WrongKey,
    PlaneFailing,
    Garbled,
    Revoked,
    Unconfirmed,
    Superseded,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Trouble {
    pub reason: Reason,
    pub message: String,
}

impl Trouble {
    /// Whether another of the plane's URLs may do better.
    pub fn is_of_one_replica(&self) -> bool {
        !matches!(self.reason, Reason::Revoked | Reason::Unconfirmed | Reason::Superseded)
    }

    /// An answer says more than silence does, so it gives the reason.
    pub fn of_all(troubles: Vec<Self>) -> Self {
        let answered =
            troubles.iter().map(|trouble| trouble.reason).rfind(|&reason| reason != Reason::Unreachable);
        let messages: Vec<String> = troubles.into_iter().map(|trouble| trouble.message).collect();
        Self { reason: answered.unwrap_or(Reason::Unreachable), message: messages.join("; ") }
    }
}

/// The deepest cause, which is the one that says something.
pub(super) fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let deepest = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let is_cut_short = deepest
        .and_then(|cause| cause.downcast_ref())
        .is_some_and(|cause: &io::Error| cause.kind() == UnexpectedEof);
    match deepest {
        _ if error.is_timeout() => "no answer".into(),
        _ if is_cut_short => "the connection was closed".into(),
        cause => cause.map_or_else(|| error.to_string(), ToString::to_string),
    }
}

pub(super) fn client_builder(trust: Trust) -> ClientBuilder {
    // A waiting watch ends by itself, so probes would only add traffic.
    Client::builder()
        .tls_backend_preconfigured(tls::client_config(trust))
        .user_agent(concat!("rackboot/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_PATIENCE)
        .tcp_keepalive(None)
        .pool_idle_timeout(Duration::from_secs(20))
}

/// One of the plane's URLs, with connections of its own.
pub(super) struct Plane {
    client: Client,
    pub url: String,
    credential: String,
}

impl Plane {
    pub fn at(link: &Link, position: usize) -> Self {
        let client = client_builder(Trust::Pin(link.pin)).redirect(redirect::Policy::none()).build();
        Self {
            client: client.expect("the TLS settings are our own"),
            url: link.urls[position % link.urls.len()].trim_end_matches('/').into(),
            credential: link.credential.clone(),
        }
    }

    fn request(&self, method: Method, operation: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/sync/v1/{operation}", self.url)).bearer_auth(&self.credential)
    }

    fn unreachable(&self, cause: &str) -> Trouble {
        Trouble {
            reason: Reason::Unreachable,
            message: format!("cannot reach the plane at {}: {cause}", self.url),
        }
    }

    pub fn garbled(&self, cause: impl std::fmt::Display) -> Trouble {
        let message =
            format!("the answer of the plane at {} is garbled: {:.200}", self.url, cause.to_string());
        Trouble { reason: Reason::Garbled, message }
    }

    fn broken(&self, error: reqwest::Error) -> Trouble {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        let is_not_http = causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
        match cause_of(error) {
            cause if is_not_http => self.garbled(cause),
            cause if cause.contains(tls::WRONG_KEY) => Trouble {
                reason: Reason::WrongKey,
                message: format!("the server at {} is not the plane: {}", self.url, tls::WRONG_KEY),
            },
            cause => self.unreachable(&cause),
        }
    }

    async fn start(&self, request: RequestBuilder, more_time: Duration) -> Result<Response, Trouble> {
        let started = timeout(PATIENCE + more_time, request.send()).await;
        started.map_err(|_| self.unreachable("no answer"))?.map_err(|error| self.broken(error))
    }

    async fn body_of(&self, mut response: Response) -> Result<Vec<u8>, Trouble> {
        let mut body = Vec::with_capacity(response.content_length().unwrap_or(0).min(16 << 20) as usize);
        while let Some(piece) = timeout(PATIENCE, response.chunk())
            .await
            .map_err(|_| self.unreachable("its answer broke off"))?
            .map_err(|error| self.unreachable(&format!("its answer broke off: {}", cause_of(error))))?
        {
            if body.len() + piece.len() > MAX_ANSWER_LEN {
                return Err(self.garbled(format!("it is longer than {} MiB", MAX_ANSWER_LEN >> 20)));
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }

    /// Passes a success on, and makes trouble of anything else.
    async fn successful(&self, response: Response) -> Result<Response, Trouble> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let failure = serde_json::from_slice::<Failure>(&self.body_of(response).await?).ok();
        let reason = match failure.as_ref().map(|failure| failure.code.as_deref()) {
            Some(Some(code::UNKNOWN_CREDENTIAL | code::REVOKED | code::INVALID_TOKEN)) => Reason::Revoked,
            Some(Some(code::UNCONFIRMED)) => Reason::Unconfirmed,
            Some(Some(code::SUPERSEDED)) => Reason::Superseded,
            None if !status.is_server_error() => return Err(self.garbled(format!("it has status {status}"))),
            _ => Reason::PlaneFailing,
        };
        let verb = if reason == Reason::PlaneFailing { "fails" } else { "refuses this controller" };
        let cause = failure.map_or_else(|| status.to_string(), |failure| failure.error);
        Err(Trouble { reason, message: format!("the plane at {} {verb}: {cause:.300}", self.url) })
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Trouble> {
        let body = self.body_of(self.successful(response).await?).await?;
        serde_json::from_slice(&body).map_err(|error| self.garbled(error))
    }

    pub async fn join(&self, join: &Join) -> Result<Joined, Trouble> {
        let request = self.client.post(format!("{}/sync/v1/join", self.url)).json(join);
        self.read(self.start(request, Duration::ZERO).await?).await
    }

    pub async fn leave(&self) -> Result<(), Trouble> {
        self.successful(self.start(self.request(Method::POST, "leave"), Duration::ZERO).await?)
            .await
            .map(drop)
    }

    /// None if nothing changed in the time.
    pub async fn watch(&self, tag: Option<&str>, wait: Duration) -> Result<Option<Notice>, Trouble> {
        let Some(tag) = tag else {
            return self
                .read(self.start(self.request(Method::GET, "watch"), Duration::ZERO).await?)
                .await
                .map(Some);
        };
        let request =
            self.request(Method::GET, "watch").query(&[("tag", tag), ("wait", &wait.as_secs().to_string())]);
        match self.start(request, wait).await? {
            response if response.status() == StatusCode::NO_CONTENT => Ok(None),
            response => self.read(response).await.map(Some),
        }
    }

    pub async fn intent(&self, held: Option<Generation>) -> Result<Offer, Trouble> {
        let request = self.request(Method::GET, "intent").query(&[("held", held)]);
        self.read(self.start(request, PATIENCE).await?).await
    }

    /// None if it is too late. An action of an unknown kind is Some(None).
    pub async fn claim(&self, id: Nonce) -> Result<Option<Option<Action>>, Trouble> {
        let claim = async {
            let response = self
                .start(self.request(Method::POST, &format!("actions/{id}/claim")), Duration::ZERO)
                .await?;
            if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
                return Ok(None);
            }
            let claimed: serde_json::Value = self.read(response).await?;
            match claimed["id"] == id.to_string() {
                true => Ok(Some(serde_json::from_value(claimed).ok())),
                false => Err(self.garbled("it answers another request")),
            }
        };
        // An answer that trickles in must not start the action late.
        timeout(PATIENCE, claim).await.map_err(|_| self.unreachable("no answer"))?
    }

    pub async fn report(&self, report: &Report) -> Result<Receipt, Trouble> {
        let length: usize = report.observations.iter().map(|observation| observation.value_len()).sum();
        let sending = Duration::from_secs(length as u64 / MIN_BYTES_PER_SECOND);
        self.read(self.start(self.request(Method::POST, "report").json(report), sending).await?).await
    }

    pub fn artifact_request(&self, digest: Digest) -> RequestBuilder {
        self.request(Method::GET, &format!("artifacts/{digest}"))
    }
}
