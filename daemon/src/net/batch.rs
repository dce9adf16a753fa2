//! Many datagrams for each system call.
//!
//! nix's `sendmmsg` gives every message the same control data and cannot make a link-layer address, so the calls
//! are made here.
#![allow(unsafe_code)]

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::{from_mut, from_ref};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const BATCH: usize = 64;
/// No request of ours is longer than an Ethernet frame.
const SLOT: usize = 1536;

/// One `IP_PKTINFO` control message.
#[repr(C)]
#[derive(Clone, Copy)]
struct PacketInfo {
    header: libc::cmsghdr,
    info: libc::in_pktinfo,
}

/// C structures for which all zeroes is a valid value.
trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: the implementors hold only integers and raw pointers.
        unsafe { std::mem::zeroed() }
    }
}

impl Plain for libc::mmsghdr {}
impl Plain for libc::iovec {}
impl Plain for libc::sockaddr_in {}
impl Plain for libc::sockaddr_ll {}
impl Plain for PacketInfo {}

fn in_addr(address: Ipv4Addr) -> libc::in_addr {
    libc::in_addr { s_addr: address.to_bits().to_be() }
}

fn ipv4(address: libc::in_addr) -> Ipv4Addr {
    Ipv4Addr::from_bits(u32::from_be(address.s_addr))
}

fn link_address(link: u32, ethertype: u16) -> libc::sockaddr_ll {
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: ethertype.to_be(),
        sll_ifindex: link as i32,
        ..Plain::zeroed()
    }
}

/// Makes a packet socket receive one type of frame from one link.
pub fn bind_to_link(socket: &impl AsFd, link: u32, ethertype: u16) -> io::Result<()> {
    let address = link_address(link, ethertype);
    // SAFETY: the pointer and the length describe `address`, which outlives the call.
    let result = unsafe {
        libc::bind(socket.as_fd().as_raw_fd(), from_ref(&address).cast(), size_of_val(&address) as u32)
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Has a link's filter let in the frames that are sent to `group`, for as long as the packet socket is open.
pub fn join_link_group(socket: &impl AsFd, link: u32, group: [u8; 6]) -> io::Result<()> {
    let mut request = libc::packet_mreq {
        mr_ifindex: link as i32,
        mr_type: libc::PACKET_MR_MULTICAST as u16,
        mr_alen: 6,
        mr_address: [0; 8],
    };
    request.mr_address[..6].copy_from_slice(&group);
    // SAFETY: the pointer and the length describe `request`, which outlives the call.
    let result = unsafe {
        libc::setsockopt(
            socket.as_fd().as_raw_fd(),
            libc::SOL_PACKET,
            libc::PACKET_ADD_MEMBERSHIP,
            from_ref(&request).cast(),
            size_of_val(&request) as u32,
        )
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Registers a socket with the current lane.
pub fn watch<S: AsRawFd + Into<OwnedFd>>(socket: S) -> io::Result<AsyncFd<S>> {
    // SAFETY: a type that converts into `OwnedFd` owns its descriptor, and we never replace or close it.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

pub struct Datagram<'a> {
    pub bytes: &'a [u8],
    pub source: SocketAddrV4,
    /// These two are zero unless the socket has `IP_PKTINFO` on.
    pub link: u32,
    pub destination: Ipv4Addr,
}

/// The kernel's view of an [`Inbox`]. It points into the inbox's own heap blocks.
struct Headers(Box<[libc::mmsghdr]>, Box<[libc::iovec]>);

// SAFETY: the pointers lead only into memory that the same `Inbox` owns and that moves between threads with it.
unsafe impl Send for Headers {}

pub struct Inbox {
    bytes: Vec<u8>,
    peers: Vec<(libc::sockaddr_in, PacketInfo)>,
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
        self.headers.0[..self.count].iter().zip(slots).map(|(header, (bytes, (name, control)))| Datagram {
            bytes: &bytes[..(header.msg_len as usize).min(SLOT)],
            source: SocketAddrV4::new(ipv4(name.sin_addr), u16::from_be(name.sin_port)),
            link: control.info.ipi_ifindex as u32,
            destination: ipv4(control.info.ipi_addr),
        })
    }
}

enum Target {
    Peer(libc::sockaddr_in, Option<PacketInfo>),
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
    pub fn push_datagram(&mut self, bytes: &[u8], to: SocketAddrV4, from: Option<(Ipv4Addr, u32)>) {
        let name = libc::sockaddr_in {
            sin_family: libc::AF_INET as u16,
            sin_port: to.port().to_be(),
            sin_addr: in_addr(*to.ip()),
            sin_zero: [0; 8],
        };
        let control = from.map(|(address, link)| {
            let mut control = PacketInfo::zeroed();
            control.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<libc::in_pktinfo>()) as _;
            (control.header.cmsg_level, control.header.cmsg_type) = (libc::IPPROTO_IP, libc::IP_PKTINFO);
            (control.info.ipi_ifindex, control.info.ipi_spec_dst) = (link as i32, in_addr(address));
            control
        });
        self.push(bytes, Target::Peer(name, control));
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
