//! What the screen and the serial port show. Nobody can log in there.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::OFlag;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use rackboot::cli::output::{attention, count, table};
use rackboot::cli::status::describe_readiness;
use rackboot::config::DEFAULT_PATH;
use rackboot_contract::api::{Status, SyncStatus};
use rackboot_contract::model::Mac;

use crate::machine::{self, Trouble, kept, run};
use crate::rendering::SSH_KEYS;
use crate::setup::{HOST_KEY, REBOOT_NOTE, applied, missing_interfaces};
use crate::trial;
use crate::update::Record;

const INTERVAL: Duration = Duration::from_secs(5);
/// Each with what comes before a new text: a screen is cleared, and a serial line keeps its past.
const CONSOLES: [(&str, &str); 2] = [("/dev/tty1", "\x1b[H\x1b[J"), ("/dev/ttyS0", "\n")];

/// By name: the MAC address, the link, and the addresses.
fn ports() -> Result<BTreeMap<String, [String; 3]>> {
    let mut ports = BTreeMap::<String, [String; 3]>::new();
    for entry in getifaddrs()?.filter(|entry| !entry.flags.contains(InterfaceFlags::IFF_LOOPBACK)) {
        let [mac, link, addresses] = ports.entry(entry.interface_name).or_default();
        *link = match [InterfaceFlags::IFF_UP, InterfaceFlags::IFF_RUNNING]
            .map(|flag| entry.flags.contains(flag))
        {
            [false, _] => "unused",
            [_, false] => "no link",
            _ => "up",
        }
        .into();
        let Some(address) = entry.address else { continue };
        if let Some(bytes) = address.as_link_addr().and_then(|link| link.addr()) {
            *mac = Mac(bytes).to_string();
        } else if let Some(v4) = address.as_sockaddr_in() {
            write!(addresses, "{} ", v4.ip())?;
        } else if let Some(v6) = address.as_sockaddr_in6().filter(|v6| !v6.ip().is_unicast_link_local()) {
            write!(addresses, "{} ", v6.ip())?;
        }
    }
    Ok(ports)
}

fn port_troubles() -> Vec<String> {
    let missing = |name| format!("there is no interface {name}; check its name or mac in rackboot.toml");
    match machine::running(REBOOT_NOTE).exists() {
        true => vec!["the settings have changed, and wait for a reboot".into()],
        false => missing_interfaces().into_iter().map(missing).collect(),
    }
}

/// It holds no time, so that it changes only with the state.
fn following(sync: &SyncStatus) -> String {
    let upstream = sync.domain.as_ref().map_or("OpenCHAMI".into(), |domain| format!("domain {domain}"));
    let generation =
        sync.accepted.map_or("no generation yet".into(), |one| format!("generation {}", one.number));
    let state = if sync.conditions.iter().all(|one| one.status) { "in sync" } else { "not in sync" };
    format!("Following {upstream}: {state}, {generation}, {}.", count(sync.overrides, "override"))
}

fn describe_daemon(status: Status, out: &mut String) -> Result<()> {
    describe_readiness(&status.readiness, out)?;
    writeln!(out, "{}", status.sync.as_ref().map_or("Following no plane.".into(), following))?;
    attention(status.conditions.into_iter().filter(|one| !one.status).map(|one| one.message), out)
}

pub fn screen() -> Result<String> {
    let (version, ports, mut out) = (machine::version()?, ports()?, String::new());
    let state = if trial::is_on() { ", on trial" } else { "" };
    writeln!(out, "rackboot appliance {}, version {version}{state}", nix::unistd::gethostname()?.display())?;
    if let Some(outlook) = Record::load().and_then(|record| record.outlook(&version)) {
        writeln!(out, "{outlook}")?;
    }
    writeln!(out)?;
    let rows =
        ports.iter().map(|(name, [mac, link, addresses])| [name, mac, link, addresses].map(String::clone));
    table([["PORT", "MAC", "LINK", "ADDRESSES"].map(String::from)].into_iter().chain(rows), &mut out)?;
    let fingerprint = run(&["ssh-keygen", "-l", "-f", &kept(HOST_KEY).to_string_lossy()]).unwrap_or_default();
    let has_keys = fs::metadata(applied(SSH_KEYS)).is_ok_and(|keys| keys.len() > 0);
    let access = if has_keys { "" } else { " (no ssh_keys are set)" };
    writeln!(out, "\nSSH host key: {}{access}\n", fingerprint.split(' ').nth(1).unwrap_or("none"))?;
    attention(Trouble::ALL.into_iter().filter_map(Trouble::message).chain(port_troubles()), &mut out)?;
    match machine::status() {
        Ok(status) => describe_daemon(status, &mut out)?,
        Err(_) if !Path::new(DEFAULT_PATH).exists() => {
            writeln!(out, "No node can boot: no [[network]] is configured.")?
        }
        Err(_) => {
            let last = run(&[
                "journalctl",
                "--boot",
                "--unit=rackboot",
                "--grep=^error: ",
                "--lines=1",
                "--output=cat",
                "--quiet",
            ]);
            writeln!(out, "No node can boot: the daemon is not running.")?;
            attention(last.ok().filter(|line| !line.is_empty()), &mut out)?;
        }
    }
    Ok(out)
}

pub fn keep_showing() -> Result<()> {
    let mut shown = String::new();
    loop {
        let screen = screen()?;
        for (device, start) in CONSOLES.into_iter().filter(|_| screen != shown) {
            // A machine may have only one of the two, and one that nobody reads must not hold up the other.
            let console = File::options()
                .write(true)
                .custom_flags((OFlag::O_NOCTTY | OFlag::O_NONBLOCK).bits())
                .open(device);
            let _ = console.and_then(|mut console| console.write_all([start, &screen].concat().as_bytes()));
        }
        shown = screen;
        std::thread::sleep(INTERVAL);
    }
}
