//! The DHCP and ARP loops.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rackboot_netboot::dhcp::{Action, Arrival, Context, Door, Route, arp_sender};
use rackboot_netboot::event::{Event, Ignored, Protocol, Subject};
use socket2::Socket;
use tokio::io::unix::AsyncFd;

use super::batch::{Inbox, Outbox};
use super::lease_writer::Grants;
use super::socket::watch;
use crate::serve::Shared;

/// Requests that wait for an ARP probe or a delay. A client past this is answered when it asks again.
const MAX_PARKED: usize = 8192;

/// Where replies leave.
pub(super) struct Sockets {
    /// Requests come in by this one. No datagram leaves by it if it takes frames.
    own: AsyncFd<Socket>,
    raw: Socket,
}

#[derive(Default)]
pub(super) struct Replies {
    datagrams: Outbox,
    frames: Outbox,
}

impl Replies {
    fn push(&mut self, bytes: &[u8], route: Option<Route>) {
        match route {
            Some(Route::Frame { link }) => self.frames.push_frame(bytes, link),
            Some(Route::Datagram { link, from, to }) => {
                self.datagrams.push_datagram(bytes, to, Some((from, link)))
            }
            None => {}
        }
    }

    pub fn send(&mut self, sockets: &Sockets, shared: &Shared) {
        let failed = self.frames.send(&sockets.raw) + self.datagrams.send(sockets.own.get_ref());
        shared.counters.unsent.fetch_add(failed, Ordering::Relaxed);
    }
}

struct Loop {
    shared: Arc<Shared>,
    sockets: Arc<Sockets>,
    replies: Replies,
    reply: Vec<u8>,
    /// By when each is due, and then by the order of arrival.
    parked: BTreeMap<(Duration, u64), (Vec<u8>, Arrival)>,
    arrivals: u64,
}

/// `link` is that of a socket which takes frames.
pub(super) async fn serve(
    shared: Arc<Shared>,
    door: Door,
    link: Option<u32>,
    own: Socket,
    raw: Socket,
) -> io::Result<()> {
    let sockets = Arc::new(Sockets { own: watch(own)?, raw });
    let mut inbox = Inbox::new();
    let mut state = Loop {
        shared,
        sockets,
        replies: Replies::default(),
        reply: Vec::new(),
        parked: BTreeMap::new(),
        arrivals: 0,
    };
    loop {
        let next_due =
            state.parked.first_key_value().map(|((due, _), _)| state.shared.clock.instant_at(*due));
        match next_due {
            None => inbox.receive(&state.sockets.own).await,
            Some(due) => drop(tokio::time::timeout_at(due, inbox.receive(&state.sockets.own)).await),
        }
        let now = state.shared.clock.now();
        let due: Vec<(Vec<u8>, Arrival)> =
            state.parked.extract_if(..(now, u64::MAX), |_, _| true).map(|(_, parked)| parked).collect();
        let arrived = inbox.datagrams().map(|datagram| {
            let (link, source, destination) =
                (link.unwrap_or(datagram.link), datagram.source, datagram.destination);
            (datagram.bytes, Arrival { door, link, source, destination, time: now })
        });
        state.handle(due.iter().map(|(bytes, arrival)| (&**bytes, *arrival)).chain(arrived), now);
    }
}

impl Loop {
    fn handle<'a>(&mut self, requests: impl Iterator<Item = (&'a [u8], Arrival)>, now: Duration) {
        let shared = &*self.shared;
        let (mut grants, is_secondary) = (Grants::new(&self.sockets), shared.sync.is_secondary());
        {
            let (tables, mut server, chainloads) =
                (shared.tables.load(), shared.dhcp.lock(), shared.chainloads.lock());
            let (context, mut recorder) = (
                Context { tables: &tables, chainloads: &chainloads, is_secondary, now },
                shared.history.recorder(),
            );
            for (datagram, arrival) in requests {
                match server.handle(context, datagram, arrival, &mut self.reply) {
                    Action::Finish { subject, event, route } => {
                        self.replies.push(&self.reply, route);
                        shared.dns.note(&event);
                        recorder.record(subject, event);
                    }
                    Action::Store { lease, subject, event, route } => {
                        grants.replies.push(&self.reply, route);
                        shared.dns.note(&event);
                        grants.leases.push((lease, subject, event));
                    }
                    Action::Nothing => {}
                    Action::RetryAt(due) if self.parked.len() < MAX_PARKED => {
                        self.arrivals += 1;
                        self.parked.insert((due, self.arrivals), (datagram.into(), arrival));
                    }
                    Action::RetryAt(_) => {
                        recorder.record(
                            Subject::Address(arrival.source.ip()),
                            Event::Ignored { protocol: Protocol::Dhcp, reason: Ignored::Busy },
                        );
                    }
                }
            }
            for probe in server.take_probes() {
                probe.write_frame(&mut self.reply);
                self.replies.frames.push_frame(&self.reply, probe.link);
            }
            server.has_sightings().then(|| shared.hardware.notice_sightings());
        }
        self.replies.send(&self.sockets, shared);
        grants.submit(shared);
    }
}

pub(super) async fn watch_arp(shared: Arc<Shared>, socket: Socket, link: u32) -> io::Result<()> {
    let (socket, mut inbox) = (watch(socket)?, Inbox::new());
    loop {
        inbox.receive(&socket).await;
        let (tables, mut server, now) = (shared.tables.load(), shared.dhcp.lock(), shared.clock.now());
        for sender in inbox.datagrams().filter_map(|frame| arp_sender(frame.bytes)) {
            if let Some((subject, event)) = server.saw_arp(&tables, link, sender, now) {
                shared.history.recorder().record(subject, event);
            }
        }
        server.has_sightings().then(|| shared.hardware.notice_sightings());
    }
}
