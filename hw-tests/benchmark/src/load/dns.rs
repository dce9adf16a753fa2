//! Queries for the nodes' A records, from dnsperf and from a client that reads the answers.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use rackboot_lab::measure::field;
use rackboot_lab::{Host, stdout_of};

use super::exchange::{self, Protocol};
use super::{Limit, Outcome, PATIENCE};
use crate::site::{DOMAIN, NODE_SUBNET, Node, SERVER, node_lines, scratch_folder};

pub const HEADER: usize = 12;
pub const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];

pub fn run(nodes: u32, limit: Limit) -> Outcome {
    let socket = UdpSocket::bind((NODE_SUBNET.router, 0)).expect("a DNS socket");
    exchange::run(Dns::new(nodes), &socket, limit)
}

/// dnsperf sees only response codes, and keeps no percentiles.
pub fn run_dnsperf(host: &Host, nodes: u32, time: Duration) -> Outcome {
    let folder = scratch_folder();
    let queries = folder.path().join("queries");
    let line = |Node(turn)| format!("{}.{DOMAIN} A", Node::in_turn(turn.into(), nodes).name());
    std::fs::write(&queries, node_lines(nodes, line)).expect("the queries are written");
    let options = format!("-s {SERVER} -q 100 -l {} -d", time.as_secs_f64());
    let report = stdout_of(host.command("dnsperf").args(options.split(' ')).arg(queries));
    let number = |key| field::<f64>(&report, key).unwrap_or_else(|| panic!("no {key} in {report}"));
    let work = number("Queries sent:");
    assert!(report.contains(&format!("NOERROR {work} ")), "queries were lost or refused: {report}");
    Outcome { work, elapsed: Duration::from_secs_f64(number("Run time (s):")), latencies: Vec::new() }
}

/// Asks for the address of one known node, again and again.
pub struct Lookup {
    dns: Dns,
    query: Query,
    socket: UdpSocket,
}

impl Lookup {
    /// Call it on the load's host.
    pub fn new(node: Node) -> Self {
        let socket = UdpSocket::bind((NODE_SUBNET.router, 0)).expect("a DNS socket");
        socket.set_read_timeout(Some(PATIENCE)).expect("a timeout");
        Self { dns: Dns::new(node.0 + 1), query: Query { node, id: [0, 0] }, socket }
    }

    pub fn address(&self) -> Ipv4Addr {
        let (mut request, mut answer) = (Vec::new(), [0; 512]);
        self.dns.write(&self.query, &mut request);
        self.socket.send_to(&request, self.dns.server()).expect("a query is sent");
        let length = self.socket.recv(&mut answer).expect("a query is answered");
        let answer = &answer[..length];
        let octets =
            self.dns.record_data(&self.query, answer).and_then(|data| <[u8; 4]>::try_from(data).ok());
        octets.unwrap_or_else(|| panic!("wrong answer for {:?}: {answer:?}", self.query.node)).into()
    }
}

struct Query {
    node: Node,
    id: [u8; 2],
}

struct Dns {
    /// Each node's question section.
    questions: Vec<Vec<u8>>,
}

impl Dns {
    fn new(nodes: u32) -> Self {
        let question = |number| {
            let mut question = Vec::new();
            for label in format!("{}.{DOMAIN}.", Node(number).name()).split('.') {
                question.push(label.len() as u8);
                question.extend(label.bytes());
            }
            question.extend(TYPE_A_CLASS_IN);
            question
        };
        Self { questions: (0..nodes).map(question).collect() }
    }

    /// The data of the only answer record, if the rest of the message is in order.
    fn record_data<'a>(&self, query: &Query, answer: &'a [u8]) -> Option<&'a [u8]> {
        let question = self.questions[query.node.0 as usize].as_slice();
        let (header, body) = answer.strip_prefix(&query.id)?.split_first_chunk::<10>()?;
        // A whole response without error, with one question and one answer.
        let [0x80 | 0x81 | 0x84 | 0x85, 0x00 | 0x80, 0, 1, 0, 1, ..] = header else { return None };
        let record = body.strip_prefix(question)?;
        let compressed = || record.strip_prefix(&[0xc0, HEADER as u8])?.strip_prefix(&TYPE_A_CLASS_IN);
        let after_ttl = record.strip_prefix(question).or_else(compressed)?.get(4..)?;
        after_ttl.strip_prefix(&[0, 4])?.get(..4)
    }
}

impl Protocol for Dns {
    type Conversation = Query;

    fn server(&self) -> SocketAddr {
        SocketAddr::from((SERVER, 53))
    }

    fn begin(&self, turn: u64, slot: u8) -> Query {
        Query { node: Node::in_turn(turn, self.questions.len() as u32), id: [turn as u8, slot] }
    }

    fn write(&self, query: &Query, packet: &mut Vec<u8>) {
        packet.extend(query.id);
        packet.extend([1, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
        packet.extend(&self.questions[query.node.0 as usize]);
    }

    fn slot_of(answer: &[u8]) -> u8 {
        answer[1]
    }

    fn accept(&mut self, query: &mut Query, answer: &[u8]) -> bool {
        let is_right = self.record_data(query, answer) == Some(&query.node.address().octets());
        assert!(is_right, "wrong answer for {:?}: {answer:?}", query.node);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::servers::bare::answer_dns;

    #[test]
    #[should_panic(expected = "wrong answer")]
    fn another_nodes_address_fails_the_run() {
        let mut dns = Dns::new(10);
        let mut query = dns.begin(1, 0);
        let (mut request, mut answer) = (Vec::new(), Vec::new());
        dns.write(&query, &mut request);
        answer_dns(&request, dns.server(), &mut answer);
        *answer.last_mut().expect("an address") += 1;
        dns.accept(&mut query, &answer);
    }
}
