//! Our own names, as hickory reads the answers.

use dhcproto::v4::MessageType;
use hickory_proto::op::{Edns, Message, ResponseCode};
use hickory_proto::rr::RecordType::{self, A, AAAA, CNAME, MX, NS, PTR, SOA, SRV, TXT};
use rackboot_netboot::dns::{Answer, Transport};

use crate::rack::*;

const RECORDS: &str = r#"
[[dns_record]]
name = "_slurmctld._tcp"
type = "SRV"
value = "0 5 6817 n1"
[[dns_record]]
name = "slurm"
type = "cname"
value = "x1c0n1"
[[dns_record]]
name = "registry.example."
type = "A"
value = "192.0.2.5"
[[dns_record]]
name = "@"
type = "MX"
value = "10 mail.example."
"#;

fn exchange(rack: &Rack, client: &str, transport: Transport, query: &Message) -> Message {
    let (answer, bytes) = rack.ask_dns(ip(client), transport, &query.to_vec().unwrap());
    assert!(matches!(answer, Answer::Ready(_)), "{query} was not answered here");
    let reply = Message::from_vec(&bytes).unwrap();
    assert_eq!((reply.metadata.id, &reply.queries), (query.metadata.id, &query.queries));
    reply
}

fn ask(rack: &Rack, name: &str, kind: RecordType) -> Message {
    exchange(rack, "192.0.2.50", Transport::Udp, &dns_query(name, kind))
}

fn data(rack: &Rack, name: &str, kind: RecordType) -> String {
    ask(rack, name, kind).answers.iter().map(|record| record.data.to_string()).collect::<Vec<_>>().join(" | ")
}

#[track_caller]
fn assert_denied(reply: Message, code: ResponseCode, zone: &str) {
    assert_eq!(
        (reply.metadata.response_code, reply.metadata.authoritative, reply.answers.len()),
        (code, true, 0)
    );
    assert_eq!(
        (reply.authorities[0].record_type(), reply.authorities[0].name.to_string()),
        (SOA, zone.into())
    );
}

#[test]
fn every_kind_of_name_resolves() {
    let rack = Rack::new(RECORDS);
    for (name, kind, expected) in [
        ("n1.cluster.internal.", A, "192.0.2.111"),
        ("n1.", A, "192.0.2.111"),
        ("n1.cluster.internal.", AAAA, "2001:db8::111"),
        ("x1c0n1.cluster.internal.", A, "192.0.2.111"),
        ("n1-bmc.cluster.internal.", A, "192.0.2.12"),
        ("n1-ib0.cluster.internal.", A, "203.0.113.111"),
        ("111.2.0.192.in-addr.arpa.", PTR, "n1.cluster.internal."),
        ("12.2.0.192.in-addr.arpa.", PTR, "n1-bmc.cluster.internal."),
        ("111.113.0.203.in-addr.arpa.", PTR, "n1-ib0.cluster.internal."),
        ("1.2.0.192.in-addr.arpa.", PTR, "rackboot.cluster.internal."),
        (
            "1.1.1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa.",
            PTR,
            "n1.cluster.internal.",
        ),
        ("cluster.internal.", NS, "rackboot.cluster.internal."),
        ("100.51.198.in-addr.arpa.", NS, "rackboot.cluster.internal."),
        ("rackboot.cluster.internal.", A, "192.0.2.1"),
        (
            "cluster.internal.",
            SOA,
            "rackboot.cluster.internal. hostmaster.cluster.internal. 1 3600 600 86400 10",
        ),
        ("_slurmctld._tcp.cluster.internal.", SRV, "0 5 6817 n1.cluster.internal."),
        ("slurm.cluster.internal.", A, "x1c0n1.cluster.internal. | 192.0.2.111"),
        ("slurm.cluster.internal.", CNAME, "x1c0n1.cluster.internal."),
        ("registry.example.", A, "192.0.2.5"),
        ("cluster.internal.", MX, "10 mail.example."),
    ] {
        assert_eq!(data(&rack, name, kind), expected, "{name} {kind}");
    }
}

#[test]
fn a_name_that_is_not_in_our_zones_does_not_exist() {
    let rack = Rack::new("");
    assert_denied(ask(&rack, "n2.cluster.internal.", A), ResponseCode::NXDomain, "cluster.internal.");
    assert_denied(ask(&rack, "a.n1.cluster.internal.", A), ResponseCode::NXDomain, "cluster.internal.");
    assert_denied(
        ask(&rack, "77.2.0.192.in-addr.arpa.", PTR),
        ResponseCode::NXDomain,
        "2.0.192.in-addr.arpa.",
    );
}

#[test]
fn n1_a_known_name_without_that_type_has_no_records() {
    let rack = Rack::new("");
    assert_denied(ask(&rack, "far.cluster.internal.", AAAA), ResponseCode::NoError, "cluster.internal.");
    assert_denied(ask(&rack, "n1.cluster.internal.", MX), ResponseCode::NoError, "cluster.internal.");
}

#[test]
fn n2_a_name_that_has_only_children_exists() {
    let rack = Rack::new(&format!("[[network]]\ninterface = 'prov0'\nsubnet = '198.18.0.0/15'\n{RECORDS}"));
    assert_denied(ask(&rack, "_tcp.cluster.internal.", A), ResponseCode::NoError, "cluster.internal.");
    assert_denied(ask(&rack, "7.19.198.in-addr.arpa.", PTR), ResponseCode::NoError, "19.198.in-addr.arpa.");
}

#[test]
fn n3_mixed_case_edns_and_answers_that_need_tcp() {
    let rack =
        Rack::new(&format!("[[dns_record]]\nname = 'big'\ntype = 'TXT'\nvalue = '{}'", "x".repeat(900)));
    assert_eq!(ask(&rack, "N1.Cluster.INTERNAL.", A).answers[0].name.to_ascii(), "N1.Cluster.INTERNAL.");
    let mut query = dns_query("big.cluster.internal.", TXT);
    let shape = |transport, query: &Message| {
        let reply = exchange(&rack, "192.0.2.50", transport, query);
        (
            reply.metadata.truncation,
            reply.answers.len(),
            reply.edns.is_some(),
            u16::from(reply.metadata.response_code),
        )
    };
    assert_eq!(
        [shape(Transport::Udp, &query), shape(Transport::Tcp, &query)],
        [(true, 0, false, 0), (false, 1, false, 0)]
    );
    query.edns.insert(Edns::new()).set_max_payload(4096);
    assert_eq!(shape(Transport::Udp, &query), (false, 1, true, 0));
    query.edns.as_mut().unwrap().set_version(1);
    assert_eq!(shape(Transport::Udp, &query), (false, 0, true, 16));
}

#[test]
fn a_lease_has_a_name_while_it_lasts_and_cannot_take_another_s() {
    let mut rack = Rack::new(&format!("pool = '192.0.2.200-192.0.2.209'\n{RECORDS}"));
    for (number, claim) in
        (1..).zip(["Laptop.home", "laptop", "n1", "slurm", "wpad", "dhcp-192-0-2-200", "a b"])
    {
        rack.lease(stranger(number), claim);
    }
    assert_eq!(data(&rack, "laptop.cluster.internal.", A), "192.0.2.200");
    assert_eq!(data(&rack, "200.2.0.192.in-addr.arpa.", PTR), "laptop.cluster.internal.");
    for last in 201..=206 {
        let name = format!("dhcp-192-0-2-{last}.cluster.internal.");
        assert_eq!(
            (data(&rack, &format!("{last}.2.0.192.in-addr.arpa."), PTR), data(&rack, &name, A)),
            (name.clone(), format!("192.0.2.{last}"))
        );
    }
    rack.restart();
    assert_eq!(data(&rack, "laptop.cluster.internal.", A), "192.0.2.200");
    rack.send(&Packet::unicast(MessageType::Release, stranger(1), ip("192.0.2.200")));
    assert_eq!(data(&rack, "laptop.cluster.internal.", A), "");
    rack.wait(13 * 3600);
    assert_eq!(data(&rack, "201.2.0.192.in-addr.arpa.", PTR), "");
}

#[test]
fn outsiders_are_refused_and_invited_ones_get_only_our_names() {
    let rack = Rack::with_config(
        "dns_clients = ['10.0.0.0/8']\n[[network]]\ninterface = 'prov0'\n[[network]]\nsubnet = '198.51.100.0/24'",
    );
    let code =
        |client, name| exchange(&rack, client, Transport::Udp, &dns_query(name, A)).metadata.response_code;
    assert_eq!(code("10.0.0.5", "n1.cluster.internal."), ResponseCode::NoError);
    assert_eq!(
        [
            code("10.0.0.5", "example.org."),
            code("203.0.113.9", "example.org."),
            code("203.0.113.9", "n1.cluster.internal.")
        ],
        [ResponseCode::Refused; 3]
    );
}

#[test]
fn without_the_intent_a_name_fails_and_is_not_denied() {
    let mut rack = Rack::new("");
    (rack.tables.intent, rack.tables.intent_lost) = (Default::default(), true);
    assert_eq!(ask(&rack, "n1.cluster.internal.", A).metadata.response_code, ResponseCode::ServFail);
}

#[test]
fn a_response_is_never_answered_and_a_garbled_query_gets_formerr() {
    let (rack, query) = (Rack::new(""), dns_query("n1.cluster.internal.", A).to_vec().unwrap());
    let (_, response) = rack.ask_dns(N1_IP, Transport::Udp, &query);
    assert!(matches!(rack.ask_dns(N1_IP, Transport::Udp, &response).0, Answer::Ignore(_)));
    let (_, reply) = rack.ask_dns(N1_IP, Transport::Udp, &query[..query.len() - 6]);
    assert_eq!(Message::from_vec(&reply).unwrap().metadata.response_code, ResponseCode::FormErr);
}
