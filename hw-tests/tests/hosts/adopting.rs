//! What a host gets by being adopted, and how hosts are named.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, stdout_of};
use serde_json::Value;

use crate::common::{N1_IP, NETWORK, POOL, Rack};
use crate::fixture::{assert_says, names, text, wait_for};
use crate::machine::*;
use crate::rack::*;

/// What the machine's namespaces change, and what only a probe on the host itself can find.
const NOT_COMPARED: [&str; 7] =
    ["network.", "system.name", "system.osrelease", "memory.module", "usb.", "bmc.", "kernel.selinux"];

/// A line for each flag and attribute, such as `storage.block 0 name "vda"`.
fn comparable(features: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    let all = features.as_object().unwrap().values().flat_map(|kind| kind.as_object().unwrap());
    for (name, feature) in all.filter(|(name, _)| !NOT_COMPARED.iter().any(|start| name.starts_with(start))) {
        let instances = match &feature["elements"] {
            Value::Array(instances) => instances.iter().map(|one| &one["attributes"]).collect(),
            single => vec![single],
        };
        for (index, attributes) in instances.into_iter().enumerate() {
            let pairs = attributes.as_object().unwrap().iter();
            let pairs = pairs.filter(|(key, _)| !["driver", "hypervisor", "serial"].contains(&key.as_str()));
            lines.extend(pairs.map(|(key, value)| format!("{name} {index} {key} {value}")));
        }
    }
    lines
}

#[test]
fn a_host_becomes_a_node_with_a_name_a_reservation_and_a_marker() {
    let mut rack = Rack::start(&format!("{NETWORK}{POOL}"));
    let machine = rack.linux(1);
    assert_eq!(rows(&rack.daemon.cli("host adopt root@192.0.2.41 --label role=storage")), ["h1 adopted"]);
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();

    assert_eq!(rows(&rack.daemon.cli("host list"))[1], "h1 root@192.0.2.41 linux - ready");
    assert_eq!(rack.daemon.json("host list")[0]["key"], machine.key());
    rack.daemon.cli("wait host h1 --timeout 10s");
    assert_eq!(names(&rack.daemon.json("node list role=storage")), ["h1"]);
    assert_eq!(rack.dig("+short h1.cluster.internal"), machine.ip);
    assert_eq!(rack.dig("+short -x 192.0.2.41"), "h1.cluster.internal.");
    assert_eq!(rack.lease(machine.mac).to_string(), machine.ip);
    assert_eq!(machine.traces(), ["rackboot-host"]);
    let marker = fs::metadata(machine.marker()).unwrap();
    assert_eq!((marker.uid(), marker.mode() & 0o777), (0, 0o700));
    assert!(rack.unknown("server").is_empty());
}

#[test]
fn facts_are_the_hosts_own_and_put_it_in_groups() {
    let rack = Rack::start(NETWORK);
    rack.daemon.cli("group set lab --select os.id=labos");
    rack.daemon.cli("group set jumbo --fact network.virtual:mtu=1400");
    let [machine] = rack.adopted();

    let facts = rack.facts("h1");
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let memory = fs::read_to_string("/proc/meminfo").unwrap();
    let memory_kib: u64 = memory.split_whitespace().nth(1).unwrap().parse().unwrap();
    let threads = machine.host.run("getconf _NPROCESSORS_ONLN");
    for (feature, name, value) in [
        ("system.name", "nodename", "h1"),
        ("system.osrelease", "ID", "labos"),
        ("system.osrelease", "VERSION_ID", "7.1"),
        ("kernel.version", "full", kernel.trim()),
        ("memory.size", "usable_mib", &(memory_kib / 1024).to_string()),
        ("cpu.topology", "thread_count", threads.trim()),
    ] {
        assert_eq!(attribute(&facts, feature, name), value, "{feature} {name} in {facts:#}");
    }
    assert_eq!(each(&facts, "network.virtual", "name"), ["lan1", "lo"]);

    let members = |group: &str| {
        String::from_utf8(attempt(&rack.daemon, &format!("group export ranges @{group}")).stdout).unwrap()
    };
    wait_for("it is in the group", || members("lab"), |members| members.trim() == "h1");
    assert_eq!(members("jumbo").trim(), "");
    machine.host.run("ip link set lan1 mtu 1400");
    assert_eq!(rows(&rack.daemon.cli("host refresh h1")), ["h1 refreshed"]);
    wait_for("new facts put it in the other", || members("jumbo"), |members| members.trim() == "h1");
}

#[test]
fn its_hardware_is_what_the_probe_finds() {
    let rack = Rack::empty();
    let [machine] = rack.adopted();
    // The machine has this one's hardware.
    let probed: Value =
        serde_json::from_str(&stdout_of(machine.host.command(Daemon::binary()).arg("probe"))).unwrap();
    let (probed, found) =
        (comparable(&probed["spec"]["features"]), comparable(&rack.facts("h1")["features"]));
    // The probe asks the processor itself for some flags that the kernel does not list.
    let lacking: Vec<_> = probed.difference(&found).filter(|line| !line.starts_with("cpu.cpuid")).collect();
    let untrue: Vec<_> = found.difference(&probed).collect();
    assert!(lacking.is_empty() && untrue.is_empty(), "it lacks {lacking:#?}, and wrongly has {untrue:#?}");
    assert!(found.iter().any(|line| line.starts_with("cpu.cpuid")));
}

#[test]
fn the_reservation_is_for_the_interface_that_was_reached() {
    let rack = Rack::empty();
    let machine = rack.linux(1);
    machine.host.run("ip link add aaa0 address 02:00:00:00:00:01 type veth peer name aaa1");
    machine.host.add_address("aaa0", "203.0.113.5/24");
    // An address with a label, as ifupdown gives to aliases.
    machine.host.run("ip address add 192.0.2.61/24 dev lan1 label lan1:1");
    rack.daemon.cli("host adopt root@192.0.2.61");
    assert_eq!(rack.lease(machine.mac).to_string(), "192.0.2.61");
}

#[test]
fn adopting_again_keeps_the_node_and_runs_nothing() {
    let rack = Rack::empty();
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 1));
    let [_machine] = rack.adopted();
    rack.daemon.cli("node set h1 --label row=3");
    rack.daemon.cli("host adopt admin@192.0.2.41");
    assert_eq!(listed(&rack.daemon), ["h1 ready 1"]);
    assert_eq!(names(&rack.daemon.json("node list row=3")), ["h1"]);

    assert_says(&failure(&rack.daemon, "host adopt root@192.0.2.41:2222"), "adopted already");
    assert_eq!(listed(&rack.daemon), ["h1 ready 1"]);
    assert_eq!(rack.take_journal(), ["h1 configure 1"]);
}

#[test]
fn a_list_in_a_file_adopts_and_releases() {
    let rack = Rack::empty();
    let machines = [1, 2, 3].map(|number| rack.linux(number));
    let list = "\u{feff}# storage\r\nroot@192.0.2.41\r\n\r\nadmin@192.0.2.42:2222, store2  # new\r\nroot@192.0.2.43\tstore3";
    rack.write("hosts.txt", list);
    rack.daemon.cli("host adopt --file hosts.txt --label role=storage");
    assert_eq!(names(&rack.daemon.json("node list role=storage")), ["h1", "store2", "store3"]);
    rack.daemon.cli("host release --file hosts.txt");
    assert_eq!(listed(&rack.daemon), NONE);
    assert_eq!(machines.iter().flat_map(Machine::traces).collect::<Vec<_>>(), NONE);
}

#[test]
fn a_bad_line_refuses_the_whole_list() {
    let rack = Rack::empty();
    let machine = rack.linux(1);
    for line in ["192.0.2.42", "root@192.0.2.42:0", "root@192.0.2.42 a b", "root@192.0.2.42 a/b", "root@-v"] {
        rack.write("hosts.txt", format!("root@192.0.2.41\n{line}\n"));
        assert_says(&failure(&rack.daemon, "host adopt --file hosts.txt"), "hosts.txt, line 2");
    }
    assert_says(&failure(&rack.daemon, "host adopt root@192.0.2.41 root@192.0.2.42 --name a"), "one host");
    assert_eq!((machine.logins(), listed(&rack.daemon).len()), (0, 0));
}

#[test]
fn a_host_with_a_pool_address_gets_another_and_is_found_there() {
    let rack = Rack::start(&format!("{NETWORK}{POOL}"));
    let machine = rack.linux(1);
    machine.host.run("ip address flush dev lan1");
    machine.host.add_address("lan1", "192.0.2.120/24");
    assert_says(&failure(&rack.daemon, "host adopt root@192.0.2.120"), "pool");
    assert_eq!(machine.traces(), NONE);
    rack.daemon.cli("host adopt root@192.0.2.120 --name store1 --ip 192.0.2.60");
    assert_eq!(rack.dig("+short store1.cluster.internal"), "192.0.2.60");
    assert_eq!(rack.lease(machine.mac).to_string(), "192.0.2.60");

    machine.host.run("ip address flush dev lan1");
    machine.host.add_address("lan1", "192.0.2.60/24");
    // The old address answers at once that nothing listens there.
    rack.client.add_address("eth0", "192.0.2.120/24");
    rack.server.run("ip neighbour flush dev prov0");
    assert_eq!(rows(&rack.daemon.cli("host release store1")), ["store1 released"]);
    assert_eq!(machine.traces(), NONE);
}

#[test]
fn a_host_that_clashes_with_a_node_is_left_untouched() {
    let rack = Rack::start(NETWORK);
    let mut machine = rack.linux(1);
    let assert_refused = |machine: &Machine, flags: &str, words: &str| {
        assert_says(&failure(&rack.daemon, &format!("host adopt root@192.0.2.41 {flags}")), words);
        assert_eq!([machine.traces(), listed(&rack.daemon)], [NONE, NONE]);
    };
    assert_refused(&machine, "--name n1", "is taken");
    assert_refused(&machine, &format!("--ip {N1_IP}"), "n1");
    rack.daemon.cli(&format!("node add n2 --mac {} --ip 192.0.2.12", machine.mac_text()));
    assert_refused(&machine, "", "it is the node n2");
    rack.daemon.cli("node remove n2");
    machine.host_name = "localhost.localdomain".into();
    machine.restart();
    assert_refused(&machine, "", "--name");

    machine.host_name = "Store1.example.org".into();
    machine.restart();
    rack.daemon.cli("host adopt root@192.0.2.41");
    assert_eq!(text(&rack.daemon.json("host list")[0]["name"]).to_lowercase(), "store1");
}
