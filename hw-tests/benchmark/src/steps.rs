//! Times each step of a run, and notes what it cost the server.

use std::time::{Duration, Instant};

use crate::interruption;
use crate::meter::Meter;
use crate::report::{figure, megabytes, milliseconds, print_head, print_row};

struct Step {
    title: String,
    elapsed: Duration,
    cpu: Duration,
    peak_rss_bytes: u64,
}

impl Step {
    fn cells(&self) -> [String; 4] {
        let [elapsed, cpu] = [self.elapsed, self.cpu].map(|time| figure(milliseconds(&time)));
        [self.title.clone(), elapsed, cpu, figure(megabytes(self.peak_rss_bytes))]
    }
}

pub struct Steps<'a> {
    meter: &'a Meter,
    taken: Vec<Step>,
    /// Between the steps too.
    peak_rss_bytes: u64,
}

impl<'a> Steps<'a> {
    pub fn new(meter: &'a Meter) -> Self {
        Self { meter, taken: Vec::new(), peak_rss_bytes: 0 }
    }

    /// The server must run both before and after.
    pub fn take<T>(&mut self, title: &str, work: impl FnOnce() -> T) -> T {
        self.note_peak();
        self.take_from_stopped(title, work)
    }

    pub fn take_from_stopped<T>(&mut self, title: &str, work: impl FnOnce() -> T) -> T {
        interruption::check();
        eprint!("{title}: ");
        let (began, cpu_before) = (Instant::now(), self.meter.cpu_time());
        let result = work();
        let (elapsed, cpu) = (began.elapsed(), self.meter.cpu_time() - cpu_before);
        let step = Step { title: title.into(), elapsed, cpu, peak_rss_bytes: self.note_peak() };
        let [_, elapsed, _, peak] = step.cells();
        eprintln!("{elapsed} ms, {peak} MB");
        self.taken.push(step);
        result
    }

    /// Returns the peak since the last call. It is lost with the process, so call this before a stop.
    pub fn note_peak(&mut self) -> u64 {
        let peak = self.meter.take_peak_rss_bytes();
        self.peak_rss_bytes = self.peak_rss_bytes.max(peak);
        peak
    }

    pub fn overall_peak_rss_bytes(&mut self) -> u64 {
        self.note_peak();
        self.peak_rss_bytes
    }

    pub fn print(&self, server: &str) {
        print_head("Each step", &format!("Step | Time, ms | The {server}'s CPU, ms | Its peak RSS, MB"));
        self.taken.iter().for_each(|step| print_row(&step.cells()));
    }
}
