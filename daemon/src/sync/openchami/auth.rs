//! Getting an access token.

use std::time::{Duration, Instant};

use rackboot_admin::secret::digest_of;
use rackboot_contract::model::Digest;
use rackboot_netboot::config::{Oauth2, Tokensmith};
use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};

use super::api::{Api, join, read_file, unauthorized};
use super::not_stored;
use crate::serve::Shared;
use crate::store::Part;
use crate::sync::web::Trouble;

const DEFAULT_LIFE_SECONDS: u64 = 300;

#[derive(Default)]
pub(super) struct Session {
    /// With when to get the next, and the settings that it was got with.
    token: Option<(String, Instant, String)>,
    /// A refresh token that has yet to reach the disk.
    unsaved: Option<Chain>,
    /// tokensmith shuts out a client that keeps trying a bad bootstrap token.
    refused_bootstrap: Option<Digest>,
}

/// Each refresh spends a refresh token and brings the next.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Chain {
    /// The sum of the token that began it.
    bootstrap: Option<Digest>,
    refresh_token: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<u64>,
    refresh_token: Option<String>,
}

/// The inner error is a refusal, which asking again will not change.
async fn ask(api: &Api<'_>, url: &str, request: RequestBuilder) -> Result<Result<Grant, Trouble>, Trouble> {
    let answer = api.send(url, request).await?;
    if matches!(answer.status.as_u16(), 400 | 401 | 403) {
        let body: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let cause =
            body["error"].as_str().map_or_else(|| answer.status.to_string(), |code| format!("{code:.60}"));
        return Ok(Err(unauthorized(format!("{url} refuses the credentials: {cause}"))));
    }
    answer.json().map(Ok)
}

async fn by_client_secret(api: &Api<'_>, oauth2: &Oauth2) -> Result<Grant, Trouble> {
    // RFC 6749 §2.3.1 has both encoded before they go into the header.
    let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let request = api
        .http
        .post(&oauth2.token_url)
        .basic_auth(encoded(&oauth2.client_id), Some(encoded(&read_file(&oauth2.client_secret_file)?)));
    let form = [
        ("grant_type", "client_credentials"),
        ("scope", oauth2.scope.as_deref().unwrap_or("openid smd.read")),
    ];
    ask(api, &oauth2.token_url, request.form(&form)).await?
}

impl Session {
    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn forget_token(&mut self) {
        self.token = None;
    }

    pub async fn token(&mut self, shared: &Shared, api: &Api<'_>) -> Result<Option<String>, Trouble> {
        let config = api.config;
        let settings = format!("{:?}", (&config.url, &config.oauth2, &config.tokensmith));
        self.token.take_if(|(_, due, own)| Instant::now() >= *due || *own != settings);
        self.save(shared)?;
        let grant = match (&self.token, &config.oauth2, &config.tokensmith) {
            (Some((token, ..)), ..) => return Ok(Some(token.clone())),
            (_, Some(oauth2), _) => by_client_secret(api, oauth2).await?,
            (_, _, Some(tokensmith)) => self.by_tokensmith(shared, api, tokensmith).await?,
            _ => {
                let token = config.token_file.as_deref().map(read_file).transpose()?;
                let is_one_word = token.iter().all(|token| {
                    // RFC 6750 §2.1.
                    token
                        .trim_end_matches('=')
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/".contains(&byte))
                });
                return if is_one_word {
                    Ok(token)
                } else {
                    Err(unauthorized("token_file must hold the token alone".into()))
                };
            }
        };
        let life = Duration::from_secs(grant.expires_in.unwrap_or(DEFAULT_LIFE_SECONDS).min(86_400));
        self.token = Some((grant.access_token.clone(), Instant::now() + life * 3 / 4, settings));
        Ok(Some(grant.access_token))
    }

    fn save(&mut self, shared: &Shared) -> Result<(), Trouble> {
        if let Some(chain) = &self.unsaved {
            shared.editing().store_parts(&[Part::Session.set(chain)]).map_err(not_stored)?;
        }
        self.unsaved = None;
        Ok(())
    }

    async fn by_tokensmith(
        &mut self,
        shared: &Shared,
        api: &Api<'_>,
        tokensmith: &Tokensmith,
    ) -> Result<Grant, Trouble> {
        let base = tokensmith.url.clone().unwrap_or_else(|| join(&api.config.url, "tokensmith"));
        let Some(path) = &tokensmith.bootstrap_token_file else {
            let url = join(&base, "service-identity/session");
            return ask(api, &url, api.http.post(&url)).await?;
        };
        let (url, stored) = (join(&base, "oauth/token"), shared.editing().read_part(Part::Session));
        let mut chain: Chain = stored.map_err(not_stored)?.unwrap_or_default();
        let refreshed = match chain.refresh_token.take() {
            Some(token) => {
                let form = [("grant_type", "refresh_token"), ("refresh_token", &token)];
                let granted = ask(api, &url, api.http.post(&url).form(&form)).await?.ok();
                // Whether it is refused or replaced, this one must never be sent again.
                self.unsaved = Some(chain.clone());
                granted
            }
            None => None,
        };
        let grant = match refreshed {
            Some(grant) => grant,
            None => {
                self.save(shared)?;
                let bootstrap = read_file(path)?;
                let (sum, advice) =
                    (Some(digest_of(&bootstrap)), format!("put a new bootstrap token in {}", path.display()));
                if [chain.bootstrap, self.refused_bootstrap].contains(&sum) {
                    return Err(unauthorized(format!(
                        "tokensmith's session has expired or was refused; {advice}"
                    )));
                }
                let form = [
                    ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                    ("subject_token", &bootstrap),
                    ("subject_token_type", "urn:openchami:params:oauth:token-type:bootstrap-token"),
                ];
                chain.bootstrap = sum;
                ask(api, &url, api.http.post(&url).form(&form)).await?.map_err(|refusal| {
                    self.refused_bootstrap = sum;
                    unauthorized(format!("{}; {advice}", refusal.message))
                })?
            }
        };
        self.unsaved = Some(Chain { refresh_token: grant.refresh_token.clone(), ..chain });
        self.save(shared).map(|()| grant)
    }
}
