//! Nodes with cards in them, which take turns on the rack's cable.

use rackboot_lab::{Daemon, Server, stdout_of};
use serde_json::Value;

use crate::common::Rack;
use crate::fixture::{add_node, ip_of, items, mac_of, text, wait_for};
use crate::machine::{Machine, put};

/// A PCI function with 16 lanes, of which `width` are in use.
#[derive(Clone, Copy)]
pub struct Card {
    pub bus: u8,
    /// Class, vendor and device.
    pub ids: [&'static str; 3],
    pub width: u8,
}

impl Card {
    pub const fn new(bus: u8, ids: [&'static str; 3]) -> Self {
        Self { bus, ids, width: 16 }
    }
}

/// Every node has this display of its BMC, which is no GPU.
const CONSOLE: Card = Card::new(0xf0, ["030000", "1a03", "2000"]);

/// On the buses from 1 on.
pub fn gpus(count: u8) -> Vec<Card> {
    (1..=count).map(|bus| Card::new(bus, ["030200", "10de", "2330"])).collect()
}

#[track_caller]
pub fn members(server: &Server, selector: &str) -> String {
    server.cli(&format!("group export ranges {selector}")).trim().into()
}

#[track_caller]
pub fn wait_for_members(server: &Server, selector: &str, expected: &str) {
    wait_for(&format!("{selector} is {expected:?}"), || members(server, selector), |nodes| nodes == expected);
}

#[track_caller]
pub fn derived_labels(server: &Server, node: &str) -> Value {
    server.json(&format!("node list {node}"))[0]["derived_labels"].take()
}

/// `NODE KIND SLOT STATE` of each device that is not enabled.
#[track_caller]
pub fn unhealthy(server: &Server) -> Vec<String> {
    let mut lines = Vec::new();
    for node in items(&server.json("device list --unhealthy")) {
        let line =
            |one: &Value| [&node["node"], &one["kind"], &one["slot"], &one["state"]].map(text).join(" ");
        lines.extend(items(&node["devices"]).iter().map(line));
    }
    lines
}

/// Writes a file in the server's folder, and returns the command that applies it.
pub fn applying(server: &Server, content: impl ToString) -> String {
    std::fs::write(server.path("objects.yaml"), content.to_string()).unwrap();
    "apply objects.yaml".into()
}

/// Each profile's command line is `profile=NAME`.
#[track_caller]
pub fn set_profile(server: &Server, name: &str, arguments: &str) {
    std::fs::write(server.path("vmlinuz"), "kernel").unwrap();
    server.cli(&format!("profile set {name} --kernel vmlinuz --cmdline profile={name} {arguments}"));
}

impl Rack {
    /// Nodes from `n1` on, all of which boot the profile `linux`.
    pub fn of_nodes(count: u8) -> Self {
        let rack = Self::empty();
        (1..=count).for_each(|number| drop(rack.daemon.cli(&add_node(number))));
        set_profile(&rack.daemon, "linux", "--select all");
        rack
    }

    /// Gives the cable's end the addresses of this node.
    pub fn turn_to(&self, number: u8) {
        self.client.run("ip address flush dev eth0");
        self.client.run(&format!("ip link set eth0 address {}", mac_of(number)));
        self.client.add_address("eth0", &format!("{}/24", ip_of(number)));
    }

    /// Runs the probe on the node. Without `cards`, its bus cannot be read.
    #[track_caller]
    pub fn probe(&self, number: u8, cards: Option<&[Card]>) {
        let root = self.daemon.path(&format!("tree-{}", fastrand::u64(..)));
        Machine { mac: [2, 0, 0, 0, 0, 0x10 + number], ..Machine::server(number.into()) }.write_tree(&root);
        for Card { bus, ids, width } in cards.into_iter().flat_map(|cards| cards.iter().chain([&CONSOLE])) {
            let put =
                |file, text| put(&root, &format!("sys/bus/pci/devices/0000:{bus:02x}:00.0/{file}"), text);
            for (file, id) in ["class", "vendor", "device"].into_iter().zip(ids) {
                put(file, format!("0x{id}\n"));
            }
            put("current_link_width", format!("{width}\n"));
            put("max_link_width", "16\n".into());
        }
        self.turn_to(number);
        let mut probe = self.client.command(Daemon::binary());
        stdout_of(probe.args(["probe", "--send", "http://192.0.2.1", "--root"]).arg(root));
    }

    /// Probes the node, and waits until its labels pass `test`.
    #[track_caller]
    pub fn report(&self, number: u8, cards: &[Card], test: &str) {
        self.probe(number, Some(cards));
        wait_for_members(&self.daemon, &format!("n{number},{test}"), &format!("n{number}"));
    }

    #[track_caller]
    pub fn report_gpus(&self, number: u8, count: u8) {
        self.report(number, &gpus(count), &format!("gpu.count={count}"));
    }

    #[track_caller]
    pub fn fetch_as(&self, number: u8, path: &str) -> String {
        self.turn_to(number);
        String::from_utf8(self.get(path)).unwrap()
    }

    /// The profile in the script that the node gets.
    #[track_caller]
    pub fn profile_of(&self, number: u8) -> String {
        let script = self.fetch_as(number, "boot.ipxe");
        let name = script.split(' ').find_map(|word| word.strip_prefix("profile="));
        name.unwrap_or_else(|| panic!("no profile in:\n{script}")).into()
    }

    #[track_caller]
    pub fn gres_of(&self, number: u8) -> Vec<String> {
        let document = self.fetch_as(number, "documents/gres.conf");
        document.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect()
    }

    /// None waits until the condition holds again.
    #[track_caller]
    pub fn wait_for_failing(&self, condition: &str, words: Option<&str>) {
        wait_for(
            &format!("{condition} says {words:?}"),
            || self.failing(condition),
            |message| match (message, words) {
                (Some(message), Some(words)) => message.contains(words),
                (message, words) => message.is_none() && words.is_none(),
            },
        );
    }
}
