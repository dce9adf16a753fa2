//! IPoIB clients (RFC 4390), as made-up packets.

use dhcproto::v4::MessageType;
use rackboot_contract::model::Mac;
use serde_json::json;

use crate::rack::*;

const GUID: [u8; 8] = [0x0c, 0x42, 0xa1, 0x03, 0x00, 0x12, 0x34, 0x56];
const SHORT: Mac = Mac([0x0c, 0x42, 0xa1, 0x12, 0x34, 0x56]);
const QUEUE_AND_PREFIX: [u8; 12] = [0x80, 0, 2, 8, 0xfe, 0x80, 0, 0, 0, 0, 0, 0];
const MELLANOX: [u8; 12] = [0xff, 0, 0, 0, 0, 0, 2, 0, 0, 2, 0xc9, 0];

fn over_ipoib(mut packet: Packet, id: &[u8]) -> Packet {
    packet.header[1..3].copy_from_slice(&[32, 0]);
    packet.header[28..44].fill(0);
    packet.option(61, id)
}

#[test]
fn d19_d20_every_form_that_is_typed_meets_every_form_that_is_sent() {
    let ids = [
        [&MELLANOX[..], &GUID].concat(),
        [&[32][..], &GUID].concat(),
        [&[32][..], &QUEUE_AND_PREFIX, &GUID].concat(),
        [&[255, 1, 2, 3, 4, 0, 3, 0, 32][..], &GUID].concat(),
        [&[255, 1, 2, 3, 4, 0, 1, 0, 32, 9, 9, 9, 9][..], &QUEUE_AND_PREFIX, &GUID].concat(),
    ];
    for typed in [
        SHORT.to_string(),
        format!("0x{}", hex::encode(GUID)),
        hex::encode([&QUEUE_AND_PREFIX[..], &GUID].concat()),
    ] {
        let mut rack = Rack::new("");
        rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"mac": typed}}}));
        assert_eq!(rack.reply_to(&Packet::discover(SHORT)).yiaddr(), N1_IP, "as iPXE asks");
        for id in &ids {
            for packet in [Packet::discover(N1), Packet::select(N1, N1_IP)] {
                let reply = rack.reply_to(&over_ipoib(packet.pxe(7), id));
                assert_eq!(
                    (reply.yiaddr(), &*reply.file(), reply.option(61).as_ref()),
                    (N1_IP, "ipxe/snponly.efi", Some(id))
                );
                assert!(reply.to.ip().is_broadcast() && reply.message().flags().broadcast());
                assert_eq!((&reply.bytes[1..3], &reply.bytes[28..44]), (&[32, 0][..], &[0; 16][..]));
            }
            let renewal = rack.reply_to(&over_ipoib(Packet::unicast(MessageType::Request, N1, N1_IP), id));
            assert_eq!((renewal.kind(), *renewal.to.ip()), (MessageType::Ack, N1_IP));
        }
    }
}

#[test]
fn d19_the_empty_address_is_no_one_s() {
    let mut rack = Rack::new(POOL);
    let offered = [1, 2].map(|last| {
        let id = [&MELLANOX[..], &GUID[..7], &[last]].concat();
        rack.reply_to(&over_ipoib(Packet::discover(N1), &id)).yiaddr()
    });
    assert_ne!(offered[0], offered[1]);
    for id in [&[][..], &[32, 0, 0, 0, 0, 0, 0, 0, 0], b"\xff\0\0\0\x01\0\x02\0\0\xab\x11systemd!"] {
        let outcome = rack.send(&over_ipoib(Packet::discover(N1), id));
        assert!(outcome.reply.is_none() && outcome.event.to_string().contains("InfiniBand address"));
    }
}

#[test]
fn d19_the_identifier_has_room_whatever_else_must_go() {
    let mut rack = Rack::new(&format!(
        "{POOL}\noptions = [{{ code = 224, text = '{}', force = true }}]",
        "x".repeat(205)
    ));
    let id = [&MELLANOX[..], &GUID].concat();
    let outcome = rack.send(&over_ipoib(Packet::discover(N1), &id));
    assert!(outcome.event.to_string().contains("option 224 did not fit"), "{}", outcome.event);
    assert_eq!(outcome.reply.unwrap().option(61), Some(id));
}
