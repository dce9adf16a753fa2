//! What one machine's loader is told to do.

use std::net::IpAddr;

use rackboot_contract::model::{Architecture, BootFile};
use rackboot_contract::template::Boot;

use super::probe::Errand;
use super::{grub, ipxe};
use crate::event::{Event, Protocol};
use crate::site::Site;
use crate::tables::{Asker, Tables};

/// Reads from a kernel's header what it runs on.
pub type Detector<'a> = &'a dyn Fn(&BootFile) -> Option<Architecture>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Ipxe,
    Grub,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Script {
    pub text: String,
    target: Target,
}

#[derive(Debug, PartialEq, Eq)]
enum Target {
    Profile(Box<str>, u32),
    OwnDisk,
    Probe,
    /// With the cause.
    Wait(Box<str>),
}

/// One kernel, with its command line. The loader picks among them, as only it knows its architecture for sure.
pub(super) struct Branch<'a> {
    /// None if nothing says what the kernel runs on, and the profile has no other.
    pub architecture: Option<Architecture>,
    pub boot: Boot<'a>,
    pub cmdline: String,
}

impl Script {
    /// A node is known by its source address, so it can ask for no script but its own.
    pub fn for_node(
        tables: &Tables,
        asker: Asker<'_>,
        dialect: Dialect,
        detect: Detector<'_>,
    ) -> Option<Self> {
        let port = asker.port.filter(|port| !port.is_bmc())?;
        let (node, network) = (port.node(), tables.site.network_of(asker.address)?);
        let name = node.name();
        let Some(live) = tables.intent.resolve(node).profile() else {
            let text = match dialect {
                Dialect::Ipxe => ipxe::own_disk(name, node.local_boot()),
                Dialect::Grub => grub::own_disk(name),
            };
            return Some(Self { text, target: Target::OwnDisk });
        };
        let (revision, addressing) = (&live.revision, &tables.site.addressing);
        let profile = &revision.profile;
        let branches = profile.sets_for(node.firmware()).filter_map(|set| {
            let architecture = profile.architecture_of(set).or_else(|| detect(&profile.kernel));
            let is_by_grub = dialect == Dialect::Grub;
            let boot = Boot {
                port,
                address: asker.address,
                subnet: &network.subnet,
                addressing,
                revision,
                set,
                is_by_grub,
            };
            let is_true = architecture.is_none_or(|named| profile.runs_on(named, detect));
            is_true.then(|| Ok(Branch { architecture, boot, cmdline: live.cmdline(&boot)? }))
        });
        let (news, branches, target) = match branches.collect::<Result<Vec<_>, String>>() {
            Ok(branches) => (
                format!("{name} boots {}, revision {}", live.name(), revision.number),
                Some(branches),
                Target::Profile(live.name().into(), revision.number),
            ),
            Err(cause) => (
                format!("its command line is broken; see rackboot why {name}"),
                None,
                Target::Wait(cause.into()),
            ),
        };
        let text = match dialect {
            Dialect::Ipxe => ipxe::profile(&news, branches.as_deref(), network),
            Dialect::Grub => grub::profile(&news, branches.as_deref(), network, addressing.http_port),
        };
        Some(Self { text, target })
    }

    /// For a machine with a pool address.
    pub fn for_stranger(site: &Site, client: IpAddr, errand: Errand) -> Option<Self> {
        let network = site.network_of(client)?;
        let (text, target) = match errand {
            Errand::OwnDisk => (ipxe::own_disk("this unknown machine", None), Target::OwnDisk),
            Errand::AskAgain => {
                let cause = "it has yet to take its own address";
                (ipxe::profile(cause, None, network), Target::Wait(cause.into()))
            }
            Errand::Probe(mac) => {
                (ipxe::probe(&network.origin, mac, site.config.probe_wait.0), Target::Probe)
            }
        };
        Some(Self { text, target })
    }

    pub fn into_parts(self, protocol: Protocol) -> (String, Event) {
        let event = match self.target {
            Target::Profile(name, revision) => Event::Script { protocol, profile: Some((name, revision)) },
            Target::OwnDisk => Event::Script { protocol, profile: None },
            Target::Probe => Event::ProbeScript { protocol },
            Target::Wait(cause) => Event::ScriptFailed { protocol, cause },
        };
        (self.text, event)
    }
}
