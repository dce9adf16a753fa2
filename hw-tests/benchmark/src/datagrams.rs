//! Many datagrams for one system call.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};

const BATCH: usize = 64;
const MTU: usize = 1500;

fn address_of(name: &SockaddrStorage) -> SocketAddr {
    let of_ipv4 = name.as_sockaddr_in().map(|&name| name.into());
    of_ipv4.or_else(|| name.as_sockaddr_in6().map(|&name| name.into())).expect("an IP address")
}

pub struct Inbox {
    headers: MultiHeaders<SockaddrStorage>,
    buffers: Box<[[u8; MTU]; BATCH]>,
    received: Vec<(usize, SocketAddr)>,
}

impl Inbox {
    pub fn new() -> Self {
        let headers = MultiHeaders::preallocate(BATCH, None);
        Self { headers, buffers: Box::new([[0; MTU]; BATCH]), received: Vec::new() }
    }

    /// What has arrived, with the senders. On a blocking socket, it waits for the first.
    pub fn receive(&mut self, socket: &UdpSocket) -> impl Iterator<Item = (&[u8], SocketAddr)> + use<'_> {
        let mut slices = self.buffers.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
        self.received.clear();
        match recvmmsg(socket.as_raw_fd(), &mut self.headers, &mut slices, MsgFlags::MSG_WAITFORONE, None) {
            Ok(messages) => self.received.extend(
                messages.map(|message| (message.bytes, address_of(&message.address.expect("a sender")))),
            ),
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Err(error) => panic!("cannot receive: {error}"),
        }
        self.buffers.iter().zip(&self.received).map(|(buffer, &(length, from))| (&buffer[..length], from))
    }
}

pub struct Outbox {
    headers: MultiHeaders<SockaddrStorage>,
    buffers: [Vec<u8>; BATCH],
    destinations: Vec<Option<SockaddrStorage>>,
}

impl Outbox {
    pub fn new() -> Self {
        let headers = MultiHeaders::preallocate(BATCH, None);
        Self { headers, buffers: [const { Vec::new() }; BATCH], destinations: Vec::new() }
    }

    /// Queues the datagram that `write` builds in an empty buffer, for the destination that it returns.
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> SocketAddr) {
        let buffer = &mut self.buffers[self.destinations.len()];
        buffer.clear();
        self.destinations.push(Some(write(buffer).into()));
    }

    pub fn flush(&mut self, socket: &UdpSocket) {
        let slices = self.buffers.each_ref().map(|buffer| [IoSlice::new(buffer)]);
        let (mut sent, count) = (0, self.destinations.len());
        while sent < count {
            let (slices, destinations) = (&slices[sent..count], &self.destinations[sent..]);
            let flags = MsgFlags::empty();
            let results = sendmmsg(socket.as_raw_fd(), &mut self.headers, slices, destinations, [], flags);
            sent += results.expect("datagrams are sent").count();
        }
        self.destinations.clear();
    }
}
