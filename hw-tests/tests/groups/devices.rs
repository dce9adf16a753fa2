//! Cards as a probe and a BMC report them.

use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::{assert_says, items, text};
use crate::nodes::*;
use crate::rack::{attempt, failure};
use crate::stand_in::{SYSTEM, Tree, error};

fn processor(slot: u8, serial: u8) -> Value {
    json!({
        "Id": format!("GPU{slot}"), "ProcessorType": "GPU", "Manufacturer": "NVIDIA", "Model": "H100 SXM",
        "SerialNumber": format!("CARD{serial:04}"),
    })
}

/// Each card's serial number is that of its slot.
fn tree_with(slots: impl IntoIterator<Item = u8>) -> Tree {
    let mut tree = Tree::of_node(1);
    tree.list(SYSTEM, "Processors", slots.into_iter().map(|slot| processor(slot, slot)));
    tree
}

#[test]
fn a_card_that_a_probe_misses_is_a_fault_until_it_is_back_or_forgotten() {
    let (rack, mut seven) = (Rack::of_nodes(1), gpus(8));
    seven.remove(3);
    rack.report_gpus(1, 8);
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[0-7]"]);
    rack.report(1, &seven, "gpu.count=7,gpu.total=8");
    rack.wait_for_failing("DevicesHealthy", Some("n1: 7 of 8 GPUs"));
    assert_says(&rack.daemon.cli("status"), "n1: 7 of 8 GPUs");
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu 0000:04:00 missing"]);
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[0-6]"]);

    rack.report_gpus(1, 8);
    rack.wait_for_failing("DevicesHealthy", None);
    assert_says(&rack.daemon.cli("device history n1"), "found again");
    rack.report(1, &seven, "gpu.count=7");
    rack.daemon.cli("device forget n1 0000:04:00.0");
    wait_for_members(&rack.daemon, "gpu.count=7,gpu.total=7", "n1");
    rack.wait_for_failing("DevicesHealthy", None);
}

#[test]
fn a_probe_that_cannot_read_the_bus_misses_nothing() {
    let rack = Rack::of_nodes(2);
    rack.daemon.cli("group set gpu --fact accelerator.device:count>=2");
    rack.report_gpus(1, 2);
    rack.probe(1, None);
    // Reports are evaluated in their order.
    rack.report_gpus(2, 0);
    assert_eq!(unhealthy(&rack.daemon), [""; 0]);
    assert_eq!(["gpu.count=2", "@gpu"].map(|one| members(&rack.daemon, one)), ["n1", "n1"]);
}

#[test]
fn a_degraded_card_and_one_in_maintenance_count_nowhere() {
    let (rack, mut cards) = (Rack::of_nodes(1), gpus(8));
    rack.daemon.cli("group set whole --fact pci.device:vendor=10de,count>=8");
    cards[3].width = 8;
    rack.report(1, &cards, "gpu.count=7");
    rack.wait_for_failing("DevicesHealthy", Some("7 of 8 GPUs"));
    assert_says(&rack.daemon.cli("device list --unhealthy"), "8/16");
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[0-2,4-7]"]);
    assert_eq!(members(&rack.daemon, "@whole"), "");
    rack.daemon.cli("device enable n1 04:00");
    wait_for_members(&rack.daemon, "@whole", "n1");

    rack.daemon.cli("device maintain @whole 0000:01:00");
    wait_for_members(&rack.daemon, "@whole", "");
    rack.wait_for_failing("DevicesHealthy", None);
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu 0000:01:00 maintenance"]);
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[1-7]"]);
    assert_says(&failure(&rack.daemon, "device maintain n1 09:00"), "no device");
    assert_says(&failure(&rack.daemon, "device forget n1 01:00"), "only a missing or replaced one");
}

#[test]
fn each_kind_of_any_maker_is_a_device_and_accelerators_are_in_gres_conf() {
    let rack = Rack::of_nodes(2);
    let cards = [
        Card::new(1, ["038000", "1002", "740f"]),
        Card::new(2, ["038000", "1002", "740f"]),
        Card::new(3, ["120000", "10ee", "5004"]),
        Card::new(4, ["120000", "abcd", "0001"]),
        Card::new(5, ["020000", "15b3", "a2dc"]),
        Card::new(6, ["010802", "144d", "a80a"]),
        Card::new(7, ["020700", "15b3", "101b"]),
    ];
    rack.report(1, &cards, "gpu.vendor=amd");
    let listed = rack.daemon.json("device list");
    let kinds: Vec<_> = items(&listed[0]["devices"]).iter().map(|one| text(&one["kind"])).collect();
    assert_eq!(kinds, ["gpu", "gpu", "fpga", "ai", "smartnic", "nvme"]);
    assert_eq!(
        rack.gres_of(1),
        [
            "Name=gpu File=/dev/dri/renderD[128-129]",
            "Name=fpga Count=1 Flags=CountOnly",
            "Name=ai Count=1 Flags=CountOnly"
        ]
    );
    assert_eq!(rack.gres_of(2), [""; 0]);

    let template = "{% for one in gres %}{{ one.name }}:{{ one.count }};{% endfor %}";
    let profile =
        json!({"name": "linux", "select": "all", "kernel": "vmlinuz", "templates": {"gres.conf": template}});
    rack.daemon.cli(&applying(&rack.daemon, json!({"profiles": [profile]})));
    assert_eq!(rack.gres_of(1), ["gpu:2;fpga:1;ai:1;"]);
}

#[test]
fn a_bmc_reports_7_of_8_gpus_and_then_the_spare() {
    let rack = Rack::empty();
    let bmc = rack.node_with(1, tree_with(1..=8));
    rack.daemon.cli("device profile set hgx gpu=8:h100");
    let fitting = || rack.daemon.json("group capacity")[0]["device_profiles"]["hgx"]["total"].take();
    rack.log_in("");
    wait_for_members(&rack.daemon, "gpu.count=8,gpu.vendor=nvidia", "n1");
    assert_eq!(fitting(), 1);

    bmc.with(|service| service.tree = tree_with(1..=7));
    rack.daemon.cli("bmc refresh");
    rack.wait_for_failing("DevicesHealthy", Some("n1: 7 of 8 GPUs"));
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu GPU8 missing"]);
    assert_eq!(fitting(), Value::Null);

    let cards = (1..=7).map(|slot| processor(slot, slot)).chain([processor(8, 99)]);
    bmc.with(|service| service.tree.list(SYSTEM, "Processors", cards));
    rack.daemon.cli("bmc refresh");
    rack.wait_for_failing("DevicesHealthy", None);
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu GPU8 replaced"]);
    assert_says(&rack.daemon.cli("device history n1"), "replaced by CARD0099");
    assert_eq!(fitting(), 1);
    rack.daemon.cli("device forget n1 CARD0008");
    assert_eq!(unhealthy(&rack.daemon), [""; 0]);
}

#[test]
fn a_bmc_that_fails_or_whose_machine_is_off_misses_nothing() {
    let rack = Rack::empty();
    let bmc = rack.node_with(1, tree_with(1..=4));
    rack.daemon.cli(&crate::fixture::add_node(2));
    rack.log_in("");
    wait_for_members(&rack.daemon, "gpu.count=4", "n1");
    let assert_unchanged = |round| {
        attempt(&rack.daemon, "bmc refresh");
        // Once a later report shows, the BMC's has been evaluated.
        rack.probe(2, Some(&gpus(round)));
        wait_for_members(&rack.daemon, &format!("gpu.count={round}"), "n2");
        assert_eq!(unhealthy(&rack.daemon), [""; 0], "round {round}");
        assert_eq!(members(&rack.daemon, "gpu.count=4"), "n1", "round {round}");
    };
    bmc.habit(|request, _| request.path.ends_with("/GPU2").then(|| error(500, "Base.1.8.InternalError")));
    assert_unchanged(1);
    bmc.habit(|_, _| None);
    for (round, slots) in [(2, 0), (3, 2)] {
        bmc.with(|service| {
            service.tree = tree_with(1..=slots);
            service.tree[SYSTEM]["PowerState"] = json!("Off");
        });
        assert_unchanged(round);
    }
}

#[test]
fn a_bmc_that_still_lists_a_card_does_not_hide_that_the_probe_misses_it() {
    let rack = Rack::of_nodes(0);
    let _bmc = rack.node_with(1, tree_with(1..=8));
    rack.log_in("");
    rack.report(1, &gpus(8), "gpu.count=8,cpu.cores=4");
    rack.report_gpus(1, 7);
    rack.daemon.cli("bmc refresh");
    rack.wait_for_failing("DevicesHealthy", Some("n1: 7 of 8 GPUs"));
    assert_eq!(unhealthy(&rack.daemon), ["n1 gpu 0000:08:00 missing"]);
    assert_eq!(derived_labels(&rack.daemon, "n1")["gpu.model"], "H100 SXM");
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/nvidia[0-6]"]);
}

#[test]
fn cards_of_two_makers_each_get_their_own_drivers_files() {
    let rack = Rack::of_nodes(1);
    let radeon = Card::new(1, ["030000", "1002", "164e"]);
    rack.report(1, &[&[radeon], &gpus(3)[1..]].concat(), "gpu.count=3,gpu.vendor=nvidia");
    assert_eq!(rack.gres_of(1), ["Name=gpu File=/dev/dri/renderD128", "Name=gpu File=/dev/nvidia[0-1]"]);
    assert_says(&rack.daemon.cli("group export slurm"), " Gres=gpu:3");
    assert_says(&rack.daemon.cli("device profile set two gpu=2:10de:2330"), "1 node");
}

#[test]
fn a_feature_that_no_source_gives_is_remarked_on_or_if_negated_refused() {
    let rack = Rack::of_nodes(1);
    assert_says(&rack.daemon.cli("group set a --fact pci.devise"), "no source gives the feature pci.devise");
    assert_says(&rack.daemon.refusal("group set b --fact !pci.devise:vendor=10de"), "pci.devise");
    // This machine's own facts have more kinds than a made-up tree.
    let printed =
        rackboot_lab::stdout_of(std::process::Command::new(rackboot_lab::Daemon::binary()).arg("probe"));
    let facts: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let names = ["flags", "attributes", "instances"]
        .iter()
        .flat_map(|kind| facts["spec"]["features"][kind].as_object().unwrap().keys());
    let terms: String = names.map(|name| format!(" --fact !{name}")).collect();
    assert_says(&terms, "kernel.version");
    rack.daemon.cli(&format!("group set c{terms}"));
}
