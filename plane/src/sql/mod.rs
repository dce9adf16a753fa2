//! SQLite and PostgreSQL behind one blocking interface, so that each query is written once.
//!
//! Queries use `$1` for parameters, and only the column types BIGINT and TEXT.

mod pool;
mod postgres;
mod sqlite;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use pool::{Access, Pool, Transaction};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Integer(i64),
    Text(Option<String>),
}

impl Value {
    pub fn integer(&self) -> Result<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
            .context("a column is not a number")
    }

    pub fn number(&self) -> Result<u64> {
        Ok(self.integer()?.try_into()?)
    }

    /// None for NULL.
    pub fn optional(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    pub fn text(&self) -> Result<&str> {
        self.optional().context("a column is not text")
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text()?).context("a stored record cannot be read")
    }

    pub fn json_of(value: &impl Serialize) -> Self {
        Self::Text(Some(serde_json::to_string(value).expect("our types have only text keys")))
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&[Value]) -> Result<()>;

trait Connection: Send {
    fn begin(&mut self, access: Access) -> Result<()>;

    /// Several statements, without parameters.
    fn script(&mut self, sql: &str) -> Result<()>;

    fn run(&mut self, sql: &str, parameters: &[Value], visit: Visitor<'_>) -> Result<()>;

    fn is_closed(&self) -> bool;
}
