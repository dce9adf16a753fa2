//! Ethernet frames that no socket of the IP stack would send.

use std::os::fd::AsRawFd;

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{MsgFlags, sendto};
use rackboot_lab::Host;
use socket2::{Domain, Socket, Type};

pub fn send(host: &Host, interface: &str, frame: &[u8]) {
    host.enter(|| {
        let mut own = getifaddrs().unwrap().filter(|one| one.interface_name == interface);
        let link = own.find_map(|one| one.address?.as_link_addr().copied()).unwrap();
        let socket = Socket::new(Domain::PACKET, Type::RAW, None).unwrap();
        sendto(socket.as_raw_fd(), frame, &link, MsgFlags::empty()).unwrap();
    });
}

/// A request for the address of a router (RFC 826).
pub fn arp(mac: [u8; 6], ip: [u8; 4]) -> Vec<u8> {
    [&[0xff; 6][..], &mac, &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &mac, &ip, &[0; 6], &[192, 0, 2, 254]].concat()
}

/// What a switch says on one of its ports (IEEE 802.1AB). The port is given by its interface name.
pub fn lldp(system_name: Option<&str>, port: &str) -> Vec<u8> {
    const CHASSIS: [u8; 6] = [2, 0, 0, 0, 0xaa, 1];
    let field = |kind: u8, value: &[u8]| [&[kind << 1, u8::try_from(value.len()).unwrap()], value].concat();
    [
        [&[0x01, 0x80, 0xc2, 0, 0, 0x0e][..], &CHASSIS, &[0x88, 0xcc]].concat(),
        field(1, &[&[4][..], &CHASSIS].concat()),
        field(2, &[&[5], port.as_bytes()].concat()),
        field(3, &[0, 120]),
        system_name.map(|name| field(5, name.as_bytes())).unwrap_or_default(),
        field(0, &[]),
    ]
    .concat()
}
