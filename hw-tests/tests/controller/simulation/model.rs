//! What the simulation expects, kept apart from what the programs say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::fixture::{items, text};

/// The first selects all nodes. Only the plane pins the second, and only controllers the third.
pub const PROFILES: [&str; 3] = ["linux", "other", "rescue"];

/// A node, by the names that overrides give its fields.
pub type Fields = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Profile {
    pub kernel: Vec<u8>,
    pub cmdline: String,
}

/// The plane's intent. A node keeps its number for life; it is in its addresses and in each of its names.
#[derive(Clone, Default)]
pub struct Model {
    pub nodes: BTreeMap<u8, Fields>,
    pub profiles: BTreeMap<&'static str, Profile>,
}

/// What was done on one controller, and not dropped since.
#[derive(Default)]
pub struct LocalEdits {
    pub fields: BTreeMap<(u8, String), String>,
    /// Values that the plane has been given too. The override is gone if the controller ever saw that.
    pub matched: BTreeSet<String>,
    pub added: BTreeSet<u8>,
    pub removed: BTreeSet<u8>,
    pub cmdlines: BTreeMap<&'static str, String>,
}

impl LocalEdits {
    pub fn forget(&mut self, number: u8) {
        self.fields.retain(|(other, _), _| *other != number);
        self.removed.remove(&number);
    }
}

pub fn number_of(object: &Value) -> u8 {
    text(&object["name"])[1..].split('-').next().unwrap().parse().unwrap()
}

/// Of a node as `export` writes it.
pub fn fields_of(node: &Value) -> Fields {
    let mut fields = Fields::new();
    let interface = &node["interfaces"][0];
    for (field, value) in [("name", node), ("profile", node), ("mac", interface), ("ip", interface)] {
        fields.extend(value[field].as_str().map(|value| (field.into(), value.into())));
    }
    for group in ["labels", "vars"] {
        let pairs = node[group].as_object().into_iter().flatten();
        fields.extend(pairs.map(|(key, value)| (format!("{group}.{key}"), text(value).into())));
    }
    fields
}

pub fn nodes_of(export: &Value) -> BTreeMap<u8, Fields> {
    items(&export["nodes"]).iter().map(|node| (number_of(node), fields_of(node))).collect()
}

/// The option of `node set` that gives a field this value.
pub fn option_for(field: &str, value: &str) -> String {
    match field.split_once('.') {
        Some(("labels", key)) => format!("--label {key}={value}"),
        Some((_, key)) => format!("--var {key}={value}"),
        None => format!("--{field} {value}"),
    }
}
