//! Where the plane keeps things, as the command line says.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rackboot_admin::artifacts::Artifacts;

use crate::files::Files;
use crate::sql::Pool;

const DATABASE_FILE: &str = "plane.sqlite";
const FILES_FOLDER: &str = "artifacts";

#[derive(Args, Clone)]
pub struct Storage {
    /// The folder for the admin socket and, by default, the database and the boot files
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// Keep the state in PostgreSQL: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, value_name = "URL", env = "RACKBOOT_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// Keep the boot files in S3: s3://BUCKET[/PREFIX], with the AWS_ variables of the environment
    #[arg(long, value_name = "URL", env = "RACKBOOT_BUCKET")]
    bucket: Option<String>,
}

impl Storage {
    /// Makes the folder if it is new. The returned file holds it against other planes.
    pub fn open(&self) -> Result<(Pool, Files, File)> {
        let shown = self.data.display();
        let lock = DirBuilder::new().recursive(true).mode(0o750).create(&self.data);
        let lock =
            lock.and_then(|()| File::open(&self.data)).with_context(|| format!("cannot open {shown}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("a rackboot-plane is running on {shown}; stop it first"),
            other => other.with_context(|| format!("cannot lock {shown}"))?,
        }
        let folder = Artifacts::open(self.data.join(FILES_FOLDER))
            .with_context(|| format!("cannot write in {shown}"))?;
        Ok((self.pool()?, Files::new(folder, self.bucket.as_deref())?, lock))
    }

    /// Only for reading, beside a plane that may be running.
    pub fn open_beside(&self) -> Result<(Pool, Files)> {
        let is_there = self.database.is_some() || self.data.join(DATABASE_FILE).exists();
        ensure!(
            is_there,
            "there is no plane in {}; if it uses PostgreSQL, give --database",
            self.data.display()
        );
        Ok((self.pool()?, Files::new(Artifacts::at(self.data.join(FILES_FOLDER)), self.bucket.as_deref())?))
    }

    fn pool(&self) -> Result<Pool> {
        match &self.database {
            Some(url) => Pool::postgres(url),
            None => Pool::sqlite(self.data.join(DATABASE_FILE)),
        }
    }
}
