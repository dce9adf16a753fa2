//! A plane on a host of its own, with a cable to each host that has controllers.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::process::Command;

use rackboot_lab::{Daemon, Host, Plane, Storage, stdout_of};

const LISTEN: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(198, 51, 100, 1), 8443);
/// A controller's end of its cable to the plane.
pub const UPLINK: &str = "uplink0";

pub struct PlaneServer {
    pub plane: Plane,
    host: Host,
    cables: u8,
}

impl PlaneServer {
    /// Starts what the plane keeps its state in, but not yet the plane.
    pub fn prepare(storage: Storage) -> Self {
        let host = Host::new();
        host.add_address("lo", &format!("{}/32", LISTEN.ip()));
        Self { plane: Plane::prepare(&host, &LISTEN.to_string(), storage), host, cables: 0 }
    }

    /// Starts the plane behind a wrapper, which may be empty, and waits until it serves.
    pub fn launch(&mut self, wrapper: &[String]) {
        let wrapper: Vec<&str> = wrapper.iter().map(String::as_str).collect();
        self.plane.launch_with(&mut self.plane.serve_command(&wrapper));
    }

    pub fn connect(&mut self, other: &Host) {
        let downlink = format!("downlink{}", self.cables);
        let [near, far] = [1, 2].map(|end| Ipv4Addr::new(203, 0, 113, self.cables * 4 + end));
        self.cables += 1;
        self.host.cable(&downlink, other, UPLINK);
        for (host, interface, address) in [(&self.host, &*downlink, near), (other, UPLINK, far)] {
            // With a link-local address, the kernel would go on asking for IPv6 routers.
            host.run(&format!("ip -6 address flush dev {interface}"));
            host.add_address(interface, &format!("{address}/30"));
        }
        other.run(&format!("ip route add {} via {near}", LISTEN.ip()));
    }

    /// The command line without the lab's wrappers, whose start would count toward its time.
    pub fn cli_command(&self, line: &str) -> Command {
        let mut command = Command::new(Daemon::binary());
        command.arg("--socket").arg(self.plane.socket()).args(line.split(' '));
        command
    }

    #[track_caller]
    pub fn cli(&self, line: &str) -> String {
        stdout_of(&mut self.cli_command(line))
    }

    pub fn join_token(&self, domain: &str) -> String {
        self.cli(&format!("domain token {domain}")).trim().into()
    }

    /// How many TCP connections to the plane are open.
    pub fn connections(&self) -> usize {
        self.host.run(&format!("ss -Hnt state established sport = :{}", LISTEN.port())).lines().count()
    }
}
