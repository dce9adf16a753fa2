//! The join token.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

#[derive(Clone)]
pub struct Token {
    pub urls: Vec<String>,
    pub pin: [u8; 32],
    pub secret: String,
}

impl Token {
    /// Its errors never repeat the text, which is a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let encoded =
            text.trim().strip_prefix("rackboot1.").context("a join token starts with `rackboot1.`")?;
        let json = URL_SAFE_NO_PAD.decode(encoded).context("the join token is not unpadded base64url")?;
        let json: Value = serde_json::from_slice(&json).context("the join token holds no JSON")?;
        let mut pin = [0; 32];
        hex::decode_to_slice(json["pin"].as_str().unwrap_or_default(), &mut pin)
            .context("the join token's `pin` is not 64 hexadecimal digits")?;
        Ok(Self {
            urls: serde_json::from_value(json["urls"].clone()).context("the join token has no `urls`")?,
            pin,
            secret: json["secret"].as_str().context("the join token has no `secret`")?.into(),
        })
    }
}
