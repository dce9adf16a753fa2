//! The iPXE script of one machine.

use std::net::Ipv4Addr;

use rackboot_contract::model::{FileRole, LocalBoot};
use rackboot_contract::template::Boot;

use super::SCRIPT_PATH;
use super::probe::{Errand, PROBE_FILES, PROBE_FOLDER};
use crate::event::{Event, Protocol};
use crate::site::Site;
use crate::tables::Tables;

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

impl Script {
    /// A node is known by its source address, so it can ask for no script but its own.
    pub fn for_address(tables: &Tables, client: Ipv4Addr) -> Option<Self> {
        let port = tables.intent.inventory.by_ip(client).filter(|port| !port.is_bmc())?;
        let (node, network) = (port.node(), tables.site.network_of(client)?);
        let name = node.name();
        let Some(live) = tables.intent.resolve(node).profile() else {
            return Some(Self::of_own_disk(name, node.local_boot()));
        };
        let boot = Boot {
            port,
            subnet: &network.subnet,
            addressing: &tables.site.addressing,
            revision: &live.revision,
        };
        let (profile, revision) = (live.name(), live.revision.number);
        let (steps, target) = match live.cmdline(&boot) {
            Ok(cmdline) => (load(&boot, &cmdline), Target::Profile(profile.into(), revision)),
            Err(cause) => (
                format!("echo rackboot: its command line is broken; see rackboot why {name}\n"),
                Target::Wait(cause.into()),
            ),
        };
        let retry = retry(&network.origin);
        Some(Self {
            text: format!(
                "#!ipxe\necho rackboot: {name} boots {profile}, revision {revision}\n{steps}{retry}"
            ),
            target,
        })
    }

    fn of_own_disk(name: &str, way: Option<LocalBoot>) -> Self {
        let text = format!("#!ipxe\necho rackboot: {name} boots its own disk\n{}\n", handover(way));
        Self { text, target: Target::OwnDisk }
    }

    /// For a machine with a pool address. If the probe cannot be loaded, it goes on to its own disk.
    pub fn for_stranger(site: &Site, client: Ipv4Addr, errand: Errand) -> Option<Self> {
        let (origin, [kernel, initrd]) = (&site.network_of(client)?.origin, PROBE_FILES);
        Some(match errand {
            Errand::OwnDisk => Self::of_own_disk("this unknown machine", None),
            Errand::AskAgain => Self {
                text: format!("#!ipxe\n{}", retry(origin)),
                target: Target::Wait("it has yet to take its own address".into()),
            },
            Errand::Probe(mac) => {
                let (wait, disk) = (site.config.probe_wait.0, handover(None));
                let text = format!(
                    "#!ipxe\n\
                     echo rackboot: this unknown machine boots the probe\n\
                     imgfree\n\
                     kernel --name kernel {origin}/{PROBE_FOLDER}{kernel} initrd={initrd} {PROBE_CMDLINE} \
                     rackboot.url={origin} rackboot.mac={mac} rackboot.wait={wait} || goto disk\n\
                     initrd --name {initrd} {origin}/{PROBE_FOLDER}{initrd} || goto disk\n\
                     boot ||\n\
                     :disk\n\
                     {disk}\n"
                );
                Self { text, target: Target::Probe }
            }
        })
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

const PROBE_CMDLINE: &str = "console=ttyS0,115200 console=tty0 quiet panic=10";

/// It asks for the script anew, so that it follows a profile that was repaired meanwhile.
fn retry(origin: &str) -> String {
    format!(
        ":retry\n\
         echo rackboot: trying again in 5 seconds\n\
         sleep 5\n\
         ifconf --configurator dhcp ${{netX/ifname}} ||\n\
         chain --replace --autofree {origin}/{SCRIPT_PATH} || goto retry\n"
    )
}

fn handover(way: Option<LocalBoot>) -> String {
    match way {
        Some(LocalBoot::Exit) => EXIT.into(),
        Some(LocalBoot::Sanboot) => SANBOOT.into(),
        None => format!("iseq ${{platform}} efi && {EXIT} ||\n{SANBOOT}"),
    }
}

/// UEFI goes on to its next boot entry only after a failure.
const EXIT: &str = "exit 1";
/// Many a BIOS hangs when a PXE ROM returns.
const SANBOOT: &str = "sanboot --no-describe --drive 0x80 || exit 1";

fn load(boot: &Boot<'_>, cmdline: &str) -> String {
    let kernel = format!("kernel --name kernel {} {cmdline}", boot.url_of(FileRole::Kernel));
    let initrds = (0..boot.revision.profile.initrds.len()).map(FileRole::Initrd);
    let initrds = initrds.map(|role| format!("initrd --name {role} {}", boot.url_of(role)));
    let steps = [kernel].into_iter().chain(initrds).chain(["boot".into()]);
    steps.fold("imgfree\n".into(), |text, step| text + step.trim_end() + " || goto retry\n")
}
