//! Times each step of a run, and notes what it cost the plane.

use std::time::Instant;

use rackboot_benchmark::interruption;
use rackboot_benchmark::meter::Meter;

use crate::results::Step;

pub struct Steps<'a> {
    meter: &'a Meter,
    pub taken: Vec<Step>,
    /// Between the steps too.
    peak_rss_bytes: u64,
}

impl<'a> Steps<'a> {
    pub fn new(meter: &'a Meter) -> Self {
        Self { meter, taken: Vec::new(), peak_rss_bytes: 0 }
    }

    /// The plane must run both before and after.
    pub fn take<T>(&mut self, title: &str, work: impl FnOnce() -> T) -> T {
        self.note_peak();
        self.take_from_stopped(title, work)
    }

    pub fn take_from_stopped<T>(&mut self, title: &str, work: impl FnOnce() -> T) -> T {
        interruption::check();
        eprint!("{title}: ");
        let (began, cpu_before) = (Instant::now(), self.meter.cpu_time());
        let result = work();
        let (elapsed, plane_cpu) = (began.elapsed(), self.meter.cpu_time() - cpu_before);
        let step = Step { title: title.into(), elapsed, plane_cpu, peak_rss_bytes: self.note_peak() };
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
}
