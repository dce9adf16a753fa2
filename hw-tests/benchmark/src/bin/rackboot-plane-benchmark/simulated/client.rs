//! The sync operations, for one controller. An error is that of a plane that is away; all else panics.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::{RequestBuilder, Response, Result, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::pin::{sha256_text, tls_config};

const WATCH_SECONDS: u64 = 50;
/// Of an answer to a watch, or between two pieces of any other.
const PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS + 15);
const SPARE_CONNECTION_LIFE: Duration = Duration::from_secs(20);

pub fn random_text() -> String {
    format!("{:032x}", fastrand::u128(..))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// What a join token says, and the credential that goes with it.
pub struct Membership {
    base_url: String,
    pin: String,
    secret: String,
    credential: String,
}

impl Membership {
    pub fn new(join_token: &str) -> Self {
        let json = join_token.strip_prefix("rackboot1.").and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
        let token: Value = json.and_then(|json| serde_json::from_slice(&json).ok()).expect("a join token");
        Self {
            base_url: format!("{}/sync/v1", text(&token["urls"][0])),
            pin: text(&token["pin"]).into(),
            secret: text(&token["secret"]).into(),
            credential: random_text() + &random_text(),
        }
    }

    pub fn client(&self) -> Client<'_> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls_config(&self.pin))
            .no_proxy()
            .tcp_keepalive(None)
            .pool_idle_timeout(SPARE_CONNECTION_LIFE)
            .read_timeout(PATIENCE);
        Client { http: http.build().expect("an HTTP client"), membership: self }
    }
}

/// It has connections of its own. A request takes one that is free, or else opens another.
pub struct Client<'a> {
    http: reqwest::Client,
    membership: &'a Membership,
}

impl Client<'_> {
    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}/{path}", self.membership.base_url)).bearer_auth(&self.membership.credential)
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http.post(format!("{}/{path}", self.membership.base_url)).json(body)
    }

    pub async fn join(&self, hostname: &str) -> Result<Value> {
        let sum = sha256_text(self.membership.credential.as_bytes());
        let join =
            json!({ "secret": self.membership.secret, "credential_sha256": sum, "hostname": hostname });
        json_of(send(self.post("join", &join)).await?).await
    }

    /// The notice, unless the wait ran out.
    pub async fn watch(&self, tag: Option<&str>) -> Result<Option<Value>> {
        let response =
            send(self.get("watch").query(&[("tag", tag)]).query(&[("wait", WATCH_SECONDS)])).await?;
        if response.status() == StatusCode::NO_CONTENT { Ok(None) } else { json_of(response).await.map(Some) }
    }

    pub async fn intent(&self, held: Option<&str>) -> Result<Value> {
        json_of(send(self.get("intent").query(&[("held", held)])).await?).await
    }

    pub async fn report(&self, report: &Value) -> Result<Value> {
        json_of(send(self.post("report", report).bearer_auth(&self.membership.credential)).await?).await
    }

    /// Checks a file against its sum, and keeps nothing.
    pub async fn download(&self, sha256: &str) -> Result<()> {
        let mut response = send(self.get(&format!("artifacts/{sha256}"))).await?;
        let mut sum = Sha256::new();
        while let Some(piece) = response.chunk().await? {
            sum.update(piece);
        }
        assert_eq!(hex::encode(sum.finalize()), sha256, "a file has the wrong content");
        Ok(())
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() || status == StatusCode::SERVICE_UNAVAILABLE {
        return response.error_for_status();
    }
    panic!("{} was answered with {status}: {}", response.url().clone(), response.text().await?);
}

async fn json_of(response: Response) -> Result<Value> {
    Ok(serde_json::from_slice(&response.bytes().await?).expect("the plane answers with JSON"))
}
