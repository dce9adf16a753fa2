//! Timelines: what happened to each machine, across all protocols.
//!
//! Packet loops only append to a bounded queue in memory. A thread of its own moves that to disk.

mod entry;
mod file;
mod log;
mod queue;
#[cfg(test)]
pub mod tests;

use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rackboot_admin::views::interleave;
use rackboot_contract::inventory::{Inventory, NodeRef, PortRef};
use rackboot_netboot::event::{Event, Subject};

pub use entry::Entry;
pub use queue::Tally;

use self::file::HistoryFile;
use self::log::Log;
use self::queue::Queue;
use crate::store::Database;

/// An event is on disk this soon, so that is what a power cut can lose.
const FLUSH_DELAY: Duration = Duration::from_secs(1);
/// Steady chatter would wear out flash, so after a burst of flushes each further one must be earned by waiting.
const FLUSH_BURST: u32 = 120;
const FLUSH_EARNED_EVERY: Duration = Duration::from_secs(20);
/// Kept in memory while the file cannot be written.
const MAX_UNWRITTEN: usize = 4096;

/// What its MAC addresses did before they were known belongs to a node's story.
pub fn subjects_of(node: NodeRef<'_>) -> Vec<Subject> {
    let as_strangers = node.ports().filter_map(PortRef::mac).map(|mac| Subject::Mac(mac.0));
    as_strangers.chain([Subject::Node(node.id().0), Subject::Bmc(node.id().0)]).collect()
}

pub struct History {
    queue: Mutex<Queue>,
    has_work: Condvar,
    /// Taken before the queue, and held while entries are on their way, so that a reader misses none.
    stored: Mutex<Stored>,
}

struct Stored {
    file: HistoryFile,
    unwritten: Vec<(Subject, Entry)>,
    log: Log,
}

/// Holds the queue for a batch of events.
pub struct Recorder<'a> {
    history: &'a History,
    queue: MutexGuard<'a, Queue>,
    unix_ms: u64,
}

impl Recorder<'_> {
    pub fn record(&mut self, subject: Subject, event: Event) {
        let before = self.queue.len();
        self.queue.push(subject, Entry::new(event, self.unix_ms));
        if before == 0 || before + 1 == Queue::FLUSH_LEN {
            self.history.has_work.notify_one();
        }
    }
}

impl History {
    pub fn new(database: Database) -> Self {
        let stored = Stored { file: HistoryFile::new(database), unwritten: Vec::new(), log: Log::default() };
        Self { queue: Mutex::default(), has_work: Condvar::new(), stored: Mutex::new(stored) }
    }

    pub fn recorder(&self) -> Recorder<'_> {
        Recorder { history: self, queue: self.queue.lock(), unix_ms: rackboot_admin::unix_ms() }
    }

    pub fn tally(&self) -> Tally {
        self.queue.lock().tally.clone()
    }

    /// Calls `flush` whenever one is due, for ever. It passes on whether that one should reach the disk itself.
    pub fn pace_flushes(&self, mut flush: impl FnMut(bool)) -> ! {
        let mut earned_until = Instant::now();
        loop {
            let mut queue = self.queue.lock();
            self.has_work.wait_while(&mut queue, |queue| queue.len() == 0);
            let allowed_at = earned_until.checked_sub(FLUSH_EARNED_EVERY * FLUSH_BURST);
            let soon = Instant::now() + FLUSH_DELAY;
            let due = allowed_at.map_or(soon, |time| time.max(soon));
            // In a storm the queue fills many times before a sync is due.
            while Instant::now() < due {
                self.has_work.wait_while_until(&mut queue, |queue| queue.len() < Queue::FLUSH_LEN, due);
                if queue.len() >= Queue::FLUSH_LEN {
                    MutexGuard::unlocked(&mut queue, || flush(false));
                }
            }
            drop(queue);
            flush(true);
            earned_until = earned_until.max(Instant::now()) + FLUSH_EARNED_EVERY;
        }
    }

    /// Logs, shows and writes what is queued. Given the inventory, it also drops the timelines of removed nodes.
    pub fn flush(
        &self,
        durable: bool,
        inventory: Option<&Inventory>,
        show: impl FnOnce(&[(Subject, Entry)]),
    ) -> anyhow::Result<()> {
        let mut stored = self.stored.lock();
        let Stored { file, unwritten, log } = &mut *stored;
        let queued = self.queue.lock().take();
        log.write(&queued, inventory);
        show(&queued);
        if unwritten.is_empty() {
            *unwritten = queued
        } else {
            unwritten.extend(queued)
        }
        let written = file.append(unwritten, durable, inventory);
        *unwritten = if written.is_ok() {
            Vec::new()
        } else {
            unwritten.split_off(unwritten.len().saturating_sub(MAX_UNWRITTEN))
        };
        written
    }

    /// Nothing is written to the file meanwhile.
    pub fn while_still<T>(&self, work: impl FnOnce() -> T) -> T {
        let _held = self.stored.lock();
        work()
    }

    pub fn close_for_now(&self) {
        self.stored.lock().file.close_for_now();
    }

    pub fn close(&self) {
        self.stored.lock().file.close();
    }

    /// Visits the entries of `subjects`, each subject's oldest first. A damaged file leaves those in memory.
    fn visit(&self, subjects: &HashSet<Subject>, latest_only: bool, mut visit: impl FnMut(Subject, Entry)) {
        if subjects.is_empty() {
            return;
        }
        let mut stored = self.stored.lock();
        if let Err(error) = stored.file.visit(subjects, latest_only, &mut visit) {
            tracing::debug!("{error:#}");
        }
        let is_wanted = |(subject, _): &&(Subject, Entry)| subjects.contains(subject);
        let queued: Vec<(Subject, Entry)> =
            self.queue.lock().entries().iter().filter(is_wanted).cloned().collect();
        stored
            .unwritten
            .iter()
            .filter(is_wanted)
            .cloned()
            .chain(queued)
            .for_each(|(subject, entry)| visit(subject, entry));
    }

    /// The timelines of `subjects` as one, oldest first.
    pub fn timeline(&self, subjects: &[Subject]) -> Vec<(Subject, Entry)> {
        self.timelines(&[subjects.to_vec()]).pop().unwrap_or_default()
    }

    /// The same for each of several machines, in one pass over the file.
    pub fn timelines(&self, machines: &[Vec<Subject>]) -> Vec<Vec<(Subject, Entry)>> {
        let mut timelines: HashMap<Subject, Vec<Entry>> = HashMap::new();
        self.visit(&machines.iter().flatten().copied().collect(), false, |subject, entry| {
            entry.add_to(timelines.entry(subject).or_default())
        });
        let mut take = |&subject: &Subject| {
            let mut entries = timelines.remove(&subject).unwrap_or_default();
            entry::keep_newest(&mut entries, subject);
            entries.into_iter().map(|entry| (subject, entry)).collect::<Vec<_>>()
        };
        machines
            .iter()
            .map(|subjects| interleave(subjects.iter().map(&mut take), |(_, entry)| entry.unix_ms))
            .collect()
    }

    pub fn latest(&self, subjects: impl IntoIterator<Item = Subject>) -> HashMap<Subject, Entry> {
        let mut latest = HashMap::new();
        self.visit(&subjects.into_iter().collect(), true, |subject, entry| {
            drop(latest.insert(subject, entry))
        });
        latest
    }
}
