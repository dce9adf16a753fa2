//! One redb file, opened when it is needed and again after a failure.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rackboot_admin::disk;
use redb::backends::InMemoryBackend;
use redb::{Builder, ReadTransaction, ReadableDatabase, TableDefinition, WriteTransaction};

use super::overlay::Overlay;

/// The kernel caches the file anyway.
const CACHE_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Nothing reaches the file.
    Read,
    Write,
}

type Opener = Box<dyn FnMut(&Builder, Access) -> Result<redb::Database> + Send>;

pub struct Database {
    name: String,
    opener: Opener,
    /// Only once it has been written.
    open: Option<redb::Database>,
    /// Some if what was opened only to be read is kept for the next read.
    reader: Option<Option<redb::Database>>,
    /// It was closed only to save memory, and needs no more checking than if it had stayed open.
    is_checked: bool,
}

impl Database {
    pub fn at(path: PathBuf) -> Self {
        let name = path.display().to_string();
        let opener = move |builder: &Builder, access| {
            Ok(match (access, path.try_exists()?) {
                (Access::Read, false) => builder.create_with_backend(InMemoryBackend::new())?,
                (Access::Read, true) => builder.create_with_backend(Overlay::new(File::open(&path)?)?)?,
                (Access::Write, exists) => {
                    // Made apart from opening, so that a file cut to nothing counts as damaged and not as new.
                    if !exists {
                        Self::create(&path)?;
                    }
                    builder.open(&path)?
                }
            })
        };
        Self::new(name, Box::new(opener))
    }

    pub(super) fn create(path: &Path) -> Result<()> {
        disk::create_whole(path, disk::PRIVATE, |draft| Ok(Builder::new().create(draft.path())?.close()?))
    }

    pub(super) fn new(name: String, opener: Opener) -> Self {
        Self { name, opener, open: None, reader: None, is_checked: false }
    }

    /// For a file that is read often. Opening checks all of it.
    pub(super) fn keeping_readers(self) -> Self {
        Self { reader: Some(None), ..self }
    }

    /// redb refuses all work after an I/O error, so any failure closes the file.
    fn with_open<T>(&mut self, access: Access, work: impl FnOnce(&redb::Database) -> Result<T>) -> Result<T> {
        let is_kept = access == Access::Write || self.open.is_some();
        let reader = self.reader.as_mut().and_then(Option::take).filter(|_| access == Access::Read);
        let is_checked = std::mem::take(&mut self.is_checked);
        let database = match self.open.take().or(reader) {
            Some(database) => database,
            None => (self.opener)(
                Builder::new().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(!is_checked),
                access,
            )?,
        };
        let value = work(&database)?;
        self.is_checked = is_checked;
        match &mut self.reader {
            Some(reader) if !is_kept => *reader = Some(database),
            _ => self.open = is_kept.then_some(database),
        }
        Ok(value)
    }

    pub fn read<T>(&mut self, work: impl FnOnce(&ReadTransaction) -> Result<T>) -> Result<T> {
        self.with_open(Access::Read, |database| work(&database.begin_read()?))
            .with_context(|| format!("cannot read {}", self.name))
    }

    /// Returns once the transaction is on disk, unless `work` lowers its durability.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut WriteTransaction) -> Result<T>) -> Result<T> {
        let transact = |database: &redb::Database| {
            let mut transaction = database.begin_write()?;
            // With one phase, damage to the newest commit would look like a crash, and silently undo it.
            transaction.set_two_phase_commit(true);
            let value = work(&mut transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        self.with_open(Access::Write, transact).with_context(|| format!("cannot write {}", self.name))
    }

    /// Leaves the file marked as cleanly closed.
    pub fn close(&mut self) {
        self.open = None;
    }

    /// Only to free its memory.
    pub fn close_for_now(&mut self) {
        self.is_checked |= self.open.take().or(self.reader.as_mut().and_then(Option::take)).is_some();
    }

    /// Visits a range of a table, in order. A table that was never written is empty.
    pub fn scan<K: redb::Key + 'static>(
        transaction: &ReadTransaction,
        table: TableDefinition<'_, K, &'static [u8]>,
        range: impl redb::KeyRange<K>,
        mut visit: impl FnMut(K::SelfType<'_>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        use redb::ReadableTable;
        let table = match transaction.open_table(table) {
            Err(redb::TableError::TableDoesNotExist(_)) => return Ok(()),
            table => table?,
        };
        table.range(range)?.try_for_each(|row| {
            let (key, value) = row?;
            visit(key.value(), value.value())
        })
    }
}
