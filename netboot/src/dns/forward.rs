//! Other people's names: a cache, and one upstream query for however many clients wait on it.

use std::net::IpAddr;
use std::time::Duration;

use hashbrown::HashMap;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RData;

use super::wire::{CLASS_IN, HEADER_LEN, IS_RESPONSE, TRUNCATED, UDP_PAYLOAD};
use crate::quota::Quota;

const MAX_CACHE_BYTES: usize = 512 * 1024;
const MAX_TTL: u32 = 3600;
/// While no upstream answers, an old answer is better than none (RFC 8767).
const STALE_LIFE: Duration = Duration::from_secs(3 * 86_400);
const STALE_TTL: u32 = 30;
const MAX_FETCHES: usize = 256;
const MAX_WAITING: usize = 8192;
const MAX_FETCHES_PER_CLIENT: usize = 64;
const MAX_WAITING_PER_CLIENT: usize = 256;
/// How long clients wait for upstream: well inside the five seconds of a stub resolver.
const PATIENCE: Duration = Duration::from_secs(2);
/// After this many failures in a row the uplink may be down, and clients wait only briefly. A few dead names look
/// the same, so the wait is still long enough for a healthy server.
const DOUBT_AFTER: u32 = 3;
const PATIENCE_IN_DOUBT: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Question {
    /// In wire form and lower case.
    pub(super) name: Box<[u8]>,
    pub(super) kind: u16,
    pub(super) dnssec_ok: bool,
}

impl Question {
    pub fn to_query(&self, id: u16) -> Vec<u8> {
        let words =
            |numbers: &[u16]| numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<u8>>();
        let header = words(&[id, 0x0100, 1, 0, 0, 1]);
        let opt = words(&[41, UDP_PAYLOAD, 0, u16::from(self.dnssec_ok) << 15, 0]);
        [&header, &*self.name, &words(&[self.kind, CLASS_IN]), &[0], &opt].concat()
    }

    /// Whether `reply` has the id and the question of `query`, which [`Question::to_query`] made.
    pub fn is_answered_by(&self, query: &[u8], reply: &[u8]) -> bool {
        let (name_end, end) = (HEADER_LEN + self.name.len(), HEADER_LEN + self.name.len() + 4);
        reply.len() >= end
            && reply[..2] == query[..2]
            && reply[2] & IS_RESPONSE != 0
            && reply[HEADER_LEN..name_end].eq_ignore_ascii_case(&self.name)
            && reply[name_end..end] == query[name_end..end]
    }

    /// Whether a reply must be fetched again over TCP.
    pub fn is_cut_short(reply: &[u8]) -> bool {
        reply.get(2).is_some_and(|flags| flags & TRUNCATED != 0)
    }

    /// Whether a reply says that the name exists or does not, so that no other server need be asked.
    pub fn is_settled_by(reply: &[u8]) -> bool {
        let code = reply.get(3).map(|flags| ResponseCode::from_low(flags & 0x0f));
        matches!(code, Some(ResponseCode::NoError | ResponseCode::NXDomain))
    }
}

/// A client's query that needs another server.
pub struct Forwarded {
    pub(super) question: Question,
    /// The reply so far: the client's header and question, and any CNAMEs of ours.
    pub(super) begun: Vec<u8>,
    pub(super) limit: usize,
    pub(super) from: IpAddr,
}

/// What the caller owes a forwarded query. `C` is its way back to the client.
pub struct Step<C> {
    /// If there is none, the reply comes from [`Forwarder::settle`].
    pub reply: Option<(C, Vec<u8>)>,
    pub fetch: Option<Fetch>,
}

/// Ask upstream, and call [`Forwarder::settle`] within `patience`. Call it again for a reply that comes later, and
/// [`Forwarder::end_fetch`] at the end.
#[derive(Debug, PartialEq, Eq)]
pub struct Fetch {
    pub question: Question,
    pub patience: Duration,
    client: IpAddr,
}

struct Cached {
    reply: Box<[u8]>,
    fetched: Duration,
    ttl: Duration,
}

pub struct Forwarder<C> {
    cache: HashMap<Question, Cached>,
    cache_bytes: usize,
    waiting: HashMap<Question, Vec<(C, Forwarded)>>,
    waiters: Quota,
    fetches: Quota,
    failures: u32,
}

impl<C> Default for Forwarder<C> {
    fn default() -> Self {
        Self {
            cache: HashMap::new(),
            cache_bytes: 0,
            waiting: HashMap::new(),
            waiters: Quota::new(MAX_WAITING, MAX_WAITING_PER_CLIENT),
            fetches: Quota::new(MAX_FETCHES, MAX_FETCHES_PER_CLIENT),
            failures: 0,
        }
    }
}

impl<C> Forwarder<C> {
    pub fn ask(&mut self, client: C, query: Forwarded, now: Duration) -> Step<C> {
        let cached = self.cache.get(&query.question);
        if cached.is_some_and(|cached| now < cached.fetched + cached.ttl) {
            return Step { reply: Some((client, query.reply_from(cached, now))), fetch: None };
        }
        let is_in_doubt = self.failures >= DOUBT_AFTER;
        let mut fetch = None;
        if !self.waiting.contains_key(&query.question) && self.fetches.take(query.from) {
            self.waiting.insert(query.question.clone(), Vec::new());
            let patience = if is_in_doubt { PATIENCE_IN_DOUBT } else { PATIENCE };
            fetch = Some(Fetch { question: query.question.clone(), patience, client: query.from });
        }
        let takes_stale = is_in_doubt && cached.is_some();
        match self.waiting.get_mut(&query.question).filter(|_| !takes_stale && self.waiters.take(query.from))
        {
            Some(clients) => {
                clients.push((client, query));
                Step { reply: None, fetch }
            }
            None => Step { reply: Some((client, query.reply_from(cached, now))), fetch },
        }
    }

    /// Takes upstream's reply, or none if no server gave one, and returns the replies to those who waited.
    pub fn settle(
        &mut self,
        question: &Question,
        upstream: Option<&[u8]>,
        now: Duration,
    ) -> Vec<(C, Vec<u8>)> {
        self.failures = if upstream.is_some() { 0 } else { self.failures.saturating_add(1) };
        let fresh = upstream.and_then(|reply| Cached::new(reply, now));
        let clients = self.waiting.remove(question).unwrap_or_default();
        clients.iter().for_each(|(_, query)| self.waiters.give_back(query.from));
        let best = fresh.as_ref().or(self.cache.get(question));
        let replies =
            clients.into_iter().map(|(client, query)| (client, query.reply_from(best, now))).collect();
        if let Some(fresh) = fresh.filter(|fresh| !fresh.ttl.is_zero()) {
            self.remember(question.clone(), fresh);
        }
        replies
    }

    pub fn end_fetch(&mut self, fetch: Fetch) {
        self.fetches.give_back(fetch.client);
    }

    fn remember(&mut self, question: Question, entry: Cached) {
        let cost = |entry: &Cached| 2 * entry.reply.len() + size_of::<(Question, Cached)>();
        self.cache_bytes += cost(&entry);
        self.cache_bytes -= self.cache.insert(question, entry).as_ref().map_or(0, cost);
        if self.cache_bytes > MAX_CACHE_BYTES {
            let mut times: Vec<Duration> = self.cache.values().map(|entry| entry.fetched).collect();
            let middle = times.len() / 2;
            let median = *times.select_nth_unstable(middle).1;
            self.cache.retain(|_, entry| entry.fetched > median);
            self.cache_bytes = self.cache.values().map(cost).sum();
        }
    }
}

impl Cached {
    fn new(reply: &[u8], now: Duration) -> Option<Self> {
        let message = Message::from_vec(reply).ok()?;
        let lifetimes = message.answers.iter().chain(&message.authorities).map(|record| match &record.data {
            RData::SOA(soa) => record.ttl.min(soa.minimum),
            _ => record.ttl,
        });
        let ttl = Duration::from_secs(lifetimes.min().unwrap_or(0).min(MAX_TTL).into());
        Question::is_settled_by(reply).then(|| Self { reply: reply.into(), fetched: now, ttl })
    }
}

impl Forwarded {
    fn reply_from(&self, cached: Option<&Cached>, now: Duration) -> Vec<u8> {
        let usable = cached.filter(|cached| now < cached.fetched + cached.ttl + STALE_LIFE);
        usable.and_then(|cached| self.joined_with(cached, now.saturating_sub(cached.fetched))).unwrap_or_else(
            || {
                let mut failure = self.begun.clone();
                failure[3] |= ResponseCode::ServFail.low();
                failure
            },
        )
    }

    fn joined_with(&self, cached: &Cached, age: Duration) -> Option<Vec<u8>> {
        let (mut reply, upstream) =
            (Message::from_vec(&self.begun).ok()?, Message::from_vec(&cached.reply).ok()?);
        let ttl = cached.ttl.checked_sub(age).map_or(STALE_TTL, |left| left.as_secs() as u32);
        reply.metadata.response_code = upstream.metadata.response_code;
        for (section, records) in
            [(&mut reply.answers, upstream.answers), (&mut reply.authorities, upstream.authorities)]
        {
            section.extend(records.into_iter().map(|mut record| {
                record.ttl = ttl;
                record
            }));
        }
        reply
            .to_vec()
            .ok()
            .filter(|bytes| bytes.len() <= self.limit)
            .or_else(|| reply.truncate().to_vec().ok())
    }
}
