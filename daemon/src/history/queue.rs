//! Events on their way to disk. Repeats are folded here, so a noisy machine crowds out no other.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry as Slot;
use rackboot_netboot::event::{Event, Protocol, Subject};

use super::entry::{Entry, is_stranger};

const MAX_LEN: usize = 32_768;
const MAX_LEN_FOR_STRANGERS: usize = 16_384;
const MAX_PER_SUBJECT: u8 = 64;

/// How often each sort of event has happened since the start.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// By protocol, kind and reason. There are a few dozen.
    pub events: Vec<((Protocol, &'static str, &'static str), u64)>,
    pub dropped: u64,
}

impl Tally {
    fn count(&mut self, event: &Event) {
        let sort = (event.protocol(), event.kind(), event.reason());
        match self.events.iter_mut().find(|(known, _)| *known == sort) {
            Some((_, count)) => *count += 1,
            None => self.events.push((sort, 1)),
        }
    }
}

/// Where a subject's last two entries are.
struct Tail {
    before_last: Option<u16>,
    last: u16,
    len: u8,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: Vec<(Subject, Entry)>,
    tails: HashMap<Subject, Tail>,
    pub tally: Tally,
}

impl Queue {
    pub const FLUSH_LEN: usize = 4096;

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn entries(&self) -> &[(Subject, Entry)] {
        &self.entries
    }

    pub fn take(&mut self) -> Vec<(Subject, Entry)> {
        let was_busy = self.entries.len() >= Self::FLUSH_LEN;
        let room = if was_busy { Self::FLUSH_LEN + 256 } else { 0 };
        self.tails = HashMap::with_capacity(room);
        std::mem::replace(&mut self.entries, Vec::with_capacity(room))
    }

    pub fn push(&mut self, subject: Subject, entry: Entry) {
        self.tally.count(&entry.event);
        let position = self.entries.len();
        let has_room = position < if is_stranger(subject) { MAX_LEN_FOR_STRANGERS } else { MAX_LEN };
        match self.tails.entry(subject) {
            Slot::Vacant(slot) if has_room => {
                slot.insert(Tail { before_last: None, last: position as u16, len: 1 });
            }
            Slot::Vacant(_) => return self.tally.dropped += 1,
            Slot::Occupied(slot) => {
                let tail = slot.into_mut();
                let (earlier, later) = self.entries.split_at_mut(tail.last.into());
                let last = &mut later[0].1;
                if entry.fold_into(tail.before_last.map(|at| &mut earlier[usize::from(at)].1), last) {
                    return;
                }
                if !has_room || tail.len == MAX_PER_SUBJECT {
                    // The newest event is the one that explains the present.
                    *last = entry;
                    return self.tally.dropped += 1;
                }
                *tail = Tail { before_last: Some(tail.last), last: position as u16, len: tail.len + 1 };
            }
        }
        self.entries.push((subject, entry));
    }
}
