//! Packets that real firmware and clients sent, as recorded in `tests/firmware`.

use std::time::Duration;

use dhcproto::v4::MessageType;
use rackboot_netboot::tftp::{ReadRequest, Step, Transfer};
use serde_json::{Value, json};
use tftpd::Packet as Tftp;

use crate::rack::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/firmware");
const SCRIPT: &str = "http://192.0.2.1/boot.ipxe";

/// The boot file that each recorded client must be offered.
fn boot_file_for(client: &str) -> &'static str {
    match client {
        "ovmf-2022-pxe" | "ovmf-2025-pxe" => "ipxe/snponly.efi",
        "ovmf-2022-httpboot" => "http://192.0.2.1/ipxe/snponly.efi",
        "aavmf-2022-pxe" => "ipxe/snponly-arm64.efi",
        "busybox-udhcpc" | "isc-dhclient" => "",
        ipxe if ipxe.starts_with("ipxe-") => SCRIPT,
        other => panic!("{other} is not expected to speak DHCP"),
    }
}

pub fn recording(name: &str) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(format!("{FOLDER}/{name}")).unwrap()).unwrap()
}

/// The packets whose `what` starts so.
pub fn recorded(name: &str, what: &str) -> Vec<Vec<u8>> {
    let packets = recording(&format!("{name}.json"))
        .into_iter()
        .filter(|packet| text(packet, "what").starts_with(what));
    packets.map(|packet| hex::decode(text(&packet, "hex")).unwrap()).collect()
}

fn recordings() -> Vec<Vec<Value>> {
    std::fs::read_dir(FOLDER)
        .unwrap()
        .map(|file| recording(file.unwrap().file_name().to_str().unwrap()))
        .collect()
}

fn text<'a>(packet: &'a Value, key: &str) -> &'a str {
    packet[key].as_str().unwrap()
}

#[test]
fn every_recorded_dhcp_client_gets_its_address_and_boot_file() {
    let mut replayed = 0;
    for recording in recordings() {
        let packets: Vec<&Value> =
            recording.iter().filter(|packet| text(packet, "what").starts_with("DHCP")).collect();
        let [discover, request] = packets[..] else { continue };
        let (mac, address) = (&request["summary"]["chaddr"], &request["summary"]["options"]["50"]);
        let mut rack = Rack::new("");
        rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"mac": mac, "ip": address}}}));
        for (packet, kind) in [(discover, MessageType::Offer), (request, MessageType::Ack)] {
            let (client, bytes) = (text(packet, "client"), hex::decode(text(packet, "hex")).unwrap());
            let reply = rack.deliver(&bytes, Packet::BROADCAST).reply.expect(client);
            assert_eq!(
                (reply.kind(), &json!(reply.yiaddr()), &*reply.file()),
                (kind, address, boot_file_for(client)),
                "{client}"
            );
            assert_eq!(reply.bytes[4..8], bytes[4..8], "{client}");
            assert_eq!(json!(reply.to.ip().is_broadcast()), packet["summary"]["broadcast_flag"], "{client}");
            replayed += 1;
        }
    }
    assert_eq!(replayed, 30);
}

#[test]
fn t1_every_recorded_tftp_request_is_understood_and_an_abort_is_a_size_probe() {
    let (mut requests, mut probes) = (0, 0);
    for recording in recordings() {
        let mut last = None;
        for packet in recording.iter().filter(|packet| text(packet, "what").starts_with("TFTP")) {
            let (summary, bytes) = (&packet["summary"], hex::decode(text(packet, "hex")).unwrap());
            if text(packet, "what").contains("ERROR") {
                assert_eq!(
                    Transfer::handle_packet(last.as_mut().unwrap(), &bytes, Duration::ZERO),
                    Step::SizeProbed
                );
                probes += 1;
                continue;
            }
            let request = ReadRequest::parse(&bytes).unwrap();
            assert_eq!(
                (request.path.as_bytes(), request.refusal),
                (text(summary, "file").trim_start_matches('/').as_bytes(), None)
            );
            let (transfer, Step::SendOptions(oack)) =
                Transfer::start(&request, 173_792, crate::tftp::ETHERNET, Duration::ZERO)
            else {
                panic!("{packet}")
            };
            let Ok(Tftp::Oack(options)) = Tftp::deserialize(&oack) else { panic!("{packet}") };
            let granted: Value =
                options.iter().map(|granted| (granted.option.as_str(), granted.value.to_string())).collect();
            let mut expected = summary["options"].clone();
            expected.get_mut("tsize").into_iter().for_each(|size| *size = "173792".into());
            assert_eq!(granted, expected);
            (last, requests) = (Some(transfer), requests + 1);
        }
    }
    assert_eq!((requests, probes), (40, 4));
}
