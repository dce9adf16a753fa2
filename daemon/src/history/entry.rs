//! One line of a timeline, and when two lines become one.

use rackboot_contract::api::TimelineEntry;
use rackboot_netboot::event::{Event, Subject};
use serde::{Deserialize, Serialize};

/// Two events that alternate, such as OFFER and ACK, are folded while they recur this quickly.
const ALTERNATION_MS: u64 = 5 * 60 * 1000;
const ENTRIES_PER_NODE: usize = 128;
const ENTRIES_PER_STRANGER: usize = 16;

/// Stored by position: see the `store` module.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The latest time that it happened.
    pub unix_ms: u64,
    /// How long before that it first did.
    span_ms: u64,
    count: u32,
    pub event: Event,
}

impl Entry {
    pub fn new(event: Event, unix_ms: u64) -> Self {
        Self { unix_ms, span_ms: 0, count: 1, event }
    }

    fn first_unix_ms(&self) -> u64 {
        self.unix_ms.saturating_sub(self.span_ms)
    }

    fn absorb(&mut self, repeat: &Self) {
        self.span_ms = repeat.unix_ms.saturating_sub(self.first_unix_ms());
        self.unix_ms = repeat.unix_ms;
        self.count = self.count.saturating_add(repeat.count);
    }

    /// Folds this entry into one of the two before it, if it repeats that one, and says whether it did. The
    /// latest to have happened stays last.
    pub(super) fn fold_into(&self, before_last: Option<&mut Self>, last: &mut Self) -> bool {
        if last.event != self.event {
            let recurs = |earlier: &&mut Self| {
                earlier.event == self.event && self.first_unix_ms() < earlier.unix_ms + ALTERNATION_MS
            };
            let Some(earlier) = before_last.filter(recurs) else { return false };
            std::mem::swap(earlier, last);
        }
        last.absorb(self);
        true
    }

    pub(super) fn add_to(self, timeline: &mut Vec<Self>) {
        if !timeline.split_last_mut().is_some_and(|(last, earlier)| self.fold_into(earlier.last_mut(), last))
        {
            timeline.push(self);
        }
    }

    pub fn view(&self, subject: Subject) -> TimelineEntry {
        TimelineEntry {
            unix_ms: self.unix_ms,
            first_unix_ms: self.first_unix_ms(),
            count: self.count,
            protocol: <&str>::from(self.event.protocol()).into(),
            kind: self.event.kind().into(),
            message: format!(
                "{}{}",
                if matches!(subject, Subject::Bmc(_)) { "BMC: " } else { "" },
                self.event
            ),
        }
    }
}

/// Anyone on the link can invent a stranger, so strangers get less room than nodes.
pub(super) fn is_stranger(subject: Subject) -> bool {
    matches!(subject, Subject::Mac(_) | Subject::Address(_))
}

pub(super) fn keep_newest(timeline: &mut Vec<Entry>, subject: Subject) {
    let limit = if is_stranger(subject) { ENTRIES_PER_STRANGER } else { ENTRIES_PER_NODE };
    timeline.drain(..timeline.len().saturating_sub(limit));
}
