//! A BMC's answer, and what it says about trying again.

use std::time::Duration;

use reqwest::header::{DATE, ETAG, HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::{Failure, items, unanswered};

const MAX_LEN: usize = 4 << 20;

pub struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Reply {
    pub(in crate::bmc) async fn read(mut response: Response) -> Result<Self, Failure> {
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(unanswered)? {
            body.extend_from_slice(&piece);
            if body.len() > MAX_LEN {
                return Err(Failure::new(format!("its BMC sent an answer of over {} MiB", MAX_LEN >> 20)));
            }
        }
        let body = serde_json::from_str(&String::from_utf8_lossy(&body)).unwrap_or_default();
        Ok(Self { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
    }

    pub fn header(&self, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub fn tag(&self) -> Option<&str> {
        self.header(ETAG).or(self.body["@odata.etag"].as_str()).filter(|tag| !tag.is_empty())
    }

    fn says(&self, id: &str) -> bool {
        let error = &self.body["error"];
        let ids = items(&error["@Message.ExtendedInfo"])
            .iter()
            .map(|info| &info["MessageId"])
            .chain([&error["code"]]);
        ids.filter_map(Value::as_str).any(|own| own.ends_with(id))
    }

    /// Such as `400 Bad Request: the server is in POST`.
    pub fn complaint(&self) -> String {
        let (error, status) = (&self.body["error"], self.status);
        let info = &error["@Message.ExtendedInfo"][0];
        let message =
            [&info["Message"], &info["MessageId"], &error["message"]].into_iter().find_map(Value::as_str);
        message.map_or(status.to_string(), |message| format!("{status}: {message:.200}"))
    }

    /// How long to wait, if the BMC did nothing and may do better then. `attempt` counts from zero.
    pub fn pause(&self, attempt: u32) -> Option<Duration> {
        let is_busy = matches!(self.status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS);
        // A date counts from the BMC's own clock, which is often wrong.
        let until = |date: &str| {
            let now =
                self.header(DATE).map_or(Ok(std::time::SystemTime::now()), httpdate::parse_http_date).ok()?;
            Some(httpdate::parse_http_date(date).ok()?.duration_since(now).unwrap_or_default())
        };
        let stated = self
            .header(RETRY_AFTER)
            .and_then(|text| text.parse().map(Duration::from_secs).ok().or_else(|| until(text)));
        // An iDRAC that is not ready states its wait only in prose, and an iLO refuses for a moment after a change of power.
        let usual = Duration::from_secs(if self.says("SYS518") { 30 } else { 1 << attempt });
        (is_busy || self.says("InvalidOperationForSystemState")).then(|| stated.unwrap_or(usual))
    }
}
