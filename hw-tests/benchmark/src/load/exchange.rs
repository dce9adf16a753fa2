//! Keeps a fixed number of short conversations in flight on one UDP socket.

use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;

use super::{Limit, Outcome, Progress};
use crate::datagrams::{Inbox, Outbox};

const IN_FLIGHT: u8 = 64;

/// A conversation has a slot, which travels in its transaction id.
pub trait Protocol {
    type Conversation;

    fn server(&self) -> SocketAddr;
    fn begin(&self, turn: u64, slot: u8) -> Self::Conversation;
    /// The next packet of the conversation.
    fn write(&self, conversation: &Self::Conversation, packet: &mut Vec<u8>);
    fn slot_of(answer: &[u8]) -> u8;
    /// Checks an answer, and tells whether it was the last.
    fn accept(&mut self, conversation: &mut Self::Conversation, answer: &[u8]) -> bool;
}

pub fn run<P: Protocol>(mut protocol: P, socket: &UdpSocket, limit: Limit) -> Outcome {
    socket.set_nonblocking(true).expect("a non-blocking socket");
    let (mut inbox, mut outbox) = (Inbox::new(), Outbox::new());
    let mut progress = Progress::new(limit);
    let begin = |protocol: &P, progress: &mut Progress, slot| {
        progress.start_job().map(|turn| (protocol.begin(turn, slot), Instant::now()))
    };
    let mut slots: Vec<_> = (0..IN_FLIGHT).map(|slot| begin(&protocol, &mut progress, slot)).collect();
    let mut due: Vec<u8> = (0..IN_FLIGHT).collect();
    while progress.is_waiting() {
        for (conversation, _) in due.drain(..).filter_map(|slot| slots[usize::from(slot)].as_ref()) {
            outbox.push(|packet| {
                protocol.write(conversation, packet);
                protocol.server()
            });
        }
        outbox.flush(socket);
        for (answer, _) in inbox.receive(socket) {
            let slot = P::slot_of(answer);
            let entry = &mut slots[usize::from(slot)];
            let (conversation, began) = entry.as_mut().expect("an answer has a question");
            if protocol.accept(conversation, answer) {
                progress.finish_job(*began);
                *entry = begin(&protocol, &mut progress, slot);
            }
            due.push(slot);
        }
    }
    progress.outcome(1.0)
}
