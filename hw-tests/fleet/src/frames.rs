//! The frames that are handled outside a machine's stack: DHCP, which runs before there is an address, and the
//! broadcasts that only one machine needs to see.

use std::net::Ipv4Addr;

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ArpPacket, ArpRepr, DHCP_CLIENT_PORT, DHCP_SERVER_PORT, ETHERNET_HEADER_LEN, EthernetAddress,
    EthernetFrame, EthernetProtocol, EthernetRepr, IPV4_HEADER_LEN, IpProtocol, Ipv4Packet, Ipv4Repr,
    UDP_HEADER_LEN, UdpPacket, UdpRepr,
};

pub fn dhcp_broadcast(sender: EthernetAddress, message: &[u8]) -> Vec<u8> {
    let checksums = ChecksumCapabilities::default();
    let (src_addr, dst_addr) = (Ipv4Addr::UNSPECIFIED, Ipv4Addr::BROADCAST);
    let payload_len = UDP_HEADER_LEN + message.len();
    let mut frame =
        EthernetFrame::new_unchecked(vec![0; ETHERNET_HEADER_LEN + IPV4_HEADER_LEN + payload_len]);
    EthernetRepr {
        src_addr: sender,
        dst_addr: EthernetAddress::BROADCAST,
        ethertype: EthernetProtocol::Ipv4,
    }
    .emit(&mut frame);
    let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
    Ipv4Repr { src_addr, dst_addr, next_header: IpProtocol::Udp, payload_len, hop_limit: 64 }
        .emit(&mut packet, &checksums);
    UdpRepr { src_port: DHCP_CLIENT_PORT, dst_port: DHCP_SERVER_PORT }.emit(
        &mut UdpPacket::new_unchecked(packet.payload_mut()),
        &src_addr.into(),
        &dst_addr.into(),
        message.len(),
        |payload| payload.copy_from_slice(message),
        &checksums,
    );
    frame.into_inner()
}

/// The message in a frame from a DHCP server to a client, if its checksums hold.
pub fn dhcp_payload(frame: &[u8]) -> Option<&[u8]> {
    let packet = Ipv4Packet::new_checked(payload_of(frame, EthernetProtocol::Ipv4)?).ok()?;
    let datagram = UdpPacket::new_checked(packet.payload()).ok()?;
    let is_reply = packet.next_header() == IpProtocol::Udp
        && (datagram.src_port(), datagram.dst_port()) == (DHCP_SERVER_PORT, DHCP_CLIENT_PORT)
        && packet.verify_checksum()
        && datagram.verify_checksum(&packet.src_addr().into(), &packet.dst_addr().into());
    is_reply.then(|| datagram.payload())
}

pub fn arp_target(frame: &[u8]) -> Option<Ipv4Addr> {
    let packet = ArpPacket::new_checked(payload_of(frame, EthernetProtocol::Arp)?).ok()?;
    match ArpRepr::parse(&packet) {
        Ok(ArpRepr::EthernetIpv4 { target_protocol_addr, .. }) => Some(target_protocol_addr),
        _ => None,
    }
}

fn payload_of(frame: &[u8], protocol: EthernetProtocol) -> Option<&[u8]> {
    let frame = EthernetFrame::new_checked(frame).ok()?;
    (frame.ethertype() == protocol).then(|| frame.payload())
}
