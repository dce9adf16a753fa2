//! The clients. Each checks every answer, and panics on one that is wrong or missing: the link loses nothing.
//!
//! Those that run at full speed spin rather than sleep. On a veth pair the server would pay for waking them,
//! and a server that sends one packet at a time would pay the most.

pub mod dhcp;
pub mod dhcp6;
pub mod dns;
mod download;
mod exchange;
pub mod http;
mod steady;
pub mod tftp;

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_COUNT: Duration = Duration::from_secs(10);

/// When to start no more work. What is in flight is always finished.
#[derive(Clone, Copy)]
pub enum Limit {
    /// A slow server is let off after [`LONGEST_COUNT`], and judged by what it did until then.
    Count(u64),
    Time(Duration),
}

pub struct Outcome {
    /// Exchanges, queries or megabytes.
    pub work: f64,
    pub elapsed: Duration,
    /// Of each whole exchange or download.
    pub latencies: Vec<Duration>,
}

/// Counts and times the jobs of one run.
struct Progress {
    limit: Limit,
    began: Instant,
    last_finish: Instant,
    started: u64,
    latencies: Vec<Duration>,
}

impl Progress {
    fn new(limit: Limit) -> Self {
        let now = Instant::now();
        Self { limit, began: now, last_finish: now, started: 0, latencies: Vec::new() }
    }

    /// The number of the next job, if the limit allows one.
    fn start_job(&mut self) -> Option<u64> {
        let allowed = match self.limit {
            Limit::Count(count) => self.started < count && self.last_finish - self.began < LONGEST_COUNT,
            Limit::Time(time) => self.last_finish - self.began < time,
        };
        allowed.then(|| {
            self.started += 1;
            self.started - 1
        })
    }

    fn finish_job(&mut self, began: Instant) {
        self.last_finish = Instant::now();
        self.latencies.push(self.last_finish - began);
    }

    fn is_waiting(&self) -> bool {
        let open = self.started - self.latencies.len() as u64;
        crate::interruption::check();
        assert!(self.last_finish.elapsed() < PATIENCE, "{open} of {} jobs got no answer", self.started);
        open > 0
    }

    fn outcome(self, work_per_job: f64) -> Outcome {
        let work = self.started as f64 * work_per_job;
        Outcome { work, elapsed: self.last_finish - self.began, latencies: self.latencies }
    }
}
