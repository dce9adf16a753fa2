//! `rackboot backup` and `rackboot restore`.

use std::fmt::Write;
use std::fs;
use std::io::{self, BufReader, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rackboot_admin::disk;

use super::client::Client;
use super::output::count;
use crate::config::Source;
use crate::store::backup::{self, Restored};
use crate::text::{self, STANDARD_STREAM};

pub fn write(client: &Client, file: &Path, out: &mut String) -> Result<()> {
    let is_stream = file == STANDARD_STREAM;
    ensure!(!(is_stream && io::stdout().is_terminal()), "a backup is no text for a terminal; name a file");
    ensure!(is_stream || file.is_file() || !file.exists(), "{} is not an ordinary file", file.display());
    let mut backup = client.download("backup")?;
    if is_stream {
        return io::copy(&mut backup, &mut io::stdout().lock()).map(drop).context("the backup broke off");
    }
    disk::create_whole(file, disk::PRIVATE, |draft| io::copy(&mut backup, draft.as_file_mut()).map(drop))
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(writeln!(out, "Wrote {}. It holds secrets, so only you can read it.", file.display())?)
}

pub fn restore(source: &Source, file: &Path, may_replace: bool, out: &mut String) -> Result<()> {
    let (path, has_config) = (source.path(), source.path().exists());
    let folder_for = |saved: Option<&str>| {
        let config = if has_config { source.read() } else { source.parse(saved.unwrap_or_default()) };
        Ok(source.state_dir.clone().unwrap_or(config?.state_dir))
    };
    let restored = text::open(file)
        .and_then(|backup| backup::restore(BufReader::new(backup), may_replace, folder_for))
        .with_context(|| format!("cannot restore {}", file.display()));
    let Restored { folder, config, intent } = restored?;
    let (nodes, profiles) =
        (count(intent.inventory.len(), "node"), count(intent.live_profiles().len(), "profile"));
    writeln!(out, "Restored {nodes} and {profiles} to {}.", folder.display())?;
    match config {
        Some(config) if !has_config => {
            fs::create_dir_all(disk::folder_of(path))
                .and_then(|()| disk::write_whole(path, disk::PUBLIC, config))
                .with_context(|| format!("the state is restored, but cannot write {}", path.display()))?;
            writeln!(out, "Wrote {}; `rackboot check` shows how it fits this host.", path.display())?;
        }
        Some(config) if config != text::read(path)? => {
            writeln!(out, "Kept {}, which differs from the rackboot.toml in the backup.", path.display())?;
        }
        _ => {}
    }
    Ok(writeln!(out, "Start the daemon once the old one is off. Bring what it had in files_dir yourself.")?)
}
