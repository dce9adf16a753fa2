//! Starts conversations at a steady, low rate, answered or not, so that a stall weighs as much as it lasts.
//!
//! The kernel notes when each answer arrives, so other work on the load's core adds nothing to its time.

use std::collections::HashMap;
use std::io::IoSliceMut;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;

use super::PATIENCE;
use super::exchange::Protocol;

const INTERVAL: Duration = Duration::from_millis(10);

/// The length of the next datagram, if there is one, and when it arrived.
fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> Option<(usize, SystemTime)> {
    let (mut slices, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(TimeSpec));
    let message =
        match recvmsg::<()>(socket.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::MSG_DONTWAIT) {
            Err(Errno::EAGAIN) => return None,
            received => received.expect("an answer is received"),
        };
    match message.cmsgs().expect("room for the time").next() {
        Some(ControlMessageOwned::ScmTimestampns(time)) => Some((message.bytes, UNIX_EPOCH + time.into())),
        other => panic!("{other:?} is no time of arrival"),
    }
}

/// Returns the time from each packet to its answer.
pub fn run<P: Protocol>(mut protocol: P, socket: &UdpSocket, is_over: impl Fn() -> bool) -> Vec<Duration> {
    setsockopt(socket, sockopt::ReceiveTimestampns, &true).expect("arrivals are timed");
    let send = |protocol: &P, conversation: P::Conversation| {
        let mut packet = Vec::new();
        protocol.write(&conversation, &mut packet);
        let sent = SystemTime::now();
        socket.send_to(&packet, protocol.server()).expect("a request is sent");
        (conversation, sent)
    };
    let (mut open, mut latencies, mut buffer) = (HashMap::new(), Vec::new(), [0; 1500]);
    for turn in 0.. {
        std::thread::sleep(INTERVAL);
        crate::interruption::check();
        let mut due = Vec::new();
        while let Some((length, arrived)) = receive(socket, &mut buffer) {
            let slot = P::slot_of(&buffer[..length]);
            let (mut conversation, sent) = open.remove(&slot).expect("an answer has a question");
            latencies.push(arrived.duration_since(sent).expect("the clock is not set back"));
            if !protocol.accept(&mut conversation, &buffer[..length]) {
                due.push((slot, conversation));
            }
        }
        open.extend(due.into_iter().map(|(slot, conversation)| (slot, send(&protocol, conversation))));
        let is_lost = |(_, sent): &(_, SystemTime)| sent.elapsed().is_ok_and(|time| time > PATIENCE);
        assert!(!open.values().any(is_lost), "a request got no answer");
        if !is_over() {
            let slot = (0..=u8::MAX).find(|slot| !open.contains_key(slot));
            open.extend(slot.map(|slot| (slot, send(&protocol, protocol.begin(turn, slot)))));
        } else if open.is_empty() {
            break;
        }
    }
    latencies
}
