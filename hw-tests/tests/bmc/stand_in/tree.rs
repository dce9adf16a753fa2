//! A BMC's resources by path.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde_json::{Value, json};

use crate::fixture::mac_of;
use crate::rack::bmc_mac;

pub const ROOT: &str = "/redfish/v1";
pub const SYSTEMS: &str = "/redfish/v1/Systems";
pub const SYSTEM: &str = "/redfish/v1/Systems/1";
pub const RESET: &str = "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset";
pub const MANAGER: &str = "/redfish/v1/Managers/1";

#[derive(Clone, Default)]
pub struct Tree(pub BTreeMap<String, Value>);

pub fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

impl Tree {
    /// One machine that is on, with the MAC address of the node of this number, two CPUs, a GPU and four DIMMs.
    pub fn of_node(number: u8) -> Self {
        let mut tree = Self::default();
        tree.put(ROOT, json!({"RedfishVersion": "1.11.0", "Links": {"Sessions": link(super::SESSIONS)}}));
        let resets = ["On", "ForceOff", "GracefulShutdown", "ForceRestart", "PowerCycle"];
        let system = json!({
            "Manufacturer": "Example",
            "Model": "X1",
            "SerialNumber": format!("SERIAL{number:04}"),
            "UUID": format!("8f3c1a52-7d44-4e0b-9a61-5b2e90c7d1{number:02x}"),
            "BiosVersion": "1.0",
            "PowerState": "On",
            "Boot": {"BootSourceOverrideTarget": "None", "BootSourceOverrideEnabled": "Disabled"},
            "Actions": {"#ComputerSystem.Reset": {"target": RESET, "ResetType@Redfish.AllowableValues": resets}},
        });
        tree.list(ROOT, "Systems", [system]);
        tree.list(SYSTEM, "EthernetInterfaces", [json!({"MACAddress": mac_of(number)})]);
        let cpu = json!({"ProcessorType": "CPU", "Model": "C8", "TotalCores": 8, "TotalThreads": 16});
        tree.list(SYSTEM, "Processors", [cpu.clone(), cpu, json!({"ProcessorType": "GPU", "Model": "G1"})]);
        tree.list(SYSTEM, "Memory", vec![json!({"CapacityMiB": 16384}); 4]);
        tree.list(ROOT, "Managers", [json!({"ManagerType": "BMC", "FirmwareVersion": "2.5"})]);
        tree.list(MANAGER, "EthernetInterfaces", [json!({"MACAddress": bmc_mac(number)})]);
        tree
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        self.0.get(path.trim_end_matches('/'))
    }

    /// Adds the fields that every resource has, unless it brings its own.
    pub fn put(&mut self, path: &str, fields: Value) {
        let mut resource = json!({
            "@odata.id": path,
            "@odata.type": "#Resource.v1_0_0.Resource",
            "Id": path.rsplit('/').next(),
            "Name": "Resource",
        });
        resource.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.0.insert(path.into(), resource);
    }

    /// Gives `parent` the collection `key`. Its members are at their `Id`, or else numbered from 1.
    pub fn list(&mut self, parent: &str, key: &str, members: impl IntoIterator<Item = Value>) {
        let (collection, mut links) = (format!("{parent}/{key}"), Vec::new());
        for (member, number) in members.into_iter().zip(1..) {
            let path =
                format!("{collection}/{}", member["Id"].as_str().map_or(number.to_string(), Into::into));
            self.put(&path, member);
            links.push(link(&path));
        }
        self.put(&collection, json!({"Members@odata.count": links.len(), "Members": links}));
        self[parent][key] = link(&collection);
    }

    pub fn remove_field(&mut self, path: &str, key: &str) {
        self[path].as_object_mut().unwrap().remove(key).expect("the resource has the field");
    }
}

impl Index<&str> for Tree {
    type Output = Value;

    fn index(&self, path: &str) -> &Value {
        self.get(path).unwrap_or_else(|| panic!("the tree has no {path}"))
    }
}

impl IndexMut<&str> for Tree {
    fn index_mut(&mut self, path: &str) -> &mut Value {
        self.0.get_mut(path).unwrap_or_else(|| panic!("the tree has no {path}"))
    }
}
