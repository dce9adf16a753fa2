//! Many datagrams for each system call.
//!
//! nix's `sendmmsg` gives every message the same control data and cannot make a link-layer address, so the calls
//! are made here.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::from_mut;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const BATCH: usize = 64;
/// No request of ours is longer than an Ethernet frame.
const SLOT: usize = 1536;

/// One `IP_PKTINFO` or `IPV6_PKTINFO` control message, with its padding.
#[repr(C)]
#[derive(Clone, Copy)]
struct PacketInfo {
    header: libc::cmsghdr,
    /// The link, our address and the packet's destination, of four bytes each; or an IPv6 address and the link.
    words: [[u8; 4]; 6],
}

impl PacketInfo {
    fn new(source: IpAddr, link: u32) -> Self {
        let mut info = Self::zeroed();
        let (kind, length) = match source {
            IpAddr::V4(source) => {
                info.words[..2].copy_from_slice(&[link.to_ne_bytes(), source.octets()]);
                ((libc::IPPROTO_IP, libc::IP_PKTINFO), size_of::<libc::in_pktinfo>())
            }
            IpAddr::V6(source) => {
                info.words[..4].as_flattened_mut().copy_from_slice(&source.octets());
                info.words[4] = link.to_ne_bytes();
                ((libc::IPPROTO_IPV6, libc::IPV6_PKTINFO), size_of::<libc::in6_pktinfo>())
            }
        };
        (info.header.cmsg_level, info.header.cmsg_type) = kind;
        info.header.cmsg_len = (size_of::<libc::cmsghdr>() + length) as _;
        info
    }

    fn destination_and_link(&self) -> (IpAddr, u32) {
        match self.header.cmsg_level {
            libc::IPPROTO_IPV6 => (
                std::array::from_fn::<u8, 16, _>(|at| self.words[at / 4][at % 4]).into(),
                u32::from_ne_bytes(self.words[4]),
            ),
            _ => (self.words[2].into(), u32::from_ne_bytes(self.words[0])),
        }
    }
}

/// Room for an address of either version. That of IPv4 lies where IPv6 has its flow label.
type SocketName = libc::sockaddr_in6;

/// C structures for which all zeroes is a valid value.
trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: the implementors hold only integers and raw pointers.
        unsafe { std::mem::zeroed() }
    }
}

impl Plain for libc::mmsghdr {}
impl Plain for libc::iovec {}
impl Plain for SocketName {}
impl Plain for libc::sockaddr_ll {}
impl Plain for PacketInfo {}

fn name_of(address: SocketAddr) -> SocketName {
    let mut name = SocketName { sin6_port: address.port().to_be(), ..Plain::zeroed() };
    match address {
        SocketAddr::V4(address) => {
            (name.sin6_family, name.sin6_flowinfo) = (libc::AF_INET as u16, address.ip().to_bits().to_be())
        }
        SocketAddr::V6(address) => {
            (name.sin6_family, name.sin6_addr.s6_addr) = (libc::AF_INET6 as u16, address.ip().octets());
            name.sin6_scope_id = address.scope_id();
        }
    }
    name
}

fn address_of(name: &SocketName) -> SocketAddr {
    let port = u16::from_be(name.sin6_port);
    match name.sin6_family.into() {
        libc::AF_INET6 => {
            SocketAddrV6::new(name.sin6_addr.s6_addr.into(), port, 0, name.sin6_scope_id).into()
        }
        _ => (name.sin6_flowinfo.to_ne_bytes(), port).into(),
    }
}

pub(super) fn link_address(link: u32, ethertype: u16) -> libc::sockaddr_ll {
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: ethertype.to_be(),
        sll_ifindex: link as i32,
        ..Plain::zeroed()
    }
}

pub struct Datagram<'a> {
    pub bytes: &'a [u8],
    pub source: SocketAddr,
    /// These two are zero unless the socket has packet information on.
    pub link: u32,
    pub destination: IpAddr,
}

/// The kernel's view of an [`Inbox`]. It points into the inbox's own heap blocks.
struct Headers(Box<[libc::mmsghdr]>, Box<[libc::iovec]>);

// SAFETY: the pointers lead only into memory that the same `Inbox` owns and that moves between threads with it.
unsafe impl Send for Headers {}

pub struct Inbox {
    bytes: Vec<u8>,
    peers: Vec<(SocketName, PacketInfo)>,
    headers: Headers,
    count: usize,
}

impl Inbox {
    pub fn new() -> Self {
        let headers = Headers(vec![Plain::zeroed(); BATCH].into(), vec![Plain::zeroed(); BATCH].into());
        Self {
            bytes: vec![0; BATCH * SLOT],
            peers: vec![(Plain::zeroed(), Plain::zeroed()); BATCH],
            headers,
            count: 0,
        }
    }

    fn try_receive(&mut self, socket: &impl AsRawFd) -> io::Result<usize> {
        let Headers(headers, vectors) = &mut self.headers;
        let slots = self.bytes.as_chunks_mut::<SLOT>().0.iter_mut().zip(&mut self.peers);
        for ((header, vector), (bytes, (name, control))) in headers.iter_mut().zip(vectors).zip(slots) {
            *vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: SLOT };
            let header = &mut header.msg_hdr;
            (header.msg_iov, header.msg_iovlen) = (vector, 1);
            (header.msg_name, header.msg_namelen) = (from_mut(name).cast(), size_of_val(name) as u32);
            (header.msg_control, header.msg_controllen) =
                (from_mut(control).cast(), size_of_val(control) as _);
        }
        // SAFETY: each header was just pointed at buffers of the stated sizes, which `self` holds exclusively.
        let count = unsafe {
            libc::recvmmsg(
                socket.as_raw_fd(),
                headers.as_mut_ptr(),
                BATCH as u32,
                libc::MSG_DONTWAIT as _,
                std::ptr::null_mut(),
            )
        };
        Ok(nix::errno::Errno::result(count)? as usize)
    }

    /// Waits for at least one datagram. It is safe to cancel.
    pub async fn receive<S: AsRawFd>(&mut self, socket: &AsyncFd<S>) {
        // A socket that never runs dry must not keep the lane's other sockets waiting.
        if std::mem::take(&mut self.count) == BATCH {
            tokio::task::yield_now().await;
        }
        while self.count == 0 {
            let Ok(mut readiness) = socket.ready(Interest::READABLE).await else {
                return std::future::pending().await;
            };
            match self.try_receive(socket) {
                Ok(BATCH) => self.count = BATCH,
                // A short batch emptied the socket, which saves the call that would only say so.
                Ok(count) => {
                    self.count = count;
                    readiness.clear_ready();
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => readiness.clear_ready(),
                // Such as a link going down. Reading the error has cleared it.
                Err(_) => tokio::task::yield_now().await,
            }
        }
    }

    pub fn datagrams(&self) -> impl Iterator<Item = Datagram<'_>> {
        let slots = self.bytes.as_chunks::<SLOT>().0.iter().zip(&self.peers);
        self.headers.0[..self.count].iter().zip(slots).map(|(header, (bytes, (name, control)))| {
            let (destination, link) = control.destination_and_link();
            Datagram {
                bytes: &bytes[..(header.msg_len as usize).min(SLOT)],
                source: address_of(name),
                link,
                destination,
            }
        })
    }
}

enum Target {
    Peer(SocketName, Option<PacketInfo>),
    Link(libc::sockaddr_ll),
}

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    messages: Vec<(Range<usize>, Target)>,
}

impl Outbox {
    fn push(&mut self, bytes: &[u8], target: Target) {
        self.messages.push((self.bytes.len()..self.bytes.len() + bytes.len(), target));
        self.bytes.extend_from_slice(bytes);
    }

    /// `from` is the source address and, unless it is zero, the link to leave by.
    pub fn push_datagram(&mut self, bytes: &[u8], to: SocketAddr, from: Option<(IpAddr, u32)>) {
        self.push(bytes, Target::Peer(name_of(to), from.map(|(source, link)| PacketInfo::new(source, link))));
    }

    pub fn push_frame(&mut self, frame: &[u8], link: u32) {
        self.push(frame, Target::Link(link_address(link, u16::from_be_bytes([frame[12], frame[13]]))));
    }

    /// Sends all that it can without waiting, and returns how many it could not. Their clients will ask again.
    pub fn send(&mut self, socket: &impl AsFd) -> u64 {
        let mut failed = 0;
        for messages in self.messages.chunks_mut(BATCH) {
            let (mut headers, mut vectors) =
                ([libc::mmsghdr::zeroed(); BATCH], [libc::iovec::zeroed(); BATCH]);
            for ((header, vector), (range, target)) in
                headers.iter_mut().zip(&mut vectors).zip(&mut *messages)
            {
                *vector = libc::iovec {
                    iov_base: self.bytes[range.clone()].as_ptr().cast_mut().cast(),
                    iov_len: range.len(),
                };
                let header = &mut header.msg_hdr;
                (header.msg_iov, header.msg_iovlen) = (vector, 1);
                (header.msg_name, header.msg_namelen) = match target {
                    Target::Link(name) => (from_mut(name).cast(), size_of_val(name) as u32),
                    Target::Peer(name, control) => {
                        if let Some(control) = control {
                            (header.msg_control, header.msg_controllen) =
                                (from_mut(control).cast(), size_of_val(control) as _);
                        }
                        (from_mut(name).cast(), size_of_val(name) as u32)
                    }
                };
            }
            let mut done = 0;
            while let rest @ [_, ..] = &mut headers[done..messages.len()] {
                // SAFETY: the headers point at `vectors`, `messages` and `self.bytes`, which outlive the call.
                let sent = unsafe {
                    libc::sendmmsg(
                        socket.as_fd().as_raw_fd(),
                        rest.as_mut_ptr(),
                        rest.len() as u32,
                        libc::MSG_DONTWAIT as _,
                    )
                };
                // One unreachable client must not cost the rest their replies.
                failed += u64::from(sent < 1);
                done += sent.max(1) as usize;
            }
        }
        self.bytes.clear();
        self.messages.clear();
        failed
    }
}
