//! Timelines on disk: a log that is cheap to append to, folded now and then into one record per subject.
//!
//! Subjects are spread over shards, each with a log of its own. So reading one timeline scans little, and folding
//! needs little memory. A record holds its subject's newest entries only, which bounds the file.

use std::net::IpAddr;

use anyhow::Result;
use hashbrown::HashSet;
use rackboot_contract::inventory::Inventory;
use rackboot_netboot::event::Subject;
use redb::{Durability, ReadableTable, Table, TableDefinition};

use super::entry::{Entry, keep_newest};
use crate::store::{Database, encode};

/// By shard and sequence number. A value is a run of subjects, each with an entry, oldest first.
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// By [`key_of`]. A value is a run of entries, newest first.
const TIMELINES: TableDefinition<u128, &[u8]> = TableDefinition::new("timelines");

const SHARDS: usize = 16;
const STRANGERS_PER_SHARD: usize = 2048;
/// A shard's log may grow to this, or further in proportion to the nodes, since folding rewrites their records.
const MIN_LOG_BYTES: usize = 512 * 1024;
const LOG_BYTES_PER_NODE: usize = 32;

fn number_of(subject: Subject) -> (u8, u64) {
    match subject {
        Subject::Node(id) => (0, id),
        Subject::Bmc(id) => (1, id),
        Subject::Mac([a, b, c, d, e, f]) => (2, u64::from_be_bytes([0, 0, a, b, c, d, e, f])),
        Subject::Address(IpAddr::V4(address)) => (3, address.to_bits().into()),
        // Strangers that end alike in two subnets share a timeline.
        Subject::Address(IpAddr::V6(address)) => (4, address.to_bits() as u64),
    }
}

/// Part of the format. The multiplier spreads MAC addresses that count in steps.
fn shard_of(subject: Subject) -> usize {
    (number_of(subject).1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize
}

fn key_at(shard: usize, kind: u8, number: u64) -> u128 {
    (shard as u128) << 72 | u128::from(kind) << 64 | u128::from(number)
}

fn key_of(subject: Subject) -> u128 {
    let (kind, number) = number_of(subject);
    key_at(shard_of(subject), kind, number)
}

fn log_of(shard: usize) -> std::ops::Range<u64> {
    (shard as u64) << 56..(shard as u64 + 1) << 56
}

fn run_of<T: serde::de::DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        let taken = Some(std::mem::take(&mut bytes))
            .filter(|bytes| !bytes.is_empty())
            .map(postcard::take_from_bytes::<T>)?;
        Some(taken.map_err(Into::into).map(|(value, rest)| {
            bytes = rest;
            value
        }))
    })
}

#[derive(Clone, Copy, Default)]
struct LogEnd {
    next_key: u64,
    bytes: usize,
}

pub(super) struct HistoryFile {
    database: Database,
    /// None until read, and after a failed write.
    ends: Option<[LogEnd; SHARDS]>,
    pub min_log_bytes: usize,
}

impl HistoryFile {
    pub fn new(database: Database) -> Self {
        Self { database, ends: None, min_log_bytes: MIN_LOG_BYTES }
    }

    pub fn close_for_now(&mut self) {
        self.database.close_for_now();
    }

    pub fn close(&mut self) {
        self.database.close();
    }

    fn find_ends(&mut self) -> Result<[LogEnd; SHARDS]> {
        let mut ends = std::array::from_fn(|shard| LogEnd { next_key: log_of(shard).start, bytes: 0 });
        self.database.read(|transaction| {
            Database::scan(transaction, LOG, .., |key, bytes| {
                let end = &mut ends[(key >> 56) as usize % SHARDS];
                *end = LogEnd { next_key: key + 1, bytes: end.bytes + bytes.len() };
                Ok(())
            })
        })?;
        Ok(ends)
    }

    pub fn append(
        &mut self,
        entries: &[(Subject, Entry)],
        durable: bool,
        inventory: Option<&Inventory>,
    ) -> Result<()> {
        let mut ends = self.ends.take().map_or_else(|| self.find_ends(), Ok)?;
        let mut runs: [Vec<u8>; SHARDS] = Default::default();
        entries.iter().for_each(|entry| encode(entry, &mut runs[shard_of(entry.0)]));
        let limit = self.min_log_bytes.max(inventory.map_or(0, Inventory::len) * LOG_BYTES_PER_NODE);
        self.database.write(|transaction| {
            transaction.set_durability(if durable { Durability::Immediate } else { Durability::None })?;
            let mut log = transaction.open_table(LOG)?;
            for (end, run) in ends.iter_mut().zip(&runs).filter(|(_, run)| !run.is_empty()) {
                log.insert(end.next_key, &**run)?;
                *end = LogEnd { next_key: end.next_key + 1, bytes: end.bytes + run.len() };
            }
            // One shard at a time, so that the queue does not overflow meanwhile.
            if let Some(shard) =
                (0..SHARDS).filter(|&shard| ends[shard].bytes > limit).max_by_key(|&shard| ends[shard].bytes)
            {
                let mut timelines = transaction.open_table(TIMELINES)?;
                fold_log(shard, &mut log, &mut timelines)?;
                evict(shard, &mut timelines, inventory)?;
                ends[shard] = LogEnd { next_key: log_of(shard).start, bytes: 0 };
            }
            Ok(())
        })?;
        self.ends = Some(ends);
        Ok(())
    }

    pub fn visit(
        &mut self,
        subjects: &HashSet<Subject>,
        latest_only: bool,
        visit: &mut impl FnMut(Subject, Entry),
    ) -> Result<()> {
        let mut sorted: Vec<(u128, Subject)> =
            subjects.iter().map(|&subject| (key_of(subject), subject)).collect();
        sorted.sort_unstable();
        self.database.read(|transaction| {
            for shard in sorted.chunk_by(|a, b| shard_of(a.1) == shard_of(b.1)) {
                Database::scan(
                    transaction,
                    TIMELINES,
                    shard[0].0..=shard[shard.len() - 1].0,
                    |key, bytes| {
                        let Ok(found) = shard.binary_search_by_key(&key, |(key, _)| *key) else {
                            return Ok(());
                        };
                        let newest: Vec<Entry> = run_of(bytes)
                            .take(if latest_only { 1 } else { usize::MAX })
                            .collect::<Result<_>>()?;
                        newest.into_iter().rev().for_each(|entry| visit(shard[found].1, entry));
                        Ok(())
                    },
                )?;
                Database::scan(transaction, LOG, log_of(shard_of(shard[0].1)), |_, bytes| {
                    for logged in run_of(bytes) {
                        let (subject, entry) = logged?;
                        if subjects.contains(&subject) {
                            visit(subject, entry);
                        }
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}

type Timelines<'t> = Table<'t, u128, &'static [u8]>;

fn fold_log(
    shard: usize,
    log: &mut Table<'_, u64, &'static [u8]>,
    timelines: &mut Timelines<'_>,
) -> Result<()> {
    let mut recent: hashbrown::HashMap<Subject, Vec<Entry>> = hashbrown::HashMap::new();
    for row in log.range(log_of(shard))? {
        for logged in run_of::<(Subject, Entry)>(row?.1.value()) {
            let (subject, entry) = logged?;
            entry.add_to(recent.entry(subject).or_insert_with(|| Vec::with_capacity(2)));
        }
    }
    log.retain_in(log_of(shard), |_, _| false)?;
    let mut recent = Vec::from_iter(recent);
    recent.sort_unstable_by_key(|(subject, _)| *subject);
    let mut bytes = Vec::new();
    for (subject, entries) in recent {
        let stored = timelines
            .get(key_of(subject))?
            .map(|stored| run_of(stored.value()).collect::<Result<Vec<Entry>>>());
        let mut timeline = stored.transpose()?.unwrap_or_default();
        timeline.reverse();
        entries.into_iter().for_each(|entry| entry.add_to(&mut timeline));
        keep_newest(&mut timeline, subject);
        bytes.clear();
        timeline.iter().rev().for_each(|entry| encode(entry, &mut bytes));
        timelines.insert(key_of(subject), &*bytes)?;
    }
    Ok(())
}

/// Drops the timelines of removed nodes, and of the strangers that were seen longest ago.
fn evict(shard: usize, timelines: &mut Timelines<'_>, inventory: Option<&Inventory>) -> Result<()> {
    let first_stranger = key_at(shard, number_of(Subject::Mac([0; 6])).0, 0);
    if let Some(inventory) = inventory {
        let ids: HashSet<u64> = inventory
            .nodes()
            .map(|node| node.id().0)
            .filter(|&id| shard_of(Subject::Node(id)) == shard)
            .collect();
        timelines.retain_in(key_at(shard, 0, 0)..first_stranger, |key, _| ids.contains(&(key as u64)))?;
    }
    let mut strangers = Vec::new();
    for row in timelines.range(first_stranger..key_at(shard + 1, 0, 0))? {
        let (key, bytes) = row?;
        strangers.push((
            run_of::<Entry>(bytes.value()).next().transpose()?.map(|entry| entry.unix_ms),
            key.value(),
        ));
    }
    strangers.sort_unstable();
    for (_, key) in &strangers[..strangers.len().saturating_sub(STRANGERS_PER_SHARD)] {
        timelines.remove(key)?;
    }
    Ok(())
}
