use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, Key, Name};
use crate::selector::Selector;

/// Pinning this name keeps a node on its own disk, whatever selectors say.
pub const OWN_DISK: &str = "local-disk";

/// What a node boots. `F` is how files are named: by their source as written, or by content once stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "F: Deserialize<'de>"))]
pub struct Profile<F = BootFile> {
    pub name: Name,
    pub kernel: F,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub initrds: Vec<F>,
    /// Served beside the kernel, such as a root image that the command line points to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<Key, F>,
    #[serde(default)]
    pub cmdline: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<Selector>,
    /// Among the profiles that select a node, the highest wins.
    #[serde(default)]
    pub priority: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BootFile {
    /// The path or URL that it was copied from.
    pub source: String,
    pub sha256: Digest,
    pub size: u64,
}

/// A file's place in its profile. It displays as the end of the file's URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRole<'a> {
    Kernel,
    Initrd(usize),
    Further(&'a str),
}

impl fmt::Display for FileRole<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel => f.write_str("kernel"),
            Self::Initrd(position) => write!(f, "initrd{position}"),
            Self::Further(name) => write!(f, "files/{name}"),
        }
    }
}

impl<F> Profile<F> {
    pub fn boot_files(&self) -> impl Iterator<Item = (FileRole<'_>, &F)> {
        let initrds =
            self.initrds.iter().enumerate().map(|(position, file)| (FileRole::Initrd(position), file));
        let further = self.files.iter().map(|(name, file)| (FileRole::Further(name), file));
        [(FileRole::Kernel, &self.kernel)].into_iter().chain(initrds).chain(further)
    }

    pub fn map_files<G>(self, mut convert: impl FnMut(F) -> G) -> Profile<G> {
        let Ok(profile) = self.try_map_files(|file| Ok::<G, std::convert::Infallible>(convert(file)));
        profile
    }

    pub fn try_map_files<G, E>(self, mut convert: impl FnMut(F) -> Result<G, E>) -> Result<Profile<G>, E> {
        Ok(Profile {
            name: self.name,
            kernel: convert(self.kernel)?,
            initrds: self.initrds.into_iter().map(&mut convert).collect::<Result<_, E>>()?,
            files: self
                .files
                .into_iter()
                .map(|(key, file)| Ok((key, convert(file)?)))
                .collect::<Result<_, E>>()?,
            cmdline: self.cmdline,
            select: self.select,
            priority: self.priority,
        })
    }
}

/// One state of a profile. It never changes, so a boot that has begun sees it to the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub created_unix_ms: u64,
    pub profile: Profile,
}

impl Revision {
    /// Where a file of this revision is served, without a leading slash.
    pub fn path_of(&self, role: FileRole<'_>) -> String {
        format!("profiles/{}/{}/{role}", self.profile.name, self.number)
    }
}

/// All that is kept under one profile name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProfileHistory {
    /// Outlives removal, so that no URL ever names two different files.
    pub last_number: u32,
    /// Oldest first. Empty once the profile is removed.
    pub revisions: Vec<Revision>,
}

impl ProfileHistory {
    pub const REVISIONS_KEPT: usize = 5;

    pub fn live(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    pub fn push(&mut self, profile: Profile, created_unix_ms: u64) {
        self.last_number += 1;
        self.revisions.push(Revision { number: self.last_number, created_unix_ms, profile });
        self.revisions.drain(..self.revisions.len().saturating_sub(Self::REVISIONS_KEPT));
    }
}
