//! One node's facts, packed so that a rule unpacks only the features that it names.
//!
//! A stored sheet is derived, and is made anew when [`Sheet::VERSION`] changes.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::summary;
use crate::api::Hardware;
use crate::hardware::{Attributes, Features, devices};

/// A key and its value, as positions among a feature's words.
pub(super) type Pair = (u32, u32);

/// Each text is there once, so a test of a hundred PCI functions looks at a dozen values.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Feature<'a> {
    #[serde(borrow)]
    pub words: Vec<&'a str>,
    pub flags: Option<Vec<u32>>,
    pub attributes: Option<Vec<Pair>>,
    /// Back to back, and how many each has.
    instances: Option<(Vec<Pair>, Vec<u32>)>,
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
        let instances = instances.map(|all| {
            (
                all.iter().copied().flatten().map(&mut pair).collect(),
                all.iter().map(|one| one.len() as u32).collect(),
            )
        });
        Self { words, flags, attributes, instances }
    }

    pub fn word(&self, position: u32) -> &'a str {
        self.words.get(position as usize).copied().unwrap_or_default()
    }

    pub fn position_of(&self, text: &str) -> Option<u32> {
        self.words.iter().position(|word| *word == text).map(|position| position as u32)
    }

    pub fn instances(&self) -> Option<impl Iterator<Item = &[Pair]>> {
        let (pairs, lengths) = self.instances.as_ref()?;
        let mut rest = &pairs[..];
        Some(lengths.iter().map_while(move |&length| rest.split_off(..length as usize)))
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
    pub const VERSION: u8 = 1;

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
            all.set_instances(
                name,
                feature.instances().map(|all| all.map(|one| feature.unpack(one)).collect()),
            );
        }
        more.for_each(|features| all.extend(features.clone()));
        Self::pack_with(self.base, &all)
    }
}
