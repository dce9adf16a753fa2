//! Events as operators read them.

use std::fmt::{Display, Formatter, Result};

use rackboot_contract::model::Mac;

use super::{Assignment, BootOffer, Event, Ignored, Interruption, Lookup, Nak, Refusal};

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Offered(assignment) => write!(f, "offered {assignment}"),
            Self::Acknowledged(assignment) => write!(f, "acknowledged {assignment}"),
            Self::Renewed(address) => write!(f, "renewed {address}"),
            Self::Informed(address) => write!(f, "sent settings to {address}"),
            Self::Nak { wanted, reason } => write!(f, "refused {wanted}: {reason}"),
            Self::Declined(address) => {
                write!(f, "it declined {address}: another machine is using that address")
            }
            Self::Released(address) => write!(f, "it released {address}"),
            Self::AddressInUse(address) => write!(f, "it uses the pool address {address} without a lease"),
            Self::Ignored { reason, .. } => write!(f, "ignored: {reason}"),
            Self::Lookup { name, result } => write!(f, "looked up {name}: {result}"),
            Self::SizeAsked { file, .. } => write!(f, "told the size of {file}"),
            Self::Started { file, .. } => write!(f, "began to send {file}"),
            Self::Sent { file, bytes, .. } => write!(f, "sent {file} ({bytes} bytes)"),
            Self::Interrupted { file, bytes, reason, .. } => {
                write!(f, "{file} broke off after {bytes} bytes: {reason}")
            }
            Self::Refused { file, reason, .. } if file.is_empty() => write!(f, "refused: {reason}"),
            Self::Refused { file, reason, .. } => write!(f, "did not send {file}: {reason}"),
            Self::Script { profile: Some((name, revision)), .. } => {
                write!(f, "sent the boot script for profile {name}, revision {revision}")
            }
            Self::Script { profile: None, .. } => f.write_str("sent the boot script for its own disk"),
            Self::ScriptFailed { cause, .. } => write!(f, "told it to wait, because {cause}"),
            Self::Up => f.write_str("up"),
            Self::InstallStarted => f.write_str("the install starts, and is no longer armed"),
            Self::ProbeScript { .. } => f.write_str("sent the boot script for the probe"),
            Self::FactsReceived => f.write_str("it reported its hardware"),
            Self::Enrolled(mac) => write!(f, "enrolled {}", Mac(*mac)),
            Self::Replaced { old, new } => write!(f, "the board {new} replaced {old}"),
            Self::Power(result) => f.write_str(result),
            Self::Proxied(boot) => write!(f, "offered, by proxy, no address{boot}"),
            Self::KernelLacking { architecture, .. } => {
                write!(f, "told it to wait, because its profile has no kernel for {architecture}")
            }
            Self::TookAddress(address) => write!(f, "it took {address} from another DHCP server"),
        }
    }
}

impl Display for Assignment {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", self.address, self.boot)?;
        self.omitted_option.map_or(Ok(()), |code| write!(f, " (option {code} did not fit in the reply)"))
    }
}

/// Follows the address.
impl Display for BootOffer {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            BootOffer::NotAsked => Ok(()),
            BootOffer::TftpLoader(firmware) => write!(f, " and the {firmware} loader over TFTP"),
            BootOffer::HttpLoader(firmware) => write!(f, " and the {firmware} loader over HTTP"),
            BootOffer::Script => f.write_str(" and the boot script to iPXE"),
            BootOffer::ScriptAfterLoop => f.write_str(" and the boot script, to end a chainload loop"),
            BootOffer::LoaderMissing(firmware) => {
                write!(f, " but no boot file: there is no {firmware} loader; see `rackboot check`")
            }
            BootOffer::UnsupportedArchitecture(number) => {
                write!(f, " but no boot file: architecture {number} is unknown; try `node set --firmware`")
            }
            BootOffer::NotReserved => f.write_str(
                " but no boot file: only a node boots, and only on an address that is reserved for it",
            ),
            BootOffer::TftpShim(firmware) => write!(f, " and the {firmware} shim over TFTP"),
            BootOffer::HttpShim(firmware) => write!(f, " and the {firmware} shim over HTTP"),
            BootOffer::ShimMissing(firmware) => {
                write!(
                    f,
                    " but no boot file: its shim or GRUB for {firmware} is missing; see `rackboot check`"
                )
            }
            BootOffer::OwnDisk { .. } => f.write_str(" and no loader, so that it goes on to its own disk"),
            BootOffer::OfClass { has_url: true } => f.write_str(" and the URL of its class"),
            BootOffer::OfClass { has_url: false } => f.write_str(" and the options of its class"),
        }
    }
}

impl Display for Nak {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::HasOtherAddress(address) => write!(f, "its address is {address}"),
            Self::Taken => f.write_str("that address belongs to another machine"),
            Self::NotOffered => f.write_str("that address is not on offer"),
            Self::WrongNetwork => f.write_str("it asked on another network than that address is in"),
        }
    }
}

impl Display for Ignored {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Malformed => f.write_str("the packet is malformed"),
            Self::NotARequest => f.write_str("the packet is not a request"),
            Self::Bootp => f.write_str("it speaks BOOTP, not DHCP"),
            Self::NotEthernet => f.write_str("it has no usable Ethernet or InfiniBand address"),
            Self::UnservedInterface => f.write_str("it asked on an interface that is not served"),
            Self::UnknownRelay(address) => {
                write!(f, "it was relayed from {address}, which is in no served subnet")
            }
            Self::UnknownMachine => f.write_str("no node has this MAC address, and the network has no pool"),
            Self::WrongNetwork(address) => {
                write!(f, "its address, {address}, is not in the network where it asked")
            }
            Self::NoReservedAddress => f.write_str(
                "the interface that asked has no address of this IP version, and the network has no pool",
            ),
            Self::UnusableReservation(address) => write!(f, "its address, {address}, is not free for a node"),
            Self::PoolExhausted => f.write_str("the pool has no free address"),
            Self::ChoseOtherServer(address) => write!(f, "it chose the DHCP server at {address}"),
            Self::NoRecord(address) => write!(f, "{address} was not given to it by this server"),
            Self::LeaseStoreFailing => f.write_str("leases cannot be stored; see `rackboot status`"),
            Self::IntentLost => f.write_str("the list of nodes cannot be read; see `rackboot status`"),
            Self::Repeated => f.write_str("it repeated a request that is being answered"),
            Self::Busy => f.write_str("too many requests are under way"),
            Self::ChoseOtherServerV6 => f.write_str("it chose another DHCPv6 server"),
            Self::NoAddressAsked => f.write_str("it named no address, and prefixes are not delegated"),
            Self::NoIdentity => f.write_str("it shows no MAC address; have its relay add DHCPv6 option 79"),
            Self::NotBooting => {
                f.write_str("it asked for no boot file, and another server gives out addresses")
            }
            Self::UnknownToProxy => f.write_str("no node that boots from the network has this MAC address"),
        }
    }
}

impl Display for Lookup {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Answered => "answered",
            Self::NoSuchName => "no such name",
            Self::Forwarded => "forwarded",
            Self::Refused => "refused",
            Self::Failed => "failed",
        })
    }
}

impl Display for Interruption {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Silence => f.write_str("the client went silent"),
            Self::ClientLeft => f.write_str("the client left"),
            Self::ClientError(code) => write!(f, "the client sent error {code}"),
            Self::Unreadable => f.write_str("the file could not be read"),
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::NotFound => "no such file",
            Self::OutsideServedFolders => "the path leaves the served folders",
            Self::UnservedAddress => "the client's address is in no served subnet",
            Self::NotANode => "no node has the client's address",
            Self::ReadOnly => "files can only be read",
            Self::TextMode => "only binary (octet) mode is served",
            Self::Unreadable => "the server cannot read the file",
            Self::Damaged => "the stored copy is damaged",
            Self::BadRequest => "the request is malformed or too long",
            Self::BadRange => "the range lies outside the file",
            Self::NotItsOwn => "that is not the node's profile",
            Self::NotArmed => "no install is armed for the node",
            Self::TemplateFails => "its template fails; see `rackboot render`",
            Self::NotStored => "the start of the install cannot be stored",
            Self::OwnDisk => "there is none, so that it goes on to its own disk",
Self::DiffersByArchitecture => "that document differs by architecture; use the template value documents_url",
Self::Optional => "there is none, which is normal",
            Self::Garbled => "shim has made a file name of the firmware's boot entry; try another shim, with `node set --loader`",
            Self::LoaderMissing => "the node's shim and GRUB are not installed; see `rackboot check`",
            Self::BadFacts => "these are not facts as `rackboot probe --send` sends them",
            Self::FactsNotStored => "the facts cannot be stored",
            Self::Incomplete => "another file of its profile is not here; see `rackboot status`",
        })
    }
}
