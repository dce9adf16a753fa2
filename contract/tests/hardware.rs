//! Merging what several sources say, on seeded racks whose truth is known.

use rackboot_contract::addressing::Addressing;
use rackboot_contract::edit::{self, Context};
use rackboot_contract::hardware::{Identity, Observed, Origin, Sighting, Survey, accelerator, is_serial};
use rackboot_contract::intent::Intent;
use rackboot_contract::model::{Mac, NodeId};
use serde_json::json;

const MACHINES: u8 = 12;
/// The USB link to the BMC, as a source that does not know it for that would list it.
const IN_EVERY_MACHINE: Mac = Mac([0xbe, 0x3a, 0xf2, 0xb6, 0x05, 0xff]);

/// The last byte of every address, and every survey's time, is the machine's number.
fn mac(port: u8, machine: u8) -> Mac {
    Mac([2, 0, 0, 0, port, machine])
}

/// Nodes that have a BMC, and no MAC address.
fn declared() -> Intent {
    let node = |number| json!({"name": format!("n{number}"), "interfaces": [{"ip": format!("192.0.2.{}", 10 + number)}], "bmc": {"ip": format!("192.0.2.{}", 100 + number)}});
    edited(&Intent::default(), json!({"apply": {"nodes": (0..MACHINES).map(node).collect::<Vec<_>>()}}))
}

fn edited(intent: &Intent, edit: serde_json::Value) -> Intent {
    let context = Context {
        addressing: &Addressing::anywhere(),
        leases: &Default::default(),
        now_unix_ms: 0,
        first_new_id: NodeId(0),
        sheets: None,
    };
    edit::plan(intent, serde_json::from_value(edit).unwrap(), context).map(|plan| plan.next).unwrap()
}

/// Also returns the machines whose records all have a MAC address in common.
fn rack(random: &mut fastrand::Rng) -> (Observed, Vec<u8>) {
    let (mut observed, mut joinable) = (Observed::default(), Vec::new());
    for number in 0..MACHINES {
        let uuids = [
            "0".repeat(32),
            "f".repeat(32),
            "03000200040005000006000700080009".into(),
            format!("4c4c45440035341080500000000000{number:02x}"),
        ];
        let (uuid, serial) =
            (random.choice(uuids).unwrap(), if random.bool() { "TWIN".into() } else { format!("S{number}") });
        let identity = |has_macs: bool| Identity {
            macs: [mac(1, number), mac(2, number)]
                .into_iter()
                .chain([IN_EVERY_MACHINE])
                .filter(|_| has_macs)
                .collect(),
            serials: vec![serial.clone()],
            uuid: Some(uuid.clone()),
            ..Identity::default()
        };
        // Two of each source always have the shared address, since it cannot be known as shared before that.
        let (is_probed, is_read, lists_macs) =
            (number < 2 || random.bool(), number < 2 || random.bool(), number < 2 || random.bool());
        let redfish = Origin::Redfish { node: NodeId(number.into()), system: "/redfish/v1/Systems/1".into() };
        for (origin, identity) in [
            (Origin::Probe(mac(1, number)), is_probed.then(|| identity(true))),
            (redfish, is_read.then(|| identity(lists_macs))),
        ] {
            observed.surveys.extend(identity.map(|identity| Survey {
                origin,
                unix_ms: number.into(),
                identity,
            }));
        }
        for port in 1..=random.u8(1..=2) {
            observed.sightings.push(Sighting {
                mac: Some(mac(port, number)),
                boots: true,
                uuid: Some(uuid.clone()),
                ..Sighting::default()
            });
        }
        joinable.extend((if is_read { lists_macs } else { is_probed }).then_some(number));
    }
    (observed, joinable)
}

/// For each merged machine, the true machine of each of its records.
fn truths(observed: &Observed, intent: &Intent) -> Vec<Vec<u8>> {
    let machines = observed.machines(&intent.inventory);
    let numbers = machines.iter().map(|machine| {
        let sighted = machine.sightings.iter().map(|sighting| sighting.mac.unwrap().0[5]);
        sighted.chain(machine.surveys.iter().map(|survey| survey.unix_ms as u8)).collect()
    });
    let mut numbers: Vec<Vec<u8>> = numbers.collect();
    numbers.sort();
    numbers
}

#[test]
fn no_two_machines_are_merged_and_the_order_of_records_decides_nothing() {
    let intent = declared();
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut observed, joinable) = rack(&mut random);
        let found = truths(&observed, &intent);
        assert!(
            found.iter().all(|records| records.iter().all(|number| *number == records[0])),
            "seed {seed}: {found:?}"
        );
        for number in joinable {
            assert_eq!(
                found.iter().filter(|records| records[0] == number).count(),
                1,
                "seed {seed}: machine {number}"
            );
        }
        random.shuffle(&mut observed.sightings);
        random.shuffle(&mut observed.surveys);
        assert_eq!(truths(&observed, &intent), found, "seed {seed}");
    }
}

#[test]
fn what_makers_leave_in_an_empty_field_is_no_serial_number() {
    for filler in [
        "",
        " ",
        "To Be Filled By O.E.M.",
        "Default string",
        "0123456789",
        "1234567890",
        "0000000",
        "N/A",
        ".....",
    ] {
        assert!(!is_serial(filler), "{filler:?}");
    }
    for serial in ["F54P1G3", "1662923610124", "S889914X3710910", "7"] {
        assert!(is_serial(serial), "{serial:?}");
    }
}

#[test]
fn consoles_and_chipset_engines_are_no_accelerators() {
    for ((class, vendor, device), kind) in [
        ((0x0302, 0x10de, 0x2330), Some("gpu")),
        ((0x0380, 0x1002, 0x740c), Some("gpu")),
        ((0x1200, 0x1002, 0x74a1), Some("gpu")),
        ((0x1200, 0x1da3, 0x1020), Some("ai")),
        ((0x1200, 0x19e5, 0xd801), Some("ai")),
        ((0x1200, 0x10ee, 0x5004), Some("fpga")),
        ((0x0b40, 0x1bcf, 0x001c), Some("vector")),
        ((0x0300, 0x1a03, 0x2000), None),
        ((0x0300, 0x19e5, 0x1711), None),
        ((0x0300, 0x1002, 0x515e), None),
        ((0x0680, 0x10de, 0x22a3), None),
        ((0x0b40, 0x8086, 0x37c8), None),
    ] {
        assert_eq!(accelerator::kind_of(class, vendor, device), kind, "{vendor:04x}:{device:04x}");
    }
}

#[test]
fn the_machine_behind_a_wrong_bmc_address_is_not_the_node() {
    let edit = json!({"set_nodes": {"nodes": "n1", "patch": {"mac": mac(1, 1)}}});
    let intent = edited(&declared(), edit);
    let survey = |origin, number: u8| Survey {
        origin,
        unix_ms: 0,
        identity: Identity {
            macs: vec![mac(1, number)],
            serials: vec![format!("S{number}")],
            ..Identity::default()
        },
    };
    for (listed, count, is_wrong) in [(1, 1, false), (3, 2, true)] {
        let redfish = Origin::Redfish { node: NodeId(1), system: "/1".into() };
        let surveys = vec![survey(Origin::Probe(mac(1, 1)), 1), survey(redfish, listed)];
        let observed = Observed { surveys, sightings: Vec::new() };
        let machines = observed.machines(&intent.inventory);
        assert_eq!(machines.len(), count);
        assert_eq!(machines.iter().any(|machine| machine.wrongly_managed_as().is_some()), is_wrong);
    }
}
