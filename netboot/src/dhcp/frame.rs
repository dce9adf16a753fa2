//! Whole Ethernet frames, for talking to machines that have no address yet.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use rackboot_contract::model::Mac;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr,
    IpProtocol, IpRepr, Ipv6Packet, UdpPacket, UdpRepr,
};

pub(super) const BROADCAST: Mac = Mac([0xff; 6]);
const SHORTEST_FRAME: usize = 60;

fn ethernet(bytes: &mut [u8], from: Mac, to: Mac, ethertype: EthernetProtocol) -> EthernetFrame<&mut [u8]> {
    let mut frame = EthernetFrame::new_unchecked(bytes);
    EthernetRepr { src_addr: EthernetAddress(from.0), dst_addr: EthernetAddress(to.0), ethertype }
        .emit(&mut frame);
    frame
}

/// Of Ethernet, IP and UDP.
pub(super) fn headers_len(address: IpAddr) -> usize {
    if address.is_ipv4() { 14 + 20 + 8 } else { 14 + 40 + 8 }
}

/// Fills in the first [`headers_len`] bytes; the rest is the DHCP message. The addresses are of one version.
pub(super) fn wrap_reply(bytes: &mut [u8], from: (Mac, SocketAddr), to: (Mac, SocketAddr)) {
    let (message_len, checksums) = (bytes.len() - headers_len(to.1.ip()), ChecksumCapabilities::default());
    let (udp, source, destination) =
        (UdpRepr { src_port: from.1.port(), dst_port: to.1.port() }, from.1.ip().into(), to.1.ip().into());
    let ip = IpRepr::new(source, destination, IpProtocol::Udp, udp.header_len() + message_len, 64);
    let ethertype = if to.1.is_ipv4() { EthernetProtocol::Ipv4 } else { EthernetProtocol::Ipv6 };
    let mut frame = ethernet(bytes, from.0, to.0, ethertype);
    ip.emit(frame.payload_mut(), &checksums);
    let mut datagram = UdpPacket::new_unchecked(&mut frame.payload_mut()[ip.header_len()..]);
    udp.emit(&mut datagram, &source, &destination, message_len, |_| {}, &checksums);
}

/// The sender of a UDP datagram over IPv6, and its payload. The checksum is not checked: between virtual machines
/// the kernel leaves it unfinished.
pub(super) fn unwrap_v6(bytes: &[u8]) -> Option<(Mac, SocketAddr, &[u8])> {
    let frame = EthernetFrame::new_checked(bytes).ok()?;
    let packet = Ipv6Packet::new_checked(frame.payload())
        .ok()
        .filter(|packet| packet.next_header() == IpProtocol::Udp)?;
    let datagram = UdpPacket::new_checked(packet.payload()).ok()?;
    Some((Mac(frame.src_addr().0), (packet.src_addr(), datagram.src_port()).into(), datagram.payload()))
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
