//! One answer of the plane.

use std::fmt;

use anyhow::Result;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::expect::expect;

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn expect_status(&self, what: &str, allowed: &[u16]) -> Result<()> {
        let expected: Vec<String> = allowed.iter().map(u16::to_string).collect();
        expect(what, allowed.contains(&self.status), expected.join(" or "), self)
    }

    pub fn expect_ok(&self, what: &str) -> Result<Value> {
        self.expect_status(what, &[200]).map(|()| self.json())
    }

    pub fn expect_refusal(&self, what: &str, status: u16, code: &str) -> Result<()> {
        expect(what, self.status == status && self.json()["code"] == code, format!("{status} `{code}`"), self)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match std::str::from_utf8(&self.body) {
            Ok("") => write!(f, "{}", self.status),
            Ok(text) => write!(f, "{} {}", self.status, text.trim()),
            Err(_) => write!(f, "{} with {} bytes", self.status, self.body.len()),
        }
    }
}
