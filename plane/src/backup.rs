//! A backup is a tar file: the tables as lines of JSON, the boot files by their sums, and last a manifest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rackboot_admin::artifacts::{self, Fault};
use rackboot_admin::disk::{self, append};
use rackboot_admin::http::BodyReader;
use rackboot_contract::model::{BootFile, Digest};
use serde::{Deserialize, Serialize};

use crate::files::Files;
use crate::fleet::{Access, AdminKey, Controller, Fleet, Invitation, Order};
use crate::plane::{Change, State};
use crate::sql::{self, Transaction, Value};
use crate::storage::Storage;
use crate::store::{commits, schema};

const TABLES: &str = "tables.jsonl";
const FILES: &str = "artifacts/";
const MANIFEST: &str = "rackboot-plane-backup.json";

/// A backup without it was cut short.
#[derive(Serialize, Deserialize)]
struct Manifest {
    schema_version: u64,
    tables_sha256: Digest,
}

pub fn write(storage: &Storage, path: &Path) -> Result<()> {
    let (pool, files) = storage.open_beside()?;
    let cannot_write = || format!("cannot write {}", path.display());
    let mut tables = BufWriter::new(tempfile::tempfile_in(disk::folder_of(path)).with_context(cannot_write)?);
    let mut reading = pool.begin(sql::Access::Read)?;
    let (schema_version, _) = schema::versions(&mut reading).context("the database holds no plane")?;
    ensure!(
        schema_version == schema::VERSION,
        "another release made this database; back it up with that one"
    );
    let fleet = Fleet::default().caught_up(&mut reading)?.unwrap_or_default();
    for (table, columns) in schema::TABLES {
        reading.each(&format!("SELECT {columns} FROM {table}"), &[], |row| {
            serde_json::to_writer(&mut tables, &(table, row))?;
            Ok(writeln!(tables)?)
        })?;
    }
    drop(reading);

    let tables = tables.into_inner()?;
    disk::create_whole(path, disk::PRIVATE, |draft| pack(draft.as_file(), tables, &fleet, &files))
        .with_context(cannot_write)
}

fn pack(backup: &File, mut tables: File, fleet: &Fleet, files: &Files) -> Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(backup));
    tables.rewind()?;
    let summary = artifacts::hash(&tables, |_| Ok(()))?;
    tables.rewind()?;
    append(&mut archive, TABLES, summary.size, &tables)?;
    let kept: BTreeMap<_, _> =
        fleet.intent.boot_files().filter(|file| !file.link).map(|file| (file.sha256, file)).collect();
    let is_elsewhere = kept.keys().all(|&digest| files.size_of(digest) == Err(Fault::Missing));
    for (digest, &BootFile { ref source, size, .. }) in kept {
        let body = match files.read(digest, 0) {
            Ok(body) => body,
            // One file that is lost must not stop every later backup.
            Err(fault @ (Fault::Damaged | Fault::Missing)) if !is_elsewhere => {
                eprintln!(
                    "warning: the boot file {source:?} {fault}, and is left out; give it again with `profile set`"
                );
                continue;
            }
            Err(fault) => bail!(
                "the boot file {source:?} {fault}; if the plane uses S3, give --bucket, or else give it again with `profile set`"
            ),
        };
        append(&mut archive, &format!("{FILES}{digest}"), size, BodyReader::new(body))?;
    }
    let manifest =
        serde_json::to_vec(&Manifest { schema_version: schema::VERSION, tables_sha256: summary.sha256 })?;
    append(&mut archive, MANIFEST, manifest.len() as u64, &*manifest)?;
    Ok(archive.into_inner()?.flush()?)
}

/// Stores the boot files, which harms nothing, and returns the tables once all has proved whole.
fn unpack(backup: File, storage: &Storage, files: &Files) -> Result<File> {
    let (mut tables, mut tables_sha256) = (tempfile::tempfile_in(&storage.data)?, None);
    for entry in tar::Archive::new(BufReader::new(backup)).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.to_string_lossy().into_owned();
        if name == TABLES {
            tables_sha256 = Some(artifacts::hash(entry, |piece| tables.write_all(piece))?.sha256);
        } else if let Some(digest) = name.strip_prefix(FILES) {
            ensure!(
                files.add(entry.size(), &mut entry)?.sha256.to_string() == digest,
                "{name} is damaged or cut short"
            );
        } else if name == MANIFEST {
            let manifest: Manifest = serde_json::from_reader(entry)?;
            ensure!(manifest.schema_version <= schema::VERSION, "a newer rackboot-plane made it");
            ensure!(Some(manifest.tables_sha256) == tables_sha256, "{TABLES} is damaged");
            tables.rewind()?;
            return Ok(tables);
        }
    }
    bail!("it is cut short, or is not a backup of a plane")
}

fn replace_tables(transaction: &mut Transaction<'_>, tables: File) -> Result<()> {
    let rows = BufReader::new(tables)
        .lines()
        .map(|line| anyhow::Ok(serde_json::from_str::<(String, Vec<Value>)>(&line?)?));
    let mut rows = rows.peekable();
    for (table, columns) in schema::TABLES {
        transaction.script(&format!("DELETE FROM {table}"))?;
        let own_rows =
            std::iter::from_fn(|| rows.next_if(|row| matches!(row, Ok((name, _)) if name == table))?.ok());
        transaction.write_rows(
            &format!("INSERT INTO {table} ({columns}) VALUES {{rows}}"),
            own_rows.map(|(_, row)| row),
        )?;
    }
    ensure!(rows.next().transpose()?.is_none(), "it has a table that this release does not know");
    Ok(())
}

/// What was revoked or used after the backup has come back with it.
fn void_what_may_be_stale(change: &mut Change<'_>) {
    change.draft.remove_where(|_: &Invitation| true);
    change.draft.remove_where(|_: &AdminKey| true);
    change.draft.remove_where(|_: &Order| true);
    for (name, controller) in change.fleet.registry.controllers.iter().filter(|(_, one)| one.is_active()) {
        change
            .draft
            .put(name, Controller { access: Access::Unconfirmed, approval: None, ..controller.clone() });
    }
}

pub fn restore(storage: &Storage, path: &Path, replace: bool) -> Result<()> {
    let backup = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (pool, files, _lock) = storage.open()?;
    schema::migrate(&pool, schema::MIGRATIONS)?;
    let state = State::new(pool);
    // The first commit is only a new plane's key.
    let is_empty = state.query(sql::Access::Glance, commits::head)?.is_none_or(|head| head.number == 1);
    ensure!(is_empty || replace, "this plane has data; give --replace to discard it");
    let tables =
        unpack(backup, storage, &files).with_context(|| format!("cannot restore {}", path.display()))?;
    let mut change = state.change_after(|transaction| replace_tables(transaction, tables))?;
    void_what_may_be_stale(&mut change);
    change.commit(&rackboot_admin::Actor::of_user(nix::unistd::getuid()).0, "restored a backup")?;
    println!(
        "Restored. Join and admin tokens are void, and controllers are shut out until they are confirmed:"
    );
    println!("start the plane, check `rackboot domain list`, then use `rackboot controller confirm --all`.");
    Ok(())
}
