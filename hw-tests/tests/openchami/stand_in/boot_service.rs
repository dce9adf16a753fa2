//! boot-service, the successor of BSS.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::smd::Smd;
use super::{Request, Response, list, string};

#[derive(Debug, Default)]
pub struct BootService {
    configurations: Vec<Value>,
    /// The specs of nodes that were given to it directly. They win over its copy of SMD.
    pub own_nodes: Vec<Value>,
}

impl BootService {
    pub fn put(&mut self, name: &str, spec: Value) {
        self.configurations.retain(|other| other["metadata"]["name"] != name);
        self.configurations.push(resource("BootConfiguration", name, spec));
    }

    pub(super) fn answer(&self, request: &Request, path: &[&str], smd: &Smd) -> Response {
        match path {
            ["bootconfigurations"] => Response::json(200, self.configurations.clone().into()),
            ["nodes"] => {
                let listed = |spec: Value| resource("Node", string(&spec["xname"]), spec.clone());
                Response::json(200, self.nodes(smd).into_iter().map(listed).collect())
            }
            ["bootscript"] => {
                Response::new(200, self.script(request.parameter("mac").unwrap_or_default(), smd))
            }
            _ => Response::no_route(),
        }
    }

    fn nodes(&self, smd: &Smd) -> Vec<Value> {
        let is_copied = |component: &&Value| {
            component["Type"] == "Node"
                && ["Compute", "Application"].contains(&string(&component["Role"]))
                && !self.own_nodes.iter().any(|own| own["xname"] == component["ID"])
        };
        let spec = |node: &Value| {
            let xname = string(&node["ID"]);
            let mac = smd.interfaces_of(xname).last().map(|interface| &interface["MACAddress"]);
            json!({
                "xname": xname, "nid": node["NID"], "bootMac": mac, "role": node["Role"],
                "groups": smd.groups_of(xname),
            })
        };
        smd.components.values().filter(is_copied).map(spec).chain(self.own_nodes.clone()).collect()
    }

    fn script(&self, mac: &str, smd: &Smd) -> String {
        let Some(node) = self.nodes(smd).into_iter().find(|node| node["bootMac"] == mac) else {
            return "#!ipxe\nhalt\n".into();
        };
        let ranked = self.configurations.iter().map(|configuration| {
            let (spec, name) = (&configuration["spec"], string(&configuration["metadata"]["name"]));
            ((score(spec, &node), spec["priority"].as_i64().unwrap_or(0), Reverse(name)), spec)
        });
        let Some((_, spec)) = ranked.filter(|(rank, _)| rank.0 > 0).max_by_key(|(rank, _)| *rank) else {
            return "#!ipxe\ndhcp\nboot\n".into();
        };
        let mut params = string(&spec["params"]).to_owned();
        if !params.contains("BOOTIF=") {
            params += &format!(" BOOTIF=01-{}", mac.replace(':', "-"));
        }
        let initrd = spec["initrd"].as_str().map(|url| format!("initrd {url}\n")).unwrap_or_default();
        format!("#!ipxe\ndhcp\nkernel {} {params}\n{initrd}boot\n", string(&spec["kernel"]))
    }
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "uid": format!("uid-{name}")}, "spec": spec})
}

fn score(spec: &Value, node: &Value) -> usize {
    if ["macs", "nids", "hosts", "groups"].iter().all(|&key| list(&spec[key]).is_empty()) {
        return 1;
    }
    let count = |key, matches: &dyn Fn(&Value) -> bool| {
        list(&spec[key]).iter().filter(|value| matches(value)).count()
    };
    100 * count("macs", &|mac| string(mac).eq_ignore_ascii_case(string(&node["bootMac"])))
        + 75 * count("nids", &|nid| *nid == node["nid"])
        + 50 * count("hosts", &|host| host == "*" || *host == node["xname"] || *host == node["hostname"])
        + 25 * count("groups", &|group| list(&node["groups"]).contains(group))
}
