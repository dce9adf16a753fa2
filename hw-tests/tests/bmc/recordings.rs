//! Trees that other projects recorded from real BMCs. They are not part of this repository.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::{assert_says, items, text};
use crate::rack::*;
use crate::stand_in::{Bmc, ROOT, Tree};

struct Machine {
    folder: &'static str,
    serial: &'static str,
    /// One of them is `mac`.
    macs: usize,
    mac: &'static str,
    gpus: usize,
    sockets: &'static str,
    memory_gib: u32,
    /// How many more machines its BMC has.
    siblings: usize,
}

const CRAY: Machine = Machine {
    folder: "cray-ex235n",
    serial: "DP20300012",
    macs: 1,
    mac: "00:40:a6:84:d5:ea",
    gpus: 4,
    sockets: "1",
    memory_gib: 256,
    siblings: 1,
};

/// None where the recordings are absent, which is a failure in CI.
fn recorded(folder: &str) -> Option<Tree> {
    let path = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/redfish")).join(folder);
    let Ok(json) = std::fs::read(path.join("tree.json")) else {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{} is missing", path.display());
        // The harness would hide what `eprintln!` prints.
        let _ = writeln!(std::io::stderr(), "skipped: {} is missing", path.display());
        return None;
    };
    Some(Tree(serde_json::from_slice(&json).unwrap()))
}

fn rack_with(machine: &Machine, tree: Tree) -> (Rack, Bmc) {
    let rack = Rack::empty();
    let bmc = rack.plug_in_bmc(1, tree);
    rack.daemon.cli(&format!("node add n1 --mac {} --ip 192.0.2.11 --bmc-ip {}", machine.mac, bmc_ip(1)));
    rack.log_in("");
    (rack, bmc)
}

#[track_caller]
fn assert_is(facts: &Value, machine: &Machine) {
    let macs = each(facts, "network.device", "mac");
    assert!(macs.contains(&machine.mac.into()), "{macs:?}");
    let found = json!({
        "serial": attribute(facts, "system.dmiid", "product_serial"),
        "macs": [macs.len(), items(&facts["macs"]).len()],
        "accelerators": each(facts, "accelerator.device", "kind"),
        "sockets": attribute(facts, "cpu.topology", "socket_count"),
        "memory": attribute(facts, "memory.size", "installed_mib"),
    });
    let expected = json!({
        "serial": machine.serial,
        "macs": [machine.macs, machine.macs],
        "accelerators": vec!["gpu"; machine.gpus],
        "sockets": machine.sockets,
        "memory": (machine.memory_gib * 1024).to_string(),
    });
    assert_eq!(found, expected);
}

fn check(machine: Machine) {
    let Some(tree) = recorded(machine.folder) else { return };
    let (rack, bmc) = rack_with(&machine, tree);
    let facts = rack.facts("n1");
    assert_is(&facts, &machine);
    assert_eq!(rack.unknown("server").len(), machine.siblings);

    bmc.with(|service| service.tree[ROOT]["ProtocolFeaturesSupported"] = Value::Null);
    let (plain_rack, _plain_bmc) = rack_with(&machine, bmc.with(|service| service.tree.clone()));
    assert_eq!(plain_rack.facts("n1")["features"], facts["features"], "$expand changes the facts");

    if machine.siblings == 0 {
        assert_eq!(rack.power("cycle n1 --boot network"), ["n1 cycled"]);
        assert_eq!(bmc.commands(), ["Pxe", "ForceOff", "On"]);
    }
}

#[test]
fn dell_poweredge_r750() {
    check(Machine {
        folder: "dell-poweredge-r750",
        serial: "CNIVC0014M0388",
        macs: 5,
        mac: "b8:3f:d2:90:97:c4",
        gpus: 1,
        sockets: "2",
        memory_gib: 512,
        siblings: 0,
    });
}

#[test]
fn hpe_proliant_xl675d() {
    check(Machine {
        folder: "hpe-proliant-xl675d",
        serial: "JS05NP0896",
        macs: 6,
        mac: "b4:96:91:67:d8:e8",
        gpus: 8,
        sockets: "2",
        memory_gib: 256,
        siblings: 0,
    });
}

#[test]
fn supermicro_sys_821ge() {
    check(Machine {
        folder: "supermicro-sys-821ge-tnhr",
        serial: "S889914X3710910",
        macs: 11,
        mac: "7c:c2:55:79:3f:8e",
        gpus: 8,
        sockets: "2",
        memory_gib: 2048,
        siblings: 0,
    });
}

#[test]
fn nvidia_dgx_h100() {
    check(Machine {
        folder: "nvidia-dgx-h100",
        serial: "1662923610124",
        macs: 5,
        mac: "5c:ff:35:fe:04:b1",
        gpus: 8,
        sockets: "2",
        memory_gib: 2048,
        siblings: 0,
    });
}

#[test]
fn cray_ex235n() {
    check(CRAY);
}

#[test]
fn the_second_node_of_a_cray_blade_is_approved_and_switched_through_the_first() {
    let Some(tree) = recorded(CRAY.folder) else { return };
    let (rack, bmc) = rack_with(&CRAY, tree);
    let second = Machine { mac: "00:40:a6:84:d5:eb", ..CRAY };
    let unknown = rack.unknown("server");
    let listed: Vec<_> = unknown.iter().map(|one| [text(&one["id"]), text(&one["state"])]).collect();
    assert_eq!(listed, [[second.mac, "seen"]]);

    rack.daemon.cli(&format!("discover approve {} --name n2 --ip 192.0.2.12", second.mac));
    assert!(rack.unknown("server").is_empty());
    assert_is(&rack.facts("n1"), &CRAY);
    assert_is(&rack.facts("n2"), &second);

    assert_eq!(rack.power("off n2 --graceful"), ["n2 off"]);
    assert_eq!(rack.power("status all"), ["n2 off", "n1 on"]);
    assert_eq!(rack.power("cycle n1"), ["n1 cycled"]);
    // Cray has no boot override.
    assert_says(&failure(&rack.daemon, "power on n2 --boot network"), "--boot");
    let commands: Vec<String> = bmc.with(|service| {
        let short = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        service.commands.iter().map(|command| format!("{} {}", short(&command.path), command.word)).collect()
    });
    assert_eq!(commands, ["Node1 Off", "Node0 ForceOff", "Node0 On"]);
    assert_says(&failure(&rack.daemon, "console n2"), "shares its BMC");
}
