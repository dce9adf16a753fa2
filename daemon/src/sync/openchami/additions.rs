//! Adding to SMD the nodes that only this controller has.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use rackboot_admin::secret::digest_of;
use rackboot_contract::inventory::{NodeRef, PortRef};
use rackboot_contract::model::{Mac, NodeId};
use rackboot_contract::selector::fold;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::lists::{Lists, number_in};
use super::not_stored;
use super::write_back::write;
use crate::serve::Shared;
use crate::store::Part;
use crate::sync::web::Trouble;
use crate::xname::{GROUP_LABEL, Xname};

/// Why adding the node would clash with what the site has assigned.
fn conflict(lists: &Lists, Candidate { xname, nid, ports, .. }: &Candidate<'_>) -> Option<String> {
    let holder = lists
        .components
        .iter()
        .find(|one| number_in(&one.nid) == Some(*nid) && Xname::parse(&one.id).as_ref() != Some(xname));
    let of_port = |(port, mac, owner): &(PortRef<'_>, Mac, Xname)| {
        let own = port.ip().map(|ip| ip.to_string());
        lists.interfaces.iter().find_map(|theirs| {
            let has_ours = theirs.addresses.iter().any(|address| Some(&address.ip) == own.as_ref());
            match theirs.mac.parse() == Ok(*mac) {
                true if Xname::parse(&theirs.component).as_ref() != Some(owner) => {
                    Some(format!("SMD has {mac} for {:?}", theirs.component))
                }
                true if own.is_some() && !has_ours => Some(format!("SMD has another address for {mac}")),
                false if has_ours => Some(format!("SMD has {} for {}", own.as_ref()?, theirs.mac)),
                _ => None,
            }
        })
    };
    let other_nid = lists.components.iter().filter(|one| Xname::parse(&one.id).as_ref() == Some(xname));
    let other_nid = other_nid.filter_map(|one| number_in(&one.nid)).find(|theirs| theirs != nid);
    let other_port = lists.interfaces.iter().find(|theirs| {
        Xname::parse(&theirs.component).as_ref() == Some(xname)
            && ports.iter().all(|(_, mac, _)| theirs.mac.parse() != Ok(*mac))
    });
    holder
        .map(|one| format!("SMD has NID {nid} for {}", one.id))
        .or_else(|| other_nid.map(|theirs| format!("SMD has {} already, with NID {theirs}", &**xname)))
        .or_else(|| {
            other_port
                .map(|theirs| format!("SMD has {} already, with the interface {}", &**xname, theirs.mac))
        })
        .or_else(|| ports.iter().find_map(of_port))
}

/// A local node that has a place in SMD.
struct Candidate<'a> {
    node: NodeRef<'a>,
    xname: Xname,
    nid: u64,
    /// Each with the component that it belongs to.
    ports: Vec<(PortRef<'a>, Mac, Xname)>,
}

impl<'a> Candidate<'a> {
    /// None also while the node waits to be enrolled.
    fn of(node: NodeRef<'a>) -> Option<Self> {
        node.boot_ports().next()?;
        let xname = node.label("xname").and_then(Xname::parse).filter(Xname::is_node)?;
        let owner_of = |port: PortRef<'_>| if port.is_bmc() { xname.bmc() } else { xname.clone() };
        let ports = node.ports().filter_map(|port| Some((port, port.mac()?, owner_of(port)))).collect();
        Some(Self { node, nid: node.label("nid")?.parse().ok()?, ports, xname })
    }

    fn component(&self) -> Value {
        json!({"ID": &*self.xname, "State": "On", "NID": self.nid, "Role": self.node.label("role").unwrap_or("Compute")})
    }
}

/// SMD names an endpoint's systems by their position, so it can list only those that count up from `n0`.
fn endpoint(bmc: &Xname, nodes: &[Candidate<'_>]) -> Option<Value> {
    let at = |position: usize| nodes.iter().find(|one| *one.xname == format!("{}n{position}", &**bmc));
    let systems: Vec<Value> = (0..)
        .map_while(|position| {
            let sum = digest_of(&*at(position)?.xname).to_string();
            let uuid =
                format!("{}-{}-4{}-8{}-{}", &sum[..8], &sum[8..12], &sum[13..16], &sum[17..20], &sum[20..32]);
            Some(json!({"uri": format!("/redfish/v1/Systems/{}", position + 1), "uuid": uuid}))
        })
        .collect();
    let address = nodes
        .iter()
        .find_map(|one| one.node.bmc()?.ip())
        .map_or_else(|| bmc.to_string(), |ip| ip.to_string());
    (!systems.is_empty()).then(|| {
        json!({
            "ID": &**bmc, "FQDN": address, "SchemaVersion": 1,
            "Systems": systems, "Managers": [{"uri": "/redfish/v1/Managers/1"}],
        })
    })
}

/// For the nodes of one BMC. In this order no call replaces what another has written, and SMD makes up no NID.
fn steps(bmc: &Xname, nodes: &[Candidate<'_>], lists: &Lists) -> Vec<(String, Value)> {
    let components =
        [json!({"ID": &**bmc, "State": "On"})].into_iter().chain(nodes.iter().map(Candidate::component));
    let mut steps = vec![("State/Components".into(), json!({"Components": components.collect::<Vec<_>>()}))];
    steps.extend(nodes.iter().flat_map(|one| &one.ports).map(|(port, mac, owner)| {
        let addresses =
            port.ip().map(|ip| ip.to_string()).into_iter().chain(port.ipv6().map(|ip| ip.to_string()));
        let addresses: Vec<Value> = addresses.map(|address| json!({"IPAddress": address})).collect();
        (
            "Inventory/EthernetInterfaces".into(),
            json!({"MACAddress": mac, "ComponentID": &**owner, "IPAddresses": addresses}),
        )
    }));
    steps.extend(endpoint(bmc, nodes).map(|endpoint| ("Inventory/RedfishEndpoints".into(), endpoint)));
    for Candidate { node, xname, .. } in nodes {
        let groups = node.labels().filter_map(|(key, _)| key.strip_prefix(GROUP_LABEL));
        for group in groups.filter(|group| !group.contains('/') && !group.starts_with('.')) {
            if lists.groups.iter().all(|known| known.label != group) {
                steps.push(("groups".into(), json!({"label": group, "members": {"ids": []}})));
            }
            steps.push((format!("groups/{group}/members"), json!({"id": &**xname})));
        }
    }
    steps
}

/// What was last written for each node, so that none is written twice.
#[derive(Default)]
pub(super) struct Additions(HashMap<NodeId, u64>);

fn fingerprint(node: NodeRef<'_>) -> u64 {
    crate::store::short_hash(format!("{:?}", node.to_node()))
}

impl Additions {
    pub async fn write(&mut self, shared: &Shared, api: &Api<'_>, lists: &Lists) -> Result<(), Trouble> {
        let (intent, Some(view)) = (shared.tables.load().intent.clone(), shared.sync.view()) else {
            return Ok(());
        };
        // SMD lists a node as soon as it has a part of it, and the node is then no longer local.
        let stored: BTreeSet<NodeId> =
            shared.editing().read_part(Part::Unfinished).map_err(not_stored)?.unwrap_or_default();
        let store = |ids: &BTreeSet<NodeId>| {
            shared.editing().store_parts(&[Part::Unfinished.set(ids)]).map_err(not_stored)
        };
        let is_due = |node: &NodeRef<'_>| {
            let is_local = view.other_ids.get(&node.id()) == Some(&None);
            stored.contains(&node.id()) || (is_local && self.0.get(&node.id()) != Some(&fingerprint(*node)))
        };
        let (mut by_bmc, mut failure) = (BTreeMap::<Xname, Vec<Candidate<'_>>>::new(), None);
        for one in intent.inventory.nodes().filter(is_due).filter_map(Candidate::of) {
            match conflict(lists, &one) {
                Some(cause) => failure = Some(format!("cannot add {} to SMD: {cause}", one.node.name())),
                None => by_bmc.entry(one.xname.bmc()).or_default().push(one),
            }
        }
        let begun: BTreeSet<NodeId> = by_bmc.values().flatten().map(|one| one.node.id()).collect();
        let mut unfinished = begun.clone();
        if begun != stored {
            store(&begun)?;
        }
        'bmcs: for (bmc, nodes) in by_bmc {
            for (path, body) in steps(&bmc, &nodes, lists) {
                if let Err(cause) = write(api, Method::POST, &path, body).await? {
                    let names = fold(nodes.iter().map(|one| one.node.name()));
                    failure = Some(format!("cannot add {names} to SMD: {cause}"));
                    continue 'bmcs;
                }
            }
            for Candidate { node, .. } in nodes {
                unfinished.remove(&node.id());
                self.0.insert(node.id(), fingerprint(node));
            }
        }
        if unfinished != begun {
            store(&unfinished)?;
        }
        shared.sync.contact.lock().write_failures[1] = failure;
        Ok(())
    }
}
