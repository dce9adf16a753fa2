//! The numbered changes of the fleet, and the records that they leave.
//!
//! One table is the audit trail, the history that generations descend through, and what replicas follow. A removed
//! record stays as a row without a body, so that replicas learn of it.

use anyhow::Result;
use rackboot_admin::secret::new_nonce;
use rackboot_admin::unix_ms;
use rackboot_contract::api::AuditEntry;
use rackboot_contract::sync::Generation;

use super::schema;
use crate::sql::{Transaction, Value};

/// A record's kind, name, and body or NULL.
pub type Row = (&'static str, String, Value);

/// The last commit. It fails if a newer release has migrated the database beyond us.
pub fn head(transaction: &mut Transaction<'_>) -> Result<Option<Generation>> {
    const SQL: &str = "SELECT coalesce(number, 0), id, oldest_reader FROM schema
        LEFT JOIN commits ON number = (SELECT max(number) FROM commits)";
    let heads = transaction.all(SQL, &[], |row| {
        schema::check_readable(row[2].number()?, schema::VERSION)?;
        row[1].optional().map(|id| Ok(Generation { number: row[0].number()?, id: id.parse()? })).transpose()
    });
    Ok(heads?.pop().flatten())
}

pub fn next_after(head: Option<Generation>) -> Generation {
    Generation { number: head.map_or(0, |head| head.number) + 1, id: new_nonce() }
}

pub fn is_in_history(transaction: &mut Transaction<'_>, commit: Generation) -> Result<bool> {
    let parameters = [commit.number.into(), commit.id.to_string().into()];
    Ok(!transaction
        .all("SELECT id FROM commits WHERE number = $1 AND id = $2", &parameters, |_| Ok(()))?
        .is_empty())
}

pub fn append(transaction: &mut Transaction<'_>, commit: Generation, who: &str, what: &str) -> Result<()> {
    // PostgreSQL's text cannot hold a NUL.
    let what = what.replace('\0', "\\0");
    let row = [commit.number.into(), commit.id.to_string().into(), unix_ms().into(), who.into(), what.into()];
    transaction
        .execute("INSERT INTO commits (number, id, unix_ms, who, what) VALUES ($1, $2, $3, $4, $5)", &row)
}

/// No record may be among `rows` twice.
pub fn write(
    transaction: &mut Transaction<'_>,
    commit: Generation,
    rows: impl Iterator<Item = Row>,
) -> Result<()> {
    transaction.write_rows(
        "INSERT INTO records (kind, name, changed, body) VALUES {rows}
         ON CONFLICT (kind, name) DO UPDATE SET changed = excluded.changed, body = excluded.body",
        rows.map(|(kind, name, body)| [kind.into(), name.into(), commit.number.into(), body]),
    )
}

/// Visits the kind, name and body of each record that changed after commit `number`.
pub fn changed_after(
    transaction: &mut Transaction<'_>,
    number: u64,
    mut visit: impl FnMut(&str, &str, Option<&str>) -> Result<()>,
) -> Result<()> {
    transaction.each("SELECT kind, name, body FROM records WHERE changed > $1", &[number.into()], |row| {
        visit(row[0].text()?, row[1].text()?, row[2].optional())
    })
}

/// The last `count` before commit `before`, oldest first.
pub fn audit(transaction: &mut Transaction<'_>, before: u64, count: u64) -> Result<Vec<AuditEntry>> {
    const SQL: &str =
        "SELECT number, unix_ms, who, what FROM commits WHERE number < $1 ORDER BY number DESC LIMIT $2";
    let mut entries = transaction.all(SQL, &[before.into(), count.into()], |row| {
        let (who, what) = (row[2].text()?.into(), row[3].text()?.into());
        Ok(AuditEntry { number: row[0].number()?, unix_ms: row[1].number()?, who, what })
    })?;
    entries.reverse();
    Ok(entries)
}
