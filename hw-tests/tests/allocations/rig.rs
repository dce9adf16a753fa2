//! Controllers with allocatable nodes, and ways to look at their allocations.

use std::ops::RangeInclusive;

use rackboot_lab::{Server, Storage, wait_until};
use serde_json::Value;

use crate::fixture::{Controller, Site, add_node, ip_of, items, names, text, wait_for};
use crate::rack::bmc_ip;
use crate::stand_in::{Bmc, Tree};

/// What a BMC is told for one launch.
pub const NETBOOT: [&str; 3] = ["Pxe", "ForceOff", "On"];

/// It has no plane. Its nodes are allocatable and boot `linux`, and `job` selects none.
pub fn lone(nodes: u8) -> Controller {
    let controller = Controller::start(&Site::prepare(Storage::Embedded));
    for number in 1..=nodes {
        controller.daemon.cli(&format!("{} --label allocatable=true", add_node(number)));
    }
    controller.add_profile();
    controller.daemon.cli("profile set job --kernel vmlinuz --cmdline job={{name}}");
    controller
}

/// The same on a plane, with domains from `r1` on that have so many nodes each.
pub fn site_with(sizes: &[u8]) -> Site {
    let (site, _) = Site::start(sizes[0]);
    let mut last = sizes[0];
    for (size, number) in sizes[1..].iter().zip(2..) {
        site.add_nodes(last + 1..=last + size, &format!("r{number}"));
        site.plane.cli(&format!("domain add r{number} --select rack=r{number}"));
        last += size;
    }
    site.plane.cli("node set all --label allocatable=true");
    site.set_profile("job --cmdline job={{name}}");
    site
}

/// `owner` is where the nodes were made.
fn plug_in_bmcs(controller: &Controller, owner: &Server, numbers: RangeInclusive<u8>) -> Vec<Bmc> {
    let plug_in = |number| {
        owner.cli(&format!("node set n{number} --bmc-ip {}", bmc_ip(number)));
        controller.plug_in_bmc(number, Tree::of_node(number))
    };
    numbers.map(plug_in).collect()
}

impl Site {
    pub fn primary_of(&self, domain: &str) -> Controller {
        let controller = Controller::start(self);
        controller.join(&self.token(domain));
        controller
    }

    pub fn bmcs(&self, controller: &Controller, numbers: RangeInclusive<u8>) -> Vec<Bmc> {
        let bmcs = plug_in_bmcs(controller, &self.plane, numbers);
        controller.sync();
        controller.log_in("");
        controller.sync();
        bmcs
    }
}

impl Controller {
    pub fn bmcs(&self, numbers: RangeInclusive<u8>) -> Vec<Bmc> {
        let bmcs = plug_in_bmcs(self, &self.daemon, numbers);
        self.log_in("");
        bmcs
    }

    #[track_caller]
    pub fn call_home(&self, number: u8) {
        let ip = ip_of(number);
        self.client.run(&format!("ip address replace {ip}/24 dev eth0"));
        let (status, _) = self.curl(&format!("--interface {ip} -X POST http://192.0.2.1/phone-home"));
        assert!(status.starts_with('2'), "{status}");
    }

    /// The node boots `job`, and calls home.
    #[track_caller]
    pub fn come_up(&self, number: u8) {
        assert_eq!(self.boot(number).cmdline, format!("job=n{number}"));
        self.call_home(number);
    }

    /// Makes contact without waiting for the next retry.
    #[track_caller]
    pub fn reconnect(&self) {
        wait_until("contact is made again", || self.attempt("sync now"));
        self.sync();
    }
}

/// Allocates `job`. `arguments` begin with the name.
#[track_caller]
pub fn add(server: &Server, arguments: &str) -> Value {
    server.json(&format!("allocation add {arguments} --profile job"))
}

/// The same for nodes without a BMC.
#[track_caller]
pub fn add_manual(server: &Server, arguments: &str) -> Value {
    add(server, &format!("{arguments} --start manual"))
}

pub fn listed(server: &Server) -> Vec<Value> {
    items(&server.json("allocation list")).to_vec()
}

/// Null if there is none.
pub fn view(server: &Server, name: &str) -> Value {
    listed(server).into_iter().find(|view| view["allocation"]["name"] == name).unwrap_or_default()
}

#[track_caller]
pub fn wait_for_phase(server: &Server, name: &str, phase: &str) -> Value {
    wait_for(&format!("{name} is {phase}"), || view(server, name), |view| view["phase"] == phase)
}

#[track_caller]
pub fn wait_until_none_is_left(server: &Server) {
    wait_for("no allocation is left", || listed(server), Vec::is_empty);
    wait_for("no node is bound", || bound(server), Vec::is_empty);
}

/// The host ranges of each part and domain.
pub fn members(view: &Value) -> Vec<&str> {
    items(&view["members"]).iter().map(|members| text(&members["nodes"])).collect()
}

pub fn total(view: &Value, field: &str) -> u64 {
    items(&view["members"]).iter().map(|members| members[field].as_u64().unwrap()).sum()
}

pub fn bound(server: &Server) -> Vec<String> {
    names(&server.json("node list allocation=*"))
}

pub fn wait_for_launch(bmc: &Bmc) {
    wait_for("the node is cycled", || bmc.commands(), |commands| *commands == NETBOOT);
}
