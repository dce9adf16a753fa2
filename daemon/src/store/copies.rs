//! The cloud-init documents that were copied from OpenCHAMI, in a file of their own. Equal ones are kept once.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result};
use hashbrown::{HashMap, HashSet};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rackboot_admin::Error;
use rackboot_admin::secret::digest_of;
use rackboot_contract::model::Digest;
use rackboot_netboot::boot::COPIES_FOLDER;
use rackboot_netboot::site::Site;
use redb::{ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use super::Database;

/// By xname. A value is the JSON of a [`Copies`] whose documents are sums.
const NODES: TableDefinition<&str, &[u8]> = TableDefinition::new("nodes");
const TEXTS: TableDefinition<[u8; 32], &[u8]> = TableDefinition::new("texts");

/// One node's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Copies<T = String> {
    /// Of the node's record when they were fetched.
    pub fingerprint: u64,
    /// As the server gave it, which may not be how the documents have it.
    pub instance_id: Option<String>,
    /// The addresses by which they name their server.
    pub bases: Vec<String>,
    pub documents: BTreeMap<String, T>,
}

impl Copies {
    /// As the node at `client` gets it: pointing to us, and not to the server that it came from.
    pub fn served(&self, name: &str, site: &Site, client: IpAddr) -> Option<String> {
        let own = format!(
            "{}/{}",
            site.addressing.origin(site.network_of(client)?.server),
            COPIES_FOLDER.trim_end_matches('/')
        );
        let replace = |text: String, base: &String| {
            let mut parts = text.split(base);
            let start = parts.next().unwrap_or_default().to_owned();
            // Where a longer port or word goes on, it is another address.
            parts.fold(start, |text, rest| {
                let is_other = rest.starts_with(|next: char| next.is_alphanumeric() || ":-._".contains(next));
                text + if is_other { base } else { &own } + rest
            })
        };
        Some(self.bases.iter().fold(self.documents.get(name)?.clone(), replace))
    }
}

pub struct CopyFile {
    database: Mutex<Database>,
    /// By a hash of the xname. None until it is first needed.
    fingerprints: Mutex<Option<HashMap<u64, u64>>>,
}

pub fn short_hash(bytes: impl AsRef<[u8]>) -> u64 {
    u64::from_be_bytes(*digest_of(bytes).0.first_chunk().expect("a sum has 32 bytes"))
}

impl CopyFile {
    pub(super) fn new(database: Database) -> Self {
        Self { database: Mutex::new(database.keeping_readers()), fingerprints: Mutex::default() }
    }

    /// A file that cannot be read has none.
    fn fingerprints(&self) -> MappedMutexGuard<'_, HashMap<u64, u64>> {
        let load = || {
            let mut all = HashMap::new();
            let _ = self.database.lock().read(|transaction| {
                Database::scan(transaction, NODES, .., |xname, json| {
                    all.insert(
                        short_hash(xname),
                        serde_json::from_slice::<Copies<Digest>>(json)?.fingerprint,
                    );
                    Ok(())
                })
            });
            all
        };
        MutexGuard::map(self.fingerprints.lock(), |known| known.get_or_insert_with(load))
    }

    /// None if the node has no documents here.
    pub fn fingerprint(&self, xname: &str) -> Option<u64> {
        self.fingerprints().get(&short_hash(xname)).copied()
    }

    pub fn read(&self, xname: &str) -> Result<Option<Copies>, Error> {
        let read = self.database.lock().read(|transaction| {
            let mut found = None;
            Database::scan(transaction, NODES, xname..=xname, |_, json| {
                let Copies { fingerprint, instance_id, bases, documents } =
                    serde_json::from_slice::<Copies<Digest>>(json)?;
                let texts = transaction.open_table(TEXTS)?;
                let text = |sum: Digest| {
                    Ok(str::from_utf8(texts.get(sum.0)?.context("a document is missing")?.value())?
                        .to_owned())
                };
                let documents = documents.into_iter().map(|(name, sum)| text(sum).map(|text| (name, text)));
                found = Some(Copies {
                    fingerprint,
                    instance_id,
                    bases,
                    documents: documents.collect::<Result<_>>()?,
                });
                Ok(())
            })?;
            Ok(found)
        });
        read.map_err(|error| Error::Storage(format!("{error:#}")))
    }

    pub fn write(&self, changed: &[(String, Copies)]) -> Result<()> {
        self.database.lock().write(|transaction| {
            let (mut nodes, mut texts) = (transaction.open_table(NODES)?, transaction.open_table(TEXTS)?);
            for (xname, Copies { fingerprint, instance_id, bases, documents }) in changed {
                let mut sums = BTreeMap::new();
                for (name, text) in documents {
                    let sum = *sums.entry(name.clone()).or_insert(digest_of(text));
                    if texts.get(sum.0)?.is_none() {
                        texts.insert(sum.0, text.as_bytes())?;
                    }
                }
                let record = Copies {
                    fingerprint: *fingerprint,
                    instance_id: instance_id.clone(),
                    bases: bases.clone(),
                    documents: sums,
                };
                nodes.insert(&**xname, &*serde_json::to_vec(&record)?)?;
            }
            Ok(())
        })?;
        self.fingerprints()
            .extend(changed.iter().map(|(xname, copies)| (short_hash(xname), copies.fingerprint)));
        Ok(())
    }

    /// Removes the nodes that are not `kept`, and the texts that no node has. It writes only if there may be any.
    pub fn sweep<'a>(&self, kept: impl Iterator<Item = &'a str>, has_replaced: bool) -> Result<()> {
        let kept: HashSet<u64> = kept.map(short_hash).collect();
        if !has_replaced && self.fingerprints().keys().all(|node| kept.contains(node)) {
            return Ok(());
        }
        self.database.lock().write(|transaction| {
            let (mut nodes, mut used) = (transaction.open_table(NODES)?, HashSet::new());
            nodes.retain(|xname, _| kept.contains(&short_hash(xname)))?;
            for row in nodes.iter()? {
                used.extend(
                    serde_json::from_slice::<Copies<Digest>>(row?.1.value())?.documents.into_values(),
                );
            }
            Ok(transaction.open_table(TEXTS)?.retain(|sum, _| used.contains(&Digest(sum)))?)
        })?;
        self.fingerprints().retain(|node, _| kept.contains(node));
        Ok(())
    }

    /// Nothing is written to the file meanwhile.
    pub fn while_still<T>(&self, work: impl FnOnce() -> T) -> T {
        let _held = self.database.lock();
        work()
    }

    pub fn close(&self) {
        self.database.lock().close();
    }
}
