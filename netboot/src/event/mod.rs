//! What happened to a request, and to whom.
//!
//! These types are stored in timelines by position: append variants, and never reorder or change them.

mod wording;

use std::net::IpAddr;

use rackboot_contract::inventory::{Inventory, PortRef};
use rackboot_contract::model::{FileRole, Firmware, Mac, Revision};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// The owner of a timeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    Node(u64),
    Bmc(u64),
    Mac([u8; 6]),
    Address(IpAddr),
}

impl From<PortRef<'_>> for Subject {
    fn from(port: PortRef<'_>) -> Self {
        if port.is_bmc() { Self::Bmc(port.node().id().0) } else { Self::Node(port.node().id().0) }
    }
}

impl Subject {
    pub fn of_mac(mac: Mac, inventory: &Inventory) -> Self {
        inventory.by_mac(mac).map_or(Self::Mac(mac.0), Self::from)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    Offered(Assignment),
    Acknowledged(Assignment),
    Renewed(IpAddr),
    Informed(IpAddr),
    Nak {
        wanted: IpAddr,
        reason: Nak,
    },
    Declined(IpAddr),
    Released(IpAddr),
    /// The subject answered ARP for a pool address that is not its lease.
    AddressInUse(IpAddr),
    Ignored {
        protocol: Protocol,
        reason: Ignored,
    },
    /// Only the first lookup after an address is given, and those that are refused.
    Lookup {
        name: Box<str>,
        result: Lookup,
    },
    SizeAsked {
        protocol: Protocol,
        file: Box<str>,
    },
    /// Only for large files, which take long enough to be seen under way.
    Started {
        protocol: Protocol,
        file: Box<str>,
    },
    Sent {
        protocol: Protocol,
        file: Box<str>,
        bytes: u64,
    },
    Interrupted {
        protocol: Protocol,
        file: Box<str>,
        bytes: u64,
        reason: Interruption,
    },
    Refused {
        protocol: Protocol,
        file: Box<str>,
        reason: Refusal,
    },
    /// A script, for a profile and revision or for the node's own disk.
    Script {
        protocol: Protocol,
        profile: Option<(Box<str>, u32)>,
    },
    ScriptFailed {
        protocol: Protocol,
        cause: Box<str>,
    },
    /// The node called home.
    Up,
    /// It asked for the kernel of the installer that was armed for it.
    InstallStarted,
    ProbeScript {
        protocol: Protocol,
    },
    FactsReceived,
    /// This MAC address became the subject's.
    Enrolled([u8; 6]),
    /// Each board by its serial number or, where that is unknown, its MAC address.
    Replaced {
        old: Box<str>,
        new: Box<str>,
    },
    /// What came of a power command.
    Power(Box<str>),
    /// A boot file alone, for an address from another server.
    Proxied(BootOffer),
    /// The node's loader found no kernel for the architecture that it named.
    KernelLacking {
        protocol: Protocol,
        architecture: Box<str>,
    },
    /// The node took this address from another server.
    TookAddress(IpAddr),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub address: IpAddr,
    pub boot: BootOffer,
    /// The first option that did not fit in the reply.
    pub omitted_option: Option<u8>,
}

/// The boot file in a DHCP reply, or why there is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BootOffer {
    NotAsked,
    TftpLoader(Firmware),
    HttpLoader(Firmware),
    Script,
    /// The client fetched the loader again and again, so it is taken to be iPXE.
    ScriptAfterLoop,
    LoaderMissing(Firmware),
    UnsupportedArchitecture(u16),
    NotReserved,
    TftpShim(Firmware),
    HttpShim(Firmware),
    ShimMissing(Firmware),
    /// A file that is not there.
    OwnDisk {
        is_over_http: bool,
    },
    /// It is no node's firmware, but of a class.
    OfClass {
        has_url: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Protocol {
    Dhcp,
    Dns,
    Tftp,
    Http,
    Discovery,
    Bmc,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Nak {
    HasOtherAddress(IpAddr),
    Taken,
    NotOffered,
    WrongNetwork,
}

/// Every reason for silence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Ignored {
    Malformed,
    NotARequest,
    Bootp,
    NotEthernet,
    UnservedInterface,
    UnknownRelay(IpAddr),
    UnknownMachine,
    WrongNetwork(IpAddr),
    NoReservedAddress,
    UnusableReservation(IpAddr),
    PoolExhausted,
    ChoseOtherServer(IpAddr),
    NoRecord(IpAddr),
    LeaseStoreFailing,
    IntentLost,
    Repeated,
    Busy,
    NoIdentity,
    NotBooting,
    UnknownToProxy,
    ChoseOtherServerV6,
    NoAddressAsked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Lookup {
    Answered,
    NoSuchName,
    Forwarded,
    Refused,
    Failed,
}

impl Lookup {
    pub const ALL: [Self; 5] =
        [Self::Answered, Self::NoSuchName, Self::Forwarded, Self::Refused, Self::Failed];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Interruption {
    Silence,
    ClientLeft,
    ClientError(u16),
    Unreadable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    NotFound,
    OutsideServedFolders,
    UnservedAddress,
    NotANode,
    ReadOnly,
    TextMode,
    Unreadable,
    Damaged,
    BadRequest,
    BadRange,
    NotItsOwn,
    NotArmed,
    TemplateFails,
    NotStored,
    BadFacts,
    FactsNotStored,
    Incomplete,
    Optional,
    Garbled,
    LoaderMissing,
    OwnDisk,
    DiffersByArchitecture,
}

impl Event {
    /// Makes a client's bytes safe to store and print.
    pub fn printable(bytes: &[u8]) -> Box<str> {
        const MAX_LEN: usize = 128;
        bytes[..bytes.len().min(MAX_LEN)].escape_ascii().to_string().into()
    }

    pub fn protocol(&self) -> Protocol {
        match *self {
            Self::Ignored { protocol, .. }
            | Self::SizeAsked { protocol, .. }
            | Self::Started { protocol, .. }
            | Self::Sent { protocol, .. }
            | Self::Interrupted { protocol, .. }
            | Self::Refused { protocol, .. }
            | Self::Script { protocol, .. }
            | Self::ScriptFailed { protocol, .. }
            | Self::KernelLacking { protocol, .. }
            | Self::ProbeScript { protocol } => protocol,
            Self::Lookup { .. } => Protocol::Dns,
            Self::Up | Self::InstallStarted | Self::FactsReceived => Protocol::Http,
            Self::Enrolled(_) | Self::Replaced { .. } => Protocol::Discovery,
            Self::Power(_) => Protocol::Bmc,
            _ => Protocol::Dhcp,
        }
    }

    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// A stable word for the cause, or nothing.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Nak { reason, .. } => reason.into(),
            Self::Ignored { reason, .. } => reason.into(),
            Self::Lookup { result, .. } => result.into(),
            Self::Interrupted { reason, .. } => reason.into(),
            Self::Refused { reason, .. } => reason.into(),
            _ => "",
        }
    }

    /// Whether an operator should hear of it without asking.
    pub fn is_alarming(&self) -> bool {
        use BootOffer::{LoaderMissing, ScriptAfterLoop, ShimMissing};
        match self {
            Self::Declined(_)
            | Self::AddressInUse(_)
            | Self::ScriptFailed { .. }
            | Self::KernelLacking { .. } => true,
            Self::Offered(Assignment { boot, .. }) | Self::Proxied(boot) => {
                matches!(boot, LoaderMissing(_) | ShimMissing(_) | ScriptAfterLoop)
            }
            Self::Ignored { reason, .. } => {
                matches!(reason, Ignored::PoolExhausted | Ignored::Busy | Ignored::UnusableReservation(_))
            }
            Self::Refused { reason, .. } => matches!(
                reason,
                Refusal::Damaged
                    | Refusal::Unreadable
                    | Refusal::TemplateFails
                    | Refusal::NotStored
                    | Refusal::Garbled
            ),
            _ => false,
        }
    }

    /// Whether a booting node always goes on from here, so that a long silence means it has given up.
    pub fn expects_more(&self, booting: Option<&Revision>) -> bool {
        let is_before_an_initrd = |file: &str| {
            booting.is_some_and(|revision| {
                let mut pairs = revision.profile.boot_files().zip(revision.profile.boot_files().skip(1));
                pairs.any(|((place, _), (next, _))| {
                    matches!(next.role, FileRole::Initrd(_)) && revision.path_of(place) == file
                })
            })
        };
        match self {
            Self::Offered(_)
            | Self::Nak { .. }
            | Self::Interrupted { .. }
            | Self::ScriptFailed { .. }
            | Self::KernelLacking { .. }
            | Self::Refused {
                reason: Refusal::Optional | Refusal::Garbled | Refusal::LoaderMissing, ..
            } => true,
            Self::Acknowledged(Assignment { boot, .. }) | Self::Proxied(boot) => {
                !matches!(boot, BootOffer::NotAsked | BootOffer::OwnDisk { .. } | BootOffer::OfClass { .. })
            }
            Self::SizeAsked { file, .. } | Self::Sent { file, .. } => {
                crate::boot::is_loader_path(file) || is_before_an_initrd(file)
            }
            Self::Script { profile, .. } => profile.is_some(),
            _ => false,
        }
    }
}
