//! Calling the admin API of a daemon or a plane.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rackboot_admin::http::NO_SUCH_OPERATION;
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::api::{Artifact, Failure};
use rackboot_contract::edit::{Edit, Problem, Report};
use rackboot_contract::model::Digest;
use rackboot_contract::sync::AdminToken;
use reqwest::blocking::{Body, ClientBuilder, RequestBuilder, Response};
use reqwest::{Method, StatusCode, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::edits;
use super::output::plain;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(String);

pub struct Client {
    http: reqwest::blocking::Client,
    origin: String,
    token: Option<String>,
}

impl Client {
    fn new(builder: ClientBuilder, trust: Trust, origin: &str, token: Option<String>) -> Result<Self> {
        let builder =
            builder.tls_backend_preconfigured(tls::client_config(trust)).redirect(redirect::Policy::none());
        Ok(Self { http: builder.timeout(None).build()?, origin: origin.trim_end_matches('/').into(), token })
    }

    pub fn remote(server: &str) -> Result<Self> {
        let url = Url::parse(server).ok().filter(|url| url.scheme() == "https");
        let url = url.context("--server needs a URL such as https://plane.example:8443")?;
        let token = std::env::var("RACKBOOT_TOKEN").ok().filter(|token| !token.is_empty());
        let token = token.context("--server needs a token in RACKBOOT_TOKEN; see `rackboot token add`")?;
        let token: AdminToken = token.parse().context("cannot use RACKBOOT_TOKEN")?;
        let builder = ClientBuilder::new().connect_timeout(Duration::from_secs(15));
        Self::new(builder, Trust::PinOrRoots(token.pin), url.as_str(), Some(token.to_string()))
    }

    pub fn local(socket: PathBuf) -> Result<Self> {
        let shown = socket.display();
        match UnixStream::connect(&socket).map_err(|error| (error.kind(), error)) {
            Ok(_) => {}
            Err((ErrorKind::PermissionDenied, _)) => {
                bail!("you may not open {shown}; use sudo, or join the group that owns it")
            }
            Err((ErrorKind::NotFound | ErrorKind::ConnectionRefused, _)) => {
                bail!(Unanswered(format!(
                    "no daemon is listening at {shown}; start `rackboot serve`, or name its socket with --config or --socket"
                )))
            }
            Err((_, error)) => return Err(error).context(format!("cannot connect to {shown}")),
        }
        Self::new(ClientBuilder::new().unix_socket(socket).no_proxy(), Trust::Roots, "http://rackboot", None)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/v1/{path}", self.origin));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Result<T, (StatusCode, Failure)>> {
        let (status, body) = self.exchange(request)?;
        let strange = || format!("cannot understand the server's answer ({status}); is it another version?");
        Ok(match status.is_success() {
            true => Ok(serde_json::from_slice(&body).with_context(strange)?),
            false => Err((status, serde_json::from_slice(&body).with_context(strange)?)),
        })
    }

    fn server(&self) -> &str {
        if self.token.is_some() { &self.origin } else { "the server" }
    }

    fn begin(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().map_err(reqwest::Error::without_url);
        response.with_context(|| Unanswered(format!("{} did not answer", self.server())))
    }

    fn exchange(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
        let response = self.begin(request)?;
        let broken = || format!("the answer of {} broke off", self.server());
        Ok((response.status(), response.bytes().with_context(broken)?.into()))
    }

    fn succeed<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.call(request)?.map_err(|(_, failure)| error_of(failure))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.succeed(self.request(Method::GET, path).query(query))
    }

    /// The inner error says that there is no such thing.
    pub fn find<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Result<T>> {
        self.look_up(self.request(Method::GET, path).query(query))
    }

    /// The same with a selector.
    pub fn find_by<T: DeserializeOwned>(&self, path: &str, selector: String) -> Result<Result<T>> {
        self.look_up(self.request(Method::POST, path).body(selector))
    }

    fn look_up<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<Result<T>> {
        match self.call(request)? {
            Err((StatusCode::NOT_FOUND, failure)) if failure.code.is_none() => Ok(Err(error_of(failure))),
            answer => answer.map(Ok).map_err(|(_, failure)| error_of(failure)),
        }
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: impl Into<Body>) -> Result<T> {
        self.succeed(self.request(Method::POST, path).body(body))
    }

    /// The body of an answer that is not JSON.
    pub fn download(&self, path: &str) -> Result<Response> {
        let response = self.begin(self.request(Method::GET, path))?;
        match response.status().is_success() {
            true => Ok(response),
            false => Err(error_of(response.json().context("cannot understand the server's refusal")?)),
        }
    }

    /// Posts JSON. The inner error is a refusal that trying again would not change.
    pub fn attempt<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<Result<T>> {
        match self.call(self.request(Method::POST, path).json(body))? {
            Err((status, failure)) if status.is_server_error() => Err(error_of(failure)),
            answer => Ok(answer.map_err(|(_, failure)| error_of(failure))),
        }
    }

    /// Posts JSON.
    pub fn send<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.succeed(self.request(Method::POST, path).json(body))
    }

    /// The report, or the problems for which the edit was refused.
    pub fn edit(&self, edit: &Edit, dry_run: bool) -> Result<Result<Report, Vec<Problem>>> {
        match self.call(self.request(Method::POST, "edits").query(&[("dry_run", dry_run)]).json(edit))? {
            Err((_, failure)) if failure.problems.is_empty() => Err(error_of(failure)),
            answer => Ok(answer.map_err(|(_, failure)| failure.problems)),
        }
    }

    /// None unless the server has an intact copy.
    pub fn artifact(&self, digest: Digest) -> Result<Option<Artifact>> {
        match self.call(self.request(Method::GET, &format!("artifacts/{digest}")))? {
            Err((StatusCode::NOT_FOUND, _)) => Ok(None),
            answer => answer.map(Some).map_err(|(_, failure)| error_of(failure)),
        }
    }
}

pub fn error_of(failure: Failure) -> anyhow::Error {
    match failure.code.as_deref() {
        Some(NO_SUCH_OPERATION) => anyhow!(
            "this server lacks that command: domain, controller, token, audit and override accept are for a plane; \
             join, leave, sync, lease, discover, bmc, console, backup and reload are for a controller"
        ),
        _ if failure.problems.is_empty() => {
            anyhow!(failure.error.lines().map(|line| plain(line.into())).collect::<Vec<_>>().join("\n"))
        }
        _ => edits::refusal(edits::by_cause(&failure.problems)),
    }
}
