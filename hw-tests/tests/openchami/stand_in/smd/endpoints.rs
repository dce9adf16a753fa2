//! `/Inventory/RedfishEndpoints`. A write here also writes components and interfaces, and can undo a site's work.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::interfaces::SAME_MAC;
use super::{Smd, conflict, copy, created, deleted, xname};
use crate::stand_in::{Request, Response, list, string};

impl Smd {
    pub(super) fn answer_endpoints(&mut self, request: &Request, path: &[&str], body: &Value) -> Response {
        let id = path.first().copied().unwrap_or(string(&body["ID"]));
        match (request.method.as_str(), self.redfish_endpoints.get(id).cloned()) {
            ("GET", _) if path.is_empty() => {
                let all: Value = self.redfish_endpoints.values().cloned().collect();
                Response::json(200, json!({"RedfishEndpoints": all}))
            }
            ("GET", Some(endpoint)) => Response::json(200, endpoint),
            ("POST", Some(_)) => conflict("resource that has the same FQDN or xname ID"),
            ("POST", None) => {
                let lists_interface = |manager: &Value| !list(&manager["ethernet_interfaces"]).is_empty();
                // SMD inserts a manager's interface twice.
                let twice = list(&body["Managers"]).iter().any(lists_interface).then(|| conflict(SAME_MAC));
                let complaints = twice.into_iter().chain(self.put_endpoint(id, body));
                in_a_row(complaints, created(&format!("Inventory/RedfishEndpoints/{id}")))
            }
            ("PUT", before) => {
                let complaints = self.put_endpoint(id, body);
                let after = before.map(|_| self.redfish_endpoints[id].clone());
                in_a_row(complaints, Response::json(200, after.into()))
            }
            ("DELETE", Some(_)) => {
                self.redfish_endpoints.remove(id);
                self.component_endpoints.retain(|node, _| !xname::is_within(node, id));
                for (_, component) in
                    self.components.iter_mut().filter(|(other, _)| xname::is_within(other, id))
                {
                    copy(&["State", "Flag"], &json!({"State": "Empty", "Flag": "OK"}), component);
                }
                deleted()
            }
            _ => Response::problem(404, "no such xname."),
        }
    }

    /// Returns SMD's complaints, none of which stops it.
    fn put_endpoint(&mut self, id: &str, given: &Value) -> Vec<Response> {
        let mut endpoint = json!({
            "ID": id, "Type": "NodeBMC", "Hostname": "", "Domain": "", "FQDN": id, "Enabled": true, "User": "",
            "Password": "", "RediscoverOnUpdate": false, "DiscoveryInfo": {"LastDiscoveryStatus": "NotYetQueried"},
        });
        copy(&["Name", "FQDN", "User", "Password", "MACAddr", "IPAddress"], given, &mut endpoint);
        self.redfish_endpoints.insert(id.into(), endpoint);

        let mut complaints = Vec::new();
        for manager in list(&given["Managers"]) {
            self.components.insert(id.into(), json!({"ID": id, "Type": "NodeBMC", "Enabled": true}));
            complaints.extend(self.put_listed_interfaces(id, manager));
        }
        let mut uuids = BTreeSet::new();
        let systems = list(&given["Systems"]).iter().filter(|system| uuids.insert(string(&system["uuid"])));
        for (position, system) in systems.enumerate() {
            let node = format!("{id}n{position}");
            let mut component =
                json!({"ID": node, "Type": "Node", "State": "On", "Enabled": true, "NID": position + 1});
            copy(&["NID", "Role"], self.components.get(&node).unwrap_or(&Value::Null), &mut component);
            self.components.insert(node.clone(), component);
            complaints.extend(self.put_listed_interfaces(&node, system));
            let macs =
                list(&system["ethernet_interfaces"]).iter().map(|listed| string(&listed["mac"]).into());
            self.component_endpoints.insert(node, macs.collect());
        }
        complaints
    }

    fn put_listed_interfaces(&mut self, owner: &str, resource: &Value) -> Option<Response> {
        let mut complaint = None;
        for listed in list(&resource["ethernet_interfaces"]) {
            if string(&listed["ip"]).is_empty() {
                complaint = Some(Response::problem(400, "Invalid CompEthInterface IP Address"));
                continue;
            }
            self.put_interface(&json!({
                "MACAddress": listed["mac"], "ComponentID": owner, "Description": listed["description"],
                "IPAddresses": [{"IPAddress": listed["ip"]}],
            }));
        }
        complaint
    }
}

/// Several documents in one body, under the status of the first.
fn in_a_row(complaints: impl IntoIterator<Item = Response>, last: Response) -> Response {
    let join = |first: Response, next: Response| Response { body: [first.body, next.body].concat(), ..first };
    complaints.into_iter().chain([last]).reduce(join).unwrap()
}
