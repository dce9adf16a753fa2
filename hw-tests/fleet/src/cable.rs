//! The fleet's end of the veth pair.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, sockopt};

use crate::Site;

pub const MAX_FRAME: usize = 1514;

pub struct Cable(OwnedFd);

impl Cable {
    pub fn plug_in(site: &Site) -> Self {
        // A veth would pass on frames of 64 KiB with no checksums, which no wire does.
        let offloads = "tx off tso off gso off tx-udp-segmentation off";
        site.server_host.run(&format!("ethtool --features {} {offloads}", Site::INTERFACE));
        site.fleet_host.enter(|| {
            let (family, flags) = (AddressFamily::Packet, SockFlag::SOCK_CLOEXEC);
            let socket = socket::socket(family, SockType::Raw, flags, SockProtocol::EthAll);
            let socket = socket.expect("a packet socket");
            // Room for a full TCP window to every machine at once.
            socket::setsockopt(&socket, sockopt::RcvBufForce, &1_000_000_000).expect("a large buffer");
            let link = nix::ifaddrs::getifaddrs()
                .expect("the interfaces are listed")
                .filter(|entry| entry.interface_name == Site::INTERFACE)
                .find_map(|entry| entry.address?.as_link_addr().copied())
                .expect("the cable has a link address");
            socket::bind(socket.as_raw_fd(), &link).expect("the socket binds to the cable");
            Self(socket)
        })
    }

    pub fn wait_for_frames(&self, patience: Duration) {
        match ppoll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], Some(patience.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => panic!("cannot wait on the cable: {error}"),
        }
    }

    pub fn receive<'a>(&self, buffer: &'a mut [u8; MAX_FRAME]) -> Option<&'a [u8]> {
        match socket::recv(self.0.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_TRUNC) {
            Ok(length) => Some(buffer.get(..length).expect("a frame that fits the MTU")),
            Err(Errno::EAGAIN) => None,
            Err(error) => panic!("cannot read from the cable: {error}"),
        }
    }

    pub fn send(&self, frame: &[u8]) {
        socket::send(self.0.as_raw_fd(), frame, MsgFlags::empty()).expect("the cable takes a frame");
    }

    /// Frames that found the receive buffer full since the last call.
    #[allow(unsafe_code, reason = "nix has no PACKET_STATISTICS")]
    pub fn overruns(&self) -> u32 {
        let mut counts = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let mut size = size_of_val(&counts) as libc::socklen_t;
        let (socket, place) = (self.0.as_raw_fd(), (&raw mut counts).cast());
        // SAFETY: the kernel writes at most `size` bytes to `counts`, which outlives the call.
        let status =
            unsafe { libc::getsockopt(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS, place, &mut size) };
        Errno::result(status).expect("the socket has statistics");
        counts.tp_drops
    }
}
