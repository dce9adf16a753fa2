//! Socket calls that no library wraps.
#![allow(unsafe_code)]

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::{from_mut, from_ref};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::batch::link_address;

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

/// That of a connected socket's route. nix has this for IPv4 only.
pub fn path_mtu(socket: &impl AsFd, own: IpAddr) -> io::Result<i32> {
    let (level, name) =
        if own.is_ipv4() { (libc::IPPROTO_IP, libc::IP_MTU) } else { (libc::IPPROTO_IPV6, libc::IPV6_MTU) };
    let (mut mtu, mut length) = (0, size_of::<i32>() as u32);
    // SAFETY: the pointer and the length describe `mtu`, which outlives the call.
    let result = unsafe {
        libc::getsockopt(socket.as_fd().as_raw_fd(), level, name, from_mut(&mut mtu).cast(), &mut length)
    };
    Ok(nix::errno::Errno::result(result).map(|_| mtu)?)
}

/// Registers a socket with the current lane.
pub fn watch<S: AsRawFd + Into<OwnedFd>>(socket: S) -> io::Result<AsyncFd<S>> {
    // SAFETY: a type that converts into `OwnedFd` owns its descriptor, and we never replace or close it.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}
