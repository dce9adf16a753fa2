//! Calls of OpenCHAMI's services, for the length of one poll.

use std::path::Path;

use rackboot_admin::tls::{self, Trust};
use rackboot_netboot::config::OpenchamiConfig;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Method, RequestBuilder, StatusCode, redirect};
use serde::de::DeserializeOwned;

use super::auth::Session;
use crate::serve::Shared;
use crate::sync::web::{PATIENCE, Peer, Reason, Trouble, client_builder};

pub(super) struct Api<'a> {
    pub config: &'a OpenchamiConfig,
    pub http: Client,
    token: Option<String>,
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    peer: Peer,
}

pub(super) fn unauthorized(message: String) -> Trouble {
    Trouble { reason: Reason::Unauthorized, message }
}

/// As it is now, so that it can be renewed without a word to the daemon.
pub(super) fn read_file(path: &Path) -> Result<String, Trouble> {
    let text = crate::text::read(path).map_err(|error| unauthorized(format!("{error:#}")))?;
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or_else(|| unauthorized(format!("{} is empty", path.display())))
}

pub(super) fn site_authorities(config: &OpenchamiConfig) -> Result<Option<Vec<Certificate>>, Trouble> {
    let read = |path: &Path| {
        let bundle = Certificate::from_pem_bundle(read_file(path)?.as_bytes())
            .ok()
            .filter(|bundle| !bundle.is_empty());
        bundle.ok_or_else(|| unauthorized(format!("{} has no PEM certificate", path.display())))
    };
    config.ca_cert.as_deref().map(read).transpose()
}

pub(super) fn build(builder: ClientBuilder) -> Result<Client, Trouble> {
    let unusable =
        |error| unauthorized(format!("cannot use the certificates: {}", crate::sync::web::cause_of(error)));
    builder.build().map_err(unusable)
}

/// `base` and `path`, however many slashes the former ends with.
pub(super) fn join(base: &str, path: &str) -> String {
    format!("{}/{path}", base.trim_end_matches('/'))
}

impl<'a> Api<'a> {
    pub async fn connect(
        shared: &Shared,
        config: &'a OpenchamiConfig,
        session: &mut Session,
    ) -> Result<Self, Trouble> {
        let own_files =
            config.tokensmith.as_ref().and_then(|one| one.client_cert.as_ref().zip(one.client_key.as_ref()));
        let identity = own_files.map(|(certificate, key)| {
            Identity::from_pem(format!("{}\n{}\n", read_file(certificate)?, read_file(key)?).as_bytes())
                .map_err(|_| {
                    unauthorized(format!(
                        "{} and {} are no PEM certificate and key",
                        certificate.display(),
                        key.display()
                    ))
                })
        });
        // A token must not follow a redirect.
        let builder = client_builder().redirect(redirect::Policy::none());
        let builder = match (site_authorities(config)?, identity.transpose()?) {
            (None, None) => builder.tls_backend_preconfigured(tls::client_config(Trust::Roots)),
            (authorities, identity) => identity.into_iter().fold(
                authorities.into_iter().fold(builder, ClientBuilder::tls_certs_only),
                ClientBuilder::identity,
            ),
        };
        let anonymous = Self { config, http: build(builder)?, token: None };
        Ok(Self { token: session.token(shared, &anonymous).await?, ..anonymous })
    }

    pub fn smd(&self, path: &str) -> String {
        join(self.config.smd_url.as_ref().unwrap_or(&self.config.url), &format!("hsm/v2/{path}"))
    }

    pub fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.token.iter().fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    /// Whatever the status. A large list can take SMD a while.
    pub async fn send(&self, url: &str, request: RequestBuilder) -> Result<Answer, Trouble> {
        let peer = Peer(url.into());
        let response = peer.start(request, PATIENCE).await?;
        Ok(Answer { status: response.status(), body: peer.body_of(response).await?, peer })
    }

    pub async fn get(&self, url: &str) -> Result<Answer, Trouble> {
        self.send(url, self.request(Method::GET, url)).await
    }
}

impl Answer {
    pub fn is_refused(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    pub fn check(&self) -> Result<(), Trouble> {
        let (url, status) = (&self.peer.0, self.status);
        match status.is_success() {
            true => Ok(()),
            false if self.is_refused() => Err(unauthorized(format!(
                "{url} answers {status}: the credentials are missing, expired or refused"
            ))),
            false => Err(Trouble { reason: Reason::Failing, message: format!("{url} answers {status}") }),
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Trouble> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| self.peer.garbled(error))
    }

    pub fn text(self) -> Result<String, Trouble> {
        self.check()?;
        String::from_utf8(self.body).map_err(|_| self.peer.garbled("it is not UTF-8 text"))
    }
}
