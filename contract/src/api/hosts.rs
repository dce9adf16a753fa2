//! Running machines that are taken in over SSH.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Invalid, Ipv4, Key, Name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum System {
    Linux,
    Windows,
}

/// Where and as whom to log in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub address: String,
    pub port: u16,
}

const SSH_PORT: u16 = 22;

crate::serde_as_text!(Login);
crate::schema_as_text!(Login, "USER@ADDRESS, with :PORT unless that is 22");

impl FromStr for Login {
    type Err = Invalid;

    /// Neither part can pass for an option of ssh.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |cause| Invalid::new(text, "a login", cause);
        let (user, place) = text.trim().rsplit_once('@').ok_or(invalid("write USER@ADDRESS"))?;
        let (address, port) = place
            .split_once(':')
            .map_or((place, Some(SSH_PORT)), |(address, port)| (address, port.parse().ok()));
        let is_plain = |part: &str, more: &str| {
            part.len() <= 253
                && part.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
                && part.chars().all(|letter| letter.is_alphanumeric() || more.contains(letter))
        };
        match port.filter(|&port| port > 0) {
            _ if !is_plain(user, "._-@\\") => Err(invalid("a user's name has letters, digits and ._-@\\")),
            Some(port) if is_plain(address, ".-") => {
                Ok(Self { user: user.into(), address: address.to_lowercase(), port })
            }
            _ => Err(invalid("after the @ comes an IPv4 address or a DNS name, and then perhaps :PORT")),
        }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.user, self.address)?;
        if self.port == SSH_PORT { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Adoption {
    pub login: Login,
    /// The default is its own host name.
    #[serde(default)]
    pub name: Option<Name>,
    /// The address to reserve. The default is the one that it was reached at.
    #[serde(default)]
    #[schema(value_type = Option<Ipv4>)]
    pub ip: Option<Ipv4Addr>,
    /// By default it is found out.
    #[serde(default)]
    pub system: Option<System>,
    #[serde(default)]
    pub labels: BTreeMap<Key, String>,
}

/// Hosts are named by their nodes' names, their addresses or their logins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum HostCommand {
    /// The outcome's message is the public key with which the controller logs in.
    Key,
    Adopt(Vec<Adoption>),
    /// Read their facts again. With `new_key`, the key that each shows is pinned in place of the old.
    Refresh {
        hosts: Vec<String>,
        new_key: bool,
    },
    /// Bring each host to the version of the scripts. With `force`, the old `deconfigure` may fail.
    Upgrade {
        force: bool,
    },
    /// With `force`, one that cannot be undone is forgotten all the same.
    Release {
        hosts: Vec<String>,
        force: bool,
    },
}

impl HostCommand {
    pub fn describe(&self) -> String {
        let listed = |verb, hosts: Vec<String>| format!("{verb} {:.400}", hosts.join(", "));
        match self {
            Self::Key => "show its SSH key".into(),
            Self::Adopt(hosts) => listed("adopt", hosts.iter().map(|one| one.login.to_string()).collect()),
            Self::Refresh { hosts, .. } => listed("refresh", hosts.clone()),
            Self::Upgrade { .. } => "upgrade its hosts".into(),
            Self::Release { hosts, .. } => listed("release", hosts.clone()),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostOrder {
    pub command: HostCommand,
    /// Only on the plane: whose primary does it. Hosts that are adopted already need none.
    #[serde(default)]
    pub domain: Option<Name>,
    /// Only on the plane: how long controllers have to claim it. The default is 30.
    #[schema(minimum = 1, maximum = 3600)]
    pub wait_seconds: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    Ready,
    /// Something is being done to it, or was until the controller stopped.
    Working,
    Unreachable,
    KeyChanged,
    #[serde(other)]
    Failed,
}

crate::text_as_in_serde!(System, HostState);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostView {
    pub login: Login,
    /// Its node's, once it has been reached.
    pub name: Option<Name>,
    pub system: Option<System>,
    pub state: HostState,
    pub message: String,
    /// Of the scripts that have configured it.
    pub version: Option<String>,
    /// The host key that is pinned, as its type and its base64.
    pub key: Option<String>,
    /// Only on the plane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Name>,
}

impl HostView {
    pub fn is_called(&self, text: &str) -> bool {
        let is_at =
            |login: Login| (login.address, login.port) == (self.login.address.clone(), self.login.port);
        [self.name.as_deref(), Some(&self.login.address)]
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(text))
            || text.parse().is_ok_and(is_at)
    }
}
