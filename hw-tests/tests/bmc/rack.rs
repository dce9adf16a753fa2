//! A rack whose BMCs each have a MAC and an address of their own on the served link.

use std::process::Output;

use rackboot_lab::{Host, Server};
use serde_json::Value;

use crate::common::{NETWORK, Rack};
use crate::fixture::{add_node, items, text, wait_for};
use crate::stand_in::{Bmc, PASSWORD, Tree, USER};

pub fn bmc_ip(number: u8) -> String {
    format!("192.0.2.{}", 50 + number)
}

pub fn bmc_mac(number: u8) -> String {
    format!("02:00:00:00:0b:{number:02x}")
}

/// Runs a command line that is split at spaces, and may fail.
pub fn attempt(server: &Server, line: &str) -> Output {
    server.cli_command(&line.split_whitespace().collect::<Vec<_>>()).output().unwrap()
}

/// All that a command printed, which must have failed.
#[track_caller]
pub fn failure(server: &Server, line: &str) -> String {
    let output = attempt(server, line);
    assert_eq!(output.status.code(), Some(1), "`{line}` did not fail: {output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// The lines of a table, with one space between its columns.
pub fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// One attribute of each instance of a feature, sorted.
pub fn each(facts: &Value, feature: &str, attribute: &str) -> Vec<String> {
    let instances = facts["features"]["instances"][feature]["elements"].as_array().into_iter().flatten();
    let mut values: Vec<String> =
        instances.map(|one| one["attributes"][attribute].as_str().unwrap_or("?").into()).collect();
    values.sort();
    values
}

pub fn attribute<'a>(facts: &'a Value, feature: &str, name: &str) -> &'a Value {
    &facts["features"]["attributes"][feature]["elements"][name]
}

impl Rack {
    /// A running daemon without nodes.
    pub fn empty() -> Self {
        let mut rack = Self::prepare(NETWORK);
        rack.daemon.launch();
        rack
    }

    /// A host with the addresses of the BMC of this number.
    pub fn bmc_host(&self, number: u8) -> Host {
        let (host, name) = (Host::new(), format!("bmc{number}"));
        self.client.run(&format!("ip link add {name} link eth0 address {} type macvlan", bmc_mac(number)));
        self.client.hand_over(&name, &host);
        host.add_address(&name, &format!("{}/24", bmc_ip(number)));
        host
    }

    /// A stand-in that no node has yet.
    pub fn plug_in_bmc(&self, number: u8, tree: Tree) -> Bmc {
        Bmc::start(&self.bmc_host(number), 443, tree)
    }

    /// Adds the node of this number with its BMC's address.
    pub fn declare(&self, number: u8) {
        self.daemon.cli(&format!("{} --bmc-ip {}", add_node(number), bmc_ip(number)));
    }

    /// A node and its stand-in, which has no login yet.
    pub fn node_with(&self, number: u8, tree: Tree) -> Bmc {
        let bmc = self.plug_in_bmc(number, tree);
        self.declare(number);
        bmc
    }

    /// The same with a plain tree.
    pub fn plain_node(&self, number: u8) -> Bmc {
        self.node_with(number, Tree::of_node(number))
    }

    pub fn give_login(&self, arguments: &str, password: &str) {
        self.write("password", format!("{password}\n"));
        self.daemon.cli(&format!("bmc login {arguments} --user {USER} --password-file password"));
    }

    /// Gives all nodes the right login, and waits until each BMC was read.
    #[track_caller]
    pub fn log_in(&self, arguments: &str) {
        self.give_login(arguments, PASSWORD);
        let bmcs = self.settled_bmcs();
        assert!(items(&bmcs).iter().all(|bmc| bmc["state"] == "ok"), "{bmcs:#}");
    }

    /// `bmc list`, once none is waiting.
    #[track_caller]
    pub fn settled_bmcs(&self) -> Value {
        let is_settled = |bmcs: &Value| items(bmcs).iter().all(|bmc| bmc["state"] != "waiting");
        wait_for("each BMC was tried", || self.daemon.json("bmc list"), is_settled)
    }

    #[track_caller]
    pub fn settled_states(&self) -> Vec<String> {
        items(&self.settled_bmcs()).iter().map(|bmc| text(&bmc["state"]).into()).collect()
    }

    #[track_caller]
    pub fn facts(&self, node: &str) -> Value {
        self.daemon.json(&format!("node facts {node}"))
    }

    pub fn unknown(&self, kind: &str) -> Vec<Value> {
        items(&self.daemon.json(&format!("discover list --kind {kind}"))).to_vec()
    }

    /// Runs `power ARGUMENTS`, which must succeed, and returns its rows.
    #[track_caller]
    pub fn power(&self, arguments: &str) -> Vec<String> {
        rows(&self.daemon.cli(&format!("power {arguments}")))
    }
}
