//! The controller's side of reports: which observations the plane still lacks.
//!
//! It holds one entry for each key however often that changes, and lives only in memory. Whenever the plane may
//! have lost something, a new ledger starts over under a new incarnation.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};
use serde_json::value::RawValue;

use super::{Nonce, Observation, ObservationKey, Receipt, Report};

const MAX_TOMBSTONES: usize = 4096;
/// A report ends after the observation that takes it past this.
const REPORT_LEN: usize = 512 * 1024;

#[derive(Clone)]
enum Pending {
    Value(Box<RawValue>),
    /// Read when it is sent.
    Touched,
    Tombstone,
}

pub struct Ledger {
    incarnation: Nonce,
    replaces: Option<Nonce>,
    cursor: u64,
    last_change: u64,
    pending: HashMap<ObservationKey, (u64, Pending)>,
    /// A hash of each value that was last published.
    published: HashMap<ObservationKey, u64>,
    hasher: DefaultHashBuilder,
}

/// The oldest changes, apart from the ledger so that values can be read without holding it.
pub struct Batch {
    report: Report,
    last_change: u64,
    changes: VecDeque<(u64, ObservationKey, Pending)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Stored,
    /// The next report will fare better.
    Again,
    /// The plane has lost what it acknowledged, or claims what was never sent.
    StartOver,
}

impl Ledger {
    pub fn new(incarnation: Nonce) -> Self {
        Self {
            incarnation,
            replaces: None,
            cursor: 0,
            last_change: 0,
            pending: HashMap::new(),
            published: HashMap::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub fn unreported(&self) -> usize {
        self.pending.len()
    }

    /// A snapshot under a new incarnation then says the same with less.
    pub fn has_too_many_tombstones(&self) -> bool {
        self.pending.values().filter(|(_, value)| matches!(value, Pending::Tombstone)).count()
            > MAX_TOMBSTONES
    }

    fn change(&mut self, key: ObservationKey, value: Pending) {
        self.last_change += 1;
        self.pending.insert(key, (self.last_change, value));
    }

    /// Notes that an observation which is kept elsewhere has changed.
    pub fn touch(&mut self, key: ObservationKey) {
        self.change(key, Pending::Touched);
    }

    /// Sets all observations that are not touched. Those that are no longer among them are deleted.
    pub fn publish(&mut self, observations: impl IntoIterator<Item = (ObservationKey, Box<RawValue>)>) {
        let mut before = std::mem::take(&mut self.published);
        for (key, value) in observations {
            let hash = self.hasher.hash_one(value.get());
            self.published.insert(key.clone(), hash);
            if before.remove(&key) != Some(hash) {
                self.change(key, Pending::Value(value));
            }
        }
        before.into_keys().for_each(|key| self.change(key, Pending::Tombstone));
    }

    pub fn oldest(&self, count: usize, sent_unix_ms: u64) -> Batch {
        let mut changes: Vec<_> = self.pending.iter().collect();
        changes.sort_unstable_by_key(|(_, (change, _))| change);
        let changes = changes.into_iter().take(count);
        Batch {
            report: Report {
                incarnation: self.incarnation,
                replaces: self.replaces,
                since: self.cursor,
                through: self.cursor,
                more: false,
                sent_unix_ms,
                observations: Vec::new(),
            },
            last_change: self.last_change,
            changes: changes.map(|(key, (change, value))| (*change, key.clone(), value.clone())).collect(),
        }
    }

    pub fn acknowledge(&mut self, sent: &Report, receipt: Receipt) -> Progress {
        if sent.incarnation != self.incarnation {
            return Progress::Again;
        }
        if receipt.incarnation != Some(self.incarnation) {
            self.replaces = receipt.incarnation;
            return if self.cursor == 0 { Progress::Again } else { Progress::StartOver };
        }
        if !(self.cursor..=self.last_change).contains(&receipt.cursor) {
            return Progress::StartOver;
        }
        (self.cursor, self.replaces) = (receipt.cursor, None);
        self.pending.retain(|_, (change, _)| *change > receipt.cursor);
        if self.pending.is_empty() {
            self.pending.shrink_to_fit();
        }
        if receipt.cursor >= sent.through { Progress::Stored } else { Progress::Again }
    }
}

impl Batch {
    /// Those that it will ask to have read.
    pub fn touched(&self) -> impl Iterator<Item = &ObservationKey> {
        self.changes.iter().filter(|(.., value)| matches!(value, Pending::Touched)).map(|(_, key, _)| key)
    }

    /// The next of its reports, each of which follows on the last. `read` gives the observation of a touched key, or
    /// nothing if there is none to report.
    pub fn next_report(&mut self, mut read: impl FnMut(&ObservationKey) -> Option<Observation>) -> Report {
        let (mut report, mut length) = (self.report.clone(), 0);
        while let Some((change, key, value)) = self.changes.pop_front_if(|_| length <= REPORT_LEN) {
            let observation = match value {
                Pending::Value(value) => Some(Observation { key: key.to_string(), value: Some(value) }),
                Pending::Tombstone => Some(Observation { key: key.to_string(), value: None }),
                Pending::Touched => read(&key),
            };
            let observation =
                observation.filter(|observation| observation.value_len() <= Observation::MAX_LEN);
            length += observation.as_ref().map_or(0, Observation::value_len);
            report.observations.extend(observation);
            report.through = change;
        }
        (self.report.since, self.report.through) = (report.through, report.through);
        Report { more: report.through < self.last_change, ..report }
    }

    pub fn is_sent(&self) -> bool {
        self.changes.is_empty()
    }
}
