//! An adopted host is never netbooted, installed, allocated or switched by a selector. The node `n1` always is.

use dhcproto::v4::{Architecture, DhcpOption, MessageType, OptionCode};

use crate::common::{N1, NETWORK, Rack, reply_on};
use crate::fixture::assert_says;
use crate::machine::*;
use crate::rack::*;
use crate::stand_in::Tree;

fn is_offered_a_boot_file(rack: &Rack, mac: [u8; 6]) -> bool {
    let options = vec![
        DhcpOption::MessageType(MessageType::Discover),
        DhcpOption::ClassIdentifier(b"PXEClient:Arch:00007".into()),
        DhcpOption::ClientSystemArchitecture(Architecture::from(7)),
        DhcpOption::ParameterRequestList(vec![OptionCode::BootfileName]),
    ];
    let offer = reply_on(rack.send_dhcp(mac, options)).expect("an offer");
    offer.fname().is_some() || offer.opts().get(OptionCode::BootfileName).is_some()
}

fn is_sent_a_kernel(host: &rackboot_lab::Host) -> bool {
    host.run("curl -q -s -m 60 http://192.0.2.1/boot.ipxe").lines().any(|line| line.starts_with("kernel "))
}

#[test]
fn it_is_not_netbooted_even_with_a_pin() {
    let rack = Rack::start(NETWORK);
    rack.add_profile();
    let [machine] = rack.adopted();
    assert!(is_offered_a_boot_file(&rack, N1) && is_sent_a_kernel(&rack.client));
    assert!(!is_offered_a_boot_file(&rack, machine.mac) && !is_sent_a_kernel(&machine.host));
    // Whether or not the pin is taken, it must have no effect.
    attempt(&rack.daemon, "node set h1 --profile linux");
    assert!(!is_offered_a_boot_file(&rack, machine.mac) && !is_sent_a_kernel(&machine.host));
    assert_says(&rack.daemon.cli("why h1"), "adopted");
}

#[test]
fn it_is_not_installed() {
    let rack = Rack::start(NETWORK);
    let [machine] = rack.adopted();
    rack.write_random("installer", 1000);
    rack.daemon.cli("profile set alma --install --select all --kernel installer");
    assert_says(&failure(&rack.daemon, "node install h1"), "adopted");
    attempt(&rack.daemon, "node install all");
    rack.daemon.cli("node install n1");
    assert_eq!([&rack.client, &machine.host].map(is_sent_a_kernel), [true, false]);
}

#[test]
fn it_is_not_allocated() {
    let rack = Rack::start(NETWORK);
    rack.add_profile();
    let [_machine] = rack.adopted();
    rack.daemon.cli("node set all --label allocatable=true");
    let allocate = |name: &str| {
        let part = "{name: work, count: 1, launch: {profile: linux, start: manual}}";
        rack.write("allocation.yaml", format!("allocations: [{{name: {name}, parts: [{part}]}}]"));
        rack.daemon.cli("apply allocation.yaml");
    };
    allocate("first");
    rack.daemon.cli("wait allocation first --for Bound --timeout 60s");
    allocate("second");
    assert_eq!(rack.daemon.cli("group export ranges allocation=first").trim(), "n1");
    let table = rows(&rack.daemon.cli("allocation list"));
    assert_says(table.iter().find(|row| row.starts_with("second")).unwrap(), "Pending");
}

#[test]
fn power_reaches_it_only_by_its_own_name() {
    let rack = Rack::empty();
    let [_machine] = rack.adopted();
    let (of_node, of_host) = (rack.plain_node(1), rack.plug_in_bmc(2, Tree::of_node(2)));
    rack.daemon.cli(&format!("node set h1 --bmc-ip {}", bmc_ip(2)));
    rack.daemon.cli("node set all --label row=3");
    rack.daemon.cli("group set row --select row=3");
    rack.log_in("");
    for selector in ["all", "row=3", "@row"] {
        assert_eq!(rack.power(&format!("cycle {selector}")), ["n1 cycled"]);
    }
    for selector in ["os.id=labos", "all,!n1", "h[1-1]"] {
        assert_says(&failure(&rack.daemon, &format!("power cycle {selector}")), "adopted");
    }
    assert_eq!([of_node.commands().len(), of_host.commands().len()], [6, 0]);
    rack.power("off h1");
    assert_eq!(of_host.commands(), ["ForceOff"]);
}

#[test]
fn a_node_file_that_names_it_does_not_make_it_bootable() {
    let rack = Rack::start(NETWORK);
    rack.add_profile();
    let [machine] = rack.adopted();
    rack.write("nodes.csv", format!("name,mac,ip,row\nh1,{},{},3\n", machine.mac_text(), machine.ip));
    rack.daemon.cli("node import nodes.csv");
    rack.write("export.yaml", rack.daemon.cli("export"));
    rack.daemon.cli("apply export.yaml");
    assert_eq!([N1, machine.mac].map(|mac| is_offered_a_boot_file(&rack, mac)), [true, false]);
    assert_eq!(listed(&rack.daemon), ["h1 ready"]);
}

#[test]
fn its_other_interfaces_are_its_own_too() {
    let rack = Rack::start(NETWORK);
    // PowerShell lists made-up interfaces as it does physical ones.
    let (machine, mac) = (rack.machine(1, "windows"), "02:00:00:00:0b:01");
    machine.host.run(&format!("ip link add other address {mac} type veth"));
    let adopt = "host adopt root@192.0.2.41 --name h1 --system windows";
    rack.daemon.cli(&format!("node add n2 --mac {mac} --ip 192.0.2.12"));
    assert_says(&failure(&rack.daemon, adopt), "it is the node n2");
    rack.daemon.cli("node remove n2");
    rack.daemon.cli(adopt);
    rack.daemon.cli("host refresh h1");
    assert_eq!(rack.daemon.cli("export").matches(mac).count(), 1);
    assert_says(&rack.daemon.refusal(&format!("node add n2 --mac {mac} --ip 192.0.2.12")), "h1");
}
