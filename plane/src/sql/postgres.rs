use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use rackboot_admin::tls::{self, Trust};
use tokio::runtime::Handle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Access, Connection, Value, Visitor};

const NETWORK_PATIENCE: Duration = Duration::from_secs(5);
/// A statement may wait behind another replica's largest import.
const STATEMENT_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    runtime: Handle,
}

struct Session {
    client: Client,
    runtime: Handle,
    driver: tokio::task::AbortHandle,
}

impl Server {
    pub fn new(url: &str) -> Result<Self> {
        const VERIFIED: &str = "sslmode=verify-full";
        let trust = if url.contains(VERIFIED) { Trust::Roots } else { Trust::Anyone };
        let mut config: Config =
            url.replace(VERIFIED, "sslmode=require").parse().context("--database is not a PostgreSQL URL")?;
        config.application_name("rackboot-plane").connect_timeout(NETWORK_PATIENCE);
        config.tcp_user_timeout(2 * NETWORK_PATIENCE).keepalives_idle(NETWORK_PATIENCE);
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls::client_config(trust)),
            runtime: Handle::current(),
        })
    }

    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        let connected = wait(&self.runtime, 2 * NETWORK_PATIENCE, self.config.connect(self.tls.clone()));
        let (client, driver) = connected.context("cannot connect to PostgreSQL")?;
        let driver = self.runtime.spawn(driver).abort_handle();
        Ok(Box::new(Session { client, runtime: self.runtime.clone(), driver }))
    }
}

fn wait<T>(
    runtime: &Handle,
    patience: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let outcome = runtime.block_on(async { tokio::time::timeout(patience, work).await });
    Ok(outcome.map_err(|_| anyhow!("PostgreSQL does not answer"))??)
}

impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection for Session {
    fn begin(&mut self, access: Access) -> Result<()> {
        // A replica that hangs in mid-write must not hold its locks for ever.
        const WRITE: &str =
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s'";
        self.script(&match access {
            Access::Glance | Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(),
            Access::Write => WRITE.into(),
            Access::Exclusive => format!("{WRITE}; SELECT pg_advisory_xact_lock(hashtext('rackboot-plane'))"),
        })
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        wait(&self.runtime, STATEMENT_PATIENCE, self.client.batch_execute(sql))
    }

    fn run(&mut self, sql: &str, parameters: &[Value], visit: Visitor<'_>) -> Result<()> {
        let parameters = parameters.iter().map(|value| match value {
            Value::Integer(number) => (number as &(dyn ToSql + Sync), Type::INT8),
            Value::Text(text) => (text as _, Type::TEXT),
        });
        let mut rows =
            pin!(wait(&self.runtime, STATEMENT_PATIENCE, self.client.query_typed_raw(sql, parameters))?);
        while let Some(row) = wait(&self.runtime, STATEMENT_PATIENCE, rows.try_next())? {
            let values = row.columns().iter().enumerate().map(|(position, column)| match *column.type_() {
                Type::INT8 => row.try_get(position).map(Value::Integer),
                _ => row.try_get(position).map(Value::Text),
            });
            visit(&values.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.client.is_closed()
    }
}
