//! One redb file, opened when it is needed and again after a failure.

use std::path::PathBuf;

use anyhow::{Context, Result};
use redb::{Builder, ReadTransaction, ReadableDatabase, TableDefinition, WriteTransaction};

/// The kernel caches the file anyway.
const CACHE_BYTES: usize = 128 * 1024;

type Opener = Box<dyn FnMut(&Builder) -> Result<redb::Database> + Send>;

pub struct Database {
    name: String,
    opener: Opener,
    open: Option<redb::Database>,
}

impl Database {
    pub fn at(path: PathBuf) -> Self {
        Self::new(
            path.display().to_string(),
            Box::new(move |builder| {
                // Made apart from opening, so that a file cut to nothing counts as damaged and not as new.
                if !path.try_exists()? {
                    super::create_whole(&path, |draft| Ok(builder.create(draft.path())?.close()?))?;
                }
                Ok(builder.open(&path)?)
            }),
        )
    }

    pub(super) fn new(name: String, opener: Opener) -> Self {
        Self { name, opener, open: None }
    }

    /// redb refuses all work after an I/O error, so any failure closes the file.
    fn with_open<T>(&mut self, work: impl FnOnce(&redb::Database) -> Result<T>) -> Result<T> {
        let database = match self.open.take() {
            Some(database) => database,
            None => {
                (self.opener)(Builder::new().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true))?
            }
        };
        let value = work(&database)?;
        self.open = Some(database);
        Ok(value)
    }

    pub fn read<T>(&mut self, work: impl FnOnce(&ReadTransaction) -> Result<T>) -> Result<T> {
        self.with_open(|database| work(&database.begin_read()?))
            .with_context(|| format!("cannot read {}", self.name))
    }

    /// Returns once the transaction is on disk, unless `work` lowers its durability.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut WriteTransaction) -> Result<T>) -> Result<T> {
        let transact = |database: &redb::Database| {
            let mut transaction = database.begin_write()?;
            let value = work(&mut transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        self.with_open(transact).with_context(|| format!("cannot write {}", self.name))
    }

    /// Leaves the file marked as cleanly closed.
    pub fn close(&mut self) {
        self.open = None;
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
