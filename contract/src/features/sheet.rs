//! One node's facts, packed so that a rule unpacks only the features that it names.
//!
//! A stored sheet is derived, and is made anew when [`Sheet::VERSION`] changes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::summary;
use crate::api::Hardware;
use crate::hardware::{Attributes, Features, devices};

/// A key and its value, as positions among a feature's words.
type Pair = (u32, u32);

/// One key of a list. It stays packed until a rule tests that key.
#[derive(Serialize, Deserialize)]
struct Column<'a> {
    key: u32,
    /// The positions of the instances that have it, each with its value.
    #[serde(borrow)]
    cells: Cow<'a, [u8]>,
}

/// Each text is there once, so a test of a hundred PCI functions looks at a dozen values.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Feature<'a> {
    #[serde(borrow)]
    pub words: Vec<&'a str>,
    pub flags: Option<Vec<u32>>,
    pub attributes: Option<Vec<Pair>>,
    /// None unless it is a list.
    pub instance_count: Option<usize>,
    #[serde(borrow)]
    columns: Vec<Column<'a>>,
}

impl<'a> Feature<'a> {
    pub fn new(
        flags: Option<Vec<&'a str>>,
        attributes: Option<&'a Attributes>,
        instances: Option<Vec<&'a Attributes>>,
    ) -> Self {
        let (mut words, mut positions) = (Vec::new(), HashMap::new());
        let mut word = |text: &'a str| {
            *positions.entry(text).or_insert_with(|| {
                words.push(text);
                words.len() as u32 - 1
            })
        };
        let flags = flags.map(|names| names.into_iter().map(&mut word).collect());
        let mut pair = |(key, value): (&'a String, &'a String)| (word(key), word(value));
        let attributes = attributes.map(|all| all.iter().map(&mut pair).collect());
        let mut cells = BTreeMap::<u32, Vec<(usize, u32)>>::new();
        for (position, instance) in instances.iter().flatten().enumerate() {
            instance
                .iter()
                .map(&mut pair)
                .for_each(|(key, value)| cells.entry(key).or_default().push((position, value)));
        }
        let column = |(key, cells)| Column {
            key,
            cells: postcard::to_vec(&cells).expect("it encodes into memory").into(),
        };
        let columns = cells.into_iter().map(column).collect();
        Self { words, flags, attributes, instance_count: instances.map(|all| all.len()), columns }
    }

    pub fn word(&self, position: u32) -> &'a str {
        self.words.get(position as usize).copied().unwrap_or_default()
    }

    /// Each instance's value for `key`.
    pub fn column(&self, key: &str) -> Vec<Option<u32>> {
        let mut values = vec![None; self.instance_count.unwrap_or(0)];
        let column = self.columns.iter().find(|column| self.word(column.key) == key);
        let cells = column.and_then(|column| postcard::from_bytes::<Vec<(usize, u32)>>(&column.cells).ok());
        for (position, value) in cells.into_iter().flatten() {
            values.get_mut(position).into_iter().for_each(|cell| *cell = Some(value));
        }
        values
    }

    /// Those of its flags, of its attributes, and of its instances' attributes.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        let keys = self
            .attributes
            .iter()
            .flatten()
            .map(|(key, _)| key)
            .chain(self.columns.iter().map(|column| &column.key));
        keys.chain(self.flags.iter().flatten()).map(|&name| self.word(name))
    }

    fn instances(&self) -> Option<Vec<Attributes>> {
        let mut all = vec![Attributes::new(); self.instance_count?];
        for key in self.columns.iter().map(|column| self.word(column.key)) {
            for (instance, value) in all.iter_mut().zip(self.column(key)) {
                instance.extend(value.map(|value| (key.into(), self.word(value).into())));
            }
        }
        Some(all)
    }

    pub fn attribute(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.attributes.iter().flatten().find(|(own, _)| self.word(*own) == key)?;
        Some(self.word(*value))
    }

    fn unpack(&self, pairs: &[Pair]) -> Attributes {
        pairs.iter().map(|&(key, value)| (self.word(key).into(), self.word(value).into())).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sheet<'a> {
    /// The traits that need no rule, as JSON.
    pub(super) base: &'a str,
    /// By name in lower case.
    #[serde(borrow)]
    features: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Sheet<'a> {
    pub const VERSION: u8 = 2;

    /// Devices that are not healthy are left out, so that no rule counts them.
    pub fn pack(hardware: &Hardware) -> Vec<u8> {
        let mut features = hardware.features.clone();
        devices::keep_usable(&hardware.devices, &mut features);
        let base =
            serde_json::to_string(&summary::traits_of(hardware)).expect("our types have only text keys");
        Self::pack_with(&base, &features)
    }

    fn pack_with(base: &str, features: &Features) -> Vec<u8> {
        let names = features.flags.keys().chain(features.attributes.keys()).chain(features.instances.keys());
        let packed = names.map(|name| {
            let flags = features.flags.get(name).map(|one| one.elements.keys().map(String::as_str).collect());
            let attributes = features.attributes.get(name).map(|one| &one.elements);
            let feature = Feature::new(flags, attributes, features.list(name));
            (name.to_lowercase(), postcard::to_vec(&feature).expect("it encodes into memory"))
        });
        let packed: BTreeMap<String, Vec<u8>> = packed.collect();
        let features = packed.iter().map(|(name, bytes)| (&**name, &**bytes)).collect();
        postcard::to_vec(&Sheet { base, features }).expect("it encodes into memory")
    }

    /// One that cannot be read has no facts.
    pub fn read(bytes: &'a [u8]) -> Self {
        postcard::from_bytes(bytes).unwrap_or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.features.is_empty()
    }

    pub(super) fn feature(&self, name: &str) -> Option<Feature<'a>> {
        postcard::from_bytes(self.features.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?.1).ok()
    }

    /// With `more` laid over it, as NFD joins the objects of one node.
    pub(super) fn extended<'f>(&self, more: impl Iterator<Item = &'f Features>) -> Vec<u8> {
        let mut all = Features::default();
        for (name, feature) in self.features.iter().filter_map(|(name, _)| Some((*name, self.feature(name)?)))
        {
            all.set_flags(
                name,
                feature.flags.iter().flatten().map(|&flag| feature.word(flag).into()).collect(),
            );
            if let Some(pairs) = &feature.attributes {
                all.attributes.entry(name.into()).or_default().elements = feature.unpack(pairs);
            }
            all.set_instances(name, feature.instances());
        }
        more.for_each(|features| all.extend(features.clone()));
        Self::pack_with(self.base, &all)
    }
}
