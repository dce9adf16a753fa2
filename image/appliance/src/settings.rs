//! The one file that an operator writes: the daemon's configuration, and an `[appliance]` table for the machine.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;
use rackboot_contract::addressing::is_host;
use rackboot_contract::model::Mac;
use rackboot_contract::sync::JoinToken;
use rackboot_netboot::config::Config;
use rackboot_netboot::dns::DomainName;
use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

const TABLE: &str = "appliance";
pub const SSH_PORT: u16 = 22;
/// The kernel's limits.
const MAX_INTERFACE_NAME_LEN: usize = 15;
const MAX_HOSTNAME_LEN: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Appliance {
    pub hostname: Option<DomainName>,
    #[serde(default)]
    pub ssh_keys: Vec<String>,
    /// Blank once it is used.
    #[serde(default)]
    pub join_token: String,
    #[serde(default)]
    pub dns_servers: Vec<IpAddr>,
    #[serde(default)]
    pub time_servers: Vec<String>,
    #[serde(default, rename = "interface")]
    pub interfaces: Vec<Interface>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    pub name: InterfaceName,
    /// The port that gets the name.
    pub mac: Option<Mac>,
    pub parent: Option<InterfaceName>,
    pub vlan: Option<u16>,
    #[serde(default)]
    pub addresses: Vec<Address>,
    #[serde(default)]
    pub dhcp: bool,
    pub gateway: Option<IpAddr>,
    pub mtu: Option<u16>,
}

#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct InterfaceName(pub String);

impl TryFrom<String> for InterfaceName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        match is_plain && text.len() <= MAX_INTERFACE_NAME_LEN && text != "lo" {
            true => Ok(Self(text)),
            false => Err(format!(
                "{text:?} cannot name an interface: use a letter, and up to 14 more letters, digits or ._-"
            )),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub IpNet);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().parse().ok().filter(|net: &IpNet| is_host(net.trunc(), net.addr()));
        address.map(Self).ok_or_else(|| {
            format!("{text:?} is not a host's address with a prefix length, such as \"192.0.2.1/24\"")
        })
    }
}

pub struct Settings {
    pub appliance: Appliance,
    /// None if the file says nothing for the daemon.
    pub daemon: Option<(Config, toml::Table)>,
}

/// It does not show the line, which may hold the join token.
fn located(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let Some(span) = error.span() else { return anyhow!("{}", error.message()) };
    let number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
    let hint = match text.lines().nth(number).unwrap_or_default() {
        line if line.contains(['“', '”', '‘', '’']) => "; use straight quotes, not curly ones",
        line if line.contains('\u{a0}') => "; it has a no-break space, so type the line again",
        line if line.starts_with("```") => "; remove the lines of backticks",
        line if line.starts_with("{\\rtf") => "; save the file as plain text, not rich text",
        line if line.contains("rackboot1.") => {
            return anyhow!("line {}: write join_token = \"TOKEN\" in [appliance]", number + 1);
        }
        _ => "",
    };
    anyhow!("line {}: {}{hint}", number + 1, error.message().trim_end())
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            appliance: Option<Appliance>,
        }
        let locate = |error| located(&error, text);
        let mut document = DeTable::parse(text).map_err(locate)?;
        let File { appliance } = File::deserialize(Deserializer::from(document.clone())).map_err(locate)?;
        let appliance =
            appliance.context("there is no [appliance] table; start from rackboot.example.toml")?;
        document.get_mut().remove(TABLE);
        let config = Config::deserialize(Deserializer::from(document.clone())).map_err(locate)?;
        let table = toml::Table::deserialize(Deserializer::from(document)).map_err(locate)?;
        appliance.check()?;
        if !table.is_empty() {
            config.check()?;
            appliance.check_fit(&config)?;
        }
        Ok(Self { appliance, daemon: (!table.is_empty()).then_some((config, table)) })
    }
}

impl Appliance {
    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.name.0 == name)
    }

    pub fn token(&self) -> Option<&str> {
        Some(self.join_token.trim()).filter(|token| !token.is_empty())
    }

    fn check(&self) -> Result<()> {
        let is_usable = |name: String| name.len() <= MAX_HOSTNAME_LEN && !name.contains('_');
        ensure!(
            self.hostname.as_ref().is_none_or(|name| is_usable(name.to_string())),
            "hostname can have up to {MAX_HOSTNAME_LEN} characters, and no _"
        );
        self.token().map(str::parse::<JoinToken>).transpose().context("join_token")?;
        for server in self.time_servers.iter().filter(|server| server.parse::<IpAddr>().is_err()) {
            server.parse::<DomainName>().context("time_servers")?;
        }
        for (key, number) in self.ssh_keys.iter().zip(1..) {
            ensure!(
                !key.contains("PRIVATE KEY"),
                "SSH key {number} is a private key; give the line of its .pub file"
            );
            ensure!(!key.trim().contains(char::is_control), "SSH key {number} must be one line");
            let has_type = ["ssh-", "ecdsa-", "sk-"].iter().any(|kind| key.trim().starts_with(kind));
            ensure!(has_type, "SSH key {number} must start with its type, such as ssh-ed25519");
        }
        ensure!(!self.interfaces.is_empty(), "add an [[appliance.interface]], or the machine has no address");
        for (position, interface) in self.interfaces.iter().enumerate() {
            let checked = interface
                .check()
                .and_then(|()| self.check_beside_others(interface, &self.interfaces[..position]));
            checked.with_context(|| format!("interface {}", interface.name.0))?;
        }
        Ok(())
    }

    fn check_beside_others(&self, interface: &Interface, earlier: &[Interface]) -> Result<()> {
        for other in earlier {
            let name = &other.name.0;
            ensure!(other.name != interface.name, "it is listed twice");
            ensure!(other.mac.is_none() || other.mac != interface.mac, "{name} has the same mac");
            ensure!(
                other.vlan.is_none() || (other.vlan, &other.parent) != (interface.vlan, &interface.parent),
                "{name} is the same VLAN"
            );
            let is_shared =
                |own: &Address| other.addresses.iter().any(|theirs| theirs.0.addr() == own.0.addr());
            ensure!(!interface.addresses.iter().any(is_shared), "{name} has the same address");
        }
        let parent = interface.parent.as_ref().and_then(|parent| self.interface(&parent.0));
        ensure!(parent.is_none_or(|parent| parent.vlan.is_none()), "its parent must be a port, not a VLAN");
        let parent_mtu = parent.and_then(|parent| parent.mtu).unwrap_or(1500);
        ensure!(
            interface.vlan.is_none() || interface.mtu.is_none_or(|mtu| mtu <= parent_mtu),
            "its parent needs at least the same mtu"
        );
        Ok(())
    }

    fn check_fit(&self, config: &Config) -> Result<()> {
        let default = Config::default();
        ensure!(
            (&config.state_dir, &config.socket) == (&default.state_dir, &default.socket),
            "leave out state_dir and socket, which are fixed on an appliance"
        );
        let ports = [Some(config.http_port), config.metrics_listen.map(|address| address.port())];
        ensure!(!ports.contains(&Some(SSH_PORT)), "port {SSH_PORT} is sshd's");
        for network in &config.networks {
            let Some(name) = &network.interface else { continue };
            let interface = self.interface(name);
            let interface = interface.with_context(|| {
                format!("network {network}: no [[appliance.interface]] is named {name:?}")
            })?;
            ensure!(
                interface.address_in(network.subnet).is_some(),
                "network {network}: interface {name} has no fixed address in it"
            );
        }
        Ok(())
    }
}

impl Interface {
    /// Without a subnet, the daemon takes that of the first IPv4 address.
    pub fn address_in(&self, subnet: Option<IpNet>) -> Option<IpNet> {
        let fits = |own: &IpNet| subnet.map_or(own.addr().is_ipv4(), |subnet| subnet.contains(&own.addr()));
        self.addresses.iter().map(|address| address.0).find(fits)
    }

    fn check(&self) -> Result<()> {
        match (self.vlan, &self.parent, self.mac) {
            (None, None, _) | (Some(1..=4094), Some(_), None) => {}
            (Some(_), Some(_), None) => bail!("vlan must be from 1 to 4094"),
            (Some(_), Some(_), Some(_)) => bail!("a VLAN has no mac; give that to its parent"),
            _ => bail!("vlan and parent go together"),
        }
        ensure!(self.mtu.is_none_or(|mtu| mtu >= 1280), "mtu must be 1280 or more");
        let is_near = |gateway: IpAddr| {
            matches!(gateway, IpAddr::V6(address) if address.is_unicast_link_local())
                || self.addresses.iter().any(|own| own.0.contains(&gateway) && own.0.addr() != gateway)
        };
        ensure!(self.gateway.is_none_or(is_near), "its gateway must be another host in one of its subnets");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../settings/rackboot.example.toml");

    #[test]
    fn each_mistake_is_named_with_its_place_and_never_with_the_token() {
        Settings::parse(EXAMPLE).unwrap();
        for (right, wrong, cause) in [
            (
                "\"192.0.2.1/24\"",
                "\"192.0.2.1\"",
                "\"192.0.2.1\" is not a host's address with a prefix length",
            ),
            ("\"192.0.2.1/24\"", "\"192.0.2.0/24\"", "is not a host's address"),
            ("\"192.0.2.1/24\"", "\"192.0.3.1/24\"", "interface prov0 has no fixed address in it"),
            ("\"rack1\"", "“rack1”", "use straight quotes"),
            ("\"rack1\"", "\"rack_1\"", "hostname can have"),
            ("hostname", "host_name", "line 8: unknown field `host_name`"),
            ("subnet =", "subnett =", "unknown field `subnett`"),
            ("interface = \"prov0\"", "interface = \"eth0\"", "no [[appliance.interface]] is named \"eth0\""),
            ("name = \"uplink\"", "name = \"prov0\"", "interface prov0: it is listed twice"),
            ("name = \"uplink\"", "name = \"up\\n[Link]\"", "cannot name an interface"),
            ("dhcp = true", "vlan = 7", "vlan and parent go together"),
            ("dhcp = true", "gateway = \"198.51.100.1\"", "its gateway must be"),
            ("# dns_domain", "state_dir = \"/tmp\" #", "fixed on an appliance"),
            ("# join_token", "join_token = \"rackboot1.SECRET\" #", "join_token: the token is cut short"),
            ("# join_token", "join_token = rackboot1.SECRET #", "write join_token = \"TOKEN\""),
            ("# join_token", "time_servers = \"rackboot1.SECRET\" #", "write join_token"),
            ("# dns_domain", "http_port = 22 #", "port 22 is sshd's"),
            ("interface = \"prov0\"", "interface = \"uplink\"", "uplink has no fixed address"),
            (
                "# [[appliance.interface]]",
                "[[appliance.interface]]\nname = 'v'\nparent = 'prov0'\nvlan = 2\nmtu = 9000",
                "the same mtu",
            ),
            ("hostname = ", "hostname =\u{a0}", "no-break space"),
            ("ssh_keys = [", "ssh_keys = [\"me ssh-ed25519 AAAA\",", "must start with its type"),
            ("ssh_keys = [", "ssh_keys = [\"a\\nb\",", "SSH key 1 must be one line"),
            ("ssh_keys = [", "ssh_keys = [\"BEGIN OPENSSH PRIVATE KEY SECRET\",", "is a private key"),
            ("# dns_servers", "time_servers = [\"a\\nallow all\"] #", "time_servers: "),
        ] {
            assert!(EXAMPLE.contains(right), "{right}");
            let error = format!("{:#}", Settings::parse(&EXAMPLE.replace(right, wrong)).err().expect(wrong));
            assert!(error.contains(cause) && !error.contains("SECRET"), "{wrong}: {error}");
        }
    }
}
