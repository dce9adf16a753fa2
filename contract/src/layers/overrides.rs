//! Listing overrides, and ending them: on the controller by dropping, on the plane by accepting.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::baseline::{BaseDefinition, Baseline};
use super::fields::{differences, is_within, overridden, to_value};
use super::profiles::profile_differences;
use crate::api::OverrideChoice;
use crate::edit::{Problem, Rewrite};
use crate::features::Definition;
use crate::intent::Intent;
use crate::inventory::NodeRef;
use crate::model::{Name, Node, NodeId};
use crate::selector::natural_order;
use crate::sync::{Dropped, FieldOverride, Kind, Override, OverrideState};

pub const NONE_CHOSEN: &str = "no override matches; see `rackboot override list`";
pub const ONLY_ADDED: &str =
    "only the controller has that, so there is nothing to go back to; remove it there";

/// `upstream` is the base's name, whether it is an orphan, and how the local object differs from it.
fn describe<T: Serialize>(
    (kind, id): (Kind, Option<NodeId>),
    upstream: Option<(&Name, bool, Vec<FieldOverride>)>,
    local: Option<(&Name, &T)>,
) -> Option<Override> {
    let (name, state, fields) = match (upstream, local) {
        (None | Some((_, true, _)), None) => return None,
        (Some((name, false, _)), None) => (name, OverrideState::Removed, Vec::new()),
        (None, Some((name, _))) => (name, OverrideState::Added, Vec::new()),
        (Some((_, true, fields)), Some((name, _))) => (name, OverrideState::Orphan, fields),
        (Some((_, false, fields)), _) if fields.is_empty() => return None,
        (Some((_, false, fields)), Some((name, _))) => (name, OverrideState::Changed, fields),
    };
    let object = local.filter(|_| state != OverrideState::Changed).map(|(_, object)| to_value(object));
    Some(Override { kind, name: name.clone(), id, state, fields, object })
}

impl Baseline {
    fn base_definitions(&self) -> HashMap<(Kind, Name), &BaseDefinition> {
        self.definitions.iter().map(|base| (base.definition.key(), base)).collect()
    }

    /// Nodes last, and each kind by name.
    pub fn overrides(&self, served: &Intent) -> Vec<Override> {
        let (paired, unclaimed) = self.pair(&served.inventory);
        let known = self.nodes.iter().zip(paired).map(|(base, node)| (Some(base), node));
        let added = unclaimed.by_id.into_values().map(|node| (None, Some(node)));
        let nodes = known.chain(added).filter_map(|(base, node)| {
            let local = node.map(NodeRef::to_node);
            let upstream = base.and_then(|base| base.unpack());
            let compared = base.zip(upstream.as_ref()).map(|(base, upstream)| {
                let fields = local.as_ref().map(|local| differences(Some(upstream), local));
                (&upstream.name, base.is_orphan, fields.unwrap_or_default())
            });
            describe(
                (Kind::Node, base.map(|base| base.id)),
                compared,
                local.as_ref().map(|node| (&node.name, node)),
            )
        });
        let profiles = served.profiles.iter().filter_map(|(name, history)| {
            let local = history.live().map(|live| &live.profile);
            let compared = self.profiles.get(name).map(|base| {
                let fields = local.map(|local| profile_differences(&base.profile, local));
                (name, base.is_orphan, fields.unwrap_or_default())
            });
            describe((Kind::Profile, None), compared, local.map(|profile| (name, profile)))
        });
        let (own, bases) = (&served.inventory.definitions, self.base_definitions());
        let keys: BTreeSet<_> = own.iter().map(Definition::key).chain(bases.keys().cloned()).collect();
        let definitions = keys.iter().filter_map(|key @ (kind, name)| {
            let local = own.get(*kind, name);
            let compared = bases.get(key).map(|base| {
                (
                    name,
                    base.is_orphan,
                    local.map(|local| differences(Some(&base.definition), local)).unwrap_or_default(),
                )
            });
            describe((*kind, None), compared, local.map(|one| (name, one)))
        });
        let mut all: Vec<Override> = definitions.chain(profiles).chain(nodes).collect();
        all.sort_by(|a, b| b.kind.cmp(&a.kind).then_with(|| natural_order(&a.name, &b.name)));
        all
    }

    /// The edit that takes `served` back to upstream's word. What only the controller has is left alone.
    pub fn undo(&self, served: &Intent, dropped: &[Dropped]) -> Result<Rewrite, Vec<Problem>> {
        let overrides = self.overrides(served);
        let chosen: HashMap<_, _> = dropped.iter().map(|one| ((one.kind, &one.name), &one.fields)).collect();
        let bases: HashMap<_, _> = self.nodes.iter().map(|base| (base.id, base)).collect();
        let (mut rewrite, definitions) = (Rewrite::default(), self.base_definitions());
        for one in overrides.iter().filter(|one| one.state != OverrideState::Added) {
            let Some(fields) = chosen.get(&(one.kind, &one.name)) else { continue };
            match one.id.and_then(|id| bases.get(&id)) {
                Some(base) => {
                    let local =
                        served.inventory.node(&one.name).filter(|_| one.state != OverrideState::Removed);
                    let upstream = base.unpack().ok_or_else(|| fault(one, "its record cannot be read"))?;
                    rewrite
                        .nodes
                        .push((local.map_or(base.local_id, NodeRef::id), undone(one, upstream, fields)?));
                }
                None if let Some(base) = definitions.get(&(one.kind, one.name.clone())) => {
                    rewrite
                        .definitions
                        .insert(base.definition.key(), undone(one, base.definition.clone(), fields)?);
                }
                None => {
                    let upstream = self.profiles[&one.name].profile.clone();
                    rewrite.profiles.push((one.name.clone(), undone(one, upstream, fields)?));
                }
            }
        }
        Ok(rewrite)
    }
}

fn fault(one: &Override, cause: impl std::fmt::Display) -> Vec<Problem> {
    vec![Problem::general(format!("{} {}: {cause}", one.kind, one.name))]
}

fn fields_where(one: &Override, chosen: &[String], are_chosen: bool) -> Vec<FieldOverride> {
    let is_chosen = |field: &str| chosen.is_empty() || chosen.iter().any(|chosen| is_within(field, chosen));
    one.fields.iter().filter(|one| is_chosen(&one.field) == are_chosen).cloned().collect()
}

fn undone<T: Serialize + DeserializeOwned>(
    one: &Override,
    upstream: T,
    fields: &[String],
) -> Result<Option<T>, Vec<Problem>> {
    if one.state == OverrideState::Orphan && fields.is_empty() {
        return Ok(None);
    }
    overridden(&upstream, &fields_where(one, fields, false)).map(Some).map_err(|cause| fault(one, cause))
}

/// Whether `choice` takes in an override. `intent` has the labels by which nodes can be chosen.
pub fn choose(choice: &OverrideChoice, one: &Override, intent: &Intent) -> bool {
    let is_named = match (one.kind, &choice.nodes) {
        (Kind::Profile, _) => choice.profiles.contains(&one.name),
        (Kind::Node, None) | (Kind::Record, _) => false,
        (Kind::Node, Some(nodes)) => match intent.inventory.node(&one.name) {
            Some(node) => nodes.matches(node),
            None => nodes.matches_bare_name(&one.name),
        },
        _ => choice.definitions.contains(&one.name),
    };
    is_named && (choice.fields.is_empty() || !fields_where(one, &choice.fields, true).is_empty())
}

/// Those of the `chosen` that upstream has a word on.
pub fn droppable<'a>(
    chosen: impl Iterator<Item = &'a Override>,
    choice: &OverrideChoice,
) -> Result<Vec<Dropped>, &'static str> {
    let dropped =
        |one: &Override| Dropped { kind: one.kind, name: one.name.clone(), fields: choice.fields.clone() };
    let all: Vec<Dropped> = chosen.filter(|one| one.state != OverrideState::Added).map(dropped).collect();
    if all.is_empty() { Err(ONLY_ADDED) } else { Ok(all) }
}

/// The edit that makes the plane's `intent` say what these overrides do, in `fields` or in all.
pub fn accept(
    intent: &Intent,
    overrides: &[&Override],
    fields: &[String],
    first_new_id: NodeId,
) -> Result<Rewrite, Vec<Problem>> {
    fn accepted<T: Serialize + DeserializeOwned>(
        one: &Override,
        current: Option<T>,
        fields: &[String],
    ) -> Result<Option<T>, Vec<Problem>> {
        let object = match (one.state, current) {
            (OverrideState::Removed, _) => return Ok(None),
            (OverrideState::Changed | OverrideState::Orphan, Some(current)) => {
                overridden(&current, &fields_where(one, fields, true))
            }
            (OverrideState::Changed, None) => Err("the plane no longer has it".into()),
            (OverrideState::Added, Some(_)) => Err("the plane has another of that name".into()),
            (_, None) => serde_json::from_value(one.object.clone().into()).map_err(|error| error.to_string()),
        };
        object.map(Some).map_err(|cause| fault(one, cause))
    }
    let by_id: HashMap<NodeId, NodeRef<'_>> =
        intent.inventory.nodes().map(|node| (node.id(), node)).collect();
    let mut rewrite = Rewrite::default();
    for (step, one) in (0..).zip(overrides) {
        if one.kind == Kind::Profile {
            let current = intent.live_profile(&one.name).map(|live| live.revision.profile.clone());
            rewrite.profiles.push((one.name.clone(), accepted(one, current, fields)?));
        } else if one.kind != Kind::Node {
            let (key, current) = (
                (one.kind, one.name.clone()),
                intent.inventory.definitions.get(one.kind, &one.name).cloned(),
            );
            match accepted(one, current, fields)? {
                Some(other) if other.key() != key => return Err(fault(one, "it has another kind or name")),
                definition => rewrite.definitions.insert(key, definition),
            };
        } else {
            let current =
                one.id.map_or_else(|| intent.inventory.node(&one.name), |id| by_id.get(&id).copied());
            let node: Option<Node> = accepted(one, current.map(NodeRef::to_node), fields)?;
            rewrite.nodes.push((one.id.unwrap_or(NodeId(first_new_id.0.wrapping_add(step))), node));
        }
    }
    Ok(rewrite)
}
