//! Installs on disk, and the seal that shows whether the folder was restored.
//!
//! A copy from before an arming was spent would wipe that node's disk again. So each write makes a new empty file, and
//! stores its inode and change time, which no copy keeps. Armings count only while that file is the same.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rackboot_contract::intent::{InstallState, Installs};
use rackboot_contract::model::NodeId;
use redb::{ReadTransaction, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize};

use super::Database;

/// Values are JSON.
const INSTALLS: TableDefinition<u64, &[u8]> = TableDefinition::new("installs");
const SEAL: TableDefinition<u8, &[u8]> = TableDefinition::new("seal");
const SEAL_PREFIX: &str = "seal-";

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Seal {
    name: String,
    inode: u64,
    changed: (i64, i64),
}

impl Seal {
    fn at(folder: &Path, name: String) -> Option<Self> {
        let metadata = fs::metadata(folder.join(&name)).ok()?;
        Some(Self { name, inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) })
    }

    /// The last one stays until [`Seal::remove_others`], so that a crash in between disarms nothing.
    pub fn make(folder: &Path) -> Result<Option<Self>> {
        let name = format!("{SEAL_PREFIX}{}", rackboot_admin::secret::new_nonce());
        File::create_new(folder.join(&name))?.sync_all()?;
        File::open(folder)?.sync_all()?;
        Ok(Self::at(folder, name))
    }

    pub fn remove_others(own: Option<&Self>, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(SEAL_PREFIX) && own.is_none_or(|own| own.name != name))
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(File::open(folder)?.sync_all()?)
    }
}

/// As stored, and as they count.
pub(super) fn read(transaction: &ReadTransaction, folder: Option<&Path>) -> Result<(Installs, Installs)> {
    let (mut stored, mut is_sealed) = (Installs::new(), false);
    Database::scan(transaction, INSTALLS, .., |id, bytes| {
        stored.insert(NodeId(id), serde_json::from_slice(bytes)?);
        Ok(())
    })?;
    Database::scan(transaction, SEAL, .., |_, bytes| {
        let seal: Option<Seal> = serde_json::from_slice(bytes)?;
        is_sealed =
            seal.zip(folder).is_some_and(|(seal, folder)| Seal::at(folder, seal.name.clone()) == Some(seal));
        Ok(())
    })?;
    let mut counting = stored.clone();
    for install in counting.values_mut().filter(|install| install.state == InstallState::Armed && !is_sealed)
    {
        *install = install.in_state(InstallState::Disarmed, rackboot_admin::unix_ms());
    }
    Ok((stored, counting))
}

pub(super) fn write(
    transaction: &WriteTransaction,
    before: &Installs,
    after: &Installs,
    seal: Option<&Seal>,
) -> Result<()> {
    let mut table = transaction.open_table(INSTALLS)?;
    for id in before.keys().filter(|id| !after.contains_key(id)) {
        table.remove(id.0)?;
    }
    for (id, install) in after.iter().filter(|(id, install)| before.get(id) != Some(install)) {
        table.insert(id.0, &*serde_json::to_vec(install)?)?;
    }
    transaction.open_table(SEAL)?.insert(0, &*serde_json::to_vec(&seal)?)?;
    Ok(())
}
