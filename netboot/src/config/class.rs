//! A `[[class]]` table: clients that are known by what they say, such as switches, and what they are told.

use std::time::Duration;

use rackboot_contract::model::Name;
use serde::Deserialize;

use super::FreeOption;
use crate::dhcp::v4::code;

const MAX_DELAY_MS: u64 = 10_000;
/// With the server's address and a name put in, it still fits one option.
const MAX_URL_LEN: usize = 255;
/// A reply of 1500 bytes has this much left beside a URL and the options that are usual.
const MAX_OPTIONS_LEN: usize = 700;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WrittenClass")]
pub struct Class {
    pub name: Name,
    /// A client must have all that are set. Values match by their start, in any case.
    pub(crate) vendor_class: Option<String>,
    pub(crate) user_class: Option<String>,
    pub(crate) sends: Vec<FreeOption>,
    pub(crate) asks_for: Option<u8>,
    /// With the DHCPv4 option that carries it.
    pub(crate) url: Option<(u8, String)>,
    pub(crate) options: Vec<FreeOption>,
    pub(crate) delay: Duration,
    /// Its clients are nodes' firmware, and so get a loader.
    pub(crate) boots: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Onie,
    Sonic,
    Arista,
    DellOs10,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenClass {
    name: Name,
    kind: Option<Kind>,
    vendor_class: Option<String>,
    user_class: Option<String>,
    #[serde(default)]
    sends: Vec<FreeOption>,
    asks_for: Option<u8>,
    url: Option<String>,
    url_option: Option<u8>,
    #[serde(default)]
    options: Vec<FreeOption>,
    #[serde(default)]
    delay_ms: u64,
    #[serde(default)]
    boots: bool,
}

impl TryFrom<WrittenClass> for Class {
    type Error = String;

    fn try_from(written: WrittenClass) -> Result<Self, String> {
        let (vendor_class, user_class, asks_for, url_option) = match written.kind {
            Some(Kind::Onie) => (Some("onie_vendor"), None, None, 114),
            Some(Kind::Sonic) => (None, Some("SONiC-ZTP"), None, code::BOOT_FILE),
            Some(Kind::Arista) => (Some("Arista"), None, None, code::BOOT_FILE),
            Some(Kind::DellOs10) => (None, None, Some(240), 240),
            None => (None, None, None, code::BOOT_FILE),
        };
        let class = Self {
            name: written.name,
            vendor_class: written.vendor_class.or(vendor_class.map(Into::into)),
            user_class: written.user_class.or(user_class.map(Into::into)),
            sends: written.sends,
            asks_for: written.asks_for.or(asks_for),
            url: written.url.map(|url| (written.url_option.unwrap_or(url_option), url)),
            options: written.options,
            delay: Duration::from_millis(written.delay_ms),
            boots: written.boots,
        };
        class.check().map_err(|cause| format!("class {}: {cause}", class.name))?;
        Ok(class)
    }
}

impl Class {
    fn check(&self) -> Result<(), String> {
        let texts = [&self.vendor_class, &self.user_class];
        if texts.iter().all(|text| text.is_none()) && self.sends.is_empty() && self.asks_for.is_none() {
            return Err("it needs a kind, vendor_class, user_class, sends or asks_for".into());
        }
        if let Some(text) = texts.into_iter().flatten().find(|text| text.is_empty() || text.contains('*')) {
            return Err(format!("{text:?} cannot be matched; write how the class starts, without a *"));
        }
        if self.delay > Duration::from_millis(MAX_DELAY_MS) {
            return Err(format!("delay_ms can be at most {MAX_DELAY_MS}"));
        }
        if self.options.iter().map(|option| option.value.len() + 2).sum::<usize>() > MAX_OPTIONS_LEN {
            return Err(format!("its options take more than {MAX_OPTIONS_LEN} bytes"));
        }
        // A node's boot file and vendor class are ours to set.
        let is_free = |number: u8| !self.boots && matches!(number, code::BOOT_FILE | code::VENDOR_CLASS);
        let is_managed = |number: u16| code::MANAGED.contains(&(number as u8)) && !is_free(number as u8);
        self.sends.iter().try_for_each(|option| option.check(true, |_| false))?;
        self.options.iter().try_for_each(|option| option.check(true, is_managed))?;
        let mut codes: Vec<u16> = self.options.iter().map(|option| option.code).collect();
        if let Some((number, url)) = &self.url {
            check_url(url).map_err(|cause| format!("url {cause}"))?;
            if is_managed((*number).into()) {
                return Err(format!("its url cannot go in option {number}"));
            }
            codes.push((*number).into());
        }
        codes.sort_unstable();
        let twice = codes.array_windows().find(|[a, b]| a == b);
        twice.map_or(Ok(()), |[code, _]| Err(format!("option {code} is set twice")))
    }
}

fn check_url(url: &str) -> Result<(), String> {
    match url {
        _ if !url.contains("://") && !url.starts_with("/files/") => {
            Err("must be a whole URL, or /files/NAME for a file in files_dir".into())
        }
        _ if url.len() > MAX_URL_LEN || !url.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(format!("must be at most {MAX_URL_LEN} ASCII characters, without spaces"))
        }
        _ if url.replace("{name}", "").replace("{mac}", "").contains(['{', '}']) => {
            Err("can have only {name} and {mac} put in".into())
        }
        _ => Ok(()),
    }
}
