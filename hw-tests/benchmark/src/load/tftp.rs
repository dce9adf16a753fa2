//! Reads of the boot loader. A server that leaves `windowsize` out of its OACK is followed in lock-step.
//!
//! The sockets do not use `UDP_GRO`, so a server that sends with `UDP_SEGMENT` pays for the splitting.

use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};

use super::download::{self, Download, Received};
use super::{Limit, Outcome};
use crate::datagrams::Inbox;
use crate::site::{BootFile, LOADER, Node, SERVER};

pub const BLOCK_SIZE: usize = 1468;

pub const DATA: u8 = 3;
const ACK: u8 = 4;
pub const OACK: u8 = 6;

pub fn run(window: u16, limit: Limit) -> Outcome {
    let mut request = format!("\0\x01files/{}\0octet\0blksize\0{BLOCK_SIZE}\0", LOADER.name);
    if window > 1 {
        request += &format!("windowsize\0{window}\0");
    }
    let read = |node: Node| {
        let socket = UdpSocket::bind((node.address(), 0)).expect("a TFTP socket");
        socket.set_nonblocking(true).expect("a non-blocking socket");
        socket.send_to(request.as_bytes(), (SERVER, 69)).expect("the request is sent");
        Transfer { socket, window, last_block: 0 }
    };
    download::run(read, Inbox::new(), limit)
}

/// A numeric option of a request or an OACK.
pub fn option(packet: &[u8], name: &str) -> Option<u16> {
    let mut words = str::from_utf8(&packet[2..]).ok()?.split('\0');
    words.find(|word| word.eq_ignore_ascii_case(name))?;
    words.next()?.parse().ok()
}

struct Transfer {
    socket: UdpSocket,
    window: u16,
    last_block: u16,
}

impl Download for Transfer {
    const FILE: BootFile = LOADER;
    const CLIENTS: u32 = 64;
    type Buffer = Inbox;

    fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn advance(&mut self, inbox: &mut Inbox, received: &mut Received) -> bool {
        for (packet, server) in inbox.receive(&self.socket) {
            let is_last = match *packet {
                [0, OACK, ..] => {
                    assert_eq!(option(packet, "blksize"), Some(BLOCK_SIZE as u16), "wrong block size");
                    let granted = option(packet, "windowsize").unwrap_or(1);
                    assert!(granted <= self.window, "a window of {granted} was not asked for");
                    self.window = granted;
                    self.socket.connect(server).expect("the transfer's port is chosen");
                    false
                }
                // Sent again because a busy machine held up the ACK.
                [0, DATA, high, low, ..] if u16::from_be_bytes([high, low]) <= self.last_block => continue,
                [0, DATA, high, low, ref data @ ..] => {
                    self.last_block += 1;
                    assert_eq!(u16::from_be_bytes([high, low]), self.last_block, "a block was skipped");
                    received.append(data);
                    data.len() < BLOCK_SIZE
                }
                _ => panic!("wrong TFTP packet: {:?}", String::from_utf8_lossy(packet)),
            };
            if is_last || self.last_block.is_multiple_of(self.window) {
                let [high, low] = self.last_block.to_be_bytes();
                self.socket.send(&[0, ACK, high, low]).expect("an ACK is sent");
            }
            if is_last {
                return true;
            }
        }
        false
    }
}
