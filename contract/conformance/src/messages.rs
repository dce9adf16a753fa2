//! The messages of the contract, as loose JSON. Whether they fit the schema is P26's matter alone.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::random;

const LARGEST_REPORT: usize = 4 << 20;

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A generation's number and id.
pub fn parts(generation: &str) -> Result<(u64, &str)> {
    let parts = generation.split_once('-').and_then(|(number, id)| Some((number.parse().ok()?, id)));
    parts.with_context(|| format!("a generation: expected NUMBER-ID, got {generation:?}"))
}

/// A generation of the same number that the plane never made.
pub fn twin_of(generation: &str) -> Result<String> {
    Ok(format!("{}-{}", parts(generation)?.0, random::id()))
}

pub struct Intent(pub Value);

impl Intent {
    pub fn generation(&self) -> &str {
        text(&self.0["generation"])
    }

    /// Sorted.
    pub fn node_names(&self) -> Vec<&str> {
        let mut names =
            Vec::from_iter(items(&self.0["nodes"]).iter().map(|node| text(&node["node"]["name"])));
        names.sort_unstable();
        names
    }

    pub fn node(&self, name: &str) -> Result<&Value> {
        let record = items(&self.0["nodes"]).iter().find(|record| record["node"]["name"] == name);
        record.with_context(|| format!("the intent's nodes: expected {name}, got {:?}", self.node_names()))
    }

    pub fn profile(&self, name: &str) -> Result<&Value> {
        let records = items(&self.0["profiles"]);
        let names = Vec::from_iter(records.iter().map(|record| text(&record["name"])));
        let record = records.iter().find(|record| record["name"] == name);
        record.with_context(|| format!("the intent's profiles: expected {name}, got {names:?}"))
    }

    /// The generation and its records, whose order means nothing.
    pub fn content(&self) -> Value {
        let sorted = |list: &str, key: &str| {
            let mut records = items(&self.0[list]).to_vec();
            records.sort_by(|one, other| text(&one[key]).cmp(text(&other[key])));
            records
        };
        json!([self.generation(), sorted("nodes", "id"), sorted("profiles", "name")])
    }
}

pub struct Incarnation(pub String);

impl Incarnation {
    pub fn random() -> Self {
        Self(random::id())
    }

    pub fn report(&self, since: u64, through: u64, observations: &[Value]) -> Value {
        json!({"incarnation": self.0, "since": since, "through": through, "observations": observations})
    }

    pub fn receipt(&self, cursor: u64) -> Value {
        json!({"incarnation": self.0, "cursor": cursor})
    }
}

/// Fills a report up to the largest size, ahead of its observations.
pub fn padded(mut report: Value) -> Value {
    let filler = (0..64).map(|n| json!({"key": format!("padding/{n}"), "value": "x".repeat(65_000)}));
    let observations = report["observations"].as_array_mut().expect("a report has observations");
    observations.splice(..0, filler);
    let missing = LARGEST_REPORT - report.to_string().len();
    report["observations"][0]["value"] = "x".repeat(65_000 + missing).into();
    report
}

/// Sets a field of a message.
pub fn with(mut message: Value, field: &str, value: impl Into<Value>) -> Value {
    message[field] = value.into();
    message
}

pub fn accepted(generation: &str) -> Value {
    json!({"key": "status", "value": {"accepted": generation}})
}

pub fn holding(accepted: &str, held: &str) -> Value {
    let hold = json!({"generation": held, "reason": "MassRemoval", "message": "a conformance check"});
    json!({"key": "status", "value": {"accepted": accepted, "held": hold}})
}

/// An override of the node in this record of the intent.
pub fn override_of(record: &Value, state: &str) -> Value {
    let name = text(&record["node"]["name"]);
    let value = json!({"kind": "node", "name": name, "id": record["id"], "state": state});
    let suffix = if state == "removed" { "/removed" } else { "" };
    json!({"key": format!("override/node/{name}{suffix}"), "value": value})
}

/// An override that sets one field, such as `vars.a`, which the intent lacks.
pub fn changed(record: &Value, field: &str) -> Value {
    let mut observation = override_of(record, "changed");
    observation["value"]["fields"] = json!([{"field": field, "local": "x", "upstream": null}]);
    observation
}

pub fn orphan(record: &Value) -> Value {
    let mut observation = changed(record, "vars.kept");
    observation["value"]["state"] = "orphan".into();
    observation["value"]["object"] = with(record["node"].clone(), "vars", json!({"kept": "x"}));
    observation
}

pub fn deleted(observation: Value) -> Value {
    with(observation, "value", Value::Null)
}

pub fn done(action: &str) -> Value {
    json!({"key": format!("action/{action}"), "value": {"state": "done"}})
}
