//! What a run has found, and the same as Markdown tables.

use std::time::Duration;

use rackboot_benchmark::report::{
    figure, median, megabytes, milliseconds, print_figure, print_head, print_row,
};

const MEMORY_TARGET_MB: f64 = 200.0;
const EDIT_TARGET_MS: f64 = 250.0;
const IDLE_TARGET_BYTES: f64 = 1000.0;
/// Three whole watches. A shorter rest may see none, and proves nothing.
const SHORTEST_FAIR_REST: Duration = Duration::from_secs(150);

pub struct Rest {
    pub length: Duration,
    pub pss_bytes: u64,
    pub share_of_core: f64,
    pub connections: usize,
    pub uplink_bytes_per_minute: f64,
}

/// How long each edit took to be served by a real controller of so many nodes.
pub struct Edits {
    pub nodes: usize,
    pub latencies: Vec<Duration>,
}

fn print_edits(edits: &Edits, target: Option<f64>) {
    let title = format!("An edit until a controller of {} nodes serves it", figure(edits.nodes as f64));
    let times = edits.latencies.iter().map(milliseconds);
    print_figure(&format!("{title}, median, ms"), median(times.clone()), target);
    print_figure(&format!("The worst of {}, ms", times.len()), times.fold(0.0, f64::max), target);
}

pub fn print_targets(title: &str, rest: &Rest, peak_rss_bytes: u64, small: &Edits, large: &Edits) {
    print_head(title, "Figure | Measured | Target");
    print_figure("The plane's PSS at rest, MB", megabytes(rest.pss_bytes), Some(MEMORY_TARGET_MB));
    print_figure("Its peak RSS in the whole run, MB", megabytes(peak_rss_bytes), Some(MEMORY_TARGET_MB));
    print_figure("Its CPU at rest, % of a core", rest.share_of_core * 100.0, None);
    print_row(&["Its connections at rest".into(), rest.connections.to_string(), String::new()]);
    print_edits(small, Some(EDIT_TARGET_MS));
    print_edits(large, None);
    let target = (rest.length >= SHORTEST_FAIR_REST).then_some(IDLE_TARGET_BYTES);
    let title = format!("An idle controller's bytes a minute, over {} s", rest.length.as_secs());
    print_figure(&title, rest.uplink_bytes_per_minute, target);
}
