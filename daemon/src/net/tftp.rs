//! The TFTP server: a task and a connected socket for each transfer, all on one thread.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;

use hashbrown::HashSet;
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use parking_lot::Mutex;
use rackboot_netboot::event::{Event, Ignored, Interruption, Protocol};
use rackboot_netboot::tftp::{DATA_HEADER_LEN, Limits, ReadRequest, Step, Transfer, error_packet};
use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::batch::{Inbox, receive_heads, watch};
use super::content::{Body, Download};
use crate::serve::Shared;

/// The most that the kernel cuts into packets in one call.
const MAX_SEGMENTED_LEN: usize = 65_507;

/// The requests that are being answered, each by its client and a hash of its bytes.
type UnderWay = Mutex<HashSet<(SocketAddrV4, u64)>>;

pub(super) async fn serve(shared: Arc<Shared>, socket: Socket, server: Ipv4Addr) -> io::Result<()> {
    let (listener, mut inbox) = (watch(socket)?, Inbox::new());
    let (under_way, hasher) = (Arc::<UnderWay>::default(), hashbrown::DefaultHashBuilder::default());
    loop {
        inbox.receive(&listener).await;
        for datagram in inbox.datagrams() {
            let (client, shared, under_way) = (datagram.source, shared.clone(), under_way.clone());
            let ignore = move |shared: &Shared, reason| {
                shared.record_from(*client.ip(), Event::Ignored { protocol: Protocol::Tftp, reason })
            };
            let Ok(request) = ReadRequest::parse(datagram.bytes).map_err(|reason| ignore(&shared, reason))
            else {
                continue;
            };
            // An ERROR would end the boot attempt; silence makes the client ask again.
            let Some(slot) = shared.admit(&shared.tftp_transfers, *client.ip(), Protocol::Tftp) else {
                continue;
            };
            let key = (client, hasher.hash_one(datagram.bytes));
            tokio::spawn(async move {
                if under_way.lock().contains(&key) {
                    // The earlier transfer's last packet may be waiting too, which makes this a new request.
                    tokio::task::yield_now().await;
                }
                if !under_way.lock().insert(key) {
                    return ignore(&shared, Ignored::Repeated);
                }
                if answer(&shared, request, client, server).await.is_err() {
                    ignore(&shared, Ignored::Busy);
                }
                let mut under_way = under_way.lock();
                under_way.remove(&key);
                if under_way.is_empty() {
                    under_way.shrink_to(16);
                }
                drop(slot);
            });
        }
    }
}

/// Fails only if no socket can be had.
async fn answer(
    shared: &Arc<Shared>,
    request: ReadRequest,
    client: SocketAddrV4,
    server: Ipv4Addr,
) -> io::Result<()> {
    let socket = UdpSocket::bind((server, 0))?;
    socket.connect(client)?;
    socket.set_nonblocking(true)?;
    let download = Download { shared, client: *client.ip(), protocol: Protocol::Tftp, path: &request.path };
    let prepared = async {
        let mut opened = request.refusal.map_or_else(|| download.open(), Err)?;
        download.verify(&mut opened).await.map(|()| opened)
    };
    let opened = match prepared.await {
        Ok(opened) => opened,
        Err(reason) => {
            download.refused(reason);
            return socket.send(&error_packet(reason)).map(drop);
        }
    };
    let limits = {
        let site = &shared.tables.load().site;
        let route_mtu = u16::try_from(getsockopt(&socket, sockopt::IpMtu)?).unwrap_or(u16::MAX);
        // Behind a relay, the route shows only the first hop.
        let network_mtu = site
            .network_of(*client.ip())
            .and_then(|network| network.mtu.or(network.link.is_none().then_some(1500)));
        let path_mtu = route_mtu.min(network_mtu.unwrap_or(u16::MAX));
        Limits { path_mtu, max_block_size: site.config.tftp_max_blksize, rollover: site.config.tftp_rollover }
    };
    let (mut transfer, step) = Transfer::start(&request, opened.size, limits, shared.clock.now());
    let mut sender = Sender { socket: watch(socket)?, body: &opened.body, segments: None };
    let outcome = match sender.run(&download, &mut transfer, step).await {
        Step::SizeProbed => return Ok(download.size_asked()),
        Step::Failed(reason) => Err(reason),
        _ => Ok(()),
    };
    download.ended(opened, transfer.bytes_acknowledged(), outcome);
    Ok(())
}

struct Sender<'a> {
    socket: AsyncFd<UdpSocket>,
    body: &'a Body,
    /// Whether the kernel cuts a window into packets for us. None until a window has been sent.
    segments: Option<bool>,
}

impl Sender<'_> {
    /// Returns the step that ended the transfer.
    async fn run(&mut self, download: &Download<'_>, transfer: &mut Transfer, mut step: Step) -> Step {
        let clock = &download.shared.clock;
        let (mut timer, mut has_started) =
            (pin!(tokio::time::sleep_until(clock.instant_at(transfer.deadline()))), false);
        loop {
            let sent = match step {
                Step::SendOptions(ref packet) => {
                    self.socket.get_ref().send(packet).map(drop).map_err(Fault::Send)
                }
                Step::SendBlocks(ref blocks) => {
                    if !std::mem::replace(&mut has_started, true) {
                        download.started(transfer.size());
                    }
                    self.send_blocks(transfer, blocks.clone())
                }
                Step::Wait => Ok(()),
                Step::Done | Step::SizeProbed | Step::Failed(_) => return step,
            };
            match sent {
                Err(Fault::Read) => return Step::Failed(Interruption::Unreadable),
                Err(Fault::Send(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                    return Step::Failed(Interruption::ClientLeft);
                }
                // Any other failure to send is a lost packet, which the timer repairs.
                _ => {}
            }
            // A timer that fires early costs less than one that is moved for every packet.
            let deadline = clock.instant_at(transfer.deadline());
            if deadline < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(deadline);
            }
            step = tokio::select! {
                biased;
                readiness = self.socket.ready(Interest::READABLE | Interest::ERROR) => match readiness {
                    Ok(mut readiness) => {
                        let (step, is_drained) = receive(self.socket.get_ref(), transfer, clock.now());
                        if is_drained {
                            readiness.clear_ready();
                        }
                        step
                    }
                    Err(_) => Step::Failed(Interruption::Silence),
                },
                () = &mut timer => transfer.handle_timeout(clock.now()),
            };
        }
    }

    fn send_blocks(&mut self, transfer: &Transfer, blocks: Range<u64>) -> Result<(), Fault> {
        thread_local!(static PACKETS: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_SEGMENTED_LEN]));
        let (socket, stride) = (self.socket.get_ref(), DATA_HEADER_LEN + transfer.block_size());
        if self.segments.is_none() && blocks.end - blocks.start > 1 {
            self.segments = Some(setsockopt(socket, sockopt::UdpGsoSegment, &(stride as i32)).is_ok());
        }
        let at_once = if self.segments == Some(true) { MAX_SEGMENTED_LEN / stride } else { 1 };
        for first in blocks.clone().step_by(at_once) {
            let run = first..blocks.end.min(first + at_once as u64);
            let sent = PACKETS.with_borrow_mut(|packets| {
                let packets = fill(packets, self.body, transfer, run).ok_or(Fault::Read)?;
                socket.send(packets).map_err(Fault::Send)
            });
            match sent {
                // The device cannot checksum, or the path has become narrower.
                Err(Fault::Send(error))
                    if at_once > 1
                        && matches!(
                            error.raw_os_error(),
                            Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE)
                        ) =>
                {
                    self.segments = Some(false);
                    setsockopt(socket, sockopt::UdpGsoSegment, &0)
                        .map_err(|error| Fault::Send(error.into()))?;
                    return self.send_blocks(transfer, first..blocks.end);
                }
                other => other?,
            };
        }
        Ok(())
    }
}

enum Fault {
    Read,
    Send(io::Error),
}

/// Reads the client's packets, and says whether that left the socket empty.
fn receive(socket: &UdpSocket, transfer: &mut Transfer, now: std::time::Duration) -> (Step, bool) {
    let mut heads = [[0; 4]; 4];
    match receive_heads(socket, &mut heads) {
        Ok(count) => {
            let mut step = Step::Wait;
            for head in &heads[..count] {
                match transfer.handle_packet(head, now) {
                    Step::Wait => {}
                    later @ (Step::SendBlocks(_) | Step::SendOptions(_)) => step = later,
                    last => return (last, true),
                }
            }
            (step, count < heads.len())
        }
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            (Step::Failed(Interruption::ClientLeft), true)
        }
        Err(error) => (Step::Wait, error.kind() == ErrorKind::WouldBlock),
    }
}

/// Lays out `blocks` as DATA packets, back to back, reading the file straight into place.
fn fill<'a>(buffer: &'a mut [u8], body: &Body, transfer: &Transfer, blocks: Range<u64>) -> Option<&'a [u8]> {
    let (bytes, count) = (transfer.bytes_of(&blocks), (blocks.end - blocks.start) as usize);
    let length = (bytes.end - bytes.start) as usize;
    let packets = &mut buffer[..length + count * DATA_HEADER_LEN];
    let mut payloads: [IoSliceMut<'_>; Transfer::MAX_WINDOW] =
        std::array::from_fn(|_| IoSliceMut::new(&mut []));
    for ((packet, block), slot) in
        packets.chunks_mut(DATA_HEADER_LEN + transfer.block_size()).zip(blocks).zip(&mut payloads)
    {
        let (header, payload) = packet.split_at_mut(DATA_HEADER_LEN);
        header.copy_from_slice(&transfer.data_header(block));
        *slot = IoSliceMut::new(payload);
    }
    let read = match body {
        Body::File(file) => {
            nix::sys::uio::preadv(file, &mut payloads[..count], bytes.start as libc::off_t).ok()?
        }
        Body::Text(text) => {
            io::Read::read_vectored(&mut &text.as_bytes()[bytes.start as usize..], &mut payloads[..count])
                .ok()?
        }
    };
    // A short block would tell the client that a file which has shrunk is complete.
    (read == length).then_some(packets)
}
