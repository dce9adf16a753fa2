//! Keeps a thousand downloads going through kernel sockets.
//!
//! Bodies are counted and thrown away in the kernel, so that the server has more to do than its clients.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::socket::{MsgFlags, recv};
use rackboot_fleet::Site;

pub const CLIENTS: usize = 1000;
pub const FILE_SIZE: usize = 64 << 20;

struct Download {
    stream: TcpStream,
    /// Of the present body. Zero while its head is awaited.
    unread: usize,
    received: usize,
}

pub struct Downloads {
    epoll: Epoll,
    all: Vec<Download>,
}

impl Downloads {
    pub fn start(site: &Site) -> Self {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).expect("an epoll instance");
        let start = |index| {
            let stream = TcpStream::connect((Site::SERVER, 80)).expect("the server accepts");
            epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, index as u64)).expect("it is watched");
            Download { stream, unread: 0, received: 0 }
        };
        let mut all: Vec<_> = site.fleet_host.enter(|| (0..CLIENTS).map(start).collect());
        all.iter_mut().for_each(Download::request);
        Self { epoll, all }
    }

    /// Returns the bytes received meanwhile, of which every client must have had some.
    pub fn run_until(&mut self, is_done: impl Fn() -> bool) -> usize {
        let (mut events, mut buffer) = ([EpollEvent::empty(); 64], vec![0; FILE_SIZE]);
        while !is_done() {
            let ready = self.epoll.wait(&mut events, 100u8).expect("epoll answers");
            events[..ready].iter().for_each(|event| self.all[event.data() as usize].advance(&mut buffer));
        }
        let starved = self.all.iter().filter(|download| download.received == 0).count();
        assert_eq!(starved, 0, "some downloads stood still");
        self.all.iter_mut().map(|download| std::mem::take(&mut download.received)).sum()
    }
}

impl Download {
    fn request(&mut self) {
        let request = format!("GET /files/kernel HTTP/1.1\r\nHost: {}\r\n\r\n", Site::SERVER);
        self.stream.write_all(request.as_bytes()).expect("the request is sent");
    }

    fn advance(&mut self, buffer: &mut [u8]) {
        if self.unread == 0 {
            let length = self.stream.read(&mut buffer[..1024]).expect("a response");
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut response = httparse::Response::new(&mut headers);
            let head = response.parse(&buffer[..length]).expect("an HTTP response");
            assert!(head.is_complete() && response.code == Some(200), "a wrong response: {response:?}");
            self.unread = FILE_SIZE + head.unwrap() - length;
            return;
        }
        let length = recv(self.stream.as_raw_fd(), &mut buffer[..self.unread], MsgFlags::MSG_TRUNC);
        let length = length.ok().filter(|length| *length > 0).expect("the download goes on");
        self.received += length;
        self.unread -= length;
        if self.unread == 0 {
            self.request();
        }
    }
}
