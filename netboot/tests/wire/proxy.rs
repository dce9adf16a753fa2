//! proxyDHCP, with the packets that OVMF and iPXE sent to one.

use std::net::Ipv4Addr;

use dhcproto::v4::MessageType;
use rackboot_contract::model::Mac;
use rackboot_netboot::boot::Path;
use rackboot_netboot::dhcp::{Arrival, Door};
use rackboot_netboot::event::Refusal;
use serde_json::json;

use crate::rack::*;
use crate::replay::recorded;

const OTHER_SERVER: [u8; 4] = [192, 0, 2, 253];

/// No address of n1 is known.
fn rack() -> Rack {
    let mut rack = Rack::new("proxy = true");
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"unset": ["ip", "ipv6"]}}}));
    let patch = json!({"kernel": file(1), "cmdline": "ip={{ ip }}", "select": "n1"});
    rack.edit(json!({"set_profile": {"name": "p", "patch": patch}}));
    rack
}

fn takes(rack: &mut Rack, mac: Mac, address: Ipv4Addr) {
    assert!(rack.send(&Packet::reboot(mac, address).option(54, OTHER_SERVER)).reply.is_none());
}

fn is_n1(rack: &Rack, address: &str) -> bool {
    rack.get(ip(address), &Path::normalise(b"boot.ipxe")) != Err(Refusal::NotANode)
}

#[test]
fn d8_d9_recorded_clients_get_a_file_and_no_address_and_are_answered_on_port_4011() {
    for (client, port, file) in
        [("ovmf-2022-pxe", 4011, "ipxe/snponly.efi"), ("ipxe-2025-snponly", 68, "http://192.0.2.1/boot.ipxe")]
    {
        let (mut rack, packets) = (rack(), recorded(&format!("{client}-proxydhcp"), "DHCP"));
        let offer = rack.deliver(&packets[0], Packet::BROADCAST).reply.unwrap();
        assert!(rack.deliver(&packets[1], Packet::BROADCAST).reply.is_none());
        let to_4011 = Arrival {
            door: Door::Pxe,
            source: (N1_IP, port).into(),
            destination: SERVER.into(),
            ..Packet::BROADCAST
        };
        let ack = rack.deliver(&packets[2], to_4011).reply.unwrap();
        assert_eq!((offer.to.ip().is_broadcast(), ack.to.port(), *ack.to.ip()), (true, port, N1_IP));
        for (reply, kind) in [(offer, MessageType::Offer), (ack, MessageType::Ack)] {
            assert_eq!((reply.kind(), reply.yiaddr(), &*reply.file()), (kind, Ipv4Addr::UNSPECIFIED, file));
            let codes: Vec<u8> =
                reply.options().into_iter().map(|(code, _)| code).filter(|code| *code != 61).collect();
            assert_eq!((codes, reply.option(60).unwrap()), (vec![53, 54, 67, 60, 97], b"PXEClient".into()));
        }
        assert!(rack.text(N1_IP, "boot.ipxe").contains(" ip=192.0.2.111 "));
    }
}

#[test]
fn d9_a_bios_is_told_to_skip_discovery_and_nothing_is_ever_refused() {
    let mut rack = rack();
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(0)).option(43).unwrap(), [6, 1, 8, 255]);
    for packet in [
        Packet::discover(N1),
        Packet::discover(N1_BMC).pxe(7),
        Packet::discover(stranger(1)).pxe(7),
        Packet::select(N1, ip("192.0.2.99")).pxe(7),
        Packet::unicast(MessageType::Inform, N1, ip("192.0.2.99")),
    ] {
        assert!(rack.send(&packet).reply.is_none());
    }
}

#[test]
fn a_proxy_offer_goes_back_through_a_relay() {
    let mut rack = Rack::with_config(
        "[[network]]\ninterface = 'prov0'\n[[network]]\nsubnet = '198.51.100.0/24'\nproxy = true",
    );
    let offer = rack.reply_to(&Packet::discover(FAR).pxe(7).relayed(RELAY, 67));
    assert_eq!(
        (*offer.to.ip(), offer.yiaddr(), offer.message().flags().broadcast()),
        (RELAY, Ipv4Addr::UNSPECIFIED, true)
    );
}

#[test]
fn a_node_is_known_by_the_last_address_that_it_took_until_another_machine_takes_that() {
    let mut rack = rack();
    assert!(!is_n1(&rack, "192.0.2.50"));
    takes(&mut rack, N1, ip("192.0.2.50"));
    takes(&mut rack, N1, ip("192.0.2.51"));
    assert_eq!([is_n1(&rack, "192.0.2.50"), is_n1(&rack, "192.0.2.51")], [false, true]);
    rack.send(&Packet::reboot(stranger(1), ip("192.0.2.51")));
    assert!(is_n1(&rack, "192.0.2.51"), "a hope for an old address takes nothing");
    takes(&mut rack, stranger(1), ip("192.0.2.51"));
    assert!(!is_n1(&rack, "192.0.2.51"));

    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"ip": "192.0.2.60"}}}));
    rack.send(&Packet::reboot(stranger(2), ip("192.0.2.60")));
    assert!(is_n1(&rack, "192.0.2.60"));
    takes(&mut rack, stranger(2), ip("192.0.2.60"));
    assert!(!is_n1(&rack, "192.0.2.60"));
    assert!(rack.stored.is_empty());
}
