//! Migrations. A released one never changes.
//!
//! Each may only add: a table, an index, or a column with a default. Older replicas then go on serving beside the new
//! one. One that does more, or after which records hold what older replicas cannot read, must raise `oldest_reader`.

use anyhow::{Result, ensure};

use crate::sql::{Access, Pool, Transaction};

pub struct Migration {
    sql: &'static str,
    /// The lowest schema version of a program that can still use the database afterwards.
    oldest_reader: u64,
}

pub const MIGRATIONS: &[Migration] = &[Migration {
    oldest_reader: 1,
    sql: "
        CREATE TABLE commits (
            number BIGINT PRIMARY KEY, id TEXT NOT NULL, unix_ms BIGINT NOT NULL,
            who TEXT NOT NULL, what TEXT NOT NULL);
        CREATE TABLE records (
            kind TEXT NOT NULL, name TEXT NOT NULL, changed BIGINT NOT NULL, body TEXT,
            PRIMARY KEY (kind, name));
        CREATE INDEX records_by_commit ON records (changed);
        CREATE TABLE contacts (
            controller TEXT PRIMARY KEY, seen_unix_ms BIGINT NOT NULL,
            clock_ahead_ms BIGINT NOT NULL DEFAULT 0, progress TEXT);
        CREATE TABLE observations (
            controller TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, incarnation TEXT NOT NULL,
            summary TEXT, body TEXT NOT NULL,
            PRIMARY KEY (controller, kind, name));
        CREATE INDEX observations_by_name ON observations (kind, name);",
}];

/// Each table with its columns, as a backup holds them.
pub const TABLES: [(&str, &str); 4] = [
    ("commits", "number, id, unix_ms, who, what"),
    ("records", "kind, name, changed, body"),
    ("contacts", "controller, seen_unix_ms, clock_ahead_ms, progress"),
    ("observations", "controller, kind, name, incarnation, summary, body"),
];

pub const VERSION: u64 = MIGRATIONS.len() as u64;

pub fn check_readable(oldest_reader: u64, own_version: u64) -> Result<()> {
    ensure!(
        oldest_reader <= own_version,
        "the database needs a newer rackboot-plane: one with schema version {oldest_reader}, not {own_version}"
    );
    Ok(())
}

/// The database's version and its oldest reader.
pub fn versions(transaction: &mut Transaction<'_>) -> Result<(u64, u64)> {
    let rows = transaction.all("SELECT version, oldest_reader FROM schema", &[], |row| {
        Ok((row[0].number()?, row[1].number()?))
    });
    Ok(rows?.pop().unwrap_or_default())
}

pub fn migrate(pool: &Pool, migrations: &[Migration]) -> Result<()> {
    let mut transaction = pool.begin(Access::Exclusive)?;
    transaction.script(
        "CREATE TABLE IF NOT EXISTS schema (version BIGINT NOT NULL, oldest_reader BIGINT NOT NULL)",
    )?;
    let (version, oldest_reader) = versions(&mut transaction)?;
    check_readable(oldest_reader, migrations.len() as u64)?;
    for (version, migration) in (1..).zip(migrations).skip(version as usize) {
        transaction.script(migration.sql)?;
        transaction.script("DELETE FROM schema")?;
        transaction.execute(
            "INSERT INTO schema VALUES ($1, $2)",
            &[u64::into(version), migration.oldest_reader.into()],
        )?;
    }
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::commits;

    fn with(next: Migration) -> Vec<Migration> {
        let released = MIGRATIONS.iter().map(|one| Migration { ..*one });
        released.chain([next]).collect()
    }

    #[test]
    fn a_running_replica_outlives_a_migration_that_adds_and_stops_at_one_that_does_more() {
        for (oldest_reader, goes_on) in [(VERSION, true), (VERSION + 1, false)] {
            let folder = tempfile::tempdir().unwrap();
            let [old, new] = [(); 2].map(|()| Pool::sqlite(folder.path().join("db")).unwrap());
            migrate(&old, MIGRATIONS).unwrap();
            let sql = "ALTER TABLE commits ADD COLUMN reason TEXT";
            migrate(&new, &with(Migration { sql, oldest_reader })).unwrap();

            let mut transaction = old.begin(Access::Exclusive).unwrap();
            let next = commits::head(&mut transaction).map(commits::next_after);
            assert_eq!(
                next.and_then(|next| commits::append(&mut transaction, next, "who", "what")).is_ok(),
                goes_on
            );
            drop(transaction);
            assert_eq!(migrate(&old, MIGRATIONS).is_ok(), goes_on);
        }
    }

    #[test]
    fn a_migration_that_fails_leaves_the_schema_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        let pool = Pool::sqlite(folder.path().join("db")).unwrap();
        migrate(&pool, MIGRATIONS).unwrap();
        let half = "CREATE TABLE half (a TEXT)";
        let broken = Migration { sql: "CREATE TABLE half (a TEXT); NONSENSE", oldest_reader: 1 };
        assert!(migrate(&pool, &with(broken)).is_err());
        assert_eq!(versions(&mut pool.begin(Access::Read).unwrap()).unwrap(), (VERSION, 1));
        migrate(&pool, &with(Migration { sql: half, oldest_reader: 1 })).unwrap();
    }
}
