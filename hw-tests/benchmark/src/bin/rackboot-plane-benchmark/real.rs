//! A real controller, seen from its nodes' side and from its uplink.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::{Duration, Instant};

use rackboot_benchmark::load::dhcp::await_offer;
use rackboot_benchmark::load::dns::Lookup;
use rackboot_benchmark::servers::plane::{PlaneServer, UPLINK};
use rackboot_benchmark::servers::{joined, rackboot};
use rackboot_benchmark::site::{Link, Node};
use rackboot_benchmark::waiting;
use rackboot_lab::{Daemon, stdout_of};

use crate::inventory::Rack;

const LOOKUP_INTERVAL: Duration = Duration::from_millis(1);

pub struct RealController {
    daemon: Daemon,
    link: Link,
    /// The one that is edited.
    node: Node,
    address: Ipv4Addr,
}

impl RealController {
    /// Starts a daemon on a link of its own, and cables it to the plane.
    pub fn start(plane: &mut PlaneServer, rack: &Rack, boot_files: &Path) -> Self {
        let link = Link::new();
        plane.connect(&link.server);
        let mut daemon = rackboot::prepare(&link.server, boot_files, 0);
        daemon.launch();
        let node = Node(rack.numbers.start.midpoint(rack.numbers.end));
        Self { daemon, link, node, address: node.address() }
    }

    pub fn join(&self, token: &str) {
        rackboot::cli(&self.daemon, &format!("join {token}"));
        self.await_sync();
    }

    pub fn await_sync(&self) {
        joined::await_sync(&self.daemon);
    }

    /// Gives a node an unused address on the plane, and returns how long it took DNS to answer with it.
    pub fn time_edit(&mut self, plane: &PlaneServer, new: Ipv4Addr) -> Duration {
        let (node, old) = (self.node, self.address);
        let lookup = self.link.load.enter(|| Lookup::new(node));
        assert_eq!(lookup.address(), old, "wrong address before the edit");
        let mut edit = plane.cli_command(&format!("node set {} --ip {new}", node.name()));

        let began = Instant::now();
        let latency = std::thread::scope(|scope| {
            // The edit may be served before the command has ended.
            let mut command = Some(scope.spawn(|| stdout_of(&mut edit)));
            waiting::until("the edit is served", LOOKUP_INTERVAL, || {
                if let Some(ended) = command.take_if(|command| command.is_finished()) {
                    ended.join().expect("the plane takes the edit");
                }
                let address = lookup.address();
                assert!([old, new].contains(&address), "{address} is neither the old nor the new address");
                address == new
            });
            began.elapsed()
        });
        assert_eq!(self.link.load.enter(|| await_offer(node)), new, "DHCP does not offer the new address");
        self.address = new;
        latency
    }

    /// All Ethernet frames that have crossed the uplink, either way.
    pub fn uplink_bytes(&self) -> u64 {
        let shown = self.link.server.run(&format!("ip -json -statistics link show {UPLINK}"));
        let links: serde_json::Value = serde_json::from_str(&shown).expect("ip prints JSON");
        ["rx", "tx"].iter().map(|way| links[0]["stats64"][way]["bytes"].as_u64().expect("a count")).sum()
    }
}
