//! A download under way. It outlives breaks and restarts, and becomes an artifact only once its sum is right.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use rackboot_contract::model::Digest;
use sha2::{Digest as _, Sha256};

use super::{Artifacts, PARTIAL_PREFIX, copy};

pub struct Partial<'a> {
    artifacts: &'a Artifacts,
    digest: Digest,
    file: File,
    hasher: Sha256,
    size: u64,
}

impl Artifacts {
    pub(super) fn partial_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{PARTIAL_PREFIX}{digest}"))
    }

    /// How much of a download is here.
    pub fn fetched(&self, digest: Digest) -> u64 {
        fs::metadata(self.partial_path(digest)).map_or(0, |metadata| metadata.len())
    }

    /// Opens a download where it stopped. What is there is hashed again, since a crash may have spoilt it.
    pub fn resume(&self, digest: Digest) -> io::Result<Partial<'_>> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(self.partial_path(digest))?;
        let mut hasher = Sha256::new();
        let size = copy(&file, |piece| {
            hasher.update(piece);
            Ok(())
        })?;
        Ok(Partial { artifacts: self, digest, file, hasher, size })
    }
}

impl Partial<'_> {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn start_over(&mut self) -> io::Result<()> {
        (self.hasher, self.size) = (Sha256::new(), 0);
        self.file.set_len(0)
    }

    pub fn append(&mut self, piece: &[u8]) -> io::Result<()> {
        self.artifacts.check_room_for(piece.len() as u64)?;
        self.file.write_all(piece)?;
        self.hasher.update(piece);
        self.size += piece.len() as u64;
        Ok(())
    }

    /// Stores it durably under its sum. If that `must_match` the one that it was begun under and does not, it is
    /// thrown away.
    pub fn finish(self, must_match: bool) -> io::Result<Digest> {
        let (path, found) = (self.artifacts.partial_path(self.digest), Digest(self.hasher.finalize().into()));
        if must_match && found != self.digest {
            fs::remove_file(path)?;
            let message = format!("it has the SHA-256 sum {found}, not {}", self.digest);
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        self.artifacts.install(found, &self.file, |target| fs::rename(path, target)).map(|()| found)
    }
}
