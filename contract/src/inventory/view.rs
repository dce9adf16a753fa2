//! Reading nodes in place.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Inventory, NodeRow, PortRow};
use crate::model::{Bmc, Firmware, Interface, Key, Loader, LocalBoot, Mac, Name, Node, NodeId, SwitchPort};

const PIN: u32 = 1;
pub(super) const FIRST_ALIAS: u32 = 2;

#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) row: &'a NodeRow,
    position: usize,
}

impl<'a> NodeRef<'a> {
    pub(super) fn new(inventory: &'a Inventory, position: usize) -> Self {
        Self { inventory, row: &inventory.packed.nodes[position], position }
    }

    /// Where the node stands in [`Inventory::nodes`].
    pub fn position(self) -> usize {
        self.position
    }

    fn string(self, offset: u32) -> &'a str {
        self.inventory.string(self.row.first_string + offset)
    }

    fn optional(self, offset: u16) -> Option<&'a str> {
        (offset != 0).then(|| self.string(offset.into()))
    }

    fn pairs(self, first: u32, count: u8) -> impl Iterator<Item = (&'a str, &'a str)> {
        (0..u32::from(count))
            .map(move |pair| (self.string(first + 2 * pair), self.string(first + 2 * pair + 1)))
    }

    pub fn id(self) -> NodeId {
        self.row.id
    }

    pub fn name(self) -> &'a str {
        self.string(0)
    }

    pub fn to_name(self) -> Name {
        Name(self.name().into())
    }

    pub fn pinned_profile(self) -> Option<&'a str> {
        Some(self.string(PIN)).filter(|name| !name.is_empty())
    }

    pub fn firmware(self) -> Option<Firmware> {
        self.row.firmware
    }

    pub fn loader(self) -> Option<&'a str> {
        self.optional(self.row.loader)
    }

    pub fn local_boot(self) -> Option<LocalBoot> {
        self.row.local_boot
    }

    pub fn is_adopted(self) -> bool {
        self.row.is_adopted
    }

    pub fn aliases(self) -> impl Iterator<Item = &'a str> {
        (0..u32::from(self.row.aliases)).map(move |alias| self.string(FIRST_ALIAS + alias))
    }

    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs(FIRST_ALIAS + u32::from(self.row.aliases), self.row.labels)
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.labels().find_map(|(candidate, value)| (candidate == key).then_some(value))
    }

    /// Its label, if that is also one of its names, which no other node can have.
    pub fn xname(self) -> Option<&'a str> {
        self.label("xname")
            .filter(|&xname| self.name() == xname || self.aliases().any(|alias| alias == xname))
    }

    pub fn vars(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs(FIRST_ALIAS + u32::from(self.row.aliases) + 2 * u32::from(self.row.labels), self.row.vars)
    }

    /// The interfaces in order, then the BMC.
    pub fn ports(self) -> impl Iterator<Item = PortRef<'a>> {
        (0..u32::from(self.row.ports))
            .map(move |port| PortRef::new(self.inventory, self.row.first_port + port))
    }

    /// The interfaces that have a reservation to boot with.
    pub fn boot_ports(self) -> impl Iterator<Item = PortRef<'a>> {
        self.ports()
            .filter(|port| !port.is_bmc() && port.mac().is_some() && port.addresses().next().is_some())
    }

    /// A switch or the like, which never boots.
    pub fn is_device(self) -> bool {
        self.ports().all(PortRef::is_bmc)
    }

    /// The first interface, which is the one that is enrolled.
    pub fn host_port(self) -> Option<PortRef<'a>> {
        self.ports().next().filter(|port| !port.is_bmc())
    }

    /// Whether it waits for the machine in its switch port, or with its serial number.
    pub fn is_declared(self) -> bool {
        self.host_port().is_some_and(|port| {
            port.mac().is_none() && (port.switch_port().is_some() || self.serial().is_some())
        })
    }

    pub fn serial(self) -> Option<&'a str> {
        self.optional(self.row.serial)
    }

    pub fn bmc(self) -> Option<PortRef<'a>> {
        self.ports().find(|port| port.is_bmc())
    }

    pub fn to_node(self) -> Node {
        let name = |text: &str| Name(text.into());
        let pair = |(key, value): (&str, &str)| (Key(key.into()), value.to_owned());
        let interface = |port: PortRef<'_>| Interface {
            name: port.interface_name().map(name),
            mac: port.mac(),
            ip: port.ip(),
            ipv6: port.ipv6(),
        };
        let place = |port: PortRef<'_>| port.switch_port().map(|place| SwitchPort(place.into()));
        Node {
            name: self.to_name(),
            aliases: self.aliases().map(name).collect(),
            interfaces: self.ports().filter(|port| !port.is_bmc()).map(interface).collect(),
            bmc: self.bmc().map(|port| Bmc {
                name: port.interface_name().map(name),
                mac: port.mac(),
                ip: port.ip(),
                switch_port: place(port),
                unapproved: port.is_unapproved(),
            }),
            switch_port: self.host_port().and_then(place),
            serial: self.serial().map(Into::into),
            profile: self.pinned_profile().map(name),
            firmware: self.firmware(),
            loader: self.loader().map(|loader| Loader(loader.into())),
            local_boot: self.local_boot(),
            adopted: self.is_adopted(),
            labels: self.labels().map(pair).collect(),
            vars: self.vars().map(pair).collect(),
        }
    }
}

/// An interface or a BMC.
#[derive(Clone, Copy)]
pub struct PortRef<'a> {
    inventory: &'a Inventory,
    pub(super) row: &'a PortRow,
}

impl<'a> PortRef<'a> {
    pub(super) fn new(inventory: &'a Inventory, position: u32) -> Self {
        Self { inventory, row: &inventory.packed.ports[position as usize] }
    }

    pub fn node(self) -> NodeRef<'a> {
        NodeRef::new(self.inventory, self.row.node as usize)
    }

    /// The port's own DNS label.
    pub fn hostname(self) -> &'a str {
        self.node().string(self.row.hostname.into())
    }

    pub fn interface_name(self) -> Option<&'a str> {
        self.node().optional(self.row.name)
    }

    /// Where it is meant to be plugged in.
    pub fn switch_port(self) -> Option<&'a str> {
        self.node().optional(self.row.switch_port)
    }

    pub fn is_unapproved(self) -> bool {
        self.row.is_unapproved
    }

    pub fn mac(self) -> Option<Mac> {
        self.row.mac
    }

    pub fn ip(self) -> Option<Ipv4Addr> {
        self.row.ip
    }

    pub fn ipv6(self) -> Option<Ipv6Addr> {
        self.row.ipv6
    }

    pub fn addresses(self) -> impl Iterator<Item = IpAddr> + use<> {
        self.ip().map(IpAddr::V4).into_iter().chain(self.ipv6().map(IpAddr::V6))
    }

    /// Its address of the same version as `other`.
    pub fn address_like(self, other: IpAddr) -> Option<IpAddr> {
        if other.is_ipv4() { self.ip().map(IpAddr::V4) } else { self.ipv6().map(IpAddr::V6) }
    }

    pub fn is_bmc(self) -> bool {
        self.row.is_bmc
    }
}
