//! Carries out the steps of one transfer on its socket.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::UdpSocket;
use std::ops::Range;
use std::pin::pin;

use nix::sys::socket::{setsockopt, sockopt};
use rackboot_netboot::event::Interruption;
use rackboot_netboot::tftp::{DATA_HEADER_LEN, Step, Transfer};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::cache;
use crate::net::content::{Body, Download, Opened};

/// The most that the kernel cuts into packets in one call.
const MAX_SEGMENTED_LEN: usize = 65_507;

pub(super) struct Sender<'a> {
    socket: AsyncFd<UdpSocket>,
    opened: &'a mut Opened,
    /// Whether the kernel cuts a window into packets for us. None until a window has been sent.
    segments: Option<bool>,
    /// The block after the last that was sent; zero before the first.
    sent_until: u64,
}

enum Fault {
    Read,
    Send(io::Error),
}

impl<'a> Sender<'a> {
    pub fn new(socket: AsyncFd<UdpSocket>, opened: &'a mut Opened) -> Self {
        Self { socket, opened, segments: None, sent_until: 0 }
    }

    /// Returns the step that ended the transfer.
    pub async fn run(&mut self, download: &Download<'_>, transfer: &mut Transfer, mut step: Step) -> Step {
        let clock = &download.shared.clock;
        let mut timer = pin!(tokio::time::sleep_until(clock.instant_at(transfer.deadline())));
        loop {
            let sent = match step {
                Step::SendOptions(ref packet) => {
                    self.socket.get_ref().send(packet).map(drop).map_err(Fault::Send)
                }
                Step::SendBlocks(ref blocks) => {
                    if std::mem::replace(&mut self.sent_until, blocks.end) == 0 {
                        download.started(self.opened.size);
                        if let Some(body) = cache::in_memory(&self.opened.body, self.opened.size) {
                            self.opened.body = body;
                        }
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
                Ok(mut readiness) = self.socket.ready(Interest::READABLE | Interest::ERROR) => {
                    let received = self.receive(transfer, clock.now());
                    // Once a whole window is acknowledged, nothing urgent can be waiting behind that ACK. Not
                    // looking saves a system call for each.
                    let is_caught_up = matches!(&received, Some(Step::SendBlocks(next)) if next.start == self.sent_until);
                    if received.is_none() || is_caught_up {
                        readiness.clear_ready();
                    } else {
                        // A client that keeps its socket full must not keep the thread.
                        tokio::task::yield_now().await;
                    }
                    received.unwrap_or(Step::Wait)
                }
                () = &mut timer => match self.receive(transfer, clock.now()) {
                    None | Some(Step::Wait) => transfer.handle_timeout(clock.now()),
                    Some(step) => step,
                },
            };
        }
    }

    /// None if no packet is waiting.
    fn receive(&self, transfer: &mut Transfer, now: std::time::Duration) -> Option<Step> {
        let mut head = [0; DATA_HEADER_LEN];
        match self.socket.get_ref().recv(&mut head) {
            Ok(length) => Some(transfer.handle_packet(&head[..length], now)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                Some(Step::Failed(Interruption::ClientLeft))
            }
            Err(_) => Some(Step::Wait),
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
                let packets = fill(packets, &self.opened.body, transfer, run).ok_or(Fault::Read)?;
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
        Body::Memory(all) => {
            io::Read::read_vectored(&mut &all[bytes.start as usize..], &mut payloads[..count]).ok()?
        }
    };
    // A short block would tell the client that a file which has shrunk is complete.
    (read == length).then_some(packets)
}
