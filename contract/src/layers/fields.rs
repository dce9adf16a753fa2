//! An object as named fields, which are what an override is made of.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::sync::FieldOverride;

const INTERFACES: &str = "interfaces";
const TABLES: [&str; 6] = ["labels", "vars", "files", "architectures", "templates", "bmc"];
const ADDRESSES: [&str; 3] = ["mac", "ip", "ipv6"];

pub(super) fn to_value(object: &impl Serialize) -> Value {
    serde_json::to_value(object).expect("our types have only text keys")
}

fn flatten(object: &Value) -> BTreeMap<String, Value> {
    let entries = |table: &Value| table.as_object().cloned().unwrap_or_default();
    let mut fields = BTreeMap::new();
    for (field, value) in entries(object) {
        if TABLES.contains(&&*field) {
            fields.extend(entries(&value).into_iter().map(|(key, value)| (format!("{field}.{key}"), value)));
        } else if let Some(interfaces) = value.as_array().filter(|_| field == INTERFACES) {
            for mut interface in interfaces.iter().map(entries) {
                let name = interface.remove("name");
                let stem = name.as_ref().and_then(Value::as_str).map(|name| format!("{INTERFACES}.{name}."));
                let stem = stem.unwrap_or_default();
                fields.extend(interface.into_iter().map(|(key, value)| (format!("{stem}{key}"), value)));
            }
        } else {
            fields.insert(field, value);
        }
    }
    fields
}

fn set(table: &mut Value, key: &str, value: &Value) {
    match table.as_object_mut() {
        Some(table) if value.is_null() => drop(table.remove(key)),
        Some(table) => drop(table.insert(key.into(), value.clone())),
        None => {}
    }
}

/// With no name, the first.
fn interface<'a>(object: &'a mut Map<String, Value>, name: Option<&str>) -> Option<&'a mut Value> {
    let interfaces = object.get_mut(INTERFACES)?.as_array_mut()?;
    let found = interfaces.iter().position(|other| name.is_none_or(|name| other["name"] == name));
    let position = found.unwrap_or_else(|| {
        interfaces.push(json!({ "name": name }));
        interfaces.len() - 1
    });
    interfaces.get_mut(position)
}

/// On the plane the fields come from a controller, so none may cause a panic.
fn lay_over(mut object: Value, fields: &[FieldOverride]) -> Value {
    for FieldOverride { field, local, .. } in fields {
        let Some(entries) = object.as_object_mut() else { break };
        let (table, key) = match field.split_once('.') {
            Some((table, key)) if TABLES.contains(&table) => {
                (Some(entries.entry(table).or_insert(json!({}))), key)
            }
            Some((INTERFACES, rest)) => {
                let (name, key) = rest.split_once('.').unwrap_or((rest, ""));
                (interface(entries, Some(name)), key)
            }
            _ if ADDRESSES.contains(&&**field) => (interface(entries, None), &**field),
            _ => (Some(&mut object), &**field),
        };
        table.into_iter().for_each(|table| set(table, key, local));
    }
    if let Some(entries) = object.as_object_mut() {
        entries.retain(|_, value| value.as_object().is_none_or(|table| !table.is_empty()));
        if let Some(interfaces) = entries.get_mut(INTERFACES).and_then(Value::as_array_mut) {
            interfaces.retain(|interface| ADDRESSES.iter().any(|&key| !interface[key].is_null()));
        }
    }
    object
}

/// `object` with the local value of each field.
pub(super) fn overridden<T: Serialize + DeserializeOwned>(
    object: &T,
    fields: &[FieldOverride],
) -> Result<T, String> {
    serde_json::from_value(lay_over(to_value(object), fields)).map_err(|error| error.to_string())
}

/// With no `upstream`, every field that `local` has.
pub(super) fn differences<T: Serialize + PartialEq>(upstream: Option<&T>, local: &T) -> Vec<FieldOverride> {
    if upstream == Some(local) {
        return Vec::new();
    }
    let (upstream, local) = (to_value(&upstream), to_value(local));
    let mut pairs: BTreeMap<String, (Value, Value)> =
        flatten(&upstream).into_iter().map(|(field, value)| (field, (value, Value::Null))).collect();
    flatten(&local).into_iter().for_each(|(field, value)| pairs.entry(field).or_default().1 = value);
    let differing = pairs.into_iter().filter(|(_, (upstream, local))| upstream != local);
    let mut fields: Vec<_> =
        differing.map(|(field, (upstream, local))| FieldOverride { field, local, upstream }).collect();
    // Fields cannot say that the interfaces are in another order.
    if !upstream.is_null() && lay_over(upstream.clone(), &fields)[INTERFACES] != local[INTERFACES] {
        fields.retain(|one| !one.field.starts_with(INTERFACES) && !ADDRESSES.contains(&&*one.field));
        let [local, upstream] = [&local, &upstream].map(|object| object[INTERFACES].clone());
        fields.push(FieldOverride { field: INTERFACES.into(), local, upstream });
    }
    fields
}

/// The interface that a field belongs to, if that has a name.
pub(super) fn interface_of(field: &str) -> Option<&str> {
    field.strip_prefix(INTERFACES)?.split('.').nth(1)
}

/// Whether `field` is `chosen` or lies below it, as `labels.rack` does below `labels`.
pub(super) fn is_within(field: &str, chosen: &str) -> bool {
    let is_table = TABLES.contains(&chosen) || chosen.starts_with(INTERFACES);
    field.strip_prefix(chosen).is_some_and(|rest| rest.is_empty() || (is_table && rest.starts_with('.')))
}
