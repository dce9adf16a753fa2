//! Calling upstream, and every way in which that can fail.

use std::error::Error as _;
use std::io::{self, ErrorKind::UnexpectedEof};
use std::time::Duration;

use rackboot_admin::tls;
use reqwest::{Client, ClientBuilder, RequestBuilder, Response};
use tokio::time::timeout;

const CONNECT_PATIENCE: Duration = Duration::from_secs(8);
/// For an answer to begin, and for each further piece of it.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
const MAX_ANSWER_LEN: usize = rackboot_admin::routes::MAX_EDIT_LEN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Unreachable,
    WrongKey,
    PlaneFailing,
    Failing,
    Garbled,
    Revoked,
    Unconfirmed,
    Superseded,
    Unauthorized,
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
pub fn cause_of(error: reqwest::Error) -> String {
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

/// Whom it trusts is left to the caller.
pub fn client_builder() -> ClientBuilder {
    // A waiting watch ends by itself, so probes would only add traffic.
    Client::builder()
        .user_agent(concat!("rackboot/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_PATIENCE)
        .tcp_keepalive(None)
        .pool_idle_timeout(Duration::from_secs(20))
}

/// A server as messages name it, such as `the plane at https://plane.example`.
pub(super) struct Peer(pub String);

impl Peer {
    pub fn unreachable(&self, cause: &str) -> Trouble {
        Trouble { reason: Reason::Unreachable, message: format!("cannot reach {}: {cause}", self.0) }
    }

    pub fn garbled(&self, cause: impl std::fmt::Display) -> Trouble {
        Trouble {
            reason: Reason::Garbled,
            message: format!("the answer of {} is garbled: {:.200}", self.0, cause.to_string()),
        }
    }

    fn broken(&self, error: reqwest::Error) -> Trouble {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        let is_not_http = causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
        match cause_of(error) {
            cause if is_not_http => self.garbled(cause),
            cause if cause.contains(tls::WRONG_KEY) => Trouble {
                reason: Reason::WrongKey,
                message: format!("another server answers for {}: {}", self.0, tls::WRONG_KEY),
            },
            cause => self.unreachable(&cause),
        }
    }

    pub async fn start(&self, request: RequestBuilder, more_time: Duration) -> Result<Response, Trouble> {
        let started = timeout(PATIENCE + more_time, request.send()).await;
        started.map_err(|_| self.unreachable("no answer"))?.map_err(|error| self.broken(error))
    }

    /// None at the end.
    pub async fn piece_of(&self, response: &mut Response) -> Result<Option<axum::body::Bytes>, Trouble> {
        let piece = timeout(PATIENCE, response.chunk())
            .await
            .map_err(|_| self.unreachable("its answer broke off"))?;
        piece.map_err(|error| self.unreachable(&format!("its answer broke off: {}", cause_of(error))))
    }

    pub async fn body_of(&self, mut response: Response) -> Result<Vec<u8>, Trouble> {
        let mut body = Vec::with_capacity(response.content_length().unwrap_or(0).min(16 << 20) as usize);
        while let Some(piece) = self.piece_of(&mut response).await? {
            if body.len() + piece.len() > MAX_ANSWER_LEN {
                return Err(self.garbled(format!("it is longer than {} MiB", MAX_ANSWER_LEN >> 20)));
            }
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }
}
