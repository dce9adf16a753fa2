//! A daemon, and a cable on which made-up machines take turns.

use std::net::Ipv4Addr;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use dhcproto::v4::{Message, MessageType};
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, stdout_of};
pub use rackboot_lab::{assert_says, wait_for};
use serde_json::{Value, json};
use socket2::SockRef;

use crate::common::{NETWORK, POOL, Rack, reply_on};
use crate::machine::{DISCOVER, Machine, REQUEST, put};

pub struct Floor(Rack);

impl Deref for Floor {
    type Target = Rack;

    fn deref(&self) -> &Rack {
        &self.0
    }
}

impl DerefMut for Floor {
    fn deref_mut(&mut self) -> &mut Rack {
        &mut self.0
    }
}

impl Floor {
    /// `more` follows the keys of the one network.
    pub fn start(more: &str) -> Self {
        let mut rack = Rack::prepare("");
        rack.client.run("ip address flush dev eth0");
        let probe = rack.daemon.path("probe");
        for name in ["vmlinuz", "initrd"] {
            put(&probe, name, name);
        }
        rack.daemon.configure(&format!("probe_dir = {probe:?}\n{NETWORK}{more}"));
        rack.daemon.launch();
        Self(rack)
    }

    pub fn with_pool() -> Self {
        Self::start(&format!("{POOL}conflict_check = false"))
    }

    pub fn with_probe() -> Self {
        Self::start(&format!("{POOL}conflict_check = false\nprobe = true"))
    }

    pub fn restart(&mut self, signal: Signal) {
        self.daemon.stop(signal);
        self.daemon.launch();
    }

    fn broadcast(&self, packet: &[u8]) -> std::net::UdpSocket {
        let socket = self.udp(68);
        SockRef::from(&socket).bind_device(Some(b"eth0")).unwrap();
        socket.send_to(packet, (Ipv4Addr::BROADCAST, 67)).unwrap();
        socket
    }

    /// A DISCOVER, with no wait for an answer.
    pub fn ask(&self, machine: &Machine) {
        self.broadcast(&machine.packet(DISCOVER, 0, Ipv4Addr::UNSPECIFIED));
    }

    #[track_caller]
    fn exchange(&self, machine: &Machine, kind: u8) -> Message {
        let transaction = fastrand::u32(1..);
        let socket = self.broadcast(&machine.packet(kind, transaction, Ipv4Addr::UNSPECIFIED));
        let mut replies = std::iter::from_fn(|| reply_on(socket.try_clone().unwrap()));
        replies.find(|reply| reply.xid() == transaction).expect("an answer")
    }

    #[track_caller]
    pub fn offer(&self, machine: &Machine) -> Ipv4Addr {
        self.exchange(machine, DISCOVER).yiaddr()
    }

    /// The four-packet exchange.
    #[track_caller]
    pub fn power_on(&self, machine: &Machine) -> Ipv4Addr {
        let offered = self.offer(machine);
        let choice = machine.clone().with_option(50, offered.octets()).with_option(54, [192, 0, 2, 1]);
        assert_eq!(self.exchange(&choice, REQUEST).opts().msg_type(), Some(MessageType::Ack));
        offered
    }

    /// Powers it on, and gives the cable's end its MAC and its address while `work` runs.
    #[track_caller]
    pub fn as_machine<T>(&self, machine: &Machine, work: impl FnOnce() -> T) -> T {
        let ip = self.power_on(machine);
        self.client.run(&format!("ip link set eth0 address {}", machine.id()));
        self.client.add_address("eth0", &format!("{ip}/24"));
        let outcome = work();
        self.client.run("ip address flush dev eth0");
        outcome
    }

    fn reading_command(&self, machine: &Machine) -> Command {
        let root = self.daemon.path(&format!("tree-{}", fastrand::u64(..)));
        machine.write_tree(&root);
        let mut command = self.client.command(Daemon::binary());
        command.args(["probe", "--root"]).arg(root);
        command
    }

    pub fn probe_command(&self, machine: &Machine) -> Command {
        let mut command = self.reading_command(machine);
        command.args(["--send", "http://192.0.2.1"]);
        command
    }

    /// Its `NodeFeature`.
    pub fn facts_of(&self, machine: &Machine) -> Value {
        serde_json::from_str(&stdout_of(&mut self.reading_command(machine))).unwrap()
    }

    /// Returns the status.
    pub fn post_facts(&self, body: &[u8]) -> String {
        self.write("body", body);
        let file = self.daemon.path("body").display().to_string();
        self.curl(&format!("-H Content-Encoding:deflate --data-binary @{file} http://192.0.2.1/probe/facts"))
            .0
    }

    /// Like [`Self::report`], with what only a live probe learns: a port from LLDP, and the MAC of its BMC.
    #[track_caller]
    pub fn report_live(&self, machine: &Machine, port: Option<&str>, bmc: Option<&Machine>) {
        self.report_changed(machine, |features| {
            let instances = &mut features["instances"];
            if let Some(port) = port {
                instances["network.device"]["elements"][0]["attributes"]["switch_port"] = port.into();
            }
            if let Some(bmc) = bmc {
                instances["bmc.interface"] = json!({"elements": [{"attributes": {"mac": bmc.id()}}]});
            }
        });
    }

    #[track_caller]
    pub fn report_changed(&self, machine: &Machine, change: impl FnOnce(&mut Value)) {
        let mut object = self.facts_of(machine);
        change(&mut object["spec"]["features"]);
        assert_eq!(self.as_machine(machine, || self.post_facts(&zlib(object.to_string().as_bytes()))), "200");
    }

    /// Powers it on, and sends its facts.
    #[track_caller]
    pub fn report(&self, machine: &Machine) {
        self.as_machine(machine, || stdout_of(&mut self.probe_command(machine)));
    }

    /// Powers it on, and fetches what iPXE would run.
    #[track_caller]
    pub fn script(&self, machine: &Machine) -> String {
        String::from_utf8(self.as_machine(machine, || self.get("boot.ipxe"))).unwrap()
    }

    #[track_caller]
    pub fn unknown(&self) -> Vec<Value> {
        items(&self.daemon.json("discover list")).into()
    }

    #[track_caller]
    pub fn wait_for_unknown(&self, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} machines are listed"), || self.unknown(), |all| all.len() == count)
    }

    #[track_caller]
    pub fn show(&self, machine: &Machine) -> Value {
        self.daemon.json(&format!("discover show {}", machine.id()))
    }

    /// The machine's line in `discover list`, with single spaces.
    #[track_caller]
    pub fn row(&self, machine: &Machine) -> String {
        let find = |list: &String| list.lines().find(|line| line.starts_with(&machine.id())).map(squeezed);
        find(&wait_for("it is listed", || self.daemon.cli("discover list"), |list| find(list).is_some()))
            .unwrap()
    }

    pub fn node(&self, name: &str) -> Value {
        self.daemon.json(&format!("node list {name}"))[0].clone()
    }

    #[track_caller]
    pub fn wait_until_enrolled(&self, name: &str, machine: &Machine) {
        let look = || (self.node(name)["mac"].clone(), self.daemon.cli("discover list"));
        let (mac, _) = wait_for(&format!("{name} is enrolled"), look, |(mac, _)| !mac.is_null());
        assert_eq!(mac, machine.id(), "the MAC address of {name}");
    }

    /// Returns once enrolment has weighed all that came before. It enrols the node `marker` to know that.
    #[track_caller]
    pub fn settle(&self) {
        let marker = Machine::server(0xffff).at("marker:1");
        self.daemon.cli("node declare marker --switch-port marker:1 --ip 192.0.2.99");
        self.report(&marker);
        self.wait_until_enrolled("marker", &marker);
    }

    /// The lines of `discover check`, which must fail if there are any.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let output = self.daemon.cli_command(&["discover", "check", "--json"]).output().unwrap();
        let findings: Value = serde_json::from_slice(&output.stdout).expect("the findings are printed");
        assert_eq!(output.status.code(), Some(i32::from(!items(&findings).is_empty())), "{output:?}");
        let line = |one: &Value| ["kind", "subject", "message"].map(|key| text(&one[key])).join(" ");
        items(&findings).iter().map(line).collect()
    }
}

pub fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("{array} is not an array"))
}

#[track_caller]
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_else(|| panic!("{string} is not a string"))
}

/// The attributes of each instance of a feature, or none if it is unknown.
pub fn instances<'a>(features: &'a Value, feature: &str) -> Vec<&'a Value> {
    let elements = features["instances"][feature]["elements"].as_array();
    elements.into_iter().flatten().map(|one| &one["attributes"]).collect()
}

/// A zlib stream of one stored block (RFC 1950 and 1951).
pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).unwrap();
    let step = |(low, high): (u32, u32), &byte| {
        let low = (low + u32::from(byte)) % 65_521;
        (low, (high + low) % 65_521)
    };
    let (low, high) = bytes.iter().fold((1, 0), step);
    [
        &[0x78, 1, 1][..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        bytes,
        &(high << 16 | low).to_be_bytes(),
    ]
    .concat()
}
