//! What is kept of each adopted host, and of its node.

use std::net::Ipv4Addr;

use rackboot_admin::{Actor, Backend, Error, edit, unix_ms};
use rackboot_contract::api::{Adoption, HostView};
use rackboot_contract::edit::{Edit, Problem, Rewrite};
use rackboot_contract::hardware::{Features, Identity, Origin, Survey};
use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Interface, Mac, Name, Node, NodeId};
use serde::{Deserialize, Serialize};

use crate::serve::Shared;
use crate::store::Part;
use crate::store::hardware::pack;

const MAX_HOSTS: usize = 1000;
const MAX_OTHER_INTERFACES: usize = 15;
/// As for a probe's report.
const MAX_PACKED_FACTS: usize = 64 << 10;

/// Stored as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub view: HostView,
    pub node: Option<NodeId>,
    /// From before the marker is put there, so that no crash leaves one that nothing here knows of.
    pub may_be_marked: bool,
}

impl Host {
    pub fn node<'a>(&self, intent: &'a Intent) -> Option<NodeRef<'a>> {
        let by_name = self
            .view
            .name
            .as_ref()
            .and_then(|name| intent.inventory.node(name))
            .filter(|node| Some(node.id()) == self.node);
        by_name
            .or_else(|| self.node.and_then(|id| intent.inventory.nodes().find(|node| node.id() == id)))
            .filter(|node| node.is_adopted())
    }

    pub fn title(&self) -> String {
        self.view.name.as_ref().map_or_else(|| self.view.login.address.clone(), ToString::to_string)
    }
}

/// With their nodes' present names.
pub fn all(shared: &Shared) -> Result<Vec<Host>, Error> {
    let (mut hosts, intent) = (shared.editing().hosts()?, shared.tables.load().intent.clone());
    for host in &mut hosts {
        host.view.name = host.node(&intent).map(NodeRef::to_name).or(host.view.name.take());
    }
    Ok(hosts)
}

/// Stores or removes the record of the host that `host` logs in to.
pub(super) fn put(shared: &Shared, host: &Host, is_kept: bool) -> Result<(), Error> {
    let mut editing = shared.editing();
    let mut hosts = editing.hosts()?;
    match hosts.iter().position(|other| other.view.is_called(&host.view.login.to_string())) {
        Some(position) if is_kept => hosts[position] = host.clone(),
        Some(position) => drop(hosts.remove(position)),
        None if is_kept && hosts.len() >= MAX_HOSTS => {
            return Err(Error::Conflict(format!("a controller adopts at most {MAX_HOSTS} hosts")));
        }
        None => hosts.extend(is_kept.then(|| host.clone())),
    }
    editing.store_parts(&[Part::Hosts.set(&hosts)])?;
    shared.sync.notice_change();
    Ok(())
}

/// What a host was found to be.
#[derive(Clone)]
pub(super) struct Found {
    pub features: Features,
    /// Of the interface that it was reached at.
    pub mac: Mac,
    /// Those that could boot from the network.
    pub physical: Vec<Mac>,
    /// Those, and the ones of its bridges and the like.
    pub macs: Vec<Mac>,
    pub address: Ipv4Addr,
}

/// So that it is no unknown machine on any of them, to be probed or enrolled.
fn add_other_interfaces(node: &mut Node, found: &Found, is_unknown: impl Fn(&Mac) -> bool) {
    node.interfaces.extract_if(1.., |one| one.mac == Some(found.mac)).for_each(drop);
    for mac in found.physical.iter().filter(|mac| is_unknown(mac)) {
        let mut names = (2..).filter_map(|number| format!("nic{number}").parse::<Name>().ok());
        let name = names.find(|name| node.interfaces.iter().all(|one| one.name.as_ref() != Some(name)));
        if node.interfaces.iter().all(|one| one.mac != Some(*mac))
            && node.interfaces.len() <= MAX_OTHER_INTERFACES
        {
            node.interfaces.push(Interface { name, mac: Some(*mac), ..Interface::default() });
        }
    }
}

fn node_for(
    intent: &Intent,
    host: &Host,
    adoption: &Adoption,
    found: &Found,
) -> Result<(NodeId, Node), String> {
    let own = host.node(intent);
    let holder_of = |mac: &Mac| intent.inventory.by_mac(*mac).map(|port| port.node());
    let (holder, mut holders) = (holder_of(&found.mac), found.macs.iter().filter_map(holder_of));
    if let Some(other) = holders.find(|other| Some(other.id()) != host.node && !other.is_adopted()) {
        return Err(format!("it is the node {}; remove that first", other.name()));
    }
    // One that is adopted and has no record here was, before a restore or on the plane's word.
    let own = own.or(holder);
    let short_name =
        || found.features.get("system.name", "nodename")?.split('.').next()?.parse::<Name>().ok();
    let name = adoption
        .name
        .clone()
        .or(own.map(NodeRef::to_name))
        .or_else(short_name)
        .filter(|name| **name != *"localhost");
    let name = name.ok_or("its host name is of no use; give it one with --name")?;
    if intent
        .inventory
        .by_name(name.as_bytes())
        .is_some_and(|port| Some(port.node().id()) != own.map(NodeRef::id))
    {
        return Err(format!("the name {name} is taken; give it another with --name"));
    }
    let mut node =
        Node { name: name.clone(), adopted: true, ..own.map_or_else(|| Node::named(name), NodeRef::to_node) };
    node.interfaces.resize_with(node.interfaces.len().max(1), Interface::default);
    let first = &mut node.interfaces[0];
    (first.mac, first.ip) = (Some(found.mac), adoption.ip.or(first.ip).or(Some(found.address)));
    add_other_interfaces(&mut node, found, |mac| holder_of(mac).is_none());
    node.labels.extend(adoption.labels.clone());
    Ok((own.map_or_else(|| host.node.unwrap_or(NodeId(fastrand::u64(..))), NodeRef::id), node))
}

/// Adds the host's node, or brings it up to date.
pub(super) fn enter(
    shared: &Shared,
    host: &Host,
    adoption: &Adoption,
    found: &Found,
    dry_run: bool,
) -> Result<(NodeId, Name), Error> {
    let refusal = |cause| Error::Refused(vec![Problem::general(cause)]);
    let (id, node) = node_for(&shared.snapshot()?.intent, host, adoption, found).map_err(refusal)?;
    let is_another =
        |other: &Host| other.node == Some(id) && !other.view.is_called(&host.view.login.to_string());
    if let Some(other) = all(shared)?.into_iter().find(is_another) {
        return Err(refusal(format!("it is adopted already, as {}", other.view.login)));
    }
    let (name, rewrite) =
        (node.name.clone(), Rewrite { nodes: vec![(id, Some(node))], ..Rewrite::default() });
    edit::perform(shared, Edit::Rewrite(rewrite), &Actor("adoption".into()), dry_run)?;
    if !dry_run && pack(&found.features).len() <= MAX_PACKED_FACTS {
        let survey = Survey {
            origin: Origin::Probe(found.mac),
            unix_ms: unix_ms(),
            identity: Identity::of(&found.features),
        };
        shared.with_hardware(|_, writes| {
            writes.put_survey(&survey, &found.features);
            Ok(())
        })?;
    }
    Ok((id, name))
}

/// Removes its node, its facts and its record.
pub(super) fn forget(shared: &Shared, host: &Host) -> Result<(), Error> {
    let intent = shared.snapshot()?.intent;
    if let Some(node) = host.node(&intent) {
        let rewrite = Rewrite { nodes: vec![(node.id(), None)], ..Rewrite::default() };
        edit::perform(shared, Edit::Rewrite(rewrite), &Actor("adoption".into()), false)?;
        // Left alone, it would show as an unknown machine. A failure shows in the store's own condition.
        let _ = shared.with_hardware(|_, writes| {
            node.ports()
                .filter_map(|port| port.mac())
                .for_each(|mac| writes.remove_survey(&Origin::Probe(mac)));
            Ok(())
        });
    }
    put(shared, host, false)
}
