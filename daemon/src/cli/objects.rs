//! `rackboot apply` and `rackboot export`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rackboot_contract::edit::{Edit, Objects};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::client::Client;
use super::edits::{self, EditFlags};
use super::files::{Copier, Described};

/// A profile's file: a path or URL alone, or the table that `export` writes.
struct WrittenFile(Described);

impl<'de> Deserialize<'de> for WrittenFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;
        impl<'de> Visitor<'de> for EitherForm {
            type Value = Described;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path or URL, or a table with source and sha256")
            }

            fn visit_str<E>(self, source: &str) -> Result<Described, E> {
                Ok(Described { source: source.into(), ..Described::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Described, A::Error> {
                Described::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(EitherForm).map(Self)
    }
}

/// A template: its text, or where to read it.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a template's text, or { file: PATH }")]
enum WrittenTemplate {
    Text(String),
    File { file: PathBuf },
}

/// JSON is read as YAML, of which it is a part. The size of the file is the only bound on its items.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    let mut options = serde_saphyr::Options::default();
    if let Some(budget) = &mut options.budget {
        let items = 2 * text.len() + 1_000_000;
        (budget.max_events, budget.max_nodes, budget.max_documents) = (items, items, items);
        (budget.max_aliases, budget.max_merge_keys, budget.enforce_alias_anchor_ratio) =
            (items, items, false);
    }
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        anyhow::Error::msg(error.to_string().trim_start_matches("error: ").replace("<input>:", "line "))
    })
}

pub fn apply(client: &Client, path: &Path, flags: EditFlags, out: &mut String) -> Result<()> {
    let documents: Vec<Objects<WrittenFile, WrittenTemplate>> =
        parse_yaml(&crate::text::read(path)?).with_context(|| format!("{} is not valid", path.display()))?;
    ensure!(!documents.is_empty(), "{} is empty", path.display());
    let copier = Copier { client, base: path.parent().unwrap_or(path), dry_run: flags.dry_run };
    let read = |template| match template {
        WrittenTemplate::Text(text) => Ok(text),
        WrittenTemplate::File { file } => crate::text::read(&copier.base.join(file)),
    };
    let mut objects = Objects { domains: Vec::new(), profiles: Vec::new(), nodes: Vec::new() };
    for document in documents {
        objects.domains.extend(document.domains);
        objects.nodes.extend(document.nodes);
        for profile in document.profiles {
            objects.profiles.push(profile.try_map(|WrittenFile(file)| copier.copy(&file), read)?);
        }
    }
    edits::submit(client, &Edit::Apply(objects), flags, out)
}

pub fn describe(objects: Objects, out: &mut String) -> Result<()> {
    *out = serde_saphyr::to_string(&objects)?;
    Ok(())
}
