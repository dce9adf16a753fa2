//! The configuration, fitted to the interfaces and addresses that the host has now.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use rackboot_contract::addressing::{Addressing, Subnet};
use rackboot_contract::api::NetworkView;
use rackboot_contract::model::Mac;

use crate::boot::{Loaders, OPENCHAMI_LOADER};
use crate::config::{Config, NetworkConfig};
use crate::dhcp::v4::code;
use crate::dhcp::{NetworkOption, network_options};
use crate::dns::Zone;

const NO_ROUTE: &str = "this host has no route to it";

/// What the daemon found on its host.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Host {
    pub links: Vec<Link>,
    /// For each subnet behind a relay, the source address of our route to it.
    pub routes: BTreeMap<IpNet, IpAddr>,
    pub loaders: Loaders,
    /// Whether `probe_dir` has its files.
    pub has_probe: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Link {
    pub name: String,
    pub index: u32,
    /// None unless it is Ethernet.
    pub mac: Option<Mac>,
    pub has_carrier: bool,
    /// Of each version, the primary address first, and link-local ones last.
    pub addresses: Vec<IpNet>,
}

/// A network that can be served now.
pub struct Network {
    pub subnet: Subnet,
    pub server: IpAddr,
    /// None behind a relay.
    pub link: Option<Link>,
    pub mtu: Option<u16>,
    /// Unknown machines boot the probe, and it is there.
    pub probes: bool,
    /// It sends router advertisements.
    pub advertises: bool,
    pub(crate) lease_time: u32,
    pub(crate) conflict_check: bool,
    pub(crate) options: Vec<NetworkOption>,
    /// Such as `http://192.0.2.1`.
    pub(crate) origin: String,
    /// For iPXE: the script in OpenCHAMI's builds takes its TFTP server from this option.
    pub(crate) root_path: Option<String>,
}

pub struct Site {
    pub config: Config,
    pub host: Host,
    pub addressing: Addressing,
    pub networks: Vec<Network>,
    /// Every configured network, served or not.
    pub views: Vec<NetworkView>,
    pub(crate) zone: Zone,
}

impl Site {
    /// `config` has passed its check.
    pub fn compile(config: Config, host: Host) -> Result<Self, String> {
        let mut addressing = Addressing {
            subnets: Vec::new(),
            own_addresses: host.links.iter().flat_map(|link| &link.addresses).map(IpNet::addr).collect(),
            domain: config.dns_domain.to_string(),
            http_port: config.http_port,
        };
        let (mut networks, mut views) = (Vec::new(), Vec::new());
        let may_be_openchami =
            config.openchami.is_some() || host.loaders.ipxe_file(OPENCHAMI_LOADER).is_some();
        for written in &config.networks {
            let link = host.link(written);
            let net = written
                .subnet
                .or_else(|| link?.addresses.iter().find(|own| own.addr().is_ipv4()).map(IpNet::trunc));
            let server = host.server_address(written, &config, &addressing.own_addresses);
            let subnet = net.map(|net| Subnet {
                net,
                pool: written.pool,
                router: written.router,
                proxy: written.proxy,
                server: server.clone().ok(),
            });
            addressing.subnets.extend(subnet);
            if let (Some(subnet), Ok(server)) = (subnet, server.clone()) {
                networks.push(Network {
                    subnet,
                    server,
                    link: link.cloned(),
                    mtu: written.mtu,
                    probes: written.probe && host.has_probe,
                    advertises: written.router_advertisements,
                    lease_time: written.lease_time.0,
                    conflict_check: written.conflict_check,
                    options: network_options(written, subnet.net, server, &config.dns_domain)?,
                    origin: addressing.origin(server),
                    root_path: (may_be_openchami
                        && written.options.iter().all(|option| option.code != u16::from(code::ROOT_PATH)))
                    .then(|| server.to_string()),
                });
            }
            let dark = link
                .filter(|link| !link.has_carrier)
                .map(|link| format!("interface {} has no link", link.name));
            views.push(NetworkView {
                interface: written.interface.clone(),
                subnet: net,
                pool: written.pool,
                proxy: written.proxy,
                server: server.clone().ok(),
                waiting: server.err().or(dark).or_else(|| host.route_fault(written.subnet?, link)),
            });
        }
        let zone = Zone::compile(&config.dns_domain, &config.dns_records)?;
        Ok(Self { config, host, addressing, networks, views, zone })
    }

    pub fn network_of(&self, address: impl Into<IpAddr>) -> Option<&Network> {
        let address = address.into();
        self.networks.iter().find(|network| network.subnet.net.contains(&address))
    }

    pub fn check_probe(&self) -> Result<(), String> {
        match !self.host.has_probe && self.config.networks.iter().any(|network| network.probe) {
            true => Err(format!("there is no probe in {}", self.config.probe_dir.display())),
            false => Ok(()),
        }
    }

    /// Whether `client` has a pool address on a network with the probe.
    pub fn probes_at(&self, client: IpAddr) -> bool {
        self.network_of(client).is_some_and(|network| {
            network.probes && network.subnet.pool.is_some_and(|pool| pool.contains(client))
        })
    }

    /// Whether all of `subnet` may be searched for BMCs.
    pub fn may_search(&self, subnet: Ipv4Net) -> bool {
        self.addressing.subnets.iter().any(|served| served.net.contains(&IpNet::V4(subnet)))
            || self.config.bmc_subnets.iter().any(|net| net.contains(&subnet))
    }

    /// Whether `client` is on a served subnet or is this host.
    pub fn serves(&self, client: IpAddr) -> bool {
        self.network_of(client).is_some() || self.addressing.own_addresses.contains(&client)
    }

    /// Where DNS, TFTP and HTTP listen: each address that a served interface has of a served version, and those
    /// that relays are told.
    pub fn service_addresses(&self) -> Vec<IpAddr> {
        let on_links = self.networks.iter().flat_map(|network| {
            let own = network.link.iter().flat_map(|link| &link.addresses).map(IpNet::addr);
            own.filter(|own| match own {
                IpAddr::V4(_) => network.is_ipv4(),
                IpAddr::V6(own) => !network.is_ipv4() && !own.is_unicast_link_local(),
            })
        });
        let mut addresses: Vec<IpAddr> =
            on_links.chain(self.networks.iter().map(|network| network.server)).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}

impl Network {
    pub fn is_ipv4(&self) -> bool {
        self.server.is_ipv4()
    }

    pub(crate) fn is_on(&self, link_index: u32) -> bool {
        self.link.as_ref().is_some_and(|link| link.index == link_index)
    }

    /// The link on which pool addresses are checked with ARP before they are offered.
    pub fn probed_link(&self) -> Option<&Link> {
        self.link.as_ref().filter(|link| {
            self.conflict_check && self.is_ipv4() && self.subnet.pool.is_some() && link.mac.is_some()
        })
    }
}

impl Host {
    fn link(&self, network: &NetworkConfig) -> Option<&Link> {
        self.links.iter().find(|link| Some(&link.name) == network.interface.as_ref())
    }

    /// DHCP can work without a route, but no download can.
    fn route_fault(&self, subnet: IpNet, link: Option<&Link>) -> Option<String> {
        let Some(link) = link else { return (!self.routes.contains_key(&subnet)).then(|| NO_ROUTE.into()) };
        // A /32 or /128 is an address whose routes were set by hand.
        let covers = |own: &IpNet| {
            own.contains(&subnet) || (own.prefix_len() == own.max_prefix_len() && subnet.contains(own))
        };
        (!link.addresses.iter().any(covers))
            .then(|| format!("the prefix of interface {} covers only part of it", link.name))
    }

    /// Our address for a network, or what we are waiting for. It depends on no stored state, so a replacement
    /// server gives the same identifier and clients that renew by unicast still reach it.
    fn server_address(
        &self,
        network: &NetworkConfig,
        config: &Config,
        own: &[IpAddr],
    ) -> Result<IpAddr, String> {
        let Some(interface) = &network.interface else {
            if let Some(address) = network.server_address {
                return own
                    .contains(&address)
                    .then_some(address)
                    .ok_or(format!("this host does not have {address}"));
            }
            let routed = network.subnet.and_then(|subnet| self.routes.get(&subnet).copied());
            let mut direct = config
                .networks
                .iter()
                .filter(|other| other.interface.is_some() && other.is_ipv4() == network.is_ipv4());
            let address =
                routed.or_else(|| direct.find_map(|other| self.server_address(other, config, own).ok()));
            return address.ok_or_else(|| NO_ROUTE.into());
        };
        let link = self.link(network).ok_or_else(|| format!("there is no interface {interface}"))?;
        let fits = |address: &IpAddr| {
            network.subnet.map_or(address.is_ipv4(), |net| net.contains(address))
                && network.server_address.is_none_or(|set| set == *address)
        };
        link.addresses.iter().map(IpNet::addr).find(fits).ok_or_else(|| {
            match (network.server_address, network.subnet) {
                (Some(address), _) => format!("interface {interface} does not have {address}"),
                (_, Some(net)) => format!("interface {interface} has no address in {net}"),
                _ => format!("interface {interface} has no IPv4 address"),
            }
        })
    }
}
