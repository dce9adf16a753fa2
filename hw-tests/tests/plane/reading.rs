//! Reading what the programs print.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rackboot_lab::{Process, wait_until};
use serde_json::Value;

/// One field of each object in an array.
#[track_caller]
pub fn column(objects: &Value, field: &str) -> Vec<String> {
    objects.as_array().unwrap().iter().map(|object| object[field].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn names(objects: &Value) -> Vec<String> {
    column(objects, "name")
}

#[track_caller]
pub fn named(objects: &Value, name: &str) -> Value {
    let found = objects.as_array().unwrap().iter().find(|object| object["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {objects}")).clone()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

/// The JSON in a join token or an admin token.
#[track_caller]
pub fn inside(token: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split_once('.').unwrap().1).unwrap()).unwrap()
}

/// The message of a command that must fail. A server that starts instead fails the test, and does not hang it.
#[track_caller]
pub fn refusal_of(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    wait_until("the command is refused", || process.exit_status().is_some());
    assert_eq!(process.exit_status().unwrap().code(), Some(1), "{command:?} was not refused");
    process.log()
}
