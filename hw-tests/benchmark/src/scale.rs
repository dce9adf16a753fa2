//! rackboot alone, with few and with many nodes: starts, commands, cost per packet and memory.

use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rackboot_lab::Process;
use rackboot_lab::measure::CORES;

use crate::load::dhcp::await_offer;
use crate::servers::rackboot::{self, cli};
use crate::servers::{Kind, Server};
use crate::site::Node;
use crate::workload::Workload;

/// Labelled figures, in the order in which they were taken.
pub type Figures = Vec<(&'static str, f64)>;

fn timed<T>(figures: &mut Figures, label: &'static str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    figures.push((label, began.elapsed().as_secs_f64() * 1e3));
    result
}

pub fn run_round(nodes: u32, time: Option<Duration>, root: &Path) -> Figures {
    let mut server = Server::spawn(Kind::Rackboot, Workload::Dhcp, root, nodes);
    eprintln!("Scale: {nodes} nodes (pid {})", server.process.id());
    let mut figures = Figures::new();
    let daemon = server.daemon.as_ref().expect("rackboot has a folder");
    rackboot::await_admin_socket(daemon);
    rackboot::add_profile(daemon);
    timed(&mut figures, "`node import`, ms", || rackboot::import_nodes(daemon));
    server.meter.wait_until_idle();

    let [dhcp, dns] = [Workload::Dhcp, Workload::DnsBatched].map(|load| load.measure(&server, nodes, time));
    figures.push(("CPU per DHCP exchange, µs", 1e6 / dhcp.per_cpu_second));
    figures.push(("CPU per DNS query, µs", 1e6 / dns.per_cpu_second));
    figures.push(("PSS after both, MB", dns.pss_bytes / 1e6));

    let node = Node(nodes / 2);
    let offered = || server.link.load.enter(|| await_offer(node));
    let listing = timed(&mut figures, "`node list --json`, ms", || cli(daemon, "node list --json"));
    let listed: Vec<serde_json::Value> = serde_json::from_str(&listing).expect("a JSON array");
    assert_eq!(listed.len(), nodes as usize, "wrong number of nodes listed");
    timed(&mut figures, "`status`, ms", || cli(daemon, "status"));
    timed(&mut figures, "`why`, ms", || cli(daemon, &format!("why {}", node.name())));
    let export = timed(&mut figures, "`export`, ms", || cli(daemon, "export"));
    std::fs::write(daemon.path("export.yaml"), export).expect("the export is written");
    let spare = Node(nodes).address();
    timed(&mut figures, "`node set --ip` until DHCP offers it, ms", || {
        cli(daemon, &format!("node set {} --ip {spare}", node.name()));
        assert_eq!(offered(), spare, "the edit was not live when the command returned");
    });
    timed(&mut figures, "`apply` of the export, which undoes that, ms", || cli(daemon, "apply export.yaml"));
    figures.push(("PSS after these commands, MB", server.meter.pss_bytes() as f64 / 1e6));

    // The kill comes first, while the store is as the loads and edits left it.
    for (signal, label) in [
        (Signal::SIGKILL, "Start to first offer after `kill -9`, ms"),
        (Signal::SIGTERM, "Start to first offer after a clean stop, ms"),
    ] {
        server.process.stop(signal);
        // Joining the meter's cgroup can take longer than the start itself.
        let mut serve = daemon.serve_command(&["taskset", "-c", &CORES.server.to_string()]);
        server.process = timed(&mut figures, label, || {
            let process = Process::spawn(&mut serve);
            assert_eq!(offered(), node.address(), "wrong address after a restart");
            process
        });
        rackboot::await_admin_socket(daemon);
    }
    figures
}
