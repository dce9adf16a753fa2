//! The results as Markdown tables.

use std::time::Duration;

use crate::comparison::Comparison;
use crate::scale::Figures;
use crate::servers::Kind;
use crate::workload::Sample;

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// About three significant digits, with commas between thousands.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let step = 10_f64.powf(value.log10().floor() - 2.0);
            with_commas(((value / step).round() * step) as u64)
        }
    }
}

pub fn with_commas(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

pub fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

pub fn print_head(title: &str, columns: &str) {
    println!("\n## {title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

pub fn verdict(target: String, is_met: Option<bool>) -> String {
    target + is_met.map_or("", |is_met| if is_met { ", met" } else { ", **missed**" })
}

pub fn milliseconds(time: &Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

pub fn print_figure(title: &str, value: f64, target: Option<f64>) {
    let judge = |target| verdict(format!("under {}", figure(target)), Some(value < target));
    print_row(&[title.into(), figure(value), target.map(judge).unwrap_or_default()]);
}

/// `sorted` must not be empty.
pub fn percentile_ms(sorted: &[Duration], percent: usize) -> f64 {
    milliseconds(&sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)])
}

pub fn print_samples(comparison: &Comparison) {
    print_head(
        "Each server",
        "Work | Server | Done | Per CPU second | Lowest to highest | Per second | p50, ms | p99, ms | Written, MB | PSS, MB",
    );
    for ((workload, kind), samples) in &comparison.samples {
        let column = |value: fn(&Sample) -> f64| figure(median(samples.iter().map(value)));
        let rates = samples.iter().map(|sample| sample.per_cpu_second);
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| rates.clone().reduce(pick).map_or_else(String::new, figure));
        let [p50, p99] = [0, 1].map(|index| {
            let latencies: Option<Vec<f64>> =
                samples.iter().map(|sample| Some(sample.latency?[index])).collect();
            latencies.map_or_else(String::new, |latencies| figure(median(latencies.into_iter())))
        });
        print_row(&[
            format!("{} ({})", workload.title(), workload.unit()),
            kind.name().into(),
            column(|sample| sample.work),
            column(|sample| sample.per_cpu_second),
            format!("{lowest} to {highest}"),
            column(|sample| sample.per_second),
            p50,
            p99,
            column(|sample| sample.bytes_written / 1e6),
            column(|sample| sample.pss_bytes / 1e6),
        ]);
    }
}

pub fn print_standings(comparison: &Comparison) {
    let standings = comparison.standings();
    if standings.is_empty() {
        return;
    }
    print_head(
        "Against the best peer, per second of CPU",
        "Work | Best peer | rackboot | Ratio | Target | Bare loop",
    );
    for standing in standings {
        let workload = standing.workload;
        let amount = |ratio: f64| format!("{} {}", figure(ratio * standing.best_rate), workload.unit());
        let judge = |target| verdict(format!("{target:.1}x"), standing.rackboot.map(|ratio| ratio >= target));
        print_row(&[
            workload.title().into(),
            format!("{}, {}", standing.best_peer.name(), amount(1.0)),
            standing.rackboot.map(amount).unwrap_or_default(),
            standing.rackboot.map(times).unwrap_or_default(),
            workload.target().map(judge).unwrap_or_default(),
            standing.bare.map(times).unwrap_or_default(),
        ]);
    }
    for (kind, title) in
        [(Kind::Rackboot, "PSS after all of these"), (Kind::Joined, "The same, with the nodes from a plane")]
    {
        let Some((rackboot, peers)) = comparison.memory(kind) else { continue };
        print_row(&[
            title.into(),
            format!("dnsmasq + nginx, {} MB", figure(peers / 1e6)),
            format!("{} MB", figure(rackboot / 1e6)),
            times(rackboot / peers),
            verdict("under 1.0x".into(), Some(rackboot < peers)),
            String::new(),
        ]);
    }
}

/// Takes each number of nodes with its rounds.
pub fn print_scale(sizes: &[(u32, Vec<Figures>)]) {
    let columns: String =
        sizes.iter().map(|&(nodes, _)| format!(" | {} nodes", with_commas(nodes.into()))).collect();
    print_head("rackboot by number of nodes", &format!("Figure{columns}"));
    for (row, &(label, _)) in sizes[0].1[0].iter().enumerate() {
        let cells =
            sizes.iter().map(|(_, rounds)| figure(median(rounds.iter().map(|figures| figures[row].1))));
        print_row(&std::iter::once(label.into()).chain(cells).collect::<Vec<_>>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let figures = [0.0, 0.0421, 5.678, 99.94, 999.6, 23_456.0, 1_004_000.0].map(figure);
        assert_eq!(figures, ["0", "0.042", "5.68", "99.9", "1,000", "23,500", "1,000,000"]);
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median([9.0, 1.0, 2.0].into_iter()), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0].into_iter()), 3.0);
    }
}
