//! What a run has found, and the same as Markdown tables.

use std::time::Duration;

use rackboot_benchmark::meter::Meter;
use rackboot_benchmark::report::{
    figure, megabytes, percentile_ms, print_figure, print_head, print_row, times, verdict, with_commas,
};

const INVENTORY_TARGET_SECONDS: f64 = 120.0;
/// Memory counts as back at its resting level below this multiple of it.
const RESTING_RATIO: f64 = 1.1;

pub struct Inventory {
    pub bmcs: usize,
    pub healthy: usize,
    pub elapsed: Duration,
    pub cpu: Duration,
    pub peak_rss_bytes: u64,
    pub requests: u64,
    pub connections: u64,
    /// Before and during it.
    pub dhcp_latencies: [Vec<Duration>; 2],
}

pub struct Storing {
    pub records: usize,
    pub json_bytes: usize,
    pub sent_bytes: usize,
    pub written_bytes: u64,
    pub file_bytes: u64,
    pub peak: Memory,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory {
    pss_bytes: u64,
    anonymous_bytes: u64,
}

impl Memory {
    pub fn of(meter: &Meter) -> Self {
        Self { pss_bytes: meter.pss_bytes(), anonymous_bytes: meter.anonymous_pss_bytes() }
    }

    /// By anonymous memory. The rest of PSS is the program's own file, of which more is mapped once more has run.
    fn against(self, rest: Self) -> f64 {
        self.anonymous_bytes as f64 / rest.anonymous_bytes as f64
    }
}

/// The daemon's memory at one moment.
pub struct Level {
    pub title: &'static str,
    pub memory: Memory,
    pub must_be_at_rest: bool,
}

impl Inventory {
    pub fn print(mut self) {
        let [bmcs, healthy] = [self.bmcs, self.healthy].map(|count| with_commas(count as u64));
        print_head(&format!("{bmcs} BMCs, of which {healthy} are healthy"), "Figure | Measured | Target");
        let title = "From `bmc login` until every healthy BMC is read, s";
        print_figure(title, self.elapsed.as_secs_f64(), Some(INVENTORY_TARGET_SECONDS));
        print_figure("The daemon's CPU meanwhile, with DHCP, s", self.cpu.as_secs_f64(), None);
        print_figure("Its peak RSS, MB", megabytes(self.peak_rss_bytes), None);
        print_figure("Requests to each BMC", self.requests as f64 / self.bmcs as f64, None);
        print_figure("Connections to each BMC", self.connections as f64 / self.bmcs as f64, None);

        print_head("DHCP latency", "When | Requests | p50, ms | p99, ms | Worst, ms");
        let [before, during] = self.dhcp_latencies.each_mut().map(|latencies| {
            latencies.sort_unstable();
            (
                with_commas(latencies.len() as u64),
                [50, 99, 100].map(|percent| percentile_ms(latencies, percent)),
            )
        });
        let ratios = [0, 1, 2].map(|column| times(during.1[column] / before.1[column]));
        for (title, count, [p50, p99, worst]) in [
            ("Before", before.0, before.1.map(figure)),
            ("While the BMCs are read", during.0, during.1.map(figure)),
            ("Ratio", String::new(), ratios),
        ] {
            print_row(&[title.into(), count, p50, p99, worst]);
        }
    }
}

impl Storing {
    pub fn print(&self) {
        print_head(
            &format!("{} fact records", with_commas(self.records as u64)),
            "Figure | Measured | Target",
        );
        let kilobytes_each = |bytes: usize| bytes as f64 / 1e3 / self.records as f64;
        print_figure("Each as JSON, kB", kilobytes_each(self.json_bytes), None);
        print_figure("Each as it is sent, kB", kilobytes_each(self.sent_bytes), None);
        print_figure("Written to store them, MB", megabytes(self.written_bytes), None);
        print_figure("`hardware.redb`, with the BMCs' facts, MB", megabytes(self.file_bytes), None);
    }
}

/// The first is the resting level.
pub fn print_levels(levels: &[Level]) {
    print_head(
        "The daemon's memory",
        "When | PSS, MB | Of that, anonymous, MB | Anonymous, against rest | Target",
    );
    for Level { title, memory, must_be_at_rest } in levels {
        let ratio = memory.against(levels[0].memory);
        let judge = || verdict(format!("under {RESTING_RATIO}x"), Some(ratio < RESTING_RATIO));
        let [pss, anonymous] =
            [memory.pss_bytes, memory.anonymous_bytes].map(|bytes| figure(megabytes(bytes)));
        print_row(&[
            (*title).into(),
            pss,
            anonymous,
            times(ratio),
            must_be_at_rest.then(judge).unwrap_or_default(),
        ]);
    }
}
