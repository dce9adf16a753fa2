//! What simulated controllers report, in the words of a real one.

use rackboot_benchmark::servers::rackboot::PROFILE;
use rackboot_benchmark::site::Node;
use serde_json::{Value, json};

use crate::inventory::Rack;

const BOOTED_UNIX_MS: u64 = 1_767_225_600_000;

pub fn status(accepted: &str, rack: &Rack, revision: u64, has_files: bool) -> Value {
    let nodes = rack.size();
    let bootable = if has_files { nodes } else { 0 };
    let standing = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "accepted": accepted,
        "held": null,
        "readiness": {
            "nodes": nodes, "nodes_bootable": bootable,
            "nodes_on_own_disk": 0, "nodes_waiting": 0, "obstacles": [], "installs": [],
            "boots": [{ "nodes": rack.host_range(), "profile": PROFILE, "revision": revision }],
        },
        "set_aside": [],
        "conditions": [],
    });
    json!({ "key": "status", "value": standing })
}

pub fn timeline(node: Node, id: &str) -> Value {
    json!({ "key": format!("timeline/{id}"), "value": timeline_of(node) })
}

/// One boot, from the firmware's first request to the system's.
pub fn timeline_of(node: Node) -> Vec<Value> {
    let address = node.address();
    let events = [
        ("dhcp", "offered", format!("offered {address} and the uefi-x64 loader over TFTP")),
        ("dhcp", "acknowledged", format!("acknowledged {address} and the uefi-x64 loader over TFTP")),
        ("tftp", "sent", "sent loaders/uefi-x64 (174080 bytes)".into()),
        ("dhcp", "offered", format!("offered {address} and the boot script to iPXE")),
        ("dhcp", "acknowledged", format!("acknowledged {address} and the boot script to iPXE")),
        ("http", "script", "sent the boot script for profile compute, revision 1".into()),
        ("http", "sent", "sent profiles/compute/1/kernel (1048576 bytes)".into()),
        ("http", "sent", "sent profiles/compute/1/initrd0 (1048576 bytes)".into()),
        ("dhcp", "offered", format!("offered {address}")),
        ("dhcp", "acknowledged", format!("acknowledged {address}")),
    ];
    let entry = |((protocol, kind, message), position): (_, u64)| {
        let unix_ms = BOOTED_UNIX_MS + u64::from(node.0) + position * 700;
        json!({
            "unix_ms": unix_ms, "first_unix_ms": unix_ms, "count": 1,
            "protocol": protocol, "kind": kind, "message": message,
        })
    };
    events.into_iter().zip(0..).map(entry).collect()
}
