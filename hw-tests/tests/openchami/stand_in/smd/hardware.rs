//! `/Inventory/Hardware`, for nodes.

use serde_json::{Value, json};

use super::Smd;
use crate::stand_in::{Request, Response, list, string};

impl Smd {
    pub(super) fn answer_hardware(&mut self, request: &Request, body: &Value) -> Response {
        if request.is_read() {
            return Response::json(200, self.hardware.values().cloned().collect());
        }
        let entries = list(&body["Hardware"]);
        for entry in entries {
            self.hardware.insert(string(&entry["ID"]).into(), completed(entry.clone()));
        }
        Response::json(200, json!({"code": 0, "message": format!("Created {} entries", entries.len())}))
    }
}

/// SMD serves these as empty when they were not given.
fn completed(mut entry: Value) -> Value {
    let fill = |object: &mut Value, keys: &[&str]| {
        keys.iter().for_each(|&key| object[key] = string(&object[key]).into())
    };
    fill(&mut entry["NodeLocationInfo"], &["Description", "HostName"]);
    fill(&mut entry["PopulatedFRU"], &["Subtype"]);
    fill(
        &mut entry["PopulatedFRU"]["NodeFRUInfo"],
        &["AssetTag", "BiosVersion", "Model", "PartNumber", "SKU", "SystemType", "UUID"],
    );
    entry
}
