//! The ratios to the best peer as an SVG bar chart.

use crate::comparison::Comparison;
use crate::report::times;
use crate::servers::Kind;

const WIDTH: f64 = 800.0;
const PLOT_LEFT: f64 = 290.0;
const PLOT_WIDTH: f64 = 490.0;
const PLOT_TOP: f64 = 76.0;
const ROW_HEIGHT: f64 = 44.0;

const RACKBOOT: &str = "#1f6feb";
const PEER: &str = "#afb8c1";
const INK: &str = "#1f2328";

struct Row {
    title: &'static str,
    peer: &'static str,
    ratio: f64,
    target: Option<f64>,
}

fn rows(comparison: &Comparison) -> Vec<Row> {
    let speeds = comparison.standings().into_iter().filter_map(|standing| {
        let (title, target) = (standing.workload.title(), standing.workload.target());
        Some(Row { title, peer: standing.best_peer.name(), ratio: standing.rackboot?, target })
    });
    let memory = [(Kind::Rackboot, "Memory (less is better)"), (Kind::Joined, "Memory, joined to a plane")];
    let memory = memory.into_iter().filter_map(|(kind, title)| {
        let (rackboot, peers) = comparison.memory(kind)?;
        Some(Row { title, peer: "dnsmasq + nginx", ratio: rackboot / peers, target: Some(1.0) })
    });
    speeds.chain(memory).collect()
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!("<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{height}' fill='{colour}'/>\n")
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {attributes}>{words}</text>\n")
}

pub fn svg(comparison: &Comparison) -> String {
    let rows = rows(comparison);
    let longest = rows.iter().map(|row| row.ratio.max(row.target.unwrap_or(0.0))).fold(1.0, f64::max);
    let unit = PLOT_WIDTH / longest;
    let height = PLOT_TOP + ROW_HEIGHT * rows.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' viewBox='0 0 {WIDTH} {height}' \
         font-family='sans-serif' font-size='13' fill='{INK}'>\n"
    );
    // A background of its own keeps it readable on a dark page.
    svg += &rectangle(0.0, 0.0, WIDTH, height, "white");
    let title = "Work per second of server CPU, as a multiple of the best peer's";
    svg += &text(16.0, 28.0, "font-size='16' font-weight='bold'", title);
    let legend =
        [(0.0, 12.0, RACKBOOT, "rackboot"), (100.0, 12.0, PEER, "best peer"), (205.0, 2.0, INK, "target")];
    for (offset, width, colour, label) in legend {
        svg += &rectangle(PLOT_LEFT + offset, 46.0, width, 12.0, colour);
        svg += &text(PLOT_LEFT + offset + width + 6.0, 57.0, "", label);
    }
    for (index, row) in rows.iter().enumerate() {
        let top = PLOT_TOP + ROW_HEIGHT * index as f64;
        svg += &text(PLOT_LEFT - 66.0, top + 13.0, "text-anchor='end'", row.title);
        svg += &rectangle(PLOT_LEFT, top, row.ratio * unit, 16.0, RACKBOOT);
        svg += &rectangle(PLOT_LEFT, top + 18.0, unit, 12.0, PEER);
        svg += &text(PLOT_LEFT + unit + 6.0, top + 29.0, "font-size='11' fill='#59636e'", row.peer);
        if let Some(target) = row.target {
            svg += &rectangle(PLOT_LEFT + target * unit - 1.0, top - 3.0, 2.0, 21.0, INK);
        }
        let style = format!("text-anchor='end' font-weight='bold' fill='{RACKBOOT}'");
        svg += &text(PLOT_LEFT - 8.0, top + 13.0, &style, &times(row.ratio));
    }
    svg + "</svg>\n"
}
