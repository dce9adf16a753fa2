//! Files that appear whole or not at all, and members of archives.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.is_empty()).unwrap_or(Path::new("."))
}

/// Makes a file, or the names in a folder, outlast a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Until `fill` has succeeded, what was at `path` stays, and only the owner can read the draft.
pub fn create_whole<E: From<io::Error>>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut NamedTempFile) -> Result<(), E>,
) -> Result<(), E> {
    let mut draft = NamedTempFile::new_in(folder_of(path))?;
    fill(&mut draft)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(io::Error::from)?;
    Ok(sync(folder_of(path))?)
}

pub fn write_whole(path: &Path, mode: u32, content: impl AsRef<[u8]>) -> io::Result<()> {
    create_whole(path, mode, |draft| draft.write_all(content.as_ref()))
}

/// Adds a private file of exactly `size` bytes.
pub fn append(
    archive: &mut tar::Builder<impl Write>,
    name: &str,
    size: u64,
    content: impl Read,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(PRIVATE);
    header.set_mtime(crate::unix_ms() / 1000);
    let mut content = content.take(size);
    archive.append_data(&mut header, name, &mut content)?;
    if content.limit() == 0 { Ok(()) } else { Err(io::Error::other(format!("{name} ended early"))) }
}
