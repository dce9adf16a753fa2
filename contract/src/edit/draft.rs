//! From an edit to the records that it writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;

use super::{Context, Edit, NodePatch, Problem, ProfilePatch};
use crate::intent::Intent;
use crate::inventory::{Builder, Collision, Inventory, NodeRef};
use crate::model::{Name, Node, NodeId, OWN_DISK, Profile, ProfileHistory};
use crate::selector::{Selector, fold};

/// The records that differ after an edit. A store writes them in one transaction.
#[derive(Default)]
pub struct Changes {
    /// New and changed nodes, in the order that they were given.
    pub nodes: Vec<(NodeId, Node)>,
    pub removed_nodes: Vec<NodeId>,
    pub profiles: BTreeMap<Name, ProfileHistory>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.removed_nodes.is_empty() && self.profiles.is_empty()
    }

    /// Written nodes come last in the new inventory, so a collision blames them and not the node that was there.
    pub(super) fn applied_to(&self, current: &Intent) -> (Intent, Vec<Collision>) {
        let mut profiles = current.profiles.clone();
        profiles.extend(self.profiles.clone());
        let replaced: HashSet<NodeId> =
            self.nodes.iter().map(|(id, _)| id).chain(&self.removed_nodes).copied().collect();
        if replaced.is_empty() {
            return (Intent::new(current.inventory.clone(), profiles), Vec::new());
        }
        let mut builder = Builder::sized_like(&current.inventory);
        current
            .inventory
            .nodes()
            .filter(|node| !replaced.contains(&node.id()))
            .for_each(|node| builder.copy(node));
        self.nodes.iter().for_each(|(id, node)| builder.push(*id, node));
        let (inventory, collisions) = builder.finish();
        (Intent::new(Arc::new(inventory), profiles), collisions)
    }
}

pub(super) struct Draft<'a> {
    current: &'a Intent,
    context: Context<'a>,
    changes: Changes,
    added: usize,
    unchanged: usize,
    problems: Vec<Problem>,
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
        (self.changes, self.unchanged, self.problems)
    }

    pub fn make(&mut self, edit: Edit) {
        let inventory = &*self.current.inventory;
        match edit {
            Edit::Apply(objects) => {
                self.refuse_repeats("profile", objects.profiles.iter().map(|profile| &profile.name));
                if self.refuse_repeats("node", objects.nodes.iter().map(|node| &node.name)) {
                    return;
                }
                objects.profiles.into_iter().for_each(|profile| self.put_profile(profile));
                objects.nodes.into_iter().for_each(|node| self.put_node(inventory.node(&node.name), node));
            }
            Edit::ImportNodes(rows) => {
                if !self.refuse_repeats("node", rows.iter().map(|(name, _)| name)) {
                    rows.into_iter()
                        .for_each(|(name, patch)| self.patch_node(inventory.node(&name), name, &patch));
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
                self.changes.removed_nodes = self.chosen(&nodes).into_iter().map(NodeRef::id).collect();
            }
            Edit::AddProfile { name, .. } if self.current.live_profile(&name).is_some() => {
                self.refuse_profile(&name, "it exists already; change it with `rackboot profile set`");
            }
            Edit::AddProfile { name, patch } | Edit::SetProfile { name, patch } => {
                self.patch_profile(name, patch)
            }
            Edit::RemoveProfile { name } => {
                match self.current.profiles.get(&name).filter(|kept| kept.live().is_some()) {
                    Some(history) => {
                        let retired =
                            ProfileHistory { last_number: history.last_number, revisions: Vec::new() };
                        self.changes.profiles.insert(name, retired);
                    }
                    None => self.refuse_profile(&name, "there is no such profile"),
                }
            }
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
        let inventory = &*self.current.inventory;
        let unknown = selector.unknown_names(inventory);
        let nodes: Vec<NodeRef<'a>> = selector.select(inventory).collect();
        let message = match selector.idle_exclusion(inventory) {
            _ if !unknown.is_empty() => {
                format!("no node is named {}", fold(unknown.iter().map(String::as_str)))
            }
            Some(idle) => idle,
            None if nodes.is_empty() => format!("no node matches {selector}"),
            None => return nodes,
        };
        self.problems.push(Problem::general(message));
        Vec::new()
    }

    fn patch_node(&mut self, before: Option<NodeRef<'_>>, name: Name, patch: &NodePatch) {
        let mut node = before.map_or_else(|| Node::named(name), NodeRef::to_node);
        match patch.apply(&mut node) {
            Ok(()) => self.put_node(before, node),
            Err(message) => self.problems.push(Problem::of_node(node.name, message)),
        }
    }

    fn put_node(&mut self, before: Option<NodeRef<'_>>, node: Node) {
        match (node.check(), before) {
            (Err(message), _) => self.problems.push(Problem::of_node(node.name, message)),
            (Ok(()), Some(before)) if before.to_node() == node => self.unchanged += 1,
            (Ok(()), Some(before)) => self.changes.nodes.push((before.id(), node)),
            (Ok(()), None) => {
                self.changes
                    .nodes
                    .push((NodeId(self.context.first_new_id.0.wrapping_add(self.added as u64)), node));
                self.added += 1;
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
        let fits_url =
            |file: &str| file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if *name == *OWN_DISK {
            self.refuse_profile(&name, "that name is built in, and means the node's own disk");
        } else if let Some(file) = profile.files.keys().find(|file| !fits_url(file)) {
            self.refuse_profile(
                &name,
                &format!("the file name {file} may have only ASCII letters, digits and _-."),
            );
        } else if let Some((role, file)) = profile.boot_files().find(|(_, file)| file.size == 0) {
            self.refuse_profile(&name, &format!("its {role}, {}, is empty", file.source));
        } else if history.live().is_some_and(|live| live.profile == profile) {
            self.unchanged += 1;
        } else {
            history.push(profile, self.context.now_unix_ms);
            self.changes.profiles.insert(name, history);
        }
    }
}
