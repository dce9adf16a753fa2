//! The intent as stored records, and bringing a fleet up to the database's last commit.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rackboot_contract::edit::Changes;
use rackboot_contract::intent::Intent;
use rackboot_contract::model::Node;

use super::Fleet;
use crate::sql::{Transaction, Value};
use crate::store::commits::{self, Row};

const NODE: &str = "node";
const PROFILE: &str = "profile";
const DOMAIN: &str = "domain";
/// Named `KIND/NAME`.
const DEFINITION: &str = "definition";
/// Unpacked nodes take several times the memory, so only this many wait to be packed.
const NODES_AT_ONCE: usize = 20_000;

pub fn intent_rows(changes: &Changes) -> impl Iterator<Item = Row> {
    let nodes = changes.nodes.iter().map(|(id, node)| (NODE, id.to_string(), Value::json_of(node)));
    let removed = changes.removed_nodes.iter().map(|id| (NODE, id.to_string(), Value::Text(None)));
    let profiles =
        changes.profiles.iter().map(|(name, history)| (PROFILE, name.to_string(), Value::json_of(history)));
    let domains = changes.domains.iter().map(|(name, select)| {
        (DOMAIN, name.to_string(), select.as_ref().map_or(Value::Text(None), Value::json_of))
    });
    let definitions = changes.definitions.iter().map(|((kind, name), definition)| {
        (DEFINITION, format!("{kind}/{name}"), definition.as_ref().map_or(Value::Text(None), Value::json_of))
    });
    nodes.chain(removed).chain(profiles).chain(domains).chain(definitions)
}

fn gather(changes: &mut Changes, kind: &str, name: &str, body: Option<&str>) -> Result<()> {
    match (kind, body) {
        (NODE, None) => changes.removed_nodes.push(name.parse()?),
        (NODE, Some(body)) => {
            let node: Node = serde_json::from_str(body)?;
            node.check().map_err(|cause| anyhow!(cause))?;
            changes.nodes.push((name.parse()?, node));
        }
        (PROFILE, Some(body)) => drop(changes.profiles.insert(name.parse()?, serde_json::from_str(body)?)),
        (DOMAIN, _) => {
            drop(changes.domains.insert(name.parse()?, body.map(serde_json::from_str).transpose()?))
        }
        (DEFINITION, _) => {
            let (kind, name) = name.split_once('/').context("it has no kind")?;
            changes
                .definitions
                .insert((kind.parse()?, name.parse()?), body.map(serde_json::from_str).transpose()?);
        }
        _ => {}
    }
    Ok(())
}

impl Fleet {
    /// None if it is there already. A record that cannot be read is an error: left out, it would count as deleted.
    pub fn caught_up(&self, transaction: &mut Transaction<'_>) -> Result<Option<Self>> {
        let head = commits::head(transaction)?;
        if head == self.head {
            return Ok(None);
        }
        let mut fleet = match self.head {
            Some(own) if commits::is_in_history(transaction, own)? => self.clone(),
            // The database was put back to an earlier state.
            _ => Self::default(),
        };
        let mut changes = Changes::default();
        let apply = |changes: Changes, intent: &mut Arc<Intent>| {
            if !changes.is_empty() {
                *intent = Arc::new(changes.applied_to(intent).0);
            }
        };
        commits::changed_after(transaction, fleet.head.map_or(0, |head| head.number), |kind, name, body| {
            let read =
                gather(&mut changes, kind, name, body).and_then(|()| fleet.registry.load(kind, name, body));
            if changes.nodes.len() == NODES_AT_ONCE {
                apply(std::mem::take(&mut changes), &mut fleet.intent);
            }
            read.with_context(|| format!("the stored {kind} {name} cannot be read"))
        })?;
        apply(changes, &mut fleet.intent);
        Ok(Some(Self { head, ..fleet }))
    }
}
