//! The least that passes the clients' checks: no tables, disk, timers or validation. It shows what the kernel allows.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{setsockopt, sockopt};

use crate::datagrams::{Inbox, Outbox};
use crate::load::{dhcp, dns, tftp};
use crate::site::{INTERFACE, LOADER, NODE_SUBNET, Node, POOL_FIRST, POOL_SUBNET, SERVER, content};

pub fn serve() {
    std::thread::spawn(|| answer_batches(67, answer_dhcp));
    std::thread::spawn(|| answer_batches(53, answer_dns));
    serve_tftp();
}

fn listen(port: u16) -> UdpSocket {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).expect("a socket");
    socket.bind_device(Some(INTERFACE.as_bytes())).expect("the interface exists");
    socket.set_broadcast(true).expect("broadcasts are allowed");
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into()).expect("the port is free");
    socket.into()
}

fn answer_batches(port: u16, answer: fn(&[u8], SocketAddr, &mut Vec<u8>) -> SocketAddr) {
    let socket = listen(port);
    let (mut inbox, mut outbox) = (Inbox::new(), Outbox::new());
    loop {
        for (request, client) in inbox.receive(&socket) {
            outbox.push(|packet| answer(request, client, packet));
        }
        outbox.flush(&socket);
    }
}

pub fn answer_dhcp(request: &[u8], client: SocketAddr, packet: &mut Vec<u8>) -> SocketAddr {
    let number = u32::from_be_bytes(*request[dhcp::CHADDR].last_chunk().expect("a hardware address"));
    let (subnet, address) = match number.checked_sub(dhcp::FIRST_STRANGER) {
        Some(offset) => (POOL_SUBNET, Ipv4Addr::from_bits(POOL_FIRST.to_bits() + (offset & 0xffff))),
        None => (NODE_SUBNET, Node(number).address()),
    };
    let is_discover = dhcp::option(request, dhcp::MESSAGE_TYPE) == Some(&[dhcp::DISCOVER]);
    packet.extend(&request[..dhcp::OPTIONS]);
    packet[0] = 2;
    packet[dhcp::YIADDR].copy_from_slice(&address.octets());
    packet[dhcp::SIADDR].copy_from_slice(&SERVER.octets());
    packet[dhcp::FILE..][..LOADER.name.len()].copy_from_slice(LOADER.name.as_bytes());
    dhcp::push_option(packet, dhcp::MESSAGE_TYPE, &[if is_discover { dhcp::OFFER } else { dhcp::ACK }]);
    dhcp::push_option(packet, dhcp::SERVER_ID, &SERVER.octets());
    dhcp::push_option(packet, dhcp::MASK, &subnet.mask().octets());
    dhcp::push_option(packet, dhcp::ROUTER, &subnet.router.octets());
    dhcp::push_option(packet, dhcp::LEASE_TIME, &3600_u32.to_be_bytes());
    packet.push(dhcp::END);
    packet.resize(dhcp::SMALLEST_PACKET, 0);
    let is_relayed = !dhcp::address_at(request, dhcp::GIADDR).is_unspecified();
    if is_relayed { client } else { SocketAddr::from((Ipv4Addr::BROADCAST, 68)) }
}

pub fn answer_dns(request: &[u8], client: SocketAddr, packet: &mut Vec<u8>) -> SocketAddr {
    let digits = request[dns::HEADER + 2..].iter().take(usize::from(request[dns::HEADER]) - 1);
    let node = Node(digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0')));
    packet.extend(request);
    packet[2] |= 0x84;
    packet[7] = 1;
    packet.extend([0xc0, dns::HEADER as u8]);
    packet.extend(dns::TYPE_A_CLASS_IN);
    packet.extend([0, 0, 0, 60, 0, 4]);
    packet.extend(node.address().octets());
    client
}

/// Every DATA packet of the loader, end to end, so that a window is one slice.
fn data_packets() -> Vec<u8> {
    let mut packets = Vec::new();
    for (block, start) in (1_u16..).zip((0..=LOADER.size).step_by(tftp::BLOCK_SIZE)) {
        packets.extend([0, tftp::DATA]);
        packets.extend(block.to_be_bytes());
        packets.extend(content(start..LOADER.size.min(start + tftp::BLOCK_SIZE)));
    }
    packets
}

/// A port for each transfer, as RFC 1350 asks, and one `UDP_SEGMENT` send for each window.
fn serve_tftp() {
    const PACKET: usize = 4 + tftp::BLOCK_SIZE;
    const LISTENER: u64 = 0;
    let (listener, packets) = (listen(69), data_packets());
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).expect("an epoll instance");
    let watch = |socket: &UdpSocket, key| {
        epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, key)).expect("the socket is watched");
    };
    watch(&listener, LISTENER);
    let mut transfers = HashMap::new();
    let (mut events, mut buffer) = ([EpollEvent::empty(); 64], [0; 512]);
    loop {
        let ready = epoll.wait(&mut events, EpollTimeout::NONE).unwrap_or(0);
        for key in events[..ready].iter().map(EpollEvent::data) {
            if key == LISTENER {
                let (length, client) = listener.recv_from(&mut buffer).expect("a request");
                let window = tftp::option(&buffer[..length], "windowsize").unwrap_or(1);
                let socket = UdpSocket::bind((SERVER, 0)).expect("a port for the transfer");
                socket.connect(client).expect("the client is reachable");
                setsockopt(&socket, sockopt::UdpGsoSegment, &(PACKET as i32)).expect("UDP_SEGMENT");
                let options = buffer[2..length].splitn(3, |&byte| byte == 0).last().expect("options");
                socket.send(&[&[0, tftp::OACK], options].concat()).expect("the OACK is sent");
                let key = socket.local_addr().expect("a bound socket").port().into();
                watch(&socket, key);
                transfers.insert(key, (socket, usize::from(window)));
                continue;
            }
            let (socket, window) = &transfers[&key];
            socket.recv(&mut buffer).expect("an ACK");
            let acknowledged = usize::from(u16::from_be_bytes([buffer[2], buffer[3]]));
            match packets.get(acknowledged * PACKET..) {
                Some(rest) => {
                    _ = socket.send(&rest[..rest.len().min(window * PACKET)]).expect("data is sent")
                }
                None => _ = transfers.remove(&key),
            }
        }
    }
}
