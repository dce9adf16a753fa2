//! One client: who and where it is, and so which reservation, class and boot file are its own.

use std::net::IpAddr;
use std::time::Duration;

use rackboot_contract::inventory::PortRef;
use rackboot_contract::model::{Firmware, Mac};

use super::claims::{Choice, Claims};
use super::server::{Arrival, Context};
use crate::boot::{LOADER_FOLDER, OWN_DISK_PATH, SCRIPT_PATH, Signed, signed_loader_of};
use crate::config::Class;
use crate::event::{BootOffer, Ignored, Subject};
use crate::site::Network;

/// A secondary answers broadcasts this late, so that nodes take the primary's word while that lives. Only the primary
/// knows of installs and overrides. It is half of iPXE's first timeout.
const SECONDARY_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Client<'a> {
    pub context: Context<'a>,
    pub arrival: Arrival,
    pub mac: Mac,
    pub port: Option<PortRef<'a>>,
    pub claims: Claims<'a>,
    pub class: Option<&'a Class>,
    /// The first network where it is. A link may carry more.
    pub network: &'a Network,
    /// It spoke to us on that network's own link.
    pub is_on_link: bool,
}

/// What a reply says about booting.
#[derive(Clone, Copy)]
pub(super) struct BootFile<'a> {
    pub offer: BootOffer,
    /// In parts. They are empty if there is no file.
    pub path: [&'a str; 3],
}

impl BootFile<'_> {
    pub const NONE: Self = Self::without_file(BootOffer::NotAsked);

    const fn without_file(offer: BootOffer) -> Self {
        Self { offer, path: [""; 3] }
    }

    pub fn exists(&self) -> bool {
        !self.path[0].is_empty()
    }

    pub fn is_for_http_firmware(&self) -> bool {
        matches!(
            self.offer,
            BootOffer::HttpLoader(_) | BootOffer::HttpShim(_) | BootOffer::OwnDisk { is_over_http: true }
        )
    }

    /// The script that ends a loop goes by TFTP, so that a ROM which is not iPXE after all fetches it too.
    pub fn is_over_http(&self) -> bool {
        self.is_for_http_firmware() || self.offer == BootOffer::Script
    }
}

impl<'a> Client<'a> {
    pub fn subject(&self) -> Subject {
        self.port.map_or(Subject::Mac(self.mac.0), Subject::from)
    }

    /// Every network in which it could have an address.
    pub fn networks(&self) -> impl Iterator<Item = &'a Network> + use<'a> {
        let (first, link) = (self.network, self.is_on_link.then_some(self.arrival.link));
        let is_beside = move |network: &Network| {
            network.is_ipv4() == first.is_ipv4() && link.is_some_and(|link| network.is_on(link))
        };
        self.context
            .tables
            .site
            .networks
            .iter()
            .filter(move |network| std::ptr::eq(*network, first) || is_beside(network))
    }

    pub fn network_of(&self, address: IpAddr) -> Option<&'a Network> {
        self.networks().find(|network| network.subnet.net.contains(&address))
    }

    pub fn reserved_address(&self) -> Option<IpAddr> {
        self.port?.address_like(self.network.server)
    }

    /// Its reserved address, if that lies where it is.
    pub fn reservation(&self) -> Result<Option<(&'a Network, IpAddr)>, Ignored> {
        let Some(address) = self.reserved_address() else { return Ok(None) };
        let Some(network) = self.network_of(address) else { return Ok(None) };
        match self.context.tables.site.addressing.unservable(address) {
            None => Ok(Some((network, address))),
            Some(_) => Err(Ignored::UnusableReservation(address)),
        }
    }

    /// Why it gets nothing if no pool serves it.
    pub fn unserved(&self) -> Ignored {
        match self.reserved_address() {
            _ if self.context.tables.intent_lost => Ignored::IntentLost,
            Some(address) => Ignored::WrongNetwork(address),
            None if self.port.is_some() => Ignored::NoReservedAddress,
            None => Ignored::UnknownMachine,
        }
    }

    /// The network whose settings it may be told without an address from us.
    pub fn may_be_informed(&self, network: &'a Network) -> Result<&'a Network, Ignored> {
        if self.port.is_some() || network.subnet.pool.is_some() { Ok(network) } else { Err(self.unserved()) }
    }

    /// When its request may be answered, if that is still to come.
    pub fn not_before(&self, is_to_any_server: bool) -> Option<Duration> {
        let of_role =
            if is_to_any_server && self.context.is_secondary { SECONDARY_DELAY } else { Duration::ZERO };
        let due = self.arrival.time + of_role + self.class.map_or(Duration::ZERO, |class| class.delay);
        (self.context.now < due).then_some(due)
    }

    /// The name that it has on `address`.
    pub fn hostname(&self, address: IpAddr) -> Option<&'a str> {
        let port = self.port.filter(|_| self.reserved_address() == Some(address))?;
        Some(if port.is_bmc() { port.hostname() } else { port.node().name() })
    }

    /// Its class's, with the DHCPv4 option for it. An unknown machine gets none that needs a name.
    pub fn url(&self, network: &Network) -> Option<(u8, String)> {
        let (code, url) = self.class?.url.as_ref()?;
        let name = if url.contains("{name}") { self.port?.hostname() } else { "" };
        let url = url.replace("{name}", name).replace("{mac}", &hex::encode(self.mac.0));
        Some((*code, if url.starts_with('/') { network.origin.clone() + &url } else { url }))
    }

    /// For when it has `address`, or one from another server. An offer and its confirmation both take it from here,
    /// as some firmware picks an offer by it.
    pub fn boot_file(&self, network: &Network, address: Option<IpAddr>) -> BootFile<'a> {
        let Context { tables, chainloads, now, .. } = self.context;
        let (loaders, own) = (
            &tables.site.host.loaders,
            self.port.filter(|_| address.is_none() || address == self.reserved_address()),
        );
        let may_probe = || {
            network.probes
                && self.port.is_none()
                && matches!(self.claims.architecture(), Ok((Firmware::Bios | Firmware::UefiX64, _)))
        };
        let (choice, counted) = match (own.filter(|port| !port.is_bmc()).map(PortRef::node), address) {
            _ if self.class.is_some_and(|class| !class.boots) => {
                return BootFile::without_file(BootOffer::OfClass { has_url: self.url(network).is_some() });
            }
            _ if self.class.is_none() && !self.claims.wants_to_boot() => return BootFile::NONE,
            (Some(node), _) if node.is_adopted() => return BootFile::NONE,
            (Some(node), _) => (
                Choice { firmware: node.firmware(), signed: signed_loader_of(&tables.intent, node) },
                self.subject(),
            ),
            (None, Some(address)) if may_probe() => (Choice::default(), Subject::Address(address)),
            (None, _) => return BootFile::without_file(BootOffer::NotReserved),
        };
        let is_for_own_disk =
            || own.is_some_and(|port| tables.intent.resolve(port.node()).profile().is_none());
        let offer = match self.claims.boot_offer(choice, loaders, chainloads.count(counted, now)) {
            // Debian's GRUB can end only with success, upon which UEFI shows its menu and tries no further entry.
            BootOffer::TftpShim(_) | BootOffer::HttpShim(_) | BootOffer::ShimMissing(_)
                if is_for_own_disk() =>
            {
                BootOffer::OwnDisk { is_over_http: self.claims.is_over_http() }
            }
            offer => offer,
        };
        let path = match offer {
            BootOffer::TftpLoader(firmware) | BootOffer::HttpLoader(firmware) => {
                [LOADER_FOLDER, loaders.ipxe_name(firmware).unwrap_or_default(), ""]
            }
            BootOffer::TftpShim(firmware) | BootOffer::HttpShim(firmware) => [
                choice.signed.unwrap_or_default(),
                "/",
                Signed::of(firmware).map_or("", |signed| signed.names[0]),
            ],
            BootOffer::Script | BootOffer::ScriptAfterLoop => [SCRIPT_PATH, "", ""],
            BootOffer::OwnDisk { .. } => [OWN_DISK_PATH, "", ""],
            _ => [""; 3],
        };
        BootFile { offer, path }
    }
}
