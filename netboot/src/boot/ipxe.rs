//! Scripts for iPXE.

use rackboot_contract::model::{Architecture, FileRole, LocalBoot, Mac};

use super::probe::{PROBE_FILES, PROBE_FOLDER};
use super::script::Branch;
use super::{LACKING_FOLDER, SCRIPT_PATH};
use crate::site::Network;

const PROBE_CMDLINE: &str = "console=ttyS0,115200 console=tty0 quiet panic=10";
/// UEFI goes on to its next boot entry only after a failure.
const EXIT: &str = "exit 1";
/// Many a BIOS hangs when a PXE ROM returns.
const SANBOOT: &str = "sanboot --no-describe --drive 0x80 || exit 1";
/// In milliseconds without progress. Otherwise iPXE waits for ever on a server that has lost its power.
const PATIENCE: &str = "--timeout=30000";

pub(super) fn own_disk(name: &str, way: Option<LocalBoot>) -> String {
    format!("#!ipxe\necho rackboot: {name} boots its own disk\n{}\n", handover(way))
}

fn handover(way: Option<LocalBoot>) -> String {
    match way {
        Some(LocalBoot::Exit) => EXIT.into(),
        Some(LocalBoot::Sanboot) => SANBOOT.into(),
        None => format!("iseq ${{platform}} efi && {EXIT} ||\n{SANBOOT}"),
    }
}

/// If the probe cannot be loaded, the machine goes on to its own disk.
pub(super) fn probe(origin: &str, mac: Mac, wait: u32) -> String {
    let ([kernel, initrd], disk) = (PROBE_FILES, handover(None));
    format!(
        "#!ipxe\n\
         echo rackboot: this unknown machine boots the probe\n\
         imgfree\n\
         kernel --name kernel {origin}/{PROBE_FOLDER}{kernel} initrd={initrd} {PROBE_CMDLINE} \
         rackboot.url={origin} rackboot.mac={mac} rackboot.wait={wait} || goto disk\n\
         initrd --name {initrd} {origin}/{PROBE_FOLDER}{initrd} || goto disk\n\
         boot ||\n\
         :disk\n\
         {disk}\n"
    )
}

/// Without `branches` it only waits. A retry starts from DHCP, so that it follows a profile that was repaired
/// meanwhile, and finds another controller if this one is gone.
pub(super) fn profile(news: &str, branches: Option<&[Branch<'_>]>, network: &Network) -> String {
    let (origin, configurator) = (&network.origin, if network.is_ipv4() { "dhcp" } else { "ipv6" });
    let steps = match branches {
        None => String::new(),
        Some([only @ Branch { architecture: None, .. }]) => load(only),
        Some(branches) => choose(branches, origin),
    };
    format!(
        "#!ipxe\n\
         echo rackboot: {news}\n\
         {steps}\
         :retry\n\
         echo rackboot: trying again in 5 seconds\n\
         sleep 5\n\
         ifconf --configurator {configurator} ${{netX/ifname}} ||\n\
         chain --replace --autofree {PATIENCE} ${{filename}} ||\n\
         chain --replace --autofree {PATIENCE} {origin}/{SCRIPT_PATH} || goto retry\n"
    )
}

fn choose(branches: &[Branch<'_>], origin: &str) -> String {
    let (mut tests, mut loads) = (String::new(), String::new());
    for (architecture, branch) in branches.iter().filter_map(|branch| Some((branch.architecture?, branch))) {
        let builds: &[&str] = match architecture {
            Architecture::X86_64 => &["x86_64", "i386"],
            Architecture::Arm64 => &["arm64"],
        };
        tests.extend(
            builds.iter().map(|build| format!("iseq ${{buildarch}} {build} && goto {architecture} ||\n")),
        );
        loads += &format!("goto retry\n:{architecture}\n{}", load(branch));
    }
    format!(
        "{tests}\
         echo rackboot: the profile has no kernel for ${{buildarch}}\n\
         imgfetch {PATIENCE} {origin}/{LACKING_FOLDER}${{buildarch}} ||\n\
         imgfree\n\
         {loads}"
    )
}

fn load(Branch { boot, cmdline, .. }: &Branch<'_>) -> String {
    let fetch = |command: &str, role: FileRole<'_>| {
        format!("{command} {PATIENCE} --name {role} {}", boot.url_of(role))
    };
    let kernel = format!("{} {cmdline}", fetch("kernel", FileRole::Kernel));
    let steps =
        [kernel].into_iter().chain(boot.initrds().map(|role| fetch("initrd", role))).chain(["boot".into()]);
    steps.fold("imgfree\n".into(), |text, step| text + step.trim_end() + " || goto retry\n")
}
