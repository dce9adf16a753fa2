//! Nodes and their groups, in the forms that other tools read.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::addressing::url_host;
use crate::inventory::NodeRef;
use crate::selector::{fold, natural_order};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Ranges,
    Slurm,
    Ansible,
    Prometheus,
}

crate::text_as_in_serde!(ExportFormat);

fn address_of(node: NodeRef<'_>) -> Option<IpAddr> {
    node.ports().next()?.addresses().next()
}

fn slurm_settings(node: NodeRef<'_>) -> String {
    let number = |key| node.derived_label(key)?.parse::<u32>().ok().filter(|&number| number > 0);
    let mut settings = String::new();
    if let (Some(sockets), Some(cores), Some(threads)) =
        (number("cpu.sockets"), number("cpu.cores"), number("cpu.threads"))
    {
        let _ = match cores % sockets == 0 && threads % cores == 0 {
            true => write!(
                settings,
                " Sockets={sockets} CoresPerSocket={} ThreadsPerCore={}",
                cores / sockets,
                threads / cores
            ),
            false => write!(settings, " CPUs={threads}"),
        };
    }
    // Slurm drains a node that has less than it states, and a kernel keeps some of what is installed.
    let mib = number("memory.usable_gib").map(|gib| u64::from(gib) * 1024);
    let mib = mib.or(number("memory.gib").map(|gib| u64::from(gib) * 1024 * 95 / 100));
    let kinds = node.traits().gres.chunk_by(|a, b| a.name == b.name);
    let gres: Vec<_> = kinds
        .map(|all| format!("{}:{}", all[0].name, all.iter().map(|one| one.count).sum::<usize>()))
        .collect();
    let lists = [
        ("RealMemory", Vec::from_iter(mib.map(|mib| mib.to_string()))),
        ("Gres", gres),
        ("Features", node.groups().map(ToString::to_string).collect()),
    ];
    for (key, values) in lists.into_iter().filter(|(_, values)| !values.is_empty()) {
        let _ = write!(settings, " {key}={}", values.join(","));
    }
    settings
}

fn slurm(nodes: &[NodeRef<'_>]) -> String {
    let mut alike = BTreeMap::<String, Vec<&str>>::new();
    nodes
        .iter()
        .filter(|node| !node.is_device())
        .for_each(|&node| alike.entry(slurm_settings(node)).or_default().push(node.name()));
    let mut lines: Vec<_> =
        alike.into_iter().map(|(settings, names)| format!("NodeName={}{settings}\n", fold(names))).collect();
    lines.sort_by(|a, b| natural_order(a, b));
    lines.concat()
}

/// Labels are left out, since Ansible would run a template in one. Its group names have no hyphens.
fn ansible(nodes: &[NodeRef<'_>]) -> Value {
    let mut inventory = json!({"all": {"hosts": {}}});
    for &node in nodes {
        inventory["all"]["hosts"][node.name()] =
            address_of(node).map_or(json!({}), |address| json!({"ansible_host": address}));
        for group in node.groups() {
            let start = if group.starts_with(|letter: char| letter.is_ascii_digit()) { "_" } else { "" };
            inventory["all"]["children"][format!("{start}{}", group.replace('-', "_"))]["hosts"]
                [node.name()] = json!({});
        }
    }
    inventory
}

/// Its `file_sd` form. Commas at both ends let a pattern match any one group.
fn prometheus(nodes: &[NodeRef<'_>], port: u16) -> Value {
    let target = |&node: &NodeRef<'_>| {
        let groups = node.groups().fold(",".to_owned(), |list, group| list + group + ",");
        let host = address_of(node).map_or(node.name().into(), url_host);
        json!({"targets": [format!("{host}:{port}")], "labels": {"node": node.name(), "groups": groups}})
    };
    nodes.iter().filter(|node| !node.is_device()).map(target).collect()
}

/// `port` is the one that Prometheus scrapes.
pub fn export(format: ExportFormat, nodes: &[NodeRef<'_>], port: u16) -> String {
    match format {
        ExportFormat::Ranges => fold(nodes.iter().map(|node| node.name())) + "\n",
        ExportFormat::Slurm => slurm(nodes),
        ExportFormat::Ansible => format!("{:#}\n", ansible(nodes)),
        ExportFormat::Prometheus => format!("{:#}\n", prometheus(nodes, port)),
    }
}
