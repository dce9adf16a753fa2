//! The files of `ochami discover static`, in the current form with `bmcs` and in the older one without.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use hashbrown::HashSet;
use rackboot_contract::edit::NodePatch;
use rackboot_contract::model::{Interface, Name};
use serde::Deserialize;

use crate::xname::{Xname, add_address, interface_name};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    bmcs: Option<Vec<Bmc>>,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bmc {
    xname: String,
    name: Option<String>,
    mac: Option<String>,
    ip: Option<String>,
    #[serde(rename = "fqdn")]
    _fqdn: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Node {
    name: Option<String>,
    nid: Option<String>,
    xname: String,
    bmc: Option<String>,
    bmc_mac: Option<String>,
    bmc_ip: Option<String>,
    #[serde(rename = "bmc_fqdn")]
    _bmc_fqdn: Option<String>,
    group: Option<String>,
    groups: Option<Vec<String>>,
    interfaces: Vec<Port>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Port {
    mac_addr: String,
    ip_addrs: Option<Vec<Address>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Address {
    #[serde(alias = "network")]
    name: Option<String>,
    ip_addr: String,
}

/// No CSV file has a line like the one that starts its list.
pub fn is_one(text: &str) -> bool {
    text.trim_start().starts_with('{')
        || text.lines().any(|line| {
            line.trim_start().starts_with("nodes:") && !line.contains([',', ';'])
                || line.starts_with("nodes: [")
        })
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(text: Option<&String>) -> Result<Option<T>> {
    let text = text.map(|text| text.trim()).filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(|error| anyhow!("{text:?}: {error}"))).transpose()
}

fn xname(text: &str) -> Result<Xname> {
    Xname::parse(text).with_context(|| format!("{text:?} is not an xname"))
}

fn interfaces(ports: &[Port]) -> Result<Vec<Interface>> {
    let mut all = Vec::new();
    for Port { mac_addr, ip_addrs } in ports {
        let (addresses, first) = (ip_addrs.as_deref().unwrap_or_default(), all.len());
        let network = addresses.first().and_then(|address| address.name.as_deref());
        all.push(Interface {
            name: interface_name(network, &all),
            mac: parsed(Some(mac_addr))?,
            ..Interface::default()
        });
        for Address { name, ip_addr } in addresses {
            parsed(Some(ip_addr))?
                .into_iter()
                .for_each(|address| add_address(&mut all, first, address, name.as_deref()));
        }
    }
    Ok(all)
}

type Row = (Name, NodePatch);

/// A BMC goes to the first of its nodes, and is a device if it has none. The faults are those of single entries.
pub fn parse(text: &str) -> Result<(Vec<Row>, Vec<String>)> {
    let files = super::objects::parse_yaml::<File>(text)?
        .into_iter()
        .map(|file| (file.bmcs.unwrap_or_default(), file.nodes));
    let (bmcs, nodes): (Vec<_>, Vec<_>) = files.unzip();
    let (bmcs, nodes): (Vec<Bmc>, Vec<Node>) =
        (bmcs.into_iter().flatten().collect(), nodes.into_iter().flatten().collect());
    let (mut attached, mut nids) = (HashSet::new(), HashSet::new());
    let mut row_of = |node: &Node| {
        let own = xname(&node.xname)?;
        let nid: Option<u64> = parsed(node.nid.as_ref())?;
        if let Some(nid) = nid.filter(|&nid| !nids.insert(nid)) {
            return Err(anyhow!("another node has NID {nid} too"));
        }
        let wanted = node.bmc.clone().filter(|name| !name.is_empty());
        let is_its = |bmc: &&Bmc| match &wanted {
            Some(wanted) => {
                bmc.name.as_ref() == Some(wanted)
                    || Xname::parse(wanted).is_some_and(|wanted| Xname::parse(&bmc.xname) == Some(wanted))
            }
            None => Xname::parse(&bmc.xname) == Some(own.bmc()),
        };
        let (bmc, mac, ip) = match (bmcs.iter().find(is_its), &wanted) {
            (Some(bmc), _) => (xname(&bmc.xname)?, &bmc.mac, &bmc.ip),
            (None, Some(wanted)) => return Err(anyhow!("its BMC {wanted:?} is not among `bmcs`")),
            (None, None) => (own.bmc(), &node.bmc_mac, &node.bmc_ip),
        };
        let (bmc_mac, bmc_ip) = (parsed(mac.as_ref())?, parsed(ip.as_ref())?);
        let has_bmc = (bmc_mac.is_some() || bmc_ip.is_some()) && attached.insert(bmc.clone());
        let name: Name = parsed(node.name.as_ref())?.unwrap_or_else(|| own.name());
        let groups: Vec<String> = node
            .groups
            .iter()
            .flatten()
            .chain(&node.group)
            .filter(|group| !group.is_empty())
            .cloned()
            .collect();
        let patch = NodePatch {
            aliases: Vec::from_iter(Some(own.name()).filter(|alias| *alias != name)),
            interfaces: interfaces(&node.interfaces)?,
            bmc_name: has_bmc.then(|| bmc.name()),
            bmc_mac: bmc_mac.filter(|_| has_bmc),
            bmc_ip: bmc_ip.filter(|_| has_bmc),
            labels: own.labels([("nid", nid.map(|nid| nid.to_string()))], &groups),
            ..NodePatch::default()
        };
        Ok((name, patch))
    };
    let mut rows: Vec<_> =
        nodes.iter().map(|node| row_of(node).with_context(|| format!("node {}", node.xname))).collect();
    let device = |bmc: &Bmc| {
        let own = xname(&bmc.xname)?;
        let (bmc_mac, bmc_ip, labels) =
            (parsed(bmc.mac.as_ref())?, parsed(bmc.ip.as_ref())?, own.labels([], &[]));
        anyhow::Ok((own.name(), NodePatch { bmc_mac, bmc_ip, labels, ..NodePatch::default() }))
    };
    let alone = bmcs.iter().filter(|bmc| Xname::parse(&bmc.xname).is_none_or(|own| !attached.contains(&own)));
    rows.extend(
        alone
            .filter(|bmc| bmc.mac.is_some() || bmc.ip.is_some())
            .map(|bmc| device(bmc).with_context(|| format!("BMC {}", bmc.xname))),
    );
    let faults = rows.iter().filter_map(|row| Some(format!("{:#}", row.as_ref().err()?))).collect();
    Ok((rows.into_iter().flatten().collect(), faults))
}
