//! What discovery writes to SMD.

use rackboot_lab::{Daemon, stdout_of};
use serde_json::{Value, json};

use crate::common::{POOL, stranger};
use crate::fixture::*;
use crate::recordings::exchanges;

const MAC: &str = "02:00:00:00:01:05";

/// Sends the facts of a machine with two sockets and 256 GiB, from the address that DHCP gives it.
fn report(controller: &Controller, bios: &str) {
    let root = controller.daemon.path("machine");
    for (path, content) in [
        ("proc/cpuinfo", "model name : Acme 4000"),
        ("proc/meminfo", "MemTotal: 268435456 kB"),
        ("sys/class/net/eth0/address", MAC),
        ("sys/devices/system/cpu/cpu0/topology/physical_package_id", "0"),
        ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0"),
        ("sys/devices/system/cpu/cpu1/topology/physical_package_id", "1"),
        ("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "1"),
        ("sys/devices/virtual/dmi/id/sys_vendor", "Acme"),
        ("sys/devices/virtual/dmi/id/product_name", "Sled9"),
        ("sys/devices/virtual/dmi/id/product_serial", "SN1"),
        ("sys/devices/virtual/dmi/id/bios_version", bios),
    ] {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), content).unwrap();
    }
    controller.client.run("ip address flush dev eth0");
    controller.client.run(&format!("ip link set eth0 address {MAC}"));
    controller.client.add_address("eth0", &format!("{}/24", controller.lease(stranger(5))));
    let mut probe = controller.client.command(Daemon::binary());
    stdout_of(probe.args(["probe", "--send", "http://192.0.2.1", "--root"]).arg(root));
}

fn approve_machine(site: &Site, settings: &str) -> Controller {
    let mut controller = Controller::prepare(site, "");
    controller.write("vmlinuz", "the probe's kernel");
    controller.write("initrd", "the probe's ramdisk");
    let config = config(settings).replace("[openchami]", &format!("{POOL}probe = true\n[openchami]"));
    controller.daemon.configure(&format!("probe_dir = {:?}\n{config}", controller.daemon.path("")));
    controller.daemon.launch();
    controller.sync();
    report(&controller, "1.7.0");
    let labels = format!("--label xname={} --label nid=5", xname_of(5));
    controller.daemon.cli(&format!("discover approve SN1 --name found5 --ip {} {labels}", ip_of(5)));
    controller
}

#[track_caller]
fn wait_for_bios(site: &Site, bios: &str) -> Value {
    let look = || site.services().smd.hardware.get(&xname_of(5)).cloned().unwrap_or_default();
    wait_for("SMD has the hardware", look, |entry| {
        entry["PopulatedFRU"]["NodeFRUInfo"]["BiosVersion"] == bios
    })
}

#[test]
fn an_approved_node_and_its_hardware_reach_smd_in_the_recorded_form() {
    let site = Site::start(1);
    let controller = approve_machine(&site, "write_back = true\npoll_seconds = 1");
    let written = wait_for_bios(&site, "1.7.0");
    let smd = site.services().smd.clone();
    assert_eq!(smd.components[&xname_of(5)]["NID"], 5);
    assert_eq!(smd.interfaces["020000000105"]["ComponentID"], xname_of(5));
    assert_eq!(smd.owner_of_address(&ip_of(5)), Some(&*xname_of(5)));

    let mut expected = exchanges()[134 - 1]["response"]["body_json"][0].take();
    for (pointer, value) in [
        ("/ID", json!(xname_of(5))),
        ("/NodeLocationInfo/Id", json!("0")),
        ("/NodeLocationInfo/Name", json!(xname_of(5))),
        ("/NodeLocationInfo/ProcessorSummary/Model", json!("Acme 4000")),
        ("/PopulatedFRU/NodeFRUInfo/Model", json!("Sled9")),
        ("/PopulatedFRU/NodeFRUInfo/BiosVersion", json!("1.7.0")),
    ] {
        *expected.pointer_mut(pointer).unwrap() = value;
    }
    assert_eq!(written, expected);

    // The node keeps its facts when it comes back from SMD, and they are written again only when they change.
    site.wait_for_poll();
    site.services().log.clear();
    site.wait_for_poll();
    assert!(site.services().requests("/Inventory/Hardware").is_empty());
    assert_eq!(controller.daemon.json(&format!("node facts {}", ip_of(5)))["serial"], "SN1");
    report(&controller, "1.8.2");
    wait_for_bios(&site, "1.8.2");
}

#[test]
fn hardware_that_smd_refuses_is_written_later_even_after_kill_9() {
    let site = Site::start(1);
    site.services().break_route("/Inventory/Hardware", 400, "");
    let mut controller = approve_machine(&site, "write_back = true\npoll_seconds = 1");
    assert_says(&controller.wait_for_trouble("WrittenBack", "WriteFailed"), "hardware");
    controller.crash_and_restart();
    site.services().repair();
    wait_for_bios(&site, "1.7.0");
    controller.wait_until_untroubled();
}

#[test]
fn no_hardware_is_written_by_default() {
    let site = Site::start(1);
    let _controller = approve_machine(&site, "poll_seconds = 1");
    site.wait_for_poll();
    assert!(site.services().requests("/").iter().all(|request| request.is_read()));
}
