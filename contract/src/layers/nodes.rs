//! What an offer proposes for each node, before the whole is checked.

use hashbrown::{HashMap, HashSet};

use super::baseline::{BaseNode, Baseline, name_in};
use super::fields::{differences, interface_of, overridden};
use super::merge::unreadable;
use crate::inventory::{Inventory, NodeRef};
use crate::model::{Node, NodeId};
use crate::sync::OfferedNode;

/// One offered node.
pub(super) struct Proposal<'a> {
    pub offered: &'a OfferedNode,
    pub base: Option<&'a BaseNode>,
    pub served: Option<NodeRef<'a>>,
    pub local_id: NodeId,
    /// What to serve, if that changes; or why the record is set aside.
    pub outcome: Result<Option<Node>, String>,
    pub is_overridden: bool,
}

pub(super) struct Proposals<'a> {
    pub offered: Vec<Proposal<'a>>,
    /// Served nodes that the offer lacks, each with whether an override keeps it as an orphan.
    pub dropped: Vec<(&'a BaseNode, NodeRef<'a>, bool)>,
    /// Served nodes that upstream never had.
    pub local: Vec<NodeRef<'a>>,
}

pub(super) fn propose<'a>(
    inventory: &'a Inventory,
    baseline: &'a Baseline,
    offered: &'a [OfferedNode],
    spare_id: NodeId,
) -> Proposals<'a> {
    let (served, mut unclaimed) = baseline.pair(inventory);
    // An orphan that was since removed is forgotten.
    let pairs =
        baseline.nodes.iter().zip(served).filter(|(base, served)| served.is_some() || !base.is_orphan);
    let mut unmatched: HashMap<NodeId, _> = pairs.map(|pair| (pair.0.id, pair)).collect();
    let by_id: Vec<_> = offered.iter().map(|record| unmatched.remove(&record.id)).collect();
    // Upstream may have removed a node and added it again, or have been filled anew from an export.
    let mut former_ids: HashMap<_, _> =
        unmatched.values().filter_map(|(base, _)| Some((name_in(&base.node)?, base.id))).collect();
    let local_ids = baseline.nodes.iter().map(|base| base.local_id);
    let mut used_ids: HashSet<NodeId> = inventory.nodes().map(NodeRef::id).chain(local_ids).collect();

    let mut proposals = Vec::with_capacity(offered.len());
    for (offered, pair) in offered.iter().zip(by_id) {
        let name = || name_in(&offered.node);
        let pair = pair.or_else(|| unmatched.remove(&former_ids.remove(&name()?)?));
        let (base, served) = match pair {
            Some((base, served)) => (Some(base), served),
            None if unclaimed.by_id.is_empty() => (None, None),
            None => {
                let same_name = name().and_then(|name| unclaimed.claim_name(&name));
                let same_machine = same_name
                    .or_else(|| unclaimed.claim_machine(&serde_json::from_str(offered.node.get()).ok()?));
                (None, same_machine.or_else(|| unclaimed.by_id.remove(&offered.id)))
            }
        };
        let local_id = served.map(NodeRef::id).or(base.map(|base| base.local_id)).unwrap_or_else(|| {
            let spares = (0..).map(|step| NodeId(spare_id.0.wrapping_add(step)));
            [offered.id].into_iter().chain(spares).find(|&id| used_ids.insert(id)).unwrap_or(spare_id)
        });
        let mut proposal =
            Proposal { offered, base, served, local_id, outcome: Ok(None), is_overridden: false };
        proposal.outcome = proposal.merged();
        proposals.push(proposal);
    }

    let mut dropped: Vec<_> = unmatched
        .into_values()
        .filter_map(|(base, served)| {
            Some((base, served?, base.is_orphan || base.unpack() != Some(served?.to_node())))
        })
        .collect();
    dropped.sort_by_key(|(base, ..)| base.id);
    Proposals { offered: proposals, dropped, local: unclaimed.by_id.into_values().collect() }
}

impl Proposal<'_> {
    fn merged(&mut self) -> Result<Option<Node>, String> {
        self.offered.fault.iter().try_for_each(|fault| Err(format!("{fault:.300}")))?;
        if self.base.is_some_and(|base| base.node.get() == self.offered.node.get()) {
            return Ok(None);
        }
        let upstream: Node = serde_json::from_str(self.offered.node.get()).map_err(unreadable)?;
        upstream.check()?;
        let Some(served) = self.served.map(NodeRef::to_node) else {
            // With a base, it was removed locally, and stays so.
            return Ok(self.base.is_none().then_some(upstream));
        };
        let base = self.base.and_then(BaseNode::unpack);
        let fields = differences(base.as_ref(), &served);
        // Laid over nothing, a new MAC would make an interface of its own, and the node could not boot.
        let has =
            |node: &Node, name: &str| node.interfaces.iter().any(|one| one.name.as_deref() == Some(name));
        let mut overridden_interfaces =
            fields.iter().filter(|one| !one.local.is_null()).filter_map(|one| interface_of(&one.field));
        if let Some(name) = overridden_interfaces
            .find(|name| base.as_ref().is_some_and(|base| has(base, name)) && !has(&upstream, name))
        {
            return Err(format!(
                "it no longer has the interface {name}, which is overridden; drop that override"
            ));
        }
        self.is_overridden = !fields.is_empty();
        let merged = match self.is_overridden {
            false => upstream,
            true => overridden(&upstream, &fields)
                .and_then(|merged| merged.check().map(|()| merged))
                .map_err(|cause| format!("with its override, {cause}"))?,
        };
        Ok((merged != served).then_some(merged))
    }

    pub fn name(&self) -> String {
        name_in(&self.offered.node).map_or_else(|| self.offered.id.to_string(), |name| name.to_string())
    }

    /// The baseline's record afterwards.
    pub fn next_base(&self) -> Option<BaseNode> {
        let node = if self.outcome.is_ok() { &self.offered.node } else { &self.base?.node };
        Some(BaseNode { id: self.offered.id, local_id: self.local_id, is_orphan: false, node: node.clone() })
    }
}
