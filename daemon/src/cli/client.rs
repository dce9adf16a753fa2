//! Calling the daemon's admin API.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rackboot_contract::api::{Artifact, Failure};
use rackboot_contract::edit::{Edit, Problem, Report};
use rackboot_contract::model::Digest;
use reqwest::StatusCode;
use reqwest::blocking::{Body, RequestBuilder};
use serde::de::DeserializeOwned;

pub struct Client(reqwest::blocking::Client);

fn url(path: &str) -> String {
    format!("http://rackboot/v1/{path}")
}

impl Client {
    pub fn new(socket: PathBuf) -> Result<Self> {
        let shown = socket.display();
        match UnixStream::connect(&socket).map_err(|error| (error.kind(), error)) {
            Ok(_) => {}
            Err((ErrorKind::PermissionDenied, _)) => {
                bail!("you may not open {shown}; use sudo, or join the group that owns it")
            }
            Err((ErrorKind::NotFound | ErrorKind::ConnectionRefused, _)) => {
                bail!(
                    "no daemon is listening at {shown}; start `rackboot serve`, or name its socket with --config or --socket"
                )
            }
            Err((_, error)) => return Err(error).context(format!("cannot connect to {shown}")),
        }
        // Loading the system's certificates would take longer than most commands do.
        Ok(Self(
            reqwest::blocking::Client::builder()
                .unix_socket(socket)
                .tls_certs_only([])
                .no_proxy()
                .timeout(None)
                .build()?,
        ))
    }

    fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<Result<T, (StatusCode, Failure)>> {
        let response =
            request.send().map_err(reqwest::Error::without_url).context("the daemon did not answer")?;
        let (status, body) = (response.status(), response.bytes().context("the daemon's answer broke off")?);
        let strange = || format!("cannot understand the daemon's answer ({status}); is it another version?");
        Ok(match status.is_success() {
            true => Ok(serde_json::from_slice(&body).with_context(strange)?),
            false => Err((status, serde_json::from_slice(&body).with_context(strange)?)),
        })
    }

    fn succeed<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
        Self::call(request)?.map_err(|(_, failure)| anyhow::Error::msg(failure.error))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        Self::succeed(self.0.get(url(path)).query(query))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: impl Into<Body>) -> Result<T> {
        Self::succeed(self.0.post(url(path)).body(body))
    }

    /// The report, or the problems for which the edit was refused.
    pub fn edit(&self, edit: &Edit, dry_run: bool) -> Result<Result<Report, Vec<Problem>>> {
        match Self::call(self.0.post(url("edits")).query(&[("dry_run", dry_run)]).json(edit))? {
            Err((_, failure)) if failure.problems.is_empty() => bail!(failure.error),
            answer => Ok(answer.map_err(|(_, failure)| failure.problems)),
        }
    }

    /// None unless the daemon has an intact copy.
    pub fn artifact(&self, digest: Digest) -> Result<Option<Artifact>> {
        Ok(Self::call(self.0.get(url(&format!("artifacts/{digest}"))))?.ok())
    }
}
