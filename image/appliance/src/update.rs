//! Writing an update to the spare slot, and remembering how it went.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rackboot::cli::files;
use rackboot_admin::{disk, s3};
use serde::{Deserialize, Serialize};

use crate::bundle::{self, Manifest};
use crate::health::Abilities;
use crate::machine::{self, kept, run, running};
use crate::trial;

const SIGNERS: &str = "/usr/lib/rackboot-appliance/update-signers";
const SYSUPDATE: &str = "/usr/lib/systemd/systemd-sysupdate";
const RECORD: &str = "update.json";
/// Where the transfers in `sysupdate.d` look.
const INCOMING: &str = "incoming";

/// The last update that was written.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub version: String,
    /// During which it was written.
    boot: String,
    /// What the slot before it could do.
    pub abilities: Abilities,
    pub failure: Option<String>,
}

fn present_boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Record {
    pub fn load() -> Option<Self> {
        serde_json::from_slice(&fs::read(kept(RECORD)).ok()?).ok()
    }

    pub fn store(&self) -> Result<()> {
        Ok(disk::write_whole(&kept(RECORD), disk::PUBLIC, serde_json::to_vec(self)?)?)
    }

    /// None once it is running.
    pub fn outlook(&self, running: &str) -> Option<String> {
        let Self { version, boot, failure, .. } = self;
        match failure.as_deref().unwrap_or("it did not start, or lost power on trial") {
            _ if version == running => None,
            _ if *boot == present_boot() => Some(format!("Version {version} is tried at the next boot.")),
            cause => Some(format!("Version {version} was rolled back: {cause}.")),
        }
    }
}

fn fetch(source: &str, running: &str) -> Result<Manifest> {
    let is_newer = |Manifest { version, .. }: &Manifest| {
        let comparison = run(&["systemd-analyze", "compare-versions", version, "gt", running]);
        ensure!(
            comparison.is_ok(),
            "it has version {version}, which is not newer than the running {running}"
        );
        Ok(())
    };
    let bundle = match source.contains("://") {
        true => files::download(source, source)?.reader,
        false => rackboot::text::open(Path::new(source))?,
    };
    bundle::unpack(bundle, Path::new(SIGNERS), &kept(INCOMING), is_newer)
}

fn write_slot(source: &str, running: &str) -> Result<String> {
    let refused = || format!("nothing was changed, since {} cannot be used", s3::without_secrets(source));
    let Manifest { version, .. } = fetch(source, running).with_context(refused)?;
    let abilities = Abilities::now();
    if !abilities.include_serving() {
        eprintln!("warning: the daemon serves no network now; the update is kept only if it then does");
    }
    // What is in the spare slot may have the same version, or a higher one that failed.
    let _ = fs::remove_file(kept(RECORD));
    run(&[SYSUPDATE, "--instances-max=1", "vacuum"])?;
    let record = Record { version, boot: present_boot(), abilities, failure: None };
    record.store()?;
    run(&[SYSUPDATE, "update", &record.version]).inspect_err(|_| drop(fs::remove_file(kept(RECORD))))?;
    nix::unistd::sync();
    Ok(record.version)
}

pub fn install(source: &str, reboot: bool) -> Result<()> {
    let present = machine::version()?;
    ensure!(
        !trial::is_on(),
        "version {present} is still on trial, and the spare slot is its way back; wait a moment"
    );
    let lock = File::create(running("update.lock"))?;
    lock.try_lock().ok().context("another update is being written")?;
    let _ = fs::remove_dir_all(kept(INCOMING));
    fs::create_dir(kept(INCOMING))?;
    let written = write_slot(source, &present);
    fs::remove_dir_all(kept(INCOMING))?;
    println!(
        "Version {} is tried at the next boot. If it does not serve, {present} returns by itself.",
        written?
    );
    if reboot { run(&["systemctl", "reboot"]).map(drop) } else { Ok(()) }
}
