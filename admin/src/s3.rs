//! `s3://` URLs, with the endpoint and the keys that the environment gives.

use std::time::Duration;

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use url::Url;

/// A signature has to last only until its request starts, by a clock that may be somewhat off.
pub const SIGNATURE_LIFE: Duration = Duration::from_secs(3600);

pub struct Location {
    pub bucket: Bucket,
    /// Without them, requests are anonymous.
    pub credentials: Option<Credentials>,
    /// As it was typed, as other S3 tools take it: no escapes are read.
    pub key: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        let rest = text.strip_prefix("s3://").filter(|rest| !rest.is_empty() && !rest.starts_with('/'));
        let rest = rest.ok_or_else(|| format!("{text:?} is not of the form s3://BUCKET/KEY"))?;
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let variable = |name| std::env::var(name).ok().filter(|value: &String| !value.is_empty());
        let region = variable("AWS_REGION").unwrap_or("us-east-1".into());
        let (endpoint, style) = match variable("AWS_ENDPOINT_URL") {
            Some(endpoint) => (endpoint, UrlStyle::Path),
            // Amazon's certificate does not cover a name with dots.
            None if name.contains('.') => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::Path),
            None => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::VirtualHost),
        };
        let bucket =
            endpoint.parse().ok().and_then(|url| Bucket::new(url, style, name.to_owned(), region).ok());
        let bucket =
            bucket.ok_or("AWS_ENDPOINT_URL is not an http or https URL, or the bucket's name is wrong")?;
        Ok(Self { bucket, credentials: Credentials::from_env(), key: key.into() })
    }
}

/// The URL to GET for an http, https or s3 source. It may hold a signature, so keep it out of messages.
pub fn download_url(source: &str) -> Result<Url, String> {
    if source.starts_with("s3://") {
        let Location { bucket, credentials, key } = Location::parse(source)?;
        return Ok(bucket.get_object(credentials.as_ref(), &key).sign(SIGNATURE_LIFE));
    }
    let url = Url::parse(source).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "only paths and http, https or s3 URLs can be copied".into())
}

/// A password or a signed query must not end up in listings and exports.
pub fn without_secrets(source: &str) -> String {
    let Some(url) = Url::parse(source).ok().filter(|url| url.has_host() && url.scheme() != "s3") else {
        return source.into();
    };
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
}

/// What a refusal says: its status and, from an S3 server, the code that names the cause.
pub fn refusal(status: impl std::fmt::Display, body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.map(|(code, _)| format!(" ({:.60})", code.escape_debug().to_string()));
    format!("the server answered {status}{}", code.unwrap_or_default())
}
