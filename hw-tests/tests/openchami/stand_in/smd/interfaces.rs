//! `/Inventory/EthernetInterfaces`.

use serde_json::{Value, json};

use super::{Smd, conflict, copy, deleted, xname};
use crate::stand_in::{Request, Response, list, string};

pub(super) const SAME_MAC: &str = "component ethernet interface that has the same MAC address";

impl Smd {
    pub(super) fn answer_interfaces(&mut self, request: &Request, path: &[&str], body: &Value) -> Response {
        match (request.method.as_str(), path) {
            ("GET", []) => {
                let passes = |interface: &&Value| {
                    let has = |ip: &str| {
                        list(&interface["IPAddresses"]).iter().any(|other| other["IPAddress"] == ip)
                    };
                    let passes_field = |key| request.lets_through(key, |value| interface[key] == value);
                    ["MACAddress", "ComponentID", "Type"].into_iter().all(passes_field)
                        && request.lets_through("IPAddress", has)
                };
                Response::json(200, self.interfaces.values().filter(passes).cloned().collect())
            }
            ("POST", []) => match interface_id(string(&body["MACAddress"])) {
                id if id.len() != 12 => Response::problem(400, "MAC string has invalid length"),
                id if self.interfaces.contains_key(&id) => conflict(SAME_MAC),
                id => {
                    self.put_interface(body);
                    Response::json(201, json!({"URI": format!("/hsm/v2/Inventory/EthernetInterfaces/{id}")}))
                }
            },
            (method, [id]) => match (method, self.interfaces.get_mut(*id)) {
                (_, None) => Response::problem(404, &format!("No such component ethernet interface: {id}")),
                ("DELETE", _) => {
                    self.interfaces.remove(*id);
                    deleted()
                }
                (_, Some(interface)) => {
                    copy(&["Description", "ComponentID", "IPAddresses"], body, interface);
                    Response::json(200, interface.clone())
                }
            },
            _ => Response::no_route(),
        }
    }

    /// Adds or replaces one, from the body of a POST.
    pub fn put_interface(&mut self, given: &Value) {
        let id = interface_id(string(&given["MACAddress"]));
        let mac = (0..6).map(|octet| &id[2 * octet..][..2]).collect::<Vec<_>>().join(":");
        let mut interface = json!({
            "ID": id, "Description": "", "MACAddress": mac, "LastUpdate": "2026-01-02T12:00:00.53Z", "ComponentID": "",
            "Type": xname::type_of(string(&given["ComponentID"])).unwrap_or_default(), "IPAddresses": [],
        });
        copy(&["Description", "ComponentID", "IPAddresses"], given, &mut interface);
        self.interfaces.insert(id, interface);
    }

    pub fn interface_with(&self, mac: &str) -> Option<&Value> {
        self.interfaces.get(&interface_id(mac))
    }

    pub fn interfaces_of<'a>(&'a self, xname: &'a str) -> impl Iterator<Item = &'a Value> {
        self.interfaces.values().filter(move |interface| interface["ComponentID"] == xname)
    }

    pub fn owner_of_address(&self, ip: &str) -> Option<&str> {
        let has_it =
            |interface: &&Value| list(&interface["IPAddresses"]).iter().any(|other| other["IPAddress"] == ip);
        self.interfaces.values().find(has_it).map(|interface| string(&interface["ComponentID"]))
    }
}

fn interface_id(mac: &str) -> String {
    mac.to_lowercase().replace([':', '-', '.'], "")
}
