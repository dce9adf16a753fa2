//! BSS, the legacy boot service: its records, and its view of SMD.

mod script;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::smd::{Smd, xname};
use super::{Request, Response, URL, list, string};

const SELECTORS: [&str; 3] = ["hosts", "macs", "nids"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Postgres,
    Etcd,
}

#[derive(Debug, Clone)]
pub struct Bss {
    storage: Storage,
    /// What it puts in `ds=`.
    pub advertised: String,
    /// As they are listed. On etcd each has one entry in `hosts`, and no other selector.
    pub records: Vec<Value>,
}

impl Bss {
    pub fn new(storage: Storage) -> Self {
        Self { storage, advertised: format!("{URL}/cloud-init"), records: Vec::new() }
    }

    pub(super) fn answer(&mut self, request: &Request, path: &[&str], smd: &Smd) -> Response {
        match (request.method.as_str(), path) {
            ("GET", ["service", "status"]) => Response::json(200, json!({"bss-status": "running"})),
            ("GET", ["hosts"]) => Response::json(200, hosts(smd)),
            ("POST", ["hosts"]) => Response::new(204, ""),
            ("GET", ["dumpstate"]) => {
                Response::json(200, json!({"Components": hosts(smd), "Params": self.listing()}))
            }
            ("GET", ["bootscript"]) => self.script(request, smd),
            ("GET", ["bootparameters"]) => match request.parameter("mac") {
                None => Response::json(200, self.listing()),
                Some(mac) => match self.record("macs", &json!(mac)) {
                    Some(record) => Response::json(200, json!([listed(record, "macs", json!([mac]))])),
                    None => Response::problem(404, "Cannot find boot parameters for requested MACs"),
                },
            },
            (method @ ("POST" | "PUT"), ["bootparameters"]) => {
                let given = serde_json::from_str(&request.body).unwrap();
                if let Some(objection) = self.objection(&given).filter(|_| method == "POST") {
                    return Response::problem(400, &format!("Bad Request: {objection}"));
                }
                self.put(&given, smd);
                Response::new(if method == "POST" { 201 } else { 200 }, "")
            }
            _ => Response::no_route(),
        }
    }

    fn objection(&self, given: &Value) -> Option<String> {
        let strings = |key| list(&given[key]).iter().map(string);
        if let Some(host) = strings("hosts").find(|host| xname::type_of(host) != Some("Node")) {
            return Some(format!("invalid xname: {host}"));
        }
        if let Some(mac) = strings("macs").find(|mac| mac.split(':').count() != 6) {
            return Some(format!("invalid MAC address format: {mac}\n"));
        }
        let exists = |key| list(&given[key]).iter().any(|value| self.record(key, value).is_some());
        SELECTORS.into_iter().any(exists).then(|| "postgres.Add: data already exists".into())
    }

    fn put(&mut self, given: &Value, smd: &Smd) {
        for key in SELECTORS {
            let values = list(&given[key]).iter();
            match self.storage {
                Storage::Postgres => {
                    let stored = |value: &Value| match key {
                        "macs" => Some(string(value).to_lowercase().into()),
                        "hosts" => xname::type_of(string(value)).map(|_| value.clone()),
                        _ => Some(value.clone()),
                    };
                    self.replace(given, key, values.filter_map(stored).collect());
                }
                Storage::Etcd => {
                    for value in values {
                        let host = script::find_node(smd, key, value).map_or(value, |node| &node["ID"]);
                        self.replace(given, "hosts", vec![host.clone()]);
                    }
                }
            }
        }
    }

    fn replace(&mut self, given: &Value, key: &str, values: Vec<Value>) {
        for selector in self.records.iter_mut().filter_map(|record| record.get_mut(key)?.as_array_mut()) {
            selector.retain(|value| !values.contains(value));
        }
        self.records.push(listed(given, key, values.into()));
        self.records.retain(|record| SELECTORS.iter().any(|&key| !list(&record[key]).is_empty()));
    }

    fn record(&self, key: &str, value: &Value) -> Option<&Value> {
        self.records.iter().find(|record| list(&record[key]).contains(value))
    }

    fn listing(&self) -> Value {
        let mut rows = self.records.clone();
        if self.storage == Storage::Etcd {
            // Each image is a row of its own too, with no selector.
            for key in ["kernel", "initrd"] {
                let urls: BTreeSet<_> =
                    self.records.iter().filter_map(|record| record[key].as_str()).collect();
                rows.extend(urls.into_iter().map(|url| listed(&Value::Null, key, url.into())));
            }
        }
        if rows.is_empty() { Value::Null } else { rows.into() }
    }
}

/// A row with the files and parameters of `given`, and one more field.
fn listed(given: &Value, key: &str, value: Value) -> Value {
    let phone_home = json!({
        "pub_key_dsa": "", "pub_key_rsa": "", "pub_key_ecdsa": "", "instance_id": "", "hostname": "", "fqdn": "",
    });
    let mut row =
        json!({key: value, "cloud-init": {"meta-data": null, "user-data": null, "phone-home": phone_home}});
    for key in ["kernel", "initrd", "params"].into_iter().filter(|&key| !given[key].is_null()) {
        row[key] = given[key].clone();
    }
    row
}

fn hosts(smd: &Smd) -> Value {
    let host = |(id, node): (&String, &Value)| {
        let endpoint = smd.component_endpoints.get(id);
        let own = smd.interfaces_of(id).map(|interface| string(&interface["MACAddress"]));
        let mut host = node.clone();
        host["MAC"] = endpoint.into_iter().flatten().map(String::as_str).chain(own).collect();
        host["FQDN"] = "".into();
        host["EndpointEnabled"] = endpoint.is_some().into();
        host
    };
    smd.components.iter().filter(|(_, component)| component["Type"] == "Node").map(host).collect()
}
