//! What this slot can do, found by asking its own servers. Nothing here depends on the uplink.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use rackboot::config::Source;
use rackboot_contract::api::{NetworkView, Status};
use rackboot_netboot::config::Config;
use serde::{Deserialize, Serialize};

use crate::machine;
use crate::settings::SSH_PORT;

const PATIENCE: Duration = Duration::from_secs(2);
const LOADER: &str = "ipxe/undionly.kpxe";
/// A question for the address of `rackboot`.
const DNS_QUERY: &[u8] = b"rb\0\0\0\x01\0\0\0\0\0\0\x08rackboot\0\0\x01\0\x01";
const READS_INTENT: &str = "IntentRead";
const LOCAL_CONDITIONS: [&str; 9] = [
    READS_INTENT,
    "UpstreamRead",
    "LeasesRead",
    "LeasesStored",
    "HistoryStored",
    "HardwareStored",
    "Listening",
    "LoadersPresent",
    "ProbePresent",
];

/// One release writes these names and the next compares them, so they never change.
#[derive(Default, Serialize, Deserialize)]
pub struct Abilities(BTreeSet<String>);

fn ask_udp(server: SocketAddr, question: &[u8]) -> io::Result<[u8; 16]> {
    let (socket, mut start) = (UdpSocket::bind((server.ip(), 0))?, [0; 16]);
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.send_to(question, server)?;
    socket.recv(&mut start).map(|_| start)
}

fn ask_tcp(server: SocketAddr, question: &str) -> io::Result<[u8; 16]> {
    let (mut stream, mut start) = (TcpStream::connect_timeout(&server, PATIENCE)?, [0; 16]);
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(question.as_bytes())?;
    stream.read_exact(&mut start).map(|()| start)
}

/// DHCP is not asked, since that would leave a machine that does not exist in `discover list`. DNS shares its thread.
fn answering_at(server: IpAddr, http_port: u16) -> impl Iterator<Item = &'static str> {
    let dns = ask_udp((server, 53).into(), DNS_QUERY);
    let tftp = ask_udp((server, 69).into(), format!("\0\x01{LOADER}\0octet\0").as_bytes());
    let http =
        ask_tcp((server, http_port).into(), &format!("HEAD /{LOADER} HTTP/1.1\r\nHost: rackboot\r\n\r\n"));
    [
        dns.is_ok_and(|answer| answer[3] & 0x0f == 0).then_some("DNS"),
        tftp.is_ok_and(|packet| packet.starts_with(&[0, 3, 0, 1])).then_some("TFTP"),
        http.is_ok_and(|head| head.starts_with(b"HTTP/1.1 200")).then_some("HTTP"),
    ]
    .into_iter()
    .flatten()
}

fn configuration() -> Config {
    Source::default().read().unwrap_or_default()
}

/// Those that are configured, as abilities name them.
pub fn networks() -> Vec<String> {
    configuration().networks.iter().map(ToString::to_string).collect()
}

impl Abilities {
    pub fn now() -> Self {
        machine::status().map_or_else(|_| Self::default(), |status| Self::with(&status))
    }

    pub fn with(status: &Status) -> Self {
        let holding =
            status.conditions.iter().filter(|one| one.status && LOCAL_CONDITIONS.contains(&&*one.kind));
        let mut names: BTreeSet<String> = holding.map(|one| one.kind.clone()).collect();
        let sshd = ask_tcp(([127, 0, 0, 1], SSH_PORT).into(), "");
        names.extend(sshd.is_ok_and(|greeting| greeting.starts_with(b"SSH-")).then(|| "SSH".into()));
        names.extend((status.readiness.nodes_bootable > 0).then(|| "bootable nodes".into()));
        // The way to a relay may be the uplink, so such a network counts only where there is no other.
        let is_direct = |network: &NetworkView| network.interface.is_some();
        let has_direct = status.networks.iter().any(is_direct);
        let config = configuration();
        for (network, view) in config.networks.iter().zip(&status.networks) {
            if let Some(server) =
                view.server.filter(|_| view.waiting.is_none() && is_direct(view) == has_direct)
            {
                names.extend(
                    answering_at(server, config.http_port)
                        .map(|service| format!("{service} for network {network}")),
                );
            }
        }
        Self(names)
    }

    pub fn include_serving(&self) -> bool {
        let is_answered = |service: &str| self.0.iter().any(|name| name.starts_with(service));
        self.0.contains(READS_INTENT) && ["TFTP ", "HTTP "].into_iter().all(is_answered)
    }

    /// Why a slot with these is not to be kept after one that had `before`.
    pub fn shortfall(&self, before: &Self, networks: &[String]) -> Option<String> {
        let is_wanted = |name: &&str| {
            name.split_once(" for network ")
                .is_none_or(|(_, network)| networks.iter().any(|own| own == network))
        };
        let lost: Vec<&str> = before.0.difference(&self.0).map(String::as_str).filter(is_wanted).collect();
        match lost.is_empty() {
            true => (!self.include_serving()).then(|| "the daemon serves no network".into()),
            false => Some(format!("it lacks {}", lost.join(", "))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_must_serve_and_lose_nothing() {
        let of = |names: &[&str]| Abilities(names.iter().map(|&name| name.into()).collect());
        let serving = [READS_INTENT, "TFTP for network a", "HTTP for network a"];
        let more = of(&[&serving[..], &["DNS for network b", "SSH"]].concat());
        let networks = ["a", "b"].map(String::from);
        assert_eq!(more.shortfall(&of(&serving), &networks), None);
        assert_eq!(of(&serving).shortfall(&of(&[]), &networks), None);
        assert_eq!(of(&serving).shortfall(&more, &networks).unwrap(), "it lacks DNS for network b, SSH");
        assert_eq!(of(&serving).shortfall(&more, &networks[..1]).unwrap(), "it lacks SSH");
        for idle in [of(&serving[1..]), of(&serving[..2])] {
            assert_eq!(idle.shortfall(&idle, &networks).unwrap(), "the daemon serves no network");
        }
    }
}
