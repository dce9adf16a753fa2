//! Requests to one BMC, under its pinned key.

use std::net::SocketAddrV4;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use rackboot_admin::tls::Trust;
use rackboot_contract::api::BmcLogin;
use rackboot_contract::model::Digest;
use reqwest::header::{IF_MATCH, LOCATION};
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore};

use super::{CONNECT_PATIENCE, Failure, ROOT, Reply, http_client, link, unanswered};

/// A BMC has a small processor, and few connections to give.
const PARALLEL_REQUESTS: usize = 4;
const MAX_RETRIES: u32 = 4;
/// The most that one request waits in all for a BMC that says it is busy.
const MAX_WAIT: Duration = Duration::from_secs(45);
/// These bound what a broken BMC can cost.
const MAX_REQUESTS: u32 = 4000;
const MAX_FAILURES: u32 = 4;
const SESSION_HEADER: &str = "X-Auth-Token";

pub struct Client {
    http: reqwest::Client,
    origin: Url,
    login: BmcLogin,
    session: Mutex<Option<Session>>,
    has_expand_failed: AtomicBool,
    pub(super) root: Value,
    turns: Semaphore,
    requests: AtomicU32,
    failures: AtomicU32,
    /// Once there is one, nothing more is sent.
    fatal: OnceLock<Failure>,
}

struct Session {
    token: String,
    /// Where it is deleted.
    place: Option<String>,
}

#[derive(Clone, Copy)]
struct Request<'a> {
    method: &'a Method,
    link: &'a str,
    body: Option<&'a Value>,
    tag: Option<&'a str>,
}

impl<'a> Request<'a> {
    fn plain(method: &'a Method, link: &'a str) -> Self {
        Self { method, link, body: None, tag: None }
    }
}

/// Why a resource could not be read.
pub(super) enum Miss {
    /// The BMC has no such thing, although it may have listed it.
    Absent,
    Failed(Failure),
}

impl Client {
    pub(in crate::bmc) async fn open(
        address: SocketAddrV4,
        key: Digest,
        login: &BmcLogin,
        root: Option<Value>,
    ) -> Result<Self, Failure> {
        let mut client = Self {
            http: http_client(Trust::Pin(key), CONNECT_PATIENCE),
            origin: format!("https://{address}").parse().expect("that is a URL"),
            login: login.clone(),
            session: Mutex::default(),
            has_expand_failed: AtomicBool::new(false),
            root: root.unwrap_or_default(),
            turns: Semaphore::new(PARALLEL_REQUESTS),
            requests: AtomicU32::new(0),
            failures: AtomicU32::new(0),
            fatal: OnceLock::new(),
        };
        if client.root.is_null() {
            match client.needed(ROOT).await {
                Ok(reply) => client.root = reply.body,
                Err(failure) => {
                    client.close().await;
                    return Err(failure);
                }
            }
        }
        Ok(client)
    }

    /// A BMC has only a few sessions, and one that is left open is lost for half an hour.
    pub async fn close(&self) {
        let Some(Session { token, place: Some(place) }) = self.session.lock().await.take() else { return };
        for _ in 0..2 {
            let Ok(request) = self.build(Request::plain(&Method::DELETE, &place), Some(&token)) else {
                return;
            };
            if !request.send().await.is_err_and(|error| !error.is_timeout()) {
                return;
            }
        }
    }

    /// Opens a session if the login asks for one, and there is none or only the `lapsed` one.
    async fn token(&self, lapsed: Option<&str>) -> Result<Option<String>, Failure> {
        let mut session = self.session.lock().await;
        if self.login.session && session.as_ref().is_none_or(|open| Some(&*open.token) == lapsed) {
            let sessions =
                link(&self.root["Links"]["Sessions"]).unwrap_or("/redfish/v1/SessionService/Sessions");
            let body = json!({"UserName": self.login.user, "Password": self.login.password});
            let request = Request { body: Some(&body), ..Request::plain(&Method::POST, sessions) };
            let reply = self.unless_refused(self.exchange(request, None).await?)?;
            let unopened = || Failure::new(format!("its BMC opened no session ({})", reply.status));
            let token = reply.header(SESSION_HEADER).ok_or_else(|| self.give_up(unopened()))?.into();
            *session =
                Some(Session { token, place: reply.header(LOCATION).or(link(&reply.body)).map(Into::into) });
        }
        Ok(session.as_ref().map(|open| open.token.clone()))
    }

    /// Only the path of a link counts, so that none can lead the password elsewhere.
    fn build(&self, request: Request<'_>, token: Option<&str>) -> Result<reqwest::RequestBuilder, Failure> {
        let given = self.origin.join(request.link).map_err(|_| Failure::new("its BMC gave a broken link"))?;
        let mut url = self.origin.clone();
        url.set_path(given.path());
        url.set_query(given.query());
        let built = self.http.request(request.method.clone(), url);
        let built = request.body.into_iter().fold(built, |built, body| built.json(body));
        let built = request.tag.into_iter().fold(built, |built, tag| built.header(IF_MATCH, tag));
        Ok(match token {
            Some(token) => built.header(SESSION_HEADER, token),
            None if self.login.session => built,
            None => built.basic_auth(&self.login.user, Some(&self.login.password)),
        })
    }

    fn exchange<'a>(
        &'a self,
        request: Request<'a>,
        token: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let _turn = self.turns.acquire().await;
            let (began, mut attempt) = (Instant::now(), 0);
            loop {
                if self.requests.fetch_add(1, Relaxed) > MAX_REQUESTS {
                    self.give_up(Failure::new(format!("its BMC lists over {MAX_REQUESTS} resources")));
                }
                self.check()?;
                match self.build(request, token)?.send().await {
                    // Some reset a connection that is used again.
                    Err(error) if attempt == 0 && !error.is_timeout() => {}
                    Err(error) => return Err(unanswered(error)),
                    Ok(response) => {
                        let reply = Reply::read(response).await?;
                        let Some(pause) = reply.pause(attempt) else { return Ok(reply) };
                        if attempt >= MAX_RETRIES || began.elapsed().saturating_add(pause) >= MAX_WAIT {
                            return Err(Failure::new(format!(
                                "its BMC is not ready ({})",
                                reply.complaint()
                            )));
                        }
                        tokio::time::sleep(pause).await;
                    }
                }
                attempt += 1;
            }
        })
    }

    /// A refused login is never sent again.
    fn unless_refused(&self, reply: Reply) -> Result<Reply, Failure> {
        if reply.status == StatusCode::UNAUTHORIZED {
            Err(self.give_up(Failure::refused()))
        } else {
            Ok(reply)
        }
    }

    async fn logged_in(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let token = self.token(None).await?;
        let mut reply = self.exchange(request, token.as_deref()).await?;
        // Some end a session after 30 idle seconds.
        if reply.status == StatusCode::UNAUTHORIZED && token.is_some() {
            reply = self.exchange(request, self.token(token.as_deref()).await?.as_deref()).await?;
        }
        self.unless_refused(reply)
    }

    /// It may send the request again, so that must do no harm.
    pub(super) fn send<'a>(
        &'a self,
        method: Method,
        link: &'a str,
        body: Option<&'a Value>,
        tag: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let outcome = self.logged_in(Request { method: &method, link, body, tag }).await;
            outcome.map_err(|failure| self.count(failure))
        })
    }

    /// A collection with its members in it. Some BMCs offer that and then fail on it, which is not held against them.
    pub(super) async fn expanded(&self, collection: &str) -> Option<Value> {
        if self.root["ProtocolFeaturesSupported"]["ExpandQuery"]["NoLinks"] != true
            || self.has_expand_failed.load(Relaxed)
        {
            return None;
        }
        let reply = self.logged_in(Request::plain(&Method::GET, &format!("{collection}?$expand=."))).await;
        self.has_expand_failed.fetch_or(reply.is_err(), Relaxed);
        reply
            .ok()
            .filter(|reply| reply.status.is_success() && reply.body["Members"].is_array())
            .map(|reply| reply.body)
    }

    fn give_up(&self, failure: Failure) -> Failure {
        self.fatal.get_or_init(|| failure).clone()
    }

    fn count(&self, failure: Failure) -> Failure {
        if self.failures.fetch_add(1, Relaxed) + 1 >= MAX_FAILURES {
            self.give_up(failure.clone());
        }
        failure
    }

    /// Fails if the client has given up.
    pub(super) fn check(&self) -> Result<(), Failure> {
        self.fatal.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) async fn needed(&self, link: &str) -> Result<Reply, Failure> {
        match self.send(Method::GET, link, None, None).await? {
            reply if reply.status.is_success() && reply.body.is_object() => Ok(reply),
            reply if reply.status.is_success() => Err(Failure::new("its BMC's answer is not JSON")),
            reply => Err(Failure::new(format!("its BMC answers {}", reply.complaint()))),
        }
    }

    pub(super) async fn get(&self, link: &str) -> Result<Value, Miss> {
        match self.send(Method::GET, link, None, None).await.map_err(Miss::Failed)? {
            reply
                if reply.status.is_success()
                    && reply.body.is_object()
                    && reply.body.get("error").is_none() =>
            {
                Ok(reply.body)
            }
            reply
                if reply.status == StatusCode::NOT_FOUND
                    || reply.body.get("error").is_some() && reply.status.is_success() =>
            {
                Err(Miss::Absent)
            }
            reply => Err(Miss::Failed(Failure::new(format!("its BMC answers {}", reply.complaint())))),
        }
    }
}
