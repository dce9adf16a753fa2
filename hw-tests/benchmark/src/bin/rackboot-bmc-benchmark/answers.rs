//! What the commands must print with `--json`. Each check panics on a wrong answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::machine::{
    BIOS, CORES_PER_SOCKET, CPU, DIMM_MIB, DRIVE_BYTES, DRIVES, MAKER, Machine, NICS, SOCKETS, dimm_slot,
};
use crate::records;
use crate::simulated::tree::{BMC_FIRMWARE, cards};
use crate::simulated::{Bmc, Fault};

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

fn names(machines: impl Iterator<Item = Machine>) -> BTreeSet<String> {
    machines.map(|machine| machine.node.name()).collect()
}

/// Of host ranges such as `n[000001-000004,000007]`.
fn names_in(ranges: &Value) -> BTreeSet<String> {
    let number = |digits: &str| digits.parse::<u32>().expect("a node's number");
    let spans = text(ranges).split(['n', '[', ']', ',']).filter(|span| !span.is_empty());
    let ends = spans.map(|span| span.split_once('-').unwrap_or((span, span)));
    names(ends.flat_map(|(first, last)| number(first)..=number(last)).map(Machine::probed))
}

/// Pairs each BMC with its row of `bmc list`, whose state must be the right one unless it is `waiting`.
pub fn bmc_rows<'a>(listing: &'a Value, bmcs: &'a [Arc<Bmc>]) -> Vec<(&'a Bmc, &'a Value)> {
    assert_eq!(items(listing).len(), bmcs.len(), "wrong number of BMCs listed");
    let check = |(bmc, row): (&'a Arc<Bmc>, &'a Value)| {
        let state = match bmc.fault {
            None => "ok",
            Some(Fault::RefusesLogin) => "refused",
            Some(Fault::RefusesConnections) => "ipmi",
            // So it looks if its last contact was while it was unplugged.
            Some(Fault::HangsInHandshake) if row["state"] == "ipmi" => "ipmi",
            Some(_) => "failing",
        };
        assert_eq!(row["node"], bmc.machine.node.name(), "wrong order of BMCs");
        assert!(
            row["state"] == state || row["state"] == "waiting",
            "{:?} should be {state}: {row}",
            bmc.fault
        );
        (&**bmc, row)
    };
    bmcs.iter().zip(items(listing)).map(check).collect()
}

pub fn check_refused_logins(bmcs: &[Arc<Bmc>]) {
    for bmc in bmcs {
        let allowed = u64::from(bmc.fault == Some(Fault::RefusesLogin));
        assert_eq!(bmc.refused_logins.load(Relaxed), allowed, "refused logins at {:?}", bmc.machine.node);
    }
}

/// `node facts`, for a node that only its BMC has described.
pub fn check_crawled_facts(facts: &Value, machine: Machine) {
    let (node, cores) = (machine.node, SOCKETS * CORES_PER_SOCKET);
    let summary = json!({
        "vendor": MAKER, "model": machine.model, "cpu": CPU, "sockets": SOCKETS, "cores": cores,
        "threads": 2 * cores, "memory_gib": machine.memory_mib() / 1024, "bios": BIOS,
        "accelerators": format!("{} x gpu", machine.gpus), "bmc_firmware": BMC_FIRMWARE,
    });
    for (key, expected) in summary.as_object().into_iter().flatten() {
        assert_eq!(&facts["summary"][key], expected, "wrong {key} of {node:?}");
    }
    assert_eq!(facts["serial"], machine.serial("system", 0), "wrong serial number of {node:?}");
    let dmi = &facts["features"]["attributes"]["system.dmiid"]["elements"];
    assert_eq!(dmi["product_uuid"], machine.uuid(), "wrong UUID of {node:?}");

    let check = |feature: &str, keys: &[&str], mut expected: Vec<String>| {
        let describe =
            |one: &Value| Vec::from_iter(keys.iter().map(|key| text(&one["attributes"][key]))).join(" ");
        let mut found =
            Vec::from_iter(items(&facts["features"]["instances"][feature]["elements"]).iter().map(describe));
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected, "wrong {feature} of {node:?}");
    };
    let dimm = |index| format!("{} {DIMM_MIB} {}", dimm_slot(index), machine.serial("dimm", index));
    check("memory.module", &["slot", "size_mib", "serial"], machine.dimms().map(dimm).collect());
    let drive = |index| format!("{DRIVE_BYTES} {}", machine.serial("drive", index));
    check("storage.block", &["size_bytes", "serial"], (0..DRIVES).map(drive).collect());
    check(
        "accelerator.device",
        &["serial"],
        (0..machine.gpus).map(|gpu| machine.serial("card", gpu)).collect(),
    );
    check("network.device", &["mac"], (0..NICS).map(|nic| machine.mac(nic)).collect());
    check("bmc.interface", &["mac", "ip"], vec![format!("{} {}", machine.bmc_mac(), machine.bmc_address())]);
    let functions = cards(machine).into_iter().flat_map(|(chip, count)| {
        vec![format!("{:04x} {:04x} {:04x}", chip.class, chip.vendor, chip.device); count as usize]
    });
    check("pci.device", &["class", "vendor", "device"], functions.collect());
}

/// `node facts` must give back every feature that was sent.
pub fn check_probed_facts(facts: &Value, machine: Machine) {
    for (kind, features) in records::features(machine).as_object().into_iter().flatten() {
        for (name, sent) in features.as_object().into_iter().flatten() {
            assert_eq!(&facts["features"][kind][name], sent, "wrong {name} of {:?}", machine.node);
        }
    }
}

/// `node diff`. Each family is the machines of one model that have facts.
pub fn check_comparison(comparison: &Value, families: [&[Machine]; 2]) {
    assert_eq!(items(&comparison["families"]).len(), families.len(), "wrong families: {comparison}");
    for machines in families {
        let product = format!("{MAKER} {}", machines[0].model);
        let family = items(&comparison["families"]).iter().find(|family| family["product"] == product);
        let family = family.unwrap_or_else(|| panic!("no {product} in {comparison}"));
        let expected = |is_odd| names(machines.iter().copied().filter(|one| one.lacks_a_dimm() == is_odd));
        let odd: BTreeSet<_> = items(&family["odd"]).iter().flat_map(|odd| names_in(&odd["nodes"])).collect();
        assert!(
            odd == expected(true) && names_in(&family["alike"]) == expected(false),
            "wrong family: {family}"
        );
    }
}

/// `discover check`.
pub fn check_findings(findings: &Value, extra: usize, missing: usize) {
    let count = |kind: &str| items(findings).iter().filter(|finding| finding["kind"] == kind).count();
    let found = (count("extra"), count("missing"), items(findings).len());
    assert_eq!(found, (extra, missing, extra + missing), "wrong findings: {:.2000}", findings.to_string());
}

/// `power status`.
pub fn check_power<'a>(actions: &Value, asked: impl Iterator<Item = &'a Arc<Bmc>>) {
    let (on, failed): (Vec<_>, _) =
        asked.partition(|bmc| matches!(bmc.fault, None | Some(Fault::HangsInCrawl)));
    let results = items(&actions[0]["outcome"]["results"]);
    let found = |is_wanted: fn(&&Value) -> bool| -> BTreeSet<String> {
        results.iter().filter(is_wanted).flat_map(|result| names_in(&result["nodes"])).collect()
    };
    let [on, failed] = [on, failed].map(|bmcs| names(bmcs.iter().map(|bmc| bmc.machine)));
    assert!(found(|result| result["message"] == "on") == on, "wrong nodes are on: {actions}");
    assert!(found(|result| result["is_failure"] == true) == failed, "wrong nodes failed: {actions}");
}
