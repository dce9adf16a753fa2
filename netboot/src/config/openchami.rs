//! The `[openchami]` section.

use std::path::PathBuf;
use std::str::FromStr;

use rackboot_contract::model::{Invalid, Name};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpenchamiConfig {
    pub url: String,
    pub smd_url: Option<String>,
    pub boot_url: Option<String>,
    pub cloud_init_url: Option<String>,
    pub boot_service: BootService,
    pub cloud_init: bool,
    pub group: Option<String>,
    pub partition: Option<String>,
    pub xname_prefix: Option<String>,
    pub name_pattern: NamePattern,
    pub poll_seconds: u32,
    pub write_back: bool,
    pub ca_cert: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub oauth2: Option<Oauth2>,
    pub tokensmith: Option<Tokensmith>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BootService {
    Auto,
    Bss,
    #[serde(rename = "boot-service")]
    Configurations,
    None,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oauth2 {
    pub token_url: String,
    pub client_id: String,
    pub client_secret_file: PathBuf,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tokensmith {
    pub url: Option<String>,
    pub bootstrap_token_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

impl Default for OpenchamiConfig {
    fn default() -> Self {
        Self {
            url: String::new(),
            smd_url: None,
            boot_url: None,
            cloud_init_url: None,
            boot_service: BootService::Auto,
            cloud_init: true,
            group: None,
            partition: None,
            xname_prefix: None,
            name_pattern: NamePattern("nid{04d}".into()),
            poll_seconds: 30,
            write_back: false,
            ca_cert: None,
            token_file: None,
            oauth2: None,
            tokensmith: None,
        }
    }
}

/// Such as `nid{04d}` or `{id}`.
#[derive(Debug, Clone, PartialEq)]
pub struct NamePattern(String);

rackboot_contract::serde_as_text!(NamePattern);

impl NamePattern {
    /// None if it needs a NID and there is none, or gives no usable name.
    pub fn name(&self, xname: &str, nid: Option<u64>) -> Option<Name> {
        let mut parts = self.0.split('{');
        let mut name = String::from(parts.next()?);
        for part in parts {
            let (field, rest) = part.split_once('}')?;
            match field.strip_suffix('d').filter(|_| field != "id") {
                Some(width) => {
                    name += &format!(
                        "{:01$}",
                        nid?,
                        format!("0{width}").parse::<usize>().ok().filter(|&width| width < 64)?
                    )
                }
                None => name += (field == "id").then_some(xname)?,
            }
            name += rest;
        }
        name.parse().ok()
    }
}

impl FromStr for NamePattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let pattern = Self(text.into());
        match [1, 2].map(|nid| pattern.name(&format!("x{nid}c0s0b0n0"), Some(nid))) {
            [Some(first), Some(second)] if first != second => Ok(pattern),
            _ => Err(Invalid::new(
                text,
                "a name pattern",
                "write letters, digits and hyphens with {04d} or {id}, as in nid{04d}",
            )),
        }
    }
}

impl std::fmt::Display for NamePattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl OpenchamiConfig {
    /// The files that it names.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_tokensmith = self
            .tokensmith
            .iter_mut()
            .flat_map(|one| [&mut one.bootstrap_token_file, &mut one.client_cert, &mut one.client_key]);
        let optional = [&mut self.ca_cert, &mut self.token_file].into_iter().chain(of_tokensmith).flatten();
        optional.chain(self.oauth2.as_mut().map(|oauth2| &mut oauth2.client_secret_file))
    }

    pub fn has_credentials(&self) -> bool {
        self.token_file.is_some() || self.oauth2.is_some() || self.tokensmith.is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let urls = [
            ("url", Some(&self.url)),
            ("smd_url", self.smd_url.as_ref()),
            ("boot_url", self.boot_url.as_ref()),
            ("cloud_init_url", self.cloud_init_url.as_ref()),
            ("oauth2.token_url", self.oauth2.as_ref().map(|oauth2| &oauth2.token_url)),
            ("tokensmith.url", self.tokensmith.as_ref().and_then(|tokensmith| tokensmith.url.as_ref())),
        ];
        let is_plain = |text: &str| {
            let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.is_some_and(|url| {
                url.username().is_empty() && url.query().is_none() && url.fragment().is_none()
            })
        };
        if let Some((key, _)) = urls.iter().find(|(_, url)| url.is_some_and(|url| !is_plain(url))) {
            return Err(format!(
                "{key} needs an http or https URL without a user or a query, such as https://ochami.example:8443"
            ));
        }
        let count = |given: [bool; 3]| given.iter().filter(|&&is_given| is_given).count();
        let tokensmith = self
            .tokensmith
            .as_ref()
            .map(|one| [&one.bootstrap_token_file, &one.client_cert, &one.client_key].map(Option::is_some));
        let is_prefix = |prefix: &String| {
            prefix.starts_with(['x', 'X'])
                && prefix.ends_with(|last: char| last.is_ascii_digit())
                && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        Err(match () {
            () if count([&self.group, &self.partition, &self.xname_prefix].map(Option::is_some)) > 1 => {
                "set at most one of group, partition and xname_prefix"
            }
            () if !self.xname_prefix.iter().all(is_prefix) => {
                "xname_prefix needs whole parts of an xname, such as x1000c0"
            }
            () if count([self.token_file.is_some(), self.oauth2.is_some(), tokensmith.is_some()]) > 1 => {
                "set at most one of token_file, oauth2 and tokensmith"
            }
            () if !matches!(tokensmith, None | Some([true, false, false] | [false, true, true])) => {
                "tokensmith needs either bootstrap_token_file, or client_cert and client_key"
            }
            () if self.smd_url.as_ref().is_some_and(|url| url.contains("/hsm/v2")) => {
                "smd_url is what comes before /hsm/v2"
            }
            () if !(1..=86_400).contains(&self.poll_seconds) => "poll_seconds must be from 1 to 86400",
            () => return Ok(()),
        }
        .into())
    }
}
