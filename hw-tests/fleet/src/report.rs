//! What became of a fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Report {
    /// From the first power-on until each machine had played its role, shortest first.
    pub times: Vec<Duration>,
    pub unfinished: usize,
    pub wrong_answers: Vec<String>,
    /// Counted by the step at which firmware gave up.
    pub power_cycles: BTreeMap<&'static str, usize>,
    /// Counted by the step after which the boot script started over.
    pub script_retries: BTreeMap<&'static str, usize>,
    /// The address and MAC of every DHCPACK on the cable, even of those that were then lost.
    pub acknowledged: BTreeSet<(Ipv4Addr, String)>,
    pub frames: u64,
    pub frames_lost: u64,
    /// The longest that the simulator was away from the cable. The fleet was the bottleneck if this is long.
    pub longest_round: Duration,
}

impl Report {
    #[track_caller]
    pub fn assert_all_finished(&self) {
        assert!(self.unfinished == 0 && self.wrong_answers.is_empty(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unfinished, power_cycles, script_retries, frames, frames_lost, longest_round, .. } = self;
        let (finished, last) = (self.times.len(), self.times.last().copied().unwrap_or_default());
        write!(
            out,
            "{finished} finished in {last:.1?}, {unfinished} did not, {} got a wrong answer; \
             power cycles {power_cycles:?}, script retries {script_retries:?}; \
             {frames_lost} of {frames} frames lost; longest round {longest_round:.0?}",
            self.wrong_answers.len()
        )?;
        self.wrong_answers.iter().take(5).try_for_each(|answer| write!(out, "\n{answer}"))
    }
}
