//! A backup is a tar file: the configuration, the files of the state folder, and last the sums of them all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rackboot_admin::{artifacts, disk};
use rackboot_contract::intent::Intent;
use rackboot_contract::model::Digest;

use super::{
    ARTIFACT_FOLDER, COPY_FILE, FORMAT_FILE, Following, HARDWARE_FILE, HISTORY_FILE, INTENT_FILE, LEASE_FILE,
    Part, SSH_FOLDER, StateDir,
};

const CONFIG: &str = "rackboot.toml";
const SUMS: &str = "rackboot-backup.json";
/// In the state folder, until all has proved whole.
const STAGING_FOLDER: &str = "restoring";
const MAX_TEXT_LEN: u64 = 64 << 20;
const FOLDERS: [&str; 2] = [SSH_FOLDER, ARTIFACT_FOLDER];

#[derive(Clone, Copy)]
pub enum Store {
    History,
    Leases,
    Copies,
    Hardware,
    Intent,
}

impl Store {
    const ALL: [Self; 5] = [Self::History, Self::Leases, Self::Copies, Self::Hardware, Self::Intent];

    fn name(self) -> &'static str {
        [HISTORY_FILE, LEASE_FILE, COPY_FILE, HARDWARE_FILE, INTENT_FILE][self as usize]
    }
}

/// Files that no longer change, so that they can be sent at the reader's pace.
pub struct Snapshot {
    folder: PathBuf,
    members: Vec<(String, File)>,
}

impl Snapshot {
    pub fn of(folder: &Path, config: &Path) -> io::Result<Self> {
        let mut snapshot = Self { folder: folder.into(), members: Vec::new() };
        snapshot.copy_from(CONFIG, config)?;
        snapshot.copy_from(FORMAT_FILE, &folder.join(FORMAT_FILE))?;
        Ok(snapshot)
    }

    /// One that does not exist is left out. The copy is not in the state folder, whose disk may be full.
    fn copy_from(&mut self, name: &str, path: &Path) -> io::Result<()> {
        if path.try_exists()? {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut File::open(path)?, &mut copy)?;
            self.members.push((name.into(), copy));
        }
        Ok(())
    }

    /// Its writer must be held off meanwhile. The copy is then what a crash would have left.
    pub fn copy(&mut self, store: Store) -> io::Result<()> {
        self.copy_from(store.name(), &self.folder.join(store.name()))
    }

    /// The key for adopted hosts, and the boot files, which stay readable even if an edit removes them.
    pub fn add_folders(&mut self, boot_files: impl IntoIterator<Item = Digest>) -> io::Result<()> {
        for entry in fs::read_dir(self.folder.join(SSH_FOLDER)).into_iter().flatten().flatten() {
            self.copy_from(&format!("{SSH_FOLDER}/{}", entry.file_name().display()), &entry.path())?;
        }
        for name in boot_files.into_iter().map(|digest| format!("{ARTIFACT_FOLDER}/{digest}")) {
            match File::open(self.folder.join(&name)) {
                // It is still to be fetched, or `status` names it as missing.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => self.members.push((name, opened?)),
            }
        }
        Ok(())
    }

    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        let (mut archive, mut sums) = (tar::Builder::new(out), BTreeMap::new());
        for (name, mut file) in self.members {
            file.rewind()?;
            let summary = artifacts::hash(&file, |_| Ok(()))?;
            file.rewind()?;
            disk::append(&mut archive, &name, summary.size, file)?;
            sums.insert(name, summary.sha256);
        }
        let sums = serde_json::to_vec(&sums)?;
        disk::append(&mut archive, SUMS, sums.len() as u64, &*sums)?;
        archive.finish()
    }
}

fn top_files() -> impl Iterator<Item = &'static str> {
    Store::ALL.into_iter().map(Store::name)
}

/// Nothing else is ever written, wherever a member's name leads.
fn is_of_state(name: &str) -> bool {
    match name.split_once('/') {
        Some((folder, file)) => {
            FOLDERS.contains(&folder) && Path::new(file).file_name() == Some(file.as_ref())
        }
        None => name == FORMAT_FILE || top_files().any(|own| own == name),
    }
}

impl StateDir {
    /// As a daemon leaves it that nobody has told anything. One that cannot be read may hold anything.
    fn is_blank(&self) -> bool {
        let mut file = self.intent();
        let is_empty = |intent: Intent| intent.inventory.is_empty() && intent.profiles.is_empty();
        let has_files = |folder: &&str| {
            fs::read_dir(self.path.join(folder)).is_ok_and(|mut files| files.next().is_some())
        };
        match file.is_missing() {
            _ if FOLDERS.iter().any(has_files) => false,
            true => !top_files().chain([FORMAT_FILE]).any(|name| self.path.join(name).exists()),
            false => {
                file.load().is_ok_and(is_empty)
                    && matches!(file.read_part::<Following>(Part::Following), Ok(None))
            }
        }
    }

    /// Takes the files of `staging` in place of its own, and gives them to the folder's owner.
    fn take_over(&self, staging: &Path) -> io::Result<()> {
        let owner = self.path.metadata()?;
        let inner = FOLDERS.map(|folder| staging.join(folder));
        for folder in inner.iter().map(|folder| &**folder).chain([staging]) {
            for entry in fs::read_dir(folder)? {
                chown(entry?.path(), Some(owner.uid()), Some(owner.gid()))?;
            }
            disk::sync(folder)?;
        }
        // No daemon starts on this, so none serves a mixture after a crash.
        disk::write_whole(&self.path.join(FORMAT_FILE), disk::PUBLIC, "a restore was cut short\n")?;
        for name in top_files().chain(FOLDERS) {
            let (own, new) = (self.path.join(name), staging.join(name));
            if own.exists() {
                fs::rename(&own, staging.join(format!("{name}.replaced")))?;
            }
            if new.exists() {
                fs::rename(new, own)?;
            }
        }
        disk::sync(&self.path)?;
        fs::rename(staging.join(FORMAT_FILE), self.path.join(FORMAT_FILE))?;
        disk::sync(&self.path)
    }
}

/// Removes itself, with all that is in it.
struct Staging(PathBuf);

impl Staging {
    fn new(state: &StateDir) -> io::Result<Self> {
        let path = state.path.join(STAGING_FOLDER);
        drop(Self(path.clone()));
        let mut builder = fs::DirBuilder::new();
        FOLDERS
            .iter()
            .try_for_each(|folder| builder.recursive(true).mode(0o700).create(path.join(folder)))?;
        Ok(Self(path))
    }

    fn add(&self, name: &str, content: impl Read) -> io::Result<Digest> {
        let mut file =
            File::options().write(true).create_new(true).mode(disk::PRIVATE).open(self.0.join(name))?;
        let summary = artifacts::hash(content, |piece| file.write_all(piece))?;
        file.sync_all()?;
        Ok(summary.sha256)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub struct Restored {
    pub folder: PathBuf,
    pub config: Option<String>,
    pub intent: Intent,
}

/// `folder_for` names the state folder, given the backup's configuration. A failure leaves it as it was.
pub fn restore(
    backup: impl Read,
    may_replace: bool,
    folder_for: impl FnOnce(Option<&str>) -> Result<PathBuf>,
) -> Result<Restored> {
    const FOREIGN: &str = "it is cut short, or was not made by `rackboot backup`";
    let mut archive = tar::Archive::new(backup);
    let mut members = archive.entries()?.peekable();
    let name_of = |member: &tar::Entry<'_, _>| String::from_utf8_lossy(&member.path_bytes()).into_owned();
    let mut sums = BTreeMap::new();
    let config = members.next_if(|member| member.as_ref().is_ok_and(|member| name_of(member) == CONFIG));
    let config = config.map(|member| {
        let mut bytes = Vec::new();
        let summary = artifacts::hash(member?.take(MAX_TEXT_LEN), |piece| bytes.write_all(piece))?;
        sums.insert(CONFIG.to_owned(), summary.sha256);
        crate::text::decode(&bytes, Path::new(CONFIG))
    });
    let config = config.transpose()?;
    ensure!(matches!(members.peek(), Some(Ok(member)) if name_of(member) == FORMAT_FILE), FOREIGN);

    let state = StateDir::lock(&folder_for(config.as_deref())?)?;
    ensure!(
        may_replace || state.is_blank(),
        "{} is in use; give --replace to discard its nodes, profiles and all other state",
        state.path.display()
    );
    let staging =
        Staging::new(&state).with_context(|| format!("cannot write in {}", state.path.display()))?;
    for member in members {
        let member = member.context(FOREIGN)?;
        let name = name_of(&member);
        if name != SUMS {
            ensure!(is_of_state(&name), "it holds {name:?}, which this release of rackboot does not know");
            let sum = staging.add(&name, member).with_context(|| format!("cannot unpack {name}"))?;
            sums.insert(name, sum);
            continue;
        }
        let expected: BTreeMap<String, Digest> =
            serde_json::from_reader(member.take(MAX_TEXT_LEN)).context(FOREIGN)?;
        if let Some(name) =
            expected.keys().chain(sums.keys()).find(|&name| expected.get(name) != sums.get(name))
        {
            bail!("{name:?} in it is damaged");
        }
        let intent = StateDir::open(&staging.0)?.intent().load()?;
        state.take_over(&staging.0).with_context(|| format!("cannot write in {}", state.path.display()))?;
        return Ok(Restored { folder: state.path.clone(), config, intent });
    }
    bail!(FOREIGN)
}
