//! Profiles' files, each kept once under its SHA-256.

mod partial;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rackboot_contract::api::Artifact;
use rackboot_contract::model::{Architecture, BootFile, Digest, Revision};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

pub use partial::Partial;

/// Uploads leave this much of the disk to the intent and the leases.
const RESERVE: u64 = 64 << 20;
/// How long an upload is kept for the edit that will name it.
const UNCLAIMED_LIFE: Duration = Duration::from_secs(3600);
/// A file from before this start that nothing names may belong to an intent that is yet to be restored.
const ORPHAN_LIFE: Duration = Duration::from_secs(30 * 86_400);
const UPLOAD_PREFIX: &str = "upload-";
const PARTIAL_PREFIX: &str = "partial-";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is missing from the store")]
    Missing,
    #[error("is damaged in the store")]
    Damaged,
    #[error("cannot be read from the store")]
    Unreadable,
}

/// Changes whenever the file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp(u64, u64, u64, i64, i64);

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec())
    }
}

#[derive(Default)]
struct Known {
    /// Whether the content matched its name, when the file last looked like this.
    verdict: Option<(Stamp, bool)>,
    /// Held while hashing, so that many requests cause one pass.
    hashing: Arc<Mutex<()>>,
    /// When it goes, unless a profile names it by then.
    expires: Option<Instant>,
}

pub struct Artifacts {
    folder: PathBuf,
    known: Mutex<HashMap<Digest, Known>>,
}

pub struct Opened {
    pub file: File,
    pub size: u64,
    /// If false, nothing may be sent until [`Artifacts::verify`] has passed.
    pub is_verified: bool,
    stamp: Stamp,
}

/// Hands on each piece of a stream, and returns its size.
fn copy(mut source: impl Read, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<u64> {
    let (mut size, mut buffer) = (0, vec![0; 256 * 1024]);
    loop {
        let length = source.read(&mut buffer)?;
        if length == 0 {
            return Ok(size);
        }
        each(&buffer[..length])?;
        size += length as u64;
    }
}

/// Hashes a stream to its end, and hands each piece on.
pub fn hash(source: impl Read, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Artifact> {
    let mut hasher = Sha256::new();
    let size = copy(source, |piece| {
        hasher.update(piece);
        each(piece)
    })?;
    Ok(Artifact { sha256: Digest(hasher.finalize().into()), size })
}

impl Artifacts {
    /// Makes the folder if need be, and removes uploads that a crash cut short.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(UPLOAD_PREFIX) {
                // On a disk gone read-only this fails, and nodes must still boot.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Self::at(folder))
    }

    /// Touches nothing, so it is safe beside the server that has the folder open.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, known: Mutex::default() }
    }

    fn path_of(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    pub fn check_room_for(&self, size: u64) -> io::Result<()> {
        let disk = nix::sys::statvfs::statvfs(&self.folder)?;
        let free = disk.blocks_available().saturating_mul(disk.fragment_size());
        if free.saturating_sub(RESERVE) >= size {
            return Ok(());
        }
        let message = format!(
            "the disk has {} MiB free, and {} MiB of that are kept for the store",
            free >> 20,
            RESERVE >> 20
        );
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }

    /// Takes a stream into a file that goes when it is dropped.
    pub fn receive(&self, announced: u64, source: impl Read) -> io::Result<(Artifact, NamedTempFile)> {
        self.check_room_for(announced)?;
        let mut upload = NamedTempFile::with_prefix_in(UPLOAD_PREFIX, &self.folder)?;
        let artifact = hash(source, |piece| {
            self.check_room_for(piece.len() as u64)?;
            upload.write_all(piece)
        })?;
        Ok((artifact, upload))
    }

    /// Stores a stream durably. It also replaces a damaged copy of the same content.
    pub fn add(&self, announced: u64, source: impl Read) -> io::Result<Artifact> {
        let (artifact, upload) = self.receive(announced, source)?;
        let (file, path) = upload.into_parts();
        self.install(artifact.sha256, &file, |target| Ok(path.persist(target)?))?;
        Ok(artifact)
    }

    fn install(
        &self,
        digest: Digest,
        file: &File,
        rename: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        file.sync_all()?;
        self.known.lock().entry(digest).or_default().expires = Some(Instant::now() + UNCLAIMED_LIFE);
        rename(&self.path_of(digest))?;
        File::open(&self.folder)?.sync_all()?;
        self.known.lock().entry(digest).or_default().verdict = Some((Stamp::from(&file.metadata()?), true));
        Ok(())
    }

    /// Whether a revision's files are all here, as far as is known without reading them.
    pub fn has_all_of(&self, revision: &Revision) -> bool {
        revision.profile.boot_files().all(|(_, file)| self.has(file))
    }

    pub fn has(&self, file: &BootFile) -> bool {
        self.read(file.sha256).is_ok_and(|opened| opened.size == file.size)
    }

    /// What a kernel runs on, if it is here and its header says.
    pub fn architecture_of(&self, kernel: &BootFile) -> Option<Architecture> {
        let mut head = [0; Architecture::HEAD_LEN];
        let length = File::open(self.path_of(kernel.sha256)).ok()?.read(&mut head).ok()?;
        Architecture::of_kernel(&head[..length])
    }

    /// Opens a file without reading it.
    pub fn read(&self, digest: Digest) -> Result<Opened, Fault> {
        let fault = |error: io::Error| {
            if error.kind() == io::ErrorKind::NotFound { Fault::Missing } else { Fault::Unreadable }
        };
        let file = File::open(self.path_of(digest)).map_err(fault)?;
        let metadata = file.metadata().map_err(fault)?;
        let stamp = Stamp::from(&metadata);
        match self
            .known
            .lock()
            .get(&digest)
            .and_then(|known| known.verdict)
            .filter(|(seen, _)| *seen == stamp)
        {
            Some((_, false)) => Err(Fault::Damaged),
            verdict => Ok(Opened { file, size: metadata.len(), is_verified: verdict.is_some(), stamp }),
        }
    }

    /// Opens a file that matches its name. It is hashed once after each start, and again if it is touched.
    pub fn verify(&self, digest: Digest) -> Result<Opened, Fault> {
        let opened = self.read(digest)?;
        if opened.is_verified {
            return Ok(opened);
        }
        let hashing = self.known.lock().entry(digest).or_default().hashing.clone();
        let _alone = hashing.lock();
        let opened = self.read(digest)?;
        if !opened.is_verified {
            let is_intact = hash(&opened.file, |_| Ok(())).map_err(|_| Fault::Unreadable)?.sha256 == digest;
            self.known.lock().entry(digest).or_default().verdict = Some((opened.stamp, is_intact));
            if !is_intact {
                tracing::error!("{} is damaged and will not be served", self.path_of(digest).display());
                return Err(Fault::Damaged);
            }
        }
        Ok(Opened { is_verified: true, ..opened })
    }

    /// The digests of the files whose names start with `prefix`.
    fn list_after(&self, prefix: &str) -> io::Result<Vec<Digest>> {
        let digest = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
        Ok(fs::read_dir(&self.folder)?.flatten().filter_map(digest).collect())
    }

    pub fn list(&self) -> io::Result<Vec<Digest>> {
        self.list_after("")
    }

    /// Transfers that are under way keep their file until they end.
    pub fn remove(&self, digest: Digest) -> io::Result<()> {
        self.known.lock().remove(&digest);
        fs::remove_file(self.path_of(digest))
    }

    /// Removes the files that are not `named`: at once if they are `retired` or incomplete, and otherwise
    /// after a while. Hold the intent store meanwhile.
    pub fn clean_up(&self, named: &HashSet<Digest>, retired: &[Digest], now: Instant) {
        for digest in self.list_after(PARTIAL_PREFIX).into_iter().flatten().filter(|one| !named.contains(one))
        {
            let _ = fs::remove_file(self.partial_path(digest));
        }
        for digest in self.list().into_iter().flatten() {
            let mut known = self.known.lock();
            let expires = &mut known.entry(digest).or_default().expires;
            if named.contains(&digest) {
                *expires = None;
            } else if retired.contains(&digest) || *expires.get_or_insert(now + ORPHAN_LIFE) <= now {
                drop(known);
                if let Err(error) = self.remove(digest) {
                    tracing::warn!("cannot remove the unused artifact {digest}: {error}");
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unclaimed_upload_goes_after_an_hour_and_an_older_orphan_after_a_month() {
        let folder = tempfile::tempdir().unwrap();
        let orphan =
            Artifacts::open(folder.path().into()).unwrap().add(0, &b"from before"[..]).unwrap().sha256;
        let artifacts = Artifacts::open(folder.path().into()).unwrap();
        let upload = artifacts.add(0, &b"unclaimed"[..]).unwrap().sha256;
        for (hours, kept) in [(0, [true, true]), (2, [true, false]), (31 * 24, [false, false])] {
            artifacts.clean_up(&HashSet::new(), &[], Instant::now() + Duration::from_secs(hours * 3600));
            assert_eq!(
                [orphan, upload].map(|digest| artifacts.verify(digest).is_ok()),
                kept,
                "after {hours} hours"
            );
        }
    }
}
