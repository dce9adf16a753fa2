//! From settings to the files that systemd, sshd, chrony and the daemon read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rackboot_netboot::config::NetworkConfig;

use crate::settings::{Appliance, Interface, Settings};

pub const DAEMON_CONFIG: &str = "rackboot.toml";
pub const HOSTNAME: &str = "hostname";
pub const NETWORK_FOLDER: &str = "network";
pub const SSH_KEYS: &str = "authorized_keys";

fn lines(start: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| format!("{start}{}\n", value.to_string())).collect()
}

fn network_file(appliance: &Appliance, interface: &Interface) -> String {
    let Interface { name, addresses, dhcp, gateway, mtu, .. } = interface;
    let vlans = appliance.interfaces.iter().filter(|other| other.parent.as_ref() == Some(name));
    [
        format!("[Match]\nName={}\n[Link]\n", name.0),
        lines("MTUBytes=", mtu),
        format!("[Network]\nConfigureWithoutCarrier=yes\nDHCP={dhcp}\nIPv6AcceptRA={dhcp}\n"),
        lines("Address=", addresses.iter().map(|address| address.0)),
        lines("Gateway=", gateway),
        lines("VLAN=", vlans.map(|vlan| &vlan.name.0)),
        "[DHCPv4]\nClientIdentifier=mac\nUseHostname=no\n".into(),
    ]
    .concat()
}

fn network_files(appliance: &Appliance) -> Vec<(String, String)> {
    let parents = appliance.interfaces.iter().filter_map(|interface| interface.parent.clone());
    let unlisted = parents.filter(|name| appliance.interface(&name.0).is_none());
    let unlisted: Vec<_> = unlisted.map(|name| Interface { name, ..Interface::default() }).collect();
    let mut files = Vec::new();
    for interface in appliance.interfaces.iter().chain(&unlisted) {
        let name = &interface.name.0;
        let link = interface
            .mac
            .map(|mac| format!("[Match]\nPermanentMACAddress={mac}\nKind=!*\n[Link]\nName={name}\n"));
        let vlan = interface.vlan.map(|id| format!("[NetDev]\nName={name}\nKind=vlan\n[VLAN]\nId={id}\n"));
        let kinds = [("link", link), ("netdev", vlan), ("network", Some(network_file(appliance, interface)))];
        files.extend(
            kinds
                .into_iter()
                .filter_map(|(kind, text)| Some((format!("{NETWORK_FOLDER}/10-{name}.{kind}"), text?))),
        );
    }
    files
}

fn own_address(appliance: &Appliance, network: &NetworkConfig) -> Option<ipnet::IpNet> {
    appliance.interface(network.interface.as_ref()?)?.address_in(network.subnet)
}

impl Settings {
    /// Nodes are told to take the time from here, unless their network names its own servers.
    fn daemon_config(&self) -> Result<Option<String>> {
        let Some((config, mut table)) = self.daemon.clone() else { return Ok(None) };
        let written = table.get_mut("network").and_then(toml::Value::as_array_mut).into_iter().flatten();
        for (written, network) in written.filter_map(toml::Value::as_table_mut).zip(&config.networks) {
            let own = network.server_address.or(own_address(&self.appliance, network).map(|own| own.addr()));
            if let Some(own) = own.filter(|_| !network.proxy) {
                written.entry("ntp").or_insert(vec![own.to_string()].into());
            }
        }
        let head = "# Made from /settings/rackboot.toml. Edit that, and run `rackboot-appliance apply`.";
        Ok(Some(format!("{head}\n{}", toml::to_string(&table)?)))
    }

    /// Without a configuration here it is not known which subnets are served, so all of the machine's own count.
    fn time_clients(&self) -> BTreeSet<ipnet::IpNet> {
        let Self { appliance, daemon } = self;
        match daemon {
            Some((config, _)) => {
                let subnet_of = |network: &NetworkConfig| network.subnet.or(own_address(appliance, network));
                config.networks.iter().filter_map(subnet_of).map(|subnet| subnet.trunc()).collect()
            }
            None => {
                appliance.interfaces.iter().flat_map(|one| &one.addresses).map(|own| own.0.trunc()).collect()
            }
        }
    }

    /// By their names in the folder of applied settings.
    pub fn files(&self) -> Result<BTreeMap<String, String>> {
        let appliance @ Appliance { hostname, ssh_keys, dns_servers, time_servers, .. } = &self.appliance;
        let sources = time_servers.iter().map(|server| format!("{server} iburst"));
        let files = [
            (HOSTNAME, lines("", [hostname.as_ref().map_or("rackboot".into(), ToString::to_string)])),
            (SSH_KEYS, lines("", ssh_keys.iter().map(|key| key.trim()))),
            ("resolved.conf", format!("[Resolve]\n{}", lines("DNS=", dns_servers))),
            ("chrony.conf", lines("server ", sources) + &lines("allow ", self.time_clients())),
        ];
        let files = files.into_iter().chain(self.daemon_config()?.map(|text| (DAEMON_CONFIG, text)));
        Ok(files.map(|(name, text)| (name.into(), text)).chain(network_files(appliance)).collect())
    }
}

#[cfg(test)]
mod tests {
    use rackboot_netboot::config::Config;

    use super::*;

    #[test]
    fn the_daemon_gets_its_part_with_our_time_and_only_its_subnets_may_ask_for_that() {
        let text = "dns_domain = 'hpc.example'
            [appliance]
            interface = [{ name = 'a', parent = 'eno1', vlan = 7, addresses = ['192.0.2.1/24', '2001:db8::1/64'] },
                         { name = 'b', addresses = ['198.51.100.1/24'] }, { name = 'up', addresses = ['10.0.0.2/8'] }]
            [[network]]\ninterface = 'a'\nlease_time = '1h'
            [[network]]\ninterface = 'a'\nsubnet = '2001:db8::/64'
            [[network]]\ninterface = 'b'\nntp = []
            [[network]]\nsubnet = '203.0.113.0/24'";
        let settings = Settings::parse(text).unwrap();
        let (files, mut expected) = (settings.files().unwrap(), settings.daemon.unwrap().0);
        expected.networks[0].ntp = vec!["192.0.2.1".parse().unwrap()];
        expected.networks[1].ntp = vec!["2001:db8::1".parse().unwrap()];
        assert_eq!(Config::parse(&files[DAEMON_CONFIG]).unwrap(), expected);
        expected.check().unwrap();
        let allowed =
            "allow 192.0.2.0/24\nallow 198.51.100.0/24\nallow 203.0.113.0/24\nallow 2001:db8::/64\n";
        assert_eq!(files["chrony.conf"], allowed);
        assert!(files["network/10-eno1.network"].contains("VLAN=a\n"), "a parent need not be listed");
    }
}
