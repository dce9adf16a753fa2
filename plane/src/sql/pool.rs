//! A few connections, lent out a transaction at a time.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Connection, Value, postgres, sqlite};

const MAX_CONNECTIONS: usize = 8;
/// One statement for this many rows spares PostgreSQL a round trip for each.
const ROWS_AT_ONCE: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// One statement, and so no transaction of its own.
    Glance,
    /// Sees one state throughout.
    Read,
    Write,
    /// Waits for every other replica's.
    Exclusive,
}

type Connect = Box<dyn Fn() -> Result<Box<dyn Connection>> + Send + Sync>;

pub struct Pool {
    connect: Connect,
    /// A slot is None until it has a connection.
    idle: Mutex<Vec<Option<Box<dyn Connection>>>>,
    returned: Condvar,
    /// SQLite has one writer, and by itself waits for it by sleeping.
    writer: Option<Mutex<()>>,
}

/// Rolls back unless it is committed.
pub struct Transaction<'a> {
    pool: &'a Pool,
    connection: Option<Box<dyn Connection>>,
    is_open: bool,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Pool {
    fn new(connect: Connect, writer: Option<Mutex<()>>) -> Self {
        let idle = Mutex::new((0..MAX_CONNECTIONS).map(|_| None).collect());
        Self { connect, idle, returned: Condvar::new(), writer }
    }

    pub fn sqlite(path: PathBuf) -> Result<Self> {
        // It holds the plane's key. SQLite gives its other files the same mode.
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self::new(Box::new(move || sqlite::connect(&path)), Some(Mutex::default())))
    }

    /// Call it within a runtime that another thread drives.
    pub fn postgres(url: &str) -> Result<Self> {
        let server = postgres::Server::new(url)?;
        Ok(Self::new(Box::new(move || server.connect()), None))
    }

    /// Whether other processes may write too.
    pub fn is_shared(&self) -> bool {
        self.writer.is_none()
    }

    /// A thread may hold one at a time.
    pub fn begin(&self, access: Access) -> Result<Transaction<'_>> {
        let writes = matches!(access, Access::Write | Access::Exclusive);
        let turn = self.writer.as_ref().filter(|_| writes).map(Mutex::lock);
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        let connection = idle.pop().flatten().filter(|connection| !connection.is_closed());
        drop(idle);
        let mut transaction = Transaction { pool: self, connection, is_open: false, _turn: turn };
        if transaction.connection.is_none() {
            transaction.connection = Some((self.connect)()?);
        }
        if access != Access::Glance {
            transaction.attempt(|connection| connection.begin(access))?;
            transaction.is_open = true;
        }
        Ok(transaction)
    }
}

impl Transaction<'_> {
    /// A connection on which anything failed is not used again.
    fn attempt(&mut self, work: impl FnOnce(&mut dyn Connection) -> Result<()>) -> Result<()> {
        let outcome = work(self.connection.as_deref_mut().context("the transaction has failed")?);
        outcome.inspect_err(|_| self.connection = None)
    }

    pub fn script(&mut self, sql: &str) -> Result<()> {
        self.attempt(|connection| connection.script(sql))
    }

    pub fn each(
        &mut self,
        sql: &str,
        parameters: &[Value],
        mut visit: impl FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        self.attempt(|connection| connection.run(sql, parameters, &mut visit))
    }

    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<()> {
        self.each(sql, parameters, |_| Ok(()))
    }

    pub fn all<T>(
        &mut self,
        sql: &str,
        parameters: &[Value],
        read: impl Fn(&[Value]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, parameters, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Runs `sql` for many rows at a time. `{rows}` in it stands for `($1, $2), ($3, $4), ...`.
    pub fn for_rows<R: IntoIterator<Item = Value>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = R>,
        mut visit: impl FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() {
            let (mut parameters, mut places) = (Vec::new(), Vec::new());
            for row in rows.by_ref().take(ROWS_AT_ONCE) {
                let first = parameters.len() + 1;
                parameters.extend(row);
                let numbers: Vec<String> =
                    (first..=parameters.len()).map(|number| format!("${number}")).collect();
                places.push(format!("({})", numbers.join(",")));
            }
            self.each(&sql.replace("{rows}", &places.join(",")), &parameters, &mut visit)?;
        }
        Ok(())
    }

    pub fn write_rows<R: IntoIterator<Item = Value>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        self.for_rows(sql, rows, |_| Ok(()))
    }

    pub fn commit(mut self) -> Result<()> {
        self.is_open = false;
        self.script("COMMIT")
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.script("ROLLBACK");
        }
        let mut idle = self.pool.idle.lock();
        // Open connections are lent first.
        let place = if self.connection.is_some() { idle.len() } else { 0 };
        idle.insert(place, self.connection.take());
        self.pool.returned.notify_one();
    }
}
