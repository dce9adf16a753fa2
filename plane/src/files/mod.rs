//! Boot files, by SHA-256, in a folder or in a bucket. Its methods block.

mod bucket;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Body;
use parking_lot::Mutex;
use rackboot_admin::artifacts::{Artifacts, Fault};
use rackboot_admin::http::blocking;
use rackboot_contract::api::Artifact;
use rackboot_contract::model::Digest;

use self::bucket::Bucket;

/// Long enough for the edit that will name an upload, and for a backup that is under way.
const UNNAMED_LIFE: Duration = Duration::from_secs(86_400);
/// Small, since every controller may be downloading at once.
const PIECE_LEN: u64 = 16 * 1024;

pub struct Files {
    /// With a bucket, it holds only uploads on their way.
    folder: Artifacts,
    bucket: Option<Bucket>,
    unnamed_since: Mutex<HashMap<Digest, Instant>>,
}

impl Files {
    pub fn new(folder: Artifacts, bucket: Option<&str>) -> Result<Self> {
        Ok(Self { folder, bucket: bucket.map(Bucket::open).transpose()?, unnamed_since: Mutex::default() })
    }

    pub fn is_shared(&self) -> bool {
        self.bucket.is_some()
    }

    pub fn add(&self, announced: u64, source: &mut dyn Read) -> io::Result<Artifact> {
        let artifact = match &self.bucket {
            None => self.folder.add(announced, source)?,
            Some(bucket) => {
                let (artifact, upload) = self.folder.receive(announced, source)?;
                bucket
                    .put(artifact, upload.into_file())
                    .map_err(|error| io::Error::other(format!("{error:#}")))?;
                artifact
            }
        };
        self.unnamed_since.lock().remove(&artifact.sha256);
        Ok(artifact)
    }

    pub fn size_of(&self, digest: Digest) -> Result<u64, Fault> {
        match &self.bucket {
            None => self.folder.verify(digest).map(|opened| opened.size),
            Some(bucket) => bucket.size_of(digest),
        }
    }

    /// The bytes from `start` on, which must lie within the file.
    pub fn read(&self, digest: Digest, start: u64) -> Result<Body, Fault> {
        match &self.bucket {
            None => {
                self.folder.verify(digest).map(|opened| stream(Arc::new(opened.file), start..opened.size))
            }
            Some(bucket) => bucket.read(digest, start),
        }
    }

    fn list(&self) -> Result<Vec<Digest>> {
        self.bucket.as_ref().map_or_else(|| Ok(self.folder.list()?), Bucket::list)
    }

    /// The files that have been missing from `named` for long enough.
    pub fn expired(&self, named: &HashSet<Digest>, now: Instant) -> Result<Vec<Digest>> {
        let unnamed = self.list()?.into_iter().filter(|digest| !named.contains(digest));
        let mut since = self.unnamed_since.lock();
        *since = unnamed.map(|digest| (digest, since.get(&digest).copied().unwrap_or(now))).collect();
        Ok(since
            .iter()
            .filter(|(_, since)| now >= **since + UNNAMED_LIFE)
            .map(|(digest, _)| *digest)
            .collect())
    }

    pub fn remove(&self, digest: Digest) -> Result<()> {
        self.bucket.as_ref().map_or_else(|| Ok(self.folder.remove(digest)?), |bucket| bucket.remove(digest))
    }
}

fn stream(file: Arc<File>, range: std::ops::Range<u64>) -> Body {
    let read = move |offset: u64| {
        let (file, mut piece) = (file.clone(), vec![0; PIECE_LEN.min(range.end - offset) as usize]);
        blocking(move || file.read_exact_at(&mut piece, offset).map(|()| piece))
    };
    let offsets = futures_util::stream::iter((range.start..range.end).step_by(PIECE_LEN as usize));
    Body::from_stream(futures_util::StreamExt::then(offsets, read))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_expires_only_after_a_whole_day_without_a_name() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::new(Artifacts::open(folder.path().into()).unwrap(), None).unwrap();
        let digest = files.add(0, &mut &b"kernel"[..]).unwrap().sha256;
        let start = Instant::now();
        for (hours, is_named, goes) in
            [(0, false, false), (20, true, false), (30, false, false), (54, false, true)]
        {
            let named = is_named.then_some(digest).into_iter().collect();
            let expired = files.expired(&named, start + Duration::from_secs(hours * 3600)).unwrap();
            assert_eq!(expired == [digest], goes, "after {hours} hours");
        }
    }
}
