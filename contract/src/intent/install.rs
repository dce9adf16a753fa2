//! Installing once. No selector or pin boots an installer: only an arming does, and only one time.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Intent, LiveProfile, Resolution};
use crate::addressing::Addressing;
use crate::edit::{Problem, Rewrite};
use crate::inventory::NodeRef;
use crate::model::{Mac, Name, Node, NodeId, OWN_DISK};
use crate::template::Checker;

/// What a controller keeps of each node's last install.
pub type Installs = BTreeMap<NodeId, Install>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Install {
    pub profile: Name,
    pub state: InstallState,
    /// When it came to this state.
    pub unix_ms: u64,
    /// The hardware that was armed.
    pub macs: Vec<Mac>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum InstallState {
    Armed,
    /// The kernel was asked for, and the node has not called home since.
    Started,
    Done,
    /// It was armed, but the hardware, the installer, the domain, the controller's role or the state folder changed.
    Disarmed,
}

crate::text_as_in_serde!(InstallState);

/// An order for one node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Arming {
    pub id: NodeId,
    /// The installer.
    pub profile: Name,
    /// Those of its interfaces, in rising order. With others, it is not the machine that was meant.
    pub macs: Vec<Mac>,
}

fn hardware_of(node: NodeRef<'_>) -> Vec<Mac> {
    let mut macs: Vec<Mac> =
        node.ports().filter(|port| !port.is_bmc()).filter_map(|port| port.mac()).collect();
    macs.sort_unstable();
    macs
}

/// Why the node's disk is not to be wiped.
fn claim_on(node: NodeRef<'_>) -> Option<String> {
    let allocation = node.binding().map(|binding| format!("allocation {} has it", binding.allocation));
    allocation
        .or_else(|| node.is_adopted().then(|| "it is an adopted host, and those are never installed".into()))
}

impl Install {
    pub fn in_state(&self, state: InstallState, unix_ms: u64) -> Self {
        Self { state, unix_ms, ..self.clone() }
    }
}

impl Intent {
    fn installer(&self, name: &str) -> Option<&LiveProfile> {
        self.live_profile(name).filter(|live| live.revision.profile.install)
    }

    pub(super) fn armed_installer(&self, node: NodeRef<'_>) -> Option<&LiveProfile> {
        let install = self.installs.get(&node.id()).filter(|install| install.state == InstallState::Armed)?;
        self.installer(&install.profile)
    }

    fn installer_for(&self, node: NodeRef<'_>, named: Option<&str>) -> Result<&LiveProfile, String> {
        let is_installer = |live: &&LiveProfile| live.revision.profile.install;
        if let Some(name) = named {
            return self
                .installer(name)
                .ok_or_else(|| format!("there is no profile {name} that is marked --install"));
        }
        let selecting: Vec<_> = self.selecting(node).filter(is_installer).collect();
        let all: Vec<_> = self.live.iter().filter(is_installer).collect();
        match (self.wanted(node), &selecting[..], &all[..]) {
            (Resolution::Unarmed(own), ..) => Ok(own),
            (_, [first, second, ..], _)
                if first.revision.profile.priority == second.revision.profile.priority =>
            {
                Err("several installers select it; choose one with --profile".into())
            }
            (_, [only, ..], _) | (_, [], [only]) => Ok(only),
            (_, _, []) => {
                Err("there is no installer; make one with `rackboot profile set NAME --install`".into())
            }
            _ => Err("no installer selects it; choose one with --profile".into()),
        }
    }

    /// The orders for `nodes`.
    pub fn plan_installs(
        &self,
        nodes: &[NodeRef<'_>],
        profile: Option<&str>,
        addressing: &Addressing,
    ) -> Result<Vec<Arming>, Vec<Problem>> {
        let (mut armings, mut problems, mut checker) = (Vec::new(), Vec::new(), Checker::default());
        for &node in nodes {
            let checked = self.installer_for(node, profile).and_then(|live| {
                match checker.fault(live, node, addressing) {
                    _ if let Some(cause) = claim_on(node) => Err(cause),
                    _ if node.boot_ports().next().is_none()
                        && addressing.ways_to_boot(node).next().is_none() =>
                    {
                        Err("no interface has both a MAC and an address".into())
                    }
                    fault => fault.map_or(Ok(live), Err),
                }
            });
            match checked {
                Ok(live) => armings.push(Arming {
                    id: node.id(),
                    profile: live.revision.profile.name.clone(),
                    macs: hardware_of(node),
                }),
                Err(cause) => problems.push(Problem::of_node(node.to_name(), cause)),
            }
        }
        if problems.is_empty() { Ok(armings) } else { Err(problems) }
    }

    /// The edit that keeps these nodes on their disks after their installs.
    pub fn pins_for(&self, armings: &[Arming]) -> Rewrite {
        let ids: HashSet<NodeId> = armings.iter().map(|arming| arming.id).collect();
        let lacks_pin = |node: &NodeRef<'_>| {
            node.pinned_profile().is_none_or(|pin| pin != OWN_DISK && self.installer(pin).is_none())
        };
        let nodes = self.inventory.nodes().filter(|node| ids.contains(&node.id())).filter(lacks_pin);
        let pinned =
            nodes.map(|node| (node.id(), Some(Node { profile: OWN_DISK.parse().ok(), ..node.to_node() })));
        Rewrite { nodes: pinned.collect(), ..Rewrite::default() }
    }

    /// The installs with these orders carried out, if they all still fit.
    pub fn armed(
        &self,
        armings: &[Arming],
        addressing: &Addressing,
        unix_ms: u64,
    ) -> Result<Installs, Vec<Problem>> {
        let by_id: HashMap<NodeId, NodeRef<'_>> =
            self.inventory.nodes().map(|node| (node.id(), node)).collect();
        let (mut installs, mut problems, mut checker) =
            (Installs::clone(&self.installs), Vec::new(), Checker::default());
        for Arming { id, profile, macs } in armings {
            let Some(&node) = by_id.get(id) else {
                problems.push(Problem::general(format!("this controller does not serve the node {id}")));
                continue;
            };
            let fault = match self.installer(profile) {
                None => Some(format!("this controller has no installer {profile}")),
                _ if let cause @ Some(_) = claim_on(node) => cause,
                _ if hardware_of(node) != *macs => Some("it has other MAC addresses here".into()),
                Some(live) => checker.fault(live, node, addressing),
            };
            problems.extend(fault.map(|cause| Problem::of_node(node.to_name(), cause)));
            installs.insert(
                *id,
                Install { profile: profile.clone(), state: InstallState::Armed, unix_ms, macs: macs.clone() },
            );
        }
        if problems.is_empty() { Ok(installs) } else { Err(problems) }
    }

    /// What is left of `installs` under this intent, in which the `departed` nodes stay only as orphans.
    pub fn surviving(&self, installs: &Installs, departed: &[NodeId], unix_ms: u64) -> Installs {
        let survivor = |node: NodeRef<'_>| {
            let install = installs.get(&node.id())?;
            let fits = install.macs == hardware_of(node)
                && self.installer(&install.profile).is_some()
                && !departed.contains(&node.id())
                && !node.is_adopted();
            let is_void = install.state == InstallState::Armed && !fits;
            Some((
                node.id(),
                if is_void { install.in_state(InstallState::Disarmed, unix_ms) } else { install.clone() },
            ))
        };
        self.inventory.nodes().take_while(|_| !installs.is_empty()).filter_map(survivor).collect()
    }
}
