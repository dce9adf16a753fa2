//! The two tokens that people copy. Each is one word that no shell acts on, and a clipped one is noticed.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Name};

const JOIN_PREFIX: &str = "rackboot1.";
const ADMIN_PREFIX: &str = "rackboot-admin1.";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinToken {
    pub urls: Vec<String>,
    /// The sum of the plane's public key.
    pub pin: Digest,
    pub secret: String,
    /// So that a controller can refuse another domain's token without spending it.
    #[serde(default)]
    pub domain: Option<Name>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdminToken {
    pub pin: Digest,
    pub secret: String,
}

/// It never repeats the text, which is a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    #[error("this is not a join token; make one on the plane with `rackboot domain token NAME`")]
    NotForJoining,
    #[error("this is not an admin token; make one on the plane with `rackboot token add NAME`")]
    NotForAdmins,
    #[error("the token is cut short or altered; copy the whole of it")]
    Damaged,
}

fn write(prefix: &str, token: &impl Serialize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{prefix}{}", URL_SAFE_NO_PAD.encode(serde_json::to_vec(token).map_err(|_| fmt::Error)?))
}

/// A mail or a terminal may have wrapped the line.
fn read<T: DeserializeOwned>(prefix: &str, text: &str, otherwise: BadToken) -> Result<T, BadToken> {
    let text: String = text.split_whitespace().collect();
    let json = URL_SAFE_NO_PAD.decode(text.strip_prefix(prefix).ok_or(otherwise)?);
    json.ok().and_then(|json| serde_json::from_slice(&json).ok()).ok_or(BadToken::Damaged)
}

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(JOIN_PREFIX, self, f)
    }
}

impl fmt::Display for AdminToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write(ADMIN_PREFIX, self, f)
    }
}

impl FromStr for JoinToken {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, BadToken> {
        let token: Self = read(JOIN_PREFIX, text, BadToken::NotForJoining)?;
        // Over plain HTTP the pin would go unchecked.
        let is_safe = !token.urls.is_empty() && token.urls.iter().all(|url| url.starts_with("https://"));
        if is_safe { Ok(token) } else { Err(BadToken::Damaged) }
    }
}

impl FromStr for AdminToken {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, BadToken> {
        read(ADMIN_PREFIX, text, BadToken::NotForAdmins)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(url: &str) -> JoinToken {
        JoinToken { urls: vec![url.into()], pin: Digest([7; 32]), secret: "s".into(), domain: None }
    }

    #[test]
    fn a_wrapped_token_reads_and_every_clipped_one_is_refused() {
        let text = token("https://plane.example").to_string();
        let wrapped = format!(" {}\r\n{}\n", &text[..70], &text[70..]);
        assert!(wrapped.parse() == Ok(token("https://plane.example")));
        assert!((0..text.len()).all(|length| text[..length].parse::<JoinToken>().is_err()));
    }

    #[test]
    fn one_kind_is_not_taken_for_the_other_and_plain_http_is_refused() {
        let admin = AdminToken { pin: Digest([7; 32]), secret: "s".into() }.to_string();
        assert_eq!(admin.parse::<JoinToken>().err(), Some(BadToken::NotForJoining));
        assert_eq!(token("https://a").to_string().parse::<AdminToken>().err(), Some(BadToken::NotForAdmins));
        assert_eq!(token("http://a").to_string().parse::<JoinToken>().err(), Some(BadToken::Damaged));
    }
}
