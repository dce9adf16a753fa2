//! tokensmith and an OAuth2 token endpoint, and the check that services make of their tokens.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Request, Response};

pub const CLIENT_ID: &str = "edge";
pub const CLIENT_SECRET: &str = "client-5ec2e7";
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const BOOTSTRAP: &str = "urn:openchami:params:oauth:token-type:bootstrap-token";

#[derive(Debug, Default)]
pub struct Tokens {
    /// Services check tokens only if they are given keys.
    pub are_required: bool,
    access: BTreeSet<String>,
    bootstrap: BTreeSet<String>,
    /// Each chain's refresh tokens. Only the last is good, and the use of another ends the chain.
    chains: Vec<Vec<String>>,
}

impl Tokens {
    pub fn issue_access(&mut self) -> String {
        issue("access", &mut self.access)
    }

    pub fn issue_bootstrap(&mut self) -> String {
        issue("bootstrap", &mut self.bootstrap)
    }

    pub fn expire_access(&mut self) {
        self.access.clear();
    }

    pub fn expire_all(&mut self) {
        self.access.clear();
        self.chains.clear();
    }

    pub(super) fn admits(&self, request: &Request) -> bool {
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        !self.are_required || token.is_some_and(|token| self.access.contains(token))
    }

    pub(super) fn answer(&mut self, request: &Request) -> Response {
        let chain =
            match (request.method.as_str(), request.path.as_str(), request.field("grant_type").as_str()) {
                ("POST", "/oauth2/token", "client_credentials") => return self.answer_client(request),
                ("POST", "/tokensmith/service-identity/session", _) if request.has_certificate => {
                    Some(Vec::new())
                }
                ("POST", "/tokensmith/service-identity/session", _) => return refusal(401, "invalid_client"),
                ("POST", "/tokensmith/oauth/token", EXCHANGE)
                    if request.field("subject_token_type") == BOOTSTRAP =>
                {
                    self.bootstrap.remove(&request.field("subject_token")).then(Vec::new)
                }
                ("POST", "/tokensmith/oauth/token", "refresh_token") => {
                    let token = request.field("refresh_token");
                    let position = self.chains.iter().position(|chain| chain.contains(&token));
                    position
                        .map(|position| self.chains.remove(position))
                        .filter(|chain| chain.last() == Some(&token))
                }
                _ => return refusal(400, "invalid_request"),
            };
        let Some(mut chain) = chain else { return refusal(400, "invalid_grant") };
        let refresh = issue("refresh", &mut chain);
        self.chains.push(chain);
        let grant = json!({
            "access_token": self.issue_access(), "token_type": "Bearer", "expires_in": 3600,
            "refresh_token": refresh, "refresh_expires_in": 86_400, "scope": "read",
        });
        Response::json(200, grant)
    }

    fn answer_client(&mut self, request: &Request) -> Response {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
        if request.header("authorization") != Some(&basic) {
            return refusal(401, "invalid_client");
        }
        Response::json(
            200,
            json!({"access_token": self.issue_access(), "token_type": "bearer", "expires_in": 3599}),
        )
    }
}

fn issue(kind: &str, good: &mut impl Extend<String>) -> String {
    let token = format!("{kind}-5ec2e7-{:016x}", fastrand::u64(..));
    good.extend([token.clone()]);
    token
}

fn refusal(status: u16, error: &str) -> Response {
    Response::json(status, json!({"error": error, "error_description": "the grant is refused"}))
}
