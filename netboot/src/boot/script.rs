//! The iPXE script of one node.

use std::net::Ipv4Addr;

use rackboot_contract::model::{FileRole, LocalBoot};
use rackboot_contract::template::Boot;

use super::SCRIPT_PATH;
use crate::event::{Event, Protocol};
use crate::tables::Tables;

#[derive(Debug, PartialEq, Eq)]
pub struct Script {
    pub text: String,
    /// The profile and revision that it boots, nothing for the node's own disk, or why it only waits.
    target: Result<Option<(Box<str>, u32)>, Box<str>>,
}

impl Script {
    /// A node is known by its source address, so it can ask for no script but its own.
    pub fn for_address(tables: &Tables, client: Ipv4Addr) -> Option<Self> {
        let port = tables.intent.inventory.by_ip(client).filter(|port| !port.is_bmc())?;
        let (node, network) = (port.node(), tables.site.network_of(client)?);
        let name = node.name();
        let Some(live) = tables.intent.resolve(node).profile() else {
            let handover = match node.local_boot() {
                Some(LocalBoot::Exit) => EXIT.into(),
                Some(LocalBoot::Sanboot) => SANBOOT.into(),
                None => format!("iseq ${{platform}} efi && {EXIT} ||\n{SANBOOT}"),
            };
            return Some(Self {
                text: format!("#!ipxe\necho rackboot: {name} boots its own disk\n{handover}\n"),
                target: Ok(None),
            });
        };
        let boot = Boot {
            port,
            subnet: &network.subnet,
            addressing: &tables.site.addressing,
            revision: &live.revision,
        };
        let (profile, revision) = (live.name(), live.revision.number);
        let (steps, target) = match live.cmdline(&boot) {
            Ok(cmdline) => (load(&boot, &cmdline), Ok(Some((profile.into(), revision)))),
            Err(cause) => (
                format!("echo rackboot: its command line is broken; see rackboot why {name}\n"),
                Err(cause.into()),
            ),
        };
        // A retry asks for the script anew, so that it follows a profile that was repaired meanwhile.
        let text = format!(
            "#!ipxe\n\
             echo rackboot: {name} boots {profile}, revision {revision}\n\
             {steps}\
             :retry\n\
             echo rackboot: trying again in 5 seconds\n\
             sleep 5\n\
             ifconf --configurator dhcp ${{netX/ifname}} ||\n\
             chain --replace --autofree {origin}/{SCRIPT_PATH} || goto retry\n",
            origin = network.origin,
        );
        Some(Self { text, target })
    }

    pub fn into_parts(self, protocol: Protocol) -> (String, Event) {
        let event = match self.target {
            Ok(profile) => Event::Script { protocol, profile },
            Err(cause) => Event::ScriptFailed { protocol, cause },
        };
        (self.text, event)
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
