//! From an edit to the records that it writes.

use hashbrown::{HashMap, HashSet};

use super::{Changes, Context, Edit, NodePatch, Problem, ProfilePatch, Rewrite};
use crate::features::Definition;
use crate::intent::{Domain, Domains, Intent};
use crate::inventory::{Inventory, NodeRef, PortRef};
use crate::model::{Name, Node, NodeId, Profile, SwitchPort};
use crate::selector::{Selector, fold};

pub(super) struct Draft<'a> {
    current: &'a Intent,
    context: Context<'a>,
    changes: Changes,
    added: usize,
    unchanged: usize,
    problems: Vec<Problem>,
}

/// A declaration that is applied again keeps what was enrolled for it. Enrolled anew, the node could be another machine.
fn keep_enrolment(before: NodeRef<'_>, node: &mut Node) {
    let is_as_before = |own: &Option<SwitchPort>, port: PortRef<'_>| {
        own.as_ref().map(SwitchPort::as_str) == port.switch_port()
    };
    let is_declared = node.switch_port.is_some() || node.serial.is_some();
    let host = before.host_port().filter(|&port| {
        is_declared
            && (node.switch_port.is_none() || is_as_before(&node.switch_port, port))
            && node.serial.as_deref().is_none_or(|serial| before.serial() == Some(serial))
    });
    let host = node.interfaces.first_mut().filter(|own| own.mac.is_none()).zip(host);
    let is_same_host = host.map(|(own, port)| own.mac = port.mac()).is_some();
    if let Some((own, port)) = node.bmc.as_mut().filter(|own| own.mac.is_none()).zip(before.bmc())
        && if own.switch_port.is_some() { is_as_before(&own.switch_port, port) } else { is_same_host }
    {
        (own.mac, own.unapproved) = (port.mac(), port.is_unapproved());
    }
}

impl<'a> Draft<'a> {
    pub fn new(current: &'a Intent, context: Context<'a>) -> Self {
        Self { current, context, changes: Changes::default(), added: 0, unchanged: 0, problems: Vec::new() }
    }

    /// The changes, how many named objects need none, and the problems so far.
    pub fn finish(mut self) -> (Changes, usize, Vec<Problem>) {
        if self.current.inventory.len() + self.added > Inventory::MAX_NODES {
            let limit = format!("one server holds at most {} nodes", Inventory::MAX_NODES);
            (self.changes, self.problems) = (Changes::default(), vec![Problem::general(limit)]);
        }
        let is_new = |name: &&Name| self.current.domains.get(name).is_none();
        if self.current.domains.all().len() + self.changes.domains.keys().filter(is_new).count()
            > Domains::MAX
        {
            let limit = format!("one plane holds at most {} domains", Domains::MAX);
            (self.changes, self.problems) = (Changes::default(), vec![Problem::general(limit)]);
        }
        (self.changes, self.unchanged, self.problems)
    }

    pub fn make(&mut self, edit: Edit) {
        let inventory = &*self.current.inventory;
        match edit {
            Edit::Apply(mut objects) => {
                let definitions = objects.take_definitions();
                for same in
                    definitions.iter().map(Definition::key).collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0)
                {
                    self.refuse_repeats(&same[0].0.to_string(), same.iter().map(|(_, name)| name));
                }
                definitions.into_iter().for_each(|definition| self.put_definition(definition));
                self.refuse_repeats("profile", objects.profiles.iter().map(|profile| &profile.name));
                self.refuse_repeats("domain", objects.domains.iter().map(|domain| &domain.name));
                if self.refuse_repeats("node", objects.nodes.iter().map(|node| &node.name)) {
                    return;
                }
                objects.domains.into_iter().for_each(|domain| self.put_domain(domain));
                objects.profiles.into_iter().for_each(|profile| self.put_profile(profile));
                for mut node in objects.nodes {
                    let before = inventory.node(&node.name);
                    before.into_iter().for_each(|before| keep_enrolment(before, &mut node));
                    // Left out by mistake, it would let a selector reinstall the host.
                    node.adopted |= before.is_some_and(NodeRef::is_adopted);
                    self.put_node(before, node);
                }
            }
            Edit::ImportNodes(mut rows) => {
                if !self.refuse_repeats("node", rows.iter().map(|(name, _)| name)) {
                    // From the far end, so that the rows give up their memory as the nodes take theirs.
                    rows.reverse();
                    while let Some((name, patch)) = rows.pop() {
                        self.patch_node(inventory.node(&name), name, &patch);
                        rows.shrink_to(rows.len().next_multiple_of(4096));
                    }
                }
            }
            Edit::AddNode { name, .. } if inventory.node(&name).is_some() => {
                self.problems
                    .push(Problem::of_node(name, "it exists already; change it with `rackboot node set`"));
            }
            Edit::AddNode { name, patch } => self.patch_node(None, name, &patch),
            Edit::SetNodes { nodes, patch } => {
                self.chosen(&nodes)
                    .into_iter()
                    .for_each(|node| self.patch_node(Some(node), node.to_name(), &patch));
            }
            Edit::RemoveNodes { nodes } => {
                for node in self.chosen(&nodes) {
                    match node.binding() {
                        Some(binding) => self.problems.push(Problem::of_node(
                            node.to_name(),
                            format!("allocation {} has it", binding.allocation),
                        )),
                        None => self.changes.removed_nodes.push(node.id()),
                    }
                }
            }
            Edit::AddProfile { name, .. } if self.current.live_profile(&name).is_some() => {
                self.refuse_profile(&name, "it exists already; change it with `rackboot profile set`");
            }
            Edit::AddProfile { name, patch } | Edit::SetProfile { name, patch } => {
                self.patch_profile(name, patch)
            }
            Edit::RemoveProfile { name } if self.current.live_profile(&name).is_none() => {
                self.refuse_profile(&name, "there is no such profile")
            }
            Edit::RemoveProfile { name } => self.remove_profile(name),
            Edit::AddDomain(Domain { name, .. }) if self.current.domains.get(&name).is_some() => {
                let message = format!("domain {name} exists already; change it with `rackboot domain set`");
                self.problems.push(Problem::general(message));
            }
            Edit::AddDomain(domain) | Edit::SetDomain(domain) => self.put_domain(domain),
            Edit::RemoveDomain { name } if self.current.domains.get(&name).is_none() => {
                self.problems.push(Problem::general(format!("there is no domain {name}")))
            }
            Edit::RemoveDomain { name } => drop(self.changes.domains.insert(name, None)),
            Edit::RemoveDefinition { kind, name } if inventory.definitions.get(kind, &name).is_none() => {
                self.problems.push(Problem::general(format!("there is no {kind} {name}")))
            }
            Edit::RemoveDefinition { kind, name } => {
                drop(self.changes.definitions.insert((kind, name), None))
            }
            Edit::Rewrite(rewrite) => self.rewrite(rewrite),
        }
    }

    fn rewrite(&mut self, Rewrite { nodes, profiles, definitions }: Rewrite) {
        for (key, definition) in definitions {
            match definition {
                Some(definition) => self.put_definition(definition),
                None => drop(self.changes.definitions.insert(key, None)),
            }
        }
        let inventory = &*self.current.inventory;
        let by_id: HashMap<NodeId, NodeRef<'_>> = inventory.nodes().map(|node| (node.id(), node)).collect();
        for (id, node) in nodes {
            match node {
                Some(node) => self.put_node_as(id, by_id.get(&id).copied(), node),
                None => self.changes.removed_nodes.extend(by_id.get(&id).map(|node| node.id())),
            }
        }
        for (name, profile) in profiles {
            match profile {
                Some(profile) => self.put_profile(profile),
                None => self.remove_profile(name),
            }
        }
    }

    fn put_definition(&mut self, definition: Definition) {
        let (kind, name) = definition.key();
        match definition.check() {
            Err(cause) => self.problems.push(Problem::general(format!("{kind} {name}: {cause}"))),
            Ok(()) if self.current.inventory.definitions.get(kind, &name) == Some(&definition) => {
                self.unchanged += 1
            }
            Ok(()) => drop(self.changes.definitions.insert((kind, name), Some(definition))),
        }
    }

    fn put_domain(&mut self, domain: Domain) {
        if domain.select.reads_facts() {
            let message = format!(
                "domain {}: it can select by names and nodes' own labels, but not by groups or facts",
                domain.name
            );
            self.problems.push(Problem::general(message));
        } else if self.current.domains.get(&domain.name) == Some(&domain) {
            self.unchanged += 1;
        } else {
            self.changes.domains.insert(domain.name, Some(domain.select));
        }
    }

    fn remove_profile(&mut self, name: Name) {
        if let Some(history) = self.current.profiles.get(&name).filter(|kept| kept.live().is_some()) {
            self.changes.profiles.insert(name, history.retired());
        }
    }

    fn refuse_repeats<'n>(&mut self, kind: &str, names: impl Iterator<Item = &'n Name>) -> bool {
        let mut seen = HashSet::new();
        let repeated = fold(names.filter(|&name| !seen.insert(name)).map(|name| &**name));
        if !repeated.is_empty() {
            self.problems.push(Problem::general(format!("{kind} {repeated} is given more than once")));
        }
        !repeated.is_empty()
    }

    fn chosen(&mut self, selector: &Selector) -> Vec<NodeRef<'a>> {
        selector.choose(&self.current.inventory).unwrap_or_else(|message| {
            self.problems.push(Problem::general(message));
            Vec::new()
        })
    }

    fn patch_node(&mut self, before: Option<NodeRef<'_>>, name: Name, patch: &NodePatch) {
        let mut node = before.map_or_else(|| Node::named(name), NodeRef::to_node);
        match patch.apply(&mut node) {
            Ok(()) => self.put_node(before, node),
            Err(message) => self.problems.push(Problem::of_node(node.name, message)),
        }
    }

    fn put_node(&mut self, before: Option<NodeRef<'_>>, node: Node) {
        let new_id = NodeId(self.context.first_new_id.0.wrapping_add(self.added as u64));
        self.put_node_as(before.map_or(new_id, NodeRef::id), before, node);
    }

    fn put_node_as(&mut self, id: NodeId, before: Option<NodeRef<'_>>, node: Node) {
        match node.check() {
            Err(message) => self.problems.push(Problem::of_node(node.name, message)),
            Ok(()) if before.is_some_and(|before| before.to_node() == node) => self.unchanged += 1,
            Ok(()) => {
                self.changes.nodes.push((id, node));
                self.added += usize::from(before.is_none());
            }
        }
    }

    fn refuse_profile(&mut self, name: &str, message: &str) {
        self.problems.push(Problem::general(format!("profile {name}: {message}")));
    }

    fn patch_profile(&mut self, name: Name, patch: ProfilePatch) {
        match patch.apply(name.clone(), self.current.live_profile(&name).map(|live| &live.revision.profile)) {
            Ok(profile) => self.put_profile(profile),
            Err(message) => self.refuse_profile(&name, &message),
        }
    }

    fn put_profile(&mut self, profile: Profile) {
        let name = profile.name.clone();
        let mut history = self.current.profiles.get(&name).cloned().unwrap_or_default();
        if let Err(message) = profile.check() {
            self.refuse_profile(&name, &message);
        } else if history.live().is_some_and(|live| live.profile == profile) {
            self.unchanged += 1;
        } else {
            history.push(profile, self.context.now_unix_ms);
            self.changes.profiles.insert(name, history);
        }
    }
}
