//! The DNS loops, over UDP and TCP.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rackboot_netboot::dhcp::Leases;
use rackboot_netboot::dns::{self, Answer, Client, Fetch, Forwarded, Forwarder, Transport};
use rackboot_netboot::event::{Event, Lookup, Protocol};
use rackboot_netboot::tables::Tables;
use socket2::Socket;
use tokio::io::unix::AsyncFd;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::batch::{Inbox, Outbox};
use super::listeners::accept;
use super::socket::watch;
use super::upstream::{self, read_framed, write_framed};
use crate::serve::Shared;

const TCP_PATIENCE: Duration = Duration::from_secs(10);
/// One bit for each address in a /14.
const FRESH_WORDS: usize = 1 << 12;

enum Waiter {
    Udp(Weak<AsyncFd<Socket>>, SocketAddr),
    Tcp(oneshot::Sender<Vec<u8>>),
}

pub struct DnsState {
    forwarder: Mutex<Forwarder<Waiter>>,
    /// Where upstream queries run, away from the local answers.
    upstream_lane: Handle,
    /// Marks the addresses that were just given out. Only the next lookup from each goes on its timeline, since
    /// running nodes ask all day.
    fresh: Box<[AtomicU64]>,
}

impl DnsState {
    pub fn new(upstream_lane: Handle) -> Self {
        Self {
            forwarder: Mutex::default(),
            upstream_lane,
            fresh: (0..FRESH_WORDS).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    fn fresh_bit(&self, address: IpAddr) -> (&AtomicU64, u64) {
        let bits = match address {
            IpAddr::V4(address) => address.to_bits(),
            // Flipped, since a node's two addresses often end alike.
            IpAddr::V6(address) => !(address.to_bits() as u32),
        };
        (&self.fresh[(bits >> 6) as usize % FRESH_WORDS], 1 << (bits & 63))
    }

    pub(super) fn note(&self, event: &Event) {
        if let Event::Acknowledged(assignment) = event {
            let (word, bit) = self.fresh_bit(assignment.address);
            word.fetch_or(bit, Ordering::Relaxed);
        }
    }

    fn take_fresh(&self, address: IpAddr) -> bool {
        let (word, bit) = self.fresh_bit(address);
        word.load(Ordering::Relaxed) & bit != 0 && word.fetch_and(!bit, Ordering::Relaxed) & bit != 0
    }
}

/// Answers one message, and accounts for it.
fn answer(
    shared: &Shared,
    (tables, leases, now): (&Tables, &Leases, Duration),
    client: Client,
    message: &[u8],
    out: &mut Vec<u8>,
) -> Answer {
    let answer = dns::answer(tables, leases, now, client, message, out);
    let record = |event| shared.history.recorder().record(tables.subject_at(client.address, leases), event);
    let result = match answer {
        Answer::Ready(result) => result,
        Answer::Forward(_) => Lookup::Forwarded,
        Answer::Ignore(reason) => {
            record(Event::Ignored { protocol: Protocol::Dns, reason });
            return answer;
        }
    };
    shared.counters.lookups[result as usize].fetch_add(1, Ordering::Relaxed);
    if result == Lookup::Refused || shared.dns.take_fresh(client.address) {
        record(Event::Lookup { name: dns::question_name(message), result });
    }
    answer
}

fn deliver((waiter, reply): (Waiter, Vec<u8>)) {
    match waiter {
        Waiter::Udp(socket, client) => {
            drop(socket.upgrade().map(|socket| socket.get_ref().send_to(&reply, &client.into())))
        }
        Waiter::Tcp(sender) => drop(sender.send(reply)),
    }
}

/// Returns the reply if the cache has one, or if the query must fail at once.
fn forward(shared: &Arc<Shared>, waiter: Waiter, query: Forwarded) -> Option<(Waiter, Vec<u8>)> {
    let step = shared.dns.forwarder.lock().ask(waiter, query, shared.clock.now());
    if let Some(fetch) = step.fetch {
        shared.dns.upstream_lane.spawn(ask_upstream(shared.clone(), fetch));
    }
    step.reply
}

async fn ask_upstream(shared: Arc<Shared>, fetch: Fetch) {
    let question = fetch.question.clone();
    let settle = |reply: Option<Vec<u8>>| {
        shared.counters.upstream_failures.fetch_add(reply.is_none().into(), Ordering::Relaxed);
        let replies = shared.dns.forwarder.lock().settle(&question, reply.as_deref(), shared.clock.now());
        replies.into_iter().for_each(deliver);
    };
    let servers = upstream::servers(&shared.tables.load().site);
    let mut asking = std::pin::pin!(upstream::ask(servers, &question));
    match timeout(fetch.patience, &mut asking).await {
        Ok(reply) => settle(reply),
        Err(_) => {
            settle(None);
            // A late reply serves the clients' next try.
            asking.await.into_iter().for_each(|reply| settle(Some(reply)));
        }
    }
    shared.dns.forwarder.lock().end_fetch(fetch);
}

pub(super) async fn serve_udp(shared: Arc<Shared>, socket: Socket, server: IpAddr) -> io::Result<()> {
    let socket = Arc::new(watch(socket)?);
    let (mut inbox, mut outbox, mut reply) = (Inbox::new(), Outbox::default(), Vec::new());
    loop {
        inbox.receive(&socket).await;
        let (tables, dhcp, now) = (shared.tables.load(), shared.dhcp.lock(), shared.clock.now());
        for datagram in inbox.datagrams() {
            let client = Client { address: datagram.source.ip(), server, transport: Transport::Udp };
            match answer(&shared, (&tables, dhcp.leases(), now), client, datagram.bytes, &mut reply) {
                Answer::Ready(_) => outbox.push_datagram(&reply, datagram.source, None),
                Answer::Forward(query) => {
                    if let Some((_, reply)) =
                        forward(&shared, Waiter::Udp(Arc::downgrade(&socket), datagram.source), query)
                    {
                        outbox.push_datagram(&reply, datagram.source, None);
                    }
                }
                Answer::Ignore(_) => {}
            }
        }
        drop(dhcp);
        shared.counters.unsent.fetch_add(outbox.send(socket.get_ref()), Ordering::Relaxed);
    }
}

pub(super) async fn serve_tcp(shared: Arc<Shared>, socket: Socket, server: IpAddr) -> io::Result<()> {
    let listener = TcpListener::from_std(socket.into())?;
    loop {
        let (stream, address) = accept(&listener, &shared.dns_connections).await;
        let Some(slot) = shared.admit(&shared.dns_connections, address, Protocol::Dns) else { continue };
        let shared = shared.clone();
        tokio::spawn(async move {
            converse(&shared, stream, Client { address, server, transport: Transport::Tcp }).await;
            drop(slot);
        });
    }
}

async fn converse(shared: &Arc<Shared>, mut stream: TcpStream, client: Client) -> Option<()> {
    loop {
        let message = timeout(TCP_PATIENCE, read_framed(&mut stream)).await.ok()?.ok()?;
        let mut reply = Vec::new();
        let answered = answer(
            shared,
            (&shared.tables.load(), shared.dhcp.lock().leases(), shared.clock.now()),
            client,
            &message,
            &mut reply,
        );
        match answered {
            Answer::Ready(_) => {}
            Answer::Forward(query) => {
                let (sender, receiver) = oneshot::channel();
                forward(shared, Waiter::Tcp(sender), query).into_iter().for_each(deliver);
                reply = receiver.await.ok()?;
            }
            Answer::Ignore(_) => return None,
        }
        timeout(TCP_PATIENCE, write_framed(&mut stream, &reply)).await.ok()?.ok()?;
    }
}
