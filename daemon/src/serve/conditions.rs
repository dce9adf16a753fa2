//! What is wrong with the daemon just now, if anything.

use std::collections::BTreeMap;
use std::fmt::Display;

use parking_lot::Mutex;
use rackboot_contract::api::Condition;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    ConfigurationApplied,
    Listening,
    NetworksServed,
    LoadersPresent,
    IntentRead,
    IntentStored,
    UpstreamRead,
    LeasesRead,
    LeasesStored,
    HistoryStored,
    NeighboursFit,
    ProbePresent,
    HardwareStored,
    NodesEnrolled,
    BmcsTrusted,
    DevicesHealthy,
    ProfilesDistinct,
}

/// Each check with its reason when it fails, and what that means for the operator.
const CHECKS: [(Check, &str, &str); 17] = [
    (Check::ConfigurationApplied, "ReloadRefused", "the previous configuration goes on serving"),
    (Check::Listening, "CannotListen", "rackboot keeps trying"),
    (Check::NetworksServed, "Waiting", "serving starts as soon as that changes"),
    (Check::LoadersPresent, "NoLoader", "install Debian's ipxe package, or set loader_dir"),
    (
        Check::IntentRead,
        "Unreadable",
        "no node can boot; restore the file, or move it away and `rackboot apply` an export or import the nodes",
    ),
    (Check::IntentStored, "WriteFailed", "nodes go on booting; edits fail until the disk has room and works"),
    (
        Check::UpstreamRead,
        "Unreadable",
        "nodes go on booting, but nothing is synced; use `rackboot leave`, and join again",
    ),
    (
        Check::LeasesRead,
        "Unreadable",
        "nodes go on booting, but pools are closed; restart, and if the file is damaged move it away first",
    ),
    (
        Check::LeasesStored,
        "WriteFailed",
        "nodes go on booting, but pools are closed until the disk has room and works",
    ),
    (
        Check::HistoryStored,
        "WriteFailed",
        "only the latest events are kept, in memory; if the file is damaged, move it away",
    ),
    (
        Check::NeighboursFit,
        "LimitTooLow",
        "raise net.ipv4.neigh.default.gc_thresh3, as the sysctl file of rackboot does",
    ),
    (Check::ProbePresent, "NoProbe", "make it with image/probe/build, or set probe_dir"),
    (
        Check::HardwareStored,
        "WriteFailed",
        "nodes go on booting, but discovery and power fail; if the file is damaged, move it away and restart",
    ),
    (Check::NodesEnrolled, "Refused", "rackboot keeps trying"),
    (Check::BmcsTrusted, "NeedsOperator", "see `rackboot bmc list`"),
    (Check::DevicesHealthy, "DeviceFault", "see `rackboot device list --unhealthy`"),
    (Check::ProfilesDistinct, "Tie", "they boot as before until you raise one with --priority"),
];

/// The message of each check that fails.
#[derive(Default)]
pub struct Conditions(Mutex<BTreeMap<Check, String>>);

impl Conditions {
    /// Logs the outcome if it differs from the last.
    pub fn report<T, E: Display>(&self, check: Check, outcome: &Result<T, E>) {
        let message = outcome.as_ref().err().map(|error| format!("{error:#}; {}", CHECKS[check as usize].2));
        let before = match message.clone() {
            Some(message) => self.0.lock().insert(check, message),
            None => self.0.lock().remove(&check),
        };
        match message {
            same if same == before => {}
            Some(message) => tracing::warn!("{message}"),
            None => tracing::info!("{check:?} holds again"),
        }
    }

    pub fn failure(&self, check: Check) -> Option<String> {
        self.0.lock().get(&check).cloned()
    }

    pub fn all(&self) -> Vec<Condition> {
        let condition = |(check, reason, _): (Check, &str, &str)| {
            Condition::new(&format!("{check:?}"), self.failure(check).map(|message| (reason, message)))
        };
        CHECKS.map(condition).into()
    }
}

/// The kernel forgets neighbours past its limit, and then cannot answer them.
pub fn neighbours_fit(machines: usize, limit: Option<usize>) -> Result<(), String> {
    match limit {
        Some(limit) if machines * 10 > limit * 9 => Err(format!(
            "the kernel keeps at most {limit} neighbours, too few for the machines on the served links"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_checks() {
        assert!(CHECKS.iter().enumerate().all(|(position, (check, ..))| *check as usize == position));
    }

    #[test]
    fn n7_a_thousand_machines_are_too_many_for_the_default_neighbour_limit() {
        assert!(neighbours_fit(1000, Some(1024)).unwrap_err().contains("1024 neighbours"));
        assert_eq!(neighbours_fit(80, Some(1024)), Ok(()));
        assert_eq!(neighbours_fit(1000, Some(16_384)), Ok(()));
    }
}
