//! Other names: the cache, and life without an uplink.

use std::time::Duration;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use rackboot_netboot::dns::{Answer, Fetch, Forwarder, Step, Transport};

use crate::rack::*;

struct Resolver {
    rack: Rack,
    forwarder: Forwarder<u32>,
}

impl Resolver {
    fn new() -> Self {
        Self {
            rack: Rack::new("[[dns_record]]\nname = 'mirror'\ntype = 'CNAME'\nvalue = 'a.example.'"),
            forwarder: Forwarder::default(),
        }
    }

    fn ask(&mut self, client: u32, name: &str) -> Step<u32> {
        let query = dns_query(name, RecordType::A).to_vec().unwrap();
        let (Answer::Forward(query), _) =
            self.rack.ask_dns([192, 0, 2, client as u8].into(), Transport::Udp, &query)
        else {
            panic!("{name} is ours")
        };
        self.forwarder.ask(client, query, self.rack.now)
    }

    /// Upstream answers with `count` addresses that live for 300 seconds, or not at all.
    fn complete(&mut self, fetch: Fetch, count: Option<u8>) -> Vec<(u32, Vec<u8>)> {
        let question = &fetch.question.clone();
        let reply = count.map(|count| {
            let query = question.to_query(9);
            let mut reply = Message::from_vec(&query).unwrap().into_response();
            let name = reply.queries[0].name.clone();
            reply.add_answers((0..count).map(|last| {
                Record::from_rdata(
                    name.clone(),
                    300,
                    RData::A(std::net::Ipv4Addr::new(203, 0, 113, last).into()),
                )
            }));
            let reply = reply.to_vec().unwrap();
            assert!(
                question.is_answered_by(&query, &reply)
                    && !question.is_answered_by(&question.to_query(10), &reply)
            );
            reply
        });
        self.forwarder.end_fetch(fetch);
        self.forwarder.settle(question, reply.as_deref(), self.rack.now)
    }

    fn resolve(&mut self, name: &str, count: Option<u8>) -> Message {
        let fetch = self.ask(0, name).fetch.unwrap();
        read(self.complete(fetch, count).pop())
    }
}

fn read(reply: Option<(u32, Vec<u8>)>) -> Message {
    Message::from_vec(&reply.expect("a reply").1).unwrap()
}

#[test]
fn many_clients_share_one_query_and_then_the_cache() {
    let mut resolver = Resolver::new();
    let fetch = resolver.ask(1, "a.example.").fetch.unwrap();
    assert!((2..=5000).all(|client| resolver.ask(client, "A.example.").fetch.is_none()));
    assert_eq!(resolver.complete(fetch, Some(1)).len(), 5000);
    resolver.rack.wait(100);
    let step = resolver.ask(1, "a.example.");
    let reply = read(step.reply);
    assert_eq!(
        (step.fetch, reply.metadata.id, reply.answers[0].ttl, reply.metadata.authoritative),
        (None, 7, 200, false)
    );
    resolver.rack.wait(200);
    assert!(resolver.ask(1, "a.example.").fetch.is_some());
}

#[test]
fn a_cname_of_ours_is_followed_upstream() {
    let answers = Resolver::new().resolve("mirror.cluster.internal.", Some(1)).answers;
    assert_eq!(
        answers.iter().map(|record| record.data.to_string()).collect::<Vec<_>>(),
        ["a.example.", "203.0.113.0"]
    );
}

#[test]
fn n3_a_long_forwarded_answer_is_marked_as_truncated() {
    assert!(Resolver::new().resolve("a.example.", Some(100)).metadata.truncation);
}

#[test]
fn n4_without_an_uplink_old_answers_are_served_and_others_fail_fast() {
    let mut resolver = Resolver::new();
    resolver.resolve("a.example.", Some(1));
    resolver.rack.now += Duration::from_secs(86_400);
    assert_eq!(resolver.resolve("a.example.", None).answers[0].ttl, 30);
    for name in ["b.example.", "c.example."] {
        assert_eq!(resolver.resolve(name, None).metadata.response_code, ResponseCode::ServFail);
    }
    assert_eq!(read(resolver.ask(1, "a.example.").reply).answers.len(), 1);

    // The failures may have been dead names, so a good one still reaches all its clients.
    let fetch = resolver.ask(1, "d.example.").fetch.unwrap();
    assert!(fetch.patience < Duration::from_millis(500) && resolver.ask(2, "d.example.").reply.is_none());
    assert!(resolver.complete(fetch, Some(1)).into_iter().all(|reply| read(Some(reply)).answers.len() == 1));
    assert_eq!(resolver.ask(1, "e.example.").fetch.unwrap().patience, Duration::from_secs(2));
}

#[test]
fn the_cache_and_the_questions_under_way_are_bounded() {
    let mut resolver = Resolver::new();
    for number in 0..4000 {
        resolver.rack.now += Duration::from_millis(1);
        resolver.resolve(&format!("n{number}.example."), Some(1));
    }
    assert!(
        resolver.ask(1, "n3999.example.").reply.is_some() && resolver.ask(1, "n0.example.").reply.is_none()
    );
    let mut fetches = |client| {
        (0..1000)
            .filter(|number| resolver.ask(client, &format!("m{number}.c{client}.example.")).fetch.is_some())
            .count()
    };
    assert_eq!([2, 3, 4, 5, 6].map(&mut fetches), [64, 64, 64, 63, 0], "each client has a share of the 256");
}
