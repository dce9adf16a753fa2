//! What each path holds. TFTP and HTTP serve the same tree.

use std::net::Ipv4Addr;

use rackboot_contract::model::Digest;

use super::{LOADER_FOLDER, SCRIPT_PATH, Script};
use crate::event::{Event, Refusal};
use crate::tables::Tables;

/// A requested path, with one slash between parts and none at the ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path(Vec<u8>);

impl Path {
    pub fn normalise(requested: &[u8]) -> Self {
        // Some PXE ROMs read past an unterminated file name into the End option.
        let requested = requested.strip_suffix(&[0xff]).unwrap_or(requested);
        let parts = requested.split(|byte| b"/\\".contains(byte)).filter(|part| !matches!(*part, b"" | b"."));
        Self(parts.collect::<Vec<_>>().join(&b'/'))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn printable(&self) -> Box<str> {
        Event::printable(&self.0)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Content<'a> {
    Script(Script),
    /// A name in `loader_dir`.
    Loader(&'static str),
    Artifact(Digest),
    /// A path below `files_dir`, without `..`. The caller must still keep symbolic links inside.
    File(&'a [u8]),
}

pub fn lookup<'a>(tables: &Tables, client: Ipv4Addr, path: &'a Path) -> Result<Content<'a>, Refusal> {
    if !tables.site.serves(client) {
        return Err(Refusal::UnservedAddress);
    }
    if path.0.split(|&byte| byte == b'/').any(|part| part == b"..") {
        return Err(Refusal::OutsideServedFolders);
    }
    if let Some(name) = path.0.strip_prefix(b"files/").filter(|name| !name.contains(&0)) {
        return Ok(Content::File(name));
    }
    let path = str::from_utf8(&path.0).map_err(|_| Refusal::NotFound)?;
    if path == SCRIPT_PATH {
        return Script::for_address(tables, client).map(Content::Script).ok_or(Refusal::NotANode);
    }
    let found = match path.strip_prefix(LOADER_FOLDER) {
        Some(wanted) => tables
            .site
            .host
            .loaders
            .iter()
            .find(|(_, name)| *name == wanted)
            .map(|(_, name)| Content::Loader(name)),
        None => artifact_at(tables, path).map(Content::Artifact),
    };
    found.ok_or(Refusal::NotFound)
}

fn artifact_at(tables: &Tables, path: &str) -> Option<Digest> {
    let mut parts = path.strip_prefix("profiles/")?.splitn(3, '/');
    let (name, number) = (parts.next()?, parts.next()?.parse::<u32>().ok()?);
    let revision = tables
        .intent
        .revisions()
        .find(|revision| revision.number == number && *revision.profile.name == *name)?;
    let wanted = parts.next()?;
    revision.profile.boot_files().find(|(role, _)| role.to_string() == wanted).map(|(_, file)| file.sha256)
}
