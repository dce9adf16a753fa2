//! Targets that take any bytes, drive a protocol core with them, and check what comes out.
//!
//! libFuzzer runs them on request. The test here runs them on seeded mutations, in CI.

#[allow(dead_code, reason = "the targets use a part of what the protocol tests do")]
#[path = "../../../netboot/tests/wire/rack.rs"]
mod rack;
#[allow(dead_code, reason = "likewise")]
#[path = "../../../netboot/tests/wire/rack6.rs"]
mod rack6;

use std::time::Duration;

use dhcproto::v4::MessageType;
use hickory_proto::op::{Edns, Message};
use hickory_proto::rr::{RData, Record, RecordType};
use rackboot_netboot::boot::{Content, Path};
use rackboot_netboot::dhcp::{Server, arp_sender};
use rackboot_netboot::dns::{self, Answer, Forwarder, Transport};
use rackboot_netboot::event::Refusal;
use rackboot_netboot::{http, tftp};

use self::rack::{FAR, LINK, N1, N1_IP, POOL, Packet, RELAY, Rack, dns_query, file, ip, stranger};
use self::rack6::{FRAMED, N1_IP6, POOL6, SERVER6, frame6, from_relay, message6, option6, relayed6};

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input got past the parser.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 6] = [
    Target { name: "dhcp", run: run_dhcp, seeds: dhcp_seeds },
    Target { name: "dhcp6", run: run_dhcp6, seeds: dhcp6_seeds },
    Target { name: "dns", run: run_dns, seeds: dns_seeds },
    Target { name: "upstream", run: run_upstream, seeds: upstream_seeds },
    Target { name: "tftp", run: run_tftp, seeds: tftp_seeds },
    Target { name: "http", run: run_http, seeds: http_seeds },
];

/// Divides an input into the packets of a conversation.
const NEXT: &[u8] = b"\xfeNEXT";

fn packets(mut input: &[u8]) -> Vec<&[u8]> {
    let mut packets = Vec::new();
    while let Some(end) = input.windows(NEXT.len()).position(|window| window == NEXT) {
        packets.push(&input[..end]);
        input = &input[end + NEXT.len()..];
    }
    packets.push(input);
    packets
}

/// The same server for every input, with one lease.
fn fresh_rack() -> Rack {
    thread_local!(static RACK: Rack = {
        let record = |name, kind, value| format!("[[dns_record]]\nname = '{name}'\ntype = '{kind}'\nvalue = '{value}'\n");
        let records = [record("out", "CNAME", "a.example."), record("loop", "CNAME", "loop"), record("_a._b", "TXT", &"x".repeat(600))];
        let class = "[[class]]\nname = 'a'\nuser_class = 'SONiC'\nurl = '/files/{name}'\ndelay_ms = 1";
        let proxied = "[[network]]\nsubnet = '10.0.0.0/24'\nproxy = true";
        let six = format!("[[network]]\ninterface = 'prov0'\nsubnet = '2001:db8::/64'\n{POOL6}");
        let mut rack = Rack::new(&format!("{POOL}\n{}{class}\n{proxied}\n{six}", records.concat()));
        rack.edit(serde_json::json!({"set_profile": {"name": "p", "patch": {"kernel": file(1), "initrds": [file(2)], "select": "n1"}}}));
        rack.lease(stranger(9), "laptop");
        rack
    });
    RACK.with(|rack| Rack {
        tables: rack.tables.clone(),
        server: Server::new(rack.stored.iter().cloned().collect()),
        chainloads: Default::default(),
        is_secondary: false,
        now: rack.now,
        stored: Vec::new(),
    })
}

/// Each packet is tried as ARP, and as DHCP by broadcast and by unicast.
fn run_dhcp(input: &[u8]) -> bool {
    let (mut rack, mut was_answered) = (fresh_rack(), false);
    for packet in packets(input) {
        if let Some(sender) = arp_sender(packet) {
            rack.server.saw_arp(&rack.tables, LINK, sender, rack.now);
        }
        for arrival in [Packet::BROADCAST, Packet::unicast(MessageType::Request, N1, N1_IP).arrival] {
            let outcome = rack.deliver(packet, arrival);
            assert!(!outcome.event.to_string().contains(char::is_control));
            if let Some(reply) = outcome.reply {
                assert!(reply.bytes.len() >= 300 && reply.bytes[4..8] == packet[4..8]);
                assert!(matches!(reply.kind(), MessageType::Offer | MessageType::Ack | MessageType::Nak));
                assert!(reply.option(82).is_some() || reply.bytes.len() <= 1472);
                was_answered = true;
            }
        }
        rack.wait(packet.last().map_or(0, |&last| u64::from(!last) * 200));
    }
    was_answered
}

fn dhcp_seeds() -> Vec<Vec<u8>> {
    let (pool, guest) = (ip("192.0.2.201"), stranger(1));
    let arp = [
        &[0xff; 6][..],
        &[2, 0, 0, 0, 1, 7, 8, 6, 0, 1, 8, 0, 6, 4, 0, 2, 2, 0, 0, 0, 1, 7],
        &pool.octets(),
        &[0; 10],
    ]
    .concat();
    let conversation = [
        Packet::discover(guest).option(50, pool.octets()),
        Packet::select(guest, pool).option(12, "guest"),
        Packet::unicast(MessageType::Inform, guest, pool),
        Packet::unicast(MessageType::Release, guest, pool),
        Packet::new(MessageType::Decline, guest).option(50, pool.octets()),
    ];
    vec![
        Packet::discover(N1)
            .pxe(7)
            .option(55, [1, 3, 6])
            .option(57, [5, 192])
            .option(97, [0; 17])
            .option(52, [3])
            .bytes(),
        Packet::select(N1, N1_IP)
            .pxe(0)
            .option(77, "iPXE")
            .option(175, [19, 1, 1, 24, 1, 1])
            .option(61, [1; 7])
            .bytes(),
        Packet::discover(FAR)
            .relayed(RELAY, 67)
            .option(82, [5, 4, 198, 51, 100, 0, 19, 0, 11, 4, 198, 51, 100, 1])
            .bytes(),
        Packet::discover(N1).option(77, "SONiC").bytes(),
        [Packet::discover(N1).pxe(0), Packet::select(N1, ip("10.0.0.9"))]
            .map(|packet| packet.relayed(ip("10.0.0.1"), 67).bytes())
            .join(NEXT),
        [&[1, 32, 0], &Packet::discover(N1).option(61, [32, 2, 2, 2, 2, 2, 2, 2, 2]).bytes()[3..]].concat(),
        conversation.map(|packet| packet.bytes()).join(NEXT),
        [arp, Packet::discover(guest).bytes()].join(NEXT),
    ]
}

/// Each packet is tried as a whole frame, as a client's message within one, and as a relay's.
fn run_dhcp6(input: &[u8]) -> bool {
    let (mut rack, mut was_answered) = (fresh_rack(), false);
    for packet in packets(input).into_iter().filter(|packet| packet.len() < 1500) {
        let ways = [
            (packet.into(), FRAMED),
            (frame6(N1, packet), FRAMED),
            (frame6(stranger(1), packet), FRAMED),
            (packet.into(), from_relay(547)),
        ];
        for (event, route, reply) in
            ways.iter().filter_map(|(bytes, arrival)| rack.carry_out(bytes, *arrival))
        {
            assert!(!event.to_string().contains(char::is_control));
            assert!(reply.len() <= packet.len() + 1000);
            was_answered |= route.is_some();
        }
    }
    was_answered
}

fn dhcp6_seeds() -> Vec<Vec<u8>> {
    use dhcproto::v6::MessageType::{
        Confirm, Decline, InformationRequest, Rebind, Release, Renew, Request, Solicit,
    };
    let asks =
        [option6(6, [0, 23, 0, 39]), option6(61, [0, 7]), option6(15, b"\0\x04iPXE"), option6(25, [0; 12])];
    let solicit = message6(Solicit, None, &asks);
    let relayed = relayed6(
        "::",
        "fe80::ff:fe00:fa",
        &[option6(18, "port"), option6(79, [0, 1, 2, 0, 0, 0, 1, 1])],
        &solicit,
    );
    let kinds = [Request, Renew, Rebind, Confirm, InformationRequest, Decline, Release];
    vec![
        frame6(N1, &solicit),
        relayed6(SERVER6, "fe80::1", &[option6(135, [0, 0])], &relayed),
        kinds.map(|kind| message6(kind, Some("2001:db8::f000"), &[])).join(NEXT),
        message6(Renew, Some(N1_IP6), &asks),
    ]
}

fn run_dns(input: &[u8]) -> bool {
    let rack = fresh_rack();
    assert!(!dns::question_name(input).contains(char::is_control));
    let answer_over = |(transport, limit)| {
        let reply = match rack.ask_dns(N1_IP, transport, input) {
            (Answer::Ready(_), reply) => reply,
            (Answer::Forward(query), _) => {
                let mut forwarder = Forwarder::default();
                let question = forwarder.ask((), query, rack.now).fetch.expect("the cache is empty").question;
                forwarder.settle(&question, None, rack.now).remove(0).1
            }
            (Answer::Ignore(_), _) => return false,
        };
        assert!(reply.len() <= limit && reply[..2] == input[..2]);
        !Message::from_vec(&reply).expect("our reply can be read").queries.is_empty()
    };
    [(Transport::Udp, 1232), (Transport::Tcp, 65_535)].map(answer_over)[0]
}

fn dns_seeds() -> Vec<Vec<u8>> {
    let in_domain = ["n1", "laptop", "dhcp-192-0-2-200", "out", "loop", "_a._b"]
        .map(|name| format!("{name}.cluster.internal."));
    let ipv6 = format!("1.1.1.{}8.b.d.0.1.0.0.2.ip6.arpa.", "0.".repeat(21));
    let names =
        in_domain.iter().map(String::as_str).chain(["200.2.0.192.in-addr.arpa.", &ipv6, "n1.", "a.example."]);
    let query = |(name, kind)| {
        let mut query = dns_query(name, kind);
        query.edns = (kind == RecordType::A).then(Edns::new);
        query.to_vec().expect("a query encodes")
    };
    names.flat_map(|name| [(name, RecordType::A), (name, RecordType::ANY)]).map(query).collect()
}

/// The input is what an upstream server answers.
fn run_upstream(input: &[u8]) -> bool {
    let (rack, mut forwarder) = (fresh_rack(), Forwarder::default());
    let query = dns_query("out.cluster.internal.", RecordType::A).to_vec().expect("a query encodes");
    let mut ask = |now: Duration| {
        let (Answer::Forward(query), _) = rack.ask_dns(N1_IP, Transport::Udp, &query) else {
            panic!("the name is not ours")
        };
        let step = forwarder.ask((), query, now);
        let fetched = step.fetch.map(|dns::Fetch { question, .. }| {
            question.is_answered_by(&question.to_query(7), input);
            forwarder.settle(&question, Some(input), now).remove(0)
        });
        let (_, reply) = step.reply.or(fetched).expect("a reply comes one way or the other");
        assert!(reply.len() <= 512 && reply[..2] == [0, 7]);
        dns::Question::is_settled_by(&reply)
    };
    [0, 1, 100_000].map(|second| ask(Duration::from_secs(second)))[0]
}

fn upstream_seeds() -> Vec<Vec<u8>> {
    let mut reply = dns_query("a.example.", RecordType::A).into_response();
    let name = reply.queries[0].name.clone();
    let soa = hickory_proto::rr::rdata::SOA::new(name.clone(), name.clone(), 1, 2, 3, 4, 5);
    reply.add_answer(Record::from_rdata(name.clone(), 300, RData::A(N1_IP.into())));
    reply.add_authority(Record::from_rdata(name, 300, RData::SOA(soa)));
    vec![reply.to_vec().expect("a reply encodes")]
}

fn check_stays_inside(path: &Path) {
    assert!(!path.printable().contains(char::is_control));
    if let Ok(Content::File(name)) = fresh_rack().get(N1_IP, path) {
        assert!(
            !name.starts_with(b"/")
                && !name.contains(&0)
                && name.split(|&byte| byte == b'/').all(|part| part != b"..")
        );
    }
}

/// A request, and then the client's further packets. An empty one stands for a timeout.
fn run_tftp(input: &[u8]) -> bool {
    let packets = packets(input);
    let Ok(request) = tftp::ReadRequest::parse(packets[0]) else { return false };
    check_stays_inside(&request.path);
    let (size, limits) = (
        input.len() as u64 * 64,
        tftp::Limits { path_mtu: 1500, is_ipv6: false, max_block_size: 9000, rollover: input[1] & 1 },
    );
    let (mut transfer, mut step) = tftp::Transfer::start(&request, size, limits, Duration::ZERO);
    for packet in &packets[1..] {
        match step {
            tftp::Step::SendBlocks(blocks) => {
                let (bytes, count) = (transfer.bytes_of(&blocks), blocks.end - blocks.start);
                assert!(
                    bytes.start <= bytes.end
                        && bytes.end <= size
                        && (1..=32).contains(&count)
                        && transfer.block_size() <= 1468
                );
            }
            tftp::Step::SendOptions(_) | tftp::Step::Wait => {}
            _ => break,
        }
        step = match packet.is_empty() {
            true => transfer.handle_timeout(transfer.deadline()),
            false => transfer.handle_packet(packet, Duration::ZERO),
        };
    }
    true
}

fn tftp_seeds() -> Vec<Vec<u8>> {
    let request = b"\0\x01files/a/b\0octet\0blksize\x001468\0windowsize\x004\0tsize\x000\0timeout\x003\0";
    let conversation: [&[u8]; 6] =
        [request, b"\0\x04\0\0", b"\0\x04\0\x02", b"", b"\0\x04\0\x05", b"\0\x05\0\x08x\0"];
    vec![
        conversation.join(NEXT),
        b"\0\x01profiles/p/1/initrd0\0octet\0".into(),
        b"\0\x01boot.ipxe\xff\0octet".into(),
    ]
}

fn run_http(input: &[u8]) -> bool {
    let Ok(Some((request, length))) = http::Request::parse(input) else { return false };
    assert!((1..=input.len()).contains(&length));
    check_stays_inside(&request.path);
    for size in [0, 1000, u64::MAX] {
        let mut head = Vec::new();
        if let Ok(part) = request.respond(&http::Entity { size, tag: Some("tag") }, &mut head) {
            assert!(part.start <= part.end && part.end <= size);
        }
        assert_eq!(head.windows(4).position(|window| window == b"\r\n\r\n"), Some(head.len() - 4));
    }
    http::refuse(Some(&request), Refusal::NotFound, &mut Vec::new());
    true
}

fn http_seeds() -> Vec<Vec<u8>> {
    vec![
        b"GET /files/a%2fb/c.efi?x HTTP/1.1\r\nRange: bytes=10-20\r\nIf-Range: \"tag\"\r\nConnection: close\r\n\r\n".into(),
        b"HEAD http://host/profiles/p/1/kernel HTTP/1.0\r\nContent-Length: 0\r\nRange: bytes=-5\r\n\r\nGET".into(),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn seeded_mutations_break_nothing() {
        for target in &super::TARGETS {
            let (seeds, mut random, mut parsed) = ((target.seeds)(), fastrand::Rng::with_seed(1), 0);
            for _ in 0..10_000 {
                let mut input = seeds[random.usize(..seeds.len())].clone();
                for _ in 0..random.usize(1..4) {
                    let at = random.usize(..input.len());
                    match random.u8(..8) {
                        0 => input.truncate(at + 1),
                        1 => input.insert(at, random.u8(..)),
                        2 => input.extend_from_within(at..),
                        _ => input[at] = [0, 1, 0xff, b'.', random.u8(..)][random.usize(..5)],
                    }
                }
                let outcome = std::panic::catch_unwind(|| (target.run)(&input));
                parsed +=
                    u32::from(outcome.unwrap_or_else(|_| panic!("{} fails on {input:02x?}", target.name)));
            }
            assert!(parsed > 1000, "only {parsed} inputs got past the {} parser", target.name);
        }
    }
}
