//! `rackboot apply` and `rackboot export`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rackboot_contract::allocation::Allocation;
use rackboot_contract::api::Done;
use rackboot_contract::edit::{Edit, Objects};
use rackboot_contract::features::{
    Definition, DeviceProfile, FeatureRule, Group, HostScripts, SuppliedFeatures, nfd,
};
use rackboot_contract::intent::Domain;
use rackboot_contract::model::{Node, Profile};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::allocations;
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

/// One document of a file: rackboot's objects, or one of Kubernetes', which may be a list.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    nodes: Vec<Node>,
    profiles: Vec<Profile<WrittenFile, WrittenTemplate>>,
    domains: Vec<Domain>,
    groups: Vec<Group>,
    feature_rules: Vec<FeatureRule>,
    node_features: Vec<SuppliedFeatures>,
    device_profiles: Vec<DeviceProfile>,
    host_scripts: Vec<HostScripts>,
    allocations: Vec<Allocation>,
    #[serde(rename = "apiVersion")]
    api_version: String,
    kind: String,
    metadata: nfd::Metadata,
    spec: Option<nfd::Spec>,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
    items: Vec<Document>,
}

#[derive(Default)]
struct Gathered {
    nodes: Vec<Node>,
    profiles: Vec<Profile<WrittenFile, WrittenTemplate>>,
    domains: Vec<Domain>,
    definitions: Vec<Definition>,
    allocations: Vec<Allocation>,
}

impl Gathered {
    fn add(&mut self, document: Document) -> Result<()> {
        self.nodes.extend(document.nodes);
        self.profiles.extend(document.profiles);
        self.domains.extend(document.domains);
        self.allocations.extend(document.allocations);
        self.definitions.extend(document.groups.into_iter().map(Definition::Group));
        self.definitions.extend(document.feature_rules.into_iter().map(Definition::FeatureRule));
        self.definitions.extend(document.node_features.into_iter().map(Definition::NodeFeature));
        self.definitions.extend(document.device_profiles.into_iter().map(Definition::DeviceProfile));
        self.definitions.extend(document.host_scripts.into_iter().map(Definition::HostScripts));
        if document.spec.is_some() || !(document.kind.is_empty() || document.kind.ends_with("List")) {
            let (version, spec) = (&document.api_version, document.spec.unwrap_or_default());
            self.definitions.push(
                nfd::definition(version, &document.kind, document.metadata, spec)
                    .map_err(anyhow::Error::msg)?,
            );
        }
        document.items.into_iter().try_for_each(|item| self.add(item))
    }

    /// Returns a note for each rule that loses anything.
    fn skip_unsupported(&mut self) -> Vec<String> {
        let notes = self.definitions.iter_mut().flat_map(|definition| {
            let (kind, name) = definition.key();
            definition.rules_mut().iter_mut().enumerate().filter_map(move |(position, rule)| {
                let fields = Some(rule.take_unsupported().join(", ")).filter(|fields| !fields.is_empty())?;
                Some(format!("{kind} {name}, {}: left out {fields}", rule.title(position)))
            })
        });
        notes.collect()
    }
}

pub fn apply(
    client: &Client,
    path: &Path,
    skip_unsupported: bool,
    flags: EditFlags,
    out: &mut String,
) -> Result<()> {
    let invalid = || format!("{} is not valid", path.display());
    let documents: Vec<Document> = parse_yaml(&crate::text::read(path)?).with_context(invalid)?;
    ensure!(!documents.is_empty(), "{} is empty", path.display());
    let mut all = Gathered::default();
    documents.into_iter().try_for_each(|document| all.add(document)).with_context(invalid)?;
    let notes = if skip_unsupported { all.skip_unsupported() } else { Vec::new() };
    let copier = Copier { client, base: path.parent().unwrap_or(path), dry_run: flags.dry_run };
    let read = |template| match template {
        WrittenTemplate::Text(text) => Ok(text),
        WrittenTemplate::File { file } => crate::text::read(&copier.base.join(file)),
    };
    let profiles =
        all.profiles.into_iter().map(|profile| profile.try_map(|WrittenFile(file)| copier.copy(&file), read));
    let objects = Objects {
        nodes: all.nodes,
        domains: all.domains,
        profiles: profiles.collect::<Result<_>>()?,
        ..Objects::defining(all.definitions)
    };
    let has_only_allocations = !all.allocations.is_empty() && objects == Objects::defining([]);
    let mut report = edits::attempt(client, &Edit::Apply(objects), flags.dry_run)?;
    report.notes.extend(notes);
    // They come after the edit, which may make what they need.
    let is_checked = !flags.dry_run || has_only_allocations;
    let foretold = |one: &Allocation| {
        format!(
            "allocation {} would be made{}",
            one.name,
            if is_checked { "" } else { "; it is not checked" }
        )
    };
    report.notes.extend(all.allocations.iter().filter(|_| flags.dry_run).map(foretold));
    if is_checked && !all.allocations.is_empty() {
        client.send::<Done>("allocations/check", &all.allocations).context(match has_only_allocations {
            true => "no allocation was made",
            false => "the other objects were stored, but no allocation was made",
        })?;
    }
    if !has_only_allocations || flags.dry_run || flags.format.is_json() {
        edits::show(report, flags, out)?;
    }
    for allocation in all.allocations.iter().filter(|_| !flags.dry_run) {
        let view = client.send("allocations", allocation)?;
        if !flags.format.is_json() {
            allocations::describe_briefly(&view, out)?;
        }
    }
    Ok(())
}

pub fn describe(objects: Objects, out: &mut String) -> Result<()> {
    *out = serde_saphyr::to_string(&objects)?;
    Ok(())
}
