//! The two cloud-init servers, which differ in few things.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::smd::Smd;
use super::{Request, Response, URL, string};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Generation {
    #[default]
    Legacy,
    MetadataService,
}

#[derive(Debug, Default)]
pub struct CloudInit {
    pub generation: Generation,
    /// Whether the legacy server runs without `IMPERSONATION=true`.
    pub lacks_impersonation: bool,
    /// Of the cluster's defaults.
    pub cluster_name: String,
    /// By group. metadata-service fills in `{{ hostname }}`.
    pub group_files: BTreeMap<String, String>,
    /// The legacy server makes them up at first use.
    instance_ids: BTreeMap<String, String>,
}

impl CloudInit {
    /// What nodes are told.
    pub fn base_url(&self) -> String {
        format!(
            "{URL}/{}",
            if self.generation == Generation::Legacy { "cloud-init" } else { "metadata-service" }
        )
    }

    /// A restart of the legacy server with its default store.
    pub fn lose_memory(&mut self) {
        *self = Self { lacks_impersonation: self.lacks_impersonation, ..Self::default() };
    }

    pub(super) fn answer(&mut self, request: &Request, path: &[&str], smd: &Smd) -> Response {
        let is_legacy = self.generation == Generation::Legacy;
        match *path {
            ["admin", "impersonation", xname, document] if is_legacy && !self.lacks_impersonation => {
                match smd.components.get(xname) {
                    Some(node) => self.document(document, node, smd),
                    None => Response::new(404, format!("node {xname} not found in SMD\n")),
                }
            }
            ["admin", "cluster-defaults"] if is_legacy => match self.cluster_name.as_str() {
                "" => Response::json(200, json!({})),
                name => Response::json(200, json!({"cluster-name": name, "base-url": self.base_url()})),
            },
            ["admin", "groups"] if is_legacy => {
                let group = |(name, content)| {
                    (name, json!({"name": name, "file": {"content": content, "encoding": "plain"}}))
                };
                Response::json(200, json!(self.group_files.iter().map(group).collect::<BTreeMap<_, _>>()))
            }
            ["version"] if is_legacy => Response::json(200, json!({"version": "stand-in"})),
            ["health"] if !is_legacy => Response::json(200, json!({"status": "healthy"})),
            ["user-data"] if is_legacy => Response::new(200, "#cloud-config"),
            ["network-config"] if is_legacy => Response::no_route(),
            [document]
                if document.ends_with("-data")
                    || document.ends_with(".yaml")
                    || document == "network-config" =>
            {
                let forwarded = request.header("x-forwarded-for").and_then(|all| all.split(',').next());
                let owner = smd.owner_of_address(forwarded.unwrap_or(&request.source).trim());
                match owner.and_then(|xname| smd.components.get(xname)) {
                    Some(node) => self.document(document, node, smd),
                    None if !is_legacy => Response::new(404, "node not found\n"),
                    None => Response::new(if document.ends_with(".yaml") { 500 } else { 422 }, ""),
                }
            }
            _ => Response::no_route(),
        }
    }

    fn document(&mut self, name: &str, node: &Value, smd: &Smd) -> Response {
        let (xname, is_legacy) = (string(&node["ID"]), self.generation == Generation::Legacy);
        let groups = smd.groups_of(xname);
        let hostname = format!("{:.2}{:04}", self.cluster_name, node["NID"].as_u64().unwrap_or(0));
        let text = match (name, name.strip_suffix(".yaml")) {
            ("meta-data", _) => self.meta_data(xname, &hostname, smd),
            ("user-data", _) => "#cloud-config".into(),
            ("vendor-data", _) => {
                let included =
                    groups.iter().filter(|&&group| is_legacy || self.group_files.contains_key(group));
                included.fold("#include\n".into(), |text, group| {
                    format!("{text}{}/{group}.yaml\n", self.base_url())
                })
            }
            ("network-config", _) if !is_legacy => {
                let mac = smd.interfaces_of(xname).next().map_or("", |first| string(&first["MACAddress"]));
                format!(
                    "version: 1\nconfig:\n  - type: physical\n    name: eth0\n    mac_address: \"{mac}\"\n"
                )
            }
            (_, Some(group)) if groups.contains(&group) => match self.group_files.get(group) {
                Some(file) if is_legacy => file.clone(),
                Some(template) => template.replace("{{ hostname }}", &hostname),
                None => "#cloud-config".into(),
            },
            _ => return Response::no_route(),
        };
        Response::new(200, text)
    }

    fn meta_data(&mut self, xname: &str, hostname: &str, smd: &Smd) -> String {
        let id = match self.generation {
            Generation::Legacy => self
                .instance_ids
                .entry(xname.into())
                .or_insert_with(|| format!("i-{:08x}", fastrand::u32(..)))
                .clone(),
            Generation::MetadataService => xname.into(),
        };
        let ip =
            smd.interfaces_of(xname).next().map_or("", |first| string(&first["IPAddresses"][0]["IPAddress"]));
        let mut text = format!(
            "instance-id: {id}\nlocal-hostname: {hostname}\nhostname: {hostname}\ncluster-name: {:?}\n\
            instance_data:\n  v1:\n    instance_id: {id}\n    local_ipv4: {ip}\n    \
            vendor_data:\n      version: \"1.0\"\n",
            self.cluster_name,
        );
        if !self.cluster_name.is_empty() {
            text += &format!(
                "      cloud_init_base_url: {}\n      cluster_name: {}\n",
                self.base_url(),
                self.cluster_name
            );
        }
        let groups = smd.groups_of(xname);
        text += if groups.is_empty() { "      groups: {}\n" } else { "      groups:\n" };
        for group in groups {
            let description =
                if self.group_files.contains_key(group) { group } else { "No description Found" };
            text += &format!("        {group}:\n          Description: {description}\n");
        }
        text
    }
}
