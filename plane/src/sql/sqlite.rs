use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ToSql, params_from_iter};

use super::{Access, Connection, Value, Visitor};

pub(super) fn connect(path: &Path) -> Result<Box<dyn Connection>> {
    let open = || {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        // With less than FULL, a power cut could undo a generation that a controller has seen.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216",
        )?;
        anyhow::Ok(connection)
    };
    Ok(Box::new(open().with_context(|| format!("cannot open {}", path.display()))?))
}

impl ToSql for Value {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Integer(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
        }
    }
}

impl Connection for rusqlite::Connection {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.script(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" })
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        Ok(self.execute_batch(sql)?)
    }

    fn run(&mut self, sql: &str, parameters: &[Value], visit: Visitor<'_>) -> Result<()> {
        let mut statement = self.prepare_cached(&sql.replace('$', "?"))?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            let value = |column| match row.get_ref(column)? {
                ValueRef::Integer(number) => Ok(Value::Integer(number)),
                _ => row.get(column).map(Value::Text),
            };
            visit(&(0..width).map(value).collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        false
    }
}
