//! Requests to one BMC, under its pinned key.

use std::net::SocketAddrV4;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, join_all};
use hashbrown::HashSet;
use rackboot_admin::tls::Trust;
use rackboot_contract::api::BmcLogin;
use rackboot_contract::model::Digest;
use reqwest::header::{IF_MATCH, LOCATION};
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{CONNECT_PATIENCE, Failure, ROOT, Reply, http_client, items, link, path_of, unanswered};

/// A BMC has a small processor, and few connections to give.
const PARALLEL_REQUESTS: usize = 4;
const MAX_RETRIES: u32 = 4;
/// The most that one request waits in all for a BMC that says it is busy.
const MAX_WAIT: Duration = Duration::from_secs(45);
/// These bound what a broken BMC can cost.
const MAX_REQUESTS: u32 = 4000;
const MAX_FAILURES: u32 = 4;
const MAX_MEMBERS: usize = 1024;
const SESSION_HEADER: &str = "X-Auth-Token";

pub struct Client {
    http: reqwest::Client,
    origin: Url,
    login: BmcLogin,
    /// Its token, and where it is deleted.
    session: Option<(String, Option<String>)>,
    pub(super) root: Value,
    turns: Semaphore,
    requests: AtomicU32,
    failures: AtomicU32,
    /// Once there is one, nothing more is sent.
    fatal: OnceLock<Failure>,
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
            session: None,
            root: root.unwrap_or_default(),
            turns: Semaphore::new(PARALLEL_REQUESTS),
            requests: AtomicU32::new(0),
            failures: AtomicU32::new(0),
            fatal: OnceLock::new(),
        };
        if login.session {
            let sessions =
                link(&client.root["Links"]["Sessions"]).unwrap_or("/redfish/v1/SessionService/Sessions");
            let body = json!({"UserName": login.user, "Password": login.password});
            let reply = client.send(Method::POST, sessions, Some(&body), None).await?;
            let token = reply.header(SESSION_HEADER);
            let token =
                token.ok_or_else(|| Failure::new(format!("its BMC opened no session ({})", reply.status)))?;
            client.session =
                Some((token.into(), reply.header(LOCATION).or(link(&reply.body)).map(Into::into)));
        }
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
        if let Some(request) =
            self.session.as_ref().and_then(|(_, place)| self.request(Method::DELETE, place.as_ref()?).ok())
        {
            let _ = request.send().await;
        }
    }

    /// Only the path of a link counts, so that none can lead the password elsewhere.
    fn request(&self, method: Method, link: &str) -> Result<reqwest::RequestBuilder, Failure> {
        let given = self.origin.join(link).map_err(|_| Failure::new("its BMC gave a broken link"))?;
        let mut url = self.origin.clone();
        url.set_path(given.path());
        url.set_query(given.query());
        let request = self.http.request(method, url);
        Ok(match &self.session {
            Some((token, _)) => request.header(SESSION_HEADER, token),
            None if self.login.session => request,
            None => request.basic_auth(&self.login.user, Some(&self.login.password)),
        })
    }

    /// It may send the request again, so that must do no harm. A refused login is never sent again.
    pub(super) fn send<'a>(
        &'a self,
        method: Method,
        link: &'a str,
        body: Option<&'a Value>,
        tag: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let _turn = self.turns.acquire().await;
            let (began, mut attempt) = (Instant::now(), 0);
            loop {
                if self.requests.fetch_add(1, Relaxed) > MAX_REQUESTS {
                    let _ =
                        self.fatal.set(Failure::new(format!("its BMC lists over {MAX_REQUESTS} resources")));
                }
                self.check()?;
                let request = body
                    .into_iter()
                    .fold(self.request(method.clone(), link)?, |request, body| request.json(body));
                let request = tag.into_iter().fold(request, |request, tag| request.header(IF_MATCH, tag));
                let outcome = match request.send().await {
                    // Some reset a connection that is used again.
                    Err(error) if attempt == 0 && !error.is_timeout() => Err(None),
                    Err(error) => Err(Some(unanswered(error))),
                    Ok(response) => Reply::read(response).await.map_err(Some),
                };
                let is_in_time = |pause: &Duration| {
                    attempt < MAX_RETRIES && began.elapsed().saturating_add(*pause) < MAX_WAIT
                };
                match outcome {
                    Ok(reply) if reply.status == StatusCode::UNAUTHORIZED => {
                        return Err(self.fatal.get_or_init(Failure::refused).clone());
                    }
                    Ok(reply) => match reply.pause(attempt) {
                        Some(pause) if is_in_time(&pause) => tokio::time::sleep(pause).await,
                        Some(_) => {
                            return Err(self.count(Failure::new(format!(
                                "its BMC is not ready ({})",
                                reply.complaint()
                            ))));
                        }
                        None => return Ok(reply),
                    },
                    Err(Some(failure)) => return Err(self.count(failure)),
                    Err(None) => {}
                }
                attempt += 1;
            }
        })
    }

    fn count(&self, failure: Failure) -> Failure {
        if self.failures.fetch_add(1, Relaxed) + 1 >= MAX_FAILURES {
            let _ = self.fatal.set(failure.clone());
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

    /// The resources that these are, or link to. One that is absent is left out, and any other miss fails them all.
    pub(super) fn resolve(&self, mut members: Vec<Value>) -> BoxFuture<'_, Result<Vec<Value>, Miss>> {
        let mut seen = HashSet::new();
        members.retain(|member| link(member).is_some() && seen.insert(path_of(member).to_owned()));
        let whole = async |member: Value| {
            if member.get("Id").is_some() && member.as_object().is_some_and(|fields| fields.len() > 3) {
                return Ok(member);
            }
            let mut resource = self.get(link(&member).unwrap_or_default()).await?;
            resource["@odata.id"] = member["@odata.id"].clone();
            Ok(resource)
        };
        Box::pin(async move {
            let all = join_all(members.into_iter().take(MAX_MEMBERS).map(whole)).await;
            all.into_iter().filter(|one| !matches!(one, Err(Miss::Absent))).collect()
        })
    }

    /// Those of a collection, or of a plain list of links.
    pub(super) fn members<'a>(&'a self, collection: &'a Value) -> BoxFuture<'a, Result<Vec<Value>, Miss>> {
        Box::pin(async move {
            let Some(first) = link(collection) else {
                return self.resolve(collection.as_array().ok_or(Miss::Absent)?.clone()).await;
            };
            let expanded = match self.root["ProtocolFeaturesSupported"]["ExpandQuery"]["NoLinks"] == true {
                true => self
                    .get(&format!("{first}?$expand=."))
                    .await
                    .ok()
                    .filter(|page| page["Members"].is_array()),
                false => None,
            };
            let mut page = match expanded {
                Some(page) => page,
                None => self.get(first).await?,
            };
            let (mut members, mut visited) = (Vec::new(), HashSet::new());
            loop {
                members.extend_from_slice(items(&page["Members"]));
                let is_whole = page["Members@odata.count"]
                    .as_u64()
                    .is_some_and(|count| visited.is_empty() && members.len() as u64 >= count);
                let next = page["Members@odata.nextLink"]
                    .as_str()
                    .filter(|next| !is_whole && visited.insert(next.to_string()));
                match next.filter(|_| members.len() < 2 * MAX_MEMBERS) {
                    Some(next) => page = self.get(next).await?,
                    None => return self.resolve(members).await,
                }
            }
        })
    }

    /// The systems that are machines, and those that are only boards in one, such as a tray of GPUs.
    pub(super) async fn systems(&self) -> Result<(Vec<Value>, Vec<Value>), Failure> {
        let mut systems = match self.members(&self.root["Systems"]).await {
            Ok(systems) => systems,
            Err(Miss::Absent) => Vec::new(),
            Err(Miss::Failed(failure)) => return Err(failure),
        };
        // A SmartNIC boots a system of its own.
        let is_dpu = |system: &Value| system["SystemType"] == "DPU";
        if !systems.iter().all(is_dpu) {
            systems.retain(|system| !is_dpu(system));
        }
        let is_machine = |system: &Value| {
            system["Boot"].is_object() || system["Actions"]["#ComputerSystem.Reset"].is_object()
        };
        match systems.into_iter().partition::<Vec<_>, _>(is_machine) {
            (machines, _) if machines.is_empty() => Err(Failure::new("its BMC lists no machine at present")),
            both => Ok(both),
        }
    }
}
