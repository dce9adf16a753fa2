//! The state folder. Intent, leases, history and hardware are separate files, so damage stops only what needs that file.
//!
//! Most values are postcard, which has no field names. A stored type is never changed: a new version of it is a new
//! variant of its record's enum, and raises [`FORMAT`].

pub mod backup;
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
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use copies::{Copies, CopyFile, short_hash};
pub use database::Database;
pub use following::{Following, Image, Link, Memory, Part, PartChange, Route, Source, StoredBook};
pub use intent::IntentFile;
pub use leases::LeaseFile;
use rackboot_admin::disk;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
const INTENT_FILE: &str = "intent.redb";
const LEASE_FILE: &str = "leases.redb";
const HISTORY_FILE: &str = "history.redb";
const COPY_FILE: &str = "cloud-init.redb";
const HARDWARE_FILE: &str = "hardware.redb";
const SSH_FOLDER: &str = "ssh";
const ARTIFACT_FOLDER: &str = "artifacts";
/// The first intent has this name until the format file is there. So no crash leaves either without the other.
const FIRST_INTENT_FILE: &str = "intent.new";

/// Holds the folder against other daemons for as long as it lives.
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Makes the folder if it is new, and reads nothing in it.
    fn lock(path: &Path) -> Result<Self> {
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
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// Makes the folder if it is new. One from a newer release is refused before anything in it is touched.
    pub fn open(path: &Path) -> Result<Self> {
        let (state, shown) = (Self::lock(path)?, path.display());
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
                    .and_then(|()| Ok(disk::write_whole(&marker, disk::PRIVATE, format!("{FORMAT}\n"))?))
                    .with_context(|| format!("cannot write in {shown}"))?;
                disk::sync(&path.join(".."))?;
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", marker.display())),
        }
        if path.join(FIRST_INTENT_FILE).exists() && !path.join(INTENT_FILE).exists() {
            fs::rename(path.join(FIRST_INTENT_FILE), path.join(INTENT_FILE))?;
            disk::sync(path)?;
        }
        Ok(state)
    }

    pub fn intent(&self) -> IntentFile {
        let path = self.path.join(INTENT_FILE);
        IntentFile::new(Database::at(path.clone()), Some(path))
    }

    pub fn leases(&self) -> LeaseFile {
        LeaseFile::new(Database::at(self.path.join(LEASE_FILE)))
    }

    pub fn history(&self) -> Database {
        Database::at(self.path.join(HISTORY_FILE))
    }

    pub fn copies(&self) -> CopyFile {
        CopyFile::new(Database::at(self.path.join(COPY_FILE)))
    }

    pub fn hardware(&self) -> hardware::HardwareFile {
        hardware::HardwareFile::new(Database::at(self.path.join(HARDWARE_FILE)))
    }

    pub fn ssh(&self) -> PathBuf {
        self.path.join(SSH_FOLDER)
    }

    pub fn artifacts(&self) -> PathBuf {
        self.path.join(ARTIFACT_FOLDER)
    }
}

pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_extend(value, out).expect("stored types encode into memory");
}

/// Bytes left over mean that the record is not of the type that we take it for.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes_exact(bytes).context("a record cannot be decoded")
}
