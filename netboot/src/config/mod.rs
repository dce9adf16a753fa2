//! `rackboot.toml`: read as written, then checked. Start, reload and `rackboot check` share this path.

mod class;
mod network;
mod openchami;
mod option;
mod record;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Deserializer};

pub use class::Class;
pub use network::{NetworkConfig, Route, Span};
pub use openchami::{BootService, Oauth2, OpenchamiConfig, Tokensmith};
pub use option::FreeOption;
pub use record::RecordConfig;

use crate::dns::{DomainName, Zone};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub state_dir: PathBuf,
    pub files_dir: PathBuf,
    pub loader_dir: PathBuf,
    /// For loaders that no package of the host brings.
    pub extra_loader_dir: PathBuf,
    pub probe_dir: PathBuf,
    /// How long a probe waits to be claimed.
    pub probe_wait: Span,
    /// Where BMCs may be looked for, beside the served subnets.
    pub bmc_subnets: Vec<Ipv4Net>,
    pub socket: PathBuf,
    pub http_port: u16,
    pub metrics_listen: Option<SocketAddr>,
    /// The most that fetching boot files may take of the uplink, in megabits a second.
    pub download_mbit: Option<f64>,
    pub tftp_max_blksize: u16,
    /// The number of the block after 65535.
    pub tftp_rollover: u8,
    pub dns_domain: DomainName,
    /// None follows the host's `resolv.conf`.
    #[serde(deserialize_with = "forwarders")]
    pub dns_forwarders: Option<Vec<SocketAddr>>,
    /// Further subnets that may ask for our own names. Nothing is forwarded for them.
    pub dns_clients: Vec<IpNet>,
    #[serde(rename = "dns_record")]
    pub dns_records: Vec<RecordConfig>,
    #[serde(rename = "network")]
    pub networks: Vec<NetworkConfig>,
    #[serde(rename = "class")]
    pub classes: Vec<Class>,
    pub openchami: Option<OpenchamiConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            state_dir: "/var/lib/rackboot".into(),
            files_dir: "/srv/rackboot".into(),
            loader_dir: "/usr/lib/ipxe".into(),
            extra_loader_dir: "/usr/local/lib/rackboot/loaders".into(),
            probe_dir: "/usr/lib/rackboot/probe".into(),
            probe_wait: Span(600),
            bmc_subnets: Vec::new(),
            socket: "/run/rackboot/api.sock".into(),
            http_port: 80,
            metrics_listen: None,
            download_mbit: None,
            tftp_max_blksize: crate::tftp::MAX_BLOCK_SIZE,
            tftp_rollover: 0,
            dns_domain: "cluster.internal".parse().expect("the default domain is valid"),
            dns_forwarders: None,
            dns_clients: Vec::new(),
            dns_records: Vec::new(),
            networks: Vec::new(),
            classes: Vec::new(),
            openchami: None,
        }
    }
}

fn forwarders<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<SocketAddr>>, D::Error> {
    let parse = |text: &String| {
        let with_default_port = |_| text.parse().map(|address: IpAddr| SocketAddr::new(address, 53));
        let invalid =
            |_| serde::de::Error::custom(format!("{text:?} is not an IP address, with or without a port"));
        text.parse().or_else(with_default_port).map_err(invalid)
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(parse).collect::<Result<_, _>>().map(Some)
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{}", .0.to_string().trim_end())]
    Syntax(toml::de::Error),
    #[error("{0}")]
    Meaning(String),
}

impl Config {
    /// Reads the text. Command-line options may still change the result before [`Config::check`].
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(ConfigError::Syntax)
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        self.first_fault().map_err(ConfigError::Meaning)
    }

    fn first_fault(&self) -> Result<(), String> {
        if self.networks.is_empty() {
            return Err(
                "there is no network to serve: add a [[network]], or use `rackboot serve --interface NAME`"
                    .into(),
            );
        }
        if self.http_port == 0 {
            return Err("http_port cannot be 0".into());
        }
        if !(512..=crate::tftp::MAX_BLOCK_SIZE).contains(&self.tftp_max_blksize) {
            return Err(format!("tftp_max_blksize must be from 512 to {}", crate::tftp::MAX_BLOCK_SIZE));
        }
        if self.download_mbit.is_some_and(|mbit| !(0.01..=1e6).contains(&mbit)) {
            return Err("download_mbit must be from 0.01 to 1000000; leave it out for no limit".into());
        }
        if self.tftp_rollover > 1 {
            return Err("tftp_rollover must be 0 or 1".into());
        }
        for (position, network) in self.networks.iter().enumerate() {
            network.check(&self.dns_domain).map_err(|cause| format!("network {network}: {cause}"))?;
            if let Some(other) = self.networks[..position].iter().find(|other| other.overlaps(network)) {
                return Err(format!("network {network} overlaps network {other}"));
            }
            if let Some(other) = self
                .networks
                .iter()
                .find(|other| other.shares_link_with(network) && other.proxy != network.proxy)
            {
                return Err(format!(
                    "networks {network} and {other} share a link, so both or neither must have proxy"
                ));
            }
        }
        for (position, class) in self.classes.iter().enumerate() {
            if self.classes[..position].iter().any(|other| other.name == class.name) {
                return Err(format!("two classes are named {}", class.name));
            }
        }
        self.openchami
            .iter()
            .try_for_each(OpenchamiConfig::check)
            .map_err(|cause| format!("[openchami]: {cause}"))?;
        Zone::compile(&self.dns_domain, &self.dns_records).map(drop)
    }
}
