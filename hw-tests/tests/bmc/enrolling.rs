//! Machines that are known by their BMCs, and BMCs that enrol by themselves.

use dhcproto::v4::relay::{RelayAgentInformation, RelayInfo};
use dhcproto::v4::{DhcpOption, MessageType};
use serde_json::Value;

use crate::common::{N1, N1_IP, Rack, reply_on, stranger};
use crate::fixture::{assert_says, mac_of, wait_for};
use crate::rack::*;
use crate::stand_in::*;

fn discover(vendor_class: &str) -> Vec<DhcpOption> {
    vec![DhcpOption::MessageType(MessageType::Discover), DhcpOption::ClassIdentifier(vendor_class.into())]
}

fn node(rack: &Rack) -> Value {
    rack.daemon.json("node list n1")[0].clone()
}

#[test]
fn a_node_with_only_a_bmc_is_enrolled_when_a_mac_that_it_lists_asks_to_boot() {
    let rack = Rack::empty();
    let mut tree = Tree::of_node(1);
    let nics = ["02:00:00:00:00:01".into(), mac_of(1)].map(|mac| serde_json::json!({"MACAddress": mac}));
    tree.list(SYSTEM, "EthernetInterfaces", nics);
    let _bmc = rack.plug_in_bmc(1, tree);
    rack.daemon.cli(&format!("node add n1 --ip {N1_IP} --bmc-ip {}", bmc_ip(1)));
    rack.log_in("");
    assert_eq!(rack.power("cycle n1 --boot network"), ["n1 cycled"]);

    let ask_to_boot = |mac| drop(rack.send_dhcp(mac, discover("PXEClient:Arch:00007:UNDI:003016")));
    ask_to_boot(stranger(1));
    let look = || {
        ask_to_boot(N1);
        node(&rack).to_string()
    };
    let enrolled = wait_for("n1 is enrolled", look, |node| node.contains(&mac_of(1)));
    assert!(!enrolled.contains("02:00:00:00:01:01"), "{enrolled}");
    assert_eq!(rack.lease(N1), N1_IP);
    assert_eq!(rack.facts("n1")["serial"], "SERIAL0001");
}

#[test]
fn a_bmc_that_enrolled_by_itself_gets_no_password_until_it_is_approved() {
    let rack = Rack::empty();
    let port = "--bmc-switch-port mgmt1:7";
    rack.daemon.cli(&format!("node add n1 --mac {} --ip {N1_IP} {port} --bmc-ip {}", mac_of(1), bmc_ip(1)));
    let mut relay = RelayAgentInformation::default();
    relay.insert(RelayInfo::AgentRemoteId("mgmt1".into()));
    relay.insert(RelayInfo::AgentCircuitId("7".into()));
    let options = [discover("iDRAC"), vec![DhcpOption::RelayAgentInformation(relay)]].concat();
    let ask = || rack.send_dhcp([2, 0, 0, 0, 0x0b, 1], options.clone());
    let look = || {
        ask();
        node(&rack).to_string()
    };
    wait_for("the BMC is enrolled", look, |node| node.contains(&bmc_mac(1)));
    assert_eq!(reply_on(ask()).unwrap().yiaddr().to_string(), bmc_ip(1));

    let (bmc, _declared) = (rack.plug_in_bmc(1, Tree::of_node(1)), rack.plain_node(2));
    rack.give_login("", PASSWORD);
    assert_eq!(rack.settled_states(), ["unapproved", "ok"]);
    for line in ["power off n1", "bmc refresh n1", "console n1"] {
        assert_says(&failure(&rack.daemon, line), "bmc approve");
    }
    assert_eq!(bmc.secrets_received(), 0);

    rack.daemon.cli("bmc approve n1");
    assert_eq!(rack.settled_states(), ["ok", "ok"]);
}
