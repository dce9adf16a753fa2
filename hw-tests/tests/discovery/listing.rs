//! What is listed from DHCP and ARP alone.

use std::net::Ipv4Addr;

use serde_json::json;

use crate::floor::*;
use crate::frames;
use crate::machine::{DISCOVER, Machine};

#[test]
fn machines_are_listed_by_kind_and_architecture_with_or_without_a_pool() {
    let cases = [
        (Machine::server(1).of_architecture(0), "server bios"),
        (Machine::server(2), "server uefi-x64"),
        (Machine::server(3).of_architecture(11), "server uefi-arm64"),
        (Machine::server(4).of_architecture(16).with_option(60, "HTTPClient:Arch:00016"), "server uefi-x64"),
        (Machine::bmc(5), "bmc -"),
        (Machine::device(6).with_option(12, "ILOCZ1234ABCD"), "bmc -"),
        (Machine::device(7).with_option(60, "Arista;DCS-7050SX3-48YC8;11.00;JPE1"), "switch -"),
        (Machine::device(8).with_option(60, "onie_vendor:x86_64-accton_as7712_32x-r0"), "switch -"),
        (Machine::device(9).with_option(60, "udhcp 1.30.1"), "other -"),
    ];
    for floor in [Floor::with_pool(), Floor::start("")] {
        assert_says(&floor.daemon.cli("discover list"), "no unknown machines");
        floor.add_n1();
        floor.ask(&Machine { mac: crate::common::N1, ..Machine::server(0).at("sw1:1") });
        cases.iter().for_each(|(machine, _)| floor.ask(machine));
        for (machine, columns) in &cases {
            let row = floor.row(machine);
            assert!(
                row.starts_with(&format!("{} {columns} ", machine.id())) && row.contains(" seen "),
                "{row}"
            );
        }
        assert_eq!(floor.unknown().len(), cases.len());
        assert_eq!(items(&floor.daemon.json("discover list --kind switch")).len(), 2);
    }
}

#[test]
fn a_machine_is_shown_by_mac_address_or_port_with_what_its_firmware_said() {
    let (floor, machine) = (Floor::with_pool(), Machine::server(1).at("sw1:7"));
    floor.power_on(&Machine::server(2).at("sw1:8"));
    floor.power_on(&machine);
    // Its own operating system asks next.
    let ip = floor.power_on(&Machine::device(1).with_option(12, "old-name").with_option(55, [1, 28]));
    for name in [machine.id().to_uppercase(), ip.to_string(), "SW1:7".into()] {
        let shown = floor.daemon.json(&format!("discover show {name}"));
        assert_eq!(
            json!([shown["id"], shown["kind"], shown["firmware"], shown["ip"], shown["hostname"]]),
            json!([machine.id(), "server", "uefi-x64", ip, "old-name"])
        );
        assert_eq!(
            shown["hardware"]["features"]["attributes"]["network.dhcp"]["elements"]["fingerprint"],
            "1,3,6,66,67"
        );
    }
}

#[test]
fn option_82_of_a_snooping_switch_gives_the_port_in_each_form() {
    let cases: [(&[u8], &[u8], &str); 5] = [
        (b"Leaf1", b"Ethernet1/7", "leaf1:ethernet1/7"),
        (b"", b"ge-0/0/3.0", "local:ge-0/0/3.0"),
        (&[0x00, 0x1c, 0x73, 0xaa, 0xbb, 0xcc], &[0, 0, 0, 0x9c], "001c73aabbcc:0000009c"),
        // Cisco: a type and a length, and then the switch's MAC; and the VLAN, the module and the port.
        (&[0, 6, 0x00, 0x1b, 0x54, 0xc2, 0x10, 0x80], &[0, 4, 0, 100, 1, 23], "001b54c21080:1/23"),
        (b"leaf2\0", b"swp4\0", "leaf2:swp4"),
    ];
    let floor = Floor::start("");
    for (number, (remote, circuit, port)) in (1..).zip(cases) {
        let machine = Machine::server(number).with_ids(remote, circuit);
        floor.ask(&machine);
        assert_says(&floor.row(&machine), &format!(" {port} "));
    }
}

#[test]
fn a_relayed_machine_is_listed_with_its_port_and_gets_an_address_of_its_own_subnet() {
    let floor = Floor::start("[[network]]\nsubnet = '198.51.100.0/24'\nrouter = '198.51.100.1'");
    floor.client.add_address("eth0", "192.0.2.2/24");
    let named = Machine::server(1).at("leaf9:swp1");
    let nameless = Machine::server(2).with_ids(b"", b"swp2");
    for machine in [&named, &nameless] {
        let packet = machine.packet(DISCOVER, 1, Ipv4Addr::new(198, 51, 100, 1));
        floor.udp(67).send_to(&packet, "192.0.2.1:67").unwrap();
    }
    assert_says(&floor.row(&named), " leaf9:swp1 ");
    assert_says(&floor.row(&nameless), " 198.51.100.1:swp2 ");

    floor.daemon.cli("discover approve leaf9:swp1 --name far1");
    let ip = floor.node("far1")["ip"].clone();
    assert!(text(&ip).starts_with("198.51.100.") && ip != "198.51.100.1", "{ip}");
}

#[test]
fn a_device_that_only_sends_arp_is_listed_and_keeps_its_address_when_approved() {
    let (floor, device) = (Floor::start(""), Machine::device(1));
    frames::send(&floor.client, "eth0", &frames::arp(Machine::device(2).mac, [203, 0, 113, 7]));
    frames::send(&floor.client, "eth0", &frames::arp(device.mac, [192, 0, 2, 77]));
    assert_says(&floor.row(&device), "other - - 192.0.2.77");
    assert_eq!(floor.unknown().len(), 1, "an address of no served network is listed");

    floor.daemon.cli("discover approve 192.0.2.77 --kind switch --name leaf1");
    assert_says(&floor.daemon.cli("node show leaf1"), "192.0.2.77");
    assert!(floor.unknown().is_empty());
}
