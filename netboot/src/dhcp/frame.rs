//! Whole Ethernet frames, for talking to machines that have no address yet.

use std::net::Ipv4Addr;

use rackboot_contract::model::Mac;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr,
    IpProtocol, Ipv4Packet, Ipv4Repr, UdpPacket, UdpRepr,
};

use super::{CLIENT_PORT, SERVER_PORT};

pub(super) const BROADCAST: Mac = Mac([0xff; 6]);
/// Ethernet, IPv4 and UDP.
pub(super) const HEADERS_LEN: usize = 14 + 20 + 8;
const SHORTEST_FRAME: usize = 60;

fn ethernet(bytes: &mut [u8], from: Mac, to: Mac, ethertype: EthernetProtocol) -> EthernetFrame<&mut [u8]> {
    let mut frame = EthernetFrame::new_unchecked(bytes);
    EthernetRepr { src_addr: EthernetAddress(from.0), dst_addr: EthernetAddress(to.0), ethertype }
        .emit(&mut frame);
    frame
}

/// Fills in the first [`HEADERS_LEN`] bytes; the rest is the DHCP message.
pub(super) fn wrap_reply(bytes: &mut [u8], from: (Mac, Ipv4Addr), to: (Mac, Ipv4Addr)) {
    let (message_len, checksums) = (bytes.len() - HEADERS_LEN, ChecksumCapabilities::default());
    let udp = UdpRepr { src_port: SERVER_PORT, dst_port: CLIENT_PORT };
    let payload_len = udp.header_len() + message_len;
    let ip = Ipv4Repr {
        src_addr: from.1,
        dst_addr: to.1,
        next_header: IpProtocol::Udp,
        payload_len,
        hop_limit: 64,
    };
    let mut frame = ethernet(bytes, from.0, to.0, EthernetProtocol::Ipv4);
    let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
    ip.emit(&mut packet, &checksums);
    let mut datagram = UdpPacket::new_unchecked(packet.payload_mut());
    udp.emit(&mut datagram, &from.1.into(), &to.1.into(), message_len, |_| {}, &checksums);
}

/// Asks who has `address`. The zero sender address keeps it out of neighbours' caches (RFC 5227 §2.1.1).
pub(super) fn arp_probe(out: &mut Vec<u8>, from: Mac, address: Ipv4Addr) {
    out.resize(SHORTEST_FRAME, 0);
    let probe = ArpRepr::EthernetIpv4 {
        operation: ArpOperation::Request,
        source_hardware_addr: EthernetAddress(from.0),
        source_protocol_addr: Ipv4Addr::UNSPECIFIED,
        target_hardware_addr: EthernetAddress([0; 6]),
        target_protocol_addr: address,
    };
    probe.emit(&mut ArpPacket::new_unchecked(
        ethernet(out, from, BROADCAST, EthernetProtocol::Arp).payload_mut(),
    ));
}

/// The machine that sent an ARP frame, and the address that it says it has.
pub fn arp_sender(bytes: &[u8]) -> Option<(Mac, Ipv4Addr)> {
    let frame =
        EthernetFrame::new_checked(bytes).ok().filter(|frame| frame.ethertype() == EthernetProtocol::Arp)?;
    match ArpRepr::parse(&ArpPacket::new_checked(frame.payload()).ok()?).ok()? {
        ArpRepr::EthernetIpv4 { source_hardware_addr, source_protocol_addr, .. } => {
            Some((Mac(source_hardware_addr.0), source_protocol_addr))
        }
        _ => None,
    }
}
