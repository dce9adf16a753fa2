//! The state folder. Intent, leases, history and hardware are separate files, so damage stops only what needs that file.
//!
//! Most values are postcard, which has no field names. A stored type is never changed: a new version of it is a new
//! variant of its record's enum, and raises [`FORMAT`].

mod copies;
mod database;
mod following;
pub mod hardware;
mod installs;
mod intent;
mod leases;
mod overlay;
mod records;
#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use copies::{Copies, CopyFile, short_hash};
pub use database::Database;
pub use following::{Following, Image, Link, Memory, Part, PartChange, Route, Source, StoredBook};
pub use intent::IntentFile;
pub use leases::LeaseFile;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
const INTENT_FILE: &str = "intent.redb";
/// The first intent has this name until the format file is there. So no crash leaves either without the other.
const FIRST_INTENT_FILE: &str = "intent.new";

/// Holds the folder against other daemons for as long as it lives.
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Makes the folder if it is new. One from a newer release is refused before anything in it is touched.
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
        let lock = lock.with_context(|| {
            format!("cannot open the state folder {shown}; run as its owner, or set state_dir")
        })?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another rackboot is using {shown}; stop it, or set another state_dir")
            }
            other => other.with_context(|| format!("cannot lock {shown}"))?,
        }
        let marker = path.join(FORMAT_FILE);
        let unknown = || {
            format!("{} should hold the store's format version; restore it from a backup", marker.display())
        };
        match fs::read_to_string(&marker) {
            Ok(text) => match text.trim().parse::<u32>().with_context(unknown)? {
                FORMAT => {}
                version @ FORMAT.. => bail!(
                    "{shown} has store format {version}, and this rackboot reads up to {FORMAT}; \
                     it is untouched, so run the newer rackboot again"
                ),
                _ => bail!(unknown()),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(!path.join(INTENT_FILE).exists(), unknown());
                Database::create(&path.join(FIRST_INTENT_FILE))
                    .and_then(|()| create_whole(&marker, |file| Ok(writeln!(file, "{FORMAT}")?)))
                    .with_context(|| format!("cannot write in {shown}"))?;
                File::open(path.join(".."))?.sync_all()?;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", marker.display())),
        }
        if path.join(FIRST_INTENT_FILE).exists() && !path.join(INTENT_FILE).exists() {
            fs::rename(path.join(FIRST_INTENT_FILE), path.join(INTENT_FILE))?;
            lock.sync_all()?;
        }
        Ok(Self { path: path.into(), _lock: lock })
    }

    pub fn intent(&self) -> IntentFile {
        let path = self.path.join(INTENT_FILE);
        IntentFile::new(Database::at(path.clone()), Some(path))
    }

    pub fn leases(&self) -> LeaseFile {
        LeaseFile::new(Database::at(self.path.join("leases.redb")))
    }

    pub fn history(&self) -> Database {
        Database::at(self.path.join("history.redb"))
    }

    pub fn copies(&self) -> CopyFile {
        CopyFile::new(Database::at(self.path.join("cloud-init.redb")))
    }

    pub fn hardware(&self) -> hardware::HardwareFile {
        hardware::HardwareFile::new(Database::at(self.path.join("hardware.redb")))
    }

    pub fn ssh(&self) -> PathBuf {
        self.path.join("ssh")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.path.join("artifacts")
    }
}

/// Makes a file appear complete or not at all.
fn create_whole(path: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
    let folder = path.parent().context("a store file has a folder")?;
    let mut draft = NamedTempFile::new_in(folder)?;
    fill(&mut draft)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_extend(value, out).expect("stored types encode into memory");
}

/// Bytes left over mean that the record is not of the type that we take it for.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes_exact(bytes).context("a record cannot be decoded")
}
