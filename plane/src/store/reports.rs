//! What controllers have reported, and when each was last heard from.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use rackboot_contract::api::{FactSource, Hardware, TimelineEntry};
use rackboot_contract::features::TraitReport;
use rackboot_contract::hardware::Summary;
use rackboot_contract::hardware::devices::Device;
use rackboot_contract::model::NodeId;
use rackboot_contract::sync::{Cursor, Nonce, ObservationKey, Outcome, Override, Standing};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::sql::{Transaction, Value};

/// What is known of one controller.
#[derive(Default)]
pub struct Contact {
    pub seen_unix_ms: u64,
    pub clock_ahead_ms: i64,
    pub cursor: Cursor,
    pub standing: Option<Standing>,
    pub overrides: usize,
}

/// An observation's body, and its summary: a timeline's last entry, or hardware's [`Dated`] summary. None deletes it.
pub type Content = Option<(Value, Value)>;

fn kind_and_name(key: &ObservationKey) -> [Value; 2] {
    let key = key.to_string();
    let (kind, name) = key.split_once('/').unwrap_or((&key, ""));
    [kind.into(), name.into()]
}

/// In order of name, so that two replicas cannot deadlock.
pub fn note_contacts(transaction: &mut Transaction<'_>, seen: BTreeMap<String, u64>) -> Result<()> {
    transaction.write_rows(
        "INSERT INTO contacts (controller, seen_unix_ms) VALUES {rows}
         ON CONFLICT (controller) DO UPDATE SET seen_unix_ms = excluded.seen_unix_ms",
        seen.into_iter().map(|(controller, unix_ms)| [controller.into(), unix_ms.into()]),
    )
}

/// It also holds the controller's row against other replicas until the transaction ends.
pub fn take_cursor(
    transaction: &mut Transaction<'_>,
    controller: &str,
    now: u64,
    clock_ahead_ms: i64,
) -> Result<Cursor> {
    const SQL: &str = "INSERT INTO contacts (controller, seen_unix_ms, clock_ahead_ms) VALUES ($1, $2, $3)
        ON CONFLICT (controller) DO UPDATE
        SET seen_unix_ms = excluded.seen_unix_ms, clock_ahead_ms = excluded.clock_ahead_ms RETURNING progress";
    let parameters = [controller.into(), now.into(), Value::Integer(clock_ahead_ms)];
    transaction.all(SQL, &parameters, |row| cursor_in(&row[0]))?.pop().context("no row came back")
}

fn cursor_in(column: &Value) -> Result<Cursor> {
    column.optional().map_or_else(|| Ok(Cursor::default()), |_| column.json())
}

pub fn store(
    transaction: &mut Transaction<'_>,
    (controller, incarnation, cursor): (&str, Nonce, &Cursor),
    observations: HashMap<ObservationKey, Content>,
) -> Result<()> {
    let (written, deleted): (Vec<_>, Vec<_>) =
        observations.into_iter().partition(|(_, content)| content.is_some());
    let id = |key: &ObservationKey| [controller.into()].into_iter().chain(kind_and_name(key));
    transaction.write_rows(
        "DELETE FROM observations WHERE (controller, kind, name) IN (VALUES {rows})",
        deleted.iter().map(|(key, _)| id(key)),
    )?;
    transaction.write_rows(
        "INSERT INTO observations (controller, kind, name, incarnation, summary, body) VALUES {rows}
         ON CONFLICT (controller, kind, name) DO UPDATE
         SET incarnation = excluded.incarnation, summary = excluded.summary, body = excluded.body",
        written.into_iter().filter_map(|(key, content)| {
            content.map(|(body, summary)| id(&key).chain([incarnation.to_string().into(), summary, body]))
        }),
    )?;
    let parameters = [Value::json_of(cursor), controller.into()];
    transaction.execute("UPDATE contacts SET progress = $1 WHERE controller = $2", &parameters)
}

pub fn drop_earlier_incarnations(
    transaction: &mut Transaction<'_>,
    controller: &str,
    incarnation: Nonce,
) -> Result<()> {
    let parameters = [controller.into(), incarnation.to_string().into()];
    transaction.execute("DELETE FROM observations WHERE controller = $1 AND incarnation <> $2", &parameters)
}

pub fn count_of(transaction: &mut Transaction<'_>, controller: &str) -> Result<u64> {
    const SQL: &str = "SELECT count(*) FROM observations WHERE controller = $1";
    Ok(transaction.all(SQL, &[controller.into()], |row| row[0].number())?.iter().sum())
}

fn node_rows(nodes: impl Iterator<Item = NodeId>) -> impl Iterator<Item = [Value; 1]> {
    nodes.map(|node| [node.to_string().into()])
}

pub fn drop_nodes(transaction: &mut Transaction<'_>, nodes: &[NodeId]) -> Result<()> {
    const SQL: &str = "DELETE FROM observations WHERE kind IN ('timeline', 'hardware') AND name IN ({rows})";
    transaction.write_rows(SQL, node_rows(nodes.iter().copied()))
}

/// By controller. With `only`, just those.
pub fn contacts(
    transaction: &mut Transaction<'_>,
    only: Option<&[&str]>,
) -> Result<HashMap<String, Contact>> {
    const SQL: &str = "SELECT controller, seen_unix_ms, clock_ahead_ms, progress,
            (SELECT body FROM observations o WHERE o.controller = c.controller AND kind = 'status'),
            (SELECT count(*) FROM observations o WHERE o.controller = c.controller AND kind = 'override')
        FROM contacts c";
    let mut contacts = HashMap::new();
    let visit = |row: &[Value]| {
        let contact = Contact {
            seen_unix_ms: row[1].number()?,
            clock_ahead_ms: row[2].integer()?,
            cursor: cursor_in(&row[3])?,
            standing: row[4].json().ok(),
            overrides: row[5].number()? as usize,
        };
        contacts.insert(row[0].text()?.into(), contact);
        Ok(())
    };
    match only {
        Some(names) => {
            let rows = names.iter().map(|&name| [name.into()]);
            transaction.for_rows(&format!("{SQL} WHERE controller IN ({{rows}})"), rows, visit)?
        }
        None => transaction.each(SQL, &[], visit)?,
    }
    Ok(contacts)
}

/// Each with its controller. One that only a newer replica can read is left out.
fn observed<T: DeserializeOwned>(
    transaction: &mut Transaction<'_>,
    filter: &str,
    parameters: &[Value],
) -> Result<Vec<(String, T)>> {
    let sql = format!("SELECT controller, body FROM observations WHERE {filter} ORDER BY controller");
    let rows =
        transaction.all(&sql, parameters, |row| Ok(Some(row[0].text()?.into()).zip(row[1].json().ok())))?;
    Ok(rows.into_iter().flatten().collect())
}

pub fn overrides(transaction: &mut Transaction<'_>) -> Result<Vec<(String, Override)>> {
    observed(transaction, "kind = 'override'", &[])
}

pub fn timelines(
    transaction: &mut Transaction<'_>,
    node: NodeId,
) -> Result<Vec<(String, Vec<TimelineEntry>)>> {
    observed(transaction, "kind = $1 AND name = $2", &kind_and_name(&ObservationKey::Timeline(node)))
}

/// With the time of its newest source, which decides between the controllers of a node that has moved.
pub type Dated<T> = (u64, T);

pub fn date_of(hardware: &Hardware) -> u64 {
    hardware.sources.last().map_or(0, |source| source.unix_ms)
}

pub fn hardware(transaction: &mut Transaction<'_>, node: NodeId) -> Result<Option<Hardware>> {
    let all =
        observed(transaction, "kind = $1 AND name = $2", &kind_and_name(&ObservationKey::Hardware(node)))?;
    Ok(all.into_iter().map(|(_, hardware)| hardware).max_by_key(date_of))
}

pub fn devices(transaction: &mut Transaction<'_>, node: NodeId) -> Result<Vec<Device>> {
    #[derive(Deserialize)]
    struct Brief {
        #[serde(default)]
        sources: Vec<FactSource>,
        #[serde(default)]
        devices: Vec<Device>,
    }
    let all = observed::<Brief>(
        transaction,
        "kind = $1 AND name = $2",
        &kind_and_name(&ObservationKey::Hardware(node)),
    )?;
    let newest =
        all.into_iter().map(|(_, one)| one).max_by_key(|one| one.sources.last().map(|source| source.unix_ms));
    Ok(newest.map(|one| one.devices).unwrap_or_default())
}

/// Each controller that has reported traits, with the sum of that report.
pub fn trait_sums(transaction: &mut Transaction<'_>) -> Result<Vec<(String, String)>> {
    const SQL: &str =
        "SELECT controller, summary FROM observations WHERE kind = 'traits' ORDER BY controller";
    transaction.all(SQL, &[], |row| Ok((row[0].text()?.into(), row[1].text()?.into())))
}

pub fn each_trait_report(
    transaction: &mut Transaction<'_>,
    controllers: &[&str],
    mut visit: impl FnMut(&str, TraitReport),
) -> Result<()> {
    const SQL: &str =
        "SELECT controller, body FROM observations WHERE kind = 'traits' AND controller IN ({rows})";
    transaction.for_rows(SQL, controllers.iter().map(|&name| [name.into()]), |row| {
        visit(row[0].text()?, row[1].json().unwrap_or_default());
        Ok(())
    })
}

pub fn summaries(
    transaction: &mut Transaction<'_>,
    nodes: impl Iterator<Item = NodeId>,
) -> Result<HashMap<NodeId, Dated<Summary>>> {
    latest(transaction, "hardware", nodes, |(unix_ms, _)| *unix_ms)
}

pub fn outcome(
    transaction: &mut Transaction<'_>,
    controller: &str,
    action: Nonce,
) -> Result<Option<Outcome>> {
    let [kind, name] = kind_and_name(&ObservationKey::Action(action));
    let found = observed(
        transaction,
        "kind = $1 AND name = $2 AND controller = $3",
        &[kind, name, controller.into()],
    );
    Ok(found?.pop().map(|(_, outcome)| outcome))
}

/// The latest that any controller saw of each node.
pub fn last_events(
    transaction: &mut Transaction<'_>,
    nodes: impl Iterator<Item = NodeId>,
) -> Result<HashMap<NodeId, TimelineEntry>> {
    latest(transaction, "timeline", nodes, |entry| entry.unix_ms)
}

/// For each node, the newest summary of this kind from any controller.
fn latest<T: DeserializeOwned>(
    transaction: &mut Transaction<'_>,
    kind: &str,
    nodes: impl Iterator<Item = NodeId>,
    time_of: fn(&T) -> u64,
) -> Result<HashMap<NodeId, T>> {
    let sql = format!("SELECT name, summary FROM observations WHERE kind = '{kind}' AND name IN ({{rows}})");
    let mut latest = HashMap::<NodeId, T>::new();
    transaction.for_rows(&sql, node_rows(nodes), |row| {
        let (node, entry): (NodeId, T) = (row[0].text()?.parse()?, row[1].json()?);
        if latest.get(&node).is_none_or(|other| time_of(other) < time_of(&entry)) {
            latest.insert(node, entry);
        }
        Ok(())
    })?;
    Ok(latest)
}
