//! Judging a new slot. It has one try, so any reboot before it is marked good brings the old one back.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::health::{self, Abilities};
use crate::machine::{self, run, running};
use crate::update::Record;

/// systemd-boot sets it for an entry whose tries it counts.
const COUNTED: &str = "/sys/firmware/efi/efivars/LoaderBootCountPath-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
/// The units look for it too.
const PASSED: &str = "passed";
/// A switch may take a minute to bring a port up.
const PATIENCE: Duration = Duration::from_secs(180);
/// The daemon must have run for so long, and not have died so often.
const STEADY_SECONDS: u64 = 20;
const MAX_RESTARTS: u32 = 3;

pub fn is_on() -> bool {
    Path::new(COUNTED).exists() && !running(PASSED).exists()
}

fn shortfall(before: &Abilities) -> Option<String> {
    match machine::status() {
        Ok(status) if status.uptime_seconds >= STEADY_SECONDS => {
            Abilities::with(&status).shortfall(before, &health::networks())
        }
        _ => Some("the daemon does not keep running".into()),
    }
}

fn is_dying() -> bool {
    let restarts = run(&["systemctl", "show", "--value", "--property=NRestarts", "rackboot"]);
    restarts.is_ok_and(|count| count.trim().parse().is_ok_and(|count: u32| count >= MAX_RESTARTS))
}

fn find_fault(before: &Abilities) -> Option<String> {
    // dm-verity checks only what is read.
    if File::open("/dev/mapper/root").and_then(|mut root| io::copy(&mut root, &mut io::sink())).is_err() {
        return Some("its root is damaged on the disk".into());
    }
    let began = Instant::now();
    loop {
        let cause = shortfall(before)?;
        if began.elapsed() > PATIENCE || is_dying() {
            return Some(cause);
        }
        std::thread::sleep(Duration::from_secs(2));
    }
}

/// When it fails, its unit reboots the machine.
pub fn judge() -> Result<()> {
    if !is_on() {
        return Ok(());
    }
    let mut record = Record::load().unwrap_or_default();
    if let Some(cause) = find_fault(&record.abilities) {
        record.failure = Some(cause.clone());
        record.store()?;
        bail!("this slot is not kept: {cause}");
    }
    run(&["/usr/lib/systemd/systemd-bless-boot", "good"])?;
    std::fs::write(running(PASSED), "")?;
    // Only now may the store move on to a format that the old slot cannot read.
    let _ = run(&["systemctl", "stop", "var-lib-rackboot-format.mount"]);
    Ok(())
}
