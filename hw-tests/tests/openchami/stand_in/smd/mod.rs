//! SMD, the inventory. Records are kept as the JSON that it serves, so a test can make them as dirty as it likes.

mod components;
mod endpoints;
mod hardware;
mod interfaces;
mod memberships;
pub mod xname;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Request, Response};

#[derive(Debug, Clone, Default)]
pub struct Smd {
    /// By xname.
    pub components: BTreeMap<String, Value>,
    /// By the twelve digits of the MAC.
    pub interfaces: BTreeMap<String, Value>,
    /// By xname.
    pub hardware: BTreeMap<String, Value>,
    pub groups: BTreeMap<String, Members>,
    pub partitions: BTreeMap<String, Members>,
    pub redfish_endpoints: BTreeMap<String, Value>,
    /// The MACs in each node's component endpoint, which comes of its BMC's Redfish endpoint.
    pub component_endpoints: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Default)]
pub struct Members {
    pub description: String,
    pub ids: BTreeSet<String>,
}

impl Smd {
    pub fn answer(&mut self, request: &Request, path: &[&str]) -> Response {
        let body = match serde_json::from_str(&request.body) {
            Ok(body) => body,
            Err(_) if request.is_read() || request.method == "DELETE" => Value::Null,
            Err(_) => return Response::problem(500, "error decoding JSON unexpected end of JSON input"),
        };
        match path {
            ["service", "ready"] => Response::json(200, json!({"code": 0, "message": "HSM is healthy"})),
            ["State", "Components", rest @ ..] => self.answer_components(request, rest, &body),
            ["Inventory", "EthernetInterfaces", rest @ ..] => self.answer_interfaces(request, rest, &body),
            ["Inventory", "Hardware"] => self.answer_hardware(request, &body),
            ["Inventory", "RedfishEndpoints", rest @ ..] => self.answer_endpoints(request, rest, &body),
            _ => self.answer_memberships(request, path, &body),
        }
    }
}

fn deleted() -> Response {
    Response::json(200, json!({"code": 0, "message": "deleted 1 entry"}))
}

fn created(path: &str) -> Response {
    Response::json(201, json!([{"URI": format!("/hsm/v2/{path}")}]))
}

fn conflict(with: &str) -> Response {
    Response::problem(409, &format!("operation would conflict with an existing {with}."))
}

/// Copies those of the fields that `from` has.
fn copy(keys: &[&str], from: &Value, to: &mut Value) {
    for &key in keys.iter().filter(|&&key| !from[key].is_null()) {
        to[key] = from[key].clone();
    }
}
